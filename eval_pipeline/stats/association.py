"""Whether the cases that meet a condition fail more often than chance allows.

The tests are one-sided, and return the logarithm of the p-value, which cannot underflow. A count within 1.5
standard deviations of what chance gives has p = 1, without being worked out.
"""

from collections.abc import Sequence

import numpy as np

from eval_pipeline.stats.resampling import Floats, Ints

_FEWEST_DEVIATIONS = 1.5


def excess_within(hits: int, having: int, failed: int, cases: int) -> float:
    """Fisher's exact test: `having` of the `cases` meet the condition, and `hits` of those failed."""
    mean = having * failed / cases
    if (hits - mean) * cases <= _FEWEST_DEVIATIONS * (mean * (cases - failed) * (cases - having)) ** 0.5:
        return 0.0
    counts = np.arange(hits, min(having, failed) + 1)
    ways = _log_choose(failed, counts) + _log_choose(cases - failed, having - counts)
    return _log_tail(ways - _log_choose(cases, having))


def excess_across(hits: Ints, having: Ints, failed: Ints, cases: Ints) -> float:
    """Tests several classes at once, each with its own rate of failure.

    The total is a sum of independent trials, so the binomial with its mean has the heavier tail
    (Hoeffding 1956), and the p-value errs on the safe side.
    """
    least = int(np.maximum(having + failed - cases, 0).sum())
    total, trials = int(hits.sum()) - least, int(np.minimum(having, failed).sum()) - least
    mean = float((having * failed / cases.clip(1)).sum()) - least
    if mean <= 0 or total < mean + 1:
        return 0.0
    return excess_of_share(total, trials, mean / trials)


def excess_of_share(hits: int, trials: int, share: float) -> float:
    """The binomial test: `hits` of the `trials` went a way that has this chance."""
    if hits - trials * share <= _FEWEST_DEVIATIONS * (trials * share * (1 - share)) ** 0.5:
        return 0.0
    from scipy.special import xlog1py, xlogy

    counts = np.arange(hits, trials + 1)
    return _log_tail(_log_choose(trials, counts) + xlogy(counts, share) + xlog1py(trials - counts, -share))


def discovery_threshold(log_ps: Sequence[float], rate: float = 0.05) -> float:
    """The logarithm of the p-value up to which tests count as discoveries (Benjamini and Hochberg 1995)."""
    limits = np.log(rate * np.arange(1, len(log_ps) + 1) / max(len(log_ps), 1))
    return float(limits[np.sort(log_ps) <= limits].max(initial=-np.inf))


def _log_choose(n: int, k: Ints | int) -> Floats:
    """`scipy.stats` has these distributions, but takes longer to import than a report takes to compute."""
    from scipy.special import gammaln

    return np.asarray(gammaln(n + 1) - (gammaln(k + 1) + gammaln(n - k + 1)))


def _log_tail(log_chances: Floats) -> float:
    return min(0.0, float(np.logaddexp.reduce(log_chances)))
