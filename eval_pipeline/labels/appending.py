"""Adds rows to a user's labelled file, in the form in which that file was saved."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from eval_pipeline.records.files import replacing_unless_changed
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import as_text, excerpt
from eval_pipeline.tables.documents import TextFile, read_document
from eval_pipeline.tables.options import ReadOptions
from eval_pipeline.tables.read import read_table
from eval_pipeline.tables.table import Table

_FORMULA = re.compile(r"\s*(=|[+@-]\S*[(|!])")
_REMEDY = "Add the case by hand, or save the file as JSON Lines."


def append_rows(
    path: Path,
    options: ReadOptions,
    table: Table,
    rows: Sequence[dict[str, Any]],
    validate: Callable[[Path, Sequence[int]], None],
) -> None:
    """Replaces the file at one stroke, once a draft has read back as `table` plus `rows` and has passed
    `validate`, which also gets the lines of those rows. Otherwise raises `BadInput`."""
    old = path.read_bytes() if path.exists() else b""
    if old.startswith((b"PK\x03\x04", b"PAR1")):
        raise BadInput(
            Problem(f"a row cannot be added safely to a workbook or Parquet. {_REMEDY}", table.name)
        )
    document = read_document(path, table.name, options.encoding) if old else TextFile("", "utf_8", [])
    text, codec = document.content.removeprefix("\ufeff"), document.encoding
    mark = document.content.removesuffix(text)
    with replacing_unless_changed(path, old) as draft:
        for candidate, delimited in _with_rows(text, rows):
            try:
                draft.write_bytes((mark + candidate).encode(codec))
                read = read_table(draft, options, expect=table.columns)
            except (UnicodeEncodeError, BadInput):
                continue
            if document.content.encode(codec) != old or _cells(read.rows) != _cells([*table.rows, *rows]):
                continue
            formulas = [(n, row[n]) for row in rows for n in row if _FORMULA.match(as_text(row[n]))]
            if delimited and formulas:
                column, cell = formulas[0]
                message = f'a spreadsheet would run this text as a formula: "{excerpt(cell, 40)}". {_REMEDY}'
                raise BadInput(Problem(message, table.name, column=column))
            validate(draft, read.lines[-len(rows) :])
            return
        message = f"a new row would not read back as it is, in this file's layout and {codec}. {_REMEDY}"
        raise BadInput(Problem(message, table.name))


def _cells(rows: list[dict[str, Any]]) -> list[dict[str, str]]:
    return [{name: text for name, cell in row.items() if (text := as_text(cell).strip())} for row in rows]


def _with_rows(text: str, rows: Sequence[dict[str, Any]]) -> Iterator[tuple[str, bool]]:
    """The text with the rows added in each layout that it might have, and whether that one is delimited."""
    end = "\r\n" if "\r\n" in text else "\n"
    ended = text if not text or text.endswith(("\n", "\r")) else text + end
    lines = [json.dumps(row, ensure_ascii=False) for row in rows]
    if text.lstrip()[:1] in ("", "{"):
        yield ended + "".join(line + end for line in lines), False
    if text.lstrip()[:1] in ("[", "{") and (close := text.rfind("]")) > 0:
        items = "".join(f",{end}  {line}" for line in lines)
        yield f"{text[:close].rstrip()}{items}{end}{text[close:]}", False
    if item := re.search(r"^ *- ", text, re.MULTILINE):
        yield ended + "".join(item[0] + line + end for line in lines), False
    cells = [list(map(as_text, row.values())) for row in rows]
    for delimiter in sorted(",\t;|", key=text[:10_000].count, reverse=True):
        quoted = io.StringIO()
        csv.writer(quoted, delimiter=delimiter, lineterminator=end).writerows(cells)
        yield ended + quoted.getvalue(), True
        yield ended + "".join(delimiter.join(row) + end for row in cells), True
