"""The check that a user's own Python function decides."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue

from eval_pipeline.grading.check import CostlyCheck, Grader, Item
from eval_pipeline.grading.checks.matching import shown
from eval_pipeline.grading.checks.scores import mean_score, scored
from eval_pipeline.grading.checks.user_code import arguments_for, pin_function
from eval_pipeline.grading.metrics.measures import Measure, Sheet
from eval_pipeline.records.grade import Grade
from eval_pipeline.records.problems import CallError
from eval_pipeline.records.settings import MAY_HOLD_SECRETS
from eval_pipeline.records.values import as_text
from eval_pipeline.variants.live_function import shown_name
from eval_pipeline.variants.pool import WorkerPool
from eval_pipeline.variants.variant import Setting


class Function(CostlyCheck):
    """Passes when your function says so.

    It gets what its parameters name: `output`, `case`, `trace`, `tools`, or any column. It returns true or
    false, a score, either of them with a reason, or None if it cannot tell. A failed `assert` is a fail.
    """

    type: Literal["python"]
    function: str
    """`checks.py:name` or `package.module:name`."""
    got: str = "output"
    """An expression: what the function gets as `output`."""
    args: Annotated[dict[str, JsonValue], MAY_HOLD_SECRETS] = Field(default_factory=dict)
    """Further arguments, the same for every case."""
    threshold: float = 1.0
    """The lowest score that passes."""
    timeout: float = Field(default=60, gt=0)
    """Seconds until the result is left ungraded."""
    watch: list[str] = Field(default_factory=list)
    """Globs of files that the function reads. A change to them, or to its source, grades again."""

    of_result = ("got",)
    reads_trace = True

    def pin(self, folder: Path) -> dict[str, Any]:
        return pin_function(folder, self.function, self.watch)

    def question(self, item: Item) -> Any:
        arguments = arguments_for(self.function, item, self.args)
        return arguments if isinstance(arguments, Grade) else {**arguments, "threshold": self.threshold}

    @asynccontextmanager
    async def open(self, setting: Setting) -> AsyncIterator[Grader]:
        async with WorkerPool(setting, [self.function]) as pool:

            async def grader(question: Any) -> Grade:
                try:
                    answer = await pool.call(self.function, question["arguments"], timeout=self.timeout)
                except CallError as error:
                    if error.cause.partition(":")[0] != "AssertionError":
                        raise
                    return Grade.failed(error.cause.partition(": ")[2] or _failed_assert(error))
                return returned_grade(answer.output, shown_name(self.function), self.threshold)

            yield grader

    def measures(self, sheet: Sheet) -> dict[str, Measure]:
        only_yes_or_no = sheet.graded.any() and all(score is None for score in sheet.facts("score"))
        return {} if only_yes_or_no else mean_score(sheet)


def _failed_assert(error: CallError) -> str:
    lines = [line.strip() for line in (error.detail or "").splitlines() if line.strip().startswith("assert")]
    return f"{lines[-1]} does not hold" if lines else error.cause


def returned_grade(returned: Any, function: str, threshold: float = 1.0) -> Grade:
    """The grade that a function meant by what it returned."""
    verdict, reason = returned, None
    if isinstance(returned, list) and len(returned) == 2 and isinstance(returned[1], str | None):
        verdict, reason = returned
    elif isinstance(returned, dict) and returned.keys() & {"passed", "score"}:
        verdict, reason = returned.get("passed", returned.get("score")), returned.get("reason")
    reason = as_text(reason)
    if verdict is None:
        return Grade.ungraded(reason or f"{function} returned None")
    if isinstance(verdict, bool):
        return Grade.passed(reason) if verdict else Grade.failed(reason or f"{function} returned False")
    if isinstance(verdict, int | float):
        return scored(verdict, threshold, reason)
    return Grade.ungraded(
        f"{function} returned {shown(returned)}. Return True, False or a score, alone or with a reason."
    )
