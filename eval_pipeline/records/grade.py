"""The outcome of a check."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

UNLABELLED = "the label is absent or unusable"
UNASKED = "the check was not put to it"
"""Kinds of ungraded result that have nothing to do with whether the answer was right."""


class Outcome(StrEnum):
    """What a check made of a result, in order of rank: among a result's checks, the first of these that
    occurs decides."""

    FAILED = "failed"
    UNGRADED = "ungraded"
    PASSED = "passed"
    NOT_APPLICABLE = "n/a"

    @classmethod
    def decisive(cls, outcomes: Iterable["Outcome"]) -> "Outcome":
        seen = set(outcomes)
        return next((outcome for outcome in _OUTCOMES if outcome in seen), cls.NOT_APPLICABLE)


_OUTCOMES = tuple(Outcome)


@dataclass(frozen=True, slots=True)
class Grade:
    """What one check said of one result."""

    outcome: Outcome
    reason: str = ""
    """Why, in words that a person can act on."""
    kind: str = ""
    """What sort of failure it is, the same for all of that sort: the default failure type."""
    facts: dict[str, Any] | None = None
    """JSON values that the check's metrics are computed from."""

    @property
    def is_verdict(self) -> bool:
        """A judge read the result and decided it."""
        return bool((self.facts or {}).get("judged"))

    @classmethod
    def passed(cls, reason: str = "", **facts: Any) -> Self:
        return cls(Outcome.PASSED, reason, facts=facts or None)

    @classmethod
    def failed(cls, reason: str, kind: str = "", **facts: Any) -> Self:
        return cls(Outcome.FAILED, reason, kind, facts or None)

    @classmethod
    def ungraded(cls, reason: str, **facts: Any) -> Self:
        return cls(Outcome.UNGRADED, reason, facts=facts or None)

    @classmethod
    def unlabelled(cls, reason: str) -> Self:
        return cls(Outcome.UNGRADED, reason, UNLABELLED)


NO_TRACE = Grade(Outcome.UNGRADED, "the variant reported no trace")
NOT_APPLICABLE = Grade(Outcome.NOT_APPLICABLE)


@dataclass(frozen=True, slots=True)
class Graded:
    """Every check's grade of one repeat of one case, and what they decide together."""

    case_id: str
    repeat: int
    outcome: Outcome
    grades: dict[str, Grade]
