"""How the holdout reads in a comparison, the same in every renderer. All of it is plain text."""

from eval_pipeline.records.values import counted
from eval_pipeline.report import comparison_phrases
from eval_pipeline.report.comparison import Comparison
from eval_pipeline.report.holdout import CarryOver

LOST = "The gain did not carry over to the holdout"
_GAINS = {
    CarryOver.HOLDS: "The gain in {} holds on the holdout.",
    CarryOver.IN_PART: "The gain in {} holds on the holdout, but is clearly smaller there.",
    CarryOver.LOST: LOST + ", in {}: the fix may be fitted to the cases that were shown.",
    CarryOver.UNSEEN: LOST + ", in {}, though the holdout is too small to rule out chance.",
    CarryOver.UNCLEAR: "The holdout can neither confirm nor deny the gain in {}.",
}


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
