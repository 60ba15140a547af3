"""The report: computed once, and only formatted by its renderers."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from eval_pipeline.grading.metrics.audit import Audit
from eval_pipeline.grading.metrics.gates import GateResult, GateStatus
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.grading.verdicts import CaseVerdict
from eval_pipeline.records.run import Halt, Purpose, Run, Stopped
from eval_pipeline.report import frames
from eval_pipeline.report.cost import Cost
from eval_pipeline.report.holdout import HoldoutSummary
from eval_pipeline.report.report_json import FORMAT, run_json
from eval_pipeline.stats.calibration import Bin
from eval_pipeline.triage.evidence import Evidence
from eval_pipeline.triage.failures import Failure
from eval_pipeline.triage.headline import Headline
from eval_pipeline.triage.ranking import Ranking
from eval_pipeline.triage.references import Differences

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class CaseCounts:
    total: int
    ok: int
    errored: int
    missing: int
    reused: int
    """Finished before this start, so not called again."""


@dataclass(frozen=True)
class ErrorGroup:
    cause: str
    cases: list[str]


@dataclass(frozen=True, repr=False)
class Report:
    """What one run shows: what to fix first, its metrics and gates, and its failures."""

    run: Run
    cases: CaseCounts
    headline: Headline
    ranking: Ranking
    evidence: Evidence
    differences: Differences
    """Of each failure."""
    shortened: int
    """Failures that the triage model did not see whole."""
    failures: list[Failure]
    failure_types: dict[str, int]
    """Distinct cases of each."""
    gates: list[GateResult]
    metrics: dict[str, Metric]
    cost: Cost
    errors: list[ErrorGroup]
    confusion: dict[str, dict[str, dict[str, int]]]
    reliability: dict[str, list[Bin]]
    slices: dict[str, dict[str, dict[str, Metric]]]
    """By slice, then by its value, then by metric."""
    titles: dict[str, str]
    """What the suite calls some metrics, such as a costly direction."""
    warnings: list[str]
    stopped: dict[Purpose, Stopped]
    """Why the latest start made no more calls, for each purpose that stopped short."""
    every_case: list[CaseVerdict]
    """Only when there are too few for a rate to mean much."""
    full: bool
    """It covers all the cases, not a selection."""
    repeats: int
    snapshot: str
    last_result: int
    """With `snapshot`, this fixes the labels and the results behind every number."""
    fingerprints: dict[str, list[str]] = field(default_factory=dict)
    """For a mixed run, the cases that each fingerprint answered."""
    judges: dict[str, Audit] = field(default_factory=dict)
    """The audit of each check that a model decides."""
    results: list[frames.GradedRow] = field(default_factory=list, compare=False)
    """Each repeat of each case, with its grades."""
    holdout: HoldoutSummary | None = None
    """With one, `cases`, `gates` and `cost` are of all the cases, and all else is of those that are shown."""

    @property
    def gated_metrics(self) -> dict[str, Metric]:
        return self.holdout.together if self.holdout else self.metrics

    def exit_code(self, gate: bool = False) -> int:
        """0 done; 1 a gate failed, if `gate`; 3 incomplete."""
        statuses = {result.status for result in self.gates} if gate else set()
        if GateStatus.FAIL in statuses:
            return 1
        undecided = GateStatus.INCOMPLETE in statuses or (GateStatus.NOT_APPLICABLE in statuses and self.full)
        # Where the triage model cannot be reached, its failures are only unexplained, so only its cap counts.
        halted = any(p is not Purpose.TRIAGE or stop.why is Halt.CAP for p, stop in self.stopped.items())
        return 3 if undecided or halted or self.cases.ok < self.cases.total else 0

    def to_json(self) -> dict[str, Any]:
        """Outside scripts rely on these keys: add to them, and never take one away."""
        run, ranking = self.run, self.ranking
        return {
            "format": FORMAT,
            "suite": run.suite,
            "variant": run.variant,
            "run": run.name,
            "stub": run.stub,
            "mixed": run.mixed,
            "cases": asdict(self.cases),
            "metrics": _metrics(self.metrics),
            "holdout": self.holdout and self.holdout.to_json(),
            "failure_types": self.failure_types,
            "headline": {"mode": self.headline.mode, "text": self.headline.text},
            "unexplained": ranking.unexplained,
            "differences": [asdict(group) for group in self.evidence.differences],
            "patterns": [asdict(pattern) for pattern in self.evidence.patterns],
            "confused_classes": [asdict(group) for group in self.evidence.confusions],
            "retrieval": [asdict(group) for group in self.evidence.retrieval.groups],
            "evidence_notes": self.evidence.notes,
            "ranking": [asdict(row) for row in ranking.rows],
            "provisional": ranking.provisional,
            "proposer": ", ".join(ranking.proposers) or None,
            "triage": {
                **{name: value for name, value in vars(ranking).items() if name != "rows"},
                "track_records": [asdict(record) for record in ranking.track_records],
                "shortened": self.shortened,
            },
            "gates": [asdict(gate) for gate in self.gates],
            "cost": self.cost.to_json(),
            "errors": [{"cause": e.cause, "count": len(e.cases), "cases": e.cases} for e in self.errors],
            "confusion": self.confusion,
            "reliability": {check: [asdict(row) for row in bins] for check, bins in self.reliability.items()},
            "judges": {check: audit.to_json() for check, audit in self.judges.items()},
            "slices": {
                name: {v: _metrics(m) for v, m in values.items()} for name, values in self.slices.items()
            },
            "titles": self.titles,
            "warnings": self.warnings,
            "stopped": {purpose: asdict(stop) for purpose, stop in self.stopped.items()},
            "every_case": [asdict(line) for line in self.every_case],
            "repeats": self.repeats,
            "lineage": {
                **run_json(run),
                "snapshot": self.snapshot,
                "last_result": self.last_result,
                "cases_by_fingerprint": self.fingerprints,
            },
        }

    def __getitem__(self, key: str) -> Any:
        """A key of the JSON report."""
        return self.to_json()[key]

    def to_pandas(
        self, table: Literal["results", "failures", "ranking", "metrics", "holdout"] = "results"
    ) -> "pd.DataFrame":
        """One of the report's tables, as a new DataFrame."""
        return frames.chosen(
            table,
            results=lambda: frames.results_frame(self.results),
            failures=lambda: frames.failures_frame(self.failures, self.ranking),
            ranking=lambda: frames.ranking_frame(self.ranking),
            metrics=lambda: frames.metrics_frame(self.metrics),
            holdout=lambda: frames.metrics_frame(self.holdout.metrics if self.holdout else {}),
        )

    # By name, since the renderers import this file.
    def __repr__(self) -> str:
        return str(import_module("eval_pipeline.report.notebook").report_repr(self))

    def _repr_html_(self) -> str:
        return str(import_module("eval_pipeline.report.notebook").report_fragment(self))


def worst_exit_code(codes: Collection[int]) -> int:
    """A failed gate outranks what is incomplete."""
    return 1 if 1 in codes else max(codes)


def _metrics(metrics: dict[str, Metric]) -> dict[str, Any]:
    return {name: metric.to_json() for name, metric in metrics.items()}
