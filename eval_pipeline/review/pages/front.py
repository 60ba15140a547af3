"""The front page, which lists the suites, and a run's report."""

from copy import copy
from dataclasses import dataclass, field
from datetime import UTC, datetime

from starlette.responses import HTMLResponse, Response

from eval_pipeline.history.nights import RecentNights, recent_nights
from eval_pipeline.history.schedule_status import load_status
from eval_pipeline.history.summaries import history_around
from eval_pipeline.pipeline.choosing import latest
from eval_pipeline.pipeline.failed_cases import cut_off_cases
from eval_pipeline.pipeline.filling import latest_results
from eval_pipeline.pipeline.model_notes import paid_parts
from eval_pipeline.pipeline.reporting import build_report, case_counts
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.problems import BadInput, Fatal
from eval_pipeline.records.run import Purpose, Run
from eval_pipeline.report.html import ReportLinks, report_html
from eval_pipeline.report.report import CaseCounts, Report
from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline.review.suites import StartedRun
from eval_pipeline.review.visit import ActionResult, Page, Visit
from eval_pipeline.store.database import open_store
from eval_pipeline.store.leases import leases_of
from eval_pipeline.suite.addresses import asset_link, job_link

# The report has a policy of its own, which allows only its one script.
_REPORT_HEADERS = {"content-security-policy": "frame-ancestors 'none'", "cache-control": "no-store"}


@dataclass(frozen=True)
class VariantRow:
    name: str
    paid: list[str]
    run: Run | None
    job: str | None
    can_start: bool


@dataclass(frozen=True)
class Activity:
    """A run that some process is working on."""

    variant: str
    run: str | None = None
    """None until the process that this app started has made its first call."""
    cases: CaseCounts | None = None
    is_grading: bool = False


@dataclass
class SuiteCard:
    name: str
    key: str
    problems: list[str] = field(default_factory=list)
    running: list[Activity] = field(default_factory=list)
    failed_start: str = ""
    """Why the run that this app started gave no report, until the variant is run again."""
    unchanged: Run | None = None
    """The run that this app was asked to run again, and that needed no call."""
    report: Report | None = None
    """The report of the run that was last started, unless that is still running."""
    is_stopped: bool = False
    """Whether that run was cut off before it had called all that it was to."""
    variants: list[VariantRow] = field(default_factory=list)
    """The suite's variants, with that run's first."""
    nights: list[tuple[str, RecentNights, Report | None]] = field(default_factory=list)


def front_page(visit: Visit) -> Page:
    cards = [_card(visit, opened) for opened in visit.suites.all()]
    cards.sort(key=lambda card: not (card.report or card.running or card.failed_start))
    return Page("front", {"cards": cards})


def start_run(visit: Visit) -> ActionResult:
    visit.suites.start(visit.opened, visit["variant"], fresh=bool(visit["fresh"]))
    return ActionResult(f"Running {visit['variant']} of {visit.opened.name}.")


def report_page(visit: Visit) -> Response:
    review, file, dagster = visit.review, visit.opened.file, visit.dagster
    variant = review.view.run.variant
    onward = {"Review the failures": visit.link("/next")} if review.waiting else {}
    onward |= {"Open in the app": visit.link("/ranking"), "All suites": "/suites"}
    if dagster and variant in file.settings.variants:
        onward["Dagster"] = asset_link(dagster, file, variant, "report")
    links = ReportLinks(onward, lambda case_id, repeat: visit.link("/case", id=case_id, repeat=repeat + 1))
    page = report_html(build_report(review), review.view.traces, history_around(review, file), links=links)
    return HTMLResponse(page.encode(errors="replace"), headers=_REPORT_HEADERS)


def _card(visit: Visit, opened: OpenSuite) -> SuiteCard:
    card, dagster = SuiteCard(opened.name, opened.key), visit.dagster
    try:
        visit.suites.named(card.name)
        # Read before the store, so that a process that has ended is never shown without its results.
        started = copy(visit.suites.started.get(opened.folder))
        file, runs = opened.file, opened.runs()
        shown = latest([run for run in runs if not run.stub] or runs) if runs else None
        for name, variant in file.settings.variants.items():
            own, paid = [run for run in runs if run.variant == name], paid_parts(file, name)
            can_start = visit.suites.starts_runs and not paid and variant.type != "stub"
            job = dagster and job_link(dagster, file, name)
            card.variants.append(VariantRow(name, paid, latest(own) if own else None, job, can_start))
        card.variants.sort(key=lambda row: not (shown and row.name == shown.variant))
        card.running = _activities(opened, runs)
        if started:
            _add_started(card, started, runs)
        # A run's numbers are not shown while they still grow.
        if shown and all(activity.variant != shown.variant for activity in card.running):
            card.report = _report(opened, shown)
            card.is_stopped = bool(
                card.report.cases.missing and cut_off_cases(opened.review(shown.name).view)
            )
        if schedule := file.settings.schedule:
            for name in schedule.variants or list(file.settings.variants)[:1]:
                nights = recent_nights(schedule, runs, name, datetime.now(UTC), load_status(file.name, name))
                is_over = nights.last and all(activity.run != nights.last.name for activity in card.running)
                card.nights.append(
                    (name, nights, _report(opened, nights.last) if nights.last and is_over else None)
                )
        _ = opened.suite
    except (BadInput, Fatal) as error:
        card.problems = str(error).splitlines()
    return card


def _activities(opened: OpenSuite, runs: list[Run]) -> list[Activity]:
    """Returns the runs under way, whether this app, Dagster or the command line started them."""
    store, found = open_store(), []
    with store.reading() as connection:
        living = [lease for run in runs for lease in leases_of(connection, run.id) if lease.alive]
    for run in runs:
        if purposes := {lease.purpose for lease in living if lease.run == run.id}:
            cases = case_counts(RunView.stored(store, opened.file, run))
            found.append(Activity(run.variant, run.name, cases, purposes <= {Purpose.JUDGES, Purpose.TRIAGE}))
    return found


def _add_started(card: SuiteCard, started: StartedRun, runs: list[Run]) -> None:
    """Adds what only this app knows of the run that it started, unless the variant has been run since."""
    own = [run for run in runs if run.variant == started.variant]
    if started.ended is None:
        if all(activity.variant != started.variant for activity in card.running):
            card.running.append(Activity(started.variant))
    elif all(run.used < started.ended for run in own):
        card.failed_start = started.problem
        if (
            own
            and not started.problem
            and started.results_before == latest_results(open_store(), card.name, started.variant)
        ):
            card.unchanged = latest(own)


def _report(opened: OpenSuite, run: Run) -> Report:
    review = opened.review(run.name)
    return opened.kept(("report", run.id), review, lambda: build_report(review))
