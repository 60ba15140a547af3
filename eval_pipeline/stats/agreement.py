"""Agreement between two labellers, beyond chance."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.rates import wilson_bounds


def kappa(table: ArrayLike, level: float = 0.95) -> Estimate:
    """Cohen's kappa of a square table of counts: one labeller's classes down, the other's across.

    The interval is Wilson's on the share agreed, rescaled as kappa is. There is no value without cases,
    or when both labellers only ever gave one and the same class.
    """
    counts = np.asarray(table, dtype=float)
    n = float(counts.sum())
    by_chance = float(counts.sum(axis=0) @ counts.sum(axis=1)) / n**2 if n else 1.0
    if by_chance >= 1:
        return Estimate(None, None, None, "wilson_kappa")
    agreed = float(np.trace(counts)) / n
    value, low, high = (
        max(-1.0, (share - by_chance) / (1 - by_chance))
        for share in (agreed, *wilson_bounds(agreed, n, level))
    )
    return Estimate(value, low, high, "wilson_kappa")


def kappa_of_pairs(pairs: Iterable[tuple[str, str]]) -> Estimate:
    """`kappa`, from the class that each labeller gave to each case."""
    counts = Counter(pairs)
    classes = sorted({label for pair in counts for label in pair}) or [""]
    return kappa([[counts[a, b] for b in classes] for a in classes])
