"""What a Dagster run was launched for: which run it repeats, and what it may pay for."""

from collections.abc import Sequence
from enum import Enum, auto

import dagster as dg

from eval_pipeline.defs.names import NIGHT_TAG, PAY_TAG, RUN_TAG, VariantNames, variant_of
from eval_pipeline.defs.partitions import definition_name, keys_of_run
from eval_pipeline.defs.unmarked import (
    AUTOMATION_TAGS,
    BACKFILL_TAGS,
    FROM_FAILURE_TAGS,
    backfill_assets,
    graph_job_name,
    job_assets,
    planned_assets,
)
from eval_pipeline.history.nights import newer_night
from eval_pipeline.pipeline.filling import latest_run
from eval_pipeline.records.run import Run
from eval_pipeline.store.database import Store
from eval_pipeline.store.runs import runs_of


class Allowance(Enum):
    """What a Dagster run may pay for."""

    NOTHING = auto()
    FAILED_CASES = auto()
    """The selected cases that failed in the variant's latest run, and their verdicts. It starts no run."""
    ALL = auto()


def allowance_of(context: dg.OpExecutionContext, names: VariantNames) -> Allowance:
    """Only a job of one variant may start a paid run. No selection on the asset graph may.

    The graph's buttons take every partition of many assets, so a launch that picks out partitions, or
    `results` alone, is a person's backfill. A launch that cannot be recognised pays for nothing.
    """
    if context.run.tags.get(PAY_TAG) == "true":
        return Allowance.ALL
    try:
        assets, is_from_graph = _launched_assets(context), _may_be_from_graph(context.run)
        is_backfill = is_from_graph and (_is_results_alone(assets) or _picks_partitions(context, names))
    except Exception as error:
        context.log.warning(
            f"Nothing is paid for, since what was launched cannot be told ({type(error).__name__}: {error}). "
            f"To pay all the same, give the run the tag {PAY_TAG}: true."
        )
        return Allowance.NOTHING
    if len({variant for key in assets if (variant := variant_of(key))}) > 1:
        return Allowance.NOTHING
    if not is_from_graph:
        return Allowance.ALL
    return Allowance.FAILED_CASES if is_backfill else Allowance.NOTHING


def _may_be_from_graph(run: dg.DagsterRun) -> bool:
    """Of the jobs that hold a selection, the graph launches the first by name. Dagster's own holds every one.

    So a job whose name sorts before that one's may have been launched by somebody who never chose it.
    """
    if any(tag in run.tags for tag in AUTOMATION_TAGS):
        return run.job_name == graph_job_name()
    return run.job_name <= graph_job_name()


def _is_results_alone(assets: set[dg.AssetKey]) -> bool:
    return all(variant_of(key) and key.path[-1] == "results" for key in assets)


def _picks_partitions(context: dg.OpExecutionContext, names: VariantNames) -> bool:
    keys = keys_of_run(context.instance, names.suite, context.run)
    every = context.instance.get_dynamic_partitions(definition_name(names.suite))
    return keys is not None and len(keys) < len(every)


def needs_its_job(names: VariantNames) -> bool:
    """A stub costs nothing, but runs only when it is asked for."""
    variant = names.suite.settings.variants[names.variant]
    return not variant.is_free or variant.type == "stub"


def leaves_a_variant_out(context: dg.OpExecutionContext, names: VariantNames) -> bool:
    """Whether the Dagster run covers partitions that it is not to fill, which its failure would turn red."""
    every = (VariantNames(names.suite, variant) for variant in names.suite.settings.variants)
    covered = any(needs_its_job(other) and other.key("results") in job_assets(context) for other in every)
    return covered and allowance_of(context, names) is not Allowance.ALL


def _launched_assets(context: dg.OpExecutionContext) -> set[dg.AssetKey]:
    """All that the person selected. A backfill splits that into many runs, and a re-execution narrows it."""
    instance, earlier = context.instance, ancestors(context.instance, context.run)
    keys = job_assets(context)
    for run in earlier[-1:]:
        keys.update(run.asset_selection or planned_assets(instance, run))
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
