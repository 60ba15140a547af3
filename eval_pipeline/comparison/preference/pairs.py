"""Pairs two runs' results, repeat by repeat, and says what a judge or a person is shown of each."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from eval_pipeline.comparison.edits import system_of
from eval_pipeline.grading.rows import Row, with_traces
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.case import Case
from eval_pipeline.records.problems import CallError
from eval_pipeline.records.result import Result, StepKind, Trace
from eval_pipeline.records.values import as_text, digest, unwrapped
from eval_pipeline.runtime.call_log import plain
from eval_pipeline.variants.script import turns_in


@dataclass(frozen=True)
class ShownResult:
    """One of a pair's two results."""

    result: Result
    shown: Any
    """The result's output, or its conversation as a list of messages. Nothing in it names the system."""
    length: int
    """How many characters the system said."""

    @cached_property
    def key(self) -> str:
        return digest(self.shown)


@dataclass(frozen=True)
class OutputPair:
    case: Case
    repeat: int
    a: ShownResult
    b: ShownResult
    is_conversation: bool = False

    @property
    def given(self) -> Any:
        return plain(unwrapped(self.case.inputs)) if self.case.inputs else None

    @property
    def is_identical(self) -> bool:
        return self.a.key == self.b.key or as_text(self.a.shown) == as_text(self.b.shown)


@dataclass(frozen=True)
class Unjudged:
    """A pair that is neither a win, a tie nor a loss."""

    case: Case
    repeat: int
    why: str
    doubtful: bool = True
    """Whether the lack of a verdict may depend on what the verdict would have been."""
    detail: str = ""


def output_pairs(a: RunView, b: RunView) -> list[OutputPair | Unjudged]:
    """Returns one pair for each repeat that both runs have of each case, outside the holdout."""
    before = {row.key: row for row in a.rows}
    both = [(before[row.key], row) for row in b.rows if row.key in before]
    takes_turns = any(_turns(row) for rows in both for row in rows)
    systems = [system_of(view).settings if takes_turns else {} for view in (a, b)]
    simulated = all(settings.get("user") for settings in systems)
    talks = {one.key for one, other in both if simulated or max(_turns(one), _turns(other)) > 1}
    # With a simulated user, a script is only the opening, and the trace has every message.
    scripts = [None if settings.get("user") else settings.get("turns") for settings in systems]
    traced = (
        with_traces([rows[side] for rows in both], view.traces, lambda row: row.key in talks)
        for side, view in enumerate((a, b))
    )
    pairs: list[OutputPair | Unjudged] = []
    for (first, its), (second, theirs) in zip(*traced, strict=True):
        if not (first.answered and second.answered):
            pairs.append(_unanswered((a.run.name, first), (b.run.name, second)))
        elif first.key not in talks:
            pairs.append(
                OutputPair(first.case, first.repeat, _output(first.answered), _output(second.answered))
            )
        else:
            said = [_scripted(first.case, script) for script in scripts]
            pairs.append(_conversations(first, [(first.answered, its), (second.answered, theirs)], said))
    return pairs


def _unanswered(*sides: tuple[str, Row]) -> Unjudged:
    lacking = [(name, row) for name, row in sides if not row.answered]
    name, row = min(lacking, key=lambda one: one[1].result is not None)
    if row.result is None:
        return Unjudged(row.case, row.repeat, f"not run in {name}, or its input has changed", doubtful=False)
    return Unjudged(row.case, row.repeat, f"errored in {name}")


def _output(result: Result) -> ShownResult:
    return ShownResult(result, result.output, _length(result.output))


def _turns(row: Row) -> int:
    return len(row.answered.turns or ()) if row.answered else 0


def _length(*outputs: Any) -> int:
    return sum(len(as_text(output)) for output in outputs)


def _scripted(case: Case, name: str | None) -> list[Any]:
    """The user's turns as the case has them. A trace has them inside the variant's own prompt."""
    with suppress(CallError):
        return turns_in(case.inputs, name) if name and name in case.inputs else []
    return []


def _conversations(
    row: Row, sides: list[tuple[Result, Trace]], scripted: list[list[Any]]
) -> OutputPair | Unjudged:
    """Pairs two conversations.

    Both have the user's words, or neither has. A run that has kept none is given the other's script.
    """
    said = [
        (own or _user_turns(trace) or other) if result.turns else _user_turns(trace)
        for (result, trace), own, other in zip(sides, scripted, reversed(scripted), strict=True)
    ]
    whole = all(result.turns or len(words) == 1 for (result, _), words in zip(sides, said, strict=True))
    if not whole or bool(said[0]) != bool(said[1]):
        return Unjudged(row.case, row.repeat, "only one run has kept the conversation", doubtful=False)
    a, b = (
        ShownResult(result, list(_messages(result, words)), _length(*(result.turns or [result.output])))
        for (result, _), words in zip(sides, said, strict=True)
    )
    return OutputPair(row.case, row.repeat, a, b, is_conversation=True)


def _user_turns(trace: Trace) -> list[Any]:
    first: dict[int, Any] = {}
    for step in trace:
        if (step.kind, step.name) == (StepKind.MESSAGE, "user"):
            first.setdefault(step.turn or 1, step.output)
    return [first.get(turn) for turn in range(1, max(first, default=0) + 1)]


def _messages(result: Result, said: list[Any]) -> Iterator[dict[str, Any]]:
    replies = result.turns or [result.output]
    for turn in range(max(len(said), len(replies))):
        for role, contents in (("user", said), ("assistant", replies)):
            if turn < len(contents) and contents[turn] is not None:
                yield {"role": role, "content": contents[turn]}
    if result.output not in (None, replies[-1]):
        yield {"role": "output", "content": result.output}
