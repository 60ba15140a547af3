"""The loop in which a user, scripted or simulated, and the system take turns."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from eval_pipeline.records.problems import CallError
from eval_pipeline.records.result import Answer, Stop, Trace
from eval_pipeline.records.tool_definitions import with_tool_definitions
from eval_pipeline.records.values import Json

Dialogue = list[Json]
"""The messages so far, each a `{role, content}`: what the user said, and the system's outputs."""


@dataclass(frozen=True)
class UserEnding:
    """The user sends nothing more."""

    stop: Stop = Stop.DONE
    steps: Trace = field(default_factory=list)
    """The steps that end the trace."""


NextMessage = Callable[[Dialogue], Awaitable[Any]]
"""Gives what the user says next, or a `UserEnding`."""
AnswerTurn = Callable[[Any, Dialogue], Awaitable[Answer]]
"""Gives the system's answer to one message, with the trace, usage and time of that turn alone."""


def turn_after(history: Dialogue) -> int:
    """The number of the next turn, from 1."""
    return len(history) // 2 + 1


def scripted(messages: Sequence[Any], then: NextMessage | None = None) -> NextMessage:
    """Says these messages in order, and then ends, or lets `then` go on."""

    async def next_message(history: Dialogue) -> Any:
        if (turn := turn_after(history)) <= len(messages):
            return messages[turn - 1]
        return await then(history) if then else UserEnding()

    return next_message


async def converse(user: NextMessage, system: AnswerTurn) -> Answer:
    """Plays turns until the user ends, or one is refused, cut off or at the step limit."""
    history: Dialogue = []
    answers: list[Answer] = []
    try:
        while not isinstance(said := await user(history), UserEnding):
            answers.append(answer := await system(said, history))
            if answer.stop is not Stop.DONE:
                return _joined(answers)
            turn = [{"role": "user", "content": said}, {"role": "assistant", "content": answer.output}]
            history = [*history, *turn]
    except CallError as error:
        raise CallError(error.cause, error.detail, _joined([*answers, error.partial or Answer()])) from None
    whole = _joined(answers)
    return replace(whole, stop=said.stop, trace=whole.trace and [*whole.trace, *said.steps])


def _joined(answers: list[Answer]) -> Answer:
    traced = [answer for answer in answers if answer.trace is not None]
    steps = [step for answer in traced for step in answer.trace or ()]
    counts = [answer.steps for answer in answers if answer.steps is not None]
    requests = [answer.requests for answer in answers if answer.requests is not None]
    times = [answer.seconds for answer in answers if answer.seconds is not None]
    return replace(
        answers[-1],
        trace=with_tool_definitions(steps) if traced else None,
        only_messages=(bool(traced) and all(answer.only_messages for answer in traced)) or None,
        usage=[usage for answer in answers for usage in answer.usage],
        fallback=any(answer.fallback for answer in answers),
        steps=sum(counts) if counts else None,
        requests=sum(requests) if requests else None,
        turns=[answer.output for answer in answers],
        seconds=sum(times) if times else None,
    )
