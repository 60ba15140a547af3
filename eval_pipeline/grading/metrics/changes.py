"""How a number changed between two runs, with the verdict of its paired interval."""

from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from typing import Any, Literal

import numpy as np

from eval_pipeline.grading.metrics.measures import Numbers
from eval_pipeline.stats.critical import z_value
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.paired import paired_rate
from eval_pipeline.stats.power import cases_needed, detectable_difference, paired_variance

Unit = Literal["rate", "count", "number"]


class Verdict(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "unclear"


@dataclass(frozen=True)
class Change:
    a: float | None
    b: float | None
    delta: float | None
    """b − a; `low` and `high` are its interval."""
    low: float | None
    high: float | None
    verdict: Verdict | None
    n: int
    """The cases that it is over."""
    unit: Unit
    higher_is_better: bool
    method: str
    level: float
    """Above 0.95 when the interval is corrected for the number of verdicts."""
    detectable: float | None = None
    """If unclear: the true difference that n cases would show 4 times in 5."""
    cases_needed: int | None = None
    """If unclear: how many cases would show a true difference of `delta` 4 times in 5."""
    only_a: int = 0
    """Cases left out because b has no grade for them; `only_b` is the reverse."""
    only_b: int = 0
    may_be_worse: bool = False
    """Whether the verdict would be `worse` if the ungraded cases had gone against b, or on a judge's
    uncorrected verdicts."""

    @classmethod
    def of(
        cls,
        values: tuple[float | None, float | None],
        difference: Estimate,
        n: int,
        level: float,
        *,
        unit: Unit = "number",
        higher_is_better: bool = True,
        variance: float | None = None,
    ) -> "Change":
        """`variance` is that of one case's change; by default it is worked back from the interval."""
        delta, low, high = difference.value, difference.low, difference.high
        if delta is None:
            low = high = None
        change = cls(
            *values, delta, low, high, Verdict.UNCLEAR, n, unit, higher_is_better, difference.method, level
        )
        if delta is None or low is None or high is None or low == high == 0:
            return change
        if low > 0 or high < 0:
            return replace(change, verdict=_verdict(low, high, higher_is_better))
        if variance is None:
            variance = n * ((high - low) / 2 / z_value(level)) ** 2
        needed = cases_needed(round(delta, 12), variance, level=level)
        detectable = detectable_difference(n, variance, level=level)
        return replace(
            change, detectable=detectable, cases_needed=None if needed is None else max(needed, n + 1)
        )

    @property
    def is_worse(self) -> bool:
        return self.verdict is Verdict.WORSE

    def shifted(self, by: float) -> "Change":
        if self.delta is None or self.low is None or self.high is None:
            return self
        return replace(self, delta=self.delta + by)._within(self.low + by, self.high + by)

    def spanning(self, *others: "Change") -> "Change":
        """Returns this change with an interval that holds theirs too, so that a verdict holds only if
        they all give it."""
        if self.low is None or self.high is None:
            return self
        ends = [end for one in (self, *others) for end in (one.low, one.high) if end is not None]
        worse = any(one.is_worse or one.may_be_worse for one in (self, *others))
        return replace(self._within(min(ends), max(ends)), may_be_worse=worse)

    def clipped(self, reach: float) -> "Change":
        """Returns this change with an interval that reaches no further from 0 than any change can."""
        if self.low is None or self.high is None:
            return self
        return replace(self, low=max(self.low, -reach), high=min(self.high, reach))

    def _within(self, low: float, high: float) -> "Change":
        if self.unit == "rate":
            low, high = max(low, -1.0), min(high, 1.0)
        verdict = _verdict(low, high, self.higher_is_better)
        return replace(self, low=low, high=high, verdict=verdict, detectable=None, cases_needed=None)

    @property
    def loss(self) -> float:
        """How far it moved the wrong way; negative for a gain."""
        return (self.delta or 0.0) * (-1 if self.higher_is_better else 1)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def _verdict(low: float, high: float, higher_is_better: bool) -> Verdict:
    if low <= 0 <= high:
        return Verdict.UNCLEAR
    return Verdict.BETTER if (low > 0) == higher_is_better else Verdict.WORSE


def rate_change(a: Numbers, b: Numbers, level: float, higher_is_better: bool = True) -> Change:
    """The change in a rate, from each case's share of hits in the two runs."""
    values = (float(a.mean()), float(b.mean())) if len(a) else (None, None)
    difference, variance = paired_rate(a, b, level), paired_variance(a, b)
    return Change.of(
        values, difference, len(a), level, unit="rate", higher_is_better=higher_is_better, variance=variance
    )


def count_change(a: Numbers, b: Numbers, level: float, higher_is_better: bool = False) -> Change:
    """The change in a number of cases. One that hits in half its repeats counts a half."""
    n, share = len(a), paired_rate(a, b, level)
    if share.low is None or share.high is None or not n:
        return Change.of((None, None), share, 0, level, unit="count", higher_is_better=higher_is_better)
    before, after = (round(float(np.sum(shares)), 9) for shares in (a, b))
    difference = Estimate(round(after - before, 9), share.low * n, share.high * n, share.method)
    variance = paired_variance(a, b) * n**2
    return Change.of(
        (before, after),
        difference,
        n,
        level,
        unit="count",
        higher_is_better=higher_is_better,
        variance=variance,
    )
