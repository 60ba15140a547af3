"""Checks of the answer itself."""

import re
from decimal import Decimal
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from eval_pipeline.grading.check import Check, Item
from eval_pipeline.grading.checks.figures import Figure, figures, numbers_stated
from eval_pipeline.grading.checks.matching import (
    as_number,
    folded,
    is_broken_list,
    listed,
    members,
    parsed,
    same,
    shown,
)
from eval_pipeline.grading.checks.mentions import text_of
from eval_pipeline.grading.checks.typesetting import boxes
from eval_pipeline.records.grade import Grade
from eval_pipeline.records.values import composed
from eval_pipeline.tables.structures import unwrapped_code

_UNKNOWN = re.compile(r"\d[abnxyz]\}*$")


class AnswerCheck(Check):
    """A check of one value from the output. It fails where that is absent."""

    got: str = "output"
    """An expression: the part of the output to grade."""

    of_result: ClassVar[tuple[str, ...]] = ("got",)

    def grade(self, item: Item) -> Grade:
        if item.values["got"] is None:
            return no_answer(self.got)
        return self.grade_answer(item.values["got"], item)

    def grade_answer(self, got: Any, item: Item) -> Grade:
        raise NotImplementedError


def no_answer(expression: str) -> Grade:
    return Grade.failed(f"{expression} is absent", "no answer")


def no_label(expression: str | None) -> Grade:
    return Grade.unlabelled(f"the case has no label: {expression} is empty")


def broken_list(label: str) -> Grade:
    return Grade.unlabelled(f'the label {shown(label)} is not a whole list. Write it as ["a", "b"]')


class AnswerComparison(AnswerCheck):
    """A check of the answer against a label or a constant. Without the label it is ungraded."""

    expected: str | None = None
    """An expression about the case, such as a column's name: the right answer."""
    value: JsonValue = None
    """The right answer of every case, in place of `expected`."""

    of_case = ("expected",)

    @model_validator(mode="after")
    def _has_one_right_answer(self) -> Self:
        if (self.expected is None) == (self.value is None):
            raise ValueError("give either `expected` (a column or an expression) or `value` (a constant)")
        return self

    def wanted(self, item: Item) -> Any:
        return self.value if self.expected is None else item.values["expected"]

    def grade(self, item: Item) -> Grade:
        return no_label(self.expected) if self.wanted(item) is None else super().grade(item)


class Exact(AnswerComparison):
    """Passes when the answer is the expected one, or one of a list, apart from white space at its ends."""

    type: Literal["exact"]
    ignore_case: bool = False

    def grade_answer(self, got: Any, item: Item) -> Grade:
        wanted = self.wanted(item)
        choices = [wanted, *listed(parsed(wanted))]
        if isinstance(parsed(got), list):
            choices = [wanted, *(choice for choice in choices if isinstance(choice, str))]
        forms = [got, unwrapped_code(got)] if isinstance(got, str) else [got]
        if any(same(form, choice, self.ignore_case) for form in forms for choice in choices):
            return Grade.passed()
        hint = " (only the case differs)" if any(same(got, choice, True) for choice in choices) else ""
        return Grade.failed(f"got {shown(got)}, expected {shown(wanted)}{hint}", "wrong answer")


class Contains(AnswerComparison):
    """Passes when the answer contains the expected text, or texts."""

    type: Literal["contains"]
    need: Literal["all", "any", "none"] = "all"
    """How many of the texts the answer must contain."""
    separator: str | None = Field(default=None, min_length=1)
    """Splits a cell into several texts."""
    ignore_case: bool = True
    whole_words: bool = False
    """Don't find "no" in "know", or 15 in 150."""

    def grade_answer(self, got: Any, item: Item) -> Grade:
        if self.expected and is_broken_list(self.wanted(item)):
            return broken_list(self.wanted(item))
        texts = [text for text in members(self.wanted(item), self.separator) if folded(text)]
        if not texts:
            return Grade.passed() if self.need == "none" else no_label(self.expected or "value")
        answer = text_of(got)
        found = [text for text in texts if holds(answer, text, self.whole_words, self.ignore_case)]
        if self.need == "none":
            forbidden = ", ".join(map(shown, found))
            return Grade.failed(f"contains {forbidden}", "forbidden text") if found else Grade.passed()
        if len(found) == len(texts) or (found and self.need == "any"):
            return Grade.passed()
        missing = ", ".join(shown(text) for text in texts if text not in found)
        return Grade.failed(f"{missing} not in {shown(got)}", "missing text")


def holds(written: str, wanted: Any, whole_words: bool, ignore_case: bool = True) -> bool:
    """Whether the text holds what is wanted. As a whole word, 5 is not in 15, 0.5, 5,000 or 10^5."""
    text, part = folded(written, ignore_case), folded(wanted, ignore_case)
    if not whole_words:
        return part in text
    before = r"(?<!\d[.,])" if part[:1].isdigit() else ""
    after = r"(?![.,]\d)" if part[-1:].isdigit() else ""
    if not re.search(rf"(?<!\w){before}{re.escape(part)}{after}(?!\w)", text):
        return False
    return not (before or after) or numbers_stated(text_of(wanted)) <= numbers_stated(written)


class Regex(AnswerCheck):
    """Passes when `pattern` is found in the answer."""

    type: Literal["regex"]
    pattern: str
    """A regular expression in Python's syntax. Anchor it with ^ and $ to match the whole answer."""
    absent: bool = False
    """Pass when it is not found."""
    ignore_case: bool = False

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(composed(pattern))
        except re.error as error:
            raise ValueError(f"this is not a regular expression: {error}") from None
        return pattern

    def grade_answer(self, got: Any, item: Item) -> Grade:
        match = re.search(composed(self.pattern), text_of(got), re.I if self.ignore_case else 0)
        if match and self.absent:
            return Grade.failed(f"{shown(match[0])} matches {self.pattern}", "forbidden text")
        if not match and not self.absent:
            return Grade.failed(f"{shown(got)} does not match {self.pattern}", "wrong form")
        return Grade.passed()


class Number(AnswerComparison):
    """Passes when the answer's number is within a tolerance of the expected one."""

    type: Literal["number"]
    tolerance: float = Field(default=0, ge=0)
    """The largest difference allowed."""
    relative: float = Field(default=0, ge=0)
    """The same as a share of the expected number: 0.01 is 1%. The wider of the two applies."""
    pick: Literal["only", "first", "last"] = "only"
    """Which number counts in a text that has several. Under `only`, such a text fails. Where the text has a
    `\\boxed{…}`, only what is boxed is read."""

    def grade_answer(self, got: Any, item: Item) -> Grade:
        labels = _figures(self.wanted(item))
        if len(labels) != 1 or (wanted := labels[0].value) is None:
            return Grade.unlabelled(f"the label {shown(self.wanted(item))} is not one number")
        found = _figures(got)
        if not found:
            return Grade.failed(f"no number in {shown(got)}", "no number")
        if self.pick == "only" and len({figure.value for figure in found}) > 1:
            return Grade.failed(
                f"several numbers in {shown(got)}; `pick` says which counts", "several numbers"
            )
        figure = found[-1 if self.pick == "last" else 0]
        if (number := figure.value) is None:
            return Grade.failed(f"{shown(figure.written)} cannot be read as one number", "no number")
        allowed = allowance(wanted, self.tolerance, self.relative)
        if abs(number - wanted) <= allowed:
            return Grade.passed()
        within = f" ± {allowed.normalize():f}" if allowed else ""
        return Grade.failed(f"got {number}, expected {wanted}{within}", "wrong number")


def allowance(wanted: Decimal, tolerance: float, relative: float) -> Decimal:
    return max(Decimal(str(tolerance)), Decimal(str(relative)) * abs(wanted))


def _figures(value: Any) -> list[Figure]:
    text = text_of(value)
    if (number := as_number(value)) is not None:
        return [Figure(text, number)]
    boxed = [(box, [] if _UNKNOWN.search(box) else figures(box.rpartition("=")[2])) for box in boxes(text)]
    return [one[0] if len(one) == 1 else Figure(box[1:-1], None) for box, one in boxed] or figures(text)
