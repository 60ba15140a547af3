"""JSON values: their hash, and how they read as text."""

import hashlib
import json
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import takewhile
from operator import eq
from typing import Any, TypeVar

Json = dict[str, Any]
N = TypeVar("N", int, float)

_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.0+)?(Z|\+00:00)?")
_CODE = re.compile(r"\s*(?:0[0-9]+|\+[0-9]{7,})\s*")
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


def canonical(value: Any) -> str:
    """JSON that is the same for equal values, whatever the order of their keys."""
    return _CANONICAL.encode(value)


def digest(value: Any) -> str:
    """A hash of a JSON value. Stored runs and annotations hold these, so it must never change."""
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:24]


def parse_json(text: str | bytes) -> Any:
    """Like `json.loads`, but NaN and the infinities, which cannot be stored, are null."""
    return json.loads(text, parse_constant=lambda _: None, parse_float=_finite)


def json_in(text: str) -> Any:
    """The JSON value that the text is, with or without a code fence. None if it is no JSON."""
    text = text.strip()
    if text.startswith("```") and text.endswith("```"):
        text = text[3:-3].removeprefix("json")
    try:
        return parse_json(text)
    except (ValueError, RecursionError):
        return None


def _finite(text: str) -> float | None:
    number = float(text)
    return number if math.isfinite(number) else None


def texts_in(value: Any) -> Iterator[str]:
    """Yields each text in a JSON value, other than its keys."""
    if isinstance(value, str):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from texts_in(item)


def as_text(value: Any) -> str:
    """Text as it is, nothing as empty text, and anything else as JSON."""
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def composed(text: str) -> str:
    """The text with each accented letter as one character, however it was typed."""
    return unicodedata.normalize("NFC", text)


def plain_date(text: str) -> str:
    """Returns a timestamp in one spelling, and any other text as it is.

    A timestamp at midnight becomes its day, since a DataFrame holds each date as one.
    """
    if not (moment := _MOMENT.fullmatch(text)):
        return text
    return moment[1] if moment[2] == "00:00:00" else f"{moment[1]}T{moment[2]}{'Z' if moment[3] else ''}"


def is_code(value: Any) -> bool:
    """Whether the value is digits that would lose something as a number: `01234`, or `+6561234567`."""
    return isinstance(value, str) and bool(_CODE.fullmatch(value))


def excerpt(value: Any, width: int = 80) -> str:
    """The value on one line of at most `width` characters."""
    text = " ".join(as_text(value).split())
    return text if len(text) <= width else text[: width - 1] + "…"


def abridged(text: str, width: int) -> str:
    """Returns the text within `width` characters. Its middle goes, since a message ends on its remedy."""
    end = width // 3
    return text if len(text) <= width else f"{text[: width - end - 1]}…{text[len(text) - end :]}"


def from_difference(text: str, others: Iterable[str], width: int) -> str:
    """Drops as much of the text's start as it takes to show, within `width` characters, where the text
    first differs from the most alike of the `others`."""
    shared = max((sum(takewhile(bool, map(eq, text, other))) for other in others if other != text), default=0)
    if shared <= width // 2 or len(text) <= width:
        return text
    start = shared - width // 3
    return "…" + text[text.find(" ", start, shared) + 1 or start :]


def excerpts_apart(a: Any, b: Any, width: int = 80) -> tuple[str, str]:
    """Returns an `excerpt` of each value, which shows where the two first differ."""
    one, other = (" ".join(as_text(value).split()) for value in (a, b))
    return excerpt(from_difference(one, [other], width), width), excerpt(
        from_difference(other, [one], width), width
    )


def counted(n: int, noun: str) -> str:
    """`1 case`, `2,000 cases`."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def unwrapped(inputs: dict[str, Any]) -> Any:
    """A case's one input without its name, or else all its inputs."""
    return next(iter(inputs.values())) if len(inputs) == 1 else inputs


def amount(value: Any, kind: type[N]) -> N | None:
    """A count, a price or a time. None unless it is a number from 0 up, of a size that one can be."""
    try:
        return kind(float(value)) if not isinstance(value, bool) and 0 <= float(value) < 1e12 else None
    except (TypeError, ValueError, OverflowError):
        return None
