"""The numbers in a text. Each is read whole, or has no value."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Context, Decimal, DecimalException, localcontext
from functools import cache
from itertools import pairwise

from eval_pipeline.expressions.words import is_word_edge
from eval_pipeline.grading.checks.languages import has_decimal_comma, scale_words
from eval_pipeline.grading.checks.typesetting import THIN_SPACE, plain_signs

SCALE_WORDS = {"hundred": 2, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9, "trillion": 12}
"""Powers of ten."""
_SCALES = SCALE_WORDS | {"k": 3, "m": 6, "mm": 6, "mn": 6, "b": 9, "bn": 9, "t": 12}
_SCALES |= {"百": 2, "백": 2, "千": 3, "천": 3, "万": 4, "萬": 4, "만": 4, "亿": 8, "億": 8}
_EXACT = Context(prec=1000)

_MONEY = "[$£€¥₹]"
_NUMERAL = (
    rf"(?:(?:(?!0)\d{{1,3}}(?P<separator>[,'_ {THIN_SPACE}])\d{{3}}(?:(?P=separator)\d{{3}})*(?!\d)"
    rf"|[1-9]\d?(?:,\d\d){{1,8}},\d{{3}}(?!\d)|\d+)(?:\.\d+(?:{THIN_SPACE}\d+)*)?|(?<![A-Za-z\d.])\.\d+)"
)
_IN_GROUPS = rf"[1-9]\d{{0,2}}(?:[.' {THIN_SPACE}]\d{{3}}){{1,8}}"
_WITH_COMMA = {
    True: rf"{_IN_GROUPS}(?:,\d++)?|\d++,\d++",
    False: "(?!)",
    None: rf"{_IN_GROUPS},\d++|(?![1-9]\d{{0,2}},\d{{3}}(?!\d))\d++,\d++|[1-9]\d{{0,2}}(?:\.\d{{3}}){{2,8}}",
}
"""Numerals in which a comma marks decimals, by whether the locale has one. With no locale, they are those
that English cannot have."""
_PLAIN = r"(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d++)(?:\.\d+)?+"
_EXPONENT = r"(?:[-+]?\d{1,3}(?!\.?\d)|\{\ ?[-+]?\d{1,3}\ ?\}|\([-+]?\d{1,3}\))"
_NUMBER = rf"""
    (?P<sign>(?<![A-Za-z\d)\]}}%°-])-|(?i:\bnegative\ |(?<!\d\ )\b(?:minus|минус)\ )
      | (?<!\d)(?:[负負]|零下|マイナス|마이너스\ ?))?
    (?P<money>{_MONEY}\ ?)?
    (?:
        (?:(?P<before_frac>\d+)\ ?)?\\frac\{{(?P<top>-?{_PLAIN})\}}\{{(?P<bottom>-?{_PLAIN})\}}
      | (?P<whole>\d+)(?:[ -]|\ and\ )(?P<over>[1-9]\d?)/(?P<under>[1-9]\d?)(?![\d/^]|\.\d)
      | (?<![\d/])(?P<left>{_PLAIN})\ ?/\ ?(?P<right>(?!0\d){_PLAIN})(?![/^]|[eE][-+]?\d)
      | (?P<base>{_PLAIN})\^(?P<power>{_EXPONENT})
      | (?<!\d[.,])(?P<comma><WITH_COMMA>)(?![.,]?\d)
      | (?P<numeral>{_NUMERAL})
        (?:[eE](?P<e>[-+]?\d{{1,3}})(?!\.?\d|[A-Za-z])
          | \ ?[×x*]\ ?10\^(?P<tens>{_EXPONENT}) | (?P<half>\ and\ a\ half))?
    )
    (?P<scale>(?:(?i:[ -]?(?:<SPACED_SCALES>)(?!\w))
                | \ ?(?![百千兆][克米瓦卡赫焦伏帕字分])(?:<UNSPACED_SCALES>)){{1,4}}
      | (?ai:\ ?[mb]n\b) | (?a:[kKMB]\b)
      | (?(money)(?ai:\ ?(?:mm|[kmbt])\b(?![-&][a-z]))|(?!)))?
"""
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|(?:Nov|Dec)(?:ember)?)\b"
)
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?\b"
_DATE = (
    rf"\b{_MONTH}\.?\ {_DAY}(?:,?\ \d{{4}}\b|(?![.,/]\d|\ [a-z]|%))"
    rf"|\b{_DAY}(?:\ of\ |[ -]){_MONTH}(?:,?[ -]\d{{4}}\b)?"
)
# Digits that are no number of their own: H2O, v2.5, m^2, a_{12}.
_IN_A_WORD = rf"(?<=[A-Za-z])(?<!\dT)(?:_?\d+(?:[.,]\d+)*|_\{{\d+\}}|\^{_EXPONENT})"
_SYMBOL = r"""
    \\(?:[dtc]?frac|sqrt|[dt]?binom|choose|over|overline|bar|dot|pi|pm|infty|ln|exp|sin|cos|tan)(?![a-z])
  | \\?log_\{?\d+ | \\log
  | (?<![A-Za-z])(?:sqrt|log|ln|exp|sin|cos|tan)(?=\(|_?\d)
  | (?:square|cube)\ root\ of | [π√∛∞±^\u0305] | \}\{
  | (?<![A-Za-z'])(?:[exyzn](?=\^) | [A-Za-z](?=(?:[+/]|\ [+/]\ )\d) | [a-z](?=(?:-|\ -\ )\d))
  | (?<=\d)(?:\ ?pi | i | \ ?[-+]\ ?[b-z] | /[abcefknpqrxyz] | _\{?\d+)\b
"""
# Only for speed: no term begins inside a word or at a quote.
_MAY_BEGIN = r"""(?=[^\sA-Za-z",:]|(?<![A-Za-z])[A-Za-z]|(?<=\d)\ )"""
_TERM = rf"{_MAY_BEGIN}(?:(?P<word>{_IN_A_WORD})|(?P<date>{_DATE})|{_NUMBER}|(?P<symbol>{_SYMBOL}))"

_JOINS = re.compile(
    rf"[.,:'_{THIN_SPACE}]?|[%°]?(?:[A-Za-z]| ?[ap]m)?[)}}]* ?(?:[-+*×÷/~]|--) ?[({{]*-?"
    r"| x |[A-Za-z]{1,3}|\.\("
)
_JOINS_A_SYMBOL = re.compile(r"(?:[-+*×÷/_ {}()\[\]]|\.(?! )|(?<![A-Za-z])[A-Za-z](?![A-Za-z]))*")
_RANGE = re.compile(r"%? (to|and) ")


_Reading = tuple[Decimal | None, tuple[Decimal, ...]]
"""A term's value, and its parts."""


@dataclass(frozen=True)
class Figure:
    written: str
    value: Decimal | None
    """None for a date, a time, a range or a formula."""
    parts: tuple[Decimal, ...] = ()
    """The numbers that it may also stand for, such as a range's ends or the 120 and 80 of `120/80`."""
    text: str = field(default="", compare=False, repr=False)
    """The text that it is in. It stands from `start`, after any sign or currency, to `end`."""
    start: int = field(default=0, compare=False)
    end: int = field(default=0, compare=False)


@dataclass(frozen=True)
class _Notation:
    term: re.Pattern[str]
    scale: re.Pattern[str]
    powers: dict[str, int]


@cache
def _notation(locale: str | None) -> _Notation:
    own = scale_words(locale)
    english = _SCALES | {f"{word}s": power for word, power in SCALE_WORDS.items()}
    powers = english | own if locale else own | english
    words = sorted(powers, key=len, reverse=True)
    unspaced = [word for word in words if is_word_edge(word + "a", len(word))]
    spaced = [word for word in words if word not in unspaced and (len(word) > 2 or word in own)]
    term = (
        _TERM.replace("<WITH_COMMA>", _WITH_COMMA[has_decimal_comma(locale) if locale else None])
        .replace("<SPACED_SCALES>", "|".join(map(re.escape, spaced)))
        .replace("<UNSPACED_SCALES>", "|".join(map(re.escape, unspaced)))
    )
    return _Notation(re.compile(term, re.X), re.compile("|".join(map(re.escape, words))), powers)


def figures(text: str, locale: str | None = None) -> list[Figure]:
    """Returns the text's figures. With no locale, a numeral is read as in English if it can be."""
    text, notation = plain_signs(text), _notation(locale)
    found = []
    for terms in _joined(text, notation):
        if all(term["word"] for term in terms):
            continue
        scales = [_scale(term, notation) for term in terms]
        read = list(map(_read, terms, scales))
        value, parts = read[0] if len(read) == 1 else (_sum(terms, read, scales), _parts(read, scales))
        start, end = max(terms[0].start(), terms[0].end("sign"), terms[0].end("money")), terms[-1].end()
        found.append(Figure(text[terms[0].start() : end], value, parts, text, start, end))
    return found


def _parts(read: list[_Reading], scales: list[Decimal]) -> tuple[Decimal, ...]:
    parts = [part for value, own in read for part in own or (value,) if part is not None]
    if len(read) == len(parts) == 2 and scales[0] == 1 and parts[0] * scales[1] < parts[1]:
        parts[0] *= scales[1]  # 5-10 million
    return tuple(parts)


def _sum(terms: list[re.Match[str]], read: list[_Reading], scales: list[Decimal]) -> Decimal | None:
    """Returns the value of terms that fall in size, as in `3万5000` or `1 million 200 thousand`."""
    total = read[0][0]
    for (last, term), (value, _), above in zip(pairwise(terms), read[1:], scales, strict=False):
        # 3万5 is short for 3万5000, and the 20 of "5 million 20 years ago" is another number.
        gap = term.string[last.end() : term.start()]
        follows = gap in ("", " ") if term["scale"] else not gap and len(term[0]) > 1
        if total is None or value is None or not (follows and last["scale"] and 0 < value < above):
            return None
        total += value.copy_sign(total)
    return total


def numbers_stated(text: str) -> set[Decimal]:
    """The value and the parts of every figure."""
    return {n for figure in figures(text) for n in (figure.value, *figure.parts) if n is not None}


def _joined(text: str, notation: _Notation) -> Iterator[list[re.Match[str]]]:
    """Groups the terms that make one date, range or formula."""
    terms = list(notation.term.finditer(text))
    group = terms[:1]
    for last, term in pairwise(terms):
        if not _belong_together(text, last, term):
            yield group
            group = []
        group.append(term)
    yield from [group] if group else ()


def _belong_together(text: str, last: re.Match[str], term: re.Match[str]) -> bool:
    gap = text[last.end() : term.start()]
    if len(gap) > 20 or (term["word"] and (term[0][0] in "^_" or gap.endswith("m"))):
        return False
    if last["symbol"] or term["symbol"]:
        # In 5 ± 0.1 the number is 5.
        return term[0] not in ("±", r"\pm") and bool(_JOINS_A_SYMBOL.fullmatch(gap))
    if words := _RANGE.fullmatch(gap):
        before = text[max(0, last.start() - 8) : last.start()].lower()
        return before.endswith("between ") if words[1] == "and" else not before.endswith("from ")
    return bool(_JOINS.fullmatch(gap) or (gap == " " and last["scale"]))


def _read(term: re.Match[str], scale: Decimal) -> _Reading:
    written = term[0]
    if written.isdecimal() and not term["word"]:
        return Decimal(written), ()
    if term["word"] or term["symbol"]:
        return None, ()
    if term["date"]:
        return None, _numerals(written)
    try:
        with localcontext(_EXACT):
            value = _magnitude(term) * scale
    except DecimalException:
        return None, _numerals(written)
    if term["separator"] == " " or term["comma"]:
        parts = _numerals(written)
    elif term["left"] and not re.fullmatch(r"1/[2348]|2/3|3/4|[357]/8", written):
        parts = _decimal(term["left"]), _decimal(term["right"])
    else:
        parts = ()
    return value.copy_negate() if term["sign"] else value, parts


def _magnitude(term: re.Match[str]) -> Decimal:
    if term["base"]:
        return _shortened(_decimal(term["base"]) ** _decimal(term["power"]))
    if term["comma"]:
        return _decimal(term["comma"].replace(".", "").replace(",", "."))
    if term["numeral"]:
        number = _decimal(term["numeral"]) + Decimal("0.5" if term["half"] else 0)
        return number * 10 ** _decimal(term["e"] or term["tens"] or "0")
    over = _decimal(term["top"] or term["over"] or term["left"])
    under = _decimal(term["bottom"] or term["under"] or term["right"])
    whole = _decimal(term["before_frac"] or term["whole"] or "0")
    if whole and not 0 < over < under:
        raise DecimalException
    return _shortened((whole * under + over) / under)


def _shortened(number: Decimal) -> Decimal:
    """A third is given a float's digits, so that it equals a label which a program worked out."""
    return Decimal(repr(float(number))) if len(str(number).partition(".")[2]) > 100 else number


def _scale(term: re.Match[str], notation: _Notation) -> Decimal:
    names = notation.scale.findall(term["scale"].lower()) if term["scale"] else ()
    return Decimal(10) ** sum(notation.powers[name] for name in names)


def _decimal(numeral: str) -> Decimal:
    return Decimal(re.sub(r"[^\d.-]", "", numeral))


def _numerals(text: str) -> tuple[Decimal, ...]:
    return tuple(map(Decimal, re.findall(r"\d+(?:\.\d+)?", text)))
