"""Passes each asset's scope to the next through Dagster's event log, and keeps its table as Parquet."""

import dataclasses
import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dagster as dg
from pydantic import TypeAdapter

from eval_pipeline.defs import plots
from eval_pipeline.defs.asset_frames import asset_frame, wants_frame
from eval_pipeline.defs.metadata import code_tag, plain
from eval_pipeline.defs.names import VariantNames
from eval_pipeline.defs.record_files import read_records, write_records
from eval_pipeline.defs.resources import LoadedSuite
from eval_pipeline.defs.unmarked import loading_run
from eval_pipeline.labels.source import source_of
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.audit import judges_of
from eval_pipeline.pipeline.view import RunView, Scope
from eval_pipeline.records.annotation import Annotation
from eval_pipeline.records.problems import Problem
from eval_pipeline.records.values import counted, digest
from eval_pipeline.report.report import Report
from eval_pipeline.store.home import home

if TYPE_CHECKING:
    import pandas as pd

SOURCE = "computed from"
"""The metadata entry that names the run, the label snapshot and the last result behind an asset."""
_DECIDED = ("proposed_modes", "confirmed_modes", "ranking", "comparison", "report")
_KEPT_FILES = 20


@dataclass(frozen=True)
class Stage:
    """An asset's value. Our own assets read only its scope, and take the rest from the store."""

    scope: Scope
    records: Callable[[], Sequence[Any]] | None = None
    """Its table, for the user's assets: dataclass instances going out, and dicts coming in. None where the
    file is on another machine."""
    report: Report | None = None
    """Of the last asset, for the program that launched the run."""


def materialized(
    context: dg.AssetExecutionContext,
    names: VariantNames,
    asset: str,
    analysis: Analysis,
    display: Mapping[str, Any],
    records: Sequence[Any] | None = None,
    report: Report | None = None,
    against: RunView | None = None,
    **also_read: Any,
) -> dg.MaterializeResult[Stage]:
    """`against` is a second run that its numbers are of."""
    loaded = LoadedSuite.of(context, names)
    view, scope = analysis.view, analysis.view.scope
    code = loaded.versions(view.suite).step(
        asset, view.run.hashes.get(view.run.fingerprint, view.run.fingerprint)
    )
    if asset in _DECIDED or (asset == "metrics" and judges_of(analysis)):
        also_read["annotations"] = annotations_version(*analysis.annotations)
    if version := view.suite.asset_version:
        also_read["asset version"] = version
    count = {} if records is None else {"dagster/row_count": len(records)}
    source = dg.MetadataValue.json(json.loads(json.dumps(dataclasses.asdict(scope) | also_read)))
    display, tags = _plotted_once(context, names.key(asset), analysis, against, display)
    if asset == "run":
        tags |= _after_partitions(context.instance, names.key("results"))
    return dg.MaterializeResult(
        asset_key=names.key(asset),
        value=Stage(scope, None if records is None else lambda: records, report),
        metadata={"run": plain(view.run.name), **display, **count, SOURCE: source},
        data_version=dg.DataVersion(digest([code, scope.run, scope.last_result, scope.cases, also_read])),
        tags=code_tag(code) | tags,
    )


def _plotted_once(
    context: dg.AssetExecutionContext,
    key: dg.AssetKey,
    analysis: Analysis,
    against: RunView | None,
    display: Mapping[str, Any],
) -> tuple[dict[str, Any], dict[str, str]]:
    """The metadata, and the event's tags."""
    if not any(map(plots.is_number, display.values())):
        return dict(display), {}
    views = [analysis.view, *([against] if against else [])]
    why = next(filter(None, map(plots.why_incomplete, views)), None)
    if not why and key.path[-1] != "run" and (unjudged := plots.unjudged_cases(analysis)):
        why = f"a judge has given no verdict on {counted(len(unjudged), 'case')}"
    if not why and (model := analysis.view.run.model):
        why = f"it ran on {model}, in place of the variant's own model"
    if why:
        return plots.as_texts(display) | {"plots": plain(f"Not plotted, since {why}.")}, {}
    # A followed day is never known to be complete, so it has a point each time that it grows.
    size = None if source_of(analysis.suite).labelled else len(analysis.view.statuses)
    point = digest([size, *(view.run.id for view in views)])
    if plots.has_point(context.instance, key, point, analysis.view.run.created):
        said = {"plots": "This run has its point, from when it was first complete."}
        return plots.as_texts(display) | said, {plots.POINT_TAG: point}
    return {**display, "cases covered": len(analysis.view.statuses)}, {plots.POINT_TAG: point}


def _after_partitions(instance: dg.DagsterInstance, results: dg.AssetKey) -> dict[str, str]:
    """Dagster notes where an input stood before the step, and would count what the step filled as newer."""
    records = instance.fetch_materializations(results, limit=1).records
    return {f"dagster/input_event_pointer/{results.to_user_string()}": str(r.storage_id) for r in records}


def annotations_version(annotations: Sequence[Annotation], problems: Sequence[Problem]) -> str:
    return digest([[dataclasses.asdict(annotation) for annotation in annotations], len(problems)])[:12]


def computed_from(record: dg.EventLogRecord | None) -> dict[str, Any]:
    """The `Scope` of a materialization, with what else it read. Empty if it is not ours."""
    event = record and record.asset_materialization
    entry = event.metadata.get(SOURCE) if event else None
    return dict(entry.value) if entry and isinstance(entry.value, dict) else {}


class StageFiles(dg.IOManager):
    """A file for each Dagster run, so that two runs at once never read each other's."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._scopes: dict[tuple[dg.AssetKey, str], Scope] = {}

    def handle_output(self, context: dg.OutputContext, obj: Stage | None) -> None:
        if obj is None:
            return
        self._scopes[context.asset_key, context.run_id] = obj.scope
        if obj.records is not None:
            path = _path(context.asset_key, context.run_id)
            write_records(path, obj.records())
            _drop_old_files(path.parent)
            context.add_output_metadata({"path": dg.MetadataValue.path(path)})

    def load_input(self, context: dg.InputContext) -> "Stage | pd.DataFrame":
        key, (instance, run_id) = context.asset_key, loading_run(context)
        as_frame = wants_frame(context)
        if (scope := self._scopes.get((key, run_id))) is None:
            recent = [r for r in instance.fetch_materializations(key, limit=20).records if computed_from(r)]
            if not recent:
                raise dg.Failure(f"{key.to_user_string()} has no value yet. Materialize it first.")
            record = next((record for record in recent if record.run_id == run_id), recent[0])
            scope, run_id = TypeAdapter(Scope).validate_python(computed_from(record)), record.run_id
        if as_frame:
            return asset_frame(key, self._folder, scope)
        path = _path(key, run_id)
        return Stage(scope, (lambda: read_records(path)) if path.exists() else None)


def _drop_old_files(folder: Path) -> None:
    # Another run may be clearing the same folder.
    with suppress(FileNotFoundError):
        for old in sorted(folder.glob("*.parquet"), key=os.path.getmtime)[:-_KEPT_FILES]:
            old.unlink()


def _path(key: dg.AssetKey, run_id: str) -> Path:
    return home().joinpath("assets", *key.path, f"{run_id}.parquet")
