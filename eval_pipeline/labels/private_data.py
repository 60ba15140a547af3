"""Emails, phone numbers, card numbers and keys in a text."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import Any

REGIONS = ("US", "GB", "SG", "IN", "AU", "FR")
"""The countries whose phone numbers are known without a country code, or a word such as "call" before
them."""


class Kind(StrEnum):
    """A kind of private data. Its name, in brackets, takes its place in a scrubbed text."""

    KEY = "a key or password"
    EMAIL = "an email address"
    CARD = "a card number"
    PHONE = "a phone number"


@dataclass(frozen=True)
class PrivateSpan:
    """Where in a text something private is."""

    kind: Kind
    start: int
    end: int


_SHORTEST = len("a@b.cd")
_EMAIL = re.compile(r"(?<![\w.%+-])[\w.%+-]{1,64}@(?:[^\W_][\w-]{0,62}\.){1,8}[A-Za-z]{2,24}(?![A-Za-z])")
_KEY_HINT = re.compile(r"[-_]|AKIA|ASIA|AIza|eyJ")
_KEY_COLUMN = re.compile(r"(?:api[ _-]?key|password|client[_-]?secret|access[_-]?token)$", re.IGNORECASE)
_KEY = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=\\:,]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
    r"|(?<![\w-])(?:sk-(?=[\w-]*[0-9A-Z])[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|(?:AKIA|ASIA)[0-9A-Z]{16}\b"
    r"|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|xox[abprs]-[\w-]{10,}|AIza[\w-]{35}"
    r"|(?:hf|gsk|npm)_[A-Za-z0-9]{30,}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+)",
    re.ASCII,
)
_NAMED_KEY = re.compile(
    r"(?:(?:api[ _-]?key|access[_-]?key|secret|token|passw(?:or)?d)[\"']? ?[:=] ?[\"']?|bearer )"
    r"(?=[\w+/=.!#$%*@-]{0,200}[0-9])([\w+/=.!#$%*@-]{7,}[\w=!])|://[^\s:/@]{1,100}:([^\s/@\[]{1,200})@",
    re.ASCII | re.IGNORECASE,
)
_DIGITS = re.compile(r"[0-9][0-9 \u00a0().-]{5,}[0-9]")
_CARD = re.compile(
    r"(?<![0-9.])(?:[2-6][0-9]{3}([ \u00a0-]?)(?:[0-9]{4}\1[0-9]{4}\1[0-9]{4}|[0-9]{6}\1[0-9]{4,5}))(?![0-9])"
)
_PHONE = re.compile(
    r"(?<![\w$£€#/=+-])(?<![0-9][.,:])(?:\+|\(\+?(?=[0-9]{1,5}\)))?[0-9]{1,15}"
    r"(?:(?:[ \u00a0.-]|\)[ \u00a0-]?| ?\()[0-9]{1,10}){0,6}(?![0-9])",
    re.ASCII,
)
_GLUED_PHONE = re.compile(r"(?<![0-9])(?<![0-9][.,])0[1-9][0-9]{8,14}(?![0-9])")
_HEX_ID = re.compile(r"\b(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{24,})\b", re.IGNORECASE)
_NOT_A_PHONE = re.compile(
    r"[0-9]{4}[.-][01]?[0-9][.-][0-3]?[0-9](?![0-9])|[0-3]?[0-9][.-][0-3]?[0-9][.-][0-9]{4}(?![0-9])"
    r"|[0-9]+\.[0-9]+$|[0-9]{1,3}(?:\.[0-9]{1,3}){2,3}$|(?:19|20)[0-9]{2}[ -](?:19|20)[0-9]{2}$"
)
_PHONE_CUE = re.compile(
    r"(?:\b|_)(?:call|(?:tele)?phone|tel|mobile|cell|fax|whatsapp|hotline|ring|dial|contact|text me|reach me)"
    r"(?:\b|_)(?![^0-9]*(?:order|ref|account|code|ticket))[^0-9]{0,20}$",
    re.IGNORECASE,
)


def find_private(text: str, regions: Sequence[str] = REGIONS, column: str = "") -> list[PrivateSpan]:
    """What is private in a text, in order, with no overlap. A column named `phone` vouches for a number."""
    findings = sorted(_candidates(text, tuple(regions), column), key=lambda found: (found.start, -found.end))
    apart: list[PrivateSpan] = []
    for finding in findings:
        if not apart or finding.start >= apart[-1].end:
            apart.append(finding)
        elif finding.end > apart[-1].end:
            apart[-1] = PrivateSpan(apart[-1].kind, apart[-1].start, finding.end)
    return apart


def scrubbed(value: Any, found: Counter[Kind], regions: Sequence[str] = REGIONS, column: str = "") -> Any:
    """The JSON value with [EMAIL], [PHONE], [CARD] and [KEY] for what is private, counted in `found`."""
    if isinstance(value, list):
        return [scrubbed(item, found, regions, column) for item in value]
    if isinstance(value, dict):
        clean: dict[str, Any] = {}
        for key, item in value.items():
            name = scrubbed(key, found, regions)
            clean[f"{name} {len(clean)}" if name in clean else name] = scrubbed(item, found, regions, key)
        return clean
    if not isinstance(value, str | int) or not (findings := find_private(str(value), regions, column)):
        return value
    text, parts, end = str(value), [], 0
    for finding in findings:
        parts += [text[end : finding.start], f"[{finding.kind.name}]"]
        found[finding.kind] += 1
        end = finding.end
    return "".join(parts) + text[end:]


def kinds_in(value: Any, column: str = "") -> list[Kind]:
    """The kinds of private data anywhere in a JSON value."""
    if value is None or (isinstance(value, str) and len(value) < _SHORTEST):
        return []
    found: Counter[Kind] = Counter()
    scrubbed(value, found, column=column)
    return list(found)


def _candidates(text: str, regions: tuple[str, ...], column: str) -> Iterator[PrivateSpan]:
    if _KEY_HINT.search(text):
        yield from (PrivateSpan(Kind.KEY, *match.span()) for match in _KEY.finditer(text))
    if column and _KEY_COLUMN.search(column) and re.fullmatch(r"(?!\[KEY])\S{6,}", text):
        yield PrivateSpan(Kind.KEY, 0, len(text))
    if ":" in text or "=" in text or "earer " in text:
        for match in _NAMED_KEY.finditer(text):
            yield PrivateSpan(Kind.KEY, *match.span(match.lastindex or 0))
    if "@" in text:
        yield from (PrivateSpan(Kind.EMAIL, *match.span()) for match in _EMAIL.finditer(text))
    if not _DIGITS.search(text):
        return
    text = _HEX_ID.sub(lambda match: "x" * len(match[0]), text)
    for match in _GLUED_PHONE.finditer(text):
        if _is_valid(match[0][:11], regions) or _is_valid(match[0][:10], regions):
            yield PrivateSpan(Kind.PHONE, *match.span())
    for match in _CARD.finditer(text):
        if _passes_luhn(match[0]):
            yield PrivateSpan(Kind.CARD, *match.span())
    for match in _PHONE.finditer(text):
        cued = bool(_PHONE_CUE.search(text[max(0, match.start() - 32) : match.start()] or column))
        if length := _phone_length(match[0], cued, regions):
            yield PrivateSpan(Kind.PHONE, match.start(), match.start() + length)


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


@lru_cache(maxsize=4096)
def _phone_length(run: str, cued: bool, regions: tuple[str, ...]) -> int:
    """How much of a run of digits is a phone number: a price or an hour may follow it after a space."""
    digits = sum(map(str.isdigit, run))
    if digits < 7 or _NOT_A_PHONE.match(run):
        return 0
    # Bare digits are more often an order or an id.
    if not cued and run.isdigit() and not run.startswith("0"):
        return 0
    if _is_valid(run, regions):
        return len(run)
    first = run.rpartition(" ")[0]
    if len(first) >= 10 and _is_valid(first, regions):
        return len(first)
    dialled = cued or run.startswith(("+", "(+")) or re.fullmatch(r"\(?\d{3}\)?[ .-]\d{3}[.-]\d{4}", run)
    return len(run) if dialled and digits <= 15 else 0


def _is_valid(number: str, regions: tuple[str, ...]) -> bool:
    import phonenumbers

    for region in regions:
        try:
            parsed = phonenumbers.parse(number, region)
        except phonenumbers.NumberParseException:
            continue
        if phonenumbers.is_valid_number(parsed):
            return True
    return False
