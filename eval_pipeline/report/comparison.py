"""The comparison of two runs, and the table of several: computed once, and only formatted by renderers."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from eval_pipeline.grading.metrics.changes import Change
from eval_pipeline.grading.metrics.gates import GateStatus
from eval_pipeline.records.run import Run
from eval_pipeline.report.holdout import HoldoutChange
from eval_pipeline.report.preference import Preference
from eval_pipeline.report.report import FORMAT, run_json, worst_exit_code
from eval_pipeline.report.system_names import SystemName
from eval_pipeline.stats.estimate import Estimate


@dataclass(frozen=True)
class ModeChange:
    change: Change
    """The change, in cases. Its verdict is None unless `basis` says what backs it."""
    basis: str | None
    """`check` or `review`; None when the counts rest on proposals, or on unlike reviews."""
    gone: list[str]
    """Cases that show the mode in a, and that pass in b or are without it by a check's or a person's word.
    `new` is the reverse."""
    new: list[str]
    undecided: list[str]
    """Cases that show it in a and fail alike in b, where nobody has said why. They count as still having
    it."""


@dataclass(frozen=True)
class Edit:
    """One difference between the two systems, such as `prompt changed`."""

    what: str
    diff: str
    """A unified diff; empty if either text was not kept."""


@dataclass(frozen=True)
class Noise:
    """How much one unchanged system varies."""

    runs: list[str]
    """One run with repeats, or two of one fingerprint."""
    cases: int
    """How many cases were graded more than once."""
    flaky: list[str]
    """The cases that both passed and failed."""
    floor: float
    """Two runs of it on these cases differ in `pass_rate` by less than this, 19 times in 20."""


@dataclass(frozen=True)
class RegressionGate:
    metric: str
    status: GateStatus
    margin: float
    reason: str


@dataclass(frozen=True)
class BrokenGate:
    """The gate of `--max-broken`."""

    limit: int
    status: GateStatus
    reason: str
    counted: list[str]
    """The broken cases that are not excused."""
    excused: dict[str, str]
    """For each broken case that is known to be flaky, how that is known."""

    @property
    def name(self) -> str:
        return f"broken <= {self.limit}"


@dataclass(frozen=True, repr=False)
class Comparison:
    """b against a, on the same labels and checks. Every number is over the cases that both runs have."""

    a: Run
    b: Run
    systems: tuple[SystemName, SystemName]
    total: int
    paired: int
    unpaired: dict[str, list[str]]
    """Case ids, by reason."""
    metrics: dict[str, Change]
    """The report's metrics, and `cost.mean`, `input_tokens.mean` and `output_tokens.mean` where known."""
    of_classes: frozenset[str]
    """The names in `metrics` that are about one class."""
    failure_types: dict[str, Change]
    modes: dict[str, ModeChange]
    """The target first, then by their priority in a."""
    slices: dict[str, dict[str, Change]]
    """`pass_rate`, by slice and then by its value."""
    fixed: list[str]
    """Failed in a, at least once, and always passed in b; `broken` is the reverse."""
    broken: list[str]
    no_longer_graded: list[str]
    """Always passed in a, and errored, missing or ungraded in b."""
    improved: list[str]
    """With repeats: failed in both runs, but less often in b; `worsened` is the reverse."""
    worsened: list[str]
    reasons: dict[str, str]
    """What goes wrong in b, for each broken case."""
    edits: list[Edit]
    noise: list[Noise]
    gates: list[RegressionGate]
    broken_gate: BrokenGate | None
    target: str | None
    """The mode that the fix aimed at."""
    warnings: list[str]
    holdout: HoldoutChange | None = None
    """With a holdout, the gates are on all the cases, and all else is of those that are shown."""
    left_out_checks: tuple[str, ...] = ()
    """The checks that could not grade one of the runs."""
    preference: Preference | None = None
    """A judge's choice between the runs' outputs: the one that was just asked for, or else the newest."""
    other_preferences: tuple[Preference, ...] = ()
    """The stored preferences of other judges and rubrics, newest first."""
    out_of_date: tuple[str, ...] = ()
    """How today's system differs from b's, if b stands for its variant."""

    @property
    def flaky(self) -> list[str]:
        return list(dict.fromkeys(case for noise in self.noise for case in noise.flaky))

    @property
    def all_gates(self) -> list[RegressionGate]:
        """The gates on metrics, and then the one on broken cases."""
        if not (gate := self.broken_gate):
            return self.gates
        return [*self.gates, RegressionGate(gate.name, gate.status, gate.limit, gate.reason)]

    def exit_code(self, gate: bool = False) -> int:
        """0, or if `gate`: 1 when a gate fails, and 3 when one cannot be judged.

        It is 3 too while a preference lacks calls, as after the cap.
        """
        if gate and self.out_of_date:
            return 3
        statuses = {result.status for result in self.all_gates} if gate else set()
        unfinished = self.preference and self.preference.bill and self.preference.bill.is_incomplete
        return 1 if GateStatus.FAIL in statuses else 3 if statuses - {GateStatus.PASS} or unfinished else 0

    def to_json(self) -> dict[str, Any]:
        """Outside scripts rely on these keys: add to them, and never take one away."""
        return {
            "format": FORMAT,
            "suite": self.b.suite,
            "a": run_json(self.a) | {"system": asdict(self.systems[0])},
            "b": run_json(self.b) | {"system": asdict(self.systems[1])},
            "total": self.total,
            "paired": self.paired,
            "unpaired": self.unpaired,
            "target": self.target,
            "metrics": _changes(self.metrics),
            "failure_types": _changes(self.failure_types),
            "modes": {
                name: {
                    **mode.change.to_json(),
                    "basis": mode.basis,
                    "gone": mode.gone,
                    "new": mode.new,
                    "undecided": mode.undecided,
                }
                for name, mode in self.modes.items()
            },
            "slices": {name: _changes(values) for name, values in self.slices.items()},
            "fixed": self.fixed,
            "broken": self.broken,
            "no_longer_graded": self.no_longer_graded,
            "improved": self.improved,
            "worsened": self.worsened,
            "reasons": self.reasons,
            "flaky": self.flaky,
            "noise": [asdict(noise) for noise in self.noise],
            "edits": [asdict(edit) for edit in self.edits],
            "gates": [asdict(gate) for gate in self.all_gates],
            "max_broken": self.broken_gate and asdict(self.broken_gate),
            "warnings": self.warnings,
            "out_of_date": list(self.out_of_date),
            "holdout": self.holdout and self.holdout.to_json(),
            "preference": self.preference and self.preference.to_json(),
            "other_preferences": [preference.to_json() for preference in self.other_preferences],
        }


@dataclass(frozen=True)
class Contender:
    run: Run
    system: SystemName
    pass_rate: Estimate
    cost: float | None
    """Mean dollars a result; None unless all of it is known."""
    seconds: float | None
    """The median."""
    beaten_by: str | None
    """A run that costs no more and passes no less, and differs in one of the two. It may be by chance."""
    ungraded: int


@dataclass(frozen=True)
class Lineup:
    """Runs side by side, for their quality and their cost."""

    cases: int
    """The number of cases that every run was run on, which the contenders' numbers are over."""
    contenders: list[Contender]
    comparisons: list[Comparison]
    """Each later run against the first, corrected for their number."""

    def exit_code(self, gate: bool = False) -> int:
        return worst_exit_code([comparison.exit_code(gate) for comparison in self.comparisons])

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "suite": self.comparisons[0].b.suite,
            "paired": self.cases,
            "runs": [
                {**asdict(contender), "run": contender.run.name, "variant": contender.run.variant}
                for contender in self.contenders
            ],
            "comparisons": [comparison.to_json() for comparison in self.comparisons],
        }


def _changes(changes: Mapping[str, Change]) -> dict[str, Any]:
    return {name: change.to_json() for name, change in changes.items()}
