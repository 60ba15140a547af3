"""A user's file, as rows."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Columns = Mapping[str, Sequence[Any]]

_NUMBER = re.compile(r"\s*-?(?:\d+|\d{1,3}(?:[.\s]\d{3})+)(?:,\d+)?\s*")


@dataclass(frozen=True)
class Table:
    """The rows of a file, with where each one is in it."""

    name: str
    """The file as errors call it."""
    columns: list[str]
    rows: list[dict[str, Any]]
    """Each row has every column. An empty cell is None; a cell of a delimited file or a sheet is text."""
    lines: list[int]
    """The line on which each row starts, from 1."""
    decimal_comma: bool = False
    """The file was saved where 1,5 means one and a half."""
    notes: list[str] = field(default_factory=list)
    """What the reader skipped or assumed, to be shown to the user."""
    header_line: int | None = None
    """The line that names the columns, if one does."""


def use_decimal_points(table: Table, columns: Iterable[str]) -> None:
    """Rewrites `1.234,5` as `1234.5` in each of the columns that holds only such numbers, in place.

    Expressions and users' code would otherwise see text that is no number to them.
    """
    for column in columns if table.decimal_comma else ():
        rows = [row for row in table.rows if row[column] is not None]
        numeric = all(isinstance(row[column], str) and _NUMBER.fullmatch(row[column]) for row in rows)
        if numeric and any("," in row[column] for row in rows):
            for row in rows:
                row[column] = re.sub(r"[.\s]", "", row[column]).replace(",", ".")
