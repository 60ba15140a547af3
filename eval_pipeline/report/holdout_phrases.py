"""How the holdout reads, the same in every renderer. All of it is plain text."""

from eval_pipeline.records.values import counted
from eval_pipeline.report import comparison_phrases, phrases
from eval_pipeline.report.comparison import Comparison
from eval_pipeline.report.holdout import CarryOver
from eval_pipeline.report.report import Report
from eval_pipeline.stats.gaps import clearly_exceeds

LOST = "The gain did not carry over to the holdout"
_GAINS = {
    CarryOver.HOLDS: "The gain in {} holds on the holdout.",
    CarryOver.IN_PART: "The gain in {} holds on the holdout, but is clearly smaller there.",
    CarryOver.LOST: LOST + ", in {}: the fix may be fitted to the cases that were shown.",
    CarryOver.UNSEEN: LOST + ", in {}, though the holdout is too small to rule out chance.",
    CarryOver.UNCLEAR: "The holdout can neither confirm nor deny the gain in {}.",
}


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


def comparison_lines(c: Comparison) -> list[str]:
    """Empty without a holdout."""
    if (held := c.holdout) is None:
        return []
    if not held.paired:
        why = "`pin` keeps it only with --with-holdout."
        if held.no_longer_graded:
            why = f"{counted(held.no_longer_graded, 'case')} of it passed, and now have no grade."
        return [f"The holdout has no case that is graded in both runs. {why}"]
    changes = {name: held.modes[name] for name in [c.target] if name in held.modes and name}
    changes["pass_rate"] = held.metrics["pass_rate"]
    moved = "; ".join(comparison_phrases.sentence(name, change) for name, change in changes.items())
    counts = f"{held.fixed:,} fixed, {held.broken:,} broken"
    names = {gain: [name for name in held.gains if held.gains[name] is gain] for gain in held.gains.values()}
    return [
        f"Holdout, {held.paired:,} of {counted(held.cases, 'case')} paired, {counts}. {moved}.",
        *(
            f"{check} has not graded the holdout in both runs, so that is without it."
            for check in held.left_out_checks
        ),
        *(_GAINS[gain].format(" and ".join(of)) for gain, of in names.items()),
    ]
