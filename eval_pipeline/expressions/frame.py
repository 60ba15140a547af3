"""DuckDB expressions over columns of JSON values whose shape differs from row to row."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Any

import duckdb

from eval_pipeline.expressions.syntax import FieldPath, Parsed, connect, literal, parse, placeholder
from eval_pipeline.records.problems import suggest
from eval_pipeline.records.values import composed, is_code, plain_date
from eval_pipeline.runtime.call_log import plain
from eval_pipeline.tables.cells import as_bool
from eval_pipeline.tables.structures import structure_in

__all__ = ["Frame", "Unevaluable", "truth"]

_TEXT_THAT_READS_AS = {
    "BIGINT": re.compile(r"\s*-?(0|[1-9][0-9]{0,17})\s*"),
    "DOUBLE": re.compile(r"\s*-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?\s*"),
    "DATE": re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}"),
}
_NUMERALS = ("BIGINT", "DOUBLE")
_MOST_READINGS = 16


class Frame:
    """Named columns of equal length, each computed when an expression first names it."""

    def __init__(self, columns: Mapping[str, Callable[[], Sequence[Any]]], length: int) -> None:
        self._columns, self._length = columns, length
        self._folded = {name.casefold(): name for name in reversed(list(columns))}
        self._values: dict[str, list[Any]] = {}

    def paths(self, text: str) -> list[FieldPath]:
        """The columns, and fields inside them, that the expression names. `ValueError` if it is not valid."""
        if text in self._columns:
            return [(text,)]
        try:
            named = parse(text).paths
        except ValueError:
            if (column := self._folded.get(text.strip().casefold())) is None:
                raise
            return [(column,)]
        return [(self._column(str(root)), *rest) for root, *rest in named]

    def evaluate(self, text: str) -> list[Any]:
        """A JSON value or an `Unevaluable` for each row. An absent field is NULL."""
        if text not in self._values:
            columns = [self.at(path) for path in self.paths(text)]
            whole = text.strip().casefold() in self._folded or parse(text).sql == placeholder(0)
            self._values[text] = columns[0] if whole else evaluate(parse(text), columns, self._length)
        return self._values[text]

    def at(self, path: FieldPath) -> list[Any]:
        values = list(self._columns[str(path[0])]())
        for key in path[1:]:
            values = [_field(value, key) for value in values]
        return values

    def _column(self, name: str) -> str:
        if name in self._columns:
            return name
        if name.casefold() in self._folded:
            return self._folded[name.casefold()]
        hint = suggest(name, self._columns)
        raise ValueError(f"there is no column \"{name}\". {hint} Text goes in single quotes: '{name}'.")


def truth(value: Any) -> bool | None:
    """An expression's value as a condition; None if it is neither true nor false."""
    if value is None or isinstance(value, bool):
        return value
    try:
        return None if isinstance(value, Unevaluable) else as_bool(value)
    except ValueError:
        return None


def _field(value: Any, key: str | int) -> Any:
    if isinstance(value, str):
        if (structure := structure_in(value)) is not None:
            value = structure
        elif value.lstrip().startswith(("{", "[")):
            return None
    if isinstance(key, int):
        sized = isinstance(value, list | str) and 0 < abs(key) <= len(value)
        return value[key - 1 if key > 0 else key] if sized else None
    if not isinstance(value, dict):
        return None
    if key in value:
        return value[key]
    return next((v for k, v in value.items() if composed(k).lower() == composed(key).lower()), None)


@dataclass(frozen=True, slots=True)
class Unevaluable:
    """The value of an expression that raised on this row, such as `'high' > 0.5`."""

    reason: str


def evaluate(parsed: Parsed, columns: list[list[Any]], length: int) -> list[Any]:
    """Rows of one shape are evaluated together, so that no row's types bear on another's value."""
    columns = _comparable(parsed, columns)
    groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for index, shapes in enumerate(zip(*(map(_shape, c) for c in columns), range(length), strict=True)):
        groups[shapes[:-1]].append(index)
    values: list[Any] = [None] * length
    with connect() as connection:
        for shapes, rows in groups.items():
            group = [[column[row] for row in rows] for column in columns]
            readings = list(islice(_readings(parsed, shapes), _MOST_READINGS))
            found = _evaluate_alike(connection, parsed, group, readings, len(rows))
            for row, value in zip(rows, found, strict=True):
                values[row] = value
    return values


def _comparable(parsed: Parsed, columns: list[list[Any]]) -> list[list[Any]]:
    """Respells the values that are compared with each other, where DuckDB would go by their form."""
    columns = [list(column) for column in columns]
    for comparison in parsed.comparisons:
        if object in comparison.sides or float in comparison.sides:
            continue
        compared = [columns[side] for side in comparison.sides if isinstance(side, int)]
        for row, values in enumerate(zip(*compared, strict=True)):
            has_object = dict in map(type, values)
            has_code = not comparison.orders and any(map(is_code, values))
            for column, value in zip(compared, values, strict=True):
                if has_object:
                    column[row] = _with_whole_numbers(
                        structure_in(value) or value if isinstance(value, str) else value
                    )
                elif isinstance(value, str):
                    column[row] = plain_date(value)
                elif has_code and type(value) in (int, float):
                    column[row] = str(value)
    return columns


def _with_whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_whole_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _shape(value: Any) -> object:
    if isinstance(value, str):
        kind = next((kind for kind, form in _TEXT_THAT_READS_AS.items() if form.fullmatch(value)), None)
        return kind or ("digits first" if value[:1].isdigit() else str)
    return dict if isinstance(value, dict) else _types_in(value)


def _types_in(value: Any) -> object:
    """Equal for values that `_structure` gives the same type, alone or together."""
    if isinstance(value, list):
        return frozenset(map(_types_in, value))
    if isinstance(value, dict):
        return tuple(value), tuple(map(_types_in, value.values()))
    return "too large" if type(value) is int and abs(value) >= 2**63 else type(value)


def _readings(parsed: Parsed, shapes: Sequence[object]) -> Iterator[dict[int, object]]:
    """Which text columns to read as the numbers or dates that they spell, likeliest first.

    Where numerals are compared as numbers they always are: DuckDB would round "2.5" to equal 3, and put "9"
    after "10". Any other is converted only if the expression cannot take it as text.
    """
    numbers: dict[int, object] = {}
    for comparison in parsed.comparisons:
        kinds = [shapes[side] if isinstance(side, int) else side for side in comparison.sides]
        # Beside other text a numeral is a number too, or "N/A" would come after "0.9".
        numeric = all(kind in (int, float, type(None), str, *_NUMERALS) for kind in kinds)
        if numeric and (comparison.orders or int in kinds or float in kinds):
            numbers |= {
                s: shapes[s] for s in comparison.sides if isinstance(s, int) and shapes[s] in _NUMERALS
            }
    others = [
        (i, shape) for i, shape in enumerate(shapes) if shape in _TEXT_THAT_READS_AS and i not in numbers
    ]
    for size in range(len(others) + 1):
        yield from (numbers | dict(chosen) for chosen in combinations(others, size))


def _evaluate_alike(
    connection: Any, parsed: Parsed, columns: list[list[Any]], readings: list[dict[int, object]], length: int
) -> list[Any]:
    try:
        return _query(connection, parsed, columns, readings[0], length)
    except (duckdb.BinderException, duckdb.CatalogException) as error:
        if len(readings) > 1:
            return _evaluate_alike(connection, parsed, columns, readings[1:], length)
        return [Unevaluable(_cause(error))] * length
    except duckdb.Error as error:
        if length == 1:
            return [Unevaluable(_cause(error))]
    half = length // 2
    first = _evaluate_alike(connection, parsed, [column[:half] for column in columns], readings, half)
    return first + _evaluate_alike(connection, parsed, [c[half:] for c in columns], readings, length - half)


def _query(
    connection: Any, parsed: Parsed, columns: list[list[Any]], reading: dict[int, object], length: int
) -> list[Any]:
    # As JSON text, since handing DuckDB any Python object makes it import pandas.
    sql, sources = parsed.sql, [f"unnest(range({length})) AS __row"]
    for index, column in enumerate(columns):
        if column[0] is None or column[0] == []:
            # As literals these fit any type, which a column of them would not.
            sql = sql.replace(placeholder(index), "NULL" if column[0] is None else "[]")
        else:
            is_object = isinstance(column[0], dict)
            structure = [reading.get(index) or ("VARCHAR" if is_object else _structure(column[:1], parsed))]
            values, types = (literal(json.dumps(value, sort_keys=True)) for value in (column, structure))
            sources.append(f"unnest(from_json({values}, {types})) AS {placeholder(index)}")
    rows = connection.execute(
        f"SELECT {sql}, __row FROM (SELECT {', '.join(sources)}) ORDER BY __row"
    ).fetchall()
    if len(rows) != length:
        return [Unevaluable("it gives several values for one row")] * length
    return [_json(value) for value, _ in rows]


def _structure(values: list[Any], parsed: Parsed) -> Any:
    """Returns the values' type, as DuckDB's `from_json` takes it. Values of mixed types are text."""
    present = [value for value in values if value is not None]
    kinds = frozenset(map(type, present))
    if not kinds:
        return '"NULL"'
    if kinds == {list}:
        return [_structure([item for value in present for item in value], parsed)]
    if kinds == {dict}:
        keys = {key.lower(): key for key in (*parsed.item_fields, *(k for value in present for k in value))}
        fields = {key: _structure([value.get(key) for value in present], parsed) for key in keys.values()}
        return fields or "VARCHAR"
    if kinds == {int}:
        return "BIGINT" if max(map(abs, present)) < 2**63 else "DOUBLE"
    return "BOOLEAN" if kinds == {bool} else "DOUBLE" if kinds <= {int, float} else "VARCHAR"


def _json(value: Any) -> Any:
    if value is None or type(value) in (bool, str, int):
        return value
    return plain(float(value) if type(value).__name__ == "Decimal" else value)


def _cause(error: Exception) -> str:
    line = str(error).strip().splitlines()[0]
    return re.sub(
        r" ?(when casting from source column )?\"?__path_\d+__\"?", "", line.split("Error: ", 1)[-1]
    )
