"""The tables of a report, the same in every renderer. All of it is plain text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from eval_pipeline.grading.checks.field_values import Fault
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.report.metric_choice import main_metrics, weakest_first
from eval_pipeline.report.phrases import basis, cases_of, interval, number, some
from eval_pipeline.report.report import Report
from eval_pipeline.triage.confusions import ConfusionGroup
from eval_pipeline.triage.evidence import Evidence
from eval_pipeline.triage.modes import UNCLASSIFIED
from eval_pipeline.triage.ranking import Ranking
from eval_pipeline.triage.references import DifferenceGroup
from eval_pipeline.triage.retrieval_split import RetrievalGroup

MOST_ROWS = 10
MOST_FIELDS = 30
_MOST_GROUPS = 6


@dataclass(frozen=True)
class TextTable:
    title: str
    headers: list[str]
    rows: list[list[str]]
    numeric: list[int] = field(default_factory=list)
    """The columns that are aligned right."""
    more: int = 0
    """Rows that were left out."""


def ranking_table(ranking: Ranking, evidence: Evidence, most: int = MOST_ROWS) -> TextTable:
    shown = [row for n, row in enumerate(ranking.rows) if n < most or row.mode == UNCLASSIFIED]
    more, known = len(ranking.rows) - len(shown), details(evidence)
    if not ranking.by_type:
        headers = ["Mode", "Cases", "Confirmed", "Harm", "Priority", "Such as"]
        rows = [
            [
                r.mode,
                cases_of(r),
                f"{r.confirmed:,}",
                f"{r.harm:g}",
                f"{r.priority:,g}",
                ", ".join(r.cases[:2]),
            ]
            for r in shown
        ]
        return TextTable("", headers, rows, [1, 2, 3, 4], more)
    rows = [[r.mode, cases_of(r), ", ".join(r.cases[:2]), known.get(r.mode, "")] for r in shown]
    width = 4 if any(row[3] for row in rows) else 3
    headers = ["What went wrong", "Cases", "Such as", "In detail"]
    return TextTable("", headers[:width], [row[:width] for row in rows], [1], more)


def evidence_tables(ranking: Ranking | None, evidence: Evidence) -> list[TextTable]:
    """The evidence that the ranking's own rows do not show already."""
    ranked = {row.mode for row in ranking.rows} if ranking and ranking.by_type else set()
    known = details(evidence)

    def table(title: str, headers: list[str], rows: list[list[str]], numeric: list[int]) -> TextTable:
        return TextTable(title, headers, rows[:_MOST_GROUPS], numeric, max(0, len(rows) - _MOST_GROUPS))

    def groups(
        title: str, header: str, found: Sequence[DifferenceGroup | ConfusionGroup | RetrievalGroup]
    ) -> TextTable:
        rows = [[g.name, f"{len(g.cases):,}", known[g.name]] for g in found if g.name not in ranked]
        return table(title, [header, "Cases", "In detail"], rows, [1])

    unexplained = ranking.unexplained_groups if ranking and not ranking.by_type else {}
    patterns = [
        [
            p.name,
            f"{p.failed:,} of {p.cases:,}",
            number(p.rate, "rate"),
            number(p.rate_elsewhere, "rate"),
            p.when,
        ]
        for p in evidence.patterns
    ]
    tables = [
        table(
            "The unexplained failures",
            ["Group of evidence", "Cases", "Such as"],
            [[name, f"{len(ids):,}", ", ".join(ids[:3])] for name, ids in unexplained.items()],
            [1],
        ),
        groups("Wrong answers, by retrieval", "Group", evidence.retrieval.groups),
        fields_table(evidence),
        groups("How the failures' calls differ", "First difference", evidence.differences),
        groups("Classes that are confused", "Group", evidence.confusions),
        table(
            "Where it fails", ["Pattern", "Failing", "Rate", "Elsewhere", "Expression"], patterns, [1, 2, 3]
        ),
    ]
    return [table for table in tables if table.rows]


def fields_table(evidence: Evidence) -> TextTable:
    several = len({one.check for one in evidence.fields}) > 1
    rows = [
        [f"{one.check}: " * several + one.field, *cells(one.right), *(f"{n:,}" for n in one.cases.values())]
        for one in evidence.fields
    ]
    headers = ["Field", "Right", "95% interval", "Over", *(fault.capitalize() for fault in Fault)]
    return TextTable(
        "Fields that go wrong", headers, rows[:MOST_FIELDS], [1, 4, 5, 6], len(rows[MOST_FIELDS:])
    )


def errors_table(report: Report) -> TextTable:
    rows = [[f"{len(e.cases):,}", excerpt(e.cause, 200), some(e.cases, 3)] for e in report.errors]
    title = f"{counted(report.cases.errored, 'case')} errored, which is no wrong answer. Run again to retry."
    return TextTable(title, ["Cases", "Cause", "Such as"], rows[:MOST_ROWS], [0], len(rows[MOST_ROWS:]))


def holdout_table(report: Report) -> TextTable:
    """The main metrics of a report that has a holdout, on that."""
    held = report.holdout.metrics if report.holdout else {}
    found = metrics_table(report, {name: held[name] for name in main_metrics(report) if name in held})
    return replace(found, title="Metrics on the holdout")


def metrics_table(report: Report, metrics: dict[str, Metric] | None = None) -> TextTable:
    """By default of the main metrics."""
    rows = [
        [f"{name} ({report.titles[name]})" if name in report.titles else name, *cells(m), m.graded_by]
        for name, m in (metrics or main_metrics(report)).items()
    ]
    return TextTable("Metrics", ["Metric", "Value", "95% interval", "Over", "By"], rows, [1])


def slice_tables(report: Report) -> Iterator[TextTable]:
    for name, values in report.slices.items():
        rows = [[value, *cells(values[value]["pass_rate"])] for value in weakest_first(values, "pass_rate")]
        headers = [name, "pass_rate", "95% interval", "Over"]
        yield TextTable(f"pass_rate by {name}", headers, rows[:MOST_ROWS], [1], len(rows[MOST_ROWS:]))


def cells(metric: Metric) -> list[str]:
    return [number(metric.value, metric.unit), interval(metric), basis(metric)]


def details(evidence: Evidence) -> dict[str, str]:
    """A few words on each group of evidence, by its name."""
    found = {}
    for group in evidence.differences:
        parts = [counted(group.results, "result")]
        if group.arguments:
            parts.append("in " + some([f"{name} ({n})" for name, n in group.arguments.items()], 3))
        if group.passed:
            parts.append(f"also in {group.passed:,} that passed")
        found[group.name] = "; ".join(parts)
    for classes in evidence.confusions:
        pair, n = next(iter(classes.pairs.items()))
        found[classes.name] = f"most often {pair} ({n:,})" if len(classes.pairs) > 1 else ""
    for answers in evidence.retrieval.groups:
        found[answers.name] = f"against {counted(answers.passed, 'right answer')}"
    return found
