"""Proportions, with one try a case or several."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eval_pipeline.stats.critical import z_value
from eval_pipeline.stats.estimate import Estimate


def wilson_bounds(share: float, n: float, level: float = 0.95) -> tuple[float, float]:
    """Wilson's score interval for a share seen in n > 0 cases; n may be fractional."""
    pull = z_value(level) ** 2 / n
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return (0.0 if share == 0 else max(0.0, centre - half), 1.0 if share == 1 else min(1.0, centre + half))


def wilson(passed: float, n: float, level: float = 0.95) -> Estimate:
    """passed / n. With no cases the value is None, and the interval 0 to 1."""
    if not 0 <= passed <= n:
        raise ValueError(f"{passed} of {n} is not a proportion")
    if n == 0:
        return Estimate(None, 0.0, 1.0, "wilson")
    share = float(passed / n)
    return Estimate(share, *wilson_bounds(share, float(n), level), "wilson")


def rate(hits: ArrayLike, tries: ArrayLike, level: float = 0.95) -> Estimate:
    """The mean of the cases' own rates, with Wilson's interval on the effective number of cases.

    A case with no tries, or whose hits are NaN, is not counted. Hits may be fractional.
    """
    hit, tried = np.asarray(hits, dtype=float), np.asarray(tries, dtype=float)
    counted = (tried > 0) & ~np.isnan(hit)
    hit, tried = hit[counted], tried[counted]
    if np.all(tried == 1):
        return wilson(math.fsum(hit.tolist()), len(hit), level)
    shares = np.sort(hit / tried)
    share = float(shares.mean())
    return Estimate(
        share, *wilson_bounds(share, _effective_cases(shares, tried), level), "wilson_effective_n"
    )


def _effective_cases(shares: NDArray[np.float64], tries: NDArray[np.float64]) -> float:
    """How many independent tries would be as precise: between the number of cases and that of tries."""
    n, share = len(shares), float(shares.mean())
    if share in (0, 1):
        return n
    # Two imagined all-or-nothing cases keep a few cases that happen to agree from looking precise.
    spread = (float(((shares - share) ** 2).sum()) / (share * (1 - share)) + 2) / (n + 1)
    return n / min(1.0, max(spread, float(np.sort(1 / tries).mean())))


def pass_all(hits: ArrayLike, tries: ArrayLike, k: int) -> NDArray[np.float64]:
    """pass^k for each case: the chance that k of its tries all pass. NaN with fewer than k tries."""
    hit, tried = np.asarray(hits, dtype=float), np.asarray(tries, dtype=float)
    chance = np.ones(len(hit))
    for drawn in range(k):
        chance *= np.maximum(hit - drawn, 0) / np.maximum(tried - drawn, 1)
    return np.where(tried >= k, chance, np.nan)


def pass_any(hits: ArrayLike, tries: ArrayLike, k: int) -> NDArray[np.float64]:
    """pass@k for each case: the chance that one of k of its tries passes. NaN with fewer than k tries."""
    return 1 - pass_all(np.asarray(tries, dtype=float) - np.asarray(hits, dtype=float), tries, k)
