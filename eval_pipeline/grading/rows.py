"""Cases beside their results, and the names that expressions can use for them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from eval_pipeline.records.case import Case
from eval_pipeline.records.result import Result
from eval_pipeline.tables.expressions import Frame

RESULT_NAMES = ("output", "tools", "steps", "seconds", "cost")
"""These win over a column of the same name, which is then `cases.name`."""
FURTHER_NAMES = ("events", "turns", "stop", "fallback", "input_tokens", "output_tokens")
"""These give way to a column, so that a new one never changes what a suite means."""


class Status(StrEnum):
    """In order of rank: a case with repeats has the first of these that occurs."""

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
    def status(self) -> Status:
        if self.result is None:
            return Status.MISSING
        return Status.OK if self.result.error is None else Status.ERRORED

    @property
    def answered(self) -> Result | None:
        return self.result if self.result and self.result.error is None else None


def case_statuses(rows: Sequence[Row]) -> dict[str, Status]:
    rank = list(Status).index
    statuses: dict[str, Status] = {}
    for row in rows:
        statuses[row.case.id] = min(row.status, statuses.get(row.case.id, Status.OK), key=rank)
    return statuses


def case_frame(cases: Sequence[Case], columns: Sequence[str]) -> Frame:
    return Frame(_case_columns(cases, columns), len(cases))


def result_frame(cases: Sequence[Case], results: Sequence[Result | None], columns: Sequence[str]) -> Frame:
    def field(name: str) -> Callable[[], list[Any]]:
        return lambda: [None if result is None else getattr(result, name) for result in results]

    names = {name: field(name) for name in FURTHER_NAMES} | _case_columns(cases, columns)
    return Frame(names | {name: field(name) for name in RESULT_NAMES}, len(cases))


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
