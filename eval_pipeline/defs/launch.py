"""Materializes a variant's assets in this process, for `run` and `evaluate()`."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import dagster as dg

from eval_pipeline.defs.build import suite_definitions
from eval_pipeline.defs.instance import open_instance
from eval_pipeline.defs.names import Names
from eval_pipeline.defs.partitions import RANGE_END, RANGE_START, buckets, sync_partitions
from eval_pipeline.defs.session import Session
from eval_pipeline.report.report import Report
from eval_pipeline.store.database import open_store
from eval_pipeline.suite.load import load_suite
from eval_pipeline.suite.suite import Suite
from eval_pipeline.workflow.calling import plan_start
from eval_pipeline.workflow.options import RunOptions
from eval_pipeline.workflow.spending import Listener


def evaluate(suite: Path | str, variant: str | None = None, **options: Any) -> Report:
    """Runs a suite through to its report, as `eval-pipeline run` does. Raises `BadInput`.

    The options are `run`'s flags: `model`, `cases`, `limit`, `repeats`, `concurrency`, `name`, `fresh`, `redo`,
    `mix`, `max_cost`, `batch` and `allow_stub`.
    """
    return launch(load_suite(suite), variant, RunOptions(**options), Listener())


def launch(suite: Suite, variant: str | None, options: RunOptions, listener: Listener) -> Report:
    with open_store().reading() as connection:
        # A start that is refused leaves no failed run in Dagster.
        names = Names(suite, plan_start(connection, suite, variant, options).variant_name)
    session = Session(suite.folder, listener)
    session.suite = suite
    with warnings.catch_warnings(), open_instance() as instance:
        warnings.simplefilter("ignore", dg.BetaWarning)
        keys = sync_partitions(instance, suite)
        config = {key: value for key, value in asdict(options).items() if value is not None}
        outcome = (
            suite_definitions(suite, [names.variant])
            .resolve_job_def(names.group)
            .execute_in_process(
                run_config={
                    "ops": {names.op("results"): {"config": config | {"cases": list(options.cases)}}},
                    "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
                },
                instance=instance,
                resources={names.session: session},
                tags={RANGE_START: keys[0], RANGE_END: keys[-1]},
                raise_on_error=False,
            )
        )
    if session.stopped_by:
        raise session.stopped_by
    if session.report is None:
        errors = [event.step_failure_data.error for event in outcome.get_step_failure_events()]
        if not errors or any(error and "Interrupt" in (error.cls_name or "") for error in errors):
            raise KeyboardInterrupt
        raise RuntimeError("\n".join(error.to_string() for error in errors if error))
    if n := buckets(suite):
        listener.say(
            f"Dagster shows these {len(suite.cases):,} cases in {n} hash buckets (see run.partitions)."
        )
    return session.report
