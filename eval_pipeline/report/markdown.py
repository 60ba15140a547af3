"""The report as Markdown, short enough for a pull request's comment."""

from collections.abc import Iterator

from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.report import holdout_phrases, phrases
from eval_pipeline.report.full_report import FullReport
from eval_pipeline.report.judges import audit_lines, audit_title
from eval_pipeline.report.markdown_comparison import comparison_blocks
from eval_pipeline.report.markdown_parts import bold, bullets, document, fold, sentence, table, text
from eval_pipeline.report.report import Report
from eval_pipeline.report.report_tables import (
    TextTable,
    errors_table,
    evidence_tables,
    holdout_table,
    metrics_table,
    ranking_table,
    slice_tables,
)

_MOST_ROWS = 10
_MOST_FAILURES = 20


def report_markdown(full: FullReport) -> str:
    report = full.report
    overview = phrases.case_counts(report), phrases.cost_line(report.cost), phrases.latency_line(report)
    return document(
        [
            f"## {text(phrases.run_title(report))}",
            text("; ".join(overview) + "."),
            *_warnings(report),
            *_ranking(report),
            *(_table(errors_table(report)) if report.errors else ()),
            *_gates(report),
            *(comparison_blocks(full.comparison) if full.comparison else ()),
            *_metrics(report),
            *_failures(full),
        ]
    )


def _warnings(report: Report) -> Iterator[str]:
    stopped = [phrases.stop_line(purpose, stop) for purpose, stop in report.stopped.items()]
    yield "\n>\n".join(f"> {sentence(line)}" for line in [*stopped, *report.warnings[:_MOST_ROWS]])


def _ranking(report: Report) -> Iterator[str]:
    ranking = report.ranking
    yield f"### {text(report.headline.title)}"
    if top := phrases.top_mode(ranking, report.headline):
        yield text(top.about)
    yield sentence(report.headline.advice)
    if ranking.rows:
        yield from _table(ranking_table(ranking, report.evidence))
    yield bullets(phrases.ranking_notes(ranking, report.headline))
    for found in evidence_tables(ranking, report.evidence):
        yield from _table(found, "####")
    yield bullets(report.evidence.notes)


def _table(found: TextTable, level: str = "###") -> Iterator[str]:
    yield f"{level} {text(found.title)}" if found.title else ""
    yield table(found.headers, found.rows, found.numeric)
    yield f"And {found.more:,} more." if found.more else ""


def _gates(report: Report) -> Iterator[str]:
    if report.gates:
        rows = [
            [
                gate.gate,
                gate.status if gate.status == "pass" else bold(gate.status),
                phrases.gate_value(gate, report),
            ]
            for gate in report.gates
        ]
        yield "### Gates"
        yield table(["Gate", "Status", "Tested"], rows)


def _metrics(report: Report) -> Iterator[str]:
    yield from _table(metrics_table(report))
    if report.holdout:
        yield from _table(holdout_table(report))
        yield bullets(holdout_phrases.report_lines(report))
    for check, audit in report.judges.items():
        yield f"{bold(audit_title(check, audit) + '.')} {sentence(' '.join(audit_lines(audit)))}"
    if slices := [table(one.headers, one.rows, one.numeric) for one in slice_tables(report)]:
        yield fold("The weakest slices", *slices)


def _failures(full: FullReport) -> Iterator[str]:
    shown, total = (
        full.ranked_results[: min(_MOST_FAILURES, len(full.report.failures))],
        len(full.report.failures),
    )
    rows = [
        [e.failure.case_id, excerpt(e.question, 100), e.failure.type, excerpt(e.reason(), 120)] for e in shown
    ]
    if rows:
        summary = ("" if len(rows) == total else f"The first {len(rows)} of ") + counted(total, "failure")
        yield fold(summary, table(["Case", "Input", "Type", "Reason"], rows))
