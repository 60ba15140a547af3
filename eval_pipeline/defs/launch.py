"""Materializes a variant's assets in this process, for `run` and `evaluate()`."""

import uuid
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import dagster as dg

from eval_pipeline.defs.build import variant_definitions
from eval_pipeline.defs.dagster_runs import fail_dead_runs, sign
from eval_pipeline.defs.event_writes import unhurried_checkpoints
from eval_pipeline.defs.instance import open_instance
from eval_pipeline.defs.names import Names, naming_problems
from eval_pipeline.defs.partitions import buckets, layout, range_tags, sync_partitions
from eval_pipeline.defs.session import Session
from eval_pipeline.defs.statuses import QUIET, Board, reconcile
from eval_pipeline.records.problems import BadInput
from eval_pipeline.report.report import Report
from eval_pipeline.store.database import open_store
from eval_pipeline.store.full_disk import stopping_at_a_full_disk
from eval_pipeline.store.home import home
from eval_pipeline.suite.load import load_suite
from eval_pipeline.suite.suite import Suite
from eval_pipeline.workflow.calling import plan_start
from eval_pipeline.workflow.entries import Entry
from eval_pipeline.workflow.filling import latest_run
from eval_pipeline.workflow.options import RunOptions
from eval_pipeline.workflow.spending import Listener
from eval_pipeline.workflow.traces.following import grade_days


def evaluate(suite: Path | str, variant: str | None = None, **options: Any) -> Report:
    """Runs a suite through to its report, as `eval-pipeline run` does. Raises `BadInput`.

    The options are `run`'s flags: `model`, `cases`, `limit`, `repeats`, `concurrency`, `name`, `fresh`,
    `redo`, `mix`, `max_cost`, `batch` and `allow_stub`.
    """
    with stopping_at_a_full_disk():
        return launch(load_suite(suite), variant, RunOptions(**options), Listener())


def launch(suite: Suite, variant: str | None, options: RunOptions, listener: Listener) -> Report:
    if suite.settings.follow:
        return grade_days(suite, options, listener, lambda day: _launch(day, variant, options, listener))
    return _launch(suite, variant, options, listener)


def _launch(suite: Suite, variant: str | None, options: RunOptions, listener: Listener) -> Report:
    # A start that is refused leaves no failed run in Dagster.
    if problems := naming_problems([suite]):
        raise BadInput(*problems.values())
    with open_store().reading() as connection:
        plan = plan_start(connection, suite, variant, options)
    names, whole = Names(suite, plan.variant_name), len(plan.selected) == len(suite.cases)
    session = Session(suite.folder, listener, launched=True)
    session.suite = suite
    with warnings.catch_warnings(), unhurried_checkpoints(home() / "dagster"), open_instance() as instance:
        warnings.simplefilter("ignore", dg.BetaWarning)
        fail_dead_runs(instance)
        keys = sync_partitions(instance, suite)
        last = latest_run(open_store(), suite.name, names.variant)
        if not whole and last and last.id != plan.choice.run.id:
            # The partitions outside the selection would go on showing the other run.
            instance.wipe_assets([names.key("results")])
        # A selection is no range, and a range that failed would turn the cases outside it red.
        outcome = _execute(instance, names, session, options, range_tags(keys) if whole else {})
        if not whole and (board := Board.latest(names, suite)):
            reconcile(instance, board)
    if session.stopped_by:
        raise session.stopped_by
    if session.report is None:
        errors = [event.step_failure_data.error for event in outcome.get_step_failure_events()]
        if not errors or any(error and "Interrupt" in (error.cls_name or "") for error in errors):
            raise KeyboardInterrupt
        raise RuntimeError("\n".join(error.to_string() for error in errors if error))
    if buckets(suite) and not suite.settings.follow:
        listener.say(f"Dagster shows these {layout(suite)}.")
    return session.report


def _execute(
    instance: dg.DagsterInstance, names: Names, session: Session, options: RunOptions, tags: dict[str, str]
) -> dg.ExecuteInProcessResult:
    config = {key: value for key, value in asdict(options).items() if value is not None}
    config["cases"] = list(options.cases)
    definitions = variant_definitions(names.suite, [names.variant], Entry(names.suite.folder), session)
    sign(run_id := str(uuid.uuid4()))
    return definitions.resolve_job_def(names.group).execute_in_process(
        {"ops": {names.op("results"): {"config": config}}, **QUIET},
        instance,
        asset_selection=None if tags else [names.labels, *names.from_on("run")],
        tags=tags,
        run_id=run_id,
        raise_on_error=False,
    )
