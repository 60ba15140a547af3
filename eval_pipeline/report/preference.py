"""A judge's preference between two runs' outputs: computed once, and only formatted by renderers."""

from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

from eval_pipeline.grading.metrics.changes import Verdict
from eval_pipeline.records.run import Stopped
from eval_pipeline.report.cost import Cost
from eval_pipeline.report.forecast import Part
from eval_pipeline.stats.estimate import Estimate


class Favoured(StrEnum):
    """Whose output is the better one."""

    A = "a"
    B = "b"
    TIE = "tie"


@dataclass(frozen=True)
class JudgedPair:
    """The two runs' outputs for one repeat of one case."""

    case_id: str
    repeat: int
    choices: tuple[Favoured, ...]
    """With a's output first, and then with b's first. Empty for identical outputs, which need no call."""
    reasons: tuple[str, ...]
    lengths: tuple[int, int]
    """The lengths of a's output and of b's, in characters."""

    @property
    def flipped(self) -> bool:
        return len(set(self.choices)) > 1

    @property
    def favoured(self) -> Favoured:
        return self.choices[0] if self.choices and not self.flipped else Favoured.TIE

    @property
    def longer_won(self) -> bool | None:
        """Whether the longer output won. None for a tie, and for outputs of one length."""
        a, b = self.lengths
        return None if self.favoured is Favoured.TIE or a == b else (self.favoured is Favoured.A) == (a > b)

    def to_json(self) -> dict[str, Any]:
        orders = {
            order: {"choice": choice, "reason": reason}
            for order, choice, reason in zip(("a_first", "b_first"), self.choices, self.reasons, strict=False)
        }
        about = {"case": self.case_id, "repeat": self.repeat, "identical": not self.choices}
        return (
            about
            | {"winner": self.favoured, "flipped": self.flipped, "a_first": None, "b_first": None}
            | orders
        )


@dataclass(frozen=True)
class UnjudgedPair:
    case: str
    repeat: int
    why: str
    detail: str
    """The judge's error, or its unreadable reply."""
    widens_interval: bool


@dataclass(frozen=True)
class ShareOfPairs:
    hits: int
    n: int
    cases: int
    estimate: Estimate
    """The share, in which each case weighs the same however many of the `n` pairs are its own."""

    def to_json(self) -> dict[str, Any]:
        return {"hits": self.hits, "n": self.n, "cases": self.cases, **asdict(self.estimate)}


@dataclass(frozen=True)
class PersonsPick:
    case_id: str
    author: str
    person: Favoured
    judge: Favoured
    note: str | None


@dataclass(frozen=True)
class PreferenceBill:
    cost: Cost
    """The cost of this judge on these two runs, over all resumes."""
    new_calls: int
    """The number of calls that were made just now."""
    to_buy: Part
    dry_run: bool
    stopped: Stopped | None

    @property
    def is_incomplete(self) -> bool:
        return bool(self.to_buy.calls) and not self.dry_run

    def to_json(self) -> dict[str, Any]:
        return {
            "cost": self.cost.to_json(),
            "new_calls": self.new_calls,
            "to_buy": {"calls": self.to_buy.calls, "max_usd": self.to_buy.max_usd},
            "dry_run": self.dry_run,
            "stopped": self.stopped and asdict(self.stopped),
        }


@dataclass(frozen=True)
class Preference:
    """b against a, on the cases that are shown."""

    a: str
    b: str
    rubric: str
    model: str
    total: int
    wins: list[str]
    """The cases in which b won more of the judged repeats than a did. `losses` is the reverse."""
    ties: list[str]
    losses: list[str]
    win_rate: Estimate
    """b's share of the judged cases, with a tie as half a win."""
    pairs: list[JudgedPair]
    unjudged: list[UnjudgedPair]
    flipped: ShareOfPairs
    """The share whose winner changed with the order, of the pairs that the judge saw in both orders."""
    longer_won: ShareOfPairs
    """The share that the longer output won, of the pairs with a winner and unequal lengths."""
    picks: list[PersonsPick]
    agreement: ShareOfPairs
    """The share of people's picks that match the judge's. A flip is the judge's tie."""
    agreement_without_ties: ShareOfPairs
    in_app: bool
    """Whether both runs are in the store, so people can audit it."""
    bill: PreferenceBill | None
    """None in the review app, which never pays."""
    warnings: list[str]

    @property
    def judged(self) -> int:
        return len(self.wins) + len(self.ties) + len(self.losses)

    @property
    def identical(self) -> int:
        return sum(not pair.choices for pair in self.pairs)

    @property
    def verdict(self) -> Verdict | None:
        low, high = self.win_rate.low, self.win_rate.high
        if low is None or high is None:
            return None
        return Verdict.BETTER if low > 0.5 else Verdict.WORSE if high < 0.5 else Verdict.UNCLEAR

    def to_json(self) -> dict[str, Any]:
        """Outside scripts rely on these keys: add to them, and never take one away."""
        cases = {"wins": self.wins, "ties": self.ties, "losses": self.losses}
        return {
            "rubric": self.rubric,
            "model": self.model,
            "total": self.total,
            **{name: len(ids) for name, ids in cases.items()},
            "unjudged": self.total - self.judged,
            "win_rate": asdict(self.win_rate),
            "verdict": self.verdict,
            "identical": self.identical,
            "flipped": self.flipped.to_json(),
            "longer_won": self.longer_won.to_json(),
            "agreement": self.agreement.to_json(),
            "agreement_without_ties": self.agreement_without_ties.to_json(),
            **(self.bill.to_json() if self.bill else {}),
            "warnings": self.warnings,
            "cases": cases,
            "pairs": [pair.to_json() for pair in self.pairs],
            "unjudged_pairs": [asdict(pair) for pair in self.unjudged],
            "picks": [asdict(pick) for pick in self.picks],
        }
