"""Any labelled or recorded file, as a table."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, reduce
from itertools import islice
from operator import getitem
from pathlib import Path
from typing import Any

from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import as_text
from eval_pipeline.tables import limits
from eval_pipeline.tables.delimited import read_delimited
from eval_pipeline.tables.documents import json_text, read_document, unfenced
from eval_pipeline.tables.json_records import RecordPlace, scan_records
from eval_pipeline.tables.objects import (
    NumberedValue,
    document_rows,
    name_items,
    objects_table,
    row_lists,
    rows_under,
)
from eval_pipeline.tables.options import Format, ReadOptions
from eval_pipeline.tables.parquet import read_parquet
from eval_pipeline.tables.sheets import read_workbook
from eval_pipeline.tables.table import Table
from eval_pipeline.tables.yaml_text import KeyPath, parse_yaml

_EXTENSIONS: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".yaml": "yaml",
    ".yml": "yaml",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".parquet": "parquet",
}
_SIGNATURES: dict[bytes, Format] = {b"PK\x03\x04": "xlsx", b"PAR1\x15": "parquet"}
_NOT_TABLES = {
    b"\xd0\xcf\x11\xe0": "this is an old Excel file (.xls), or has a password. Save it as plain xlsx or CSV.",
    b"\x1f\x8b": "this file is compressed with gzip. Unpack it first.",
    b"%PDF-": "this is a PDF. Export the table as CSV or xlsx.",
    b"{\\rtf": "this is rich text. Save it as plain text.",
    b"SQLite format": "this is a SQLite database. Export the table as CSV.",
    b"version https://git-lfs": "this is a Git LFS pointer, not the data. Run git lfs pull.",
    b"<!DOCTYPE html": "this is a web page, not the data. Download the raw file.",
    b"| ": "this is a Markdown table. Paste it into a spreadsheet, and save that as CSV.",
}
_LISTS_SHOWN = 4
_LOOKS_LIKE_JSON = re.compile(r'\s*(\{\s*"|\[\s*[\[{"])')
_LOST_ZERO = re.compile(r"\w: +([1-9][0-9]*\.[0-9]+0) *\r?$", re.MULTILINE)
_CUT_AT_HASH = re.compile(r"""^[ -]*\w[\w ]*: +[^\s"'#][^#\n]* (#\w+)""", re.MULTILINE)
_LOOKS_LIKE_YAML = re.compile(r"\s*(---\s|- \w+:\s)")


def read_table(
    path: Path,
    options: ReadOptions | None = None,
    *,
    name: str | None = None,
    expect: Sequence[str] = (),
    keep: Callable[[Any, RecordPlace], Any] = lambda row, _: row,
) -> Table:
    """The rows of a CSV, TSV, JSON, JSON Lines, YAML, xlsx or Parquet file. Raises BadInput.

    `expect` holds the columns that the suite names. It helps to find the header, the sheet and the
    delimiter, and a column that differs from one only in letter case or spacing takes its spelling.
    Absent columns are for the caller to report. Of each row of a large JSON file, the table gets
    what `keep` returns.
    """
    has_options, options, name = options is not None, options or ReadOptions(), name or path.name
    limits.check_size(path, name)
    kind = _format(path, name, options)
    if kind == "yaml":
        limits.check_size(path, name, limits.YAML_BYTES)
    if kind == "xlsx":
        return replace(read_workbook(path, name, options, expect), decimal_comma=bool(options.decimal_comma))
    if kind == "parquet":
        return replace(read_parquet(path, name, expect), decimal_comma=bool(options.decimal_comma))
    is_plain_json = kind in ("json", "jsonl") and options.encoding is None and options.rows_key is None
    if is_plain_json and (scanned := scan_records(path, lambda row, place: (place.line, keep(row, place)))):
        table = objects_table(name_items(scanned[0], options.header), name, expect, scanned[1])
        return replace(table, decimal_comma=bool(options.decimal_comma))
    document = read_document(path, name, options.encoding, has_options=has_options)
    text = unfenced(document.text)
    if kind is None and _LOOKS_LIKE_JSON.match(text):
        kind = "json"
    if kind in ("json", "jsonl"):
        table = _read_json(text, name, options, expect, one_per_line=kind == "jsonl")
    elif kind == "yaml" or (kind is None and _LOOKS_LIKE_YAML.match(text)):
        limits.check_size(path, name, limits.YAML_BYTES)
        table = _read_yaml(text, name, options, expect)
    else:
        table = read_delimited(text, name, options, expect, {"csv": ",", "tsv": "\t"}.get(kind or "", ""))
    decimal_comma = table.decimal_comma if options.decimal_comma is None else options.decimal_comma
    return replace(table, decimal_comma=decimal_comma, notes=document.notes + table.notes)


def inner_rows_advice(path: Path, options: ReadOptions, rows_read: int) -> str:
    """A sentence that names the lists of a JSON or YAML file that may be its rows, if it has any."""
    kind = _format(path, path.name, options)
    if options.rows_key is not None or kind not in ("json", "jsonl", "yaml"):
        return ""
    text = unfenced(read_document(path, path.name, options.encoding).text)
    if kind == "yaml":
        documents = [value for value, _ in parse_yaml(text, path.name)]
    else:
        documents = [value for _, value in json_text(text).documents(path.name)]
    counts = row_lists(documents[0] if len(documents) == 1 else documents)
    lists = [f"{key} ({n:,})" for key, n in counts.items() if n > rows_read][:_LISTS_SHOWN]
    if not lists:
        return ""
    first = shlex.quote(f"rows_key={lists[0].rpartition(' ')[0]}")
    return (
        f"The rows may be further in, under {' or '.join(lists)}. If so, pass the key, as in --set {first}."
    )


def _format(path: Path, name: str, options: ReadOptions) -> Format | None:
    """Returns the file's format, or None if only the file's text can tell."""
    with path.open("rb") as file:
        start = file.read(32)
    if not start:
        raise BadInput(Problem("the file is empty. Save or export it again.", name))
    for signature, message in _NOT_TABLES.items():
        if start.startswith(signature):
            raise BadInput(Problem(message, name))
    signed = next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), None)
    named = _EXTENSIONS.get(path.suffix.lower())
    return options.format or signed or (None if named == "xlsx" else named)


def _read_json(
    text: str, name: str, options: ReadOptions, expect: Sequence[str], one_per_line: bool
) -> Table:
    limits.check_json_values(text, name)
    source = json_text(text)
    documents = source.documents(name)
    items = [(source.line(offset), value) for offset, value in documents]
    notes: list[str] = []
    if len(documents) == 1 and not (one_per_line and isinstance(items[0][1], dict)):
        start, document = documents[0]

        @cache
        def offsets_under(path: KeyPath) -> list[int]:
            if not path:
                return list(source.children(start))
            holder = reduce(getitem, path[:-1], document)
            place = list(holder).index(path[-1]) if isinstance(holder, dict) else int(path[-1])
            return list(source.children(offsets_under(path[:-1])[place]))

        def lines_under(path: KeyPath) -> list[int]:
            return list(map(source.line, offsets_under(path)))

        items, notes = document_rows(items[0], lines_under, name, options, expect)
    elif options.rows_key is not None:
        items = _rows_of_each(items, options.rows_key) or items
    return objects_table(name_items(items, options.header), name, expect, source.notes + notes)


def _rows_of_each(documents: list[NumberedValue], rows_key: str) -> list[NumberedValue]:
    values: Any = [value for _, value in documents]

    def lines_under(path: KeyPath) -> list[int]:
        return [documents[int(path[0])][0]] * len(reduce(getitem, path, values))

    return rows_under(values, rows_key, lines_under)


def _read_yaml(text: str, name: str, options: ReadOptions, expect: Sequence[str]) -> Table:
    documents = [(value, lines) for value, lines in parse_yaml(text, name) if value is not None]
    items = [(lines[()], value) for value, lines in documents]
    notes: list[str] = []
    if len(documents) == 1:
        document, lines = documents[0]

        def lines_under(path: KeyPath) -> list[int]:
            holder = reduce(getitem, path, document)
            return [lines[(*path, at)] for at in (holder if isinstance(holder, dict) else range(len(holder)))]

        items, notes = document_rows(items[0], lines_under, name, options, expect)
    notes += _comment_notes(text, items)
    if number := _LOST_ZERO.search(text):
        line = text.count("\n", 0, number.start()) + 1
        notes.append(
            f"{number[1]} on line {line} was read as the number {float(number[1])}. Quote it if it is text."
        )
    return objects_table(name_items(items, options.header), name, expect, notes)


def _comment_notes(text: str, items: list[NumberedValue]) -> list[str]:
    """YAML ends the unquoted text `order #12 is late` at the #."""
    suspects = list(islice(_CUT_AT_HASH.finditer(text), 100))
    kept = as_text(items) if suspects else ""
    cut = next((match for match in suspects if match[1] not in kept), None)
    if cut is None:
        return []
    line = text.count("\n", 0, cut.start()) + 1
    return [
        f'"{cut[1]}…" on line {line} was read as a comment. If it is part of the text, put that in quotes.'
    ]
