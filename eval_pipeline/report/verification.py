"""The verdict of `verify`, with what backs it."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

from eval_pipeline.grading.metrics.gates import GateStatus
from eval_pipeline.report.comparison import Comparison
from eval_pipeline.report.cost import Cost
from eval_pipeline.report.report import FORMAT, Report

UNDECIDED = (GateStatus.INCOMPLETE, GateStatus.NOT_APPLICABLE)


class Expectation(StrEnum):
    """What `verify` is to show."""

    BETTER = "better"
    NO_WORSE = "no-worse"


class FixVerdict(StrEnum):
    BETTER = "better"
    NO_WORSE = "no worse"
    WORSE = "worse"
    NOT_CARRIED_OVER = "did not carry over"
    UNCLEAR = "unclear"


@dataclass(frozen=True)
class Rechecks:
    """What became of the cases that passed in the baseline and failed in today's run."""

    broken: list[str] = field(default_factory=list)
    """The cases that failed every time that they were asked again."""
    recovered: list[str] = field(default_factory=list)
    """The cases that passed when they were asked again."""
    unanswered: list[str] = field(default_factory=list)
    """The cases whose rechecks errored, or were cut short."""
    draws: int = 0
    """How often each broken case was asked again. 0 for a system that cannot be asked."""
    beyond_chance: bool = False
    """Whether more cases are broken than the limit and chance explain together."""


@dataclass(frozen=True, repr=False)
class Verification:
    """Today's system against an earlier run."""

    verdict: FixVerdict
    reason: str
    expect: Expectation
    comparison: Comparison
    rechecks: Rechecks
    """A held-out case is named by a number that means nothing elsewhere."""
    stopped_after: int | None
    """The number of cases after which it stopped early, if it did."""
    report: Report
    gated: bool
    """Whether the suite's gates must pass too."""

    @property
    def cost(self) -> Cost:
        """What today's run has spent, its rechecks included."""
        return self.report.cost

    def gates_with(self, *statuses: GateStatus) -> list[str]:
        """Returns the suite's gates that have one of these statuses, if they must pass."""
        return [gate.gate for gate in self.report.gates if self.gated and gate.status in statuses]

    def exit_code(self) -> int:
        """0 if what was expected is shown; 1 if it is worse, did not carry over or fails a gate; else 3."""
        if self.gates_with(GateStatus.FAIL) or self.verdict in (
            FixVerdict.WORSE,
            FixVerdict.NOT_CARRIED_OVER,
        ):
            return 1
        return 3 if self.verdict is FixVerdict.UNCLEAR or self.gates_with(*UNDECIDED) else 0

    def to_json(self) -> dict[str, Any]:
        """Outside scripts rely on these keys: add to them, and never take one away."""
        return {
            "format": FORMAT,
            "verdict": self.verdict,
            "reason": self.reason,
            "expect": self.expect,
            "rechecks": asdict(self.rechecks),
            "stopped_after": self.stopped_after,
            "comparison": self.comparison.to_json(),
            "report": self.report.to_json(),
            "cost": self.cost.to_json(),
        }

    def __getitem__(self, key: str) -> Any:
        """A key of the JSON."""
        return self.to_json()[key]
