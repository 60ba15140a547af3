"""The report in a terminal: what to fix first, then gates, then metrics."""

from collections.abc import Callable, Iterable, Iterator

from rich.console import Console, RenderableType
from rich.text import Text

from eval_pipeline.grading.metrics.gates import GateResult
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.records.values import excerpt, unwrapped
from eval_pipeline.report import holdout_phrases, phrases
from eval_pipeline.report.judges import audit_lines, audit_title
from eval_pipeline.report.metric_choice import by_class, weakest_first
from eval_pipeline.report.report import Report
from eval_pipeline.report.report_tables import (
    MOST_ROWS,
    TextTable,
    errors_table,
    evidence_tables,
    holdout_table,
    metrics_table,
    ranking_table,
    slice_tables,
)
from eval_pipeline.report.terminal_parts import heading, table, text
from eval_pipeline.triage.ranking import RankedMode

_COLOURS = {"pass": "green", "passed": "green", "fail": "bold red", "failed": "red", "errored": "red"}


def print_report(report: Report, console: Console) -> None:
    sections = (
        _ranking,
        _evidence,
        errors,
        _gates,
        _metrics,
        _holdout,
        _judges,
        _classes,
        _slices,
        _every_case,
        _warnings,
    )
    print_sections(report, console, sections)


def print_sections(
    report: Report, console: Console, sections: Iterable[Callable[[Report], Iterator[RenderableType]]]
) -> None:
    console.print(text(phrases.run_title(report), "bold"), text(phrases.case_counts(report)), sep="\n")
    if report.headline.warning:
        console.print(text(f"\n{report.headline.warning}", "bold yellow"), soft_wrap=True)
    for section in sections:
        for part in section(report):
            console.print(part, soft_wrap=isinstance(part, Text))


def headline(report: Report) -> Iterator[RenderableType]:
    yield heading(report.headline.title, "bold magenta")
    if top := phrases.top_mode(report.ranking, report.headline):
        if top.about:
            yield text(top.about)
        yield from _example(report, top)
    if report.headline.advice:
        yield text(report.headline.advice)


def _ranking(report: Report) -> Iterator[RenderableType]:
    ranking = report.ranking
    yield from headline(report)
    if ranking.rows:
        yield from table_parts(ranking_table(ranking, report.evidence))
    for note in phrases.ranking_notes(ranking, report.headline):
        yield text(note, "dim")
    if report.failure_types and not ranking.by_type:
        types = [f"{name} {count}" for name, count in report.failure_types.items()]
        yield text(f"Failure types: {phrases.some(types, 8)}")


def _example(report: Report, top: RankedMode) -> Iterator[Text]:
    cases = set(top.cases[:50])
    of_row = report.evidence.symptoms if report.ranking.by_type else {}
    failures = (f for f in report.failures if f.case_id in cases and of_row.get(f.key, top.mode) == top.mode)
    if example := next((failure for failure in failures if failure.reasons), None):
        inputs = unwrapped(example.inputs)
        reason = example.reasons.get(top.check or "") or report.differences.first(example.key)
        said = str(reason or next(iter(example.reasons.values())))
        yield text(f"Case {example.case_id}: {excerpt(inputs, 70)} → {excerpt(said, 90)}", "dim")


def _evidence(report: Report) -> Iterator[RenderableType]:
    for found in evidence_tables(report.ranking, report.evidence):
        yield from table_parts(found)
    yield from (text(note, "dim") for note in report.evidence.notes)


def table_parts(found: TextTable, style: str = "bold") -> Iterator[RenderableType]:
    if found.title:
        yield heading(found.title, style)
    yield table(found.headers, found.rows, found.numeric)
    if found.more:
        yield text(f"and {found.more:,} more, in --json", "dim")


def errors(report: Report) -> Iterator[RenderableType]:
    if report.errors:
        yield from table_parts(errors_table(report), "bold red")
    for purpose, stop in report.stopped.items():
        yield heading(phrases.stop_line(purpose, stop), "bold red")


def _gates(report: Report) -> Iterator[RenderableType]:
    if report.gates:
        yield heading("Gates")
        yield gates_table(report, report.gates)


def gates_table(report: Report, gates: Iterable[GateResult]) -> RenderableType:
    return table(["", "", ""], [[state(g.status), g.gate, phrases.gate_value(g, report)] for g in gates])


def _metrics(report: Report) -> Iterator[RenderableType]:
    yield from table_parts(metrics_table(report))
    yield text(f"{phrases.cost_line(report.cost)}; {phrases.latency_line(report)}")
    if of_user := phrases.user_cost_line(report.cost):
        yield text(of_user)


def _holdout(report: Report) -> Iterator[RenderableType]:
    if report.holdout:
        yield from table_parts(holdout_table(report))
        yield from map(text, holdout_phrases.report_lines(report))


def _judges(report: Report) -> Iterator[RenderableType]:
    for check, audit in report.judges.items():
        yield heading(audit_title(check, audit), "bold" if audit.status == "audited" else "bold yellow")
        yield from map(text, audit_lines(audit))


def _classes(report: Report) -> Iterator[RenderableType]:
    for check, confusion in report.confusion.items():
        if not confusion:
            continue
        of, rows = by_class(check, confusion, report.metrics), []
        names = weakest_first(of, "recall")[:MOST_ROWS] if len(of) > MOST_ROWS else list(of)
        least = f": the {len(names)} of {len(of)} with the least recall" if len(names) < len(of) else ""
        yield heading(f"{check}, by class{least}")
        for name in names:
            answers = sorted(confusion[name].items(), key=lambda answer: -answer[1])
            answered = phrases.some([f"{answer} {n:,}" for answer, n in answers], 4)
            rates = (_with_interval(of[name][kind]) for kind in ("recall", "precision"))
            rows.append([name, *rates, phrases.number(of[name]["f1"].value), answered])
        yield table(["Expected", "Recall", "Precision", "F1", "Answered"], rows)
    for check, bins in report.reliability.items():
        yield heading(f"{check}, by stated confidence")
        rows = [
            [
                f"{b.low:.0%} to {b.high:.0%}",
                f"{b.n:,}",
                *(phrases.number(n, "rate") for n in (b.confidence, b.accuracy.value)),
                f"{b.accuracy.low or 0:.0%} to {b.accuracy.high or 0:.0%}",
            ]
            for b in bins
        ]
        yield table(["Confidence", "Results", "Stated", "Right", "95% interval"], rows, [1, 2, 3])


def _with_interval(metric: Metric) -> str:
    low, high = metric.estimate.low or 0, metric.estimate.high or 0
    return (
        "–"
        if metric.value is None
        else f"{phrases.number(metric.value, 'rate')} ({low * 100:.0f}–{high:.0%})"
    )


def _slices(report: Report) -> Iterator[RenderableType]:
    return (part for found in slice_tables(report) for part in table_parts(found))


def _every_case(report: Report) -> Iterator[RenderableType]:
    if report.every_case:
        yield heading("Every case")
        yield table(
            [""] * 3, [[c.case_id, state(c.outcome), excerpt(c.reason, 200)] for c in report.every_case]
        )


def _warnings(report: Report) -> Iterator[RenderableType]:
    if report.warnings:
        yield text("".join(f"\nWarning: {warning}" for warning in report.warnings), "yellow")


def state(word: str) -> Text:
    return text(word, _COLOURS.get(word, "yellow"))
