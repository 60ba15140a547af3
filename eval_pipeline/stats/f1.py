"""F1 for each class, and their unweighted mean."""

import numpy as np
from numpy.typing import ArrayLike

from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.rates import wilson_bounds
from eval_pipeline.stats.resampling import Floats, Ints, bounds, number_cases, ratio, resampled_totals

_FEW = 5


def f1_scores(
    expected: ArrayLike, got: ArrayLike, case_index: ArrayLike, n_classes: int, level: float = 0.95
) -> tuple[list[Estimate], Estimate]:
    """Returns each class's F1, and the macro F1 over the classes that occur. A class that does not has no
    value.

    The arrays have one entry a result, and `got` is -1 for an answer outside the classes. Each case weighs 1,
    however many repeats it has.
    """
    nothing = Estimate(None, 0.0, 1.0, "bootstrap")
    case, weight = number_cases(case_index)
    if not len(case):
        return [nothing] * n_classes, nothing
    cases = int(case.max()) + 1
    result, column = f1_entries(expected, got, n_classes)
    totals, resampled = resampled_totals(case[result], column, weight[result], 2 * n_classes)
    values, draws = f1_of_totals(totals), f1_of_totals(resampled)

    scores = [nothing] * n_classes
    present = np.flatnonzero(~np.isnan(values))
    unseen = np.zeros(2)
    for index in present:
        value, hits, misses = float(values[index]), totals[index], totals[n_classes + index]
        low, high = _around(value, draws[:, index], cases, level)
        if min(hits, misses) < _FEW:
            # Resampling cannot show errors that the sample lacks. F1 is 2J / (1 + J) for the proportion
            # J = hits / (hits + misses), so Wilson's interval carries over.
            least, most = (
                2 * j / (1 + j) for j in wilson_bounds(float(hits / (hits + misses)), hits + misses, level)
            )
            before = np.array([value - low, high - value])
            low, high = float(min(low, least)), float(max(high, most))
            unseen += np.array([value - low, high - value]) ** 2 - before**2
        scores[index] = Estimate(value, low, high, "bootstrap")

    macro = float(values[present].mean())
    if cases < 2 * len(present):
        # With so few cases a class it is biased low, by more than an interval can allow for.
        return scores, Estimate(macro, None, None, "bootstrap")
    macros = np.nanmean(draws, axis=1)
    # With few cases a class, a sample's macro F1 falls short of the true one, as a resample's falls short
    # of the sample's. The interval leaves room for that shift as well as for the spread.
    shift = float(macro - macros.mean())
    low, high = _around(macro, macros + shift, cases, level)
    low, high = low + min(2 * shift, 0), high + max(2 * shift, 0)
    # An error counts against two classes, hence the 2.
    down, up = np.sqrt(np.array([macro - low, high - macro]) ** 2 + 2 * unseen / len(present) ** 2)
    return scores, Estimate(macro, max(0.0, float(macro - down)), min(1.0, float(macro + up)), "bootstrap")


def f1_entries(expected: ArrayLike, got: ArrayLike, n_classes: int) -> tuple[Ints, Ints]:
    """Which result counts in which column: each class's hits, then each class's misses of either kind."""
    wanted, given = np.asarray(expected, dtype=np.int64), np.asarray(got, dtype=np.int64)
    wrong = wanted != given
    other = np.flatnonzero(wrong & (given >= 0))
    return (
        np.concatenate([np.arange(len(wanted)), other]),
        np.concatenate([wanted + wrong * n_classes, given[other] + n_classes]),
    )


def f1_of_totals(totals: Floats) -> Floats:
    """Returns each class's F1 from totals laid out by `f1_entries`; NaN for a class that does not occur."""
    hits, misses = np.split(totals, 2, axis=-1)
    return ratio(2 * hits, 2 * hits + misses)


def _around(value: float, draws: Floats, cases: int, level: float) -> tuple[float, float]:
    if cases < 2:
        return value, value
    low, high = bounds(draws, cases, level)
    return max(0.0, min(low, value)), min(1.0, max(high, value))
