"""Failure modes by count × harm."""

from dataclasses import dataclass, field

from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.rates import wilson
from eval_pipeline.triage.judged_counts import CORRECTED
from eval_pipeline.triage.track_records import TrackRecord

FROM_SAMPLE = "random sample"


@dataclass(frozen=True)
class RankedMode:
    mode: str
    confirmed: int
    """Cases given this mode by a person, or by code."""
    proposed: int
    count: int
    harm: float
    priority: float
    """The estimate's value × harm."""
    cases: list[str]
    harm_assumed: bool
    """The mode has no harm, so it weighs the middle of the scale."""
    check: str | None
    about: str
    rate: Estimate
    """Of the answered cases."""
    estimate: Estimate
    """Its cases among all the failing ones. Without a random sample the value is `count`, and the ends are
    the fewest and the most that it can be. With a measured judge it is corrected, and among all cases."""
    when: str | None = None
    chance_first: float | None = None

    @property
    def estimated(self) -> bool:
        return self.estimate.method in (FROM_SAMPLE, CORRECTED)


@dataclass(frozen=True)
class Ranking:
    rows: list[RankedMode]
    """Fix the first one first. `unclassified` is last."""
    undecided: int
    """Cases with a failure that no person has decided."""
    proposers: list[str]
    """Those whose proposals count in it."""
    by_type: bool
    """The suite has no modes, so the rows say what went wrong, and not why."""
    agreed: int
    """Decisions in which a person chose the proposal that they were shown, and those in which they did
    not."""
    disagreed: int
    label_wrong: list[str]
    """Cases left out because a person found their label wrong."""
    failing: int
    """Cases with a failure, and no wrong label."""
    unexplained: int
    """Cases with a failure that has no mode that counts."""
    unexplained_groups: dict[str, list[str]]
    """The cases of `unclassified`, by their group of evidence. The largest is first."""
    ungraded: int
    """Cases with an answer that a deciding check, or a mode's check, could not grade."""
    ungraded_cases: list[str]
    errored: int
    drawn: int
    """Cases that were decided in the queue's random order."""
    track_records: list[TrackRecord] = field(default_factory=list)
    settled: bool = False
    new_mode: float | None = None
    """The chance that the next failure shows a mode not seen yet."""
    decided: int = 0
    """Cases to which a person gave a mode, on which `new_mode` rests."""
    corrections: dict[str, str] = field(default_factory=dict)
    """For each mode with an accepted judge, what the correction of its count rests on, or why it has none."""

    @property
    def provisional(self) -> bool:
        return self.undecided > 0 or self.ungraded > 0

    @property
    def estimated(self) -> bool:
        """The counts rest on a random sample."""
        return any(row.estimate.method == FROM_SAMPLE for row in self.rows)

    @property
    def new_mode_rate(self) -> Estimate:
        """`new_mode`, with an interval."""
        return wilson(round((self.new_mode or 0) * self.decided), self.decided)
