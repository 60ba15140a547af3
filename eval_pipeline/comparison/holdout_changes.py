"""Whether a gain on the cases that were shown carried over to the holdout.

It holds if the holdout is better too, and holds in part if that is clearly by less. It did not carry over if
the holdout is not better and clearly gained less. It is not seen if the holdout gained nothing but is too
small to rule out chance, and is otherwise unclear. Clearly less means that Newcombe's interval for the
difference of the two gains excludes zero.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import TypeVar

from eval_pipeline.grading.metrics.changes import Change, Verdict
from eval_pipeline.grading.metrics.gates import GateStatus
from eval_pipeline.report.comparison import BrokenGate, Comparison, RegressionGate
from eval_pipeline.report.holdout import HELD_OUT, CarryOver, HoldoutChange
from eval_pipeline.stats.estimate import Estimate, clearly_exceeds

_Gate = TypeVar("_Gate", RegressionGate, BrokenGate)


def with_holdout(shown: Comparison, held: Comparison, together: Comparison) -> Comparison:
    """The first, with the numbers of the holdout's comparison and the gates of that of all the cases."""
    modes = {name: mode.change for name, mode in held.modes.items() if mode.basis == "check"}
    pairs = {
        name: (shown.modes[name].change, modes[name]) for name in [shown.target] if name and name in modes
    }
    pairs["pass_rate"] = shown.metrics["pass_rate"], held.metrics["pass_rate"]
    left_out = [check for check in held.left_out_checks if check not in shown.left_out_checks]
    summary = HoldoutChange(
        cases=held.total,
        paired=held.paired,
        fixed=len(held.fixed),
        broken=len(held.broken),
        worsened=len(held.worsened),
        no_longer_graded=len(held.no_longer_graded),
        metrics=held.metrics,
        modes=modes,
        gains={
            name: CarryOver.UNCLEAR if left_out else _carry_over(*pair)
            for name, pair in pairs.items()
            if pair[0].verdict is Verdict.BETTER
        },
        left_out_checks=left_out,
    )
    gates, broken = together.gates, together.broken_gate
    if not held.paired:
        gates, broken = [_without_holdout(gate) for gate in gates], broken and _without_holdout(broken)
    for gain, status in ((CarryOver.LOST, GateStatus.FAIL), (CarryOver.UNSEEN, GateStatus.INCOMPLETE)):
        if names := [name for name in summary.gains if summary.gains[name] is gain]:
            why = f"the gain in {' and '.join(names)} did not carry over"
            gates = [*gates, RegressionGate("holdout", status, 0.0, why)]
    return replace(shown, holdout=summary, gates=gates, broken_gate=broken)


def _without_holdout(gate: _Gate) -> _Gate:
    """The gates are on all the cases, so none passes on the shown ones alone."""
    if gate.status is not GateStatus.PASS:
        return gate
    return replace(gate, status=GateStatus.INCOMPLETE, reason="the holdout was not compared")


def anonymous(case_ids: list[str], holdout: Collection[str]) -> dict[str, str]:
    """What to call each of these cases. A held-out one gets a number that means nothing elsewhere."""
    held = [case_id for case_id in case_ids if case_id in holdout]
    return {case_id: case_id for case_id in case_ids} | {
        one: f"{HELD_OUT}{n}" for n, one in enumerate(held, 1)
    }


def _carry_over(shown: Change, held: Change) -> CarryOver:
    if held.delta is None:
        return CarryOver.UNCLEAR
    smaller = clearly_exceeds(_gain(shown), _gain(held))
    if held.verdict is Verdict.BETTER:
        return CarryOver.IN_PART if smaller else CarryOver.HOLDS
    if held.b == (1 if held.higher_is_better else 0):
        # It had less to fix than the others, and none of that is left.
        return CarryOver.UNCLEAR
    if smaller:
        return CarryOver.LOST
    return CarryOver.UNSEEN if (_gain(held).value or 0) <= 0 else CarryOver.UNCLEAR


def _gain(change: Change) -> Estimate:
    """Returns the change per case, signed so that positive is better."""
    scale = (1 if change.higher_is_better else -1) / (change.n if change.unit == "count" else 1)
    value, *ends = (None if n is None else n * scale for n in (change.delta, change.low, change.high))
    low, high = ends if change.higher_is_better else ends[::-1]
    return Estimate(value, low, high, change.method)
