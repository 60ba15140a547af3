"""Gathers what the HTML, Markdown and JUnit reports show beyond the terminal's."""

from collections.abc import Callable, Iterator

from eval_pipeline.grading.verdicts import case_verdicts
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.report.comparison import Comparison
from eval_pipeline.report.full_report import FullReport, RankedResult
from eval_pipeline.report.history import History
from eval_pipeline.report.report import Report
from eval_pipeline.triage.failures import Failure

_ADVISORY = "failed an advisory check"


def full_report(
    analysis: Analysis, report: Report, history: Callable[[], History], comparison: Comparison | None = None
) -> FullReport:
    place = {row.mode: index for index, row in enumerate(report.ranking.rows)}
    ordered = sorted(
        ranked_results(analysis),
        key=lambda e: (
            e.finding.type is None,
            min((place[mode] for mode in e.finding.modes), default=len(place)),
        ),
    )
    verdicts = case_verdicts(analysis.view.rows, analysis.grades, analysis.settings.run.must_pass)
    return FullReport(
        report,
        ordered,
        verdicts,
        analysis.view.traces,
        history,
        comparison,
    )


def ranked_results(analysis: Analysis) -> Iterator[RankedResult]:
    failures = {failure.key: failure for failure in analysis.failures + analysis.flagged}
    for n, finding in analysis.findings.items():
        failure = failures.get(finding.key) or Failure.of(
            analysis.view.rows[n], analysis.grades[n], _ADVISORY
        )
        yield RankedResult(failure, finding, analysis.differences.by_failure.get(finding.key, []))
