"""Checks of the answer itself."""

import re
from typing import Any, ClassVar, Literal, Self

import regex
from pydantic import Field, JsonValue, field_validator, model_validator

from eval_pipeline.expressions.words import compiled, has_text, lowered
from eval_pipeline.grading.check import Check, Item
from eval_pipeline.grading.checks.figures import numbers_stated
from eval_pipeline.grading.checks.matching import (
    folded,
    is_broken_list,
    listed,
    members,
    parsed,
    same,
    shown,
)
from eval_pipeline.grading.checks.mentions import text_of
from eval_pipeline.records.grade import Grade
from eval_pipeline.records.values import plain_date
from eval_pipeline.tables.structures import unwrapped_code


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
    text, part = folded(written, False), folded(wanted, False)
    if (day := plain_date(part)) != part and day in text:
        return True
    if not has_text(text, part, ignore_case, whole_words):
        return False
    if not whole_words or not (part[:1].isdigit() or part[-1:].isdigit()):
        return True
    before = r"(?<!\d)(?<!\d[.,])" if part[:1].isdigit() else ""
    after = r"(?![.,]?\d)" if part[-1:].isdigit() else ""
    stands_alone = re.search(before + re.escape(lowered(part)) + after, lowered(text))
    return bool(stands_alone) and numbers_stated(text_of(wanted)) <= numbers_stated(written)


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
            compiled(pattern)
        except regex.error as error:
            raise ValueError(f"this is not a regular expression: {error}") from None
        return pattern

    def grade_answer(self, got: Any, item: Item) -> Grade:
        match = compiled(self.pattern, regex.I if self.ignore_case else 0).search(text_of(got))
        if match and self.absent:
            return Grade.failed(f"{shown(match[0])} matches {self.pattern}", "forbidden text")
        if not match and not self.absent:
            return Grade.failed(f"{shown(got)} does not match {self.pattern}", "wrong form")
        return Grade.passed()
