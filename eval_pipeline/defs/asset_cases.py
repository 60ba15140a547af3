"""Takes a suite's cases from the user's own asset, in the step that materializes `labels`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dagster as dg

from eval_pipeline.defs.names import ALL_CASES_TAG, LAST_KEY_TAG, NIGHT_TAG, VariantNames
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
    rows = memory_rows(_joined(value), file.settings.cases.origin)
    suite = with_cases(file, partial(labels_of, rows))
    # Before the snapshot is saved, from when on the sensor may add partitions too.
    if is_of_all := _is_of_all_cases(context, every):
        tag_run(context.instance, context.run.run_id, ALL_CASES_TAG, every[0].prefix)
    save_asset_snapshot(file, rows)
    # The sensor drops those of deleted cases later, since this run's range may end at one.
    context.instance.add_dynamic_partitions(definition_name(suite), list(cases_by_key(suite)))
    if is_of_all:
        last = context.instance.get_dynamic_partitions(definition_name(suite))[-1]
        tag_run(context.instance, context.run.run_id, LAST_KEY_TAG, last)
    return suite


def _joined(value: Any) -> Any:
    """Most IO managers give a partitioned asset as a dict of its partitions' tables."""
    import pandas as pd

    parts = [value[key] for key in sorted(value, key=str)] if isinstance(value, dict) else []
    if parts and all(isinstance(part, pd.DataFrame) for part in parts):
        return pd.concat(parts)
    if parts and all(isinstance(part, list) and all(isinstance(row, dict) for row in part) for part in parts):
        return [row for part in parts for row in part]
    return value


def last_provenance(instance: dg.DagsterInstance, labels: dg.AssetKey) -> dict[str, str]:
    """The tags that say which version of the user's asset the snapshot is of. Only their project knows it."""
    event = instance.get_latest_materialization_event(labels)
    tags = (event and event.asset_materialization and event.asset_materialization.tags) or {}
    return {tag: value for tag, value in tags.items() if tag.startswith("dagster/input_")}


def supply_range(context: dg.AssetExecutionContext, names: VariantNames) -> None:
    """For a run that began before its cases were known. Dagster cannot finish `results` without a range."""
    if not (context.has_partition_key or context.has_partition_key_range):
        tag_step(context, range_tags(keys_of_run(context.instance, names.suite, context.run) or ()))


def _is_of_all_cases(context: dg.AssetExecutionContext, every: Sequence[VariantNames]) -> bool:
    """Whether the Dagster run is to fill `results`, and picked out no partitions from among the others."""
    if job_assets(context).isdisjoint(names.key("results") for names in every):
        return False
    if NIGHT_TAG in context.run.tags or ALL_CASES_TAG in context.run.tags:
        return True
    keys = keys_of_run(context.instance, every[0].suite, context.run)
    known = context.instance.get_dynamic_partitions(definition_name(every[0].suite))
    return keys is None or set(keys) >= set(known)
