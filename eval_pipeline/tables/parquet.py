"""Parquet files, as JSON values.

A VARIANT is read as its JSON value, and an INTERVAL as seconds, with 30 days to a month.
"""

import glob
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import duckdb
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
            unpacked, decoded = 0, _decoded_columns(path, file)
            for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
                if (unpacked := unpacked + batch.nbytes) > limits.UNPACKED_BYTES:
                    raise limits.too_large("the file unpacks to over", unpacked, limits.UNPACKED_BYTES, name)
                first = len(rows) + 1
                columns = []
                for column in names:
                    if column in decoded:
                        cells = decoded[column][len(rows) : len(rows) + len(batch)]
                    else:
                        cells = _cells(batch[column])
                    columns.append(_json_cells(cells, name, first, column, notes))
                rows += [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]
            rows = _with_range_index(rows, file.schema_arrow.pandas_metadata or {})
    except (pa.ArrowException, duckdb.Error, OSError, ValueError, OverflowError) as error:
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


def _decoded_columns(path: Path, file: Any) -> dict[str, list[Any]]:
    """The cells of the columns that hold a VARIANT or an INTERVAL, which Arrow leaves as bytes."""
    intervals = [f"{leaf.path}." for leaf in file.schema if leaf.converted_type == "INTERVAL"]
    places = {
        field.name: place
        for place, field in enumerate(file.schema_arrow, 1)
        if _has_variant(field.type) or any(leaf.startswith(f"{field.name}.") for leaf in intervals)
    }
    if not places:
        return {}
    selected = ", ".join(f"#{place}" for place in places.values())
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        query = f"SELECT {selected} FROM read_parquet(?, hive_partitioning = false)"
        rows = database.execute(query, [glob.escape(str(path.resolve()))]).fetchall()
    return {column: [row[at] for row in rows] for at, column in enumerate(places)}


def _has_variant(kind: Any) -> bool:
    kind = getattr(kind, "storage_type", kind)
    fields = {kind.field(at).name: kind.field(at).type for at in range(kind.num_fields)}
    is_variant = fields.get("metadata") == pa.binary() and fields.keys() <= {
        "metadata",
        "value",
        "typed_value",
    }
    return is_variant or any(map(_has_variant, fields.values()))


def _cells(array: Any) -> list[Any]:
    # Widened directly, a float32 0.1 would become 0.10000000149, so it goes by way of text.
    by_text, widened = (_readable(array.type, kind) for kind in (pa.string(), pa.float64()))
    array = array.cast(by_text, safe=False).cast(widened)
    return list(array.to_pylist(maps_as_pydicts="strict"))


def _readable(kind: Any, for_float32: Any) -> Any:
    """The type with another in place of each float32, and no nanoseconds, which would need pandas."""
    if pa.types.is_float32(kind):
        return for_float32
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(_readable(field.type, for_float32)) for field in kind)
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, _readable(kind.item_type, for_float32))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.large_list(_readable(kind.value_type, for_float32))
    return kind


def _json_cells(cells: list[Any], name: str, first: int, column: str, notes: list[str]) -> list[Any]:
    values = []
    for line, value in enumerate(cells, first):
        try:
            values.append(json_cell(value, column, notes))
        except ValueError as error:
            raise BadInput(Problem(str(error), name, line, column)) from None
    return values
