"""Materializes a variant's assets in this process, for `run` and `evaluate()`.

Dagster's instance is in memory, since its events on disk would take longer than a small run's calls. The
sensor shows the run in Dagster's UI, from the store.
"""

import warnings

import dagster as dg

from eval_pipeline.defs.build import variant_definitions
from eval_pipeline.defs.config import run_config
from eval_pipeline.defs.names import VariantNames, naming_problems
from eval_pipeline.defs.partitions import buckets, layout
from eval_pipeline.defs.resources import PROBLEMS, suite_resource
from eval_pipeline.defs.statuses import QUIET
from eval_pipeline.defs.suite_states import SuiteState
from eval_pipeline.defs.unmarked import step_errors
from eval_pipeline.follow.following import grade_days
from eval_pipeline.labels.source import source_of
from eval_pipeline.pipeline.calling import Plan, plan_start
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.spending import Listener
from eval_pipeline.records.problems import BadInput, Fatal, Problem
from eval_pipeline.report.report import Report
from eval_pipeline.running.supervision import Interrupted
from eval_pipeline.store.database import open_store
from eval_pipeline.suite.suite import Suite


def launch(suite: Suite, variant: str | None, options: RunOptions, listener: Listener) -> Report:
    """Runs a variant through to its report. Raises `BadInput` for a start that must be refused."""

    def run(day: Suite, own: RunOptions) -> Report:
        plan = plan_for_dagster(day, variant, own)
        return materialize_report(day, VariantNames(day, plan.variant_name), own, listener, plan)

    return grade_days(suite, options, listener, run)


def plan_for_dagster(suite: Suite, variant: str | None, options: RunOptions) -> Plan:
    """Plans the calls before Dagster starts, so that a start that is refused is refused at once."""
    if problems := naming_problems([suite]):
        raise BadInput(*problems.values())
    with open_store().reading() as connection:
        return plan_start(connection, suite, variant, options)


def materialize_report(
    suite: Suite, names: VariantNames, options: RunOptions, listener: Listener, plan: Plan | None = None
) -> Report:
    """Runs the variant's job, and raises what stopped it. Without a `plan` the variant is not called."""
    # A comparison would be computed for nobody.
    assets = [key for key in names.from_on("results" if plan else "run") if key != names.key("comparison")]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.BetaWarning)
        # Inside a running event loop, Dagster drops the clean-up of a loop that it never used.
        warnings.filterwarnings("ignore", "coroutine '.*shutdown_asyncgens' was never awaited")
        loaded = suite_resource(names, suite, listener, plan)
        definitions = variant_definitions(suite, [names.variant], SuiteState(suite.folder), loaded)
        outcome = definitions.resolve_job_def(names.group).execute_in_process(
            run_config(names, options) | QUIET, asset_selection=[names.labels, *assets], raise_on_error=False
        )

    errors = step_errors(outcome.all_events)
    for error in errors:
        if problems := error.metadata.get(PROBLEMS):
            raise BadInput(*(Problem(**problem) for problem in problems))
        if PROBLEMS in error.metadata:
            raise Fatal(error.message)
    if any(e.is_step_materialization and e.asset_key == names.key("report") for e in outcome.all_events):
        return outcome.asset_value(names.key("report"))  # type: ignore[no-any-return]
    if not errors or any(error.kind == "interrupt" for error in errors):
        raise Interrupted(at_once=False)
    raise RuntimeError("\n".join(error.metadata.get("traceback", error.message) for error in errors))


def bucket_notice(suite: Suite) -> str | None:
    """Returns a notice if the suite's cases share partitions."""
    return f"Dagster shows these {layout(suite)}." if buckets(suite) and source_of(suite).labelled else None
