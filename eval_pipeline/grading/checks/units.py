"""The unit or currency that is written beside a figure. CLDR names them, and Pint converts them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, lru_cache
from itertools import product
from typing import Any

from babel import Locale

from eval_pipeline.expressions.words import has_text, is_word_edge
from eval_pipeline.grading.checks.figures import Figure
from eval_pipeline.grading.checks.languages import COMMON
from eval_pipeline.grading.checks.typesetting import plain_signs

_LONGEST_NAME = 30
_MONEY = "currency-"
_DEGREES = {"temperature-celsius", "temperature-fahrenheit", "angle-degree"}
_ALIASES = {
    **dict.fromkeys(("°", "degree", "degrees"), _DEGREES),
    **dict.fromkeys(("C", "° C", "degrees C"), frozenset({"temperature-celsius"})),
    **dict.fromkeys(("F", "° F", "degrees F"), frozenset({"temperature-fahrenheit"})),
    "h": {"duration-hour"},
    "s": {"duration-second"},
}
_CLOSES_LATEX = re.compile(r"(?:[^$\n]{0,20}[^$\s])?\$(?!\d)")
_BEFORE = re.compile(r"(?<![A-Za-z])(?:[A-Z]{0,3}[^\w\s]|[A-Z]{3})(?= ?$)")
_WORD = re.compile(r"[^\W\d_][\w/^{}×-]*")
_NO_UNIT = re.compile(
    r"(?:a|an|the|is|are|was|and|or|as|at|of|on|to|for|by|so|if|with|because|since|which|each|total)(?= \w)"
    r"|in \w|total\b|each\b|exactly\b"
)
_GOES_ON = re.compile(r"[/^×]|-[a-z]| per ")


@dataclass(frozen=True)
class WrittenUnit:
    written: str
    meanings: frozenset[str]
    """CLDR's ids of what it may stand for: `pounds` is a mass or a currency. Empty for any other word."""

    def is_like(self, other: "WrittenUnit") -> bool:
        """Whether the two may be the same unit. A word that is no known unit may be in its plural."""
        if self.meanings and other.meanings:
            return bool(self.meanings & other.meanings)
        return self.written.lower().removesuffix("s") == other.written.lower().removesuffix("s")

    def differs_from(self, other: "WrittenUnit") -> bool:
        """Whether the two are surely not the same unit."""
        return bool(self.meanings and other.meanings) and not self.is_like(other)


def unit_of(figure: Figure, locale: str | None = None) -> WrittenUnit | None:
    """Returns the currency before the figure, or else the unit or the word after it."""
    text, end = figure.text, figure.end
    after = text[end : end + _LONGEST_NAME].lstrip("* -")
    if after.startswith("$") and text.count("$", 0, end) % 2:
        after = after[1:].lstrip()
    unit = _unit_starting(after, locale)
    sign = _BEFORE.search(text, max(0, figure.start - 5), figure.start)
    if not sign or (sign[0] == "$" and _CLOSES_LATEX.match(text, end)) or (unit and _is_money(unit)):
        return unit
    before = WrittenUnit(sign[0], _names(locale).get(sign[0], frozenset()))
    return before if _is_money(before) else unit


def is_named_after(figure: Figure, unit: WrittenUnit) -> bool:
    """Whether the words after the figure hold a noun that is no known unit, as in `5 red apples`."""
    words = figure.text[figure.end : figure.end + _LONGEST_NAME]
    return not unit.meanings and len(unit.written) > 3 and has_text(words, unit.written.removesuffix("s"))


def converted(number: Decimal, given: WrittenUnit, wanted: WrittenUnit) -> Decimal | None:
    """Returns the number in the wanted unit, or None if the two do not measure the same thing."""
    for source, target in product(_for_pint(given), _for_pint(wanted)):
        # Pint's parser raises errors of many types for what is no unit.
        with suppress(Exception):
            return Decimal(f"{_registry().Quantity(float(number), source).to(target).magnitude:.12g}")
    return None


def _is_money(unit: WrittenUnit) -> bool:
    return any(meaning.startswith(_MONEY) for meaning in unit.meanings)


@lru_cache(maxsize=4096)
def _unit_starting(text: str, locale: str | None) -> WrittenUnit | None:
    if not text or _NO_UNIT.match(text):
        return None
    names = _names(locale)
    for end in range(len(text), 0, -1):
        written = text[:end]
        # A capital after a small letter, as in kN, is meant.
        meanings = names.get(written) or (
            names.get(written.lower()) if end > 1 and text[0].isupper() else None
        )
        if meanings and is_word_edge(text, end):
            if _GOES_ON.match(text, end) and not _is_money(WrittenUnit(written, meanings)):
                break
            return WrittenUnit(written, meanings)
    word = _WORD.match(text.replace(" per ", "/"))
    return WrittenUnit(word[0], frozenset()) if word else None


def _for_pint(unit: WrittenUnit) -> list[str]:
    if not unit.meanings:
        return [re.sub("[{}]", "", unit.written)] if unit.written.count("^") < 3 else []
    measures = (meaning for meaning in sorted(unit.meanings) if not meaning.startswith(_MONEY))
    return [meaning.partition("-")[2].replace("-", " ") for meaning in measures]


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


@cache
def _names(locale: str | None) -> dict[str, frozenset[str]]:
    """Returns the meanings of each name. One in English hides another language's of the same spelling."""
    names: dict[str, frozenset[str]] = {}
    for language in reversed(("en", locale) if locale else COMMON):
        own = defaultdict(set)
        for name, meaning in (*_units_in(language), *_currencies_in(language)):
            own[plain_signs(name).strip(" .")].add(meaning)
        lowered = {name.lower(): meanings for name, meanings in own.items() if len(name) > 1}
        names |= {name: frozenset(meanings) for name, meanings in (lowered | own).items()}
    return names | {name: frozenset(meanings) for name, meanings in _ALIASES.items()}


def _units_in(language: str) -> Iterator[tuple[str, str]]:
    # Babel has no public way to list a locale's units.
    for unit, lengths in Locale.parse(language)._data["unit_patterns"].items():
        for length in ("long", "short"):
            for count, pattern in lengths.get(length, {}).items():
                name = pattern.removeprefix("{0}")
                is_shared = length == "short" and name.isascii() and language != "en"
                if count != "per" and name != pattern and not is_shared and not unit.endswith("-person"):
                    yield name, unit
                    if language == "en":
                        yield name.replace("meter", "metre").replace("liter", "litre"), unit


def _currencies_in(language: str) -> Iterator[tuple[str, str]]:
    locale = Locale.parse(language)
    for code, name in locale.currencies.items():
        names = [code, name]
        if not (symbol := locale.currency_symbols.get(code, code)).isascii() or "$" in symbol:
            names.append(symbol)
        if language == "en" and "(" not in name:
            noun = name.split()[-1].lower()
            names += [f"{name}s", noun, f"{noun}s"]
            names += {"dollar": ["$"], "peso": ["$"], "yuan": ["¥", "元"], "yen": ["円"]}.get(noun, [])
        yield from ((one, _MONEY + code) for one in names)
