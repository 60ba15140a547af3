"""CSV and TSV: finding the delimiter and the quoting, and reading the rows."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from statistics import multimode

from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.tables import limits
from eval_pipeline.tables.grid import HEAD_ROWS, NumberedCells, find_header, grid_table, is_blank
from eval_pipeline.tables.headers import count_expected
from eval_pipeline.tables.options import ReadOptions
from eval_pipeline.tables.table import Table

_LINE_END = re.compile(r"\r\n?|\n|\Z")
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*\s*', re.IGNORECASE)
_DELIMITERS = "\t,;|"
_COMMA_NUMBER = re.compile(r"\s*-?(?:\d+|\d{1,3}(?:[.\s]\d{3})+),(\d+)\s*")
_PIECE = 64 * 1024
_NO_QUOTES = "If quotes are ordinary characters in this file, set quoting: false."


@dataclass(frozen=True)
class _Lines:
    """A text's lines, made as they are asked for. The first `skipped` are blank."""

    text: str
    name: str
    skipped: int = 0

    def __iter__(self) -> Iterator[str]:
        lines = chain.from_iterable(io.StringIO(piece, newline="") for piece in self._pieces())
        return chain(("\n" for _ in islice(lines, self.skipped)), lines)

    def _pieces(self) -> Iterator[str]:
        start = 0
        while start < len(self.text) and (end := _LINE_END.search(self.text, start + _PIECE)):
            piece, start = self.text[start : end.end()], end.end()
            if len(piece) > limits.CELL_CHARACTERS:
                self._check_long_line(piece)
            yield piece

    def _check_long_line(self, piece: str) -> None:
        """The reader would make all of a line's cells before any limit is tested."""
        marks = limits.count_unquoted(piece, _DELIMITERS, most := limits.CELLS // 10)
        if marks > most or len(piece) > limits.LINE_CHARACTERS:
            message = (
                f"a line is past the limit of {limits.COLUMNS:,} columns, or of "
                f"{limits.LINE_CHARACTERS:,} characters. Check the file's line ends and its format."
            )
            raise BadInput(Problem(message, self.name))


def read_delimited(text: str, name: str, options: ReadOptions, expect: Sequence[str], usual: str) -> Table:
    """The table in delimited text. `usual` is the delimiter that the file's extension suggests."""
    # The limit is the process's own, and the default refuses a long transcript.
    csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_CHARACTERS))
    stated = _SEP_LINE.fullmatch(next(iter(_Lines(text, name)), ""))
    lines = _Lines(text, name, max(options.skip_lines or 0, bool(stated)))
    delimiter = options.delimiter or (stated[1] if stated else _find_delimiter(lines, options, expect, usual))
    notes: list[str] = []
    rows = _read_rows(lines, delimiter, name, options, expect, notes)
    table = grid_table(rows, name, options, expect, delimiter)
    if len(table.columns) == 1 and count_expected(re.split("[,;]", table.columns[0]), expect) > 1:
        message = (
            "each row is one cell, delimiters and all. In Excel, use Data > Text to Columns, and save again."
        )
        raise BadInput(Problem(message, name, table.header_line))
    example = _decimal_comma(rows, delimiter) if options.decimal_comma is None else None
    if example:
        notes.append(
            f"read the comma in numbers such as {example} as decimal. If not, set decimal_comma: false."
        )
    return replace(table, decimal_comma=bool(example), notes=notes + table.notes)


def _decimal_comma(rows: list[NumberedCells], delimiter: str) -> str | None:
    """A number that shows commas to be decimal. 1,234 shows it only between semicolons."""
    if delimiter == ",":
        return None
    numbers = (_COMMA_NUMBER.fullmatch(cell) for _, cells in rows for cell in cells if "," in cell)
    return next((n[0].strip() for n in numbers if n and (delimiter == ";" or len(n[1]) != 3)), None)


def _split(
    lines: Iterable[str],
    delimiter: str,
    name: str,
    *,
    quoting: bool,
    spaced: bool = False,
    strict: bool = True,
) -> Iterator[NumberedCells]:
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=spaced,
        strict=strict,
    )
    line = 1
    try:
        for cells in reader:
            if not is_blank(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            message = limits.LONG_CELL
        elif "end of data" in str(error):
            message = f"a quote opens in this row and never closes. Close it. {_NO_QUOTES}"
        else:
            where = "" if reader.line_num == line else f" on line {reader.line_num}"
            message = f'text follows a closing quote{where}. Write a quote inside a cell as "". {_NO_QUOTES}'
        raise BadInput(Problem(message, name, line)) from None


def _head(lines: _Lines, delimiter: str, name: str, quoting: bool) -> list[NumberedCells]:
    return list(islice(_split(lines, delimiter, name, quoting=quoting, strict=False), HEAD_ROWS))


def _find_delimiter(lines: _Lines, options: ReadOptions, expect: Sequence[str], usual: str) -> str:
    def fit(delimiter: str) -> tuple[int, float, bool]:
        best = (0, 0.0, delimiter == usual)
        for quoting in (True, False) if delimiter == "\t" else (options.quoting is not False,):
            try:
                head = [cells for _, cells in _head(lines, delimiter, "", quoting)]
            except BadInput:
                continue
            if head:
                widths = list(map(len, head))
                width = len(options.header) if options.header else max(multimode(widths))
                hits = 0 if options.header else max(count_expected(cells, expect) for cells in head)
                best = max(best, (hits, widths.count(width) / len(head) if width > 1 else 0, best[2]))
        return best

    # A tab is seldom part of a text, so it wins a tie when the extension says nothing.
    return max(_DELIMITERS, key=fit)


def _read_rows(
    lines: _Lines, delimiter: str, name: str, options: ReadOptions, expect: Sequence[str], notes: list[str]
) -> list[NumberedCells]:
    head = _head(lines, delimiter, name, options.quoting is not False)
    header = head[0 if options.header else find_header(head, expect)][1] if head else []
    _check_shape(lines, delimiter, name, header, options.quoting is not False)
    later = [cell for cell in header[1:] if cell]
    spaced = delimiter != " " and bool(later) and all(cell.startswith(" ") for cell in later)

    def rows(quoting: bool) -> list[NumberedCells]:
        return list(_split(lines, delimiter, name, quoting=quoting, spaced=spaced))

    if options.quoting is not None:
        return rows(options.quoting)
    if delimiter != "\t" or not any('"' in line for line in lines):
        quoted = rows(True)
        if line := _swallowing_row(quoted, lines, delimiter):
            notes.append(f"a quoted cell on line {line} holds what looks like more rows. Check its quotes.")
        return quoted
    plain = rows(False)
    body = plain if options.header else plain[find_header(plain, expect) :]
    if len({len(cells) for _, cells in body}) > 1:
        return rows(True)
    # A program that quotes cells would have quoted one with a quote inside it.
    bare_quote = any('"' in cell and not cell.startswith('"') for _, cells in body for cell in cells)
    try:
        quoted = rows(True)
    except BadInput:
        quoted = []
    if quoted and len(quoted) < len(plain):
        line = _swallowing_row(quoted, lines, delimiter)
        message = (
            "a quote here may open a cell of several lines, or be part of the text. "
            "Set quoting: true for the first, or quoting: false for the second."
        )
        raise BadInput(Problem(message, name, line))
    if quoted and not bare_quote:
        if quoted != plain and not any('"' in cell for _, cells in quoted for cell in cells):
            notes.append(f"quotes around cells were removed. {_NO_QUOTES}")
        return quoted
    if any(cell.startswith('"') for _, cells in body for cell in cells):
        notes.append("quotes were read as part of the text, since they do not enclose cells.")
    return plain


def _check_shape(lines: _Lines, delimiter: str, name: str, header: list[str], quoting: bool) -> None:
    """Refuses a table that is too large, without keeping its rows."""
    width = max(1, sum(1 for cell in header if cell.strip()))
    limits.check_shape(0, width, name)
    most = limits.CELLS // width + HEAD_ROWS
    if max(map(lines.text.count, "\r\n")) >= most:
        reader = csv.reader(
            lines, delimiter=delimiter, quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE
        )
        # Reading the rows explains a fault of the text.
        with suppress(csv.Error):
            if next(islice(filter(any, reader), most, None), None):
                limits.check_shape(most, width, name)


def _swallowing_row(rows: list[NumberedCells], source: _Lines, delimiter: str) -> int | None:
    """The first row of several lines, each of which would be a whole row: two stray quotes do that."""
    lines = list(source)
    ends = [line - 1 for line, _ in rows[1:]] + [len(lines)]
    for (line, cells), end in zip(rows, ends, strict=False):
        if end > line and len(cells) > 1:
            own = [text for text in lines[line - 1 : end] if text.strip()]
            if len(own) > 1 and all(text.count(delimiter) == len(cells) - 1 for text in own):
                return line
    return None
