"""The sensor that keeps Dagster in step with a suite's files and with the store. It starts no paid call.

It stands in for automation conditions, since Dagster refuses two automation sensors on one asset and a user's
may target `*`. It sends the alerts too, since a run-status sensor cannot try a refused one again.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from eval_pipeline.defs.cluster.workers import fail_lost_runs
from eval_pipeline.defs.dagster_runs import fail_dead_runs, unfinished_runs
from eval_pipeline.defs.labels_asset import CHECK, verdict
from eval_pipeline.defs.metadata import plain
from eval_pipeline.defs.names import FREE_TAG, SuiteNames, VariantNames
from eval_pipeline.defs.nightly import send_alerts
from eval_pipeline.defs.partitions import sync_partitions
from eval_pipeline.defs.stage_assets import CHANGES
from eval_pipeline.defs.stage_files import annotations_version, computed_from
from eval_pipeline.defs.statuses import PartitionStatuses, reconcile, shown
from eval_pipeline.defs.suite_states import SuiteState, read_state
from eval_pipeline.labels.source import source_of
from eval_pipeline.pipeline.filling import latest_results, latest_run, system_changes
from eval_pipeline.pipeline.view import Scope
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Run
from eval_pipeline.records.values import digest
from eval_pipeline.store.annotations import read_annotations
from eval_pipeline.store.database import Store
from eval_pipeline.suite.suite import Suite

_SECONDS = 10
_RUNS_A_TICK = 3
Cursor = dict[str, Any]
_changes: dict[tuple[Path, str], tuple[Suite, Scope, list[str]]] = {}


def watch_sensor(
    names: SuiteNames, folder: Path, every: Sequence[VariantNames], refused: Sequence[str] = ()
) -> dg.SensorDefinition:
    """`refused` holds the problems of a suite that has no assets but its labels."""

    @dg.sensor(
        name=names.sensor,
        asset_selection=[key for variant in every for key in variant.from_on("run")] or [names.labels],
        minimum_interval_seconds=_SECONDS,
        required_resource_keys={names.store} if every else None,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Takes up new cases and annotations, refreshes the report after a backfill, and sends "
        "the alerts of scheduled runs. It never starts a paid call.",
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        instance, state = context.instance, read_state(folder)
        cursor: Cursor = json.loads(context.cursor or "{}")
        requests: list[dg.RunRequest] = []
        fail_dead_runs(instance)
        cursor["alerted"] = send_alerts(instance, names, state, cursor.get("alerted", []), context.log)
        try:
            fail_lost_runs(instance)
            _show_problems(instance, names, refused or state.problems, cursor)
            if every:
                requests = _keep_in_step(
                    instance, getattr(context.resources, names.store).open(), every, state, cursor
                )
        except Exception as error:
            # A failed tick would lose its cursor, and the alerts above would be sent again.
            context.log.error(plain(f"{type(error).__name__}: {error}"))
            return dg.SensorResult(skip_reason=plain(f"Failed: {error}"), cursor=json.dumps(cursor))
        return dg.SensorResult(requests, None if requests else "Nothing to refresh.", json.dumps(cursor))

    return watch


def _show_problems(
    instance: dg.DagsterInstance, names: SuiteNames, problems: Sequence[str], cursor: Cursor
) -> None:
    if (state := digest(list(problems))) != cursor.get("problems", digest([])):
        evaluation = dg.AssetCheckEvaluation(asset_key=names.labels, check_name=CHECK, **verdict(problems))
        instance.report_runless_asset_event(evaluation)
        cursor["problems"] = state


def _keep_in_step(
    instance: dg.DagsterInstance,
    store: Store,
    every: Sequence[VariantNames],
    state: SuiteState,
    cursor: Cursor,
) -> list[dg.RunRequest]:
    # Each day of a followed folder has cases of its own, so `state.suite` says nothing of the latest run's.
    by_day = not source_of(every[0].suite).labelled
    if state.suite and not by_day:
        sync_partitions(instance, state.suite)
    try:
        annotations, unreadable = read_annotations(state.folder)
    except BadInput as bad:
        annotations, unreadable = [], bad.problems
    decided = annotations_version(annotations, unreadable)
    if decided != cursor.get("annotations", annotations_version([], [])):
        counts = {"dagster/row_count": len(annotations), "unreadable lines": len(unreadable)}
        instance.report_runless_asset_event(dg.AssetObservation(every[0].annotations, metadata=counts))
        cursor["annotations"] = decided
    requests = []
    for names in every:
        run = latest_run(store, names.suite.name, names.variant)
        if run is None or unfinished_runs(instance, names):
            continue
        scope = Scope.whole(store, run)
        basis = [
            scope.run,
            scope.last_result,
            scope.repeats,
            state.version("run"),
            state.suite and state.suite.asset_version,
        ]
        if not by_day and cursor.get(names.group + "/shown") != digest([basis, shown(instance, names)]):
            statuses = PartitionStatuses.latest(store, names, state.suite)
            if statuses and reconcile(instance, statuses, _RUNS_A_TICK):
                cursor[names.group + "/shown"] = digest([basis, shown(instance, names)])
        # The comparison would be refreshed at each result of the baseline.
        busy = names.baseline and unfinished_runs(instance, names.baseline)
        if state.suite and not busy:
            changes = _system_changes(store, state.suite, run, scope)
            if request := _refresh(instance, store, names, scope, decided, changes):
                requests.append(request)
    return requests


def _system_changes(store: Store, suite: Suite, run: Run, scope: Scope) -> list[str]:
    """Hashes the system's files again only after an edit, which gives a new `suite`, or a new result."""
    key = suite.folder, run.variant
    known = _changes.get(key)
    if known is None or known[0] is not suite or known[1] != scope:
        known = _changes[key] = suite, scope, system_changes(store, suite, run)
    return known[2]


def _refresh(
    instance: dg.DagsterInstance,
    store: Store,
    names: VariantNames,
    scope: Scope,
    decided: str,
    changes: list[str],
) -> dg.RunRequest | None:
    """A run of the assets that are behind the stored results, the annotations or the system, if any are."""
    # All of them, since the Dagster runs of one backfill may end in any order.
    events = {
        record.asset_entry.asset_key.path[-1]: event
        for record in instance.get_asset_records(names.from_on("run"))
        if (event := record.asset_entry.last_materialization_record)
    }
    sources = {key.path[-1]: computed_from(events.get(key.path[-1])) for key in names.from_on("run")}
    baseline = names.baseline and latest_results(store, names.suite.name, names.baseline.variant)
    if any((s.get("run"), s.get("last_result")) != (scope.run, scope.last_result) for s in sources.values()):
        assets = names.from_on("run")
    elif any(source.get("annotations", decided) != decided for source in sources.values()):
        audited = [names.key("metrics")] if "annotations" in sources["metrics"] else []
        assets = audited + names.from_on("proposed_modes")
    elif baseline and sources["comparison"].get("baseline") != baseline:
        assets = [names.key("comparison")]
    elif sources["report"].get(CHANGES, []) != changes:
        assets = [names.key("report")]
    else:
        return None
    # The key makes a refresh that fails wait for the next change, and not repeat at each tick.
    last = events["report"].storage_id if "report" in events else None
    key = digest([scope.run, scope.last_result, decided, baseline, last, len(assets), changes])
    return dg.RunRequest(run_key=key, asset_selection=assets, tags={FREE_TAG: "true"})
