"""Cases beside their results, and the names that expressions can use for them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import Any

from eval_pipeline.expressions.frame import Frame
from eval_pipeline.records.annotation import OutputKey
from eval_pipeline.records.case import Case
from eval_pipeline.records.result import RESULT_COLUMNS, Result, Trace, failed_tools

RESULT_NAMES = ("output", "tools", "steps", "seconds", "cost")
"""The names of a result's values. They win over a column of the same name, which is then `cases.name`."""
FURTHER_NAMES = (*(n for n in RESULT_COLUMNS if n not in (*RESULT_NAMES, "error")), "turns", "tool_errors")
"""Newer names of a result's values.

They give way to a column, so that a new one never changes what a suite means.
"""


TRACES_AT_ONCE = 100

Traces = Callable[[Sequence[int]], Mapping[int, Trace]]
"""Loads the traces of the results with these ids."""


class Status(StrEnum):
    """How a result ended, in order of rank: a case with repeats has the first of these that occurs."""

    ERRORED = "errored"
    MISSING = "missing"
    OK = "ok"


@dataclass(frozen=True, slots=True)
class Row:
    """One repeat of one case."""

    case: Case
    repeat: int
    result: Result | None
    first_errored: bool = False

    @property
    def key(self) -> tuple[str, int]:
        return self.case.id, self.repeat

    @property
    def output_key(self) -> OutputKey:
        case, result = self.case, self.answered
        if result is None:
            return case.id, case.input_hash, None, None
        return case.id, case.input_hash, result.output_hash, result.trace_hash

    @property
    def status(self) -> Status:
        if self.result is None:
            return Status.MISSING
        return Status.OK if self.result.error is None else Status.ERRORED

    @property
    def answered(self) -> Result | None:
        return self.result if self.result and self.result.error is None else None

    def is_traced(self) -> bool:
        """Whether its result says which tools were called."""
        return self.result is not None and self.result.tools is not None


def case_statuses(rows: Sequence[Row]) -> dict[str, Status]:
    rank = list(Status).index
    statuses: dict[str, Status] = {}
    for row in rows:
        statuses[row.case.id] = min(row.status, statuses.get(row.case.id, Status.OK), key=rank)
    return statuses


def with_traces(
    rows: Sequence[Row], traces: Traces, needs: Callable[[Row], object]
) -> Iterator[tuple[Row, Trace]]:
    """Yields each row with its trace, of which only a few are in memory at once.

    It is empty unless the row `needs` it.
    """
    ids = [row.result.id if row.result and needs(row) else None for row in rows]
    return ((row, trace or []) for row, trace in zip(rows, traces_in_turn(ids, traces), strict=True))


def traces_in_turn(result_ids: Sequence[int | None], traces: Traces) -> Iterator[Trace | None]:
    """Yields each result's trace, or None if it has none. It loads a few at a time."""
    for start in range(0, len(result_ids), TRACES_AT_ONCE):
        block = result_ids[start : start + TRACES_AT_ONCE]
        loaded = traces([one for one in block if one is not None])
        yield from (None if one is None else loaded.get(one) for one in block)


def case_frame(cases: Sequence[Case], columns: Sequence[str]) -> Frame:
    return Frame(_case_columns(cases, columns), len(cases))


def result_frame(
    cases: Sequence[Case],
    results: Sequence[Result | None],
    columns: Sequence[str],
    traces: Traces = lambda _: {},
) -> Frame:
    @cache
    def tool_errors() -> list[Any]:
        rows = [Row(case, 0, result) for case, result in zip(cases, results, strict=True)]
        return [
            failed_tools(trace) if trace else row.result and _tool_errors(row.result)
            for row, trace in with_traces(
                rows, traces, lambda r: r.result and r.result.tools and r.result.tool_errors is None
            )
        ]

    def field(name: str) -> Callable[[], list[Any]]:
        return lambda: [None if result is None else getattr(result, name) for result in results]

    names = {name: field(name) for name in FURTHER_NAMES} | {"tool_errors": tool_errors}
    names |= _case_columns(cases, columns)
    return Frame(names | {name: field(name) for name in RESULT_NAMES}, len(cases))


def _tool_errors(result: Result) -> list[str] | None:
    return [] if result.tools == [] else result.tool_errors


def slice_values(text: str, rows: Sequence[Row], columns: Sequence[str], traces: Traces) -> list[Any]:
    """A slice is about the case if it can be, so that a column wins over a result's name of the same
    spelling."""
    cases = [row.case for row in rows]
    if is_about_cases(text, columns):
        return case_frame(cases, columns).evaluate(text)
    return result_frame(cases, [row.answered for row in rows], columns, traces).evaluate(text)


def is_about_cases(text: str, columns: Sequence[str]) -> bool:
    try:
        case_frame([], columns).paths(text)
    except ValueError:
        return False
    return True


def is_of_result(name: str | int, columns: Sequence[str]) -> bool:
    return name in RESULT_NAMES or (name in FURTHER_NAMES and name not in columns)


def _case_columns(cases: Sequence[Case], columns: Sequence[str]) -> dict[str, Callable[[], list[Any]]]:
    def column(name: str) -> Callable[[], list[Any]]:
        return lambda: [case.row.get(name) for case in cases]

    built_in: dict[str, Callable[[], list[Any]]] = {
        "cases": lambda: [case.row for case in cases],
        "id": lambda: [case.id for case in cases],
    }
    return {**built_in, **{name: column(name) for name in columns}}
