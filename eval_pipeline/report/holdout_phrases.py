"""How the holdout reads in a report, the same in every renderer. All of it is plain text."""

from eval_pipeline.records.values import counted
from eval_pipeline.report import phrases
from eval_pipeline.report.report import Report
from eval_pipeline.stats.gaps import clearly_exceeds


def report_lines(report: Report) -> list[str]:
    """Empty without a holdout."""
    if (held := report.holdout) is None:
        return []
    rate, shown = held.metrics["pass_rate"], report.metrics["pass_rate"]
    details = "; ".join(filter(None, [phrases.interval(rate), phrases.basis(rate)]))
    value = f"pass_rate {phrases.number(rate.value, 'rate')} ({details})" if rate.n else "none is graded"
    used = "1 system" if held.systems == 1 else f"{held.systems:,} different systems"
    lines = [
        f"Holdout, {counted(held.cases, 'case')}: {value}. It has been used on {used}.",
        f"The gates are on all {report.cases.total:,} cases, and all else is of the other "
        f"{report.cases.total - held.cases:,}.",
    ]
    if clearly_exceeds(shown.least, rate.most):
        lines.append("It passes clearly less often than the others: the system may be fitted to those.")
    return lines
