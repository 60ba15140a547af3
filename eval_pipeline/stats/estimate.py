"""A number with its uncertainty."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Estimate:
    """A value and its interval. With no data the value is None; so are bounds that nothing backs."""

    value: float | None
    low: float | None
    high: float | None
    method: str
