"""The tables that pass between assets: what each is computed from, its schema, and its DataFrame."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from eval_pipeline.grading.metrics.changes import Change
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.grading.rows import Row
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.view import CasePart
from eval_pipeline.records.case import Case
from eval_pipeline.records.grade import Graded
from eval_pipeline.records.record_table import RecordTable
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import SuiteFile
from eval_pipeline.triage.evidence import Evidence, FailureEvidence
from eval_pipeline.triage.failures import Failure
from eval_pipeline.triage.findings import Finding
from eval_pipeline.triage.proposals import Proposal
from eval_pipeline.triage.ranking import RankedMode, Ranking
from eval_pipeline.triage.track_records import TrackRecord

if TYPE_CHECKING:
    import pandas as pd

UPSTREAM = {
    "grades": ("run",),
    "metrics": ("grades",),
    "failures": ("grades",),
    "evidence": ("failures", "grades"),
    "proposed_modes": ("evidence", "failures", "grades"),
    "confirmed_modes": ("proposed_modes", "failures", "grades"),
    "ranking": ("confirmed_modes", "evidence", "grades"),
    "comparison": ("metrics", "confirmed_modes", "failures", "grades"),
    "report": ("ranking", "metrics", "confirmed_modes", "proposed_modes", "evidence", "failures", "grades"),
}
"""The tables that each asset after `run` is computed from. The first says which run it is of."""


@dataclass(frozen=True)
class LabelsSummary:
    """What a `Suite` has besides its settings and its cases."""

    columns: list[str]
    pins: dict[str, Any]


@dataclass(frozen=True, slots=True)
class GradedResult:
    """One repeat of one case, with its result and its grades."""

    joined: Row
    graded: Graded


@dataclass(frozen=True, slots=True)
class NamedMetric:
    part: CasePart
    name: str
    measured: Metric


@dataclass(frozen=True, slots=True)
class NamedChange:
    kind: str
    """`metric`, `mode`, `failure type` or `slice`."""
    name: str
    change: Change


_RESULT = ("case_id", "repeat")
LABELS = RecordTable(Case, ["id"], summary=LabelsSummary)
RUN = RecordTable(Row, _RESULT, spread=["case", "result"])
GRADES = RecordTable(GradedResult, _RESULT, spread=["joined", "case", "result", "graded"])
METRICS = RecordTable(NamedMetric, ["part", "name"], spread=["measured", "estimate"])
FAILURES = RecordTable(Failure, _RESULT)
EVIDENCE = RecordTable(FailureEvidence, _RESULT, summary=Evidence)
PROPOSED_MODES = RecordTable(Proposal, _RESULT)
CONFIRMED_MODES = RecordTable(Finding, _RESULT, summary=list[TrackRecord])
RANKING = RecordTable(RankedMode, ["mode"], summary=Ranking)
COMPARISON = RecordTable(NamedChange, [], spread=["change"])

TABLES: dict[str, RecordTable[Any]] = {
    "labels": LABELS,
    "run": RUN,
    "grades": GRADES,
    "metrics": METRICS,
    "failures": FAILURES,
    "evidence": EVIDENCE,
    "proposed_modes": PROPOSED_MODES,
    "confirmed_modes": CONFIRMED_MODES,
    "ranking": RANKING,
    "comparison": COMPARISON,
}


def labels_table(suite: Suite) -> "pd.DataFrame":
    return LABELS.frame(suite.cases, LabelsSummary(suite.columns, suite.pins))


def suite_with_labels(file: SuiteFile, labels: "pd.DataFrame") -> Suite:
    """Returns the suite of these settings, with the cases of the `labels` table."""
    summary = vars(LABELS.summary(labels))
    return Suite(
        file.folder, file.settings, file.lines, file.saved_in, cases=LABELS.records(labels), **summary
    )


def table_of(analysis: Analysis, asset: str) -> "pd.DataFrame":
    """Returns one of the tables from `run` to `ranking`, which the analysis computes if it lacks it."""
    match asset:
        case "run":
            return RUN.frame(analysis.view.all_rows)
        case "grades":
            return GRADES.frame(list(map(GradedResult, analysis.view.all_rows, analysis.all_grades)))
        case "metrics":
            parts = list(CasePart) if analysis.suite.holdout else [CasePart.SHOWN]
            named = ((part, *item) for part in parts for item in analysis.of_part(part).metrics.items())
            return METRICS.frame([NamedMetric(*row) for row in named])
        case "confirmed_modes":
            return CONFIRMED_MODES.frame(analysis.confirmed_modes, analysis.track_records)
        case "evidence" | "ranking":
            whole = getattr(analysis, asset)
            return TABLES[asset].frame(whole.rows, replace(whole, rows=[]))
    return TABLES[asset].frame(getattr(analysis, asset))


def records_of(asset: str, table: "pd.DataFrame") -> Any:
    """Returns one of the tables from `metrics` to `ranking` in the form that `Analysis.given` takes."""
    records = TABLES[asset].records(table)
    match asset:
        case "metrics":
            return {part: {r.name: r.measured for r in records if r.part is part} for part in CasePart}
        case "confirmed_modes":
            return records, CONFIRMED_MODES.summary(table)
        case "evidence" | "ranking":
            return replace(TABLES[asset].summary(table), rows=records)
    return records
