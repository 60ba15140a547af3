"""Whether a launch singles out one variant, without which nothing is paid for."""

import dagster as dg

from eval_pipeline.defs.names import PAY_TAG, SuiteNames, VariantNames, variant_of
from eval_pipeline.defs.reexecution import ancestors
from eval_pipeline.defs.unmarked import backfill_assets, job_assets, job_has_op, run_events

_BACKFILL_TAGS = ("dagster/backfill", "dagster/root_backfill_id")
_GRAPH_JOB = "__ASSET_JOB"


def singles_out(context: dg.AssetExecutionContext, names: SuiteNames) -> bool:
    """A launch from the graph that takes in anything besides the variant and its labels does not.

    A job of the user's may hold their own assets too, since they chose each.
    """
    if context.run.tags.get(PAY_TAG) == "true":
        return True
    keys = _launched_assets(context)
    if len({variant for key in keys if (variant := variant_of(key))}) > 1:
        return False
    from_graph = context.job_name.startswith(_GRAPH_JOB)
    return not (from_graph and any(key.path[0] != names.prefix for key in keys))


def must_be_singled_out(names: VariantNames) -> bool:
    """A stub costs nothing, but runs only when it is asked for."""
    variant = names.suite.settings.variants[names.variant]
    return not variant.is_free or variant.type == "stub"


def leaves_a_variant_out(context: dg.AssetExecutionContext, names: VariantNames) -> bool:
    """Whether the Dagster run covers partitions that it is not to fill, which its failure would turn red."""
    every = (VariantNames(names.suite, variant) for variant in names.suite.settings.variants)
    covered = any(must_be_singled_out(other) and job_has_op(context, other.op("results")) for other in every)
    return covered and not singles_out(context, names)


def _launched_assets(context: dg.AssetExecutionContext) -> set[dg.AssetKey]:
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
    for backfill in {run.tags[tag] for run in runs for tag in _BACKFILL_TAGS if tag in run.tags}:
        keys.update(backfill_assets(instance, backfill))
    return keys
