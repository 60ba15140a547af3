"""What a dry run says."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from eval_pipeline.records.values import counted
from eval_pipeline.report.phrases import dollars
from eval_pipeline.report.report import FORMAT


@dataclass(frozen=True)
class Part:
    """The calls of the variant, of one judge, or of triage."""

    name: str
    calls: int
    max_usd: float | None
    """None when there is no bound."""
    note: str = ""
    """What the bound rests on, or why there is none and how to get one."""


@dataclass(frozen=True)
class Forecast:
    suite: str
    variant: str
    run: str
    new_run: bool
    why: str
    stub: bool
    done: int
    to_run: int
    parts: list[Part]
    spent_usd: float
    """What already counts against the run's cap."""
    max_cost: float

    @property
    def known_usd(self) -> float:
        return sum(part.max_usd or 0.0 for part in self.parts)

    @property
    def max_usd(self) -> float | None:
        return None if any(part.max_usd is None for part in self.parts) else self.known_usd

    @property
    def may_reach_cap(self) -> bool:
        return self.spent_usd + self.known_usd > self.max_cost

    def to_json(self) -> dict[str, Any]:
        unbounded = [f"{part.name}: {part.note}" for part in self.parts if part.max_usd is None]
        bounds = {"max_usd": self.max_usd, "known_usd": self.known_usd, "unbounded": unbounded}
        return {"format": FORMAT, "dry_run": True, **asdict(self), **bounds}

    def lines(self) -> list[str]:
        verb = "start a new run," if self.new_run else "continue the run"
        lines = [
            f"Dry run of {self.suite}{' with a stub' if self.stub else ''}. It would {verb} {self.run} "
            f"({self.why}): {self.done} already done, {self.to_run} to run."
        ]
        for part in self.parts:
            bound = f"{counted(part.calls, 'call')}, {at_most(part.max_usd)}"
            lines.append(f"  {part.name}: {bound}. {part.note}".rstrip())
        spent = f", of which {dollars(self.spent_usd)} is spent" if self.spent_usd else ""
        lines.append(f"{total_phrase(self.max_usd, self.known_usd)}. The cap is ${self.max_cost:g}{spent}.")
        if self.may_reach_cap:
            lines.append(
                "The run may stop at its cap. Real cost is usually far below the bound; --limit shows it."
            )
        return lines


def joint_bound(forecasts: Sequence[Forecast]) -> float | None:
    """Returns the most that the forecasts can cost together, or None unless each has a bound."""
    return None if any(one.max_usd is None for one in forecasts) else sum(one.known_usd for one in forecasts)


def total_phrase(max_usd: float | None, known_usd: float) -> str:
    bounded = (
        f"; the parts with a bound come to {at_most(known_usd)}" if max_usd is None and known_usd else ""
    )
    return f"In all: {at_most(max_usd)}{bounded}"


def at_most(usd: float | None) -> str:
    """Rounded up, so that it stays a bound."""
    if usd is None:
        return "no bound"
    scale = 100 if usd >= 1 else 10_000
    return f"at most {dollars(math.ceil(round(usd * scale, 6)) / scale)}"
