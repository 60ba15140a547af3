"""When a value from a system is the same as one from a label file, where everything may be text."""

import math
import re
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any

from pydantic import Field

from eval_pipeline.expressions.words import as_typed, lowered, same_but_for_case
from eval_pipeline.records.values import as_text, composed, excerpt, is_code, plain_date
from eval_pipeline.runtime.call_log import plain
from eval_pipeline.tables.cells import as_decimal
from eval_pipeline.tables.structures import as_structure, structure_in

OneOrSeveral = str | Annotated[list[str], Field(min_length=1)]

_IN_BRACKETS = re.compile(r"\s*[\[({]([^\[\](){}]*)[\])}]\s*")
_ENDS_IN_ZERO = re.compile(r"\s*[0-9]+\.[0-9]*[1-9]0+\s*")
_STARTS_AS_A_LIST = re.compile(r"""\s*\[\s*['"]""")


def listed(value: Any) -> list[Any]:
    """A list as it is, nothing as an empty list, and anything else as a list of one."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def parsed(value: Any) -> Any:
    """The value as JSON. Text that is a list or an object becomes that list or object."""
    if isinstance(value, str) and (structure := as_structure(value)) is not None:
        return structure
    return float(value) if isinstance(value, Decimal) else plain(value)


def parsed_answer(value: Any) -> Any:
    """Like `parsed`, but the list or object may be in a code block with prose around it."""
    structure = structure_in(value) if isinstance(value, str) else None
    return parsed(value) if structure is None else structure


def is_broken_list(value: Any) -> bool:
    """Whether the value is text that begins as a list of texts and cannot be read as one."""
    return isinstance(value, str) and bool(_STARTS_AS_A_LIST.match(value)) and as_structure(value) is None


def members(value: Any, separator: str | None) -> list[Any]:
    """The items of a list, or of text with separators, which may be in brackets."""
    value = parsed(value)
    if not isinstance(value, str) or not separator:
        return listed(value)
    if (inside := _IN_BRACKETS.fullmatch(value)) and (separator in inside[1] or not inside[1]):
        value = inside[1]
    return [part.strip() for part in value.split(separator) if part.strip()]


def as_number(value: Any) -> Decimal | None:
    """The value of a finite number, or of text that is one and nothing else."""
    try:
        number: Decimal | None = Decimal(str(value).strip())
    except InvalidOperation:
        number = as_decimal(value)
    return number if number is not None and number.is_finite() and math.isfinite(number) else None


def folded(value: Any, ignore_case: bool = True) -> str:
    """The value as plainly typed text, in which each run of white space is one space."""
    text = " ".join(as_typed(as_text(value if isinstance(value, str) else parsed(value))).split())
    return lowered(text) if ignore_case else text


def shown(value: Any) -> str:
    """The value for a reason: short, and text in quotes."""
    if value is None:
        return "nothing"
    return f'"{excerpt(value)}"' if isinstance(value, str) else excerpt(parsed(value))


def same(got: Any, expected: Any, ignore_case: bool = False, typed: bool = False) -> bool:
    """Equality in which 3, 3.0 and "3" are one, while "007" is neither "7" nor 7.

    A table's cell is text whatever it holds, so its "3.10" may be the number 3.1. In a `typed` label, as
    inside a JSON object, that text could have been a number and is not one.
    """
    if len({text.lstrip()[:1] for text in (got, expected) if isinstance(text, str)} & {"(", "[", "{"}) > 1:
        return False  # A printed tuple is not a printed list.
    got, expected = parsed(got), parsed(expected)
    if isinstance(got, dict) and isinstance(expected, dict):
        got, expected = _with_composed_keys(got), _with_composed_keys(expected)
        return got.keys() == expected.keys() and all(
            same(got[k], expected[k], ignore_case, True) for k in got
        )
    if isinstance(got, list) and isinstance(expected, list):
        pairs = zip(got, expected, strict=True)
        return len(got) == len(expected) and all(same(a, b, ignore_case, typed) for a, b in pairs)
    if got is None or expected is None:
        return got is expected
    if isinstance(got, bool) or isinstance(expected, bool):
        return folded(got) == folded(expected)
    if isinstance(got, int | float) or isinstance(expected, int | float):
        is_version = typed and isinstance(expected, str) and _ENDS_IN_ZERO.fullmatch(expected)
        return not (is_version or is_code(got) or is_code(expected)) and as_number(got) == as_number(expected)
    a, b = (plain_date(composed(as_text(value)).strip()) for value in (got, expected))
    return same_but_for_case(a, b) if ignore_case else a == b


def is_built_from_cells(expression: str | None) -> bool:
    """Whether a label's expression builds an object, whose values are then no more typed than cells."""
    return "{" in (expression or "")


def _with_composed_keys(value: Any) -> dict[str, Any]:
    return {composed(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def differences(got: Any, expected: dict[str, Any], typed: bool = True) -> dict[str, str]:
    """A sentence for each field of `expected` that `got` lacks or has otherwise, by its dotted path."""
    got = _with_composed_keys(parsed(got))
    found: dict[str, str] = {}
    for key, wanted in expected.items():
        value = got.get(composed(key))
        if isinstance(wanted, dict) and wanted and isinstance(value, dict):
            inner = differences(value, wanted, typed)
            found |= {f"{key}.{path}": f"{key}.{sentence}" for path, sentence in inner.items()}
        elif isinstance(wanted, list) and isinstance(value, list) and len(value) == len(wanted):
            has, wants = ({f"{key}[{n}]": v for n, v in enumerate(items, 1)} for items in (value, wanted))
            found |= differences(has, wants, typed)
        elif not same(value, wanted, typed=typed):
            found[key] = f"{key} is {'absent' if value is None else shown(value)}, expected {shown(wanted)}"
    return found


def most_pairs(fitting: list[list[int]]) -> dict[int, int]:
    """`fitting` lists, for each thing that is wanted, the things given that would do. The result pairs as
    many of those as can be with one wanted each; first come, first served could starve a stricter one."""
    pairs: dict[int, int] = {}

    def place(index: int, tried: set[int]) -> bool:
        for position in sorted(fitting[index], key=pairs.__contains__):
            if position not in tried:
                tried.add(position)
                if position not in pairs or place(pairs[position], tried):
                    pairs[position] = index
                    return True
        return False

    for index in range(len(fitting)):
        place(index, set())
    return pairs
