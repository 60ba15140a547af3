"""The phone numbers, links and figures that a text mentions, each in a form that can be compared."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from eval_pipeline.expressions.links import find_links
from eval_pipeline.grading.checks.figures import Figure, figures
from eval_pipeline.records.values import composed

_DATE = re.compile(
    r"(?<![\d.-])(?:(?:19|20)\d\d([-/.])[01]?\d\1[0-3]?\d|[0-3]?\d([-/.])[0-3]?\d\2(?:19|20)\d\d"
    r"|[0-3]?\d/[0-3]?\d/\d\d|(?:19|20)\d\d ?[-–] ?(?:19|20)\d\d)(?![\d]|[-.]\d)|\b\d{1,2}:\d\d(?::\d\d)?"
)
_DIGITS = re.compile(
    r"(?<![A-Za-z0-9$£€¥#])(?<!\d\.)"
    r"(?:\+ ?)?(?:\(\+?\d{1,4}\)[ -]?)?\d+(?:(?:[ .-]|[ -]?\(\d{1,4}\)[ -]?)\d+)*"
)
_FILLER = r"(?:\W+(?:is|us|me|him|her|them|at|on|to|the|our|number|no|now|free|back)\b){0,4}[\s:.(#*-]*$"
_CALL = re.compile(
    rf"\b(?:call\w*|dial\w*|ring|(?:tele)?phone|tel|fax|text|sms|whatsapp|contact|(?:hot|help)line|line){_FILLER}",
    re.I,
)
_NOT_PHONE = re.compile(
    rf"(?:\b(?:code|otp|pin|password|order|ref|reference|invoice|account|acct|card|tracking|id|isbn){_FILLER}"
    r"|(?:\b(?:sgd|usd|eur|gbp|rm)|[$£€¥]) ?$|[a-z]-$)",
    re.I,
)
_QUANTITY = re.compile(
    r"%|[,/]\d{1,3}(?!\d)"
    r"| ?(?:[ap]m|dollars?|euros?|pounds?|times|hours?|minutes?|days?|people|is your (?:\S+ ){0,3}"
    r"(?:code|otp|pin|password))\b",
    re.I,
)
_NOT_A_NUMBER_TO_DIAL = re.compile(r"\d+\.\d+|\d{1,3}(?:\.\d{1,3}){3}|\d{1,3}(?:[ .]\d{3})*(?:[ .]000){2}")
_DASHES = str.maketrans("\u2010\u2011\u2012\u2013\u00a0\u202f", "----  ")
_LIST_MARK = re.compile(r"^[ \t]*\d{1,2}[.)]\s", re.M)
BRACKETED = re.compile(r"\[([^\[\]\n]{1,80})\](?!\()")


def text_of(value: Any) -> str:
    """All the text and numbers inside a JSON value, a line each, free of JSON's quoting."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return "\n".join(map(text_of, value))
    if isinstance(value, float):
        return format(Decimal(repr(value)), "f")
    return "" if value is None else composed(str(value))


def phones(text: str) -> dict[str, str]:
    """Returns each phone number's digits (after a `+`, if it has one), with how it was written.

    A short code counts only after a word such as "call". Prices, dates and one-time codes never do.
    """
    text = _DATE.sub(" | ", _without_links(text).translate(_DASHES))
    found = {}
    for start, written in _digit_runs(text):
        digits = re.sub(r"\D", "", written.replace("(0)", ""))
        before = text[max(0, start - 60) : start]
        called = _CALL.search(before)
        if _QUANTITY.match(text, start + len(written)) or (not called and _NOT_PHONE.search(before)):
            continue
        if _NOT_A_NUMBER_TO_DIAL.fullmatch(written):
            continue
        if 7 <= len(digits) <= 15 or (called and 3 <= len(digits) <= 6):
            found[("+" if "+" in written else "") + digits] = written
    return found


def _digit_runs(text: str) -> Iterator[tuple[int, str]]:
    for match in _DIGITS.finditer(text):
        written = match[0]
        # In "6123 4567 24 hours a day" the last group belongs to the words after it.
        if " " in written and re.match(r"[A-Za-z]|" + _QUANTITY.pattern, text[match.end() :][:40]):
            head, last = written.rsplit(" ", 1)
            written = head if len(last) <= 2 else written
        groups = written.split(" ")
        if sum(map(str.isdigit, groups[0])) >= 10:
            yield from ((match.start(), group) for group in groups if len(group) >= 7)
            continue
        half = len(groups) // 2
        first, second = " ".join(groups[:half]), " ".join(groups[half:])
        # Two numbers with only a space between them are alike in form, and too long to be one.
        alike = re.sub(r"\d", "0", first) == re.sub(r"\d", "0", second)
        if alike and sum(map(str.isdigit, written)) > 15:
            yield match.start(), first
            yield match.start(), second
        else:
            yield match.start(), written


def phone_forms(number: str) -> set[str]:
    """The digits with and without a country code or a trunk prefix. Numbers that share a form are one."""
    digits = number.lstrip("+")
    forms = {digits, digits.lstrip("0")}
    if number.startswith("+"):
        import phonenumbers

        try:
            forms.add(str(phonenumbers.parse(number).national_number))
        except phonenumbers.NumberParseException:
            return forms
    elif len(digits) == 11 and digits.startswith("1"):
        forms.add(digits[1:])
    return forms


def links(text: str) -> dict[str, str]:
    """Returns each link without its scheme, `www.`, fragment and last slash, with how it was written."""
    found = {}
    for link in find_links(text):
        host, slash, path = re.sub(r"(?i)^(?:\w+://)?(?:www\.)?", "", link).split("#")[0].partition("/")
        found[(host.lower() + slash + path).rstrip("/")] = link
    return found


def claimed_figures(text: str) -> list[Figure]:
    """The figures that a text states: not those in links, in [citations] or before a list's items."""
    return figures(_LIST_MARK.sub("| ", BRACKETED.sub(" | ", _without_links(text))))


def _without_links(text: str) -> str:
    for link in sorted(set(find_links(text)), key=len, reverse=True):
        text = text.replace(link, " | ")
    return text
