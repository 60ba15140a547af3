"""The tables as users get them, from `to_pandas` and in their own assets. An empty one has its columns."""

import copy
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from eval_pipeline.grading.metrics.changes import Change
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.grading.rows import Row
from eval_pipeline.pipeline.tables import RANKING, RUN
from eval_pipeline.records.grade import Graded, Outcome
from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.records.record_table import TEXT, TableColumn
from eval_pipeline.records.result import RESULT_COLUMNS
from eval_pipeline.triage.failures import Failure
from eval_pipeline.triage.ranking import Ranking

_Columns = dict[str, tuple[list[Any], str | None]]
"""A table's columns: the cells of each, and its type unless pandas is to pick one."""
_RENAME_A_CASES_COLUMN = ("error", "tools", "seconds", "cost", "input_tokens", "output_tokens")
"""The other fields of a result give way to a case's column, so that a new field never renames one."""
_RANKING_FIRST = ("mode", "count", "confirmed", "proposed", "estimate", "low", "high")
_RANKING_LEFT_OUT = ("harm_assumed", "check", "rate", "when", "chance_first")
_PASSED = {Outcome.PASSED: True, Outcome.FAILED: False}


def chosen(table: str, **tables: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    if table not in tables:
        raise BadInput(f'There is no table "{table}". {suggest(str(table), tables)}')
    return tables[table]()


def results_frame(results: Sequence[tuple[Row, Graded]]) -> pd.DataFrame:
    """A row for each repeat of each case. `passed` is empty unless the result was graded."""
    rows, grades = [row for row, _ in results], [graded for _, graded in results]

    own: _Columns = {
        "output": (RUN.columns["output"].cells(rows), None),
        "outcome": ([str(g.outcome if row.answered else row.status) for row, g in results], "str"),
        "passed": ([_PASSED.get(g.outcome) for g in grades], "boolean"),
    }
    for check in grades[0].grades if grades else ():
        own[f"{check}.outcome"] = [str(g.grades[check].outcome) for g in grades], "str"
        own[f"{check}.reason"] = [g.grades[check].reason or None for g in grades], "str"
    theirs = rows[0].case.row if rows else {}
    names = [name for name in RESULT_COLUMNS if name in _RENAME_A_CASES_COLUMN or name not in theirs]
    own |= {name: _declared(RUN.columns[name], rows) for name in names}
    return _beside_cases([row.key for row in rows], [row.case.row for row in rows], own)


def failures_frame(failures: Sequence[Failure], ranking: Ranking) -> pd.DataFrame:
    """A row for each failed result. `modes` holds the rows of the ranking that its case counts in."""
    modes = defaultdict(list)
    for row in ranking.rows:
        for case_id in row.cases:
            modes[case_id].append(row.mode)
    own: _Columns = {
        "output": ([f.output for f in failures], None),
        "type": ([f.type for f in failures], "str"),
        "reason": ([f.why for f in failures], "str"),
        "modes": ([modes[f.case_id] for f in failures], "object"),
        "tools": ([f.tools for f in failures], "object"),
    }
    return _beside_cases([f.key for f in failures], [f.inputs | f.labels for f in failures], own)


def ranking_frame(ranking: Ranking) -> pd.DataFrame:
    """What to fix, in order."""
    rows = ranking.rows
    columns: _Columns = {
        name: _declared(c, rows) for name, c in RANKING.columns.items() if name not in _RANKING_LEFT_OUT
    }
    for name, part in {"estimate": "value", "low": "low", "high": "high"}.items():
        columns[name] = [getattr(row.estimate, part) for row in rows], "float64"
    last: _Columns = {"about": columns.pop("about"), "cases": columns.pop("cases")}
    return _of_columns({name: columns.pop(name) for name in _RANKING_FIRST} | columns | last)


def metrics_frame(metrics: Mapping[str, Metric]) -> pd.DataFrame:
    """Returns each metric with its 95% interval and its counts."""
    rows = [{"metric": name, **metric.to_json()} for name, metric in metrics.items()]
    numbers = dict.fromkeys(("value", "low", "high"), "float64")
    counts = {"hits": "Int64", "n": "int64", "ungraded": "int64"}
    return _frame(rows, {"metric": "str", **numbers, **counts, "unit": "str", "graded_by": "str"})


def changes_frame(kind: str, changes: Mapping[str, Change]) -> pd.DataFrame:
    """Returns each number in both runs, with the interval of the difference."""
    rows = [vars(c) | {kind: name, "verdict": c.verdict and str(c.verdict)} for name, c in changes.items()]
    numbers = dict.fromkeys(("a", "b", "delta", "low", "high"), "float64")
    return _frame(rows, {kind: "str", **numbers, "verdict": "str", "n": "int64", "unit": "str"})


def moved_cases_frame(
    moved: Mapping[str, Sequence[str]], reasons: Mapping[str, str], flaky: Sequence[str]
) -> pd.DataFrame:
    """The cases that went another way in b."""
    unsteady = set(flaky)
    rows = [
        {"case_id": case, "change": change, "reason": reasons.get(case), "flaky": case in unsteady}
        for change, cases in moved.items()
        for case in cases
    ]
    return _frame(rows, {"case_id": "str", "change": "str", "reason": "str", "flaky": "bool"})


def _declared(column: TableColumn, records: Sequence[Any]) -> tuple[list[Any], str]:
    """Returns a column of one of the pipeline's tables, with the type that is usual in pandas."""
    usual = {TEXT: "str"} if column.nullable else {TEXT: "str", "Int64": "int64", "boolean": "bool"}
    return column.cells(records), usual.get(column.dtype, column.dtype)


def _beside_cases(
    keys: Sequence[tuple[str, int]],
    cases: Sequence[dict[str, Any]],
    own: _Columns,
) -> pd.DataFrame:
    """A case's column that has the name of one of ours is `cases.name`, as in an expression."""
    first: _Columns = {
        "case_id": ([key[0] for key in keys], "str"),
        "repeat": ([key[1] for key in keys], "int64"),
    }
    theirs = {
        f"cases.{name}" if name in (*first, *own) else name: ([case.get(name) for case in cases], None)
        for name in (cases[0] if cases else ())
    }
    return _of_columns({**first, **theirs, **own})


def _frame(rows: Sequence[Mapping[str, Any]], types: Mapping[str, str]) -> pd.DataFrame:
    return _of_columns({name: ([row[name] for row in rows], kind) for name, kind in types.items()})


def _of_columns(columns: _Columns) -> pd.DataFrame:
    def series(cells: list[Any], kind: str | None) -> "pd.Series[Any]":
        cells = [copy.deepcopy(cell) if isinstance(cell, list | dict) else cell for cell in cells]
        # A gap must not turn whole numbers, such as ids, into floats.
        if kind is None and None in cells and {type(cell) for cell in cells} == {int, type(None)}:
            kind = "Int64"
        try:
            return pd.Series(cells, dtype=kind)
        except (UnicodeError, OverflowError, TypeError):
            return pd.Series(cells, dtype=object)

    return pd.DataFrame({name: series(*column) for name, column in columns.items()})
