"""Materializes a variant's assets in this process, for `run` and `evaluate()`."""

import uuid
import warnings
from collections.abc import Sequence

import dagster as dg

from eval_pipeline.defs.build import variant_definitions
from eval_pipeline.defs.config import run_config
from eval_pipeline.defs.dagster_runs import fail_dead_runs, record_process
from eval_pipeline.defs.instance import open_instance
from eval_pipeline.defs.names import VariantNames, naming_problems
from eval_pipeline.defs.partitions import buckets, layout, range_tags, sync_partitions
from eval_pipeline.defs.resources import PROBLEMS, suite_resource
from eval_pipeline.defs.sqlite_connections import kept_connections
from eval_pipeline.defs.statuses import QUIET, PartitionStatuses, reconcile
from eval_pipeline.defs.suite_states import SuiteState
from eval_pipeline.defs.unmarked import step_errors
from eval_pipeline.follow.following import grade_days
from eval_pipeline.labels.source import source_of
from eval_pipeline.pipeline.calling import Plan, plan_start
from eval_pipeline.pipeline.filling import latest_run
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.spending import Listener
from eval_pipeline.records.faults import Fatal
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.report.report import Report
from eval_pipeline.running.supervision import Interrupted
from eval_pipeline.store.database import open_store
from eval_pipeline.suite.suite import Suite


def launch(suite: Suite, variant: str | None, options: RunOptions, listener: Listener) -> Report:
    return grade_days(suite, options, listener, lambda day: _launch(day, variant, options, listener))


def plan_for_dagster(suite: Suite, variant: str | None, options: RunOptions) -> Plan:
    """Made before Dagster starts, so that a start that is refused leaves no failed run there."""
    if problems := naming_problems([suite]):
        raise BadInput(*problems.values())
    with open_store().reading() as connection:
        return plan_start(connection, suite, variant, options)


def materialize_report(
    instance: dg.DagsterInstance,
    suite: Suite,
    names: VariantNames,
    options: RunOptions,
    listener: Listener,
    plan: Plan | None = None,
    partitions: Sequence[str] = (),
) -> Report:
    """Runs the variant's job, and raises what stopped it. Without a `plan` the variant is not called."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.BetaWarning)
        # Inside a running event loop, Dagster drops the clean-up of a loop that it never used.
        warnings.filterwarnings("ignore", "coroutine '.*shutdown_asyncgens' was never awaited")
        loaded = suite_resource(names, suite, listener, plan)
        definitions = variant_definitions(suite, [names.variant], SuiteState(suite.folder), loaded)
        record_process(run_id := str(uuid.uuid4()))
        outcome = definitions.resolve_job_def(names.group).execute_in_process(
            run_config(names, options) | QUIET,
            instance,
            asset_selection=None if partitions else [names.labels, *names.from_on("run")],
            tags=range_tags(partitions),
            run_id=run_id,
            raise_on_error=False,
        )
    errors = step_errors(outcome.all_events)
    for _, message, metadata in (error for error in errors if PROBLEMS in error[2]):
        raise BadInput(*(Problem(**p) for p in metadata[PROBLEMS])) if metadata[PROBLEMS] else Fatal(message)
    if any(e.is_step_materialization and e.asset_key == names.key("report") for e in outcome.all_events):
        return outcome.asset_value(names.key("report")).report  # type: ignore[no-any-return]
    if not errors or any(kind == "interrupt" for kind, _, _ in errors):
        raise Interrupted(at_once=False)
    raise RuntimeError("\n".join(metadata.get("traceback", message) for _, message, metadata in errors))


def _launch(suite: Suite, variant: str | None, options: RunOptions, listener: Listener) -> Report:
    plan, store = plan_for_dagster(suite, variant, options), open_store()
    names, whole = VariantNames(suite, plan.variant_name), len(plan.selected) == len(suite.cases)
    with open_instance() as instance, kept_connections(instance):
        fail_dead_runs(instance)
        keys = sync_partitions(instance, suite)
        last = latest_run(store, suite.name, names.variant)
        if not whole and last and last.id != plan.choice.run.id:
            # The partitions outside the selection would go on showing the other run.
            instance.wipe_assets([names.key("results")])
        try:
            # A selection is no range, and a range that failed would turn the cases outside it red. Nor does a
            # run with nothing to call need one, for which Dagster would write each partition twice more.
            report = materialize_report(
                instance, suite, names, options, listener, plan, keys if whole and plan.to_call else ()
            )
        finally:
            if not whole and (statuses := PartitionStatuses.latest(store, names, suite)):
                reconcile(instance, statuses)
    return report


def bucket_notice(suite: Suite) -> str | None:
    """For a suite whose cases share partitions."""
    return f"Dagster shows these {layout(suite)}." if buckets(suite) and source_of(suite).labelled else None
