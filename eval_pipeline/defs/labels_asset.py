"""A suite's sources: the `labels` asset with its blocking check, and `annotations`.

Where the cases are a user's asset, the step of `labels` saves that table in the store, and all else loads the
snapshot through `labels.source`. A file's cases are part of the assets' code versions, which change only on a
reload. An asset's cases are the data version of `labels` instead, and `run` depends on `labels` directly.
Partitions are chosen before the table is read, so `labels` tags a Dagster run that covers all of them, and
that run then covers the new ones too.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import dagster as dg
import pandas as pd

from eval_pipeline.defs import displays
from eval_pipeline.defs.metadata import fenced, plain, table
from eval_pipeline.defs.names import ALL_CASES_TAG, LAST_KEY_TAG, NIGHT_TAG, SuiteNames, VariantNames
from eval_pipeline.defs.partitions import cases_by_key, definition_name, keys_of_run
from eval_pipeline.defs.resources import LoadedSuite
from eval_pipeline.defs.unmarked import job_assets, tag_run
from eval_pipeline.labels.asset_snapshots import save_asset_snapshot
from eval_pipeline.labels.in_memory import labels_of
from eval_pipeline.labels.load import with_cases
from eval_pipeline.pipeline.ownership import own_runs
from eval_pipeline.records.annotation import Annotation
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.record_table import RecordTable
from eval_pipeline.records.values import counted
from eval_pipeline.store.database import open_store
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import read_suite_file
from eval_pipeline.tables.in_memory import memory_rows

CHECK = "valid"
_LISTED = 20


def labels_asset(
    every: Sequence[VariantNames], version: str | None, with_upstream: bool
) -> dg.AssetsDefinition:
    """Defines `labels`.

    Without `with_upstream` the user's assets are not defined, so `cases.asset` gives its snapshot.
    """
    names = every[0]
    upstream = names.suite.settings.cases.asset if with_upstream else None

    @dg.asset(
        key=names.labels,
        ins={"cases": dg.AssetIn(dg.AssetKey(upstream))} if upstream else None,
        group_name=names.prefix,
        kinds={"pandas", "pandera"},
        code_version=version,
        metadata=displays.label_columns(names.suite),
        output_required=False,
        required_resource_keys={names.loaded},
        io_manager_key=names.files,
        check_specs=[_check(names)],
    )
    def labels(context: dg.OpExecutionContext, **inputs: Any) -> Iterator[Any]:
        """The labelled cases, validated by pandera against suite.yaml before any call is made."""
        loaded = LoadedSuite.of(context, names)
        try:
            if upstream:
                loaded.suite = _take_cases(context, every, inputs["cases"])
            cases = loaded.labels()
        except BadInput as bad:
            yield dg.AssetCheckResult(**verdict([str(problem) for problem in bad.problems]))
            return
        yield dg.MaterializeResult(
            value=cases,
            metadata=None if loaded.in_memory else displays.labels(loaded.suite),
            # A file's cases are in the code version, since Dagster is not told when the file is edited.
            data_version=dg.DataVersion(loaded.suite.asset_version or "cases"),
        )
        yield dg.AssetCheckResult(**verdict([]))

    return labels


def refused_labels(names: SuiteNames, problems: Sequence[str]) -> dg.AssetsDefinition:
    """All that Dagster shows of a suite whose suite.yaml cannot be used."""

    @dg.asset(
        key=names.labels,
        group_name=names.prefix,
        description=f"This suite cannot be loaded.\n\n{fenced(_listed(problems))}",
        output_required=False,
        check_specs=[_check(names)],
    )
    def labels() -> Iterator[Any]:
        yield dg.AssetCheckResult(**verdict(problems))

    return labels


def annotations_asset(names: SuiteNames) -> dg.AssetSpec:
    return dg.AssetSpec(
        names.annotations,
        group_name=names.prefix,
        kinds={"json"},
        description="What people decided, in annotations.jsonl. A new line refreshes the ranking.",
        metadata=displays.columns(RecordTable(Annotation, ["id"])),
    )


def verdict(problems: Sequence[str]) -> dict[str, Any]:
    """The fields of the check's result."""
    if not problems:
        return {"passed": True}
    count, rows = counted(len(problems), "problem"), [{"problem": problem} for problem in problems]
    return {
        "passed": False,
        "description": f"{count}, so no call is made.\n\n{fenced(_listed(problems))}",
        "metadata": {"first": plain(problems[0]), "problems": table(rows, most=500)},
    }


def _listed(problems: Sequence[str]) -> str:
    return "\n".join([*problems[:_LISTED], *(["…"] if len(problems) > _LISTED else [])])


def _check(names: SuiteNames) -> dg.AssetCheckSpec:
    about = "suite.yaml and every row of the labels are valid. If not, no call is made."
    return dg.AssetCheckSpec(CHECK, asset=names.labels, blocking=True, description=about)


def _take_cases(context: dg.OpExecutionContext, every: Sequence[VariantNames], value: Any) -> Suite:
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
    parts = [value[key] for key in sorted(value, key=str)] if isinstance(value, dict) else []
    if parts and all(isinstance(part, pd.DataFrame) for part in parts):
        return pd.concat(parts)
    if parts and all(isinstance(part, list) and all(isinstance(row, dict) for row in part) for part in parts):
        return [row for part in parts for row in part]
    return value


def _is_of_all_cases(context: dg.OpExecutionContext, every: Sequence[VariantNames]) -> bool:
    """Whether the Dagster run is to fill `results`, and picked out no partitions from among the others."""
    if job_assets(context).isdisjoint(names.key("results") for names in every):
        return False
    if NIGHT_TAG in context.run.tags or ALL_CASES_TAG in context.run.tags:
        return True
    keys = keys_of_run(context.instance, every[0].suite, context.run)
    known = context.instance.get_dynamic_partitions(definition_name(every[0].suite))
    return keys is None or set(keys) >= set(known)
