"""Parquet files, as JSON values."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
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
            _check_repeated_values(source, file, name)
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


def _check_repeated_values(source: BinaryIO, file: Any, name: str) -> None:
    """Measures what the file unpacks to without unpacking it: a repeated value is stored only once."""
    groups = [file.metadata.row_group(at) for at in range(file.metadata.num_row_groups)]
    chunks = [(n, at, group.column(at)) for n, group in enumerate(groups) for at in range(group.num_columns)]
    unpacked = sum(chunk.num_values * max(8, file.schema.column(at).length) for _, at, chunk in chunks)
    texts = [
        (n, c.path_in_schema) for n, _, c in chunks if c.physical_type == "BYTE_ARRAY" and _has_dictionary(c)
    ]
    coded = pq.ParquetFile(source, read_dictionary=list({path for _, path in texts}))
    for group, path in texts:
        if unpacked > limits.UNPACKED_BYTES:
            break
        columns = coded.read_row_group(group, [path], use_threads=False).columns
        unpacked += sum(_repeated_bytes(array) for column in columns for array in column.chunks)
    if unpacked > limits.UNPACKED_BYTES:
        raise limits.too_large("the file unpacks to over", unpacked, limits.UNPACKED_BYTES, name)


def _has_dictionary(chunk: Any) -> bool:
    return bool(chunk.has_dictionary_page) and not any("DELTA" in name for name in chunk.encodings)


def _repeated_bytes(array: Any) -> int:
    if isinstance(array, pa.DictionaryArray):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    if isinstance(array, pa.StructArray):
        return sum(map(_repeated_bytes, array.flatten()))
    return _repeated_bytes(array.values) if pa.types.is_nested(array.type) else 0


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
