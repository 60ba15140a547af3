"""A table or view of a SQLite database, which is only read."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from eval_pipeline.records.problems import BadInput, Problem, suggest
from eval_pipeline.tables import limits
from eval_pipeline.tables.headers import count_expected
from eval_pipeline.tables.objects import objects_table
from eval_pipeline.tables.table import Table
from eval_pipeline.tables.typed_cells import json_cell

SIGNATURE = b"SQLite format"
_TABLES = (
    "select name from sqlite_master where type in ('table', 'view') and name not glob 'sqlite_*' order by 1"
)


def read_sqlite(path: Path, name: str, table: str | None, expect: Sequence[str]) -> Table:
    """Reads `table`, or else the one that has most of the expected columns. A row's line is its number."""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            chosen = _choose(database, name, table, expect)
            cursor = database.execute(f"select * from {_quoted(chosen)}")
            columns = [column[0] for column in cursor.description]
            rows = cursor.fetchmany(limits.CELLS // len(columns) + 1)
    except sqlite3.Error as error:
        message = (
            f"this database cannot be read ({error}). Make a copy with sqlite3's .backup, and name that."
        )
        raise BadInput(Problem(message, name)) from None
    limits.check_shape(len(rows), len(columns), name)
    if not rows:
        raise BadInput(Problem(f'the table "{chosen}" has no rows. Name another with --table.', name))
    notes = [] if table else [f'read the table "{chosen}".']
    records: list[dict[str, Any]] = [{} for _ in rows]
    for column, cells in zip(columns, zip(*rows, strict=True), strict=True):
        try:
            values = [json_cell(cell, column, notes) for cell in cells]
        except ValueError:
            notes.append(f'left out the column "{column}", which holds binary data or too long a text.')
            continue
        for record, value in zip(records, values, strict=True):
            record[column] = value
    return objects_table(list(enumerate(records, 1)), name, expect, notes)


def _choose(database: sqlite3.Connection, name: str, table: str | None, expect: Sequence[str]) -> str:
    tables = [str(found) for (found,) in database.execute(_TABLES)]
    if table in tables:
        return table
    if table is not None:
        raise BadInput(Problem(f'there is no table "{table}". {suggest(table, tables)}', name))
    if not tables:
        raise BadInput(Problem("this database has no tables. Name another file.", name))

    def hits(one: str) -> int:
        columns = database.execute("select name from pragma_table_info(?)", [one])
        return count_expected((column for (column,) in columns), expect)

    counts = {one: hits(one) for one in tables}
    best = [one for one in tables if counts[one] == max(counts.values())]
    if best[1:]:
        message = f"several tables could hold the log: {', '.join(best)}. Choose one with --table."
        raise BadInput(Problem(message, name))
    return best[0]


def _quoted(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'
