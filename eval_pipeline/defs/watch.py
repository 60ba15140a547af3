"""The sensor that keeps Dagster in step with a suite's files and with the store. It starts no paid call.

It stands in for automation conditions, since Dagster refuses two automation sensors on one asset and a user's
may target `*`. It sends the alerts too, since a run-status sensor cannot try a refused one again.
Only it and the `results` step write partition status.
"""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from eval_pipeline.defs import displays
from eval_pipeline.defs.cluster.workers import fail_lost_runs
from eval_pipeline.defs.dagster_runs import fail_dead_runs, unfinished_runs
from eval_pipeline.defs.labels_asset import CHECK, verdict
from eval_pipeline.defs.materializations import (
    CHANGES,
    SAY_OUT_OF_DATE,
    WORK,
    annotations_version,
    computed_from,
    events_since,
    materialization,
)
from eval_pipeline.defs.metadata import plain
from eval_pipeline.defs.names import FREE_TAG, SuiteNames, VariantNames
from eval_pipeline.defs.nightly import note_status, send_alerts
from eval_pipeline.defs.partitions import sync_partitions
from eval_pipeline.defs.statuses import PartitionStatuses, reconcile, shown
from eval_pipeline.defs.suite_states import SuiteState, read_state
from eval_pipeline.history.nights import nights_of
from eval_pipeline.labels.source import source_of
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.filling import (
    is_being_worked_on,
    latest_results,
    latest_run,
    work_done,
)
from eval_pipeline.pipeline.reporting import build_report
from eval_pipeline.pipeline.today import changes_since
from eval_pipeline.pipeline.view import RunView, Scope
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Run
from eval_pipeline.records.values import digest
from eval_pipeline.store.annotations import read_annotations
from eval_pipeline.store.database import Store
from eval_pipeline.store.runs import runs_of
from eval_pipeline.suite.suite import Suite

_SECONDS = 10
_RUNS_A_TICK = 3
# Dagster ends a tick after a minute.
_CATCHING_UP_SECONDS = 20
Cursor = dict[str, Any]
_changes: dict[tuple[Path, str], tuple[Suite, Scope, list[str]]] = {}


def watch_sensor(
    names: SuiteNames, folder: Path, every: Sequence[VariantNames], refused: Sequence[str] = ()
) -> dg.SensorDefinition:
    """`refused` holds the problems of a suite that has no assets but its labels."""

    @dg.sensor(
        name=names.sensor,
        asset_selection=[names.labels, *(key for variant in every for key in variant.from_on("run"))],
        minimum_interval_seconds=_SECONDS,
        required_resource_keys={names.store} if every else None,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Takes up new cases and annotations, shows the runs of the command line, refreshes "
        "the report after a backfill, and sends the alerts of scheduled runs. It never starts a paid call.",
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
                store = getattr(context.resources, names.store).open()
                if state.file and (schedule := state.file.settings.schedule):
                    for variant in every:
                        note_status(instance, store, variant, schedule)
                requests = _keep_in_step(instance, store, every, state, cursor)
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
    requests, deadline = [], time.monotonic() + _CATCHING_UP_SECONDS
    for names in every:
        run = latest_run(store, names.suite.name, names.variant)
        if run is None or unfinished_runs(instance, names):
            continue
        scope, is_running = Scope.whole(store, run), is_being_worked_on(store, run)
        labels = state.version("run"), state.suite and state.suite.asset_version
        basis = [scope.run, scope.last_result, scope.repeats, labels, work_done(store, run), is_running]
        if not by_day and cursor.get(names.group + "/shown") != digest([basis, shown(instance, names)]):
            statuses = PartitionStatuses.latest(store, names, state.suite)
            if statuses and reconcile(instance, statuses, _RUNS_A_TICK, is_running):
                cursor[names.group + "/shown"] = digest([basis, shown(instance, names)])

        if not (
            state.suite and _show_earlier_runs(instance, store, names, state.suite, run, cursor, deadline)
        ):
            continue
        # The assets would be refreshed at each result, of this run or of the baseline's.
        if not (is_running or _is_baseline_busy(instance, store, names)):
            changes = _system_changes(store, state.suite, run, scope)
            if request := _refresh(instance, store, names, run, decided, changes):
                requests.append(request)
    return requests


def _is_baseline_busy(instance: dg.DagsterInstance, store: Store, names: VariantNames) -> bool:
    if names.baseline is None:
        return False
    run = latest_run(store, names.suite.name, names.baseline.variant)
    return bool(unfinished_runs(instance, names.baseline) or (run and is_being_worked_on(store, run)))


def _show_earlier_runs(
    instance: dg.DagsterInstance,
    store: Store,
    names: VariantNames,
    suite: Suite,
    latest: Run,
    cursor: Cursor,
    deadline: float,
) -> bool:
    """Reports each run before the latest that Dagster has not seen, oldest first, so that it has its point.

    A Dagster run for each would take many times as long as these events. Returns False if time ran out.
    """
    mark = names.group + "/caught up to"
    runs = [run for run in runs_of(store, suite.name) if run.variant == names.variant]
    # A night is Dagster's own run, and one that is re-executed late would be plotted out of order.
    left_out = {latest.id, *(night.id for night in nights_of(runs, names.variant))}
    runs = [run for run in runs if run.id not in left_out]
    for run in sorted((run for run in runs if run.used > cursor.get(mark, 0)), key=lambda run: run.used):
        if time.monotonic() > deadline:
            return False
        if is_being_worked_on(store, run):
            break
        scope, work = Scope.whole(store, run), work_done(store, run)
        reports = map(computed_from, events_since(instance, names.key("report"), run.used))
        if not any(_is_of(source, scope) and source.get(WORK, work) == work for source in reports):
            analysis = Analysis(RunView.stored(store, suite, scope))
            for asset, display in displays.OF_TABLES.items():
                event = materialization(instance, names.key(asset), analysis, display(analysis), {})
                instance.report_runless_asset_event(event)
            report = displays.report(build_report(analysis), analysis)
            event = materialization(instance, names.key("report"), analysis, report, {WORK: work})
            instance.report_runless_asset_event(event)
        cursor[mark] = run.used
    return True


def _is_of(source: dict[str, Any], scope: Scope) -> bool:
    """Whether an asset was computed from that run, as it is now."""
    return (source.get("run"), source.get("last_result")) == (scope.run, scope.last_result)


def _system_changes(store: Store, suite: Suite, run: Run, scope: Scope) -> list[str]:
    """Hashes the system's files again only after an edit, which gives a new `suite`, or a new result."""
    key = suite.folder, run.variant
    known = _changes.get(key)
    if known is None or known[0] is not suite or known[1] != scope:
        changes = changes_since(store, suite, run, lambda: RunView.on(store, suite, scope).all_rows)
        known = _changes[key] = suite, scope, list(changes)
    return known[2]


def _refresh(
    instance: dg.DagsterInstance,
    store: Store,
    names: VariantNames,
    run: Run,
    decided: str,
    changes: list[str],
) -> dg.RunRequest | None:
    """A run of the assets that are behind the stored results, the annotations or the system, if any are."""
    scope, work = Scope.whole(store, run), work_done(store, run)
    # All of them, since the Dagster runs of one backfill may end in any order.
    events = {
        record.asset_entry.asset_key.path[-1]: event
        for record in instance.get_asset_records(names.from_on("run"))
        if (event := record.asset_entry.last_materialization_record)
    }
    sources: dict[str, dict[str, Any]] = {key.path[-1]: {} for key in names.from_on("run")}
    sources |= {asset: computed_from(record.asset_materialization) for asset, record in events.items()}
    baseline = names.baseline and latest_results(store, names.suite.name, names.baseline.variant)
    if sources["report"].get(WORK) != work or not all(_is_of(source, scope) for source in sources.values()):
        # A user's asset is left to them, and a followed day has no labels but those of its own run.
        has_file = source_of(names.suite).labelled and not names.suite.settings.cases.asset
        assets = [*([names.labels] if has_file else []), *names.from_on("run")]
    elif any(source.get("annotations", decided) != decided for source in sources.values()):
        audited = [names.key("metrics")] if "annotations" in sources["metrics"] else []
        assets = audited + names.from_on("proposed_modes")
    elif baseline and sources["comparison"].get("baseline") != baseline:
        assets = [names.key("comparison")]
    elif any(sources[asset].get(CHANGES, []) != changes for asset in SAY_OUT_OF_DATE if asset in sources):
        assets = [names.key(asset) for asset in SAY_OUT_OF_DATE if asset in sources]
    else:
        return None
    # The key makes a refresh that fails wait for the next change, and not repeat at each tick.
    last = events["report"].storage_id if "report" in events else None
    key = digest([scope.run, scope.last_result, work, decided, baseline, last, len(assets), changes])
    return dg.RunRequest(run_key=key, asset_selection=assets, tags={FREE_TAG: "true"})
