"""The tables of reports and comparisons, as DataFrames. One with no rows still has its columns."""

import copy
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from eval_pipeline.grading.metrics.changes import Change
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.grading.rows import Row
from eval_pipeline.records.grade import Graded, Outcome
from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.triage.failures import Failure
from eval_pipeline.triage.ranking import Ranking

if TYPE_CHECKING:
    import pandas as pd

GradedRow = tuple[Row, Graded]
_Columns = dict[str, tuple[list[Any], str | None]]
"""Each one's cells, and its type unless pandas is to pick one."""
_PASSED = {Outcome.PASSED: True, Outcome.FAILED: False}


def chosen(table: str, **tables: Callable[[], "pd.DataFrame"]) -> "pd.DataFrame":
    if table not in tables:
        raise BadInput(f'There is no table "{table}". {suggest(str(table), tables)}')
    return tables[table]()


def results_frame(results: Sequence[GradedRow]) -> "pd.DataFrame":
    """A row for each repeat of each case. `passed` is empty unless the result was graded."""
    rows, grades = [row for row, _ in results], [graded for _, graded in results]

    def of_results(name: str) -> list[Any]:
        return [row.result and getattr(row.result, name) for row in rows]

    own: _Columns = {
        "output": (of_results("output"), None),
        "outcome": ([str(g.outcome if row.answered else row.status) for row, g in results], "str"),
        "passed": ([_PASSED.get(g.outcome) for g in grades], "boolean"),
    }
    for check in grades[0].grades if grades else ():
        own[f"{check}.outcome"] = [str(g.grades[check].outcome) for g in grades], "str"
        own[f"{check}.reason"] = [g.grades[check].reason or None for g in grades], "str"
    types = {"error": "str", "tools": "object", "seconds": "float64", "cost": "float64"}
    types |= {"input_tokens": "Int64", "output_tokens": "Int64"}
    own |= {name: (of_results(name), kind) for name, kind in types.items()}
    return _beside_cases([row.key for row in rows], [row.case.row for row in rows], own)


def failures_frame(failures: Sequence[Failure], ranking: Ranking) -> "pd.DataFrame":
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


def ranking_frame(ranking: Ranking) -> "pd.DataFrame":
    """What to fix, in order."""
    rows = [vars(r) | asdict(r.estimate) | {"estimate": r.estimate.value} for r in ranking.rows]
    numbers = dict.fromkeys(("estimate", "low", "high", "harm", "priority"), "float64")
    counts = dict.fromkeys(("count", "confirmed", "proposed"), "int64")
    return _frame(rows, {"mode": "str", **counts, **numbers, "about": "str", "cases": "object"})


def metrics_frame(metrics: Mapping[str, Metric]) -> "pd.DataFrame":
    """Each metric with its 95% interval and its counts."""
    rows = [{"metric": name, **metric.to_json()} for name, metric in metrics.items()]
    numbers = dict.fromkeys(("value", "low", "high"), "float64")
    counts = {"hits": "Int64", "n": "int64", "ungraded": "int64"}
    return _frame(rows, {"metric": "str", **numbers, **counts, "unit": "str", "graded_by": "str"})


def changes_frame(kind: str, changes: Mapping[str, Change]) -> "pd.DataFrame":
    """Each number in both runs, with the interval of the difference."""
    rows = [vars(c) | {kind: name, "verdict": c.verdict and str(c.verdict)} for name, c in changes.items()]
    numbers = dict.fromkeys(("a", "b", "delta", "low", "high"), "float64")
    return _frame(rows, {kind: "str", **numbers, "verdict": "str", "n": "int64", "unit": "str"})


def moved_cases_frame(
    moved: Mapping[str, Sequence[str]], reasons: Mapping[str, str], flaky: Sequence[str]
) -> "pd.DataFrame":
    """The cases that went another way in b."""
    unsteady = set(flaky)
    rows = [
        {"case_id": case, "change": change, "reason": reasons.get(case), "flaky": case in unsteady}
        for change, cases in moved.items()
        for case in cases
    ]
    return _frame(rows, {"case_id": "str", "change": "str", "reason": "str", "flaky": "bool"})


def _beside_cases(
    keys: Sequence[tuple[str, int]],
    cases: Sequence[dict[str, Any]],
    own: _Columns,
) -> "pd.DataFrame":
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


def _frame(rows: Sequence[Mapping[str, Any]], types: Mapping[str, str]) -> "pd.DataFrame":
    return _of_columns({name: ([row[name] for row in rows], kind) for name, kind in types.items()})


def _of_columns(columns: _Columns) -> "pd.DataFrame":
    import pandas as pd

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
