"""A cell as an id, a yes/no, a number, a date or JSON. What cannot be one raises ValueError, for the user."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from eval_pipeline.records.values import as_text, composed, counted, excerpt
from eval_pipeline.tables.json_text import parse_value
from eval_pipeline.tables.python_text import parse_printed

_YES = frozenset({"true", "yes", "y", "t", "1", "1.0", "1,0", "wahr", "vrai", "verdadero"})
_NO = frozenset({"false", "no", "n", "f", "0", "0.0", "0,0", "falsch", "faux", "falso"})
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))[.,]0+")
_FRACTION = re.compile(r"-?[0-9]+[.,][0-9]+")
_ROUNDED = re.compile(r"[0-9](?:[.,][0-9]+)?E\+[0-9]{2}")
_PLAIN = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]{1,4})?")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}(?:([, '’])[0-9]{3})(?:\1[0-9]{3})*(?:\.[0-9]+)?")
_LAKHS = re.compile(r"[+-]?[1-9][0-9]?(,)(?:[0-9]{2},)+[0-9]{3}(?:\.[0-9]+)?")
_EXPONENT = re.compile("[⁰¹²³⁴-⁹](?<=[0-9].)")
_SWAP_MARKS = str.maketrans(",.", ".,")
_MIDNIGHT = re.compile(r"[ t](?:0?0:00(?::00(?:\.0+)?)?z?|12:00(?::00)? am)$")
_YEAR_FIRST = re.compile(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})")
_YEAR_LAST = re.compile(r"([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{4})")
_NAMED_MONTHS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_SPREADSHEET_EPOCH = date(1899, 12, 30)


def fold(text: str) -> str:
    """The key under which labels that differ only in letter case or spaces are the same."""
    if not text.isascii():
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", _EXPONENT.sub(r"^\g<0>", text)))
    return " ".join(text.casefold().split())


def as_id(value: Any) -> str:
    """Trimmed text. A whole number is its digits, and `007` stays `007`."""
    if isinstance(value, dict | list):
        raise ValueError(f"{excerpt(value)} is not an id. Use a text or a whole number.")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = composed(as_text(value)).strip()
    if not text:
        raise ValueError("the id is empty. Give every row an id.")
    return text


def as_ids(values: Iterable[Any]) -> tuple[list[str], list[str]]:
    """A column's ids, and notes for the user. A cell that `as_id` refuses gives "", for the caller to report.

    `1.0` becomes `1`, unless the column also has a fraction such as `1.1`, or has `1` itself.
    """
    ids = [_written_id(value) for value in values]
    notes = []
    if rounded := next(filter(_ROUNDED.fullmatch, ids), None):
        notes.append(f"the id {rounded} looks rounded by a spreadsheet. Format the column as text.")
    whole = {text: match[1] for text in ids if (match := _WHOLE.fullmatch(text))}
    if not whole or any(text not in whole and _FRACTION.fullmatch(text) for text in ids):
        return ids, notes
    mended = [whole.get(text, text) for text in ids]
    if len(set(mended)) < len(set(ids)):
        return ids, notes
    before, after = next(iter(whole.items()))
    return mended, [*notes, f"read {counted(len(whole), 'id')} such as {before} as {after}."]


def _written_id(value: Any) -> str:
    try:
        return as_id(repr(value) if isinstance(value, float) and abs(value) < 1e16 else value)
    except ValueError:
        return ""


def as_bool(value: Any) -> bool:
    """True for `true`, `yes`, `y` and `1` in any letter case, and False for their opposites."""
    word = fold(as_text(value))
    if word in _YES or word in _NO:
        return word in _YES
    raise ValueError(f'"{excerpt(value)}" is not a yes/no value. Use true or false.')


def as_int(value: Any, decimal_comma: bool = False) -> int:
    """A whole number, which may be written `12.0` or `1,200`."""
    if type(value) is int and abs(value) < 2**63:
        return value
    number = as_decimal(value, decimal_comma)
    if number is None or number != number.to_integral_value():
        raise ValueError(f'"{excerpt(value)}" is not a whole number. Use digits, such as 12.')
    if abs(number) >= 2**63:
        raise ValueError(f'"{excerpt(value)}" is too large for a whole number. Make the column text.')
    return int(number)


def as_number(value: Any, decimal_comma: bool = False) -> float:
    """A finite number, which may have thousands separators."""
    number = as_decimal(value, decimal_comma)
    if number is not None and math.isfinite(number):
        return float(number)
    if not decimal_comma and number is None and as_decimal(value, True) is not None:
        raise ValueError(f'"{excerpt(value)}" has a decimal comma. Use a point, or set decimal_comma: true.')
    example = "1,5" if decimal_comma else "1.5"
    raise ValueError(f'"{excerpt(value)}" is not a number. Use digits with no unit, such as {example}.')


def as_decimal(value: Any, decimal_comma: bool = False) -> Decimal | None:
    """The number that the value is, with nothing but its sign and separators; or None."""
    text = fold(as_text(value)).replace("−", "-").replace("–", "-")
    spelling = text.translate(_SWAP_MARKS) if decimal_comma and isinstance(value, str) else text
    if grouped := _GROUPED.fullmatch(spelling) or _LAKHS.fullmatch(spelling):
        return Decimal(spelling.replace(grouped[1], ""))
    if _PLAIN.fullmatch(spelling):
        return Decimal(spelling)
    return Decimal(text) if _PLAIN.fullmatch(text) else None


def as_date(value: Any, day_first: bool | None = None) -> str:
    """A day, as `2024-01-31`. `01/02/2024` needs `day_first`, which `day_order` finds for a column."""
    text = _MIDNIGHT.sub("", fold(as_text(value)))
    parts = _YEAR_LAST.fullmatch(text)
    if parts and day_first is None:
        day_first = day_order([text])
        if day_first is None and int(parts[1]) != int(parts[2]) and max(int(parts[1]), int(parts[2])) <= 12:
            raise ValueError(
                f'"{excerpt(value)}" could have the day or the month first. '
                "Set day_first: true or false, or write dates as 2024-01-31."
            )
    try:
        if parts:
            day, month = (parts[1], parts[2]) if day_first else (parts[2], parts[1])
            return date(int(parts[3]), int(month), int(day)).isoformat()
        return _unambiguous_date(text).isoformat()
    except ValueError:
        raise ValueError(f'"{excerpt(value)}" is not a date. Write it as 2024-01-31.') from None


def _unambiguous_date(text: str) -> date:
    if parts := _YEAR_FIRST.fullmatch(text):
        return date(*map(int, parts.groups()))
    if serial := re.fullmatch(r"([2-6][0-9]{4})(?:\.0)?", text):
        return _SPREADSHEET_EPOCH + timedelta(days=int(serial[1]))
    words = " ".join(re.split(r"[-,. ]+", text))
    for pattern in _NAMED_MONTHS:
        try:
            return datetime.strptime(words, pattern).date()
        except ValueError:
            continue
    raise ValueError(text)


def day_order(values: Iterable[Any]) -> bool | None:
    """Whether a column's dates have the day first, going by the first that can be read only one way."""
    for value in values:
        if parts := _YEAR_LAST.match(as_text(value).strip()):
            first, second = int(parts[1]) > 12, int(parts[2]) > 12
            if first != second:
                return first
    return None


def as_json(value: Any) -> Any:
    """The value of a cell's JSON, or of a list or object as Python prints it. What is not text is itself."""
    if not isinstance(value, str):
        return value
    try:
        return parse_value(value)
    except json.JSONDecodeError as error:
        with suppress(ValueError):
            return parse_printed(value)
        raise ValueError(
            f'"{excerpt(value)}" is not JSON ({error.msg.lower()}, character {error.pos + 1}). '
            'Use double quotes, as in ["a", "b"].'
        ) from None
