"""The suite's vocabulary of failure modes."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from eval_pipeline.records.settings import Settings

UNCLASSIFIED = "unclassified"
NAMED_HARMS = {"low": 1, "medium": 3, "high": 9}


class Mode(Settings):
    """Why a case fails."""

    harm: Annotated[float, Field(ge=0)] | Literal["low", "medium", "high"] | None = None
    """How bad one such failure is. A suite's harms are all numbers, or all low, medium and high (1, 3, 9)."""
    about: str = ""
    """What it looks like. Proposals are made from this."""
    examples: list[str] = Field(default_factory=list)
    """Short descriptions of failures that show it."""
    check: str | None = None
    """A check whose failures are this mode. They are counted on every run, with no review. If it is a
    model's opinion, they count as proposed."""
    when: str | None = None
    """An expression about the case and its result. The failures for which it is true are this mode, with no
    review. With a `check` too, both must hold."""
    groups: list[str] = Field(default_factory=list)
    """Groups of evidence, named as in the report, such as "extra call to refund". Their failures count as
    proposed for this mode, unless the triage model or a person gives them another."""

    @property
    def is_coded(self) -> bool:
        """Whether the mode's check or its `when` finds it, so it is never proposed."""
        return self.check is not None or self.when is not None


def harm_of(name: str, modes: Mapping[str, Mode]) -> tuple[float, bool]:
    """The mode's weight, and whether it is only the middle of the scale, for want of a harm."""
    harm = modes[name].harm if name in modes else None
    if harm is not None:
        return (NAMED_HARMS[harm] if isinstance(harm, str) else harm), False
    numbers = [mode.harm for mode in modes.values() if isinstance(mode.harm, int | float)]
    if numbers:
        return (min(numbers) + max(numbers)) / 2, True
    return (NAMED_HARMS["medium"] if any(mode.harm for mode in modes.values()) else 1), True
