"""The regression gates: whether a metric got worse, or more cases broke, than is tolerated."""

import re
from collections.abc import Mapping, Sequence

from eval_pipeline.grading.metrics.changes import Change, Verdict
from eval_pipeline.grading.metrics.gates import GateStatus
from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.records.values import counted
from eval_pipeline.report.comparison import BrokenGate, RegressionGate
from eval_pipeline.report.phrases import some


def gated_names(patterns: Sequence[str], known: Sequence[str]) -> list[str]:
    """The names that the patterns match, where only `*` is special. Raises `BadInput` if one matches none."""
    found, problems = [], []
    for pattern in patterns or ["pass_rate"]:
        wild = re.compile(".*".join(map(re.escape, re.split(r"\*+", pattern))), re.DOTALL)
        matches = [pattern] if pattern in known else [name for name in known if wild.fullmatch(name)]
        if not matches:
            problems.append(
                f'--metric: the runs share no metric or mode "{pattern}". {suggest(pattern, known)}'
            )
        found += matches
    if problems:
        raise BadInput(*problems)
    return list(dict.fromkeys(found))


def judge_regression(
    name: str, change: Change, margin: float, lacking: Sequence[str], judges: str, accounted: bool
) -> RegressionGate:
    """Fails if the verdict is `worse`, and the loss is over the margin. Such a loss that may be chance leaves
    the gate undecided, unless it is `accounted` for case by case.

    `lacking` tells of what the metric is without, and `judges` of those behind it.
    """
    if change.unit == "rate" and margin >= 1:
        raise BadInput(
            f"--margin: {name} is from 0 to 1, so {margin:g} tolerates anything. Write {margin / 100:g}."
        )
    status, reason = _outcome(change, margin, accounted)
    if lacking and status is not GateStatus.FAIL:
        status, reason = GateStatus.INCOMPLETE, "; ".join(lacking)
    return RegressionGate(name, status, margin, f"{reason}; {judges}" if judges else reason)


def judge_broken(
    limit: int,
    broken: Sequence[str],
    excused: dict[str, str],
    no_longer_graded: list[str],
    dropped: Mapping[str, str],
    paired: int,
) -> BrokenGate:
    """Fails if more than `limit` broken cases are not excused. What could hide more keeps it from passing."""
    left = [case for case in broken if case not in excused]
    reason = f"{counted(len(left), 'case')} broken" + f", and {len(excused):,} excused as flaky" * bool(
        excused
    )
    doubts = [f"{check} could not grade {run}" for check, run in dropped.items()]
    if no_longer_graded:
        cases = counted(len(no_longer_graded), "case")
        doubts.append(f"no grade now for {cases} that passed ({some(no_longer_graded)})")
    elif not paired:
        doubts.append("no case is graded in both runs")
    status = GateStatus.FAIL if len(left) > limit else GateStatus.INCOMPLETE if doubts else GateStatus.PASS
    return BrokenGate(limit, status, "; ".join([reason, *doubts]), left, excused)


def _outcome(change: Change, margin: float, accounted: bool) -> tuple[GateStatus, str]:
    if change.verdict is Verdict.WORSE and round(change.loss, 12) > margin:
        return GateStatus.FAIL, "worse by more than the margin" if margin else "worse"
    if change.only_a:
        return GateStatus.INCOMPLETE, f"the second run has no grade for {counted(change.only_a, 'case')}"
    if change.only_b > change.n:
        return GateStatus.INCOMPLETE, "the baseline has no grade for most of the cases"
    if not change.n:
        return GateStatus.NOT_APPLICABLE, "no paired case exercises it"
    if change.verdict is None:
        return GateStatus.INCOMPLETE, "no check counts this mode, and the runs were not reviewed alike"
    if change.low is None:
        return GateStatus.INCOMPLETE, "its change has no interval"
    if change.may_be_worse and not change.is_worse:
        return GateStatus.INCOMPLETE, "it may be worse, which ungraded cases or a judge's errors leave open"
    if round(change.loss, 12) > margin and not accounted:
        return (
            GateStatus.INCOMPLETE,
            "it moved the wrong way, which may be chance. `verify` asks the cases again",
        )
    reasons = {Verdict.WORSE: "worse, but within the margin", Verdict.UNCLEAR: "not shown to be worse"}
    return GateStatus.PASS, reasons.get(change.verdict, "better")
