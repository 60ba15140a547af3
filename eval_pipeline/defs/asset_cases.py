"""Takes a suite's cases from the user's own asset, in the step that materializes `labels`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dagster as dg

from eval_pipeline.defs.names import ALL_CASES_TAG, VariantNames
from eval_pipeline.defs.partitions import cases_by_key, definition_name, keys_of_run, range_tags
from eval_pipeline.defs.unmarked import job_assets, tag_run, tag_step
from eval_pipeline.labels.asset_snapshots import save_asset_snapshot
from eval_pipeline.labels.in_memory import labels_of
from eval_pipeline.labels.load import with_cases
from eval_pipeline.pipeline.ownership import own_runs
from eval_pipeline.records.problems import BadInput
from eval_pipeline.store.database import open_store
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import read_suite_file
from eval_pipeline.tables.in_memory import memory_rows


def take_cases(context: dg.AssetExecutionContext, every: Sequence[VariantNames], value: Any) -> Suite:
    """Makes the asset's value the suite's snapshot. Raises `BadInput`, saving nothing, if it is invalid."""
    file = read_suite_file(every[0].suite.folder)
    if file.settings.cases.asset != every[0].suite.settings.cases.asset:
        raise BadInput(file.problem("this has changed. Reload the definitions.", "cases", "asset"))
    own_runs(open_store(), file)
    rows = memory_rows(value, file.settings.cases.origin)
    suite = with_cases(file, partial(labels_of, rows))
    # Before the snapshot is saved, from when on the sensor may add partitions too.
    if _is_of_all_cases(context, every):
        tag_run(context.instance, context.run.run_id, ALL_CASES_TAG, every[0].prefix)
    save_asset_snapshot(file, rows)
    # The sensor drops those of deleted cases later, since this run's range may end at one.
    context.instance.add_dynamic_partitions(definition_name(suite), list(cases_by_key(suite)))
    return suite


def supply_range(context: dg.AssetExecutionContext, names: VariantNames) -> None:
    """For a run that began before its cases were known. Dagster cannot finish `results` without a range."""
    if not (context.has_partition_key or context.has_partition_key_range):
        tag_step(context, range_tags(keys_of_run(context.instance, names.suite, context.run) or ()))


def _is_of_all_cases(context: dg.AssetExecutionContext, every: Sequence[VariantNames]) -> bool:
    """Whether the Dagster run is to fill `results`, and picked out no partitions from among the others."""
    if job_assets(context).isdisjoint(names.key("results") for names in every):
        return False
    keys = keys_of_run(context.instance, every[0].suite, context.run)
    known = context.instance.get_dynamic_partitions(definition_name(every[0].suite))
    return keys is None or set(keys) >= set(known)
