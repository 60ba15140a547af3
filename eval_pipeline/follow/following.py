"""Grades a followed folder: one run a day, topped up as late traces come."""

import time
from collections.abc import Callable
from dataclasses import replace

from eval_pipeline.follow.intake import UNREADABLE, problem_line, take_in
from eval_pipeline.grading.check import Check, CostlyCheck
from eval_pipeline.grading.metrics.gates import Gate
from eval_pipeline.labels.load import load_suite
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.spending import Listener, SpendingLimits, cap_less
from eval_pipeline.records.grade import UNASKED
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Halt
from eval_pipeline.records.values import counted
from eval_pipeline.report.phrases import dollars
from eval_pipeline.report.report import EarlierDay, Report
from eval_pipeline.store.database import open_store
from eval_pipeline.store.followed_traces import open_intake
from eval_pipeline.store.leases import leases_of, spent_since
from eval_pipeline.store.runs import list_runs
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import SuiteFile


def due_days(suite: SuiteFile) -> dict[str, dict[str, str]]:
    """The days that no run has finished since their last trace, oldest first, with their revisions."""
    with open_intake(suite.name) as intake:
        return {day: intake.revisions(day) for day in intake.days(only_due=True)}


def close_day(suite: Suite, report: Report) -> None:
    """Marks a followed day as finished, if each trace was put to each check and nothing stopped short."""
    unasked = any(g.kind == UNASKED for _, graded in report.results for g in graded.grades.values())
    if not suite.settings.follow or not report.full or report.cases.missing or unasked or report.cut_short:
        return
    with open_intake(suite.name) as intake, intake.writing():
        # A trace may have come while the day was being graded.
        if intake.revisions(report.run.name) == {case.id: case.input_hash for case in suite.cases}:
            intake.mark_graded(report.run.name)


def cap_of_day(suite: SuiteFile, day: str, max_cost: float | None, since: float) -> float:
    """Returns the `max_cost` of a day's run, such that all days together spend one cap from `since` on.

    The day's own run keeps to that cap too, over all its starts.
    """
    cap = SpendingLimits.of(suite, max_cost, None, Listener()).cap
    with open_store().reading() as connection:
        runs = [run for run in list_runs(connection, suite.name) if run.name == day]
        own = sum(lease.against_cap for run in runs for lease in leases_of(connection, run.id))
        return cap_less(cap, max(0.0, spent_since(connection, suite.name, since) - own))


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
        listener.say(problem_line(problem))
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
    suite: Suite, options: RunOptions, listener: Listener, run: Callable[[Suite, RunOptions], Report]
) -> Report:
    """Runs the suite itself, or each of its days under one cap.

    Returns the last day's report, which also tells how the earlier ones ended.
    """
    if not suite.settings.follow:
        return run(suite, options)
    began, (*days, last) = time.time(), days_to_grade(suite, options, listener)
    capped = []

    def run_day(day: str) -> Report:
        cap = cap_of_day(suite, day, options.max_cost, began) if days else options.max_cost
        report = run(load_suite(suite.folder, day), replace(options, max_cost=cap))
        if any(stop.why is Halt.CAP for stop in report.stopped.values()):
            capped.append(day)
        return report

    earlier = []
    for day in days:
        earlier.append(EarlierDay.of(run_day(day)))
        listener.say(str(earlier[-1]))
    report = run_day(last)
    with open_intake(suite.name) as intake:
        unread = [p.removeprefix(UNREADABLE) for p in intake.problems() if p.startswith(UNREADABLE)]
    report = replace(report, unread=unread)
    if not days:
        return report
    cap = SpendingLimits.of(suite, options.max_cost, None, listener).cap.usd
    with open_store().reading() as connection:
        spent = spent_since(connection, suite.name, began)
    if spent or capped:
        said = f"The {len(days) + 1} days share one cap of ${cap:g}, and have spent {dollars(spent)} of it."
        stopped = f" Calls stopped at the cap in {counted(len(capped), 'day')}. Run again with a higher one."
        listener.say(said + stopped * bool(capped))
    return replace(report, earlier_days=earlier)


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
