"""The difference between two runs on the same cases, from one value a case."""

import math

import numpy as np
from numpy.typing import ArrayLike

from eval_pipeline.stats.critical import t_value, z_value
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.rates import wilson_bounds
from eval_pipeline.stats.resampling import Floats

_FEW_CHANGES = 8


def newcombe(both: int, first_only: int, second_only: int, neither: int, level: float = 0.95) -> Estimate:
    """First minus second, with Newcombe's (1998) paired score interval, method 10."""
    n = both + first_only + second_only + neither
    if n == 0:
        return Estimate(None, -1.0, 1.0, "newcombe")
    first, second = (both + first_only) / n, (both + second_only) / n
    first_low, first_high = wilson_bounds(first, n, level)
    second_low, second_high = wilson_bounds(second, n, level)
    cross: float = both * neither - first_only * second_only
    if cross > 0:
        cross = max(cross - n / 2, 0)
    scale = n**2 * math.sqrt(first * (1 - first) * second * (1 - second))
    phi = cross / scale if scale else 0.0

    def joined(one: float, other: float) -> float:
        return math.sqrt(max(0.0, one**2 - 2 * phi * one * other + other**2))

    value = (first_only - second_only) / n
    low = value - joined(first - first_low, second_high - second)
    high = value + joined(first_high - first, second - second_low)
    return Estimate(value, max(-1.0, low), min(1.0, high), "newcombe")


def paired_rate(a: ArrayLike, b: ArrayLike, level: float = 0.95) -> Estimate:
    """b minus a, for each case's share of passes (0 to 1). A case with NaN on either side is left out."""
    before, after = known_pairs(a, b)
    changes = np.sort(after - before)
    changed, n = int(np.count_nonzero(changes)), len(changes)
    if not n:
        return newcombe(0, 0, 0, 0, level)

    def padded(weight: float) -> Estimate:
        low, high = padded_bounds(changes, 1.0, weight * z_value(level) ** 2, level)
        return Estimate(float(after.mean() - before.mean()), max(-1.0, low), min(1.0, high), "paired_t")

    if np.any((before % 1 != 0) | (after % 1 != 0)):
        return held_open(padded(1 / 4), changed, level)
    neither, a_only, b_only, both = np.bincount((before + 2 * after).astype(int), minlength=4).tolist()
    score = held_open(newcombe(both, b_only, a_only, neither, level), changed, level)
    # Newcombe's interval is too narrow where most cases change (it covers as little as 84%), and where few
    # do. With less padding it covers under 93% on 8 cases, and with more, 5 fixed of 5 would prove nothing.
    if changed > n / 2:
        return _spanning(score, padded(0.325))
    return _spanning(score, padded(1 / 4), keep_verdict=True) if changed < _FEW_CHANGES else score


def _spanning(estimate: Estimate, other: Estimate, keep_verdict: bool = False) -> Estimate:
    """Returns the estimate with an interval that holds the other's too.

    With `keep_verdict`, an end that is the nearer one to 0 stays where it is.
    """
    low, high = estimate.low or 0.0, estimate.high or 0.0
    return Estimate(
        estimate.value,
        low if keep_verdict and low > 0 else min(low, other.low or 0.0),
        high if keep_verdict and high < 0 else max(high, other.high or 0.0),
        estimate.method,
    )


def paired_mean(a: ArrayLike, b: ArrayLike, level: float = 0.95) -> Estimate:
    """b minus a, for an amount such as steps or cost. The bounds are None with fewer than 5 cases."""
    before, after = known_pairs(a, b)
    changes = np.sort(after - before)
    if len(changes) < 5:
        return Estimate(float(changes.mean()) if len(changes) else None, None, None, "paired_t")
    changed = int(np.count_nonzero(changes))
    typical = float(np.abs(changes).sum()) / max(changed, 1)
    low, high = padded_bounds(changes, typical, z_value(level) ** 2 / 4, level)
    return held_open(Estimate(float(changes.mean()), low, high, "paired_t"), changed, level)


def known_pairs(a: ArrayLike, b: ArrayLike) -> tuple[Floats, Floats]:
    """The cases that have a value on both sides, in an order that depends only on the values."""
    before, after = np.asarray(a, dtype=float), np.asarray(b, dtype=float)
    known = np.isfinite(before) & np.isfinite(after)
    order = np.lexsort((before[known], after[known]))
    return before[known][order], after[known][order]


def padded_bounds(changes: Floats, size: float, weight: float, level: float) -> tuple[float, float]:
    """A t interval for the mean, after adding `weight` imagined changes of +size and as many of -size.

    This extends Bonett and Price's (2012) adjustment to fractions. Without it, a few cases that happen
    to agree would give an interval of no width.
    """
    n = len(changes) + 2 * weight
    centre = float(changes.sum()) / n
    variance = (float(((changes - centre) ** 2).sum()) + 2 * weight * (size**2 + centre**2)) / n
    half = t_value(level, len(changes) + 1) * math.sqrt(variance / n)
    value = float(changes.mean())
    return min(value, centre - half), max(value, centre + half)


def held_open(estimate: Estimate, changed: int, level: float) -> Estimate:
    """The estimate, stretched to 0 if so few cases changed that they could all go one way by chance."""
    if estimate.low is None or estimate.high is None or 0.5**changed <= 1 - level:
        return estimate
    return Estimate(estimate.value, min(estimate.low, 0.0), max(estimate.high, 0.0), estimate.method)
