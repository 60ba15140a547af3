"""The `label` check."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import Field, field_validator

from eval_pipeline.expressions.words import as_typed, same_but_for_case
from eval_pipeline.grading.check import Check, Item
from eval_pipeline.grading.checks.choices import may_choose, option_letter, option_letters, stated_choice
from eval_pipeline.records.grade import Grade
from eval_pipeline.records.settings import Settings
from eval_pipeline.records.values import as_text, composed, excerpt, plain_date
from eval_pipeline.tables.cells import as_bool, as_number, fold

_WHOLE = re.compile(r"-?(0|[1-9]\d*)\.0")

_NO_AND_YES = (("false", "true"), ("0", "1"), ("no", "yes"), ("n", "y"), ("f", "t"))


def label_text(value: Any) -> str | None:
    """A label as text: `true`, `1` and `spam` read the same from JSON and from a table. None if empty."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = plain_date(as_text(dict(sorted(value.items())) if isinstance(value, dict) else value).strip())
    # pandas and spreadsheets write the class 1 as 1.0.
    return (text[:-2] if text.endswith(".0") and _WHOLE.fullmatch(text) else text) or None


class Costly(Settings):
    """The mistake that costs most, reported apart from accuracy as `<check>.costly`."""

    name: str
    """What to call it, such as `scam called safe`."""
    expected: str
    """The label of the cases that are at risk."""
    got: list[str] = Field(default_factory=list)
    """The answers that make the mistake. By default, any wrong one."""

    @field_validator("expected", "got", mode="before")
    @classmethod
    def _as_labels(cls, value: Any, info: Any) -> Any:
        if info.field_name == "expected":
            return label_text(value)
        return [label_text(item) for item in (value if isinstance(value, list) else [value])]


class Label(Check):
    """Passes when the answer is the expected label. Letter case and spaces don't matter, nor does wrapping
    such as `**B**` or `Answer: (B)`."""

    type: Literal["label"]
    got: str = "output"
    """An expression: the answer."""
    expected: str
    """An expression about the case: the right answer. Where it is empty, the result is ungraded."""
    abstain: list[str | None] = Field(default_factory=list)
    """Answers that mean "I don't know"; `null` stands for no answer. Abstaining is a missed pick, not a wrong
    one, and is right where the expected label is in this list too."""
    costly: Costly | None = None
    confidence: str | None = None
    """An expression: the system's confidence, from 0 to 1. It adds a reliability table, `ece` and `brier`."""
    match_case: bool = False
    """Letter case and inner spaces do matter."""

    of_result = ("got", "confidence")
    of_case = ("expected",)

    def key(self, label: str | None) -> str | None:
        """Equal for labels that count as the same."""
        return label and (composed(label) if self.match_case else fold(label))

    def abstains(self, label: str | None) -> bool:
        return any(self.key(label) == self.key(word) for word in self.abstain)

    def classes(self, labels: Iterable[Any]) -> list[str]:
        """The distinct labels, each in its commonest spelling."""
        counts = Counter(text for value in labels if (text := label_text(value)) is not None)
        spellings = {self.key(text): text for text in sorted(counts, key=lambda text: (counts[text], text))}
        return sorted(spellings.values(), key=lambda text: (text.casefold(), text))

    def known_facts(self, values: dict[str, Any]) -> dict[str, Any]:
        return {"expected": label_text(values["expected"])}

    def titles(self) -> dict[str, str]:
        return {"costly": self.costly.name} if self.costly else {}

    def grade(self, item: Item) -> Grade:
        expected, got = label_text(item.values["expected"]), label_text(item.values["got"])
        if expected is None:
            return Grade.unlabelled(f"the case has no label: {self.expected} is empty")
        if got and isinstance(item.values["got"], str) and self.key(got) != self.key(expected):
            got = got if self.abstains(got) else self._class_in(got, expected)
        if got is not None and (
            expected.lower() in ("true", "false") or isinstance(item.values["got"], bool)
        ):
            got = _spelled_like(expected, got)
        facts: dict[str, Any] = {"expected": expected, "got": got}
        if self.confidence is not None:
            facts["confidence"] = _as_confidence(item.values["confidence"])
        if abstained := self.abstains(got):
            facts["abstained"] = True
        if self.key(got) == self.key(expected) or (abstained and self.abstains(expected)):
            return Grade.passed(**facts | {"got": expected})
        if abstained:
            return Grade.failed(
                f"abstained ({got or 'no answer'}), expected {expected}", f"abstained on {expected}", **facts
            )
        if got is None:
            return Grade.failed(f"{self.got} is absent or empty, expected {expected}", "no answer", **facts)
        if (letter := option_letter(expected)) and may_choose(got, letter):
            return Grade.ungraded(
                f'cannot tell which option "{excerpt(got)}" chooses. Have it end in "Answer: <letter>"',
                expected=expected,
            )
        kind = f"{expected} taken for {got}" if len(got) <= max(60, len(expected)) else "not a label"
        return Grade.failed(f"got {excerpt(got)}, expected {expected}", kind, **facts)

    def _class_in(self, answer: str, expected: str) -> str:
        """Returns the class that the answer gives, written as the label would write it."""
        letter = option_letter(expected)
        choice = stated_choice(answer, lettered=bool(letter)) or answer
        if letter and option_letter(choice):
            return expected.replace(letter, choice)
        if "," in expected and (options := option_letters(expected)) and options == option_letters(answer):
            return expected
        if not self.match_case and same_but_for_case(choice, as_typed(expected)):
            return expected
        return choice


def _spelled_like(label: str, answer: str) -> str:
    """A yes or a no, in the words that the label uses for them."""
    try:
        said = as_bool(answer)
    except ValueError:
        return answer
    return next((words[said] for words in _NO_AND_YES if label.lower() in words), answer)


def _as_confidence(value: Any) -> float | None:
    try:
        number = as_number(value)
    except ValueError:
        return None
    return number if 0 <= number <= 1 else None
