"""The `python` variant."""

import os
import shutil
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from dotenv import dotenv_values
from pydantic import Field

from eval_pipeline.models.prices import Prices
from eval_pipeline.records.problems import CallError, Fatal
from eval_pipeline.records.result import Answer
from eval_pipeline.runtime import secrets
from eval_pipeline.variants.charges import Charges
from eval_pipeline.variants.conversation import AnswerTurn, Dialogue
from eval_pipeline.variants.live_function import LiveFunction, shown_name
from eval_pipeline.variants.pool import KeptWorker, WorkerPool
from eval_pipeline.variants.sources import function_problem, parameters, required_parameters, source_files
from eval_pipeline.variants.turn_taking import TurnTakingVariant
from eval_pipeline.variants.variant import Call, Caller, Setting


class PythonVariant(TurnTakingVariant):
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
    """The function's working folder."""
    env_file: str | None = None
    """A dotenv file to add to its environment."""
    setup: str | None = None
    """A function that is called once before any case. If it raises, the run stops with its message.
    It is a probe: what it sets up stays in one of the worker processes."""
    free: bool = False
    """The function calls nothing paid. Its cost, and that of a model with no price, is then $0."""
    max_cost_per_call: float | None = Field(default=None, gt=0)
    """The most that one call can cost, in US dollars, by your word. The cap and the dry run count on it."""

    outside_fingerprint: ClassVar[frozenset[str]] = TurnTakingVariant.outside_fingerprint | {
        "env_file",
        "setup",
        "free",
        "max_cost_per_call",
    }

    def problems(self, folder: Path, inputs: list[str]) -> list[tuple[str, str]]:
        found = super().problems(folder, inputs)
        found += [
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
        found += [("args", f'"{name}" is an input too. Rename one.') for name in self.args if name in inputs]
        if self.user and (name := self.message_name) in self.args and name not in inputs:
            found.append(("args", f'"{name}" is the message of the simulated user too. Rename it.'))
        return found or self._signature_problems(folder, inputs)

    def files(self, folder: Path) -> list[Path]:
        return source_files(folder, self.function, self._workdir(folder)) + super().files(folder)

    def functions(self) -> list[str]:
        return [self.function, *super().functions()]

    def environment(self, folder: Path) -> Mapping[str, str]:
        return {**os.environ, **self._from_env_file(folder)}

    def with_model(self, model: str) -> Self:
        return self.model_copy(update={"args": {**self.args, "model": model}})

    @property
    def is_system_free(self) -> bool:
        return self.free

    def worst_case(self, call: Call, folder: Path, prices: Prices) -> float | None:
        calls = self.most_turns(call.inputs) if self.user else 1
        return 0.0 if self.free else self.max_cost_per_call and self.max_cost_per_call * calls

    @asynccontextmanager
    async def open(self, setting: Setting) -> AsyncIterator[Caller]:
        pool = WorkerPool(
            setting,
            [self.function, *([self.setup] if self.setup else [])],
            python=self._interpreter(setting.folder),
            workdir=self._workdir(setting.folder),
            env=self._from_env_file(setting.folder),
            charges=Charges(setting, 0.0 if self.free else self.max_cost_per_call, is_variant=True),
        )

        async def call(call: Call, said: list[Any] | None = None, kept: KeptWorker | None = None) -> Answer:
            name = self.message_name
            turns = {name: said or self.scripted_turns(call.inputs)} if name else {}
            arguments = self.args | call.inputs | turns
            return await pool.call(
                self.function,
                arguments,
                timeout=self.timeout,
                recordings=call.recordings,
                turns=name,
                kept=kept,
            )

        @asynccontextmanager
        async def speaker(one: Call) -> AsyncIterator[AnswerTurn]:
            kept = KeptWorker()

            async def answer(said: Any, history: Dialogue) -> Answer:
                kept.history = history
                return await call(one, [said], kept)

            try:
                yield answer
            finally:
                pool.release(kept)

        async with pool, self.with_user(setting, call, speaker) as caller:
            if self.setup:
                try:
                    await pool.probe(self.setup, self.timeout)
                except CallError as error:
                    raise Fatal(f"The setup probe {shown_name(self.setup)} failed: {error.cause}") from None
            yield caller

    def _signature_problems(self, folder: Path, inputs: list[str]) -> list[tuple[str, str]]:
        signature = parameters(folder, self.function, self._workdir(folder))
        if signature is None:
            return []
        names = [p.arg for p in (*signature.args, *signature.kwonlyargs)]
        required = required_parameters(signature)
        given = list(dict.fromkeys([*inputs, *self.args, *filter(None, [self.message_name])]))
        offered = given + (["state", "history"] if self.message_name else [])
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

    def _from_env_file(self, folder: Path) -> dict[str, str]:
        if not self.env_file:
            return {}
        env = {
            name: value for name, value in dotenv_values(folder / self.env_file).items() if value is not None
        }
        secrets.register_environment(env)
        return env
