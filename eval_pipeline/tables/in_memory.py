"""A DataFrame or a list of dicts, as the JSON rows that a file would hold."""

import dataclasses
import enum
import os
import sys
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import canonical, excerpt
from eval_pipeline.tables.typed_cells import json_cell

_SHAPES = 'Give a DataFrame, or a list of dicts such as [{"text": "…", "label": "…"}].'


@dataclass(frozen=True)
class MemoryRows:
    name: str
    """What errors call them."""
    rows: list[dict[str, Any]] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    """What errors call each row, such as `row 'T-4'`."""
    index: str | None = None
    """The column that a DataFrame's index became, if that can serve as the ids."""
    notes: list[str] = field(default_factory=list)


def memory_rows(cases: Any, name: str = "cases") -> MemoryRows:
    """A copy, which later changes to `cases` do not reach. Raises `BadInput` with every unusable cell."""
    import pandas as pd

    index = None
    if isinstance(cases, pd.DataFrame):
        items, places, index = _of_frame(cases, name)
    else:
        items = _of_others(cases, name)
        places = [f"row {at}" for at in range(len(items))]
    made, problems = MemoryRows(name, [], places, index), []
    for item, place in zip(items, places, strict=True):
        if not isinstance(item := _fields(item), Mapping):
            problems.append(Problem(f"{excerpt(repr(item), 40)} is not a row. {_SHAPES}", f"{name}, {place}"))
            continue
        made.rows.append(row := {})
        for column, cell in zip(_column_names(item, f"{name}, {place}"), item.values(), strict=True):
            try:
                row[column] = json_cell(_ordinary(cell), column, made.notes)
            except (ValueError, RecursionError) as error:
                message = "it holds itself." if isinstance(error, RecursionError) else str(error)
                problems.append(Problem(message, f"{name}, {place}", column=column))
    if problems:
        raise BadInput(*problems)
    if not any(cell is not None for row in made.rows for cell in row.values()):
        raise BadInput(Problem("there are no cases. Add a row for each.", name))
    return made


def _of_frame(frame: Any, name: str) -> tuple[list[Any], list[str], str | None]:
    index = frame.index
    names = _column_names(frame.columns, name)
    columns = {column: _cells(frame.iloc[:, at]) for at, column in enumerate(names)}
    # An index of numbers with no name is only what is left of the rows' positions.
    levels = {
        ("id" if index.nlevels == 1 else f"level_{at}") if level is None else str(level): _cells(values)
        for at, level in enumerate(index.names)
        if (values := index.get_level_values(at)).dtype.kind not in "iuf" or level is not None
    }
    if index.names == [None] and not index.is_unique:
        levels = {}
    levels = {level: cells for level, cells in levels.items() if level not in columns}
    is_id = index.nlevels == 1 and index.is_unique and levels and "id" not in map(str.lower, columns)
    rows = [
        dict(zip([*levels, *columns], row, strict=True))
        for row in zip(*(levels | columns).values(), strict=True)
    ]
    places = [
        f"row {label if not isinstance(label, str) else repr(label)}"
        + f" at position {at}" * (not index.is_unique)
        for at, label in enumerate(index.tolist())
    ]
    return rows, places[: len(rows)], next(iter(levels)) if is_id else None


def _of_others(cases: Any, name: str) -> list[Any]:
    for method in ("to_dicts", "to_pylist"):
        # Polars and Arrow.
        if callable(getattr(type(cases), method, None)):
            return list(getattr(cases, method)())
    if (
        isinstance(cases, Iterable)
        and not isinstance(cases, str | bytes | Mapping)
        and not hasattr(cases, "iloc")
    ):
        return list(cases)
    raise BadInput(Problem(f"a value of the type {type(cases).__name__} is no table. {_SHAPES}", name))


def _column_names(keys: Iterable[Any], where: str) -> list[str]:
    names = ["_".join(filter(None, map(str, key))) if isinstance(key, tuple) else str(key) for key in keys]
    if len(set(names)) < len(names):
        twin = Counter(names).most_common(1)[0][0]
        raise BadInput(Problem(f'two columns are both named "{twin}". Rename or drop one.', where))
    return names


def _cells(column: Any) -> list[Any]:
    """Returns a column's values, with whole numbers as ints.

    One gap or fraction turns a whole column into floats, which must not change the other rows' inputs.
    """
    if column.dtype.kind != "f":
        return list(column.array if column.dtype.kind in "mM" else column.tolist())
    cells = map(_ordinary, column.array)
    return [int(n) if n is not None and n.is_integer() and abs(n) < 2**53 else n for n in cells]


def _fields(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {part.name: getattr(value, part.name) for part in dataclasses.fields(value)}
    return value.model_dump() if callable(getattr(type(value), "model_dump", None)) else value


def _ordinary(value: Any) -> Any:
    """The value in the standard library's types. Raises `ValueError` for one that no file could hold."""
    if value is None or type(value) in (str, int, bool):
        return value
    np, pd = sys.modules["numpy"], sys.modules["pandas"]
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if isinstance(value, enum.Enum):
        return _ordinary(value.value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return pd.Timestamp(value) if isinstance(value, np.datetime64) else pd.Timedelta(value)
    if isinstance(value, np.floating):
        # Widened directly, a float32's 0.1 would become 0.10000000149.
        return float(str(value))
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        return _ordinary(value.item())
    if isinstance(value := _fields(value), Mapping):
        return {key: _ordinary(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray | pd.Series):
        return [_ordinary(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((json_cell(_ordinary(item), "", []) for item in value), key=canonical)
    if isinstance(value, os.PathLike | uuid.UUID | pd.Period | pd.Interval):
        return str(value)
    if isinstance(value, str | int | float | bytes | Decimal | date | time | timedelta):
        return value
    raise ValueError(
        f"a value of the type {type(value).__name__} cannot be stored. "
        "Use text, numbers, dates, lists and dicts, or drop the column."
    )
