"""What each materialization says besides its own numbers: its source, its version and its point on the plots.

Dagster plots every number that it is given. So only a finished run's are numbers, and only once.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import dagster as dg
import pandas as pd
from pydantic import TypeAdapter

from eval_pipeline.defs.metadata import plain
from eval_pipeline.grading.rows import Status
from eval_pipeline.labels.source import source_of
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.audit import judges_of
from eval_pipeline.pipeline.model_notes import paid_judges
from eval_pipeline.pipeline.reporting import case_counts
from eval_pipeline.pipeline.versions import Versions
from eval_pipeline.pipeline.view import CasePart, RunView, Scope
from eval_pipeline.records.annotation import Annotation
from eval_pipeline.records.grade import UNASKED, UNLABELLED, Grade, Outcome
from eval_pipeline.records.problems import Problem
from eval_pipeline.records.values import counted, digest

SOURCE = "computed from"
"""The metadata entry that names the run, the label snapshot and the last result behind an asset."""
CHANGES = "system changed"
"""In `computed from`: what has changed in the system since the answers were given."""
SAY_OUT_OF_DATE = ("metrics", "ranking", "comparison", "report")
"""The assets that give a verdict, and so must say when the system has changed."""
WORK = "work done"
"""In a report's `computed from`: differs once the run has been started again, or has bought a verdict."""
_DECIDED = ("proposed_modes", "confirmed_modes", "ranking", "comparison", "report")

POINT_TAG = "eval_pipeline/plotted"
"""A materialization's tag: the runs that have a point on this asset's plots, from this event or an earlier
one."""
_PAGE = 10


@dataclass(frozen=True)
class TableSource:
    """Where a table came from. It travels in the DataFrame's `attrs`."""

    scope: Scope
    version: str
    """The asset's data version."""
    dagster_run: str
    holdout: list[str]

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        fields = json.loads(table.attrs["source"])
        return cls(**fields | {"scope": scope_in(fields["scope"])})

    def attached_to(self, table: pd.DataFrame) -> pd.DataFrame:
        table.attrs["source"] = json.dumps(vars(self) | {"scope": asdict(self.scope)})
        return table


def scope_in(source: Mapping[str, Any]) -> Scope:
    """Returns the scope that a `computed from` entry names."""
    return _SCOPE.validate_python(source)


_SCOPE = TypeAdapter(Scope)


def data_version(asset: str, analysis: Analysis, also_read: Mapping[str, Any]) -> str:
    """Returns a hash of all that the asset's table rests on."""
    run, scope = analysis.view.run, analysis.view.scope
    versions = analysis.shared.get(Versions, lambda: Versions.of(analysis.suite))
    code = versions.step(asset, run.hashes.get(run.fingerprint, run.fingerprint))
    return digest(
        [code, scope.run, scope.last_result, scope.cases, _read_by(asset, analysis) | dict(also_read)]
    )


def materialization(
    instance: dg.DagsterInstance,
    key: dg.AssetKey,
    analysis: Analysis,
    display: Mapping[str, Any],
    also_read: Mapping[str, Any],
    against: RunView | None = None,
) -> dg.AssetMaterialization:
    """Returns the event that shows `display`. `against` is a second run that its numbers are of."""
    source = asdict(analysis.view.scope) | _read_by(key.path[-1], analysis) | dict(also_read)
    shown, tags = plotted_once(instance, key, analysis, against, display)
    entry = dg.MetadataValue.json(json.loads(json.dumps(source)))
    metadata = {"run": plain(analysis.view.run.name), **shown, SOURCE: entry}
    return dg.AssetMaterialization(key, metadata=metadata, tags=tags)


def annotations_version(annotations: Sequence[Annotation], problems: Sequence[Problem]) -> str:
    return digest([[asdict(annotation) for annotation in annotations], len(problems)])[:12]


def computed_from(event: dg.AssetMaterialization | None) -> dict[str, Any]:
    """Returns the `Scope` of a materialization, with what else it read. Empty if the event is not ours."""
    entry = event.metadata.get(SOURCE) if event else None
    return dict(entry.value) if entry and isinstance(entry.value, dict) else {}


def _read_by(asset: str, analysis: Analysis) -> dict[str, str]:
    """Returns the versions of what an asset reads besides suite.yaml and the run."""
    read = {}
    if asset in _DECIDED or (asset == "metrics" and judges_of(analysis)):
        read["annotations"] = annotations_version(*analysis.annotations)
    if version := analysis.suite.asset_version:
        read["asset version"] = version
    return read


def why_unfinished(view: RunView) -> str | None:
    """A run is finished once every case has been called, though some may have errored."""
    total = len(view.suite.cases)
    called = sum(status is not Status.MISSING for status in view.statuses.values())
    if view.run.stub:
        return "it is a stub's run"
    return None if called == total else f"{view.run.name} has called {called:,} of {counted(total, 'case')}"


def unjudged_cases(analysis: Analysis) -> set[str]:
    """Returns the cases, of the holdout too, with an answer that a model has yet to be asked about."""
    judges = paid_judges(analysis.suite)
    return (
        _cases_with(analysis, lambda name, grade: name in judges and grade.kind == UNASKED)
        if judges
        else set()
    )


def ungraded_cases(analysis: Analysis) -> set[str]:
    """Returns the cases, of the holdout too, with a label and an answer that some check could not grade."""
    return _cases_with(
        analysis, lambda _, grade: grade.outcome is Outcome.UNGRADED and grade.kind != UNLABELLED
    )


def _cases_with(analysis: Analysis, wanted: Callable[[str, Grade], bool]) -> set[str]:
    every = analysis.of_part(CasePart.ALL)
    return {
        graded.case_id
        for row, graded in zip(every.view.rows, every.grades, strict=True)
        if row.answered and any(wanted(name, grade) for name, grade in graded.grades.items())
    }


def plotted_once(
    instance: dg.DagsterInstance,
    key: dg.AssetKey,
    analysis: Analysis,
    against: RunView | None,
    display: Mapping[str, Any],
) -> tuple[dict[str, Any], dict[str, str]]:
    """Returns an event's metadata and its tags. The numbers become text unless they are to be plotted."""
    if not any(map(_is_number, display.values())):
        return dict(display), {}
    views = [analysis.view, *([against] if against else [])]
    why = next(filter(None, map(why_unfinished, views)), None)
    is_graded = key.path[-1] != "run"
    if not why and is_graded and (unjudged := unjudged_cases(analysis)):
        why = f"no verdict has been bought for {counted(len(unjudged), 'case')}"
    if not why and (model := analysis.view.run.model):
        why = f"it ran on {model}, in place of the variant's own model"
    if why:
        return _as_texts(display) | {"plots": plain(f"Not plotted, since {why}.")}, {}

    # A followed day is never known to be complete, so it has a point each time that it grows.
    size = None if source_of(analysis.suite).labelled else len(analysis.view.statuses)
    gaps = {"cases errored": case_counts(analysis.view).errored}
    gaps |= {"cases ungraded": len(ungraded_cases(analysis))} if is_graded else {}
    # Dagster cannot move a point, so a run has another once a retry has changed its gaps.
    tags = {
        POINT_TAG: digest([size, *(view.run.id for view in views), *(gap for gap in gaps.items() if gap[1])])
    }
    earlier = events_since(instance, key, analysis.view.run.created)
    if any((event.tags or {}).get(POINT_TAG) == tags[POINT_TAG] for event in earlier):
        return _as_texts({**display, **gaps}) | {"plots": "This run has its point already."}, tags
    return {**display, **gaps, "cases covered": len(analysis.view.statuses)}, tags


def events_since(
    instance: dg.DagsterInstance, key: dg.AssetKey, since: float
) -> Iterator[dg.AssetMaterialization]:
    """Yields an asset's materializations after that time, oldest first, and reads only a few at once."""
    wanted, cursor = dg.AssetRecordsFilter(key, after_timestamp=since), None
    while True:
        page = instance.fetch_materializations(wanted, _PAGE, cursor, ascending=True)
        yield from filter(None, (record.asset_materialization for record in page.records))
        if not page.has_more:
            return
        cursor = page.cursor


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _as_texts(display: Mapping[str, Any]) -> dict[str, Any]:
    return {label: str(round(value, 6)) if _is_number(value) else value for label, value in display.items()}
