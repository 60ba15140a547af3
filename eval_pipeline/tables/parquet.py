"""Parquet files, as JSON values."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import excerpt
from eval_pipeline.tables import limits
from eval_pipeline.tables.objects import objects_table
from eval_pipeline.tables.table import Table
from eval_pipeline.tables.typed_cells import json_cell

_BATCH_ROWS = 64
"""A repeated value is stored once, so the stated sizes do not bound what a large batch unpacks to."""


def read_parquet(path: Path, name: str, expect: Sequence[str]) -> Table:
    """The table in a Parquet file. A row's line is its number; dates are ISO text, and NaN is empty."""
    notes: list[str] = []
    rows: list[dict[str, Any]] = []
    try:
        with path.open("rb") as source:
            file = pq.ParquetFile(source)
            names = _checked_names(file, name)
            unpacked = 0
            for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
                if (unpacked := unpacked + batch.nbytes) > limits.UNPACKED_BYTES:
                    raise limits.too_large("the file unpacks to over", unpacked, limits.UNPACKED_BYTES, name)
                first = len(rows) + 1
                columns = [_column(batch, at, name, first, notes) for at in range(len(names))]
                rows += [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]
            rows = _with_range_index(rows, file.schema_arrow.pandas_metadata or {})
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        message = f"this Parquet file cannot be read ({excerpt(str(error))}). Write or copy it again."
        raise BadInput(Problem(message, name)) from None
    return objects_table(list(enumerate(rows, 1)), name, expect, notes)


def _with_range_index(rows: list[dict[str, Any]], metadata: dict[str, Any]) -> list[dict[str, Any]]:
    """pandas keeps an index of evenly spaced ids, such as 1 to 100, only in the file's metadata."""
    for index in metadata.get("index_columns", ()):
        if isinstance(index, dict) and index.get("kind") == "range" and index.get("name"):
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == len(rows):
                rows = [{str(index["name"]): value} | row for value, row in zip(values, rows, strict=True)]
    return rows


def _checked_names(file: Any, name: str) -> list[str]:
    names: list[str] = file.schema_arrow.names
    metadata = file.metadata
    limits.check_shape(metadata.num_rows, len(names), name)
    stated = sum(metadata.row_group(at).total_byte_size for at in range(metadata.num_row_groups))
    if stated > limits.UNPACKED_BYTES:
        raise limits.too_large("the file unpacks to", stated, limits.UNPACKED_BYTES, name)
    if len(set(names)) < len(names):
        twin = next(column for column in names if names.count(column) > 1)
        raise BadInput(Problem(f'two columns are both named "{twin}". Rename or delete one.', name))
    return names


def _column(batch: Any, at: int, name: str, first: int, notes: list[str]) -> list[Any]:
    array, column = batch.column(at), batch.schema.names[at]
    if pa.types.is_timestamp(array.type):
        # Nanoseconds would come back as pandas objects.
        array = array.cast(pa.timestamp("us", array.type.tz), safe=False)
    elif pa.types.is_float32(array.type):
        # Widened directly, 0.1 would become 0.10000000149.
        array = array.cast(pa.string()).cast(pa.float64())
    values = []
    for line, value in enumerate(array.to_pylist(maps_as_pydicts="strict"), first):
        try:
            values.append(json_cell(value, column, notes))
        except ValueError as error:
            raise BadInput(Problem(str(error), name, line, column)) from None
    return values
