"""An asset's records as a Parquet file, in which a field that is no plain value is JSON text."""

import dataclasses
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from eval_pipeline.expressions.syntax import literal
from eval_pipeline.records.files import replacing

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SQL_TYPES = {str: "VARCHAR", bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE"}


def write_records(path: Path, records: Sequence[Any]) -> None:
    """Through DuckDB, which is loaded already. Arrow would import pandas, and add 100 MB to every run."""
    types = {f.name: _sql_type(f.type) for f in dataclasses.fields(records[0])} if records else {}
    nested = [name for name, kind in types.items() if kind is None]
    # Parquet needs a column even with no rows.
    columns = ", ".join(f"{literal(n)}: '{t or 'VARCHAR'}'" for n, t in (types or {"empty": None}).items())
    with replacing(path) as scratch, _database().cursor() as database:
        with (lines := scratch.with_suffix(".jsonl")).open("wb") as file:
            rows = ({name: _cell(getattr(row, name), name in nested) for name in types} for row in records)
            longest = max((file.write(to_json(row) + b"\n") for row in rows), default=0)
        source = f"{literal(str(lines))}, format = 'newline_delimited', hive_partitioning = false"
        about = f"format: '1', json_columns: {literal(json.dumps(nested))}"
        database.execute(
            f"COPY (FROM read_json({source}, columns = {{{columns}}}, maximum_object_size = {longest + 99})) "
            f"TO {literal(str(scratch))} (FORMAT parquet, KV_METADATA {{{about}}})"
        )


def read_records(path: Path) -> list[dict[str, Any]]:
    import pyarrow.parquet as pq

    # Not read_table, which may take a folder named a=b for a column.
    with pq.ParquetFile(path) as file:
        table, nested = file.read(), json.loads(file.metadata.metadata[b"json_columns"])
    return [row | {name: json.loads(row[name]) for name in nested} for row in table.to_pylist()]


@cache
def _database() -> "DuckDBPyConnection":
    """The one that evaluates users' expressions may touch no file."""
    import duckdb

    return duckdb.connect(config={"threads": 1})


def _sql_type(annotation: object) -> str | None:
    kinds = annotation.__mro__ if isinstance(annotation, type) else ()
    return next((_SQL_TYPES[kind] for kind in kinds if kind in _SQL_TYPES), None)


def _cell(value: Any, as_json: bool) -> Any:
    if not as_json:
        return value.encode(errors="replace").decode() if isinstance(value, str) else value
    try:
        return to_json(value).decode()
    except ValueError:
        # Half of a surrogate pair, which only escaped JSON can hold.
        return json.dumps(value, default=dataclasses.asdict)
