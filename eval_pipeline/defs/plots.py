"""Dagster plots every number that it is given. So only a complete run's are numbers, and only once."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from eval_pipeline.grading.rows import Status
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.paid import paid_judges
from eval_pipeline.pipeline.view import CasePart, RunView
from eval_pipeline.records.grade import UNLABELLED, Outcome
from eval_pipeline.records.values import counted

POINT_TAG = "eval_pipeline/plotted"
"""On a materialization: the runs whose point this asset has, from this event or an earlier one."""
_PAGE = 10


def why_incomplete(view: RunView) -> str | None:
    total = len(view.suite.cases)
    answered = sum(status is Status.OK for status in view.statuses.values())
    if view.run.stub:
        return "it is a stub's run"
    return (
        None
        if answered == total
        else f"{view.run.name} has answers to {answered:,} of {counted(total, 'case')}"
    )


def unjudged_cases(analysis: Analysis) -> set[str]:
    """Those, of the holdout too, with an answer that a model has yet to judge."""
    every, judges = analysis.of_part(CasePart.ALL), paid_judges(analysis.suite)
    return {
        graded.case_id
        for row, graded in (zip(every.view.rows, every.grades, strict=True) if judges else ())
        for grade in (graded.grades[name] for name in judges)
        if row.answered and grade.outcome is Outcome.UNGRADED and grade.kind != UNLABELLED
    }


def has_point(instance: dg.DagsterInstance, key: dg.AssetKey, point: str, since: float) -> bool:
    """The latest event nearly always settles it, so that is read alone."""
    wanted, cursor = dg.AssetRecordsFilter(key, after_timestamp=since), None
    while True:
        page = instance.fetch_materializations(wanted, _PAGE if cursor else 1, cursor)
        events = (record.asset_materialization for record in page.records)
        if any(event and (event.tags or {}).get(POINT_TAG) == point for event in events):
            return True
        if not page.has_more:
            return False
        cursor = page.cursor


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def as_texts(display: Mapping[str, Any]) -> dict[str, Any]:
    """The same entries, with nothing that Dagster would plot."""
    return {label: str(round(value, 6)) if is_number(value) else value for label, value in display.items()}
