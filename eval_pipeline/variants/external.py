"""What the `http` and `command` variants share: a system that takes JSON and gives JSON."""

import os
import re
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field

from eval_pipeline.models.prices import Prices
from eval_pipeline.models.recorder import Recordings
from eval_pipeline.records.problems import BadInput, CallError, Fatal
from eval_pipeline.records.result import Answer
from eval_pipeline.records.values import json_in
from eval_pipeline.runtime.call_log import plain
from eval_pipeline.variants.conversation import AnswerTurn, Dialogue, converse, scripted, turn_after
from eval_pipeline.variants.envelope import read_answer
from eval_pipeline.variants.turn_taking import TurnTakingVariant
from eval_pipeline.variants.variant import Call, Caller, Setting

Send = Callable[[dict[str, Any], Recordings], Awaitable[Answer]]

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")


class ExternalVariant(TurnTakingVariant):
    """A system outside this process."""

    output: str | None = None
    """Where the output is in the reply, such as `data.answer`. By default its `output`, else all of it."""
    model: str | None = None
    """Sent as `model`, and prices usage that names no model. `--model` needs it, and replaces it."""
    turns: str | None = None
    """An input that lists user turns. Each is sent in its place, with `history` (the messages so far) and
    `session` (an id for the conversation)."""
    max_cost_per_call: float | None = Field(default=None, ge=0)
    """The most that one request can cost, in US dollars; 0 if it is free. It makes the cap hard."""

    outside_fingerprint: ClassVar[frozenset[str]] = TurnTakingVariant.outside_fingerprint | {
        "max_cost_per_call"
    }

    def with_model(self, model: str) -> Self:
        if self.model is None:
            raise BadInput(
                f"--model cannot reach this {self.type} variant, since it sends no model. "
                "Give it a `model:` in suite.yaml, or leave --model out."
            )
        return self.model_copy(update={"model": model})

    def problems(self, folder: Path, inputs: list[str]) -> list[tuple[str, str]]:
        found = super().problems(folder, inputs)
        for name in set(self._added_names()) & set(inputs):
            key = "model" if name == "model" else "turns" if self.turns else "user"
            found.append((key, f'this sends "{name}", which is an input too. Rename the column.'))
        return found

    @property
    def is_system_free(self) -> bool:
        return self.max_cost_per_call == 0

    def worst_case(self, call: Call, folder: Path, prices: Prices) -> float | None:
        if self.max_cost_per_call is None:
            return None
        return self.max_cost_per_call * self.most_turns(call.inputs)

    def variables(self) -> list[str]:
        return _VARIABLE.findall(self.model_dump_json()) + super().variables()

    def _added_names(self) -> list[str]:
        return [*(["model"] if self.model else []), *(["history", "session"] if self.message_name else [])]

    def _read(self, reply: str, started: float) -> Answer:
        value = json_in(reply)
        if value is None and reply.strip() != "null":
            value = reply.strip()
        return replace(
            read_answer(plain(value), self.output, self.model), seconds=time.perf_counter() - started
        )

    def _calling(self, setting: Setting, send: Send) -> AbstractAsyncContextManager[Caller]:
        def values(call: Call) -> dict[str, Any]:
            return call.inputs | ({"model": self.model} if self.model else {})

        def session(call: Call) -> AnswerTurn:
            return _Session(send, values(call), self.message_name or "", call.recordings).answer

        async def call(call: Call) -> Answer:
            if not self.turns:
                return await send(values(call), call.recordings)
            return await converse(scripted(self.scripted_turns(call.inputs)), session(call))

        return self.with_user(setting, call, lambda call: nullcontext(session(call)))


class _Session:
    """One conversation with such a system, under an id that no other attempt has."""

    def __init__(self, send: Send, values: dict[str, Any], name: str, recordings: Recordings) -> None:
        self._send, self._values, self._name, self._recordings = send, values, name, recordings
        self._id = uuid.uuid4().hex

    async def answer(self, said: Any, history: Dialogue) -> Answer:
        def numbered(answer: Answer) -> Answer:
            turn = turn_after(history)
            return replace(answer, trace=answer.trace and [replace(step, turn=turn) for step in answer.trace])

        turn = {self._name: said, "history": history, "session": self._id}
        try:
            return numbered(await self._send(self._values | turn, self._recordings))
        except CallError as error:
            error.partial = error.partial and numbered(error.partial)
            raise


def expanded(text: str) -> str:
    """The text with each `${NAME}` replaced from the environment. Raises `Fatal` if one is not set."""
    if missing := [name for name in _VARIABLE.findall(text) if not os.environ.get(name)]:
        raise Fatal(f"The variant needs the environment variable {missing[0]}. Set it, then run again.")
    return _VARIABLE.sub(lambda found: os.environ[found[1]], text)
