"""One conversation with a simulated user: its messages in the trace, and its turns in the journal."""

from dataclasses import replace
from typing import Any

from eval_pipeline.records.faults import CallError
from eval_pipeline.records.result import Answer, Resumed, Step, StepKind, Stop, Trace
from eval_pipeline.records.values import as_text, digest
from eval_pipeline.runtime import reasoning
from eval_pipeline.runtime.responses import json_in
from eval_pipeline.store.storable import storable
from eval_pipeline.variants.answers import without_reasoning
from eval_pipeline.variants.conversation import Dialogue, Speaker, UserEnding, converse, scripted, turn_after
from eval_pipeline.variants.simulated_user import AskUser
from eval_pipeline.variants.variant import Call

_BEGUN = "a turn was answered"


class Simulation:
    """Each side's turn is kept under a hash of all that was said before it.

    A stateless system goes on from its last kept turn. Any other is played from the first, and the user's
    kept messages serve for as long as it answers as it did.
    """

    def __init__(
        self, call: Call, ask_user: AskUser, speaker: Speaker, max_turns: int, stateless: bool
    ) -> None:
        self._call, self._journal, self._ask_user, self._speaker = call, call.journal, ask_user, speaker
        self._max_turns, self._stateless = max_turns, stateless
        self._has_replayed = self._has_called = False
        self._traced: set[tuple[str, str]] = set()

    async def run(self, opening: list[Any]) -> Answer:
        """`opening` is said before the simulated user takes over."""
        had_begun = self._journal.get(_BEGUN)
        answer = await converse(scripted(opening, then=self._user), self._system)
        how = Resumed.CONTINUED if self._has_replayed else Resumed.RESTARTED
        return replace(answer, resumed=how if had_begun else None)

    async def _user(self, history: Dialogue) -> Any:
        """The user is asked after the last turn too, which may be the one that met its goal."""
        key, turn = f"user {digest(history)}", turn_after(history)
        if (reply := self._journal.get(key)) is None:
            await self._keep(key, reply := await self._ask_user(self._call, history))
        if reply["done"]:
            goodbye = Step(StepKind.MESSAGE, "user", output=reply["message"], turn=turn)
            return UserEnding(steps=[goodbye] if reply["message"] else [])
        if turn > self._max_turns:
            unsent = Step(StepKind.EVENT, Stop.TURN_LIMIT.value, {"not_sent": reply["message"]}, turn=turn)
            return UserEnding(Stop.TURN_LIMIT, [unsent])
        return reply["message"]

    async def _system(self, said: Any, history: Dialogue) -> Answer:
        key, turn = f"system {digest([history, said])}", turn_after(history)
        if self._stateless and not self._has_called and (kept := self._journal.get(key)):
            self._has_replayed, self._speaker.memory = True, kept["memory"]
            return self._with_messages(Answer.from_json(kept["answer"]), said, turn)
        self._has_called = True
        try:
            answer = without_reasoning(await self._speaker.answer(said, history))
            if isinstance(answer, CallError):
                raise answer
        except CallError as error:
            error.partial = self._with_messages(replace(error.partial or Answer(), output=None), said, turn)
            raise
        if self._stateless and self._speaker.memory is not None:
            await self._keep(key, {"answer": answer.to_json(), "memory": self._speaker.memory})
        if turn == 1:
            await self._journal.put(_BEGUN, True)
        return self._with_messages(answer, said, turn)

    async def _keep(self, key: str, value: Any) -> None:
        """The store masks what looks like a secret, and to go on from that would be another conversation."""
        if storable(value) == value:
            await self._journal.put(key, value)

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
        return replace(answer, trace=steps, reasoning=None, only_messages=answer.trace is None or None)

    def _new_steps(self, trace: Trace) -> Trace:
        """A metered request repeats the earlier turns' messages. A model's reply is new, whatever it says."""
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
