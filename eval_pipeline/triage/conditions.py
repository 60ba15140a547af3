"""The conditions that are tried as patterns. Each is a test in Python, and the same test as an expression."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eval_pipeline.expressions.links import has_link
from eval_pipeline.expressions.syntax import literal
from eval_pipeline.expressions.words import has_word, words_of
from eval_pipeline.records.values import excerpt
from eval_pipeline.stats.resampling import Ints

FEWEST_CASES = 4
_MOST_VALUES = 200
_LONGEST_VALUE = 80
_QUANTILES = (0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95)
_NUMERAL = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_CHARACTERS = {
    "a digit": "[0-9]",
    "a capital letter": "[A-Z]",
    "a word in capitals": "[A-Z]{3}",
    "a capital first letter": "^[A-Z]",
    "a line break": r"\n",
}
_SCRIPTS = {
    "accented letters": [(0xC0, 0xD6), (0xD8, 0xF6), (0xF8, 0x24F), (0x300, 0x36F), (0x1E00, 0x1EFF)],
    "Greek letters": [(0x370, 0x3FF)],
    "Cyrillic letters": [(0x400, 0x52F)],
    "Hebrew letters": [(0x590, 0x5FF)],
    "Arabic letters": [(0x600, 0x6FF)],
    "letters of an Indic script": [(0x900, 0xDFF)],
    "Thai letters": [(0xE00, 0xE7F)],
    "Japanese kana": [(0x3040, 0x30FF)],
    "Chinese characters": [(0x3400, 0x9FFF)],
    "Korean letters": [(0x1100, 0x11FF), (0xAC00, 0xD7AF)],
    "an emoji": [(0x2600, 0x27BF), (0x1F000, 0x1FAFF)],
    "characters outside ASCII": [(0x80, 0x10FFFF)],
}


@dataclass(frozen=True, slots=True)
class Condition:
    """`says` and `expression` are the texts to put before and after a column's name."""

    says: tuple[str, str]
    expression: tuple[str, str]
    holds: Callable[[Any], object]

    def met_by(self, values: Sequence[Any]) -> Ints:
        return np.array([index for index, value in enumerate(values) if self.holds(value)], np.int64)


Tried = tuple[Condition, Ints]
"""A condition, with the indexes of the values that meet it."""


def of_values(values: Sequence[Any], is_input: bool) -> Iterator[Tried]:
    """The conditions on one column. The plainest come first, since the first of two equals is shown."""
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    numeric = all(
        _NUMERAL.fullmatch(v) if type(v) is str else type(v) in (int, float) and abs(v) < 1e300
        for v in present
    )
    plain = [Condition(("", " is empty"), ("", " is null"), lambda value: value is None)]
    if kinds in ({str}, {bool}, {int}):
        yield from _indexed(values, lambda value: [value], equal_to, _MOST_VALUES)
    if present and numeric:
        plain += _thresholds([float(value) for value in present], float, ("", ""), " is {}")
    elif kinds == {str} and is_input:
        yield from _indexed(values, words_of, _has_word)
        plain += _of_text(present)
    elif kinds == {list}:
        if all(type(item) is str for value in present for item in value):
            yield from _indexed(values, set, _contains, _MOST_VALUES)
        plain += _thresholds(list(map(len, present)), len, ("len(", ")"), " has {} items")
    yield from ((condition, condition.met_by(values)) for condition in plain)


def of_tools(called: Sequence[list[str] | None]) -> Iterator[Tried]:
    for tool in sorted({tool for tools in called for tool in tools or ()}):
        listed = _contains(tool)
        for condition in (
            Condition(("", f"{tool} was called"), listed.expression, listed.holds),
            _negated(listed, ("", f"{tool} was never called")),
        ):
            yield condition, condition.met_by(called)


def of_tool_errors(errors: Sequence[list[str] | None]) -> Iterator[Tried]:
    for tool in sorted({tool for tools in errors for tool in tools or ()}):
        listed = _contains(tool)
        yield Condition(("", f"{tool} gave an error"), listed.expression, listed.holds), listed.met_by(errors)
    any_error = Condition(("", "a tool gave an error"), ("len(", ") > 0"), bool)
    yield any_error, any_error.met_by(errors)


def equal_to(wanted: str | int | float | bool) -> Condition:
    written = literal(wanted) if isinstance(wanted, str) else str(wanted).lower()
    shown = f"'{excerpt(wanted, _LONGEST_VALUE)}'" if isinstance(wanted, str) else written
    return Condition(("", f" is {shown}"), ("", f" = {written}"), lambda value: value == wanted)


def one_of(wanted: Sequence[str | int | float | bool]) -> Condition:
    if len(wanted) == 1:
        return equal_to(wanted[0])
    each = [equal_to(value) for value in wanted]
    *others, last = (one.says[1].removeprefix(" is ") for one in each)
    written = ", ".join(one.expression[1].removeprefix(" = ") for one in each)
    return Condition(
        ("", f" is {', '.join(others)} or {last}"), ("", f" in ({written})"), wanted.__contains__
    )


def _has_word(word: str) -> Condition:
    return Condition(
        ("", f" has the word '{word}'"),
        ("has_word(", f", {literal(word)})"),
        lambda text: isinstance(text, str) and has_word(text, word),
    )


def _contains(item: str) -> Condition:
    return Condition(
        ("", f" has '{item}'"),
        ("list_contains(", f", {literal(item)})"),
        lambda items: isinstance(items, list) and item in items,
    )


def _negated(condition: Condition, says: tuple[str, str]) -> Condition:
    before, after = condition.expression
    return Condition(says, (f"not {before}", after), lambda v: v is not None and not condition.holds(v))


def _indexed(
    values: Sequence[Any],
    parts: Callable[[Any], Collection[Any]],
    condition: Callable[[Any], Condition],
    most: int | None = None,
) -> Iterator[Tried]:
    """A condition for each part that enough of the values have, the commonest first."""
    having: dict[Any, list[int]] = defaultdict(list)
    for index, value in enumerate(values):
        for part in () if value is None else parts(value):
            having[part].append(index)
    common = [
        p for p, found in having.items() if len(found) >= FEWEST_CASES and len(str(p)) <= _LONGEST_VALUE
    ]
    for part in sorted(common, key=lambda part: (-len(having[part]), part))[:most]:
        yield condition(part), np.array(having[part], np.int64)


def _of_text(texts: Sequence[str]) -> Iterator[Condition]:
    def matching(name: str, for_sql: str, for_python: str) -> Condition:
        search = re.compile(for_python).search
        expression = ("regexp_matches(", f", {literal(for_sql)})")
        return Condition(("", f" has {name}"), expression, lambda v: isinstance(v, str) and search(v))

    if not all(map(str.isascii, texts)):
        for name, ranges in _SCRIPTS.items():
            for_sql = "".join(rf"\x{{{low:X}}}-\x{{{high:X}}}" for low, high in ranges)
            yield matching(name, f"[{for_sql}]", f"[{''.join(f'{chr(a)}-{chr(b)}' for a, b in ranges)}]")
    yield Condition(("", " has a link"), ("has_url(", ")"), lambda v: isinstance(v, str) and has_link(v))
    for name, pattern in _CHARACTERS.items():
        yield (condition := matching(name, pattern, pattern))
        yield _negated(condition, ("", f" has no {name.removeprefix('a ')}"))
    yield from _thresholds(list(map(len, texts)), len, ("length(", ")"), " has {} characters")


def _thresholds(
    numbers: Sequence[float], measure: Callable[[Any], float], around: tuple[str, str], says: str
) -> Iterator[Condition]:
    def beyond(bound: float, upwards: bool) -> Condition:
        def holds(value: Any) -> bool:
            try:
                return measure(value) >= bound if upwards else measure(value) <= bound
            except (TypeError, ValueError, OverflowError):
                return False

        written = str(int(bound)) if bound.is_integer() else repr(bound)
        return Condition(
            ("", says.format(f"{'at least' if upwards else 'at most'} {written}")),
            (around[0], f"{around[1]} {'>=' if upwards else '<='} {written}"),
            holds,
        )

    for bound in dict.fromkeys(np.quantile(np.array(numbers, float), _QUANTILES, method="lower").tolist()):
        yield from (beyond(bound, True), beyond(bound, False))
