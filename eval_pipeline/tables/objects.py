"""JSON and YAML values as a table: finding the rows, and giving each the same columns."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from eval_pipeline.records.problems import BadInput, Problem, suggest
from eval_pipeline.records.values import as_text, excerpt
from eval_pipeline.tables import limits
from eval_pipeline.tables.cells import fold
from eval_pipeline.tables.headers import count_expected, respell
from eval_pipeline.tables.options import ReadOptions
from eval_pipeline.tables.table import Table
from eval_pipeline.tables.yaml_text import KeyPath

NumberedValue = tuple[int, Any]
"""A value, and its line."""
LinesUnder = Callable[[KeyPath], list[int]]
"""The lines of the items of the list or object at a path in a document."""

_ROW_SHAPE = 'Give each row its column names, as in {"text": "…", "label": "…"}.'


def document_rows(
    document: NumberedValue, lines_under: LinesUnder, name: str, options: ReadOptions, expect: Sequence[str]
) -> tuple[list[NumberedValue], list[str]]:
    """The rows in a file's only document, and a note of where they were found."""
    line, value = document
    if options.rows_key is not None and (rows_found := rows_under(value, options.rows_key, lines_under)):
        return rows_found, []
    if isinstance(value, list):
        return list(zip(lines_under(()), value, strict=True)), []
    if not isinstance(value, dict) or not value:
        raise BadInput(Problem(f'"{excerpt(value, 40)}" is not a list of rows. {_ROW_SHAPE}', name, line))
    key = options.rows_key
    if key is not None and not isinstance(value.get(key), list):
        lists = dict.fromkeys([*(key for key in value if isinstance(value[key], list)), *row_lists(value)])
        raise BadInput(Problem(f'there is no list under "{key}". {suggest(key, lists)}', name, line))
    if key is None and _is_split(value):
        rows = [dict(zip(map(as_text, value["columns"]), row, strict=True)) for row in value["data"]]
        return list(zip(lines_under(("data",)), rows, strict=True)), []
    if key is None and (by_column := _by_column(value, expect)) is not None:
        lines = lines_under((next(iter(value)),))
        return list(zip(lines, by_column, strict=True)), ["read each top-level key as a column."]
    key = key if key is not None else _rows_key(value, name, line, expect)
    if key is not None:
        notes = [f'read the rows under "{key}".'] if options.rows_key is None and len(value) > 1 else []
        return list(zip(lines_under((key,)), value[key], strict=True)), notes
    if all(isinstance(row, dict) for row in value.values()) and not count_expected(value, expect):
        column = "key" if any("id" in map(fold, row) for row in value.values()) else "id"
        rows = [{column: key} | row for key, row in value.items()]
        return list(zip(lines_under(()), rows, strict=True)), [f'read each top-level key as "{column}".']
    return [document], []


def rows_under(value: Any, rows_key: str, lines_under: LinesUnder) -> list[NumberedValue]:
    """The items of every list at a dotted path, which passes through the lists on its way.

    A row also gets the texts and numbers of each list item that holds it, such as a conversation's id.
    """
    found: list[NumberedValue] = []
    for path, rows, outer in _lists(value):
        if _dotted(path) == rows_key:
            joined = (outer | row if isinstance(row, dict) else row for row in rows)
            found += zip(lines_under(path), joined, strict=True)
    return found


def row_lists(value: Any) -> Counter[str]:
    """Each `rows_key` that leads to objects, and how many rows it gives."""
    counts = Counter[str]()
    for path, rows, _ in _lists(value):
        if _dotted(path) and rows and all(isinstance(row, dict) for row in rows):
            counts[_dotted(path)] += len(rows)
    return counts


def _lists(
    value: Any, path: KeyPath = (), outer: dict[str, Any] | None = None
) -> Iterator[tuple[KeyPath, list[Any], dict[str, Any]]]:
    """Yields each list with its path, and the plain fields of the list items around it."""
    if isinstance(value, list):
        yield path, value, outer or {}
        for at, item in enumerate(value):
            if isinstance(item, dict):
                plain = {key: cell for key, cell in item.items() if not isinstance(cell, dict | list)}
                yield from _lists(item, (*path, at), (outer or {}) | plain)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if isinstance(inner, dict | list):
                yield from _lists(inner, (*path, key), outer)


def _dotted(path: KeyPath) -> str:
    return ".".join(part for part in path if isinstance(part, str))


def _is_split(value: dict[str, Any]) -> bool:
    """pandas' `orient="split"`."""
    columns, data = value.get("columns"), value.get("data")
    if not isinstance(columns, list) or not isinstance(data, list):
        return False
    width = len(set(map(as_text, columns)))
    return width == len(columns) and all(isinstance(row, list) and len(row) == width for row in data)


def _by_column(value: dict[str, Any], expect: Sequence[str]) -> list[dict[str, Any]] | None:
    """The rows of `{column: [values]}`, or of pandas' default `{column: {index: value}}`."""
    first, *others = value.values()
    named = count_expected(value, expect) > 0
    positions: Any
    if isinstance(first, list) and all(isinstance(c, list) and len(c) == len(first) for c in others):
        positions, by_column = range(len(first)), named or not any(isinstance(v, dict) for v in first)
    elif isinstance(first, dict) and all(isinstance(c, dict) and c.keys() == first.keys() for c in others):
        positions, by_column = first, named or all(map(str.isdigit, first))
    else:
        return None
    return [{key: column[at] for key, column in value.items()} for at in positions] if by_column else None


def _rows_key(value: dict[str, Any], name: str, line: int, expect: Sequence[str]) -> str | None:
    hits = {
        key: count_expected(rows[0], expect)
        for key, rows in value.items()
        if isinstance(rows, list) and rows and isinstance(rows[0], dict)
    }
    if not hits or count_expected(value, expect) > max(hits.values()):
        return None
    best = [key for key in hits if hits[key] == max(hits.values())]
    if len(best) > 1:
        message = (
            f"several lists could hold the rows: {', '.join(best)}. Choose one, as in rows_key: {best[0]}."
        )
        raise BadInput(Problem(message, name, line))
    return best[0]


def name_items(items: list[NumberedValue], header: list[str] | None) -> list[NumberedValue]:
    """Rows that are bare lists or texts, as objects whose keys are `header`."""
    if not header:
        return items
    named = []
    for line, item in items:
        cells = item if isinstance(item, list) else [item]
        fits = not isinstance(item, dict) and len(cells) == len(header)
        named.append((line, dict(zip(header, cells, strict=True)) if fits else item))
    return named


def objects_table(items: list[NumberedValue], name: str, expect: Sequence[str], notes: list[str]) -> Table:
    """The table whose columns are all the keys of the rows. An absent key or a blank text is None."""
    problems = [
        Problem(f"{excerpt(item, 40) or 'null'} is not a row. {_ROW_SHAPE} Or set header.", name, line)
        for line, item in items
        if item is not None and not isinstance(item, dict)
    ]
    if problems:
        raise BadInput(*problems)
    keys = list(dict.fromkeys(key for _, item in items for key in item or ()))
    limits.check_shape(len(items), len(keys), name)
    column_of = _columns(keys, expect)
    table = Table(name, list(dict.fromkeys(column_of.values())), [], [])
    merging = len(table.columns) < len(keys)
    empty = dict.fromkeys(table.columns)
    for line, item in items:
        row = empty.copy()
        for key, value in (item or {}).items():
            if value is None or (isinstance(value, str) and not value.strip()):
                continue
            if merging and row[column_of[key]] is not None:
                message = f'two keys of this row are both named "{column_of[key]}". Rename or delete one.'
                problems.append(Problem(message, name, line))
            row[column_of[key]] = value
        if row != empty:
            table.rows.append(row)
            table.lines.append(line)
    if problems:
        raise BadInput(*problems)
    if not table.rows:
        raise BadInput(Problem("the file is empty: it has no rows. Add at least one.", name))
    return replace(table, notes=notes)


def _columns(keys: list[str], expect: Sequence[str]) -> dict[str, str]:
    """Returns each key's column. Rows typed by different people may spell one column in two letter cases."""
    spelling: dict[str, str] = {fold(name): name for name in reversed(expect)}
    names = [name or "unnamed" for name in respell(keys, expect)]
    return {key: spelling.setdefault(fold(name), name) for key, name in zip(keys, names, strict=True)}
