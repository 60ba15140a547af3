"""Finds the columns and fields that an expression names, with DuckDB's own parser."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import duckdb

from eval_pipeline.expressions.links import URL_PATTERN
from eval_pipeline.expressions.words import BETWEEN_WORDS

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

FieldPath = tuple[str | int, ...]
"""A column, then the fields and list positions (from 1) inside it."""

_CLAUSES = ("where_clause", "group_expressions", "having", "qualify", "modifiers", "sample")
_ARITHMETIC = {"+", "-", "*", "/", "abs", "round", "len", "length"}
_SPECIAL_NAMES = {"current_date", "current_time", "current_timestamp"}


@dataclass(frozen=True)
class TextComparison:
    sides: list[int | type]
    """Each is a path's index, `float` for a number, or `object` for anything else."""
    orders: bool
    """Whether it asks which side is greater, and not whether they are equal."""


@dataclass(frozen=True)
class Parsed:
    sql: str
    """The expression with each path replaced by its `placeholder`."""
    paths: list[FieldPath]
    comparisons: list[TextComparison]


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
        [(serialized,)] = connection.execute(
            f"SELECT json_serialize_sql({literal('SELECT ' + text)})"
        ).fetchall()
        tree = json.loads(serialized)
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
        [(sql,)] = connection.execute(f"SELECT json_deserialize_sql({literal(json.dumps(tree))})").fetchall()
    return Parsed(sql.removeprefix("SELECT "), paths, list(_comparisons(node["select_list"])))


@cache
def _database() -> "DuckDBPyConnection":
    closed = ("enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions")
    database = duckdb.connect(
        config={**dict.fromkeys(closed, False), "threads": 1, "default_collation": "nfc"}
    )
    database.execute(
        f"CREATE MACRO has_url(words) AS regexp_matches(words, {literal(URL_PATTERN)})"
    ).fetchall()
    words = f"regexp_split_to_array(lower(nfc_normalize(words::VARCHAR)), {literal(BETWEEN_WORDS)})"
    database.execute(
        f"CREATE MACRO has_word(words, word) AS list_contains({words}, lower(nfc_normalize(word)))"
    ).fetchall()
    database.execute("SET lock_configuration = true").fetchall()
    return database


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
    return {key: _replace_paths(value, paths, local) for key, value in node.items()}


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


def _comparisons(node: Any) -> Iterator[TextComparison]:
    if isinstance(node, dict) and str(node.get("type")).startswith("COMPARE_"):
        sides = [node[key] for key in ("left", "right", "input", "lower", "upper") if key in node]
        orders = "THAN" in node["type"] or "BETWEEN" in node["type"]
        yield TextComparison([_side(side) for side in sides or node.get("children", ())], orders)
    if isinstance(node, dict | list):
        for inner in node.values() if isinstance(node, dict) else node:
            yield from _comparisons(inner)


def _side(node: dict[str, Any]) -> int | type:
    if match := re.fullmatch(r"__path_(\d+)__", "".join(node.get("column_names", ()))):
        return int(match[1])
    is_number = node.get("literal", {}).get("kind") in ("INTEGER", "NUMERIC")
    return float if is_number or node.get("function_name") in _ARITHMETIC else object
