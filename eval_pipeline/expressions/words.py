"""Finds words and patterns in the text of any script, for checks and expressions alike.

Chinese, Japanese, Thai and their like put no spaces between words, and Korean none before a word's ending.
In those scripts a word may begin or end at any letter.
"""

import re
from functools import lru_cache
from itertools import filterfalse, pairwise

import regex

from eval_pipeline.records.values import composed

_SCRIPTS = ("Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar")
_UNSPACED = "[ー" + "".join(rf"\p{{{script}}}" for script in _SCRIPTS) + "]"
_UNSPACED_LETTER = regex.compile(_UNSPACED)
_LETTER = r"[\pL\pN\pM]"
_BESIDE_UNSPACED = rf"(?:(?<={_UNSPACED}\pM*)|(?={_UNSPACED}))(?!\pM)"
# U+FE0F ends an emoji, and counts as a letter to `\b`.
_WORD_EDGE = rf"(?:\b|(?<=\ufe0f)(?=\w)|{_BESIDE_UNSPACED})"
_MAY_BE_CUT = regex.compile(rf"(?<![\pL\pN]\pM*)(?!\pM)|(?!{_LETTER})|{_BESIDE_UNSPACED}")
_RUN = regex.compile(rf"(?:((?=[\pL\pN]){_UNSPACED}\pM*))+|(?!\pM)(?:(?!{_UNSPACED}){_LETTER}|\pM)+")
_ASCII_WORD = re.compile(r"[a-z0-9]+")

_PATTERN_PART = re.compile(r"\\[pPN]\{[^}]*\}|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|\{(?=[deis])", re.S)
# To `regex`, a brace before one of those letters would ask for a fuzzy match.
_REWRITTEN = {r"\b": _WORD_EDGE, r"\B": f"(?!{_WORD_EDGE})", "{": r"\{"}

_AS_TYPED = str.maketrans(
    {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)}
    | dict.fromkeys("‘’ʼ", "'")
    | dict.fromkeys("“”„", '"')
    | dict.fromkeys("\u2010\u2011", "-")
    | dict.fromkeys("\u00ad\u200b\u200e\u200f\u2060\ufeff", "")
)
_NOT_AS_TYPED = re.compile(f"[{''.join(map(chr, _AS_TYPED))}]+")


def as_typed(text: str) -> str:
    """Returns the text with plain quotes, hyphens and widths, and without invisible characters."""
    if text.isascii():
        return text
    # `translate` would look up every character of a long text.
    return composed(_NOT_AS_TYPED.sub(lambda found: found[0].translate(_AS_TYPED), text))


def lowered(text: str) -> str:
    """Returns the text without letter case, so that `STRASSE` is `Straße` and `İzmir` is `izmir`."""
    return text.lower() if text.isascii() else composed(composed(text).replace("İ", "i").casefold())


def _lowered_in_turkish(text: str) -> str:
    return lowered(text.replace("I", "ı"))


def same_but_for_case(a: str, b: str) -> bool:
    """Whether two texts differ only in letter case. `I` is the capital of both `i` and the Turkish `ı`."""
    if lowered(a) == lowered(b):
        return True
    return ("ı" in a or "ı" in b) and _lowered_in_turkish(a) == _lowered_in_turkish(b)


def is_word_edge(text: str, position: int) -> bool:
    """Whether a word may begin or end there."""
    return bool(_MAY_BE_CUT.match(text, position))


def has_text(text: str, part: str, ignore_case: bool = True, whole_words: bool = False) -> bool:
    """Whether `part` is in the text. With `whole_words`, it may not begin or end inside a word."""
    text, part = as_typed(text), as_typed(part)
    if not ignore_case:
        return _has(text, part, whole_words)
    if _has(lowered(text), lowered(part), whole_words):
        return True
    return "ı" in text + part and _has(_lowered_in_turkish(text), _lowered_in_turkish(part), whole_words)


def _has(text: str, part: str, whole_words: bool) -> bool:
    start = text.find(part)
    while whole_words and start >= 0:
        if is_word_edge(text, start) and is_word_edge(text, start + len(part)):
            break
        start = text.find(part, start + 1)
    return start >= 0


def has_word(text: str, word: str) -> bool:
    """Whether the text has the word or phrase, in any letter case."""
    return bool(word) and has_text(text, word, whole_words=True)


def words_of(text: str) -> set[str]:
    """Returns the text's words, lowered. A script with no spaces gives each letter, and each two in a row."""
    if text.isascii():
        return set(_ASCII_WORD.findall(text.lower()))
    pieces = set(lowered(as_typed(text)).split())
    words = words_of(" ".join(filter(str.isascii, pieces)))
    for run in _RUN.finditer(" ".join(filterfalse(str.isascii, pieces))):
        letters = run.captures(1)
        words.update(letters or [run[0]], map("".join, pairwise(letters)))
    return words


def words_in_order(text: str) -> list[str]:
    """Returns the text's words, lowered and in order. A script with no spaces gives each letter."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    return [word for run in _RUN.finditer(lowered(as_typed(text))) for word in run.captures(1) or [run[0]]]


def is_unspaced(word: str) -> bool:
    """Whether the word is of a script with no spaces."""
    return bool(_UNSPACED_LETTER.match(word))


@lru_cache(maxsize=256)
def compiled(pattern: str, flags: int = 0) -> "regex.Pattern[str]":
    r"""Compiles a user's pattern so that `\w` and `\b` know every script. Raises `regex.error`."""
    rewritten = _PATTERN_PART.sub(lambda part: _REWRITTEN.get(part[0], part[0]), composed(pattern))
    return regex.compile(rewritten, flags)
