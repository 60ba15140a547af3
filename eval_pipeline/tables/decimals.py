"""Decimal commas in columns that stay text."""

import re
from collections.abc import Iterable

from eval_pipeline.tables.table import Table

_NUMBER = re.compile(r"\s*-?(?:\d+|\d{1,3}(?:[.\s]\d{3})+)(?:,\d+)?\s*")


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
