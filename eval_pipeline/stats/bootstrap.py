"""Means and percentiles, with a bootstrap over cases."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from eval_pipeline.stats.critical import z_value
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.rates import wilson_bounds
from eval_pipeline.stats.resampling import Floats, Ints, bounds, number_cases, resampled_totals

_FEWEST_TO_RESAMPLE = 8
_FEWEST_FOR_AN_AMOUNT = 40
_FEWEST_UNUSUAL = 5
_MOST_STEPS = 300


def mean(values: ArrayLike, level: float = 0.95) -> Estimate:
    """Estimates the mean of an amount with no upper limit, such as steps.

    With few cases, or few that differ from the commonest value, a sample often lacks the large values that
    decide the mean. An interval would then hold it less than 90% of the time, so there is none.
    """
    given = np.asarray(values, dtype=float)
    _, times = np.unique(given[np.isfinite(given)], return_counts=True)
    estimate, n = resampled_mean(given, level), int(times.sum())
    is_backed = n >= _FEWEST_FOR_AN_AMOUNT and n - times.max() >= _FEWEST_UNUSUAL
    return estimate if is_backed else replace(estimate, low=None, high=None)


def resampled_mean(values: ArrayLike, level: float = 0.95) -> Estimate:
    """The mean of one value a case; NaN is not counted. The bounds lie among the values seen."""
    given = np.asarray(values, dtype=float)
    known = np.sort(given[np.isfinite(given)])
    n = len(known)
    if n < _FEWEST_TO_RESAMPLE:
        return Estimate(float(known.mean()) if n else None, None, None, "bootstrap")
    if known[0] == known[-1]:
        return Estimate(float(known[0]), float(known[0]), float(known[0]), "bootstrap")
    value = float(known.mean())
    off = (known - value) / (known[-1] - known[0])
    _, totals = resampled_totals(np.arange(n), np.zeros(n, dtype=np.int64), known - value, 1)
    low, high = bounds(value + totals[:, 0] / n, n, level, float((off**3).sum() / (off**2).sum() ** 1.5 / 6))
    low, high = max(low, float(known[0])), min(high, float(known[-1]))
    return Estimate(value, min(low, value), max(high, value), "bootstrap")


def mean_score(values: ArrayLike, level: float = 0.95) -> Estimate:
    """Like `mean`, at any size for scores from 0 to 1: it allows for a 0 or 1 that the sample lacks."""
    scores, plain = np.asarray(values, dtype=float), resampled_mean(values, level)
    if plain.value is None or scores.min() < 0 or scores.max() > 1:
        return mean(values, level)
    value, unseen = plain.value, wilson_bounds(0, len(scores), level)[1]
    low, high = (plain.low, plain.high) if plain.low is not None else wilson_bounds(value, len(scores), level)
    return Estimate(
        value, min(low, value * (1 - unseen)), max(high or 0, value + (1 - value) * unseen), "bootstrap"
    )


def percentile(values: ArrayLike, case_index: ArrayLike, q: float, level: float = 0.95) -> Estimate:
    """The q-th percentile (0 to 100, as numpy's) of one value a result; NaN is not counted.

    The bounds are values that were seen, so it has none until the extreme ones probably lie beyond it.
    """
    given = np.asarray(values, dtype=float)
    known = np.isfinite(given)
    given = given[known]
    if not len(given):
        return Estimate(None, None, None, "bootstrap")
    value = float(np.percentile(given, q))
    case, _ = number_cases(np.asarray(case_index)[known])
    cases = int(case.max()) + 1
    share = q / 100
    if max(share, 1 - share) ** cases > (1 - level) / 2:
        return Estimate(value, None, None, "bootstrap")
    steps, step = percentile_steps(given, cases, q)
    _, counts = resampled_totals(case, step, np.ones(len(given)), len(steps))
    low, high = bounds(percentile_of_counts(steps, counts, q), cases, level)
    # Near the ends a resample cannot show how far the percentile may lie, and the order statistics can.
    reach = z_value(level) * (share * (1 - share) / len(given)) ** 0.5
    ends = np.clip([share - reach, share + reach + 1 / len(given)], 0, 1)
    least, most = np.quantile(given, ends, method="inverted_cdf").tolist()
    low, high = max(min(low, least), float(given.min())), min(max(high, most), float(given.max()))
    return Estimate(value, min(low, value), max(high, value), "bootstrap")


def percentile_steps(values: Floats, cases: int, q: float) -> tuple[Floats, Ints]:
    """The values that a resample's percentile may take, thinned if many, and each value's step."""
    steps = np.unique(values)
    if len(steps) > _MOST_STEPS:
        share = q / 100
        reach = 6 * (share * (1 - share) / cases) ** 0.5 + 6 / cases
        shares = np.linspace(max(0, share - reach), min(1, share + reach), _MOST_STEPS)
        steps = np.unique(np.quantile(values, shares, method="nearest"))
    return steps, np.minimum(np.searchsorted(steps, values), len(steps) - 1)


def percentile_of_counts(steps: Floats, counts: Floats, q: float) -> Floats:
    """The q-th percentile of each row of counts at the steps."""
    running = counts.cumsum(axis=1)
    position = (running[:, -1:] - 1) * q / 100
    under = steps[(running > np.floor(position)).argmax(axis=1)]
    over = steps[(running > np.ceil(position)).argmax(axis=1)]
    return np.asarray(under + (over - under) * (position[:, 0] % 1))
