"""A lead, and the groups that may become one.

Each file of this folder yields candidates of two shapes, `Place` and `Way`. `choosing` measures them all
alike, so a new kind of lead is only a new candidate. By chance, each field would go wrong equally often, a
tool as often as it is used, and a wrong answer would be any other class.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from eval_pipeline.grading.metrics.measures import Flags
from eval_pipeline.grading.rows import Row
from eval_pipeline.records.grade import Graded, Outcome
from eval_pipeline.stats.association import excess_of_share, excess_within
from eval_pipeline.stats.resampling import Floats, Ints
from eval_pipeline.triage.conditions import FEWEST_CASES
from eval_pipeline.triage.failures import Key

_FEWEST_ELSEWHERE = 10


class LeadKind(StrEnum):
    SLICE = "slice"
    PATTERN = "pattern"
    SUSPECT_LABELS = "suspect labels"
    CLASS = "class"
    CONFUSION = "confusion"
    NEVER_GIVEN = "never given"
    TOO_OFTEN_GIVEN = "too often given"
    NO_CLASS = "no class"
    VOCABULARY = "vocabulary"
    EMPTY = "empty"
    CUT_OFF = "cut off"
    SAME_ANSWER = "same answer"
    DIFFERENCE = "difference"
    FIELD = "field"
    RETRIEVAL = "retrieval"
    TYPE = "type"


@dataclass(frozen=True)
class Lead:
    """A group of failures that code has found. No failure is in two."""

    name: str
    kind: LeadKind
    when: str | None
    """An expression that is true of its failures, if there is one."""
    cases: list[str]
    could_win: float
    """Its cases, less those that would fail so anyway. With repeats a case counts by its share of them."""
    detail: str = ""


class Outcomes:
    """A run's passed and failed results. A group is an array of indexes into them."""

    def __init__(self, rows: Sequence[Row], graded: Sequence[Graded]) -> None:
        decided = (Outcome.PASSED, Outcome.FAILED)
        pairs = [(row, g) for row, g in zip(rows, graded, strict=True) if g.outcome in decided]
        self.rows, self.graded = [row for row, _ in pairs], [g for _, g in pairs]
        self.failed = np.array([g.outcome is Outcome.FAILED for g in self.graded], bool)
        self.place = {row.key: index for index, row in enumerate(self.rows)}
        self.case = _numbered([row.case.id for row in self.rows])
        self.weight = _one_each(self.case)
        """Each result's share of its case."""
        self.draws = _one_each(
            _numbered([row.output_key if f else None for row, f in zip(self.rows, self.failed, strict=True)])
        )
        """How much each failure tells of the ways to fail. Repeats that went just alike tell once."""

    def of(self, keys: Iterable[Key]) -> Ints:
        return np.array([self.place[key] for key in keys], np.int64)

    def counts(self, members: Ints) -> tuple[int, int]:
        """Returns how many cases these results fail, and how many they are."""
        return round(self.weight[members] @ self.failed[members]), round(self.weight[members].sum())

    def fail_more(self, these: Ints, those: Ints) -> bool:
        """Whether the first results fail more often than the second, beyond chance."""
        (failed, size), (failed_too, others) = self.counts(these), self.counts(those)
        return bool(size and others) and excess_within(
            failed, size, failed + failed_too, size + others
        ) <= math.log(0.05)

    def flags(self, members: Ints) -> Flags:
        inside = np.zeros(len(self.rows), bool)
        inside[members] = True
        return inside


def _numbered(values: Sequence[object]) -> Ints:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int64)


def _one_each(groups: Ints) -> Floats:
    return np.asarray(1 / np.bincount(groups)[groups], np.float64)


@dataclass(frozen=True)
class Excess:
    """How far a group's failures exceed those that would be there anyway."""

    cases: float
    spread: float
    """The standard deviation of those that would be there anyway."""
    log_p: float
    detail: str = ""


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    kind: LeadKind
    members: Ints
    when: str | None = None
    tried: float = field(default=1, kw_only=True)
    """How many groups like it might have stood out instead."""
    detail: str = field(default="", kw_only=True)
    only_a_name: bool = field(default=False, kw_only=True)
    """It is no lead in this run, but may be in another, whose mode or comparison then looks for it here."""

    def excess(self, results: Outcomes, left: Flags) -> Excess:
        """`left` has the results that no lead has taken yet."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Place(Candidate):
    """Results, passed or failed, that may fail more often than the others."""

    among: Flags | None = field(default=None, kw_only=True)
    """The results that they are compared with. By default all."""

    def excess(self, results: Outcomes, left: Flags) -> Excess:
        inside, weight = self.members[left[self.members]], results.weight
        whole = left if self.among is None else left & self.among
        size, failed = weight[inside].sum(), weight[inside] @ results.failed[inside]
        others, failed_too = weight @ whole - size, weight @ (whole & results.failed) - failed
        if len(np.unique(results.case[inside[results.failed[inside]]])) < FEWEST_CASES:
            return Excess(0, 0, 0)
        detail = f"{failed / size:.0%} of such cases fail"
        detail = detail if left.all() else f"Without the larger leads' cases, {detail}"
        detail += f", against {abs(failed_too) / others:.0%} of the rest." if others > 0.5 else "."
        # Where hardly any case is elsewhere, cases that fail half the time stand in.
        lacking = max(0, _FEWEST_ELSEWHERE - others)
        others, failed_too = others + lacking, failed_too + lacking / 2
        rate = max(0.0, failed_too / others)
        log_p = excess_within(*(round(n) for n in (failed, size, failed + failed_too, size + others)))
        variance = size * rate * max(0.0, 1 - rate) * (1 + size / others)
        return Excess(float(failed - size * rate), math.sqrt(variance), log_p, detail)


@dataclass(frozen=True, eq=False)
class Way(Candidate):
    """Failures that went wrong in one way, which may be commoner than the other ways of its `family`."""

    family: Ints | None = field(default=None, kw_only=True)
    """The failures that might have gone this way. None for a fault that need not happen at all."""
    share: float = field(default=0, kw_only=True)
    """The share of the family that would go this way by chance."""

    def excess(self, results: Outcomes, left: Flags) -> Excess:
        inside, weight = self.members[left[self.members]], results.weight
        failed = float(weight[inside].sum())
        if self.family is None or self.share <= 0:
            return Excess(failed, 0, -math.inf)
        if self.share >= 1:
            return Excess(0, 0, 0)
        odds = self.share / (1 - self.share)
        anyway = float(weight[self.family].sum() - weight[self.members].sum()) * odds
        hits, trials = (round(results.draws[some].sum()) for some in (inside, self.family))
        spread = math.sqrt(abs(anyway) * (1 + odds))
        return Excess(failed - anyway, spread, excess_of_share(hits, trials, self.share))
