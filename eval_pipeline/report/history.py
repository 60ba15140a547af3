"""A suite's runs over time."""

from dataclasses import asdict, dataclass
from typing import Any

from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.records.run import Run
from eval_pipeline.report.cost import Cost
from eval_pipeline.report.report import CaseCounts, run_json
from eval_pipeline.report.system_names import SystemName


@dataclass(frozen=True)
class ModeCount:
    count: int
    confirmed: int


@dataclass(frozen=True)
class RunSummary:
    """What history keeps of one run. A stub's has no metrics and no modes."""

    cases: CaseCounts
    metrics: dict[str, Metric]
    modes: dict[str, ModeCount]
    """Failure types, for a suite without modes."""
    cost: Cost
    labels: str
    """A hash of the cases that it was graded on, as `checks` is of the checks."""
    checks: str


@dataclass(frozen=True)
class Point(RunSummary):
    run: Run
    system: SystemName
    system_changes: list[str]
    """What changed in the prompt, model or source, since the previous run of its line."""
    grading_changes: list[str]
    """What changed in the labels or checks, so that a step in the trend may not be the system's."""

    @property
    def complete(self) -> bool:
        return self.cases.ok == self.cases.total

    @property
    def changes(self) -> list[str]:
        return self.system_changes + self.grading_changes

    def to_json(self) -> dict[str, Any]:
        return {
            **run_json(self.run),
            "system": asdict(self.system),
            "cases": asdict(self.cases),
            "in_trend": not self.run.stub,
            "metrics": {name: metric.to_json() for name, metric in self.metrics.items()},
            "modes": {name: asdict(mode) for name, mode in self.modes.items()},
            "cost": self.cost.to_json(),
            "system_changes": self.system_changes,
            "grading_changes": self.grading_changes,
        }


@dataclass(frozen=True)
class History:
    points: list[Point]
    """Oldest first."""
    left_out: int = 0
    """Other runs that are stored."""

    @property
    def trend(self) -> list[Point]:
        return [point for point in self.points if not point.run.stub]

    @property
    def modes(self) -> list[str]:
        """The modes, ordered by their most cases in any run, so that a fixed one stays in view."""
        peaks: dict[str, int] = {}
        for point in reversed(self.trend):
            peaks |= {name: max(mode.count, peaks.get(name, 0)) for name, mode in point.modes.items()}
        return sorted(peaks, key=lambda name: -peaks[name])


def line_of(run: Run) -> str:
    """Runs that follow on from each other share this: the variant, and the model that `--model` gave it."""
    return f"{run.variant} ({run.model})" if run.model else run.variant
