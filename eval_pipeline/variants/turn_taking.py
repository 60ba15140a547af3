"""What the kinds of variant that can hold a conversation share."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from eval_pipeline.models.prices import Prices
from eval_pipeline.records.faults import CallError
from eval_pipeline.records.problems import suggest
from eval_pipeline.records.result import Answer
from eval_pipeline.runtime.responses import json_in
from eval_pipeline.variants.conversation import Speaker
from eval_pipeline.variants.script import turns_in
from eval_pipeline.variants.simulated_user import SimulatedUser
from eval_pipeline.variants.simulation import Simulation
from eval_pipeline.variants.sources import source_files
from eval_pipeline.variants.variant import Call, Caller, Setting, Variant

MESSAGE = "message"
"""The name under which the system gets a simulated user's message, unless `turns` gives one."""


class TurnTakingVariant(Variant):
    """A system that a scripted or a simulated user can talk to."""

    turns: str | None = None
    user: SimulatedUser | None = None
    """A simulated user, whose message the system gets as `message`. With `turns`, it goes on after those."""
    stateless: bool | None = None
    """Whether a stopped conversation with `user` can go on from its history (and a function's `state`), or
    must start over. By default it is guessed."""

    outside_fingerprint: ClassVar[frozenset[str]] = Variant.outside_fingerprint | {
        "stateless",
        "user.api_key_env",
        "user.free",
        "user.timeout",
    }

    @property
    def message_name(self) -> str | None:
        """What the current turn is called. None if the variant holds no conversation."""
        return self.turns or (MESSAGE if self.user else None)

    @property
    def is_free(self) -> bool:
        return self.is_system_free and (self.user is None or self.user.free)

    @property
    def is_system_free(self) -> bool:
        """Like `is_free`, without the simulated user."""
        return False

    @property
    def longest_reply(self) -> int | None:
        """In tokens. None if there is no telling."""
        return None

    def functions(self) -> list[str]:
        return [self.user.function] if self.user and self.user.function else []

    def files(self, folder: Path) -> list[Path]:
        return source_files(folder, self.user.function) if self.user and self.user.function else []

    def problems(self, folder: Path, inputs: list[str]) -> list[tuple[str, str]]:
        found = [(f"user.{key}", text) for key, text in self.user.problems(folder)] if self.user else []
        if self.turns and self.turns not in inputs:
            found.append(("turns", f'"{self.turns}" is not in cases.input. {suggest(self.turns, inputs)}'))
        if self.user and not self.turns and MESSAGE in inputs:
            remedy = f"Rename the column, or open the conversation with it:  turns: {MESSAGE}"
            found.append(("user", f'its message is sent as "{MESSAGE}", which is an input too. {remedy}'))
        if self.stateless is not None and not self.user:
            found.append(("stateless", "it bears only on a conversation with `user`. Remove it."))
        return found

    def scripted_turns(self, inputs: dict[str, Any]) -> list[Any]:
        """Before a simulated user, the cell may also be one message, or empty. Raises `CallError`."""
        if not self.turns:
            return []
        cell = inputs[self.turns]
        if self.user and not isinstance(json_in(cell) if isinstance(cell, str) else cell, list):
            return [] if cell in (None, "") else [cell]
        return [] if self.user and cell in ([], "[]") else turns_in(inputs, self.turns)

    def most_turns(self, inputs: dict[str, Any]) -> int:
        """The most messages that the system answers for a case."""
        try:
            return max(len(self.scripted_turns(inputs)), self.user.max_turns if self.user else 1)
        except CallError:
            return 0

    def users_worst_case(self, call: Call, prices: Prices) -> float | None:
        """Like `worst_case`, for the simulated user."""
        if not (self.user and self.most_turns(call.inputs)):
            return 0.0
        return self.user.worst_case(call, prices, self.scripted_turns(call.inputs), self.longest_reply)

    @asynccontextmanager
    async def with_user(
        self, setting: Setting, call: Caller, speaker: Callable[[Call], AbstractAsyncContextManager[Speaker]]
    ) -> AsyncIterator[Caller]:
        """Gives `call` as it is, or under `user` a caller that lets that talk to a `speaker` for the case."""
        if (user := self.user) is None:
            yield call
            return
        async with user.open(setting) as ask_user:

            async def simulate(call: Call) -> Answer:
                async with speaker(call) as system:
                    stateless = system.seems_stateless if self.stateless is None else self.stateless
                    simulation = Simulation(call, ask_user, system, user.max_turns, stateless)
                    answer = await simulation.run(self.scripted_turns(call.inputs))
                return replace(answer, resumed=None) if self._resumes_safely else answer

            yield simulate

    @property
    def _resumes_safely(self) -> bool:
        """Whether the system is known to keep nothing, so that a stop cannot bear on a result."""
        return bool(self.stateless)


def user_of(variant: Variant) -> SimulatedUser | None:
    return variant.user if isinstance(variant, TurnTakingVariant) else None
