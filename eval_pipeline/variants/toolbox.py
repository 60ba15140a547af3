"""The suite's Python functions, as a model's tools."""

import ast
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from eval_pipeline.models.recorder import Recordings
from eval_pipeline.models.responses import ToolCall
from eval_pipeline.records.problems import CallError, suggest
from eval_pipeline.records.result import Answer, Step, StepKind
from eval_pipeline.records.values import Json
from eval_pipeline.variants.live_function import LiveFunction
from eval_pipeline.variants.pool import FileChanged, WorkerPool
from eval_pipeline.variants.variant import Setting

_TYPES_ALLOWANCE = 1_000
"""Bytes for the enums that a tool's parameters name, whose values are written elsewhere."""
_UNREAD_TOOL = 8_000


@dataclass(frozen=True)
class ToolSettings:
    references: list[str]
    timeout: float
    errors_fail_the_call: bool


class Toolbox:
    def __init__(self, pool: WorkerPool, settings: ToolSettings) -> None:
        from jsonschema import Draft202012Validator

        self._pool, self._settings = pool, settings
        self._references = {tool_name(reference): reference for reference in settings.references}
        self.described: list[Json] = [
            {**pool.described[ref], "name": n} for n, ref in self._references.items()
        ]
        self._validators = {tool["name"]: Draft202012Validator(tool["schema"]) for tool in self.described}

    async def run(self, call: ToolCall, recordings: Recordings) -> Answer:
        """An answer whose trace starts with the tool's step, followed by whatever the tool reported."""
        step = Step(StepKind.TOOL, call.name, call.arguments)
        if mistake := self._mistake(call):
            return Answer(trace=[replace(step, error=mistake)])
        reference, timeout, failure = self._references[call.name], self._settings.timeout, None
        try:
            answer = await self._pool.call(reference, call.arguments, timeout=timeout, recordings=recordings)
        except CallError as error:
            answer, failure = error.partial or Answer(), error
        reported = answer.trace or []
        if reported and reported[0].kind is StepKind.TOOL and reported[0].name == call.name:
            # A tool under `@trace.tool` has reported this very call.
            reported = reported[1:]
        step = replace(step, error=failure.cause) if failure else replace(step, output=answer.output)
        answer = replace(answer, output=None, trace=[step, *reported])
        if isinstance(failure, FileChanged):
            raise CallError(failure.cause, partial=answer)
        if failure and self._settings.errors_fail_the_call:
            raise CallError(f"the tool {call.name} failed: {failure.cause}", failure.detail, answer)
        return answer

    def _mistake(self, call: ToolCall) -> str | None:
        if call.name not in self._references:
            return f'There is no tool "{call.name}". {suggest(call.name, self._references)}'
        errors = list(self._validators[call.name].iter_errors(call.arguments))
        said = [": ".join([*map(str, error.path), error.message]) for error in errors]
        return f"Invalid arguments for {call.name}: {'; '.join(said)}" if errors else None


@asynccontextmanager
async def open_toolbox(settings: ToolSettings, setting: Setting) -> AsyncIterator[Toolbox | None]:
    if not settings.references:
        yield None
        return
    async with WorkerPool(setting, settings.references) as pool:
        yield Toolbox(pool, settings)


def tool_name(reference: str) -> str:
    return reference.rpartition(":")[2].rpartition(".")[2]


def description_bound(folder: Path, reference: str) -> int:
    """The most bytes that describe a tool to the model, found without importing it."""
    with suppress(OSError, SyntaxError, ValueError):
        if isinstance(reference, LiveFunction):
            return _description_bound(reference.source.encode(), tool_name(reference))
        return _description_bound((folder / reference.rpartition(":")[0]).read_bytes(), tool_name(reference))
    return _UNREAD_TOOL


@lru_cache(maxsize=64)
def _description_bound(source: bytes, name: str) -> int:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == name:
            doc = ast.get_docstring(node) or ""
            return len(doc.encode()) + 4 * len(ast.unparse(node.args).encode()) + _TYPES_ALLOWANCE
    return _UNREAD_TOOL
