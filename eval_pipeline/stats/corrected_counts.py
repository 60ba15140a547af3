"""How many cases really have a mode, from a judge that looks for it and people's decisions on some.

If the judge fails k of n undecided cases, then (k - n*f) / (t - f) have the mode, where t is its true-fail
rate and f is one minus its true-pass rate.

Failed and passed results are corrected apart, as two strata.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from eval_pipeline.stats.critical import z_value
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.rates import wilson, wilson_bounds

FEWEST_MEASURED = 5
"""The fewest cases of each kind that a rate is measured on."""
NEAR_CHANCE = 1.2
"""The most that the true-pass and true-fail rates of a judge near chance sum to. Chance gives 1."""


class JudgeQuality(StrEnum):
    BEATS_CHANCE = "better than chance"
    NEAR_CHANCE = "near chance"
    UNCLEAR = "unclear"


@dataclass(frozen=True, slots=True)
class JudgeRates:
    """Counts of cases that both people and the judge decided."""

    caught: int = 0
    having: int = 0
    """People gave these the mode, and the judge failed `caught` of them."""
    cleared: int = 0
    lacking: int = 0
    """People did not give these the mode, and the judge passed `cleared` of them."""

    def __add__(self, other: "JudgeRates") -> "JudgeRates":
        return JudgeRates(
            self.caught + other.caught,
            self.having + other.having,
            self.cleared + other.cleared,
            self.lacking + other.lacking,
        )

    @property
    def true_fail(self) -> Estimate:
        return wilson(self.caught, self.having)

    @property
    def true_pass(self) -> Estimate:
        return wilson(self.cleared, self.lacking)

    @property
    def quality(self) -> JudgeQuality:
        """Rates the judge.

        It beats chance if Newcombe's interval for the sum of its two rates lies above 1.
        """
        if min(self.having, self.lacking) < FEWEST_MEASURED:
            return JudgeQuality.UNCLEAR
        fail, passing = _Rate.of(self.caught, self.having), _Rate.of(self.cleared, self.lacking)
        if round(both := fail.value + passing.value, 9) <= NEAR_CHANCE:
            return JudgeQuality.NEAR_CHANCE
        is_shown = both - math.hypot(fail.down, passing.down) > 1
        return JudgeQuality.BEATS_CHANCE if is_shown else JudgeQuality.UNCLEAR


@dataclass(frozen=True, slots=True)
class Stratum:
    """Cases on which the judge errs alike, such as those that failed a check."""

    rates: JudgeRates
    """The judge's rates, as measured on cases of this kind."""
    flagged: int
    unflagged: int
    """Undecided cases, which the judge failed and passed."""
    flagged_since: int = 0
    unflagged_since: int = 0
    """Cases that people have decided since they could see its verdict, and so may have picked by it."""


def undecided_having(strata: Sequence[Stratum]) -> tuple[float, float, float]:
    """How many of the undecided cases have the mode, with a 95% interval.

    A rate that too few of a stratum's own cases measure is that of all strata, and is then taken to be no
    surer than so few cases would make it.
    """
    pooled = sum((stratum.rates for stratum in strata), JudgeRates())
    counts = [_of_stratum(stratum, pooled) for stratum in strata if stratum.flagged or stratum.unflagged]
    value = sum(own for own, _, _ in counts)
    down = math.hypot(*(own - low for own, low, _ in counts))
    return value, value - down, value + math.hypot(*(high - own for own, _, high in counts))


@dataclass(frozen=True, slots=True)
class _Rate:
    value: float
    down: float
    up: float
    """How far its interval reaches."""

    @classmethod
    def of(cls, hits: float, n: int) -> "_Rate":
        low, high = wilson_bounds(share := hits / n, n)
        return cls(share, share - low, high - share)

    @classmethod
    def own_or_pooled(cls, hits: int, n: int, all_hits: int, all_n: int) -> "_Rate":
        if n >= FEWEST_MEASURED:
            return cls.of(hits, n)
        return cls.of(FEWEST_MEASURED * all_hits / all_n, FEWEST_MEASURED)

    @property
    def variance(self) -> float:
        """The variance of one verdict, at the middle of the interval, since no measured rate is surely 0
        or 1."""
        middle = self.value + (self.up - self.down) / 2
        return middle * (1 - middle)


def _of_stratum(stratum: Stratum, pooled: JudgeRates) -> tuple[float, float, float]:
    own, undecided = stratum.rates, stratum.flagged + stratum.unflagged
    catch = _Rate.own_or_pooled(own.caught, own.having, pooled.caught, pooled.having)
    alarm = _Rate.own_or_pooled(
        own.lacking - own.cleared, own.lacking, pooled.lacking - pooled.cleared, pooled.lacking
    )
    if catch.value <= alarm.value:
        return stratum.flagged, 0, undecided
    flagged, unflagged = stratum.flagged + stratum.flagged_since, stratum.unflagged + stratum.unflagged_since
    n = flagged + unflagged
    # Rogan and Gladen's correction. No count gives fewer flags than the false alarms, or more than all.
    possible = min(max(flagged, n * alarm.value), n * catch.value)
    value = (possible - n * alarm.value) / (catch.value - alarm.value)
    low, high = _counts_that_fit(possible, n, catch, alarm)
    if flagged < possible:
        high = min(high, _counts_that_fit(flagged, n, catch, _Rate(0, 0, 0))[1])
    if undecided < n:
        # Picking by verdict leaves the rest untypical, so the count over all is shared out by verdict.
        left = stratum.flagged / max(flagged, 1), stratum.unflagged / max(unflagged, 1)
        rates = catch.value, catch.value - catch.down, catch.value + catch.up
        shares = [rate * left[0] + (1 - rate) * left[1] for rate in rates]
        value, low, high = value * shares[0], low * min(shares), high * max(shares)
        luck = z_value(0.95) * math.sqrt(high * (1 - shares[0]))
        low, high = value - math.hypot(value - low, luck), value + math.hypot(high - value, luck)
    value = min(value, undecided)
    return value, max(0, min(low, value)), min(undecided, max(high, value))


def _counts_that_fit(flagged: float, n: int, catch: _Rate, alarm: _Rate) -> tuple[float, float]:
    """The least and the greatest true count that could have given so many flags, as in Fieller's interval.

    It allows for the error of each measured rate, and for the judge's luck on these very cases.
    """
    having = np.arange(n + 1.0)
    lacking = n - having
    excess = flagged - having * catch.value - lacking * alarm.value
    luck = z_value(0.95) ** 2 * (having * catch.variance + lacking * alarm.variance)
    up = np.sqrt((having * catch.up) ** 2 + (lacking * alarm.up) ** 2 + luck)
    down = np.sqrt((having * catch.down) ** 2 + (lacking * alarm.down) ** 2 + luck)
    fitting = having[(-down - 0.5 <= excess) & (excess <= up + 0.5)]
    return float(fitting[0]), float(fitting[-1])
