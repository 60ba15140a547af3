"""Checks of what another tool recorded: its scores, and the tool calls that went wrong."""

from typing import Literal

from eval_pipeline.grading.check import Check, GradedBy, Item
from eval_pipeline.grading.checks.scores import mean_score, scored
from eval_pipeline.grading.metrics.measures import Measure, Sheet
from eval_pipeline.records.grade import NOT_APPLICABLE, Grade
from eval_pipeline.records.result import SCORE_EVENT, Result, StepKind, recorded_scores
from eval_pipeline.records.values import as_text, excerpt


class RecordedScore(Check):
    """Passes when the score that another tool gave this result reaches `threshold`. The score is in the
    trace, as the event `score` with a `name`, a `value` and perhaps a `reason` and a verdict, `passed`."""

    type: Literal["recorded_score"]
    score: str
    """The score's name."""
    threshold: float | None = None
    """By default the tool's own verdict decides, and without one a score must reach 1."""
    at_most: float | None = None
    """For a score of which less is better: the highest that passes. It overrules `threshold`."""
    neutral: float | None = None
    """A score that neither passes nor fails, such as the 0 between -1 and 1."""
    comment: str | None = None
    """The column of users' comments. Like the score's own column, it is never shown as where a run fails."""
    optional: bool = False
    """The check does not apply to a result without this score. By default such a result is ungraded."""
    by: GradedBy = "code"
    """Who gave the score."""

    needs_trace = True
    reads_trace = True

    @property
    def graded_by(self) -> GradedBy:
        return self.by

    def restates(self, field: str) -> bool:
        around = self.score.rpartition(".")[0] if self.by == "person" else None
        return any(f".{name}." in f".{field}." for name in (self.score, self.comment, around) if name)

    def loads_trace_of(self, result: Result) -> bool:
        return self.narrows or (result.scores is None and SCORE_EVENT in (result.events or ()))

    def grade(self, item: Item) -> Grade:
        scores = item.result.scores or recorded_scores(item.trace)
        given = [score for score in scores if score.get("name") == self.score]
        if not given:
            return NOT_APPLICABLE if self.optional else Grade.ungraded(f"no {self.score} was recorded")
        value, passed = given[-1].get("value"), given[-1].get("passed")
        reason = given[-1]["reason"]
        if not isinstance(value, int | float):
            return Grade.ungraded(
                f"{self.score} is {excerpt(value) or 'empty'}, not a number. {reason}".strip()
            )
        if value == self.neutral and passed is None:
            return NOT_APPLICABLE
        if self.at_most is not None:
            if value <= self.at_most:
                return Grade.passed(reason, score=float(value))
            return Grade.failed(
                reason or f"{self.score} is {value:g}, over {self.at_most:g}", score=float(value)
            )
        if self.threshold is not None or not isinstance(passed, bool):
            return scored(float(value), 1.0 if self.threshold is None else self.threshold, reason)
        if passed:
            return Grade.passed(reason, score=float(value))
        return Grade.failed(
            reason or f"{self.score} failed", as_text(given[-1].get("kind")), score=float(value)
        )

    def measures(self, sheet: Sheet) -> dict[str, Measure]:
        return mean_score(sheet)


class NoToolErrors(Check):
    """Passes when no tool call ended in an error."""

    type: Literal["no_tool_errors"]

    needs_trace = True
    reads_trace = True

    def loads_trace_of(self, result: Result) -> bool:
        """Where the calls were read from model requests, only the trace shows which are in doubt."""
        return self.narrows or bool(result.tools and (result.requests or result.tool_errors != []))

    def grade(self, item: Item) -> Grade:
        for step in item.trace:
            if step.kind is StepKind.TOOL and step.error is not None:
                return Grade.failed(f"{step.name} failed: {excerpt(as_text(step.error), 200)}", step.name)
        if doubtful := next((step for step in item.trace if step.may_have_failed), None):
            return Grade.ungraded(
                f"the model's requests do not show whether {doubtful.name} failed. Put @trace.tool on it"
            )
        return Grade.passed()
