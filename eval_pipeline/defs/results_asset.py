"""The partitioned `results` asset, and `run`, its unpartitioned summary, on which all later assets depend."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import dagster as dg

from eval_pipeline.defs.config import RunConfig
from eval_pipeline.defs.names import Names
from eval_pipeline.defs.partitions import cases_by_key, definition_name
from eval_pipeline.defs.session import Session
from eval_pipeline.defs.stage_files import Stage
from eval_pipeline.grading.rows import Status
from eval_pipeline.store.database import open_store
from eval_pipeline.workflow.calling import call_variant
from eval_pipeline.workflow.reporting import case_counts


def results_asset(names: Names) -> dg.AssetsDefinition:
    results, run = names.key("results"), names.key("run")

    @dg.multi_asset(
        name=names.op("results"),
        specs=[
            dg.AssetSpec(
                results,
                deps=[names.labels],
                partitions_def=dg.DynamicPartitionsDefinition(name=definition_name(names.suite)),
                skippable=True,
                description="What the variant gave for each case. An errored case is a failed partition.",
            ),
            dg.AssetSpec(
                run, deps=[results], description="The run that the results belong to."
            ).with_io_manager_key(names.files),
        ],
        group_name=names.group,
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys={names.session},
    )
    def compute(context: dg.AssetExecutionContext, config: RunConfig) -> Iterator[Any]:
        session: Session = getattr(context.resources, names.session)
        with session.explained():
            members = cases_by_key(session.suite)
            keys = [key for key in context.partition_keys if key in members]
            only = {case_id for key in keys for case_id in members[key]}
            scope = call_variant(
                open_store(),
                session.suite,
                names.variant,
                config.options(),
                session.listener,
                only=only,
                dagster_run=context.run.run_id,
            )
            session.snapshot = scope.snapshot
            view = session.analysis(scope).view
        for key in keys:
            if all(view.statuses.get(case_id) is Status.OK for case_id in members[key]):
                context.log_event(dg.AssetMaterialization(results, partition=key))
        yield dg.MaterializeResult(
            asset_key=run, value=Stage(scope), metadata={"run": view.run.name, **asdict(case_counts(view))}
        )

    return compute
