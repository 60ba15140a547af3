"""Excel's number formats that show a number as a code, such as the ZIP code 02134."""

import re
from xml.etree import ElementTree

_DIGIT_OR_TEXT = re.compile(r"""([0#])|"([^"]*)"|\\(.)|([-+/():. ])|[_*].|\[[^\]]*\]""")
_UP_TO = re.compile(r"\[<=(\d+)\]")


def code_formats(styles: bytes) -> dict[bytes, str]:
    """Returns the formats that pad a whole number with zeros, by the index of each style that has one."""
    root = ElementTree.fromstring(styles)
    formats = {
        one.get("numFmtId"): one.get("formatCode", "") for one in root.iterfind("{*}numFmts/{*}numFmt")
    }
    used = (formats.get(style.get("numFmtId"), "") for style in root.iterfind("{*}cellXfs/{*}xf"))
    return {str(index).encode(): code for index, code in enumerate(used) if _pads(code.partition(";")[0])}


def as_shown(digits: str, code: str) -> str:
    """A whole number in one of the `code_formats`: 2134 in `00000` is 02134."""
    first, *others = code.split(";")
    is_past = (bound := _UP_TO.search(first)) and others and int(digits) > int(bound[1])
    parts = _DIGIT_OR_TEXT.findall(others[0] if is_past else first)
    places = [at for at, part in enumerate(parts) if part[0]]
    shown = ["".join(part[1:]) for part in parts]
    for at in reversed(places):
        # The first place takes all the digits that are left.
        digits, taken = ("", digits) if at == places[0] else (digits[:-1], digits[-1:])
        shown[at] = taken or parts[at][0].strip("#")
    return "".join(shown).strip() if places else digits


def _pads(section: str) -> bool:
    """Amounts, decimals, percentages and dates do not, and keep the value that is stored."""
    parts = _DIGIT_OR_TEXT.findall(section)
    is_whole = not _DIGIT_OR_TEXT.sub("", section) and not any(part[3] in (".", "/") for part in parts)
    return is_whole and sum(part[0] == "0" for part in parts) > 1
