"""Failures, each with all that is needed to diagnose it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from eval_pipeline.expressions.frame import truth
from eval_pipeline.grading.check import Check
from eval_pipeline.grading.rows import Row, Traces, result_frame
from eval_pipeline.records.annotation import OutputKey
from eval_pipeline.records.grade import Graded, Outcome
from eval_pipeline.records.result import Result, Stop

FLAGGED = "flagged by a person"

Key = tuple[str, int]
"""A case's id, and a repeat."""


@dataclass(frozen=True, slots=True)
class Failure:
    case_id: str
    repeat: int
    type: str
    """What went wrong."""
    reasons: dict[str, str]
    """The reason of each check that failed, advisory ones too."""
    inputs: dict[str, Any]
    labels: dict[str, Any]
    """The case's other columns."""
    output: Any
    tools: list[str] | None
    stop: str
    result_id: int
    """Where its trace is."""
    input_hash: str
    output_hash: str
    check: str | None = None
    """The check that its type is named after, if any."""
    trace_hash: str | None = None

    @property
    def key(self) -> Key:
        return self.case_id, self.repeat

    @property
    def why(self) -> str:
        """Each check's reason, on one line."""
        return "; ".join(f"{check}: {reason}" for check, reason in self.reasons.items())

    @property
    def output_key(self) -> OutputKey:
        return self.case_id, self.input_hash, self.output_hash, self.trace_hash

    @classmethod
    def of(cls, row: Row, graded: Graded, failure_type: str, check: str | None = None) -> "Failure":
        case, result = row.case, row.result
        assert result
        return cls(
            case_id=case.id,
            repeat=row.repeat,
            type=failure_type,
            reasons={name: g.reason for name, g in graded.grades.items() if g.outcome is Outcome.FAILED},
            inputs=case.inputs,
            labels={name: value for name, value in case.row.items() if name not in case.inputs},
            output=result.output,
            tools=result.tools,
            stop=result.stop,
            result_id=result.id,
            input_hash=case.input_hash,
            output_hash=result.output_hash,
            check=check,
            trace_hash=result.trace_hash,
        )


def find_failures(
    rows: Sequence[Row],
    graded: Sequence[Graded],
    checks: Mapping[str, Check],
    types: Mapping[str, str],
    columns: Sequence[str],
    traces: Traces,
) -> list[Failure]:
    """The failed results. The first of `types` that matches names one, or else its first failed check."""
    failed = [(row, g) for row, g in zip(rows, graded, strict=True) if g.outcome is Outcome.FAILED]
    frame = result_frame([row.case for row, _ in failed], [row.result for row, _ in failed], columns, traces)
    matches = {name: frame.evaluate(condition) for name, condition in types.items()}
    failures = []
    for index, (row, grades) in enumerate(failed):
        assert row.result
        named = next((name for name, column in matches.items() if truth(column[index])), None)
        failures.append(
            Failure.of(row, grades, *((named, None) if named else _type(row.result, grades, checks)))
        )
    return failures


def _type(result: Result, graded: Graded, checks: Mapping[str, Check]) -> tuple[str, str | None]:
    if result.fallback:
        return "production fallback", None
    if result.stop is not Stop.DONE:
        return result.stop.replace("_", " "), None
    name, grade = next(
        (name, grade)
        for name, grade in graded.grades.items()
        if grade.outcome is Outcome.FAILED and not checks[name].advisory
    )
    return f"{name}: {grade.kind}" if grade.kind else name, name
