"""The partitioned `results` asset, and `run`, its unpartitioned summary, on which all later assets depend."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from eval_pipeline.defs import columns, displays
from eval_pipeline.defs.config import RunConfig
from eval_pipeline.defs.names import Names
from eval_pipeline.defs.partitions import partitions_def
from eval_pipeline.defs.results_step import ResultsStep
from eval_pipeline.defs.session import Session
from eval_pipeline.defs.stage_files import materialized
from eval_pipeline.records.result import Result
from eval_pipeline.workflow.entries import Entry


def results_asset(names: Names, entry: Entry) -> dg.AssetsDefinition:
    results, run = names.key("results"), names.key("run")
    kind = names.suite.settings.variants[names.variant].type

    @dg.multi_asset(
        name=names.op("results"),
        specs=[
            dg.AssetSpec(
                results,
                deps=[names.labels],
                partitions_def=partitions_def(names.suite),
                skippable=True,
                code_version=entry.version("results", names.variant),
                kinds={kind},
                metadata=columns.of_record(Result),
                description="What the variant gave for each case. An errored case is a failed partition.",
            ).with_io_manager_key(names.files),
            dg.AssetSpec(
                run,
                deps=[results],
                code_version=entry.version("run", names.variant),
                kinds={"sql"},
                description="The run that the results belong to: its errors, cost and origin. Calls nothing.",
            ).with_io_manager_key(names.files),
        ],
        group_name=names.group,
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys={names.session},
    )
    def compute(context: dg.AssetExecutionContext, config: RunConfig) -> Iterator[Any]:
        session = Session.of(context, names)
        with session.explained():
            step = ResultsStep(context, names, session, config.options())
            analysis = step.run()
        if run in context.selected_asset_keys:
            yield materialized(names, "run", session, analysis, displays.run(analysis.view))
        # Dagster turns partitions red only if the run fails, which is otherwise left to the report's check.
        if step.failure and not context.job_def.has_node(names.op("report")):
            raise step.failure

    return compute
