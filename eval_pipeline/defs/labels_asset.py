"""A suite's sources: the `labels` asset with its blocking check, and `annotations`."""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from eval_pipeline.defs import columns, displays
from eval_pipeline.defs.asset_cases import last_provenance, take_cases
from eval_pipeline.defs.metadata import code_tag, fenced, plain, table
from eval_pipeline.defs.names import SuiteNames, VariantNames
from eval_pipeline.defs.partitions import keys_of_run
from eval_pipeline.defs.resources import LoadedSuite
from eval_pipeline.defs.statuses import LABELS_DATA_VERSION, PartitionStatuses
from eval_pipeline.defs.unmarked import job_has_op
from eval_pipeline.grading.rows import Status
from eval_pipeline.records.annotation import Annotation
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import counted
from eval_pipeline.store.database import Store

CHECK = "valid"
_LISTED = 20


def labels_asset(
    every: Sequence[VariantNames], version: str | None, with_upstream: bool
) -> dg.AssetsDefinition:
    """Without `with_upstream` the user's assets are not defined, so `cases.asset` gives its snapshot."""
    names = every[0]
    upstream = names.suite.settings.cases.asset if with_upstream else None

    @dg.asset(
        key=names.labels,
        ins={"cases": dg.AssetIn(dg.AssetKey(upstream))} if upstream else None,
        group_name=names.prefix,
        kinds={"python"},
        code_version=version,
        metadata=columns.of_labels(names.suite),
        output_required=False,
        required_resource_keys={names.loaded},
        io_manager_key=names.files,
        check_specs=[_check(names)],
    )
    def labels(context: dg.AssetExecutionContext, **inputs: Any) -> Iterator[Any]:
        """The labelled cases, validated against suite.yaml before any call is made."""
        loaded = LoadedSuite.of(context, names)
        try:
            if upstream:
                loaded.suite = take_cases(context, every, inputs["cases"])
            suite = loaded.suite
        except BadInput as bad:
            for variant in every:
                _keep_green(context, loaded.store, variant)
            yield dg.AssetCheckResult(**verdict([str(problem) for problem in bad.problems]))
            return
        of_snapshot = suite.settings.cases.asset and not upstream
        provenance = last_provenance(context.instance, names.labels) if of_snapshot else {}
        yield dg.MaterializeResult(
            metadata=displays.labels(suite) | columns.of_labels(suite),
            data_version=dg.DataVersion(suite.asset_version or LABELS_DATA_VERSION),
            tags=code_tag(loaded.versions(suite).step("labels")) | provenance,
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
        metadata=columns.of_record(Annotation),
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


def _keep_green(context: dg.AssetExecutionContext, store: Store, names: VariantNames) -> None:
    """The run is about to fail, which would turn its finished partitions red too."""
    if job_has_op(context, names.op("results")) and (
        statuses := PartitionStatuses.latest(store, names, None)
    ):
        for key in statuses.having(Status.OK, keys_of_run(context.instance, names.suite, context.run) or ()):
            context.log_event(statuses.materialization(key))
