"""A suite's history in a terminal."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from rich.console import Console

from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.report import phrases
from eval_pipeline.report.history import History
from eval_pipeline.report.report import CaseCounts
from eval_pipeline.report.terminal import heading, table, text

RUNS_WITH_MODES = 8
_MOST_MODES = 15


def print_history(history: History, metrics: Sequence[str], console: Console) -> None:
    headers = ["Model, prompt"] * any(str(point.system) for point in history.points)
    rows = [
        [
            point.run.name + " (stub)" * point.run.stub + " (mixed)" * point.run.mixed,
            point.run.variant,
            *[str(point.system) or "–"] * len(headers),
            f"{datetime.fromtimestamp(point.run.created):%Y-%m-%d %H:%M}",
            done_cell(point.cases),
            *(metric_cell(point.metrics.get(name)) for name in metrics),
            "unknown" if point.cost.usd is None else phrases.dollars(point.cost.usd),
            phrases.some(point.changes, 4),
        ]
        for point in reversed(history.points)
    ]
    columns = ["Run", "Variant", *headers, "Started", "Done", *metrics, "Cost", "Changes"]
    console.print(table(columns, rows, [3 + len(headers)]))
    latest = History(history.trend[-RUNS_WITH_MODES:])
    if not latest.modes:
        return
    console.print(heading("Cases of each mode, confirmed or proposed; oldest run first"))
    counts = [
        [mode, *(point.modes[mode].count if mode in point.modes else 0 for point in latest.points)]
        for mode in latest.modes[:_MOST_MODES]
    ]
    names = [point.run.name + ("" if point.complete else "*") for point in latest.points]
    console.print(table(["Mode", *names], counts, range(1, len(names) + 1)))
    if not all(point.complete for point in latest.points):
        console.print(text("* Some cases are errored or missing, so its counts may be too low.", "dim"))
    if len(latest.modes) > _MOST_MODES or len(history.trend) > RUNS_WITH_MODES:
        console.print(text("--json has every mode of every run.", "dim"))


def done_cell(cases: CaseCounts) -> str:
    return f"{cases.ok}/{cases.total}" + f", {cases.errored} errored" * bool(cases.errored)


def metric_cell(metric: Metric | None) -> str:
    if not metric:
        return "–"
    value, band = (
        phrases.number(metric.value, metric.unit),
        phrases.interval(replace(metric, estimate=metric.widest)),
    )
    band = ", ".join(filter(None, [band, f"{metric.ungraded:,} ungraded" if metric.ungraded else ""]))
    return f"{value} ({band})" if band else value
