"""The report: computed once, and only formatted by its renderers."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from eval_pipeline.grading.metrics.audit import Audit
from eval_pipeline.grading.metrics.gates import GateResult, GateStatus
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.grading.rows import Row
from eval_pipeline.grading.verdicts import CaseVerdict, case_verdicts
from eval_pipeline.records.grade import Graded
from eval_pipeline.records.run import Halt, Purpose, Run, Stopped
from eval_pipeline.records.values import as_text, counted
from eval_pipeline.report.cost import Cost
from eval_pipeline.report.holdout import HoldoutSummary
from eval_pipeline.report.suspect_labels import SuspectSummary
from eval_pipeline.stats.calibration import Bin
from eval_pipeline.triage.differences import Difference
from eval_pipeline.triage.evidence import Evidence
from eval_pipeline.triage.failures import Failure
from eval_pipeline.triage.findings import Finding
from eval_pipeline.triage.headline import Headline
from eval_pipeline.triage.ranking import Ranking

FORMAT = 1

FEW_CASES = 20
_ADVISORY = "failed an advisory check"


def run_json(run: Run) -> dict[str, Any]:
    shown = ("name", "variant", "model", "fingerprint", "repeats", "stub", "mixed", "parent", "changes")
    times = {
        name: datetime.fromtimestamp(getattr(run, name), UTC).isoformat() for name in ("created", "used")
    }
    origins = {"snapshot": run.snapshot, "git_commit": run.git_commit, "dagster_runs": run.dagster_runs}
    return {"run": run.name, **{name: getattr(run, name) for name in shown}, **times, **origins}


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


@dataclass(frozen=True)
class EarlierDay:
    """How a followed folder's day ended, which the same command graded before the reported one."""

    run: str
    traces: int
    failed: int
    incomplete: list[str]
    exit_code_with_gate: int

    @classmethod
    def of(cls, report: "Report") -> "EarlierDay":
        failed = len({failure.case_id for failure in report.failures})
        return cls(
            report.run.name, report.cases.total, failed, report.incomplete, report.exit_code(gate=True)
        )

    def __str__(self) -> str:
        parts = [f"{self.run}: {counted(self.traces, 'trace')}, {self.failed:,} failed."]
        if self.exit_code_with_gate == 1:
            parts.append("A gate failed.")
        if self.incomplete:
            parts.append(f"Incomplete: {'; '.join(self.incomplete)}.")
        return " ".join(parts)


@dataclass(frozen=True, slots=True)
class RankedResult:
    """A result that counts towards the ranking."""

    failure: Failure
    finding: Finding
    differences: list[Difference]

    @property
    def question(self) -> object:
        """The case's inputs, without the name of a lone one."""
        inputs = self.failure.inputs
        return next(iter(inputs.values())) if len(inputs) == 1 else " · ".join(map(as_text, inputs.values()))

    def reason(self, check: str | None = None) -> str:
        """Why it counts: what `check` said if it failed, or else a difference, a failed check or a note."""
        reasons = self.failure.reasons
        return reasons.get(check or "") or next(
            iter([*map(str, self.differences), *reasons.values(), *self.finding.notes, self.failure.type])
        )


@dataclass(frozen=True, repr=False)
class Report:
    """What one run shows: what to fix first, its metrics and gates, and its failures."""

    run: Run
    cases: CaseCounts
    headline: Headline
    ranking: Ranking
    evidence: Evidence
    shortened: int
    """Failures that the triage model did not see whole."""
    failures: list[Failure]
    failure_types: dict[str, int]
    """The number of cases of each type."""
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
    full: bool
    """Whether the run covers all the cases, not a selection."""
    repeats: int
    snapshot: str
    last_result: int
    """With `snapshot`, this fixes the labels and the results behind every number."""
    fingerprints: dict[str, list[str]] = field(default_factory=dict)
    """For a mixed run, the cases that each fingerprint answered."""
    judges: dict[str, Audit] = field(default_factory=dict)
    """The audit of each check that a model decides."""
    results: list[tuple[Row, Graded]] = field(default_factory=list, compare=False)
    """Each repeat of each case, with its grades."""
    findings: list[Finding] = field(default_factory=list, compare=False)
    """The results that count towards the ranking."""
    must_pass: int | None = None
    repeated_calls: list[str] = field(default_factory=list)
    """The `warnings` that are about a tool being called again with identical input."""
    holdout: HoldoutSummary | None = None
    """With a holdout, `cases`, `gates` and `cost` are of all the cases, and all else is of those that are
    shown."""
    out_of_date: list[str] = field(default_factory=list)
    """Why these are not today's numbers, such as `agent.py changed`."""
    ungraded: int = 0
    """The cases, of the holdout too, with an answer that lacks a grade."""
    failed_redos: dict[str, str] = field(default_factory=dict)
    """The error of each case whose earlier answer stands, since the latest start failed to get a new one."""
    earlier_days: list[EarlierDay] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    """What in a followed folder could not be read, and so is in no day."""
    suspect_labels: SuspectSummary | None = None

    @property
    def gated_metrics(self) -> dict[str, Metric]:
        return self.holdout.together if self.holdout else self.metrics

    @cached_property
    def verdicts(self) -> list[CaseVerdict]:
        """Whether each case passed, over all its repeats."""
        return case_verdicts([row for row, _ in self.results], [g for _, g in self.results], self.must_pass)

    @cached_property
    def every_case(self) -> list[CaseVerdict]:
        """`verdicts`, but only when there are too few for a rate to mean much."""
        return self.verdicts if len({row.case.id for row, _ in self.results}) < FEW_CASES else []

    @cached_property
    def ranked_results(self) -> list[RankedResult]:
        """The `findings` in the order of the ranking, and then those that failed only an advisory check."""
        place = {row.mode: index for index, row in enumerate(self.ranking.rows)}

        def order(ranked: RankedResult) -> tuple[bool, int]:
            finding = ranked.finding
            return finding.type is None, min(
                (place.get(m, len(place)) for m in finding.modes), default=len(place)
            )

        return sorted(ranked_results(self.results, self.failures, self.findings, self.evidence), key=order)

    def examples(self, mode: str, most: int) -> list[RankedResult]:
        """Returns one result a case: the confirmed first, and among them those with no other mode."""
        shown = [ranked for ranked in self.ranked_results if mode in ranked.finding.modes]
        shown.sort(key=lambda e: (mode not in e.finding.confirmed, len(e.finding.modes)))
        firsts: dict[str, RankedResult] = {}
        for ranked in shown:
            firsts.setdefault(ranked.failure.case_id, ranked)
        return list(firsts.values())[:most]

    @property
    def incomplete(self) -> list[str]:
        """Returns each reason why the run is no whole answer. Empty if it is one."""
        cases, reasons = self.cases, []
        if self.out_of_date:
            reasons.append("it is out of date")
        if cases.errored:
            reasons.append(f"{counted(cases.errored, 'case')} errored")
        if cases.missing:
            reasons.append(f"no call has finished for {counted(cases.missing, 'case')}")
        if self.failed_redos:
            reasons.append(f"the redo failed for {counted(len(self.failed_redos), 'case')}")
        if self.cut_short:
            reasons.append("it was cut short")
        if self.unread:
            reasons.append("not every trace could be read")
        reasons += [f"{day.run} is incomplete" for day in self.earlier_days if day.incomplete]
        return [*reasons, *filter(None, [self.lack_of_grades])]

    @property
    def cut_short(self) -> bool:
        # Where the triage model cannot be reached, its failures are only unexplained, so only its cap counts.
        own = {purpose: stop for purpose, stop in self.stopped.items() if purpose is not Purpose.RECHECKS}
        return any(purpose is not Purpose.TRIAGE or stop.why is Halt.CAP for purpose, stop in own.items())

    @property
    def lack_of_grades(self) -> str:
        """Says that answers are ungraded, or is empty."""
        if self.ungraded:
            return f"{self.ungraded:,} of {counted(self.cases.total, 'case')} could not be graded"
        return "" if self.gated_metrics["pass_rate"].n or not self.cases.ok else "no check graded any case"

    def exit_code(self, gate: bool = False) -> int:
        """0 complete, and passed if `gate`; 1 a gate failed, if `gate`; 3 incomplete or undecided."""
        statuses = {result.status for result in self.gates} if gate and not self.out_of_date else set()
        earlier = {day.exit_code_with_gate for day in self.earlier_days if gate}
        if GateStatus.FAIL in statuses or 1 in earlier:
            return 1
        undecided = GateStatus.INCOMPLETE in statuses or (GateStatus.NOT_APPLICABLE in statuses and self.full)
        return 3 if undecided or 3 in earlier or self.incomplete or (gate and self.run.stub) else 0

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
            "out_of_date": self.out_of_date,
            "incomplete": self.incomplete,
            "metrics": _metrics(self.metrics),
            "holdout": self.holdout and self.holdout.to_json(),
            "failure_types": self.failure_types,
            "headline": {"mode": self.headline.mode, "text": self.headline.text},
            "unexplained": ranking.unexplained,
            "leads": [asdict(lead) for lead in self.evidence.leads],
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
            "suspect_labels": self.suspect_labels and self.suspect_labels.to_json(),
            "titles": self.titles,
            "warnings": self.warnings,
            "stopped": {purpose: asdict(stop) for purpose, stop in self.stopped.items()},
            "failed_redos": len(self.failed_redos),
            "earlier_days": [asdict(day) for day in self.earlier_days],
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


def ranked_results(
    results: Iterable[tuple[Row, Graded]],
    failures: Iterable[Failure],
    findings: Iterable[Finding],
    evidence: Evidence,
) -> Iterator[RankedResult]:
    """Joins each finding with its failure and its differences."""
    by_key = {row.key: (row, graded) for row, graded in results}
    failed = {failure.key: failure for failure in failures}
    for finding in findings:
        failure = failed.get(finding.key) or Failure.of(*by_key[finding.key], _ADVISORY)
        yield RankedResult(failure, finding, evidence.differences_of(finding.key))


def worst_exit_code(codes: Collection[int]) -> int:
    """A failed gate outranks what is incomplete."""
    return 1 if 1 in codes else max(codes)


def _metrics(metrics: dict[str, Metric]) -> dict[str, Any]:
    return {name: metric.to_json() for name, metric in metrics.items()}
