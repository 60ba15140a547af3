"""How far a judge can be trusted, from people's verdicts on what it read."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import takewhile
from typing import Any, Literal

import numpy as np

from eval_pipeline.records.values import digest
from eval_pipeline.stats import rates
from eval_pipeline.stats.agreement import kappa
from eval_pipeline.stats.corrected_counts import NEAR_CHANCE
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.judged import lee_corrected, prediction_powered

QUEUE_SHARE = 0.1
QUEUE_AT_LEAST = 30
FEWEST_TO_CORRECT = 10
_FEWEST_OF_A_KIND = 3


@dataclass(frozen=True, slots=True)
class Judged:
    """A judge's verdict on one result."""

    case_id: str
    repeat: int
    key: str
    """The same wherever a person would be shown the same material and asked the same thing."""
    passed: bool


@dataclass(frozen=True, slots=True)
class Pair:
    """What a person and the judge said of the same material."""

    person: bool
    judge: bool


@dataclass(frozen=True)
class Audit:
    """A judge's agreement with people, and its pass rate corrected for its errors."""

    judged: int
    """Cases with a verdict of the judge."""
    queued: int
    done: int
    """How many of the queued verdicts a person has graded too."""
    pairs: Counter[Pair]
    """All that the agreement rests on, earlier runs' outputs included unless the queue is done."""
    pass_rate: Estimate
    """The judge's own, over the judged cases."""
    corrected: Estimate | None
    sample: dict[tuple[str, int], Pair]
    """The judge's and the person's verdict, by case and repeat. Empty unless the correction rests on a
    random sample of this run."""

    @property
    def status(self) -> Literal["unaudited", "partly audited", "audited"]:
        if not self.pairs:
            return "unaudited"
        return "audited" if self.done == self.queued else "partly audited"

    def agreement(self, person: bool) -> tuple[int, int]:
        """How many results got this verdict from both the judge and a person, and how many from a person."""
        agreed = self.pairs[Pair(person, person)]
        return agreed, agreed + self.pairs[Pair(person, not person)]

    @property
    def is_near_chance(self) -> bool:
        """Whether the judge passes good answers hardly more often than bad ones, so its verdicts say
        little."""
        (passed, passes), (failed, fails) = self.agreement(True), self.agreement(False)
        return min(passes, fails) >= _FEWEST_OF_A_KIND and passed / passes + failed / fails <= NEAR_CHANCE

    @property
    def kappa(self) -> Estimate:
        return kappa(
            [[self.pairs[Pair(person, judge)] for judge in (True, False)] for person in (True, False)]
        )

    def to_json(self) -> dict[str, Any]:
        def rate(hits: int, n: int) -> dict[str, Any]:
            return {**asdict(rates.rate([1] * hits + [0] * (n - hits), [1] * n)), "hits": hits, "n": n}

        return {
            "status": self.status,
            "judged": self.judged,
            "queued": self.queued,
            "done": self.done,
            "verdicts": self.pairs.total(),
            "true_pass_rate": rate(*self.agreement(True)),
            "true_fail_rate": rate(*self.agreement(False)),
            "kappa": asdict(self.kappa),
            "pass_rate": asdict(self.pass_rate),
            "corrected_pass_rate": self.corrected and asdict(self.corrected),
        }


def in_audit_order(judged: Sequence[Judged]) -> list[Judged]:
    """Returns one verdict of each case, shuffled by id: the same on any machine, and blind to the verdict."""
    firsts = {entry.case_id: entry for entry in sorted(judged, key=lambda entry: -entry.repeat)}
    return sorted(firsts.values(), key=lambda entry: digest(["audit", entry.case_id]))


def queue_size(cases: int) -> int:
    return min(cases, max(QUEUE_AT_LEAST, math.ceil(cases * QUEUE_SHARE)))


def assess(judged: Sequence[Judged], people: Mapping[str, bool], earlier: Mapping[str, Pair]) -> Audit:
    """`people` has a person's verdict by key; `earlier` has past audits of this same judge, by key."""
    order = in_audit_order(judged)
    size = queue_size(len(order))
    # Only an unbroken run from the head of the queue is a random sample: what is skipped is seldom typical.
    sample = [Pair(people[j.key], j.passed) for j in takewhile(lambda j: j.key in people, order)]
    known = {**earlier, **{j.key: Pair(people[j.key], j.passed) for j in judged if j.key in people}}
    is_sample = 0 < size <= len(sample) or len(known) == len(sample)
    pairs = Counter(sample if is_sample else known.values())

    tries, hits = Counter(j.case_id for j in judged), Counter(j.case_id for j in judged if j.passed)
    shares = np.array([hits[case_id] / n for case_id, n in tries.items()])
    corrected = None
    if order and pairs.total() >= min(FEWEST_TO_CORRECT, size):
        corrected = (
            _from_sample(shares, sample, len(judged))
            if is_sample
            else from_accuracy(float(shares.mean()), len(shares), pairs)
        )
    own = rates.rate([hits[case_id] for case_id in tries], list(tries.values()))
    drawn = {(j.case_id, j.repeat): pair for j, pair in zip(order, sample, strict=False) if is_sample}
    return Audit(len(order), size, sum(j.key in people for j in order[:size]), pairs, own, corrected, drawn)


def _from_sample(shares: np.ndarray, sample: list[Pair], results: int) -> Estimate:
    person = [pair.person for pair in sample]
    if len(sample) == results:
        return rates.rate(person, [1] * results)
    return prediction_powered(shares, [pair.judge for pair in sample], person)


def from_accuracy(share: float, cases: int, pairs: Counter[Pair]) -> Estimate | None:
    m0, m1 = (pairs[Pair(person, True)] + pairs[Pair(person, False)] for person in (False, True))
    q0, q1 = pairs[Pair(False, False)] / max(m0, 1), pairs[Pair(True, True)] / max(m1, 1)
    estimate = lee_corrected(share, cases, q0, m0, q1, m1)
    return None if estimate.value is None else estimate
