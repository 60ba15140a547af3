"""The front page, which lists the suites, and a run's report."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from starlette.responses import HTMLResponse, Response

from eval_pipeline.history.nights import RecentNights, recent_nights
from eval_pipeline.history.summaries import history_around
from eval_pipeline.pipeline.choosing import latest
from eval_pipeline.pipeline.model_notes import paid_parts
from eval_pipeline.pipeline.reporting import build_report
from eval_pipeline.records.problems import BadInput, Fatal
from eval_pipeline.records.run import Run
from eval_pipeline.report.html import ReportLinks, report_html
from eval_pipeline.report.report import Report
from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline.review.suites import StartedRun
from eval_pipeline.review.visit import ActionResult, Page, Visit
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


@dataclass
class SuiteCard:
    name: str
    key: str
    started: StartedRun | None
    problems: list[str] = field(default_factory=list)
    report: Report | None = None
    """The report of the run that was last started."""
    variants: list[VariantRow] = field(default_factory=list)
    """The suite's variants, with that run's first."""
    nights: list[tuple[str, RecentNights, Report | None]] = field(default_factory=list)


def front_page(visit: Visit) -> Page:
    cards = [_card(visit, opened) for opened in visit.suites.all()]
    cards.sort(key=lambda card: not (card.report or card.started))
    return Page("front", {"cards": cards})


def start_run(visit: Visit) -> ActionResult:
    visit.suites.start(visit.opened, visit["variant"])
    return ActionResult(f"Running {visit['variant']} of {visit.opened.name}.")


def report_page(visit: Visit) -> Response:
    review, file, dagster = visit.review, visit.opened.file, visit.suites.dagster
    variant = review.view.run.variant
    onward = {"Review the failures": visit.link("/next")} if review.waiting else {}
    onward |= {"Open in the app": visit.link("/ranking"), "All suites": "/suites"}
    if dagster and variant in file.settings.variants:
        onward["Dagster"] = asset_link(dagster, file, variant, "report")
    links = ReportLinks(onward, lambda case_id, repeat: visit.link("/case", id=case_id, repeat=repeat + 1))
    page = report_html(build_report(review), review.view.traces, history_around(review, file), links=links)
    return HTMLResponse(page.encode(errors="replace"), headers=_REPORT_HEADERS)


def _card(visit: Visit, opened: OpenSuite) -> SuiteCard:
    card, dagster = (
        SuiteCard(opened.name, opened.key, visit.suites.started.get(opened.folder)),
        visit.suites.dagster,
    )
    try:
        visit.suites.named(card.name)
        file, runs = opened.file, opened.runs()
        shown = latest([run for run in runs if not run.stub] or runs) if runs else None
        for name, variant in file.settings.variants.items():
            own, paid = [run for run in runs if run.variant == name], paid_parts(file, name)
            can_start = visit.suites.starts_runs and not paid and variant.type != "stub"
            job = dagster and job_link(dagster, file, name)
            card.variants.append(VariantRow(name, paid, latest(own) if own else None, job, can_start))
        card.variants.sort(key=lambda row: not (shown and row.name == shown.variant))
        if schedule := file.settings.schedule:
            for name in schedule.variants or list(file.settings.variants)[:1]:
                nights = recent_nights(schedule, runs, name, datetime.now(UTC))
                card.nights.append((name, nights, _report(opened, nights.last) if nights.last else None))
        # A run's numbers are not shown while they still grow under the button that started it.
        card.report = _report(opened, shown) if shown and (not card.started or card.started.ended) else None
        _ = opened.suite
    except (BadInput, Fatal) as error:
        card.problems = str(error).splitlines()
    return card


def _report(opened: OpenSuite, run: Run) -> Report:
    review = opened.review(run.name)
    return opened.kept(("report", run.id), review, lambda: build_report(review))
