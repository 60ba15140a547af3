"""What a metric is computed from, case by case, so that it can be bounded, sliced and compared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.records.grade import Grade, Outcome
from eval_pipeline.stats import bootstrap, rates
from eval_pipeline.stats.estimate import Estimate

Flags = NDArray[np.bool_]
Indexes = NDArray[np.int64]
Numbers = NDArray[np.float64]


@dataclass(frozen=True)
class Sheet:
    """One check's grades, with a row for each repeat of each case."""

    grades: Sequence[Grade]
    case_index: Indexes
    """Each row's case, from 0 to `n_cases`."""
    n_cases: int
    classes: Sequence[str] = ()
    """For a label check, the labels of all the suite's cases. For `fields`, their fields."""

    def having(self, *outcomes: Outcome) -> Flags:
        return np.fromiter((grade.outcome in outcomes for grade in self.grades), bool, len(self.grades))

    @cached_property
    def passed(self) -> Flags:
        return self.having(Outcome.PASSED)

    @cached_property
    def failed(self) -> Flags:
        return self.having(Outcome.FAILED)

    @cached_property
    def graded(self) -> Flags:
        return self.passed | self.failed

    @cached_property
    def ungraded(self) -> Flags:
        """Errored and missing results too."""
        return self.having(Outcome.UNGRADED)

    def facts(self, name: str) -> list[Any]:
        """Returns one of `Grade.facts` for each row, None where it is absent."""
        return [grade.facts.get(name) if grade.facts else None for grade in self.grades]

    def per_case(self, rows: Flags) -> Numbers:
        return np.bincount(self.case_index[rows], minlength=self.n_cases).astype(float)

    def rate(self, hits: Flags, tries: Flags, unknown: Flags, *, higher_is_better: bool = True) -> "Rate":
        """The share of `tries` that are `hits`; the `unknown` rows could go either way."""
        return Rate(self, hits & tries, tries, unknown, unknown, higher_is_better=higher_is_better)

    def count(self, hits: Flags) -> "Count":
        """The cases with a hit, where fewer is better."""
        return Count(self, hits & self.graded, self.graded, self.ungraded)


@dataclass(frozen=True)
class Measure:
    """A metric before it is summed up."""

    higher_is_better: bool = field(default=True, kw_only=True)

    def metric(self) -> Metric:
        raise NotImplementedError

    def _bounded(self, seen: Estimate, n: int, ungraded: int, least: Estimate, most: Estimate) -> Metric:
        return Metric(seen, n, ungraded, least, most, higher_is_better=self.higher_is_better)


@dataclass(frozen=True)
class Rate(Measure):
    """A proportion, averaged within each case first."""

    sheet: Sheet
    hit: Flags
    tried: Flags
    may_hit: Flags
    """Ungraded rows that could have been hits, and likewise misses."""
    may_miss: Flags
    missed: Flags | None = field(default=None, kw_only=True)
    """Misses that are left out of the value, because a hit in their place would have been ungraded."""

    @property
    def unknown(self) -> Flags:
        """The rows that belong in the value, and are not in it."""
        return self.may_hit | self.may_miss | (False if self.missed is None else self.missed)

    def counts(
        self, extra_hits: Flags | None = None, extra_misses: Flags | None = None
    ) -> tuple[Numbers, Numbers]:
        """Returns each case's hits and tries."""
        hit = self.hit if extra_hits is None else self.hit | extra_hits
        tried = self.tried | hit if extra_misses is None else self.tried | extra_misses
        if self.missed is not None and (extra_hits is not None or extra_misses is not None):
            tried = tried | self.missed
        return self.sheet.per_case(hit), self.sheet.per_case(tried)

    def metric(self) -> Metric:
        hits, tries = self.counts()
        seen = least = most = rates.rate(hits, tries)
        if ungraded := int(np.count_nonzero(self.sheet.per_case(self.unknown))):
            least = rates.rate(*self.counts(extra_misses=self.may_miss))
            most = rates.rate(*self.counts(extra_hits=self.may_hit))
        metric = self._bounded(seen, int(np.count_nonzero(tries)), ungraded, least, most)
        return replace(metric, unit="rate", hits=int(hits.sum()) if tries.max(initial=0) <= 1 else None)


@dataclass(frozen=True)
class RepeatRate(Rate):
    """pass^k or pass@k. A case with fewer than k graded repeats is ungraded."""

    k: int
    of_k: Callable[[Numbers, Numbers, int], Numbers]

    def counts(
        self, extra_hits: Flags | None = None, extra_misses: Flags | None = None
    ) -> tuple[Numbers, Numbers]:
        chances = self.of_k(*super().counts(extra_hits, extra_misses), self.k)
        return np.nan_to_num(chances), (~np.isnan(chances)).astype(float)

    def metric(self) -> Metric:
        return replace(super().metric(), hits=None)


@dataclass(frozen=True)
class Count(Measure):
    """A number of distinct cases."""

    sheet: Sheet
    hit: Flags
    tried: Flags
    unknown: Flags
    higher_is_better: bool = field(default=False, kw_only=True)

    def metric(self) -> Metric:
        hits, n, most, ungraded = (
            int(np.count_nonzero(self.sheet.per_case(rows)))
            for rows in (self.hit, self.tried, self.hit | self.unknown, self.unknown)
        )
        seen, *bounds = (Estimate(value, None, None, "count") for value in (hits if n else None, hits, most))
        return replace(self._bounded(seen, n, ungraded, *bounds), unit="count")


@dataclass(frozen=True)
class ValueMeasure(Measure):
    """A figure from one number for each result that has it. Nothing bounds what the others would give."""

    sheet: Sheet
    values: Numbers
    """NaN where a row has none."""
    unknown: Flags
    higher_is_better: bool = field(default=False, kw_only=True)

    unit: ClassVar[str] = "number"

    @property
    def known(self) -> Flags:
        return ~np.isnan(self.values)

    def estimate(self, values: Numbers, case_index: Indexes) -> Estimate:
        raise NotImplementedError

    def metric(self) -> Metric:
        known = self.known
        n, ungraded = (int(np.count_nonzero(self.sheet.per_case(rows))) for rows in (known, self.unknown))
        nothing = Estimate(None, None, None, "none")
        seen = self.estimate(self.values[known], self.sheet.case_index[known]) if n else nothing
        bound = nothing if ungraded else seen
        return self._bounded(seen, n, ungraded, bound, bound)


@dataclass(frozen=True)
class Mean(ValueMeasure):
    is_score: bool = field(default=False, kw_only=True)

    def estimate(self, values: Numbers, case_index: Indexes) -> Estimate:
        counts = np.bincount(case_index)
        of = bootstrap.mean_score if self.is_score else bootstrap.mean
        return of(np.bincount(case_index, values)[counts > 0] / counts[counts > 0])


@dataclass(frozen=True)
class Percentile(ValueMeasure):
    q: float
    """The percentile, from 0 to 100."""

    def estimate(self, values: Numbers, case_index: Indexes) -> Estimate:
        return bootstrap.percentile(values, case_index, self.q)


@dataclass(frozen=True)
class Maximum(ValueMeasure):
    def estimate(self, values: Numbers, case_index: Indexes) -> Estimate:
        return Estimate(float(values.max()), None, None, "max")

    def metric(self) -> Metric:
        metric = super().metric()
        return replace(metric, least=metric.estimate)
