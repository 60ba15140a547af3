"""What a Dagster run was launched for: which run it repeats, and whether it singles out one variant."""

from collections.abc import Sequence

import dagster as dg

from eval_pipeline.defs.names import NIGHT_TAG, PAY_TAG, RUN_TAG, SuiteNames, VariantNames, variant_of
from eval_pipeline.defs.unmarked import (
    BACKFILL_TAGS,
    FROM_FAILURE_TAGS,
    backfill_assets,
    graph_job_name,
    job_assets,
    run_events,
)
from eval_pipeline.history.nights import newer_night
from eval_pipeline.pipeline.filling import latest_run
from eval_pipeline.records.run import Run
from eval_pipeline.store.database import Store
from eval_pipeline.store.runs import runs_of


def singles_out(context: dg.OpExecutionContext, names: SuiteNames) -> bool:
    """A launch from the graph that takes in anything besides the variant and its labels does not.

    A job of the user's may hold their own assets too, since they chose each. A launch that cannot be
    recognised singles out nothing.
    """
    if context.run.tags.get(PAY_TAG) == "true":
        return True
    try:
        keys = _launched_assets(context)
        has_others = any(key.path[0] != names.prefix for key in keys)
        is_wide = has_others and context.job_name == graph_job_name()
    except Exception as error:
        context.log.warning(
            f"Nothing is paid for, since what was launched cannot be told ({type(error).__name__}: {error}). "
            f"To pay all the same, give the run the tag {PAY_TAG}: true."
        )
        return False
    return not is_wide and len({variant for key in keys if (variant := variant_of(key))}) <= 1


def must_be_singled_out(names: VariantNames) -> bool:
    """A stub costs nothing, but runs only when it is asked for."""
    variant = names.suite.settings.variants[names.variant]
    return not variant.is_free or variant.type == "stub"


def leaves_a_variant_out(context: dg.OpExecutionContext, names: VariantNames) -> bool:
    """Whether the Dagster run covers partitions that it is not to fill, which its failure would turn red."""
    every = (VariantNames(names.suite, variant) for variant in names.suite.settings.variants)
    covered = any(
        must_be_singled_out(other) and other.key("results") in job_assets(context) for other in every
    )
    return covered and not singles_out(context, names)


def _launched_assets(context: dg.OpExecutionContext) -> set[dg.AssetKey]:
    """All that the person selected. A backfill splits that into many runs, and a re-execution narrows it."""
    instance, earlier = context.instance, ancestors(context.instance, context.run)
    keys = job_assets(context)
    for run in earlier[-1:]:
        planned = dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED
        keys.update(
            run.asset_selection
            or (event.asset_key for event in run_events(instance, run.run_id, planned) if event.asset_key)
        )
    runs = [context.run, *earlier]
    for backfill in {run.tags[tag] for run in runs for tag in BACKFILL_TAGS if tag in run.tags}:
        keys.update(backfill_assets(instance, backfill))
    return keys


def ancestors(instance: dg.DagsterInstance, run: dg.DagsterRun) -> list[dg.DagsterRun]:
    """The run that this one re-executes, then the one that that re-executed, and so on."""
    parent = instance.get_run_by_id(run.parent_run_id) if run.parent_run_id else None
    return [parent, *ancestors(instance, parent)] if parent else []


def is_from_failure(run: dg.DagsterRun) -> bool:
    """Whether it re-executes only what another run left undone."""
    return any(tag in run.tags for tag in FROM_FAILURE_TAGS)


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
    if NIGHT_TAG in run.tags or not is_from_failure(run):
        return None
    made, latest = (
        run_made_by(store, names, ancestors(instance, run)),
        latest_run(store, names.suite.name, names.variant),
    )
    return made if made and latest and made.id != latest.id else None
