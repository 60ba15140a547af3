"""What a judge's audit says about a pass rate that rests on that judge, and about its change."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from eval_pipeline.grading.metrics.audit import FEWEST_TO_CORRECT, Audit, from_accuracy
from eval_pipeline.grading.metrics.changes import Change
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.stats.critical import z_value
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.paired import padded_bounds


@dataclass(frozen=True)
class JudgeError:
    """How much higher a rate would be if people had graded in the judge's place."""

    estimate: Estimate
    sampled: dict[str, float]
    """What each case of the audit's random sample says that it is. Empty if the audit is no sample."""


def judge_error(
    audit: Audit, decisive: dict[tuple[str, int], bool], cases: int, for_others: bool = False
) -> JudgeError | None:
    """`decisive` has the judge's verdict on each result that it alone decides. The rate is over `cases`.

    An error that is `for_others` than the cases that were sampled is uncertain even if all were read.
    """
    if audit.corrected is None or not decisive or not cases:
        return None
    if audit.sample:
        share = min(1.0, audit.judged / cases)
        sampled = {
            key[0]: share * (p.person - p.judge) * (key in decisive) for key, p in audit.sample.items()
        }
        errors = np.array(list(sampled.values()))
        mean = float(errors.mean())
        is_whole = audit.corrected.method != "prediction_powered" and not for_others
        low, high = (mean, mean) if is_whole else padded_bounds(errors, share, z_value(0.95) ** 2 / 2, 0.95)
        return JudgeError(Estimate(mean, low, high, "audit"), sampled)
    own, n = float(np.mean(list(decisive.values()))), len({case for case, _ in decisive})
    if (true := from_accuracy(own, n, audit.pairs)) is None:
        return None
    value, low, high = (n / cases * ((end or 0) - own) for end in (true.value, true.low, true.high))
    return JudgeError(Estimate(value, low, high, "audit"), {})


def corrected(metric: Metric, error: JudgeError) -> Metric:
    """The ungraded cases' bounds move with the graded cases' share of it."""

    def moved(rate: Estimate, share: float) -> Estimate:
        if rate.value is None:
            return rate
        by, down, up = (share * distance for distance in _distances(error.estimate))
        value, own_down, own_up = _distances(rate)
        value = float(np.clip(value + by, 0, 1))
        low, high = value - math.hypot(own_down, down), value + math.hypot(own_up, up)
        return Estimate(value, max(0.0, low), min(1.0, high), "audit")

    graded = metric.n / max(metric.n + metric.ungraded, 1)
    least, most = moved(metric.least, graded), moved(metric.most, graded)
    return replace(metric, estimate=moved(metric.estimate, 1), hits=None, least=least, most=most)


def failures_at(count: Metric, rate: Metric) -> Metric:
    """The number of failed cases that goes with a corrected pass rate."""

    def failed(passed: Estimate, cases: int) -> Estimate:
        value, low, high = (cases * (1 - (end or 0)) for end in (passed.value, passed.high, passed.low))
        return Estimate(value, low, high, "audit")

    every = rate.n + rate.ungraded
    least, most = failed(rate.most, every), failed(rate.least, every)
    return replace(count, estimate=failed(rate.estimate, rate.n), hits=None, least=least, most=most)


def corrected_change(change: Change, errors: Sequence[JudgeError]) -> Change:
    """Corrects a change for the judge's errors.

    With a sample of both runs, the change moves by how differently the judge errs on them.

    Otherwise the error rates of one audit serve both, and a verdict must hold with and without them.
    """
    if change.a is None or change.b is None or change.low is None or change.high is None:
        return change
    first, second = (error.sampled for error in errors)
    both = [case for case in first if case in second]
    if len(both) < FEWEST_TO_CORRECT:
        before, after = (error.estimate.value or 0.0 for error in errors)
    else:
        before, after = (float(np.mean([side[case] for case in both])) for side in (first, second))
    a, b = (float(np.clip(rate, 0, 1)) for rate in (change.a + before, change.b + after))
    moved = replace(change.shifted(b - a - (change.delta or 0)), a=a, b=b, method=f"{change.method}, audit")
    if len(both) < FEWEST_TO_CORRECT:
        return moved.spanning(change)
    if (apart := np.array([second[case] - first[case] for case in both])).any():
        low, high = padded_bounds(apart, 1.0, z_value(change.level) ** 2 / 4, change.level)
        _, down, up = _distances(Estimate(change.delta, change.low, change.high, ""))
        down, up = math.hypot(down, apart.mean() - low), math.hypot(up, high - apart.mean())
        moved = moved.spanning(replace(moved, low=b - a - down, high=b - a + up))
    return replace(moved, may_be_worse=moved.may_be_worse or (change.is_worse and b < a))


def _distances(estimate: Estimate) -> tuple[float, float, float]:
    """Returns the estimate's value, and how far its interval reaches down and up."""
    value = estimate.value or 0.0
    return value, value - (estimate.low or 0.0), (estimate.high or 0.0) - value
