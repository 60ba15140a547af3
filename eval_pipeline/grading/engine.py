"""Grades results: the rules that hold for every kind of check."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any

from eval_pipeline.expressions.frame import Frame, Unevaluable, truth
from eval_pipeline.grading.check import Check, CostlyCheck, Item
from eval_pipeline.grading.rows import TRACES_AT_ONCE, Row, case_frame, is_of_result, result_frame
from eval_pipeline.records.grade import NO_TRACE, NOT_APPLICABLE, UNASKED, Grade, Graded, Outcome
from eval_pipeline.records.problems import CallError
from eval_pipeline.records.result import Result, StepKind, Stop, Trace
from eval_pipeline.records.run import FIRST_RECHECK
from eval_pipeline.records.values import digest
from eval_pipeline.running.questions import Answerer, Ask
from eval_pipeline.runtime.secrets import MASK, redact
from eval_pipeline.store.results import summarize
from eval_pipeline.variants.variant import Setting

VERDICTS = "verdicts"
_ROWS_AT_ONCE = 5000
_TESTS_FOR_NULL = re.compile(r"\b(is|isnull|notnull|coalesce|ifnull|if|case|concat)\b", re.IGNORECASE)


@dataclass(frozen=True)
class GradingContext:
    """What grading needs besides the rows."""

    columns: Sequence[str]
    pins: Mapping[str, Any]
    traces: Callable[[Sequence[int]], Mapping[int, Trace]]
    ask: Ask


def grade_rows(rows: Sequence[Row], checks: Mapping[str, Check], context: GradingContext) -> list[Graded]:
    """Returns one `Graded` for each row, in order. An errored or missing result is ungraded."""
    free = {name: check for name, check in checks.items() if not isinstance(check, CostlyCheck)}
    by_check = _free_grades(free, rows, context)
    by_check |= {
        name: _verdicts(name, check, rows, context)
        for name, check in checks.items()
        if isinstance(check, CostlyCheck)
    }
    deciding = [name for name, check in checks.items() if not check.advisory]
    graded = []
    for index, row in enumerate(rows):
        grades = {name: by_check[name][index] for name in checks}
        outcome = Outcome.decisive(grades[name].outcome for name in deciding)
        if row.answered and _never_passes(row.answered):
            outcome = Outcome.FAILED
        graded.append(Graded(row.case.id, row.repeat, outcome, grades))
    return graded


def items_for(
    name: str, check: Check, rows: Sequence[Row], context: GradingContext
) -> Iterator[Item | Grade]:
    """Yields, for each row, what the check is to grade; or its grade, where that follows from the common
    rules."""
    loads = any(row.answered and check.loads_trace_of(row.answered) for row in rows)
    size = TRACES_AT_ONCE if loads else _ROWS_AT_ONCE
    for start in range(0, len(rows), size):
        yield from _items(check, rows[start : start + size], context, context.pins.get(name))


def _free_grades(
    checks: Mapping[str, Check], rows: Sequence[Row], context: GradingContext
) -> dict[str, list[Grade]]:
    """The checks go through the rows side by side, so that each block of traces is loaded once for all."""
    last_block = lru_cache(maxsize=1)(context.traces)
    sharing = replace(context, traces=lambda ids: last_block(tuple(ids)))
    items = {name: items_for(name, check, rows, sharing) for name, check in checks.items()}
    grades: dict[str, list[Grade]] = {name: [] for name in checks}
    # Most of a large run's grades are equal to another, and are kept once.
    seen: dict[tuple[str, ...], Grade] = {}
    for _, (name, check) in product(rows, checks.items()):
        grade = check.grade(item) if isinstance(item := next(items[name]), Item) else item
        grades[name].append(
            seen.setdefault((grade.outcome, grade.reason, grade.kind, repr(grade.facts)), grade)
        )
    return grades


def _verdicts(name: str, check: CostlyCheck, rows: Sequence[Row], context: GradingContext) -> list[Grade]:
    items = items_for(name, check, rows, context)
    questions: dict[str, Any] = {}
    keyed: list[Grade | str] = []
    for row, item in zip(rows, items, strict=True):
        if isinstance(question := check.question(item) if isinstance(item, Item) else item, Grade):
            keyed.append(question)
        else:
            # A judge varies too, so each recheck gets a verdict of its own, even on the same answer.
            draw = [row.repeat] if row.repeat >= FIRST_RECHECK and check.graded_by == "model" else []
            keyed.append(key := digest([check.type, question, *draw]))
            questions[key] = question
    replies = context.ask(VERDICTS, questions, _answerer(check))

    def verdict(key: str) -> Grade:
        reply = replies.get(key)
        if reply is None:
            return Grade(Outcome.UNGRADED, "no verdict yet: `run` gets one", UNASKED)
        if reply.error:
            return Grade.ungraded(reply.error)
        return Grade(**{**reply.value, "outcome": Outcome(reply.value["outcome"])})

    return [verdict(entry) if isinstance(entry, str) else entry for entry in keyed]


def _answerer(check: CostlyCheck) -> Answerer:
    @asynccontextmanager
    async def open_check(setting: Setting) -> AsyncIterator[Callable[[Any], Awaitable[Any]]]:
        async with check.open(setting) as grader:

            async def answer(question: Any) -> Any:
                grade = await grader(question)
                if grade.outcome is Outcome.UNGRADED:
                    raise CallError(grade.reason)
                return asdict(grade)

            yield answer

    return open_check


def _items(check: Check, rows: Sequence[Row], context: GradingContext, pinned: Any) -> Iterator[Item | Grade]:
    cases, results = [row.case for row in rows], [row.answered for row in rows]
    traced = [r.id for r in results if r and check.loads_trace_of(r)]
    loaded = context.traces(traced) if traced else {}
    seen = [_narrow(check, r, loaded.get(r.id)) if r else (None, None) for r in results]
    narrowed = {result.id: trace for result, trace in seen if result and trace is not None}
    traces = (lambda _: narrowed) if check.narrows else context.traces
    frames = (
        case_frame(cases, context.columns),
        result_frame(cases, [result for result, _ in seen], context.columns, traces),
    )
    texts = check.expressions()
    columns = {key: frames[key not in check.of_case].evaluate(text) for key, text in texts.items()}
    applies = _applies(check.when, frames[1], results, context.columns)
    when_is_of_case = None in applies and not _names_result(check.when or "", frames[1], context.columns)

    for index, (row, (result, trace)) in enumerate(zip(rows, seen, strict=True)):
        if applies[index] is False:
            yield NOT_APPLICABLE
            continue
        values = {key: column[index] for key, column in columns.items()}
        broken = next((key for key, value in values.items() if isinstance(value, Unevaluable)), None)
        if result is None:
            grade = Grade.ungraded(f"the result is {row.status}")
        elif applies[index] is None:
            ungraded = Grade.unlabelled if when_is_of_case else Grade.ungraded
            grade = ungraded(f"cannot tell whether the check applies: {check.when} is NULL")
        elif void := _never_passes(result):
            grade = Grade.failed(f"{void}, which never passes", void)
        elif result.tools is None and (check.needs_trace or check.step):
            grade = NO_TRACE
        elif _misses_a_secret(check, row, result):
            grade = Grade.ungraded(
                f"the check or the label holds a secret, which the stored output has as {MASK}. "
                f"To test for a leak, expect: not contains(output, '{MASK}')"
            )
        elif broken:
            reason = f"{texts[broken]} cannot be evaluated: {values[broken].reason}"
            grade = (
                Grade.unlabelled(reason)
                if broken in check.of_case
                else Grade.failed(reason, "unusable output")
            )
        else:
            said = _user_messages(check, result, loaded.get(result.id) or []) if row.case.for_user else []
            yield Item(row.case, result, values, trace or [], pinned, said)
            continue
        labels = {key: None if isinstance(v := values.get(key), Unevaluable) else v for key in check.of_case}
        yield replace(grade, facts=check.known_facts(labels) or None)


def _applies(
    when: str | None, frame: Frame, results: Sequence[Result | None], columns: Sequence[str]
) -> list[bool | None]:
    if when is None:
        return [True] * len(results)
    applies = [truth(value) for value in frame.evaluate(when)]
    # With no answer the result's names are NULL, and SQL's logic still tells "false whatever it would have
    # been" from "unknown", unless the expression itself turns NULL into a value.
    if _TESTS_FOR_NULL.search(when) and _names_result(when, frame, columns):
        return [value if result else None for value, result in zip(applies, results, strict=True)]
    return applies


def _names_result(text: str, frame: Frame, columns: Sequence[str]) -> bool:
    return any(is_of_result(path[0], columns) for path in frame.paths(text))


def _misses_a_secret(check: Check, row: Row, result: Result) -> bool:
    """Whether the check may look for a secret that was removed from the output before it was stored."""
    if MASK not in str(result.output) or MASK in (settings := check.model_dump_json()):
        return False
    labels = [v for k, v in row.case.row.items() if k not in row.case.inputs and k in settings]
    return any(redact(text) != text for text in (settings, *map(str, labels)))


def _never_passes(result: Result) -> str | None:
    if result.fallback:
        return "production fallback"
    return "not run" if result.stop is Stop.NOT_RUN else None


def _user_messages(check: Check, result: Result, trace: Trace) -> list[Any]:
    """A simulated user's goodbye comes after the last reply, and is never sent."""
    last = check.turn or len(result.turns or [result.output])
    said = (step for step in trace if (step.kind, step.name) == (StepKind.MESSAGE, "user"))
    return [step.output for step in said if (step.turn or 1) <= last]


def _narrow(check: Check, result: Result, trace: Trace | None) -> tuple[Result, Trace | None]:
    if check.turn is not None:
        turns = result.turns or [result.output]
        result = replace(result, output=turns[check.turn - 1] if check.turn <= len(turns) else None)
        if trace is not None:
            trace = [step for step in trace if (step.turn or 1) == check.turn]
            result = result if result.tools is None else replace(result, **summarize(trace))
    if check.step is not None:
        kinds = (StepKind.STEP, StepKind.RETRIEVAL)
        named = [step for step in trace or [] if step.kind in kinds and step.name == check.step]
        result = replace(result, output=named[-1].output if named else None)
    return result, trace
