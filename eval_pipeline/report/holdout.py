"""The holdout in a report and in a comparison."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from eval_pipeline.grading.metrics.changes import Change
from eval_pipeline.grading.metrics.metric import Metric

HOLDOUT_RATE = "holdout pass_rate"
"""The holdout pass rate's name among a run's metrics in the history."""


@dataclass(frozen=True)
class HoldoutSummary:
    cases: int
    errored: int
    missing: int
    systems: int
    """The different systems that have answered it, in the runs of this store."""
    metrics: dict[str, Metric]
    together: dict[str, Metric]
    """Over the holdout and the other cases, as the gates test them."""

    def to_json(self) -> dict[str, Any]:
        counts = {name: getattr(self, name) for name in ("cases", "errored", "missing", "systems")}
        return counts | {
            part: {name: metric.to_json() for name, metric in getattr(self, part).items()}
            for part in ("metrics", "together")
        }


HELD_OUT = "held out "
"""With a number, this stands for the id of a held-out case."""


class CarryOver(StrEnum):
    """What became, on the holdout, of a gain on the other cases."""

    HOLDS = "holds"
    IN_PART = "holds in part"
    LOST = "did not carry over"
    UNSEEN = "not seen"
    """The holdout gained nothing, but is too small to rule out chance."""
    UNCLEAR = "unclear"


@dataclass(frozen=True)
class HoldoutChange:
    cases: int
    paired: int
    fixed: int
    broken: int
    worsened: int
    no_longer_graded: int
    metrics: dict[str, Change]
    modes: dict[str, Change]
    """The modes that code counts, since nobody decides a held-out case."""
    gains: dict[str, CarryOver]
    """For the target and `pass_rate`, if they are better on the other cases."""
    left_out_checks: list[str]
    """The checks that graded the other cases in both runs, and not the holdout."""

    def to_json(self) -> dict[str, Any]:
        changes = {
            part: {name: change.to_json() for name, change in getattr(self, part).items()}
            for part in ("metrics", "modes")
        }
        return vars(self) | changes
