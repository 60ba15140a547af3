"""How often the interval of a mode's corrected count holds the true count.

python -m eval_pipeline_tests.benchmarks.corrected_counts
"""

import math
from dataclasses import dataclass

import numpy as np

from eval_pipeline.stats.corrected_counts import JudgeQuality, JudgeRates, Stratum, undecided_having


@dataclass(frozen=True)
class Kind:
    """The failed results of a run, or the passed ones."""

    cases: int
    share: float
    """Of them, those with the mode."""
    catches: float
    false_alarms: float
    measured: tuple[int, int]
    """Cases with the mode and without it, however common it is."""
    read_since: float = 0
    """The share of those that the judge failed which people go on to decide."""


FAILED = Kind(100, 0.3, 0.9, 0.15, (15, 15))
WORLDS = {
    "The mode is only in failures": (FAILED, Kind(400, 0, 0.9, 0.02, (0, 15))),
    "It hides in 5% of passes, where the judge finds 60%": (FAILED, Kind(400, 0.05, 0.6, 0.02, (1, 15))),
    "Nobody read a pass": (FAILED, Kind(400, 0.05, 0.6, 0.02, (0, 0))),
    "The judge fails 10% of good passes": (FAILED, Kind(400, 0.02, 0.9, 0.1, (0, 15))),
    "The fewest decisions allowed": (Kind(30, 0.3, 0.9, 0.1, (5, 5)), Kind(70, 0.02, 0.9, 0.02, (0, 0))),
    "Many decisions": (Kind(1000, 0.3, 0.85, 0.1, (100, 100)), Kind(4000, 0.03, 0.7, 0.02, (10, 200))),
    "People then decide 80% of what the judge failed": (
        Kind(100, 0.3, 0.8, 0.15, (15, 15), 0.8),
        Kind(400, 0.05, 0.8, 0.02, (1, 15), 0.8),
    ),
}


def simulate(kinds, trials, seed=0):
    """Over the trials that have a correction: its coverage, and the medians of the true count, of the judge's
    own, of the corrected one and of the interval's width."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(trials):
        strata, true = [], 0
        for kind in kinds:
            having, (m1, m0) = rng.binomial(kind.cases, kind.share), kind.measured
            caught, alarms = rng.binomial([having, kind.cases - having], [kind.catches, kind.false_alarms])
            right, wrong = rng.binomial([caught, alarms], kind.read_since)
            hits = rng.binomial([m1, m0], [kind.catches, 1 - kind.false_alarms]).tolist()
            flagged, read = int(caught + alarms), int(right + wrong)
            strata.append(
                Stratum(JudgeRates(hits[0], m1, hits[1], m0), flagged - read, kind.cases - flagged, read)
            )
            true += having - right
        if sum((s.rates for s in strata), JudgeRates()).quality is JudgeQuality.BEATS_CHANCE:
            value, low, high = undecided_having(strata)
            covered = math.floor(low) <= true <= math.ceil(high)
            found.append((covered, true, sum(s.flagged for s in strata), value, high - low))
    return np.mean([one[0] for one in found]), *np.median(found, axis=0)[1:]


if __name__ == "__main__":
    for name, kinds in WORLDS.items():
        coverage, *medians = simulate(kinds, 2000)
        print(f"| {name} | {coverage:.1%} | {' | '.join(f'{n:.0f}' for n in medians)} |")
