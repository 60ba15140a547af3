"""The `python` variant."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from eval_pipeline.models.prices import Prices
from eval_pipeline.records.faults import CallError, Fatal
from eval_pipeline.records.result import Answer, Usage
from eval_pipeline.runtime import secrets
from eval_pipeline.variants.charges import CallCharges
from eval_pipeline.variants.live_function import LiveFunction, shown_name
from eval_pipeline.variants.pool import WorkerPool
from eval_pipeline.variants.script import turns_in
from eval_pipeline.variants.sources import function_problem, parameters, source_files
from eval_pipeline.variants.variant import Call, Caller, Setting, Variant


class PythonVariant(Variant):
    """Calls a function of yours, sync or async, with each input as a keyword argument."""

    type: Literal["python"]
    function: str
    """`agent.py:check`, or `package.module:check`."""
    args: dict[str, Any] = Field(default_factory=dict)
    """Constant keyword arguments. `--model` sets `model` here."""
    turns: str | None = None
    """An input that lists user turns. The function is called once a turn, with that turn in its place, and
    with `state` (a dict kept for the case) and `history` (the messages so far) if it has those parameters."""
    python: str | None = None
    """The interpreter to run it in, such as `../.venv/bin/python`. It needs none of our dependencies."""
    workdir: str = "."
    """Its working folder."""
    env_file: str | None = None
    """A dotenv file to add to its environment."""
    setup: str | None = None
    """A function that is called once before any case. If it raises, the run stops with its message.
    It is a probe: what it sets up stays in one of the worker processes."""
    free: bool = False
    """The function calls nothing paid, so its cost is $0 and not unknown."""
    max_cost_per_call: float | None = Field(default=None, gt=0)
    """The most that one call can cost, in US dollars, by your word. The cap and the dry run count on it."""

    outside_fingerprint: ClassVar[frozenset[str]] = Variant.outside_fingerprint | {
        "env_file",
        "setup",
        "free",
        "max_cost_per_call",
    }

    def problems(self, folder: Path, inputs: list[str]) -> list[tuple[str, str]]:
        found = [
            (key, problem)
            for key, reference in (("function", self.function), ("setup", self.setup))
            if reference is not None and (problem := function_problem(folder, reference))
        ]
        if not (folder / self.workdir).is_dir():
            found.append(("workdir", f"there is no folder {self.workdir}. Paths are relative to the suite."))
        if self.env_file and not (folder / self.env_file).is_file():
            found.append(("env_file", f"there is no file {self.env_file}. Paths are relative to the suite."))
        if self.python and not self._interpreter(folder):
            found.append(("python", f"there is no program {self.python}. Give its path from the suite."))
        if isinstance(self.function, LiveFunction):
            remedy = 'Leave it out, or name the function by its file, as "agent.py:answer".'
            own = sorted(self.model_fields_set & {"python", "workdir", "env_file"})
            found += [
                (key, f"a function that is given as an object runs in this process. {remedy}") for key in own
            ]
        if self.turns and self.turns not in inputs:
            found.append(("turns", f'"{self.turns}" is not an input. Add it to cases.input.'))
        found += [("args", f'"{name}" is an input too. Rename one.') for name in self.args if name in inputs]
        return found or self._signature_problems(folder, inputs)

    def files(self, folder: Path) -> list[Path]:
        return source_files(folder, self.function, self._workdir(folder))

    def functions(self) -> list[str]:
        return [self.function]

    def with_model(self, model: str) -> Self:
        return self.model_copy(update={"args": {**self.args, "model": model}})

    @property
    def is_free(self) -> bool:
        return self.free

    def worst_case(self, call: Call, folder: Path, prices: Prices) -> float | None:
        return 0.0 if self.free else self.max_cost_per_call

    @asynccontextmanager
    async def open(self, setting: Setting) -> AsyncIterator[Caller]:
        pool = WorkerPool(
            setting,
            [self.function, *([self.setup] if self.setup else [])],
            python=self._interpreter(setting.folder),
            workdir=self._workdir(setting.folder),
            env=self._environment(setting.folder),
        )
        # Usage that the code reports by itself is known only afterwards, so the dearest call so far is held.
        dearest = 0.0

        async def invoke(function: str, arguments: dict[str, Any], turns: str | None = None) -> Answer:
            nonlocal dearest
            charges, ceiling = (
                CallCharges(setting),
                self.max_cost_per_call if function == self.function else None,
            )
            await charges.hold(max(dearest, ceiling or 0.0))
            running = pool.call(function, arguments, timeout=self.timeout, turns=turns, charges=charges)
            answer, failure = await charges.of(running, is_ceiling=bool(ceiling))
            dearest = max(dearest, charges.reported_usd)
            if failure:
                raise CallError(failure.cause, failure.detail, answer)
            return answer

        async def call(call: Call) -> Answer:
            turns = {self.turns: turns_in(call.inputs, self.turns)} if self.turns else {}
            answer = await invoke(self.function, self.args | call.inputs | turns, self.turns)
            if self.free and not answer.usage:
                setting.purse.settle(0.0, nothing := Usage(usd=0.0))
                return replace(answer, usage=[nothing])
            return answer

        async with pool:
            if self.setup:
                try:
                    await invoke(self.setup, {})
                except CallError as error:
                    raise Fatal(f"The setup probe {shown_name(self.setup)} failed: {error.cause}") from None
            yield call

    def _signature_problems(self, folder: Path, inputs: list[str]) -> list[tuple[str, str]]:
        signature = parameters(folder, self.function, self._workdir(folder))
        if signature is None:
            return []
        positional = [p.arg for p in signature.args]
        names = positional + [p.arg for p in signature.kwonlyargs]
        required = positional[: len(positional) - len(signature.defaults)] + [
            p.arg
            for p, default in zip(signature.kwonlyargs, signature.kw_defaults, strict=True)
            if not default
        ]
        given = [*inputs, *self.args]
        offered = given + (["state", "history"] if self.turns else [])
        wrong = [f'has no parameter "{name}"' for name in given if name not in names and not signature.kwarg]
        wrong += [f'needs "{name}", which is no input' for name in required if name not in offered]
        if not wrong:
            return []
        call = ", ".join(f"{name}=…" for name in given)
        remedy = f"It is called with ({call}): change its parameters, cases.input, args or --model."
        return [("function", f"{shown_name(self.function)} {' and '.join(wrong)}. {remedy}")]

    def _workdir(self, folder: Path) -> Path:
        return (folder / self.workdir).resolve()

    def _interpreter(self, folder: Path) -> str | None:
        return self.python and (shutil.which(folder / self.python) or shutil.which(self.python))

    def _environment(self, folder: Path) -> dict[str, str]:
        if not self.env_file:
            return {}
        from dotenv import dotenv_values

        env = {
            name: value for name, value in dotenv_values(folder / self.env_file).items() if value is not None
        }
        secrets.register_environment(env)
        return env
