"""A number with its uncertainty."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Estimate:
    """A value and its interval. With no data the value is None; so are bounds that nothing backs."""

    value: float | int | None
    """A count stays a whole number."""
    low: float | int | None
    high: float | int | None
    method: str


def clearly_exceeds(first: Estimate, second: Estimate) -> bool:
    """Whether the first is clearly the greater.

    It goes by Newcombe's interval for their difference, which is built from each one's own interval.
    """
    if first.value is None or first.low is None or second.value is None or second.high is None:
        return False
    return first.value - second.value > math.hypot(first.value - first.low, second.high - second.value)
