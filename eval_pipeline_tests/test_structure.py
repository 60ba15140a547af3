"""Rules about the source that the linters cannot state."""

import ast
import inspect
import re
import tomllib
from collections import Counter
from pathlib import Path

import dagster as dg
from dagster._annotations import is_public

ROOT = Path(__file__).parents[1]
SOURCES = {path: path.read_text(encoding="utf-8") for path in (ROOT / "eval_pipeline").rglob("*.py")}
DOCUMENTED_METADATA = {'"dagster/row_count', '"dagster/column_schema'}


def test_no_two_types_have_one_name():
    names = Counter(
        node.name if isinstance(node, ast.ClassDef) else ast.unparse(node.targets[0])
        for text in SOURCES.values()
        for node in ast.parse(text).body
        if isinstance(node, ast.ClassDef | ast.Assign)
    )
    assert [name for name, n in names.items() if n > 1 and re.match(r"_?[A-Z][a-z]", name)] == []


def test_only_one_file_uses_what_dagster_does_not_mark_as_public():
    def is_unmarked(text):
        methods = (
            inspect.getattr_static(dg.DagsterInstance, m) for m in re.findall(r"\b_?instance\.(\w+)\(", text)
        )
        tags = set(re.findall(r"[\"']dagster(?:-\w+)?/\w+", text)) - DOCUMENTED_METADATA
        return "dagster._" in text or "__ASSET" in text or tags or not all(map(is_public, methods))

    assert [path.name for path, text in SOURCES.items() if is_unmarked(text)] == ["unmarked.py"]


def test_the_libraries_that_the_product_is_built_on_are_required_and_dagster_has_no_cap():
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    names = {re.match(r"[\w-]+", line)[0] for line in wanted}
    assert {"dagster", "dagster-webserver", "pandas", "pandera", "anthropic", "duckdb"} <= names
    assert [line for line in wanted if "<" in line] == []
