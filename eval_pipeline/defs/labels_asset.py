"""The `labels` asset."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from eval_pipeline.defs.names import Names
from eval_pipeline.defs.session import Session
from eval_pipeline.records.problems import BadInput


def labels_asset(names: Names) -> dg.AssetsDefinition:
    @dg.asset(
        key=names.labels,
        group_name=names.prefix,
        kinds={"pandera"},
        output_required=False,
        required_resource_keys={names.session},
        io_manager_key=names.files,
        check_specs=[dg.AssetCheckSpec("valid", asset=names.labels, blocking=True)],
    )
    def labels(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """The labelled cases, validated against suite.yaml before any call is made."""
        session: Session = getattr(context.resources, names.session)
        try:
            suite = session.suite
        except BadInput as bad:
            yield dg.AssetCheckResult(passed=False, description=str(bad))
            return
        counts = dg.MetadataValue.json(suite.class_counts())
        yield dg.MaterializeResult(metadata={"dagster/row_count": len(suite.cases), "class counts": counts})
        yield dg.AssetCheckResult(passed=True)

    return labels
