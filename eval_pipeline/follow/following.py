"""Grades a followed folder: one run a day, topped up as late traces come."""

from collections.abc import Callable

from eval_pipeline.follow.intake import take_in
from eval_pipeline.grading.check import Check, CostlyCheck
from eval_pipeline.grading.metrics.gates import Gate
from eval_pipeline.labels.load import load_suite
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.spending import Listener
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import counted
from eval_pipeline.report.report import Report
from eval_pipeline.store.database import open_store
from eval_pipeline.store.followed_traces import open_intake
from eval_pipeline.store.results import Slot, attempts
from eval_pipeline.store.runs import list_runs
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import SuiteFile


def due_days(suite: SuiteFile) -> dict[str, dict[str, str]]:
    """The days that have a trace without a result, oldest first, each with its traces' revisions."""
    due = {}
    with open_intake(suite.name) as intake, intake.writing(), open_store().reading() as connection:
        runs = {run.name: run.id for run in list_runs(connection, suite.name)}
        for day in intake.days(only_due=True):
            revisions, tried = intake.revisions(day), attempts(connection, runs.get(day, ""))
            if all(Slot(case_id, revision, 0) in tried for case_id, revision in revisions.items()):
                intake.mark_graded(day)
            else:
                due[day] = revisions
    return due


def days_to_grade(suite: Suite, options: RunOptions, listener: Listener) -> list[str]:
    """Takes in what is new. The due days and then the latest, or only the day in `--name`."""
    follow = suite.settings.follow
    assert follow
    if options.fresh or options.repeats:
        raise BadInput(
            "A followed folder has one run a day, and one result a trace. Leave out --fresh and --repeats."
        )
    take_in(suite)
    with open_intake(suite.name) as intake:
        days, waiting, problems = intake.days(), intake.waiting(), intake.problems()
    for problem in problems:
        listener.say(f"Not read yet: {problem}")
    if waiting:
        listener.say(f"Waiting up to an hour for the root span of {counted(waiting, 'trace')}.")
    if not days:
        message = f"{follow.folder} has no trace to grade yet. Put .json, .jsonl or .eval files there."
        raise BadInput(suite.problem(message, "follow", "folder"))
    earlier = [] if options.name or options.cases else [day for day in due_days(suite) if day != days[-1]]
    return [*earlier, options.name or days[-1]]


def suites_to_grade(suite: Suite, options: RunOptions) -> list[Suite]:
    """What `run` would run: the suite itself, or each of its days."""
    if not suite.settings.follow:
        return [suite]
    return [load_suite(suite.folder, day) for day in days_to_grade(suite, options, Listener())]


def grade_days(
    suite: Suite, options: RunOptions, listener: Listener, run: Callable[[Suite], Report]
) -> Report:
    """Runs the suite itself, or each of its days. Returns the last report."""
    if not suite.settings.follow:
        return run(suite)
    *earlier, last = days_to_grade(suite, options, listener)
    for day in earlier:
        report = run(load_suite(suite.folder, day))
        failed = len({failure.case_id for failure in report.failures})
        listener.say(
            f"{day}: {counted(report.cases.total, 'trace')}, "
            f"{failed:,} failed, {report.cases.errored:,} errored."
        )
    return run(load_suite(suite.folder, last))


def without_paid_calls(suite: SuiteFile) -> SuiteFile:
    """Drops the triage model, the checks that call a model, and the gates on those."""
    settings = suite.settings
    paid = {name for name, check in settings.checks.items() if _calls_a_model(check)}
    free = {
        "checks": {name: check for name, check in settings.checks.items() if name not in paid},
        "gates": [text for text in settings.gates if Gate.parse(text).metric.split(".")[0] not in paid],
        "modes": {name: mode for name, mode in settings.modes.items() if mode.check not in paid},
        "triage": None,
    }
    return suite.with_settings(**free)


def _calls_a_model(check: Check) -> bool:
    return isinstance(check, CostlyCheck) and bool(check.models())
