"""Reports and comparisons in a notebook or at a prompt: a short repr, and HTML in the page's own style."""

from eval_pipeline.records.values import excerpt, unwrapped
from eval_pipeline.report import comparison_phrases, comparison_tables, phrases, report_tables
from eval_pipeline.report.comparison import Comparison
from eval_pipeline.report.html import fragment
from eval_pipeline.report.report import Report
from eval_pipeline.report.report_tables import TextTable

_EXAMPLES = 5


def report_repr(report: Report) -> str:
    rate = report.metrics["pass_rate"]
    parts = [
        excerpt(phrases.run_title(report), 100),
        phrases.case_counts(report),
        f"pass_rate {phrases.number(rate.value, 'rate')} ({phrases.basis(rate)})",
        excerpt(report.headline.title, 140),
    ]
    return f"<Report of {'. '.join(parts)}>"


def comparison_repr(comparison: Comparison) -> str:
    runs = excerpt(f"{comparison.b.name} against {comparison.a.name}", 100)
    moved = f"{len(comparison.fixed):,} fixed, {len(comparison.broken):,} broken"
    if preferred := comparison_phrases.preferred(comparison):
        moved += f". {excerpt(preferred.headline, 200)}"
    return f"<Comparison of {runs}. {excerpt(comparison_phrases.headline(comparison), 200)}. {moved}>"


def report_fragment(report: Report) -> str:
    ranking = report.ranking
    gates = [[g.status, g.gate, phrases.gate_value(g, report)] for g in report.gates]
    tables = [
        _examples(report),
        *report_tables.evidence_tables(ranking, report.evidence),
        *([report_tables.errors_table(report)] if report.errors else []),
        TextTable("Gates", ["Status", "Gate", "Value"], gates),
        report_tables.metrics_table(report),
        *([report_tables.holdout_table(report)] if report.holdout else []),
        *report_tables.slice_tables(report),
    ]
    stops = [phrases.stop_line(purpose, stop) for purpose, stop in report.stopped.items()]
    return fragment(
        "notebook_report.html",
        report=report,
        ranking=report_tables.ranking_table(ranking, report.evidence),
        sections=tables,
        alerts=[*filter(None, [report.headline.warning]), *stops],
        warnings=[warning for warning in report.warnings if warning != report.headline.warning],
    )


def comparison_fragment(comparison: Comparison) -> str:
    tables = [
        (
            TextTable(
                "",
                [table.title, "Before", "After", "Change", "Interval", "Verdict"],
                [[name, *comparison_phrases.cells(name, change)] for name, change in table.main[:20]],
                [1, 2, 3],
                len(table.main[20:]) + len(table.others),
            ),
            table.note,
        )
        for table in comparison_tables.change_tables(comparison)
        if table.main
    ]
    return fragment("notebook_comparison.html", c=comparison, sections=tables)


def _examples(report: Report) -> TextTable:
    """Failures of the top mode, or else the first ones."""
    top = phrases.top_mode(report.ranking, report.headline)
    cases = set(top.cases) if top else None
    failures = [failure for failure in report.failures if cases is None or failure.case_id in cases]
    rows = [
        [
            f.case_id,
            excerpt(unwrapped(f.inputs), 120),
            excerpt(f.output, 120),
            "; ".join(f.reasons.values()) or f.type,
        ]
        for f in failures[:_EXAMPLES]
    ]
    title = f"Failures of {top.mode}" if top else "Failures"
    return TextTable(
        title, ["Case", "Input", "Output", "Why it failed"], rows, more=len(failures[_EXAMPLES:])
    )
