"""The partitioned `results` asset, and `run`, its unpartitioned summary, on which all later assets depend."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from eval_pipeline.defs import columns, displays
from eval_pipeline.defs.asset_cases import supply_range
from eval_pipeline.defs.config import RunConfig
from eval_pipeline.defs.names import VariantNames
from eval_pipeline.defs.notices import with_cost
from eval_pipeline.defs.partitions import partitions_def
from eval_pipeline.defs.resources import LoadedSuite, without_traceback
from eval_pipeline.defs.results_step import ResultsStep
from eval_pipeline.defs.stage_files import materialized
from eval_pipeline.defs.suite_states import SuiteState
from eval_pipeline.defs.unmarked import job_has_op
from eval_pipeline.pipeline.paid import paid_parts
from eval_pipeline.records.result import Result


def results_asset(names: VariantNames, state: SuiteState) -> dg.AssetsDefinition:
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
                code_version=state.version("results", names.variant),
                kinds={kind},
                metadata=columns.of_record(Result),
                description=with_cost(
                    "What the variant gave for each case. An errored case is a failed partition, whose "
                    '"View logs" gives the error.',
                    paid_parts(names.suite, names.variant),
                ),
            ).with_io_manager_key(names.files),
            dg.AssetSpec(
                run,
                # No code version covers an asset's cases, so their data version must reach it.
                deps=[results, names.labels] if names.suite.settings.cases.asset else [results],
                skippable=True,
                code_version=state.version("run", names.variant),
                kinds={"sql"},
                description="The run that the results belong to: its errors, cost and origin. Calls nothing, "
                "except in the retry job.",
            ).with_io_manager_key(names.files),
        ],
        group_name=names.group,
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys={names.loaded},
    )
    def compute(context: dg.AssetExecutionContext, config: RunConfig) -> Iterator[Any]:
        loaded = LoadedSuite.of(context, names)
        supply_range(context, names)
        with without_traceback():
            step = ResultsStep(context, names, loaded, config.options())
            analysis = step.run()
        if analysis and run in context.selected_asset_keys:
            yield materialized(context, names, "run", analysis, displays.run(analysis.view))
        # Dagster turns partitions red only if the run fails, which is otherwise left to the report's check.
        if step.failure and not job_has_op(context, names.op("report")):
            raise step.failure

    return compute
