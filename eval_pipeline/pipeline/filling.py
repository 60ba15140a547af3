"""A variant's latest run, and filling its gaps."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from eval_pipeline.grading.rows import Status
from eval_pipeline.pipeline.choosing import latest, record_labels
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.ownership import refuse_if_taken
from eval_pipeline.pipeline.systems import TodaysSystem
from eval_pipeline.pipeline.view import RunView, Scope
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Run
from eval_pipeline.records.values import digest
from eval_pipeline.store.database import Store
from eval_pipeline.store.leases import leases_of
from eval_pipeline.store.requested import load_requested
from eval_pipeline.store.results import attempts
from eval_pipeline.store.runs import get_run, list_runs, load_snapshot, runs_of
from eval_pipeline.suite.suite import Suite


def latest_run(store: Store, suite: str, variant: str) -> Run | None:
    runs = [run for run in runs_of(store, suite) if run.variant == variant]
    return latest(runs) if runs else None


def latest_results(store: Store, suite: str, variant: str) -> str | None:
    """Names the variant's latest run and its last result, so it changes whenever either does."""
    run = latest_run(store, suite, variant)
    return f"{run.id}:{Scope.whole(store, run).last_result}" if run else None


def is_being_worked_on(store: Store, run: Run) -> bool:
    """Whether some process is making calls for the run."""
    with store.reading() as connection:
        return any(lease.alive for lease in leases_of(connection, run.id))


def work_done(store: Store, run: Run) -> str:
    """Returns a hash that changes when the run is started again, or something is bought for it."""
    with store.reading() as connection:
        return digest([run.used, sum(not lease.alive for lease in leases_of(connection, run.id))])[:12]


def run_to_fill(
    store: Store, suite: Suite, variant: str, options: RunOptions, groups: Sequence[Collection[str]]
) -> Run | None:
    """The latest run, if each group of cases has a gap in it and the options ask for no other run."""
    run = latest_run(store, suite.name, variant)
    if run is None or options.fresh or options.redo or options.name or options.model:
        return None
    statuses = RunView.on(store, suite, run).statuses
    return run if all(any(statuses[case] is not Status.OK for case in group) for group in groups) else None


def left_out(view: RunView) -> set[str]:
    """Returns the cases that the suite had when the run was started, and that a selection left out of it."""
    with view.store.reading() as connection:
        if get_run(connection, view.run.id) is None:
            return set()
        then = Suite.from_snapshot(view.suite.folder, load_snapshot(connection, view.run.snapshot))
        tried = {slot.case_id for slot in attempts(connection, view.run.id)}
        requested = {case_id for case_id, _ in load_requested(connection, view.run)}
    return {case.id for case in then.cases} - requested - tried


def system_changes(store: Store, suite: Suite, run: Run, label: str | None = None) -> list[str]:
    """What has changed in the system since the run was started. Empty if the run is of today's.

    `label` names one of a mixed run's systems.
    """
    if (variant := suite.settings.variants.get(run.variant)) is None or not run.systems:
        return []
    try:
        variant = variant.with_model(run.model) if run.model else variant
        with store.reading() as connection:
            return TodaysSystem(connection, suite, variant).changes_since(run, label)
    except BadInput:
        return ["its settings changed"]


def continuing(options: RunOptions, run: Run) -> RunOptions:
    """The options with what the run was started with, without which filling it would mix it."""
    return replace(options, model=run.model, allow_stub=options.allow_stub or run.stub, fresh=False)


def on_todays_labels(store: Store, suite: Suite, scope: Scope, dagster_run: str | None) -> Scope:
    """Calls nothing: records today's labels and checks, and who asked, on the scope's run."""
    with store.writing(suite.name) as connection:
        if (run := get_run(connection, scope.run)) is None:
            raise BadInput("The run that this was computed from is gone. Materialize the results again.")
        refuse_if_taken(suite, list_runs(connection, suite.name))
        run = replace(
            run, dagster_runs=list(dict.fromkeys([*run.dagster_runs, *filter(None, [dagster_run])]))
        )
        return replace(scope, snapshot=record_labels(connection, suite, run).snapshot)
