"""The check of an extracted object, with a rate for each field."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from eval_pipeline.grading.check import Item
from eval_pipeline.grading.checks.answers import AnswerComparison
from eval_pipeline.grading.checks.field_values import Fault, FieldComparison, field_names
from eval_pipeline.grading.checks.matching import (
    as_number,
    is_built_from_cells,
    parsed,
    parsed_answer,
    same,
    shown,
)
from eval_pipeline.grading.checks.numbers import allowance
from eval_pipeline.grading.metrics.measures import Flags, Measure, Sheet
from eval_pipeline.records.grade import Grade
from eval_pipeline.records.values import is_code

PER_FIELD = ("field", *Fault)
"""The kinds of metric that each field has, as in `<check>.field.<name>`."""
MOST_FIELDS = 200

Amount = Annotated[float, Field(ge=0)]


def _unset(value: Any) -> bool:
    """A key that is left out of a dump changes no hash of a suite that does not use it."""
    return not value


class Fields(AnswerComparison):
    """Passes when each field of the expected object has the same value in the answer, which may have more."""

    type: Literal["fields"]
    ignore_case: bool = False
    tolerance: Amount | dict[str, Amount] = Field(default=0, exclude_if=_unset)
    """The largest difference allowed in a number: one for all the label's numbers, or by field, as in
    `{total: 0.01}`."""
    relative: Amount | dict[str, Amount] = Field(default=0, exclude_if=_unset)
    """The same as a share of the expected number. The wider of the two applies."""
    strict: bool = Field(default=False, exclude_if=_unset)
    """A value in a field that the label lacks is invented. Otherwise only where the label has null."""
    any_order: bool = Field(default=False, exclude_if=_unset)
    """A list's items may come in any order."""

    def names(self, labels: Iterable[Any]) -> list[str]:
        """The fields that get metrics: the commonest, in the order of the labels."""
        objects = (label for label in map(parsed, labels) if isinstance(label, dict))
        times = Counter(name for label in objects for name in field_names(label))
        kept = {name for name, _ in times.most_common(MOST_FIELDS)}
        return [name for name in times if name in kept]

    def known_facts(self, values: dict[str, Any]) -> dict[str, Any]:
        label = parsed(self.value if self.expected is None else values["expected"])
        if not isinstance(label, dict):
            return {}
        # Until an object is found in the answer, every value is missing.
        missing = [(name, Fault.MISSING) for name in field_names(label, only_filled=True)]
        return {"fields": field_names(label), "faults": missing}

    def grade(self, item: Item) -> Grade:
        grade = super().grade(item)
        return replace(grade, facts=self.known_facts(item.values) | (grade.facts or {}) or None)

    def grade_answer(self, got: Any, item: Item) -> Grade:
        wanted = parsed(self.wanted(item))
        if not isinstance(wanted, dict) or not wanted:
            return Grade.unlabelled(f"the label {shown(wanted)} is not a JSON object with fields")
        if not isinstance(answer := parsed_answer(got), dict):
            return Grade.failed(f"{shown(got)} is not an object", "not an object")
        if not (found := FieldComparison(self._agree, self.strict, self.any_order).faults(answer, wanted)):
            return Grade.passed(faults=[])
        return Grade.failed(
            "; ".join(fault.sentence for fault in found),
            f"wrong {found[0].place}",
            faults=list(dict.fromkeys(pair for fault in found for pair in fault.affected())),
            causes=list(dict.fromkeys(f"{fault.fault} {fault.field}" for fault in found)),
        )

    def measures(self, sheet: Sheet) -> dict[str, Measure]:
        size, position = len(sheet.grades), {name: n for n, name in enumerate(sheet.classes)}
        labelled = np.zeros((len(position), size), bool)
        faulty = {fault: np.zeros((len(position), size), bool) for fault in Fault}
        any_field = {fault: np.zeros(size, bool) for fault in Fault}
        for row, (names, faults) in enumerate(zip(sheet.facts("fields"), sheet.facts("faults"), strict=True)):
            labelled[[position[name] for name in names or () if name in position], row] = True
            for name, fault in faults or ():
                any_field[fault][row] = True
                faulty[fault][[position[one] for one in _with_outer(name) if one in position], row] = True

        def rate(hits: Flags, rows: Flags | bool, good: bool = False) -> Measure:
            return sheet.rate(hits, sheet.graded & rows, sheet.ungraded & rows, higher_is_better=good)

        found = {f"{fault}_rate": rate(any_field[fault], True) for fault in Fault}
        for name, n in position.items():
            rows = True if self.strict else labelled[n]
            right = ~np.logical_or.reduce([faulty[fault][n] for fault in Fault])
            found[f"field.{name}"] = rate(right, rows, good=True)
            found |= {f"{fault}.{name}": rate(faulty[fault][n], rows) for fault in Fault}
        return found

    def _agree(self, field: str, got: Any, wanted: Any) -> bool:
        # Digits that are text on both sides, such as a postcode, have a tolerance only by name.
        are_digits = isinstance(got, str) and isinstance(wanted, str) and wanted.strip().isdecimal()
        is_exact = are_digits or is_code(wanted)

        def given(setting: float | dict[str, float]) -> float:
            return setting.get(field, 0) if isinstance(setting, dict) else 0 if is_exact else setting

        if same(got, wanted, self.ignore_case, typed=not is_built_from_cells(self.expected)):
            return True
        numbers: list[Decimal] = [n for value in (got, wanted) if (n := as_number(value)) is not None]
        allowed = len(numbers) == 2 and allowance(numbers[1], given(self.tolerance), given(self.relative))
        return bool(allowed) and abs(numbers[0] - numbers[1]) <= allowed


def _with_outer(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:n]) for n in range(1, len(parts) + 1)]
