"""Reports and comparisons as one HTML file each, which loads nothing else."""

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

from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.report import (
    bar_charts,
    class_charts,
    comparison_phrases,
    comparison_tables,
    holdout_phrases,
    judges,
    lineup_tables,
    metric_choice,
    phrases,
    trend_charts,
)
from eval_pipeline.report.comparison import Comparison, Lineup
from eval_pipeline.report.cost_chart import cost_chart
from eval_pipeline.report.full_report import FullReport
from eval_pipeline.report.html_failures import PAGE, FailureList, list_failures, tags_of
from eval_pipeline.report.report_tables import details, evidence_tables

MOST_BYTES = 9_000_000
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e]")


@dataclass(frozen=True)
class ReportLinks:
    """Where a report leads when the review app serves it."""

    pages: dict[str, str]
    case: Callable[[str, int], str]


def report_html(full: FullReport, links: ReportLinks | None = None) -> str:
    report, history = full.report, full.history()
    entry = _environment().get_template("failure.html").module.entry  # type: ignore[attr-defined]
    page = partial(
        _page,
        "report.html",
        full=full,
        links=links,
        report=report,
        comparison=full.comparison,
        tags=Counter(tag for ranked in full.ranked_results for tag in tags_of(ranked)),
        page_size=PAGE,
        history=history,
        evidence=evidence_tables(report.ranking, report.evidence),
        details=details(report.evidence),
        trend=trend_charts.Trend(history.trend),
        metrics=metric_choice.main_metrics(report),
        gated={gate.metric for gate in report.gates},
        confusions={name: class_charts.Confusion(rows) for name, rows in report.confusion.items() if rows},
    )
    room = MOST_BYTES - len(page(failures=FailureList([], [], 0, False)).encode(errors="replace"))
    return page(
        failures=list_failures(full, lambda *shown: entry(*shown, tags_of(shown[0]), report, links), room)
    )


def comparison_html(comparison: Comparison, lineup: Lineup | None = None) -> str:
    """With the two runs' `lineup`, it shows quality against cost, if either is known to cost anything."""
    paid = lineup and any(one.cost for one in lineup.contenders)
    return _page("comparison_page.html", comparison=comparison, lineup=lineup if paid else None)


def standings_html(lineup: Lineup) -> str:
    return _page("lineup_page.html", lineup=lineup)


def fragment(template: str, **values: Any) -> str:
    """A part of a page, which brings no style sheet and no script."""
    return _environment().get_template(template).render(**values)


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
        judges=judges,
        holdout=holdout_phrases,
        compared=comparison_phrases,
        tables=comparison_tables,
        lineups=lineup_tables,
        cost_chart=cost_chart,
        choice=metric_choice,
        bars=bar_charts,
        classes=class_charts,
        colours=trend_charts.COLOURS,
        counted=counted,
    )
    environment.filters.update(
        excerpt=excerpt,
        commas="{:,}".format,
        date=lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC",
        with_code=_with_code,
    )
    return environment


def _printable(value: Any) -> Any:
    if isinstance(value, str) and _UNPRINTABLE.search(value):
        text = _UNPRINTABLE.sub("\ufffd", str(value))
        return Markup(text) if isinstance(value, Markup) else text
    return value


def _with_code(sentence: str) -> Markup:
    """Sets what stands between backticks as code."""
    parts = re.split(r"`([^`]+)`", sentence)
    return Markup().join(Markup("<code>{}</code>").format(p) if n % 2 else p for n, p in enumerate(parts))
