"""What a paired comparison of a given size can detect (Miller 2024)."""

import math
from statistics import NormalDist

from numpy.typing import ArrayLike

from eval_pipeline.stats.critical import z_value
from eval_pipeline.stats.paired import known_pairs


def cases_needed(difference: float, variance: float, power: float = 0.8, level: float = 0.95) -> int | None:
    """How many cases show a true `difference` with probability `power`; None for no difference.

    `variance` is that of one case's change between the runs.
    """
    if difference == 0:
        return None
    return math.ceil(_reach(power, level) ** 2 * variance / difference**2)


def detectable_difference(n: int, variance: float, power: float = 0.8, level: float = 0.95) -> float | None:
    """The smallest true difference that n cases show with probability `power`; None without cases."""
    return _reach(power, level) * math.sqrt(variance / n) if n else None


def paired_variance(a: ArrayLike, b: ArrayLike) -> float:
    """The variance of a case's change in a rate, with an imagined fix and break so that it is never 0."""
    before, after = known_pairs(a, b)
    changes, n = after - before, len(before) + 2
    return float(((changes**2).sum() + 2) / n - (changes.sum() / n) ** 2)


def _reach(power: float, level: float) -> float:
    return z_value(level) + NormalDist().inv_cdf(power)
