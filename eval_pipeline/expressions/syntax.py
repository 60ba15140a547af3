"""Finds the columns and fields that an expression names, with DuckDB's own parser."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import duckdb

from eval_pipeline.expressions.functions import add_functions, with_stand_in

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

FieldPath = tuple[str | int, ...]
"""A column, then the fields and list positions (from 1) inside it."""

_CLAUSES = ("where_clause", "group_expressions", "having", "qualify", "modifiers", "sample")
_SIDES = ("left", "right", "input", "lower", "upper")
_ARITHMETIC = {"+", "-", "*", "/", "abs", "round", "len", "length"}
_SPECIAL_NAMES = {"current_date", "current_time", "current_timestamp"}


@dataclass(frozen=True)
class TextComparison:
    sides: list[int | type]
    """Each is a path's index, `float` for a number, `date` for a day, or `object` for anything else."""
    orders: bool
    """Whether it asks which side is greater, and not whether they are equal."""


@dataclass(frozen=True)
class Parsed:
    sql: str
    """The expression with each path replaced by its `placeholder`."""
    paths: list[FieldPath]
    comparisons: list[TextComparison]
    item_fields: frozenset[str]
    """The fields that it reads from a list's items, such as `price` in `[i.price for i in items]`."""


def placeholder(index: int) -> str:
    return f"__path_{index}__"


def path_text(path: FieldPath) -> str:
    """The path as an expression."""
    names = [f"[{key}]" if isinstance(key, int) else "." + _quoted(key) for key in path]
    return "".join(names)[1:]


def path_expression(path: FieldPath) -> str:
    """Like `path_text`, but right for names that SQL reserves too, such as `group`."""
    with suppress(ValueError):
        if parse(f"{path_text(path)} IS NULL").paths == [path]:
            return path_text(path)
    return "".join(f"[{key}]" if isinstance(key, int) else "." + _in_quotes(key) for key in path)[1:]


def literal(text: str) -> str:
    """The text as an SQL string."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def connect() -> "DuckDBPyConnection":
    """A connection of its own to an empty database that can reach neither files nor the network."""
    return _database().cursor()


@lru_cache(maxsize=1024)
def parse(text: str) -> Parsed:
    """Raises `ValueError` unless the text is one expression."""
    with connect() as connection:
        tree = _tree(connection, text)
        if tree["error"]:
            raise ValueError(f"this is not a valid SQL expression: {tree.get('error_message')}.")
        node = tree["statements"][0]["node"]
        selected = node.get("select_list", [])
        extra = node.get("from_table", {}).get("type") != "EMPTY" or any(node.get(key) for key in _CLAUSES)
        if len(tree["statements"]) > 1 or len(selected) != 1 or extra or selected[0].get("alias"):
            raise ValueError(
                'this is not one SQL expression. A name with spaces goes in double quotes: "a b".'
            )
        paths: list[FieldPath] = []
        node["select_list"] = _replace_paths(selected, paths, _SPECIAL_NAMES)
        nodes = list(_nodes(node["select_list"]))
        compared = [one for one in nodes if str(one.get("type")).startswith("COMPARE_")]
        comparisons = list(map(_comparison, compared))
        for one in filter(_orders, compared):
            one |= {key: _unless_nan(connection, one[key]) for key in _SIDES if key in one}
        [(sql,)] = connection.execute(f"SELECT json_deserialize_sql({literal(json.dumps(tree))})").fetchall()
    fields = frozenset(key for one in nodes for key in (_path(one) or ())[1:] if isinstance(key, str))
    return Parsed(sql.removeprefix("SELECT "), paths, comparisons, fields)


@cache
def _database() -> "DuckDBPyConnection":
    closed = ("enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions")
    database = duckdb.connect(
        config={**dict.fromkeys(closed, False), "threads": 1, "default_collation": "nfc"}
    )
    add_functions(database)
    # Otherwise 0/0 is NaN, which DuckDB takes to be greater than any number.
    for setting in ("ieee_floating_point_ops", "error_on_division_by_zero"):
        database.execute(f"SET GLOBAL {setting} = false").fetchall()
    database.execute("SET lock_configuration = true").fetchall()
    return database


def _tree(connection: "DuckDBPyConnection", text: str) -> Any:
    query = f"SELECT json_serialize_sql({literal('SELECT ' + text)})"
    return json.loads(connection.execute(query).fetchall()[0][0])


def _unless_nan(connection: "DuckDBPyConnection", side: dict[str, Any]) -> Any:
    """Returns a comparison's side such that NaN, which only a cast can give, is NULL."""
    if not any(node.get("class") == "CAST" for node in _nodes(side)):
        return side
    [call] = _tree(connection, "unless_nan(0)")["statements"][0]["node"]["select_list"]
    call["arguments"][0]["expression"] = side
    return call


def _quoted(name: str) -> str:
    return name if name.isidentifier() and name.isascii() else _in_quotes(name)


def _in_quotes(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _replace_paths(node: Any, paths: list[FieldPath], local: set[str]) -> Any:
    if isinstance(node, list):
        return [_replace_paths(item, paths, local) for item in node]
    if not isinstance(node, dict):
        return node
    if (path := _path(node)) and str(path[0]).lower() not in local:
        if path not in paths:
            paths.append(path)
        name = placeholder(paths.index(path))
        return {
            "class": "COLUMN_REF",
            "type": "COLUMN_REF",
            "alias": node.get("alias", ""),
            "column_names": [name],
        }
    if node.get("class") == "LAMBDA" and node["expr"].get("class") != "CONSTANT":
        # With a constant on its right, the arrow is JSON's `output->'key'`, not a lambda.
        parameters: list[FieldPath] = []
        _replace_paths(node["lhs"], parameters, set())
        local = local | {str(parameter[0]).lower() for parameter in parameters}
    return {key: _replace_paths(value, paths, local) for key, value in with_stand_in(node).items()}


def _path(node: dict[str, Any]) -> FieldPath | None:
    if node.get("class") == "COLUMN_REF":
        return tuple(node["column_names"])
    if node.get("type") not in ("STRUCT_EXTRACT", "ARRAY_EXTRACT"):
        return None
    whole, key = node["children"]
    literal = key.get("literal", {})
    if (path := _path(whole)) is None or literal.get("kind") not in ("STRING", "INTEGER"):
        return None
    return (*path, int(literal["text"]) if literal["kind"] == "INTEGER" else literal["text"])


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for inner in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(inner)


def _comparison(node: dict[str, Any]) -> TextComparison:
    sides = [node[key] for key in _SIDES if key in node]
    return TextComparison([_side(side) for side in sides or node.get("children", ())], _orders(node))


def _orders(comparison: dict[str, Any]) -> bool:
    return "THAN" in comparison["type"] or "BETWEEN" in comparison["type"]


def _side(node: dict[str, Any]) -> int | type:
    if match := re.fullmatch(r"__path_(\d+)__", "".join(node.get("column_names", ()))):
        return int(match[1])
    if re.fullmatch(r"\d{4}-\d\d-\d\d", node.get("literal", {}).get("text", "")):
        return date
    is_number = node.get("literal", {}).get("kind") in ("INTEGER", "NUMERIC")
    return float if is_number or node.get("function_name") in _ARITHMETIC else object
