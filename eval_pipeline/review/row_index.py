"""Looks up a run's rows by slice and by the words in them."""

from collections.abc import Sequence
from functools import cached_property

from eval_pipeline.expressions.frame import Unevaluable
from eval_pipeline.grading.checks.labels import label_text
from eval_pipeline.grading.rows import Row, slice_values
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.grade import Graded, Outcome
from eval_pipeline.records.values import as_text
from eval_pipeline.triage.failures import Failure
from eval_pipeline.triage.sampling import passed_lot

SAMPLE_SIZE = 20


class RowIndex:
    """A row is its index in `rows`. Nothing here depends on modes or decisions."""

    def __init__(self, view: RunView, grades: Sequence[Graded], failures: Sequence[Failure]) -> None:
        self._view, self._rows, self._grades, self._suite = view, view.rows, grades, view.suite
        self.types = sorted({failure.type for failure in failures})

    @cached_property
    def outcomes(self) -> list[str]:
        """`passed`, `failed`, `ungraded`, `n/a`, `errored` or `missing`."""
        pairs = zip(self._rows, self._grades, strict=True)
        return [str(graded.outcome if row.answered else row.status) for row, graded in pairs]

    @cached_property
    def texts(self) -> list[str]:
        """All that a search reads, case-folded."""

        def text(row: Row, graded: Graded) -> str:
            result = row.result
            given = [result.output, result.error, *(result.tools or ())] if result else []
            cells = (row.case.row | row.case.inputs).values()
            reasons = [grade.reason for grade in graded.grades.values()]
            return "\n".join(map(as_text, [row.case.id, *cells, *given, *reasons])).casefold()

        return list(map(text, self._rows, self._grades))

    @cached_property
    def slices(self) -> dict[str, set[int]]:
        """Each slice's rows, under a name such as `language = de`."""
        found: dict[str, set[int]] = {}
        for name in self._suite.settings.cases.slices:
            for index, value in enumerate(
                slice_values(name, self._rows, self._suite.columns, self._view.traces)
            ):
                text = None if isinstance(value, Unevaluable) else label_text(value)
                found.setdefault(f"{name} = {text or '(empty)'}", set()).add(index)
        return dict(sorted(found.items()))

    @cached_property
    def passed_sample(self) -> list[int]:
        """Random passed cases, the same for everyone, and as far as may be from run to run."""
        passed = {
            row.case.id: index
            for index, row in reversed(list(enumerate(self._rows)))
            if self._grades[index].outcome in (Outcome.PASSED, Outcome.NOT_APPLICABLE) and row.answered
        }
        shuffled = sorted(passed, key=passed_lot)
        return [passed[case_id] for case_id in shuffled[:SAMPLE_SIZE]]
