"""Answers a query in an in-memory DuckDB that can reach neither files nor the network."""

import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import duckdb
import pyarrow as pa

from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.runtime.call_log import plain
from eval_pipeline.tables.arrow import distinct_names

_SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "lock_configuration": True,
}
_QUERIES = {"SELECT", "EXPLAIN", "PRAGMA", "MULTI"}
"""A PIVOT is a MULTI."""
_DEFINITIONS = {"CREATE", "SET", "VARIABLE_SET"}
"""A view, a macro or a variable may come before the query."""
_ONLY_READS = "`sql` only reads. Write a query, such as: select * from failures. --out saves its rows."


def answer(query: str, tables: Mapping[str, Callable[[], pa.Table]]) -> dict[str, list[Any]]:
    """The result's columns, as JSON values. Raises `BadInput`."""
    with duckdb.connect(config=_SEALED) as connection:
        try:
            kinds = [statement.type.name for statement in connection.extract_statements(query)]
            if not kinds or kinds[-1] not in _QUERIES or set(kinds) - _QUERIES - _DEFINITIONS:
                raise BadInput(_ONLY_READS)
            named = [name for name in tables if re.search(rf"\b{name}\b", query, re.IGNORECASE)]
            for name in named or tables:
                connection.from_arrow(tables[name]()).create(name)
            result = connection.sql(query).to_arrow_table()
        except duckdb.Error as error:
            raise BadInput(_explained(error, list(tables))) from None
    names = distinct_names(result.column_names)
    return {name: _json(column.to_pylist()) for name, column in zip(names, result.columns, strict=True)}


def _explained(error: duckdb.Error, tables: list[str]) -> str:
    message = str(error).strip()
    if isinstance(error, duckdb.PermissionException):
        return f"`sql` has no access to files or the network. Its tables are {', '.join(tables)}."
    if unknown := re.search(r'Table with name "?(.+?)"? does not exist', message):
        return f'There is no table "{unknown[1]}". {suggest(unknown[1], tables)}'
    if isinstance(error, duckdb.BinderException):
        return f"{message}\nTo list a table's columns: describe results. Text goes in single quotes."
    return message


def _json(value: Any) -> Any:
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    if isinstance(value, pa.MonthDayNano):
        return (value.months * 30 + value.days) * 86400 + value.nanoseconds / 1e9
    if isinstance(value, list | tuple):
        return [_json(item) for item in value]
    if isinstance(value, dict):
        return {key: _json(item) for key, item in value.items()}
    return plain(value)
