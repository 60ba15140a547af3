"""The tables that `export` writes: a run's results, or the suspect labels."""

from typing import Any

from eval_pipeline.grading.rows import Row
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.suspects import suspects_of
from eval_pipeline.pipeline.tables import RUN
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.case import Case
from eval_pipeline.records.result import RESULT_COLUMNS
from eval_pipeline.tables.arrow import field_names
from eval_pipeline.triage.findings import decision_on

_RENAME_A_CASES_COLUMN = (
    "error",
    "stop",
    "tools",
    "steps",
    "seconds",
    "cost",
    "input_tokens",
    "output_tokens",
)
"""The other fields of a result give way to a case's column, so that a new field never renames one."""


def export_columns(analysis: Analysis) -> dict[str, list[Any]]:
    """Returns a row for each result, with its case, output, grades and mode."""
    run = analysis.view.run
    pairs = [(row, g) for row, g in zip(analysis.view.rows, analysis.grades, strict=True) if row.result]
    rows = [row for row, _ in pairs]
    findings = [analysis.findings.get(n) for n, row in enumerate(analysis.view.rows) if row.result]
    outputs = RUN.columns["output"].cells(rows)

    def notes(row: Row) -> str | None:
        decision = decision_on(row, analysis.decisions)
        return "\n".join(said.note or "" for said in decision.notes) or None if decision else None

    about = {"suite": run.suite, "run": run.name, "variant": run.variant, "stub": run.stub}
    before: dict[str, list[Any]] = {
        **{name: [value] * len(rows) for name, value in about.items()},
        "case_id": [row.case.id for row in rows],
        "repeat": [row.repeat for row in rows],
    }
    after: dict[str, list[Any]] = {
        "output": outputs,
        **{
            f"output.{key}": [output.get(key) if isinstance(output, dict) else None for output in outputs]
            for key in field_names(outputs)
        },
        "status": [row.status.value for row in rows],
        "outcome": [graded.outcome.value for _, graded in pairs],
        "failure_type": [finding and finding.type for finding in findings],
        "mode": ["; ".join(f.modes) or None if f and analysis.settings.modes else None for f in findings],
        "proposer": [finding and finding.proposer for finding in findings],
        "label_wrong": [bool(finding and finding.label_wrong) for finding in findings],
        "notes": [notes(row) for row in rows],
    }
    for check in analysis.settings.checks:
        after[f"grade.{check}"] = [graded.grades[check].outcome.value for _, graded in pairs]
        after[f"reason.{check}"] = [graded.grades[check].reason or None for _, graded in pairs]
    theirs = {name.casefold() for name in analysis.suite.columns}
    fields = [name for name in RESULT_COLUMNS if name in _RENAME_A_CASES_COLUMN or name not in theirs]
    after |= {name: RUN.columns[name].cells(rows) for name in fields}
    return _around_cases(before, [row.case for row in rows], analysis.suite.columns, after)


def suspect_columns(view: RunView) -> dict[str, list[Any]]:
    """Returns a row for each suspect label, with its case. Those on which the most runs agree come first."""
    suspects = suspects_of(view)
    cases = [suspect.case for suspect in suspects]
    after: dict[str, list[Any]] = {
        "check": [suspect.check for suspect in suspects],
        "suspect_label": [suspect.label for suspect in suspects],
        "agreed_answer": [suspect.answer for suspect in suspects],
        "agreeing": [len(suspect.variants) for suspect in suspects],
        "answered": [suspect.answered for suspect in suspects],
        "agreeing_runs": ["; ".join(suspect.variants) for suspect in suspects],
    }
    return _around_cases({"case_id": [case.id for case in cases]}, cases, view.suite.columns, after)


def _around_cases(
    before: dict[str, list[Any]], cases: list[Case], columns: list[str], after: dict[str, list[Any]]
) -> dict[str, list[Any]]:
    """A case's column that shares a name with one of ours becomes `cases.name`."""
    ours = {name.casefold() for name in (*before, *after)}
    theirs = {
        f"cases.{name}" if name.casefold() in ours else name: [case.row.get(name) for case in cases]
        for name in columns
    }
    return before | theirs | after
