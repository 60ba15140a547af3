"""What every kind of check has in common."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from eval_pipeline.models.prices import Prices
from eval_pipeline.records.case import Case
from eval_pipeline.records.grade import Grade
from eval_pipeline.records.result import Result, Trace
from eval_pipeline.records.settings import Settings
from eval_pipeline.variants.variant import Setting

if TYPE_CHECKING:
    from eval_pipeline.grading.metrics.measures import Measure, Sheet

GradedBy = Literal["code", "model", "person"]


@dataclass(frozen=True, slots=True)
class Item:
    """One result as a check sees it: narrowed to the check's `turn` or `step`, and never an error."""

    case: Case
    result: Result
    values: dict[str, Any]
    """The value of each of the check's expressions, by key. An absent output field is None."""
    trace: Trace
    """Empty unless the check `loads_trace_of` the result."""
    pinned: Any = None
    """What the check's `pin` returned when the run was made."""
    user_messages: Sequence[Any] = ()
    """What a simulated user had told the system by the turn that is graded. Empty if `trace` is not read."""

    @property
    def has_trace(self) -> bool:
        """Whether the system reported one, or else there is its conversation with a simulated user."""
        return self.result.tools is not None or self.result.trace_hash is not None


class Check(Settings):
    """A test of a result."""

    type: str
    when: str | None = None
    """An expression. The check applies only where it is true, and is ungraded where it is NULL."""
    advisory: bool = False
    """Report the check, but don't let it decide the result."""
    turn: int | None = Field(default=None, ge=1)
    """Grade this turn of a conversation, counted from 1."""
    step: str | None = None
    """Grade the output of this named step of a workflow, or of this named retrieval."""

    of_result: ClassVar[tuple[str, ...]] = ()
    """The keys that hold an expression about the result. If it cannot be evaluated, the check fails."""
    of_case: ClassVar[tuple[str, ...]] = ()
    """The keys that hold an expression about the case alone, such as `expected`."""
    needs_trace: ClassVar[bool] = False
    """A result with no trace is ungraded."""
    reads_trace: ClassVar[bool] = False
    """The check reads the steps, not only `result.tools` and `result.events`, so they are loaded."""

    @property
    def graded_by(self) -> GradedBy:
        return "code"

    @property
    def narrows(self) -> bool:
        """Whether it grades one turn or step."""
        return self.turn is not None or self.step is not None

    @property
    def loads_trace(self) -> bool:
        return self.reads_trace or self.narrows

    def loads_trace_of(self, result: Result) -> bool:
        return self.loads_trace

    def grade(self, item: Item) -> Grade:
        raise NotImplementedError

    def expressions(self) -> dict[str, str]:
        """The text of each expression that is set, by its key in `Item.values`."""
        keys = self.of_result + self.of_case
        return {key: text for key in keys if (text := getattr(self, key)) is not None}

    def restates(self, field: str) -> bool:
        """Whether a field of the case, with dots between its parts, only repeats this check's verdict."""
        return False

    def known_facts(self, values: dict[str, Any]) -> dict[str, Any]:
        """The facts of a grade that follow from the `of_case` values alone, when there is no answer."""
        return {}

    def pin(self, folder: Path) -> Any:
        """The JSON that the check needs from the suite's folder, kept with the run. May raise `BadInput`."""
        return None

    def measures(self, sheet: "Sheet") -> "dict[str, Measure]":
        """Metrics besides `pass_rate` and `failed`, each by its name after `<check>.`."""
        return {}

    def titles(self) -> dict[str, str]:
        """A few words on each of those metrics that a short report should show."""
        return {}


Grader = Callable[[Any], Awaitable[Grade]]


class CostlyCheck(Check):
    """A check that calls a model or runs code. Each verdict is stored under its question, and got once.

    An ungraded verdict is not stored, so it is tried again next time.
    """

    def question(self, item: Item) -> Any:
        """Everything that the grader sees, as JSON; or a `Grade`, when there is nothing to ask."""
        raise NotImplementedError

    def open(self, setting: Setting) -> AbstractAsyncContextManager[Grader]:
        """Gets ready to answer questions. A `CallError` from the grader leaves that result ungraded."""
        raise NotImplementedError

    def models(self) -> list[str]:
        """The models that the check calls."""
        return []

    def worst_case(self, case: Case, output_tokens: int, prices: Prices) -> float | None:
        """The most that one verdict on an output of that size can cost. None if there is no telling."""
        return 0.0
