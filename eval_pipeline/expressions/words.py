"""The words of a text, the same in Python and in an expression's `has_word`."""

import re
import unicodedata
from functools import cache

from eval_pipeline.records.values import composed

BETWEEN_WORDS = r"[^\pL\pN\pM]+"
"""The pattern of what separates words, for RE2 (DuckDB)."""

_ASCII_WORD = re.compile(r"[a-z0-9]+")


def words_of(text: str) -> set[str]:
    """The text's words, in lower case."""
    if text.isascii():
        return set(_ASCII_WORD.findall(text.lower()))
    # DuckDB lowers each letter on its own, where Python has a special rule for these two.
    return set(_word().findall(composed(text).replace("Σ", "σ").replace("İ", "i").lower()))


def has_word(text: str, word: str) -> bool:
    return (not text.isascii() or word in text.lower()) and composed(word) in words_of(text)


@cache
def _word() -> re.Pattern[str]:
    marks = "".join(c for c in map(chr, range(0x300, 0x1F000)) if unicodedata.category(c)[0] == "M")
    return re.compile(rf"(?:[^\W_]|[{marks}])+")
