r"""The functions that expressions have beyond DuckDB's own.

DuckDB's regular expressions take only ASCII for `\w` and `\b`. A call that may use them goes to a stand-in
here, which leaves ASCII text to DuckDB and reads any other as the `regex` check does.
"""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import regex

from eval_pipeline.expressions.links import URL_PATTERN
from eval_pipeline.expressions.words import compiled, has_word
from eval_pipeline.records.values import composed

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_ABOUT_WORDS = r"\\[bBwW]"
_FLAGS = {"i": regex.I, "s": regex.S}


def _pattern(pattern: str, options: str) -> "regex.Pattern[str]":
    flags = sum(flag for letter, flag in _FLAGS.items() if letter in options)
    in_python = re.sub(r"\\x\{(\w+)\}", lambda code: rf"\U{code[1]:0>8}", pattern)
    return compiled(regex.escape(pattern) if "l" in options else in_python, flags)


def _matches(text: str, pattern: str, options: str) -> bool:
    return bool(_pattern(pattern, options).search(composed(text)))


def _full_match(text: str, pattern: str, options: str) -> bool:
    return bool(_pattern(pattern, options).fullmatch(composed(text)))


def _extract_all(text: str, pattern: str, group: int, options: str) -> list[str]:
    return [match[group] for match in _pattern(pattern, options).finditer(composed(text))]


def _extract(text: str, pattern: str, group: int, options: str) -> str:
    match = _pattern(pattern, options).search(composed(text))
    return (match and match[group]) or ""


def _replace(text: str, pattern: str, replacement: str, options: str) -> str:
    template = replacement.replace(r"\0", r"\g<0>")
    return _pattern(pattern, options).sub(template, composed(text), count=0 if "g" in options else 1)


def _split(text: str, pattern: str, options: str) -> list[str]:
    matcher = _pattern(pattern, options)
    return matcher.split(composed(text))[:: matcher.groups + 1]


_STAND_INS: dict[str, tuple[Callable[..., Any], str]] = {
    "regexp_matches": (_matches, "options := ''"),
    "regexp_full_match": (_full_match, "options := ''"),
    "regexp_extract": (_extract, "part := 0, options := ''"),
    "regexp_extract_all": (_extract_all, "part := 0, options := ''"),
    "regexp_replace": (_replace, "replacement, options := ''"),
    **dict.fromkeys(
        ("regexp_split_to_array", "string_split_regex", "str_split_regex"), (_split, "options := ''")
    ),
}
"""By the name of DuckDB's function: the Python function, and the parameters after the text and pattern."""


def add_functions(database: "DuckDBPyConnection") -> None:
    """Defines `has_url`, `has_word`, `unless_nan` and the stand-ins."""
    url = URL_PATTERN.replace("'", "''")
    database.create_function("python_has_word", has_word)
    macros = [
        f"has_url(words) AS regexp_matches(words, '{url}')",
        "has_word(words, word) AS python_has_word(words::VARCHAR, word::VARCHAR)",
        "unless_nan(x) AS CASE WHEN typeof(x) IN ('DOUBLE', 'FLOAT') AND isnan(try_cast(x AS DOUBLE)) "
        "THEN NULL ELSE x END",
    ]
    for name, (function, parameters) in _STAND_INS.items():
        database.create_function(f"python_{name}", function)
        arguments = "words, pattern, " + re.sub(r" := [^,]+", "", parameters)
        macros.append(
            f"any_script_{name}(words, pattern, {parameters}) AS CASE "
            f"WHEN strlen(words || pattern) > length(words || pattern) "
            f"AND regexp_matches(pattern, '{_ABOUT_WORDS}') "
            f"THEN python_{name}({arguments}) ELSE {name}({arguments}) END"
        )
    database.execute("".join(f"CREATE MACRO {macro};" for macro in macros)).fetchall()


def with_stand_in(call: dict[str, Any]) -> dict[str, Any]:
    """Returns a node of DuckDB's syntax tree, renamed to its stand-in if it is a call that needs one."""
    if (name := call.get("function_name")) not in _STAND_INS or len(call["arguments"]) < 2:
        return call
    _, pattern, *rest = (argument["expression"] for argument in call["arguments"])
    if "literal" in pattern and not re.search(_ABOUT_WORDS, pattern["literal"].get("text", "")):
        return call
    # In place of a group's number, DuckDB also takes a list of names, or the options.
    if "extract" in name and rest and rest[0].get("literal", {}).get("kind") != "INTEGER":
        return call
    return call | {"function_name": f"any_script_{name}", "qualified_name": {"path": [f"any_script_{name}"]}}
