"""Formats reports and comparisons as one HTML file each, which loads nothing else, or for a notebook."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from eval_pipeline.grading.rows import Traces
from eval_pipeline.records.result import Trace
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.report import class_charts, comparison_phrases, metric_choice, phrases, svg, trend_charts
from eval_pipeline.report.comparison import Comparison, Lineup
from eval_pipeline.report.comparison_document import Detail, comparison_document, lineup_notes, lineup_table
from eval_pipeline.report.cost_chart import cost_chart
from eval_pipeline.report.document import COMMAND, Document, TextRow, TextTable, Tone
from eval_pipeline.report.history import History
from eval_pipeline.report.html_failures import PAGE, FailureList, Shortener, list_failures, tags_of
from eval_pipeline.report.report import RankedResult, Report
from eval_pipeline.report.report_document import metric_bar, report_document

MOST_BYTES = 9_000_000
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e]")


@dataclass(frozen=True)
class ReportLinks:
    """Where a report leads when the review app serves it."""

    pages: dict[str, str]
    case: Callable[[str, int], str]


def report_html(
    report: Report,
    traces: Traces,
    history: History,
    comparison: Comparison | None = None,
    links: ReportLinks | None = None,
) -> str:
    """The report's document, with its charts, its trend and every failure."""
    entry = _environment().get_template("failure.html").module.entry  # type: ignore[attr-defined]
    page = partial(
        _page,
        "report.html",
        report=report,
        sections={section.name: section for section in report_document(report).sections},
        comparison=comparison,
        links=links,
        tags=Counter(tag for ranked in report.ranked_results for tag in tags_of(ranked)),
        page_size=PAGE,
        history=history,
        runs_table=_runs_table(history, report),
        trend=trend_charts.Trend(history.trend),
        metrics=metric_choice.main_metrics(report),
        gated={gate.metric for gate in report.gates},
        confusions={name: class_charts.Confusion(rows) for name, rows in report.confusion.items() if rows},
    )
    room = MOST_BYTES - len(page(failures=FailureList([], [], 0, False)).encode(errors="replace"))

    def render(ranked: RankedResult, trace: Trace | None, shortener: Shortener) -> str:
        return str(entry(ranked, trace, shortener, tags_of(ranked), report, links))

    return page(failures=list_failures(report.ranked_results, traces, render, room))


def comparison_html(comparison: Comparison, lineup: Lineup | None = None) -> str:
    """Returns a comparison's page.

    With the two runs' `lineup`, it plots quality against cost, if there is a cost.
    """
    paid = lineup and any(one.cost for one in lineup.contenders)
    return _page("comparison_page.html", comparison=comparison, lineup=lineup if paid else None)


def lineup_html(lineup: Lineup) -> str:
    return _page("lineup_page.html", lineup=lineup)


def notebook_html(document: Document) -> str:
    """A part of a page, which brings no style sheet and no script."""
    return _environment().get_template("notebook.html").render(document=document)


def _runs_table(history: History, report: Report) -> TextTable:
    rows = []
    for point in reversed(history.trend):
        run, rate, usd = point.run, point.metrics["pass_rate"], point.cost.usd
        marks = [
            mark for mark, holds in (("this report", run.id == report.run.id), ("mixed", run.mixed)) if holds
        ]
        cells = [
            f"{run.name} ({', '.join(marks)})" if marks else run.name,
            phrases.number(rate.value, "rate"),
            f"{point.cases.ok:,}/{point.cases.total:,}",
            "unknown" if usd is None else phrases.dollars(usd),
            phrases.some(point.changes, 4),
        ]
        caption = " · ".join(filter(None, [_date(run.created), excerpt(str(point.system), 200)]))
        rows.append(TextRow(cells, caption, metric_bar("pass_rate", rate)))
    return TextTable("", ["Run", "Pass rate", "Done", "Cost", "Changes"], rows, [1, 2, 3]).first(6)


def _date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"


def _page(template: str, **values: Any) -> str:
    style, script = (
        (files("eval_pipeline.report") / "templates" / name).read_text(encoding="utf-8")
        for name in ("report.css", "report.js")
    )
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = _environment().get_template(template)
    return page.render(style=Markup(style), script=Markup(script), script_hash=Markup(script_hash), **values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("eval_pipeline.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        phrases=phrases,
        compared=comparison_phrases,
        comparison_document=partial(comparison_document, detail=Detail.PAGE),
        lineup_table=lineup_table,
        lineup_notes=lineup_notes,
        tone_of=Tone.of_state,
        cost_chart=cost_chart,
        choice=metric_choice,
        draw_bar=svg.draw_bar,
        classes=class_charts,
        colours=trend_charts.COLOURS,
        counted=counted,
    )
    environment.filters.update(
        excerpt=excerpt,
        commas="{:,}".format,
        date=_date,
        with_code=_with_code,
    )
    return environment


def _printable(value: Any) -> Any:
    if isinstance(value, str) and _UNPRINTABLE.search(value):
        text = _UNPRINTABLE.sub("\ufffd", str(value))
        return Markup(text) if isinstance(value, Markup) else text
    return value


def _with_code(sentence: str) -> Markup:
    """Sets our commands as code."""
    parts = COMMAND.split(sentence)
    return Markup().join(Markup("<code>{}</code>").format(p) if n % 2 else p for n, p in enumerate(parts))
