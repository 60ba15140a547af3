"""Excel workbooks: choosing the sheet, and reading its cells as text."""

import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, time
from itertools import chain, pairwise
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from eval_pipeline.records.problems import BadInput, Problem, suggest
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.tables import limits
from eval_pipeline.tables.cells import fold
from eval_pipeline.tables.grid import HEAD_ROWS, NumberedCells, grid_table, is_blank
from eval_pipeline.tables.headers import count_expected
from eval_pipeline.tables.number_formats import as_shown, code_formats
from eval_pipeline.tables.options import ReadOptions
from eval_pipeline.tables.table import Table

_CELL = rb"""<(?:\w+:)?c\b(?=[^>]*\br=["']([A-Za-z]+)([0-9]+)["'])"""
_FILLED = re.compile(_CELL + rb"[^>]*(?<!/)>")
_FORMULA = rb"<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</(?:\w+:)?f>)"
_ERROR = re.compile(_CELL + rb'[^>]*\bt="e"[^>]*>(?:' + _FORMULA + rb")?<(?:\w+:)?v>([^<]*)")
_UNCOMPUTED = re.compile(_CELL + rb'(?![^>]*\bt="str")[^>]*>' + _FORMULA + rb"(?!<(?:\w+:)?v>[^<])")
_STYLED_NUMBER = re.compile(_CELL + rb"""(?![^>]*\bt=["'][^n])[^>]*\bs=["']([0-9]+)["'][^>]*(?<!/)>""")
_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si\b")
_WITH_SHARED_TEXT = re.compile(rb"""t=["']s["'][^>]*>\s*<(?:\w+:)?v>([0-9]+)""")
_DAMAGE = (
    CalamineError,
    BadZipFile,
    zlib.error,
    ElementTree.ParseError,
    KeyError,
    OSError,
    ValueError,
    EOFError,
    NotImplementedError,
)


def read_workbook(path: Path, name: str, options: ReadOptions, expect: Sequence[str]) -> Table:
    """The table on the sheet that `options` names, or on the only sheet that can be meant."""
    with limits.checked_zip(path, name) as archive, path.open("rb") as file:
        if "xl/workbook.xml" not in archive.namelist():
            message = "this zip archive is not an xlsx workbook. Unpack it, or save it as xlsx or CSV."
            raise BadInput(Problem(message, name))
        try:
            _check_unpacks(archive)
            book = CalamineWorkbook.from_filelike(file)
            parts = _sheet_parts(archive)
            xml = {title: archive.read(parts[title]) for title in _candidates(book, options, name)}
            _check_shared_texts(_part(archive, "sharedStrings.xml"), xml.values(), name)
            formats = code_formats(_part(archive, "styles.xml") or b"<none/>")
            sheets = {title: _read_sheet(book, title, xml[title], formats, name) for title in xml}
        except _DAMAGE as error:
            message = f"the workbook is damaged ({excerpt(str(error))}). Open it in Excel and save it again."
            raise BadInput(Problem(message, name)) from None
        title = _choose({title: rows for title, (rows, _) in sheets.items() if rows}, name, options, expect)
    rows, notes = sheets[title]
    if len(book.sheet_names) > 1 and options.sheet is None:
        notes.insert(0, f'read the sheet "{title}", of {len(book.sheet_names)}. Set sheet to read another.')
    table = grid_table([row for row in rows if row[0] > (options.skip_lines or 0)], name, options, expect)
    return replace(table, notes=notes + table.notes)


def _check_unpacks(archive: ZipFile) -> None:
    """calamine trusts no stated size, so a part that is larger than it claims must fail here first."""
    if damaged := archive.testzip():
        raise BadZipFile(f"{damaged} does not unpack")


def _part(archive: ZipFile, name: str) -> bytes:
    return archive.read(f"xl/{name}") if f"xl/{name}" in archive.namelist() else b""


def _check_shared_texts(shared: bytes, sheets: Iterable[bytes], name: str) -> None:
    """A text is stored once, and calamine copies it into each cell that has it."""
    starts = [found.start() for found in _SHARED_TEXT.finditer(shared)]
    sizes = {
        str(index).encode(): end - start
        for index, (start, end) in enumerate(pairwise([*starts, len(shared)]))
    }
    unpacked = 0
    for cell in chain.from_iterable(map(_WITH_SHARED_TEXT.finditer, sheets)):
        if (unpacked := unpacked + sizes.get(cell[1], 0)) > limits.UNPACKED_BYTES:
            raise limits.too_large("the file unpacks to over", unpacked, limits.UNPACKED_BYTES, name)


def _sheet_parts(archive: ZipFile) -> dict[str, str]:
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {item.attrib["Id"]: item.attrib["Target"] for item in relations}
    return {
        sheet.attrib["name"]: str(PurePosixPath("/xl", targets[value])).lstrip("/")
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for key, value in sheet.attrib.items()
        if key.endswith("}id")
    }


def _candidates(book: CalamineWorkbook, options: ReadOptions, name: str) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if options.sheet is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    titles = [sheet.name for sheet in sheets]
    known = {str(number): title for number, title in enumerate(titles, 1)} | {fold(t): t for t in titles}
    if fold(options.sheet) not in known:
        raise BadInput(
            Problem(f'there is no sheet "{options.sheet}". {suggest(options.sheet, titles)}', name)
        )
    return [known[fold(options.sheet)]]


def _choose(
    sheets: dict[str, list[NumberedCells]], name: str, options: ReadOptions, expect: Sequence[str]
) -> str:
    if not sheets:
        raise BadInput(Problem("the sheet is empty. It needs a header and at least one row.", name))
    hits = {
        title: max(count_expected(cells, expect) for _, cells in rows[:HEAD_ROWS])
        for title, rows in sheets.items()
    }
    best = [title for title in sheets if hits[title] == max(hits.values())]
    if len(best) > 1:
        listed = ", ".join(f'"{title}"' for title in best)
        message = f"several sheets could hold the table: {listed}. Choose one, as in sheet: {best[0]}."
        raise BadInput(Problem(message, name))
    return best[0]


def _read_sheet(
    book: CalamineWorkbook, title: str, xml: bytes, formats: dict[bytes, str], name: str
) -> tuple[list[NumberedCells], list[str]]:
    # calamine lays out every cell up to the farthest one, and ends the process if memory runs out.
    height, width, letters = 0, 0, set()
    for cell in _FILLED.finditer(xml):
        if (line := int(cell[2][:12])) > height or cell[1] not in letters:
            letters.add(cell[1])
            height, width = max(height, line), max(width, _column_number(cell[1]))
            limits.check_shape(height, width, name)
    sheet = book.get_sheet_by_name(title)
    grid = [list(map(_text, cells)) for cells in sheet.to_python(skip_empty_area=False)]
    for cell in _STYLED_NUMBER.finditer(xml) if formats else ():
        line, at = int(cell[2]) - 1, _column_number(cell[1]) - 1
        if cell[3] in formats and line < len(grid) and at < len(grid[0]) and grid[line][at].isdecimal():
            grid[line][at] = as_shown(grid[line][at], formats[cell[3]])
    notes = []
    # calamine gives both of these as empty cells.
    errors = _ERROR.findall(xml) if b't="e"' in xml else []
    for column, row, error in errors:
        if int(row) <= len(grid) and _column_number(column) <= len(grid[0]):
            grid[int(row) - 1][_column_number(column) - 1] = error.decode(errors="replace")
    if errors:
        first = b"".join(errors[0][:2]).decode()
        notes.append(f"found a spreadsheet error in {counted(len(errors), 'cell')}, from {first}.")
    if (b"<f" in xml or b":f" in xml) and (formulas := _UNCOMPUTED.findall(xml)):
        notes.append(
            f"read {counted(len(formulas), 'formula')} with no saved value as empty, from "
            f"{b''.join(formulas[0]).decode()}. Open the file in Excel and save it."
        )
    merged = [(start, end) for start, end in sheet.merged_cell_ranges or [] if end[0] > start[0]]
    for (top, left), (bottom, _) in merged:
        for cells in grid[top + 1 : bottom + 1]:
            cells[left : left + 1] = grid[top][left : left + 1]
    if merged:
        notes.append(
            f"gave merged cells' values to each row that they span, from line {min(merged)[0][0] + 1}."
        )
    return [(line, cells) for line, cells in enumerate(grid, 1) if not is_blank(cells)], notes


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters[:8].upper())))


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        # Excel keeps 15 digits, and shows 0.1 + 0.2 as 0.3.
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else f"{value:.15G}"
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value)
