"""The `number` check."""

import re
from decimal import Decimal
from typing import Any, Literal

from pydantic import Field

from eval_pipeline.grading.check import Item
from eval_pipeline.grading.checks.answers import AnswerComparison
from eval_pipeline.grading.checks.figures import Figure, figures
from eval_pipeline.grading.checks.languages import LocaleName
from eval_pipeline.grading.checks.matching import as_number, shown
from eval_pipeline.grading.checks.mentions import text_of
from eval_pipeline.grading.checks.typesetting import boxes
from eval_pipeline.grading.checks.units import WrittenUnit, converted, is_named_after, unit_of
from eval_pipeline.records.grade import Grade, Outcome

_UNKNOWN = re.compile(r"\d[abnxyz]\}*$")
_GROUP_OR_FRACTION = re.compile(r"(?<![\d.,])[1-9]\d{0,2}[.,]\d{3}(?![.,]?\d)")
_WITH_DECIMAL_COMMA = "de"


class Number(AnswerComparison):
    """Passes when the answer's number is within a tolerance of the expected one. Where both have a unit or a
    currency, those count too."""

    type: Literal["number"]
    tolerance: float = Field(default=0, ge=0)
    """The largest difference allowed."""
    relative: float = Field(default=0, ge=0)
    """The same as a share of the expected number: 0.01 is 1%. The wider of the two applies."""
    pick: Literal["only", "first", "last"] = "only"
    """Which number counts in a text that has several. Under `only`, such a text fails. Where the text has a
    `\\boxed{…}`, only what is boxed is read."""
    locale: LocaleName | None = Field(default=None, exclude_if=lambda value: value is None)
    """How the answers write numbers, such as `de` or `pt_BR`. It decides whether `1.250` is 1250."""

    def grade_answer(self, got: Any, item: Item) -> Grade:
        label = self.wanted(item)
        grade = self._compare(got, label, self.locale)
        if grade.kind == "wrong number" and not self.locale:
            unsure = _GROUP_OR_FRACTION.search(f"{got} {label}")
            if unsure and self._compare(got, label, _WITH_DECIMAL_COMMA).outcome is Outcome.PASSED:
                return Grade.ungraded(
                    f"{shown(got)} is right only if a comma marks decimals. Set `locale`, such as en or de"
                )
        return grade

    def _compare(self, got: Any, label: Any, locale: str | None) -> Grade:
        # A bare label such as 1.250 was written by a program, whatever language the answers are in.
        labels = _figures(label, None if "," not in str(label) and as_number(label) else locale)
        if len({figure.value for figure in labels}) != 1 or (wanted := labels[0].value) is None:
            return Grade.unlabelled(f"the label {shown(label)} is not one number")
        found = _figures(got, locale)
        if not found:
            return Grade.failed(f"no number in {shown(got)}", "no number")
        if self.pick == "only" and len({figure.value for figure in found}) > 1:
            return Grade.failed(
                f"several numbers in {shown(got)}; `pick` says which counts", "several numbers"
            )
        figure = found[-1 if self.pick == "last" else 0]
        if (number := figure.value) is None:
            return Grade.failed(f"{shown(figure.written)} cannot be read as one number", "no number")
        if (
            (wanted_unit := unit_of(labels[0], self.locale))
            and (unit := unit_of(figure, self.locale))
            and not (unit.is_like(wanted_unit) or is_named_after(figure, wanted_unit))
        ):
            return self._across_units(number, unit, wanted, wanted_unit)
        return self._within_tolerance(number, wanted)

    def _within_tolerance(self, number: Decimal, wanted: Decimal) -> Grade:
        allowed = allowance(wanted, self.tolerance, self.relative)
        if abs(number - wanted) <= allowed:
            return Grade.passed()
        within = f" ± {allowed.normalize():f}" if allowed else ""
        return Grade.failed(f"got {number}, expected {wanted}{within}", "wrong number")

    def _across_units(
        self, number: Decimal, unit: WrittenUnit, wanted: Decimal, wanted_unit: WrittenUnit
    ) -> Grade:
        given, expected = f"{number} {unit.written}", f"{wanted} {wanted_unit.written}"
        in_wanted_unit = converted(number, unit, wanted_unit)
        if in_wanted_unit is not None and self._within_tolerance(in_wanted_unit, wanted) == Grade.passed():
            return Grade.passed()
        if self._within_tolerance(number, wanted) != Grade.passed():
            return Grade.failed(f"got {given}, expected {expected}", "wrong number")
        if in_wanted_unit is not None or unit.differs_from(wanted_unit):
            return Grade.failed(f"got {given}, expected {expected}", "wrong unit")
        return Grade.ungraded(
            f'cannot tell whether "{given}" is "{expected}". To compare numbers alone, give the label no unit'
        )


def allowance(wanted: Decimal, tolerance: float, relative: float) -> Decimal:
    return max(Decimal(str(tolerance)), Decimal(str(relative)) * abs(wanted))


def _figures(value: Any, locale: str | None) -> list[Figure]:
    text = text_of(value)
    if not (locale and isinstance(value, str)) and (number := as_number(value)) is not None:
        return [Figure(text, number)]
    return [_boxed(box, text, locale) for box in boxes(text)] or figures(text, locale)


def _boxed(box: str, text: str, locale: str | None) -> Figure:
    """Returns the one number in a box, whose unit may follow the box."""
    inside = box[1:-1].rpartition("=")[2]
    found = [] if _UNKNOWN.search(box) else figures("{" + inside + "}", locale)
    if len(found) != 1:
        return Figure(box[1:-1], None)
    after = text[text.rfind(box) + len(box) :][:40].lstrip("$")
    with_unit = figures(inside + after, locale)[:1]
    return with_unit[0] if with_unit == found else found[0]
