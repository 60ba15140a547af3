"""Results. Every attempt is kept. The latest answer counts, or without one the latest error."""

import json
import time
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from eval_pipeline.records.problems import CallError
from eval_pipeline.records.repeated_calls import repeated_calls
from eval_pipeline.records.result import (
    QUEUED,
    Answer,
    Result,
    Step,
    StepKind,
    Stop,
    Trace,
    failed_tools,
    recorded_scores,
    trace_hash,
)
from eval_pipeline.records.run import Run
from eval_pipeline.runtime import reasoning
from eval_pipeline.store.schema import results
from eval_pipeline.store.storable import parse_stored, sound_fields, storable

DAMAGED = "the stored result is damaged"
_MEASURED = {"seconds", "cost", "input_tokens", "output_tokens", "requests", "replayed"}


class Slot(NamedTuple):
    """What a result belongs to, within its run."""

    case_id: str
    input_hash: str
    repeat: int


class Attempt(NamedTuple):
    """A slot's latest attempt."""

    id: int
    ok: bool
    time: float
    answer: int
    """The id of the slot's latest answer, which is an earlier attempt's if a redo failed; or 0."""


@dataclass(frozen=True)
class Stored:
    """The result that counts for each slot, and the slots whose first attempt errored."""

    latest: dict[Slot, Result]
    first_errored: set[Slot]

    @classmethod
    def of(cls, oldest_first: Iterable[Result]) -> "Stored":
        stored = cls({}, set())
        for result in oldest_first:
            slot = Slot(result.case_id, result.input_hash, result.repeat)
            earlier = stored.latest.get(slot)
            if result.error is not None and earlier is None:
                stored.first_errored.add(slot)
            call_failed = result.error is not None and not result.error.startswith(DAMAGED)
            if not (call_failed and earlier and earlier.error is None):
                stored.latest[slot] = result
        if any(result.requests for result in stored.latest.values()):
            # This system's requests are seen, so a case that its code answered alone has cost nothing.
            for slot, result in stored.latest.items():
                if result.requests == 0 and result.input_tokens is None:
                    stored.latest[slot] = replace(result, cost=0.0, input_tokens=0, output_tokens=0)
        return stored


def result_row(run: str, slot: Slot, fingerprint: str, ending: Answer | CallError) -> dict[str, Any]:
    """A row of `results`, with all that grading needs of the trace summed up beside the output."""
    answer = ending if isinstance(ending, Answer) else ending.partial or Answer()
    body: dict[str, Any] = {"seconds": answer.seconds, "steps": answer.steps, "requests": answer.requests}
    if answer.seconds == QUEUED:
        body.update(seconds=None, queued=True)
    if isinstance(ending, CallError):
        body.update(error=ending.cause, error_detail=ending.detail)
    else:
        stop = None if answer.stop is Stop.DONE else answer.stop
        body.update(output=answer.output, turns=answer.turns, stop=stop, fallback=answer.fallback or None)
    if answer.usage:
        prices = [usage.usd for usage in answer.usage if usage.usd is not None]
        body["cost"] = sum(prices) if len(prices) == len(answer.usage) else None
        body["input_tokens"] = sum(usage.all_input_tokens for usage in answer.usage)
        body["output_tokens"] = sum(usage.output_tokens for usage in answer.usage)
        body["replayed"] = sum(usage.replayed for usage in answer.usage) or None
    steps = None if answer.trace is None else storable([step.to_json() for step in answer.trace])
    if steps is not None:
        summary = summarize(list(map(Step.from_json, steps)), answer.steps)
        body.update({"trace_hash": summary["trace_hash"]} if answer.only_messages else summary)
    if answer.reasoning:
        thoughts = [
            Step(StepKind.MESSAGE, reasoning.STEP, output=text).to_json() for text in answer.reasoning
        ]
        steps = [*(steps or ()), *storable(thoughts)]
    return {
        **slot._asdict(),
        "run": run,
        "fingerprint": fingerprint,
        "time": time.time(),
        "ok": isinstance(ending, Answer),
        "body": _dump(sound_fields(body)),
        "trace": None if steps is None else _dump(steps),
    }


def summarize(trace: Trace, steps: int | None = None) -> dict[str, Any]:
    """The fields of a `Result` that come from its trace."""
    calls = [step for step in trace if step.kind is StepKind.TOOL]
    return {
        "tools": [step.name for step in calls],
        "tool_errors": failed_tools(calls) or (None if any(step.may_have_failed for step in calls) else []),
        "scores": recorded_scores(trace) or None,
        "trace_hash": trace_hash(trace),
        "retrievals": sum(step.kind is StepKind.RETRIEVAL for step in trace) or None,
        "events": [step.name for step in trace if step.kind is StepKind.EVENT],
        "steps": len(calls) if steps is None else steps,
        "repeated": repeated_calls(calls) or None,
    }


def attempts(connection: sa.Connection, run: str, after: int = 0) -> dict[Slot, Attempt]:
    """Returns each slot's latest attempt, without its body."""
    c = results.c
    query = sa.select(c.case_id, c.input_hash, c.repeat, c.id, c.ok, c.time).where(c.run == run, c.id > after)
    found: dict[Slot, Attempt] = {}
    for case_id, input_hash, repeat, result_id, ok, when in connection.execute(query.order_by(c.id)):
        earlier = found.get(slot := Slot(case_id, input_hash, repeat))
        answer = earlier.answer if earlier else 0
        found[slot] = Attempt(result_id, ok, when, result_id if ok else answer)
    return found


def errors_since(connection: sa.Connection, run: str, since: float, upto: int) -> Iterator[Result]:
    """The attempts that errored from that time on, oldest first."""
    c = results.c
    return _results(connection, c.run == run, c.id <= upto, ~c.ok, c.time >= since)


def last_result_id(connection: sa.Connection, run: str) -> int:
    return connection.scalar(sa.select(sa.func.max(results.c.id)).where(results.c.run == run)) or 0


def has_answered(connection: sa.Connection, run: str, fingerprint: str, cases: Sequence[str]) -> bool:
    """Whether that system of the run gave an answer for any of these cases."""
    c = results.c
    own = sa.select(c.id).where(c.run == run, c.fingerprint == fingerprint, c.ok).limit(1)
    parts = (cases[start : start + 500] for start in range(0, len(cases), 500))
    return any(connection.scalar(own.where(c.case_id.in_(part))) for part in parts)


def load_results(connection: sa.Connection, run: str, upto: int) -> Stored:
    """Returns the run's results as they stood when `upto` was its last."""
    return Stored.of(every_attempt(connection, run, upto))


def results_of_cases(connection: sa.Connection, run: str, cases: Sequence[str]) -> Iterator[Result]:
    """The run's answers for these cases, from any attempt."""
    for start in range(0, len(cases), 5000):
        c = results.c
        yield from _results(connection, c.run == run, c.ok, c.case_id.in_(cases[start : start + 5000]))


def distinct_answers(
    connection: sa.Connection, runs: Sequence[Run], cases: Container[tuple[str, str]]
) -> Iterator[tuple[Result, set[str]]]:
    """Yields each different answer that counts in these runs, with the names of the runs that gave it.

    `cases` has ids with their input hashes. Answers that differ only in their time and cost are one.
    """

    @lru_cache(maxsize=1000)
    def content(body: str) -> str:
        with suppress(ValueError, AttributeError):
            return repr([item for item in json.loads(body).items() if item[0] not in _MEASURED])
        return body

    c = results.c
    first_ids: dict[tuple[str, str], int] = {}
    given_by: dict[int, set[str]] = defaultdict(set)
    for run in runs:
        query = sa.select(c.case_id, c.input_hash, c.repeat, c.id, c.body).where(c.run == run.id, c.ok)
        latest = {
            (case_id, repeat): (result_id, body)
            for case_id, input_hash, repeat, result_id, body in connection.execute(query.order_by(c.id)).all()
            if (case_id, input_hash) in cases
        }
        for (case_id, _), (result_id, body) in latest.items():
            given_by[first_ids.setdefault((case_id, content(body)), result_id)].add(run.name)
    ids = list(given_by)
    for start in range(0, len(ids), 5000):
        for result in _results(connection, c.id.in_(ids[start : start + 5000])):
            if result.error is None:
                yield result, given_by[result.id]


def every_attempt(connection: sa.Connection, run: str, upto: int) -> Iterator[Result]:
    """Oldest first."""
    return _results(connection, results.c.run == run, results.c.id <= upto)


def _results(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> Iterator[Result]:
    c = results.c
    query = sa.select(c.id, c.case_id, c.input_hash, c.repeat, c.fingerprint, c.time, c.body)
    rows = connection.execute(query.where(*conditions).order_by(c.id))
    for *columns, text in rows:
        try:
            body = parse_stored(text)
            if "stop" in body:
                body["stop"] = Stop(body["stop"])
            result = Result(*columns, **body)
        except (ValueError, TypeError):
            result = replace(Result(*columns), error=f"{DAMAGED}. Call it again with --redo --case ID")
        yield result


def load_traces(connection: sa.Connection, ids: Sequence[int]) -> dict[int, Trace]:
    """The traces of these results; one with no trace, or a damaged one, is left out."""
    traces = {}
    for start in range(0, len(ids), 500):
        query = sa.select(results.c.id, results.c.trace).where(results.c.id.in_(ids[start : start + 500]))
        for result_id, text in connection.execute(query):
            with suppress(ValueError, TypeError, KeyError, AttributeError):
                traces[result_id] = [Step.from_json(step) for step in parse_stored(text)]
    return traces


def _dump(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))
