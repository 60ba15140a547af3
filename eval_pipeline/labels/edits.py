"""Changes cells of the labelled file, and no other byte of it."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from eval_pipeline.labels.read import id_column_of, read_labels
from eval_pipeline.records.case import Case
from eval_pipeline.records.files import replacing_unless_changed
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import as_text
from eval_pipeline.suite.suite_file import SuiteFile
from eval_pipeline.tables.documents import read_document
from eval_pipeline.tables.read import read_table
from eval_pipeline.tables.table import Table

_MOST_TRIES = 200


class NotEditable(Exception):
    """The cell cannot be changed in place, as in a workbook, a Parquet file or an asset."""


@contextmanager
def changing_labels(suite: SuiteFile, case: Case, cells: Mapping[str, str]) -> Iterator[Case]:
    """Gives the case as it will read, and changes the file once the block has ended well.

    Raises `BadInput` if the labels would be invalid.
    Whatever the format, a change is kept only if the file then reads the same in all but that cell.
    """
    settings = suite.settings.cases
    if settings.asset:
        raise NotEditable
    path = suite.folder / settings.file
    before = path.read_bytes()
    labels = read_labels(suite)
    now = next((other for other in labels.cases if other.id == case.id), None)
    if now is None or now.row != case.row:
        raise BadInput(f"Case {case.id} has changed in {settings.file}. Reload the page.")

    def read(file: Path) -> Table:
        return read_table(file, settings, name=settings.file, expect=labels.columns)

    table = read(path)
    rows = [index for index, line in enumerate(table.lines) if line == now.line]
    if len(rows) > 1:
        names = [name for name in (id_column_of(settings), *settings.input) if name in table.columns]
        rows = [i for i in rows if all(as_text(table.rows[i][n]) == as_text(now.row[n]) for n in names)]
    if len(rows) != 1 or before.startswith((b"PK\x03\x04", b"PAR1")):
        raise NotEditable
    index, document = rows[0], read_document(path, settings.file, settings.encoding)
    if (content := document.content).encode(document.encoding) != before:
        raise NotEditable
    with replacing_unless_changed(path, before) as scratch:
        for column, text in cells.items():
            for attempt in islice(_attempts(content, table, index, column, text), _MOST_TRIES):
                try:
                    scratch.write_bytes(attempt.encode(document.encoding))
                    changed = read(scratch)
                except (UnicodeEncodeError, BadInput):
                    continue
                if _differs_only_in(table, changed, index, column, text):
                    content, table = attempt, changed
                    break
            else:
                raise NotEditable
        after = read_labels(suite, scratch)
        if len(after.problems) > len(labels.problems):
            raise BadInput(*after.problems, "Nothing was changed.")
        # Among cases with equal inputs and no ids, a new label can change the numbering.
        alike = [one for one in after.cases if (one.line, one.input_hash) == (now.line, now.input_hash)]
        yield min(alike, key=lambda other: other.id != now.id)


def _attempts(content: str, table: Table, index: int, column: str, text: str) -> Iterator[str]:
    """The file with each place in the row that could be the cell, in each way of writing the new value."""
    starts = [0, *(found.end() for found in re.finditer(r"\r\n?|\n", content)), len(content)]
    start = starts[min(table.lines[index] - 1, len(starts) - 1)]
    later = [line for line in table.lines if line > table.lines[index]]
    end = starts[min(min(later, default=len(starts)), len(starts) - 1)]
    for was, new in _spellings(table.rows[index][column], text):
        # An empty cell of a delimited file is at the edge of a line, or next to a delimiter.
        pattern = re.escape(was) or r"(?<![^,;\t|\n])(?![^,;\t|\r\n])"
        for found in re.compile(pattern).finditer(content, start, end):
            yield content[: found.start()] + new + content[found.end() :]


def _spellings(old: Any, new: str) -> list[tuple[str, str]]:
    def in_csv(text: str) -> str:
        return '"' + text.replace('"', '""') + '"'

    was, in_json = as_text(old), json.dumps(new, ensure_ascii=False)
    pairs = [(json.dumps(old, ensure_ascii=plain), in_json) for plain in (False, True)]
    pairs = [(was, new), *pairs, (in_csv(was), in_csv(new)), (was, in_csv(new)), (was, in_json)]
    return list(dict.fromkeys(pairs))


def _differs_only_in(before: Table, after: Table, index: int, column: str, text: str) -> bool:
    if len(after.rows) != len(before.rows) or as_text(after.rows[index].get(column)) != text:
        return False
    rows = after.rows[:]
    rows[index] = rows[index] | {column: before.rows[index][column]}
    return rows == before.rows
