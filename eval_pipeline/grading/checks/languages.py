"""How languages write numbers, from Unicode's locale data (CLDR) as Babel ships it."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Annotated

from babel import Locale, UnknownLocaleError
from babel.numbers import get_decimal_symbol
from pydantic import AfterValidator

from eval_pipeline.grading.checks.typesetting import plain_signs

COMMON = (
    *("en", "ar", "bn", "de", "es", "fr", "hi", "id", "it", "ja"),
    *("ko", "nl", "pl", "pt", "ru", "th", "tr", "uk", "vi", "zh"),
)
"""The languages whose words are read when a check names no locale."""
_ENGLISH_TOO = {"bin", "bio", "tri"}


def _known(locale: str) -> str:
    try:
        return str(Locale.parse(locale.replace("-", "_")))
    except (UnknownLocaleError, ValueError):
        raise ValueError(f'there is no locale "{locale}". Write one such as de, en or pt_BR') from None


LocaleName = Annotated[str, AfterValidator(_known)]


@cache
def has_decimal_comma(locale: str) -> bool:
    return get_decimal_symbol(locale) == ","


@cache
def scale_words(locale: str | None) -> dict[str, int]:
    """Returns the power of ten of each word such as `millionen` or `만`.

    With no locale, it leaves out the words on which languages disagree.
    """
    powers = defaultdict(set)
    for language in [locale] if locale else COMMON:
        for word, power in _scales_of(language):
            powers[word].add(power)
    sure = {word: power for word, (power, *others) in powers.items() if not others}
    return sure if locale else {word: power for word, power in sure.items() if word not in _ENGLISH_TOO}


def _scales_of(language: str) -> Iterator[tuple[str, int]]:
    for length in ("long", "short"):
        for patterns in Locale.parse(language).compact_decimal_formats.get(length, {}).values():
            for size, pattern in patterns.items():
                zeros = pattern.pattern.count("0")
                word = plain_signs(pattern.pattern).strip("0 '.").lower()
                # A shorter abbreviation may as well be a unit.
                if (
                    pattern.pattern.startswith("0")
                    and word
                    and (length == "long" or len(word.split()[-1]) > 2)
                ):
                    yield word, len(size) - zeros
