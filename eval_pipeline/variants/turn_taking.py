"""What the kinds of variant that can hold a conversation share."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from eval_pipeline.models.prices import Prices
from eval_pipeline.records.problems import CallError, suggest
from eval_pipeline.records.result import Answer, Step, StepKind, Stop, Trace
from eval_pipeline.records.values import as_text, json_in
from eval_pipeline.runtime import reasoning
from eval_pipeline.variants.answers import without_reasoning
from eval_pipeline.variants.conversation import (
    AnswerTurn,
    Dialogue,
    UserEnding,
    converse,
    scripted,
    turn_after,
)
from eval_pipeline.variants.goodbyes import is_goodbye
from eval_pipeline.variants.script import turns_in
from eval_pipeline.variants.simulated_user import AskUser, SimulatedUser
from eval_pipeline.variants.sources import source_files
from eval_pipeline.variants.variant import Call, Caller, Setting, Variant

MESSAGE = "message"
"""The name under which the system gets a simulated user's message, unless `turns` gives one."""


class Simulation:
    """Plays a conversation between a simulated user and the system."""

    def __init__(self, call: Call, ask_user: AskUser, answer_turn: AnswerTurn, max_turns: int) -> None:
        self._call, self._ask_user, self._answer_turn, self._max_turns = (
            call,
            ask_user,
            answer_turn,
            max_turns,
        )
        self._traced: set[tuple[str, str]] = set()
        self._is_done = False

    async def run(self, opening: list[Any]) -> Answer:
        """`opening` is said before the simulated user takes over."""
        return await converse(scripted(opening, then=self._user), self._system)

    async def _user(self, history: Dialogue) -> Any:
        """The user is asked after the last turn too, which may be the one that met its goal."""
        if self._is_done:
            return UserEnding()
        reply, turn = await self._ask_user(self._call, history), turn_after(history)
        self._is_done = reply["done"]
        if self._is_done and is_goodbye(reply["message"], as_text(history[-1]["content"])):
            goodbye = Step(StepKind.MESSAGE, "user", output=reply["message"], turn=turn)
            return UserEnding(steps=[goodbye] if reply["message"] else [])
        if turn > self._max_turns:
            unsent = Step(StepKind.EVENT, Stop.TURN_LIMIT.value, {"not_sent": reply["message"]}, turn=turn)
            return UserEnding(Stop.TURN_LIMIT, [unsent])
        return reply["message"]

    async def _system(self, said: Any, history: Dialogue) -> Answer:
        turn = turn_after(history)
        try:
            answer = without_reasoning(await self._answer_turn(said, history))
            if isinstance(answer, CallError):
                raise answer
        except CallError as error:
            error.partial = self._with_messages(replace(error.partial or Answer(), output=None), said, turn)
            raise
        return self._with_messages(answer, said, turn)

    def _with_messages(self, answer: Answer, said: Any, turn: int) -> Answer:
        """Puts the user's message and the reply in the turn's trace, unless the system has."""
        steps = self._new_steps(answer.trace or [])
        # A turn's first message from "user" is read as the user's own, and later ones may be prompts.
        first = [step for step in steps if (step.kind, step.name) == (StepKind.MESSAGE, "user")][:1]
        if not _holds(first, "user", said):
            is_prompted = bool(steps) and (steps[0].kind, steps[0].name) == (StepKind.MESSAGE, "system")
            steps.insert(int(is_prompted), Step(StepKind.MESSAGE, "user", output=said, turn=turn))
        steps += [Step(StepKind.MESSAGE, reasoning.STEP, output=t, turn=turn) for t in answer.reasoning or ()]
        if answer.output is not None and not _holds(steps, "assistant", answer.output):
            steps.append(Step(StepKind.MESSAGE, "assistant", output=answer.output, turn=turn))
        self._traced |= {(step.name, as_text(step.output)) for step in steps if step.kind is StepKind.MESSAGE}
        return replace(
            answer, trace=steps, reasoning=None, only_messages=answer.trace is None or answer.only_messages
        )

    def _new_steps(self, trace: Trace) -> Trace:
        """A request repeats the earlier turns' messages. A model's reply is new, whatever it says."""
        steps, follows_model = [], False
        for step in trace:
            is_reply = follows_model and step.name in ("assistant", reasoning.STEP)
            is_known = step.kind is StepKind.MESSAGE and (step.name, as_text(step.output)) in self._traced
            if is_reply or not is_known:
                steps.append(step)
            follows_model = step.kind is StepKind.MODEL or (is_reply and step.name == reasoning.STEP)
        return steps


def _holds(steps: Trace, role: str, content: Any) -> bool:
    texts = (as_text(step.output) for step in steps if (step.kind, step.name) == (StepKind.MESSAGE, role))
    return any(text == as_text(content) or json_in(text) == content for text in texts)


class TurnTakingVariant(Variant):
    """A system that a scripted or a simulated user can talk to."""

    turns: str | None = None
    user: SimulatedUser | None = None
    """A simulated user, whose message the system gets as `message`. With `turns`, it goes on after those."""
    stateless: bool | None = None
    """Says that an `http` service needs only the `history` that it is sent. The finished turns of a stopped
    conversation are then not sent again."""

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
        """Returns the most tokens that a reply can have, or None if there is no telling."""
        return None

    def functions(self) -> list[str]:
        return [self.user.function] if self.user and self.user.function else []

    def files(self, folder: Path) -> list[Path]:
        return source_files(folder, self.user.function) if self.user and self.user.function else []

    def variables(self) -> list[str]:
        return self.user.endpoint.variables if self.user and self.user.model else []

    def problems(self, folder: Path, inputs: list[str]) -> list[tuple[str, str]]:
        found = [(f"user.{key}", text) for key, text in self.user.problems(folder)] if self.user else []
        if self.turns and self.turns not in inputs:
            found.append(("turns", f'"{self.turns}" is not in cases.input. {suggest(self.turns, inputs)}'))
        if self.user and not self.turns and MESSAGE in inputs:
            remedy = f"Rename the column, or open the conversation with it:  turns: {MESSAGE}"
            found.append(("user", f'its message is sent as "{MESSAGE}", which is an input too. {remedy}'))
        return found

    def scripted_turns(self, inputs: dict[str, Any]) -> list[Any]:
        """Returns the case's scripted turns.

        Before a simulated user, the cell may also be one message, or empty. Raises `CallError`.
        """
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
        self,
        setting: Setting,
        call: Caller,
        speaker: Callable[[Call], AbstractAsyncContextManager[AnswerTurn]],
    ) -> AsyncIterator[Caller]:
        """Gives `call` as it is, or under `user` a caller that lets that talk to a `speaker` for the case."""
        if (user := self.user) is None:
            yield call
            return
        async with user.open(setting) as ask_user:

            async def simulate(call: Call) -> Answer:
                async with speaker(call) as answer_turn:
                    simulation = Simulation(call, ask_user, answer_turn, user.max_turns)
                    return await simulation.run(self.scripted_turns(call.inputs))

            yield simulate


def user_of(variant: Variant) -> SimulatedUser | None:
    return variant.user if isinstance(variant, TurnTakingVariant) else None
