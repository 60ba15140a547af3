"""What a Dagster run repeats: the runs that it re-executes, and what they had asked for."""

from collections.abc import Sequence

import dagster as dg

from eval_pipeline.defs.config import options_of
from eval_pipeline.defs.names import NIGHT_TAG, RUN_TAG, VariantNames
from eval_pipeline.defs.partitions import cases_by_key, keys_of_run
from eval_pipeline.defs.unmarked import run_events
from eval_pipeline.history.nights import newer_night
from eval_pipeline.pipeline.filling import latest_run
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Run
from eval_pipeline.store.database import Store
from eval_pipeline.store.runs import runs_of
from eval_pipeline.suite.suite import Suite

_FROM_FAILURE_TAGS = ("dagster/is_resume_retry", "dagster/is_asset_resume_retry")


def ancestors(instance: dg.DagsterInstance, run: dg.DagsterRun) -> list[dg.DagsterRun]:
    """The run that this one re-executes, then the one that that re-executed, and so on."""
    parent = instance.get_run_by_id(run.parent_run_id) if run.parent_run_id else None
    return [parent, *ancestors(instance, parent)] if parent else []


def is_from_failure(run: dg.DagsterRun) -> bool:
    """Whether it re-executes only what another run left undone."""
    return any(tag in run.tags for tag in _FROM_FAILURE_TAGS)


def repeats_failed_report(instance: dg.DagsterInstance, run: dg.DagsterRun, names: VariantNames) -> bool:
    """Whether it takes up a run whose report failed, and leaves out the steps that lead there."""
    steps, assets = run.step_keys_to_execute, run.asset_selection
    if (not steps or names.op("grades") in steps) and (not assets or names.key("grades") in assets):
        return False
    return any(
        event.step_key == names.op("report")
        for earlier in ancestors(instance, run)
        for event in run_events(instance, earlier.run_id, dg.DagsterEventType.STEP_FAILURE)
    )


def run_made_by(store: Store, names: VariantNames, dagster_runs: Sequence[dg.DagsterRun]) -> Run | None:
    """The run in the store of the first of these Dagster runs that has one."""
    runs = [run for run in runs_of(store, names.suite.name) if run.variant == names.variant]
    return next((run for made in dagster_runs for run in runs if made.run_id in run.dagster_runs), None)


def superseding_night(store: Store, names: VariantNames, run: dg.DagsterRun) -> Run | None:
    """The newest night, if this Dagster run re-executes an older one."""
    if not (run.parent_run_id and NIGHT_TAG in run.tags):
        return None
    return newer_night(runs_of(store, names.suite.name), names.variant, run.tags[RUN_TAG])


def superseded_run(
    instance: dg.DagsterInstance, store: Store, names: VariantNames, run: dg.DagsterRun
) -> Run | None:
    """The run that this Dagster run takes up from its failure, if that is no night and no longer the
    latest.
    """
    if NIGHT_TAG in run.tags or not (is_from_failure(run) or repeats_failed_report(instance, run, names)):
        return None
    made, latest = (
        run_made_by(store, names, ancestors(instance, run)),
        latest_run(store, names.suite.name, names.variant),
    )
    return made if made and latest and made.id != latest.id else None


def cases_asked_for(instance: dg.DagsterInstance, names: VariantNames, suite: Suite, run: Run) -> set[str]:
    """The cases that were selected in those of a run's Dagster runs that failed or were stopped."""
    ended = [dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
    wanted = dg.RunsFilter(run_ids=run.dagster_runs, statuses=ended) if run.dagster_runs else None
    members, asked = cases_by_key(suite), set()
    for record in instance.get_run_records(wanted) if wanted else ():
        options = options_of(names, record.dagster_run)
        try:
            selected = {case.id for case in options.select(suite)}
        except BadInput:
            selected = set(options.cases)
        try:
            keys = keys_of_run(instance, suite, record.dagster_run)
        except ValueError:
            # A case at one end of its range has been deleted, so where the range lay is not known.
            keys = list(members)
        if keys is not None:
            asked |= selected.intersection(case for key in keys for case in members.get(key, ()))
        elif options.cases or options.limit:
            asked |= selected
    return asked
