"""Adds a row to a user's labelled file, in the form in which that file was saved."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from eval_pipeline.records.files import replacing_unless_changed
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import as_text
from eval_pipeline.tables.documents import TextFile, read_document
from eval_pipeline.tables.options import ReadOptions
from eval_pipeline.tables.read import read_table
from eval_pipeline.tables.table import Table

_FORMULA = re.compile(r"\s*(=|[+@-]\S*[(|!])")
_REMEDY = "Add the case by hand, or save the file as JSON Lines."


def append_row(
    path: Path, options: ReadOptions, table: Table, row: dict[str, Any], validate: Callable[[Path], None]
) -> None:
    """Replaces the file at one stroke, once a draft has read back as `table` plus `row` and has passed
    `validate`. Otherwise raises `BadInput`."""
    old = path.read_bytes() if path.exists() else b""
    if old.startswith((b"PK\x03\x04", b"PAR1")):
        raise BadInput(
            Problem(f"a row cannot be added safely to a workbook or Parquet. {_REMEDY}", table.name)
        )
    document = read_document(path, table.name, options.encoding) if old else TextFile("", "utf_8", [])
    text, codec = document.content.removeprefix("\ufeff"), document.encoding
    mark = document.content.removesuffix(text)
    with replacing_unless_changed(path, old) as draft:
        for candidate, delimited in _with_row(text, row):
            try:
                draft.write_bytes((mark + candidate).encode(codec))
                read = read_table(draft, options, expect=table.columns)
            except (UnicodeEncodeError, BadInput):
                continue
            if document.content.encode(codec) != old or _cells(read.rows) != _cells([*table.rows, row]):
                continue
            if delimited and (formula := next((n for n in row if _FORMULA.match(as_text(row[n]))), None)):
                message = f"a spreadsheet would run this text as a formula. {_REMEDY}"
                raise BadInput(Problem(message, table.name, column=formula))
            validate(draft)
            return
        message = f"the new row would not read back as it is, in this file's layout and {codec}. {_REMEDY}"
        raise BadInput(Problem(message, table.name))


def _cells(rows: list[dict[str, Any]]) -> list[dict[str, str]]:
    return [{name: text for name, cell in row.items() if (text := as_text(cell).strip())} for row in rows]


def _with_row(text: str, row: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    """The text with the row added in each layout that it might have, and whether that one is delimited."""
    end = "\r\n" if "\r\n" in text else "\n"
    ended = text if not text or text.endswith(("\n", "\r")) else text + end
    line = json.dumps(row, ensure_ascii=False)
    if text.lstrip()[:1] in ("", "{"):
        yield ended + line + end, False
    if text.lstrip()[:1] in ("[", "{") and (close := text.rfind("]")) > 0:
        yield f"{text[:close].rstrip()},{end}  {line}{end}{text[close:]}", False
    if item := re.search(r"^ *- ", text, re.MULTILINE):
        yield ended + item[0] + line + end, False
    cells = [as_text(cell) for cell in row.values()]
    for delimiter in sorted(",\t;|", key=text[:10_000].count, reverse=True):
        quoted = io.StringIO()
        csv.writer(quoted, delimiter=delimiter, lineterminator=end).writerow(cells)
        yield ended + quoted.getvalue(), True
        yield ended + delimiter.join(cells) + end, True
