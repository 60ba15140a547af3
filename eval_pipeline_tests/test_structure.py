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


def test_no_two_types_have_one_name():
    names = Counter(
        node.name if isinstance(node, ast.ClassDef) else ast.unparse(node.targets[0])
        for text in SOURCES.values()
        for node in ast.parse(text).body
        if isinstance(node, ast.ClassDef | ast.Assign)
    )
    assert [name for name, n in names.items() if n > 1 and re.match(r"_?[A-Z][a-z]", name)] == []


def test_only_two_files_use_what_dagster_does_not_mark_as_public():
    def is_unmarked(text):
        methods = (
            inspect.getattr_static(dg.DagsterInstance, m) for m in re.findall(r"\b_?instance\.(\w+)\(", text)
        )
        return "dagster._" in text or not all(map(is_public, methods))

    assert [path.name for path, text in SOURCES.items() if is_unmarked(text)] == [
        "sqlite_connections.py",
        "unmarked.py",
    ]


def test_dagster_is_capped_at_the_minor_version_that_is_tested():
    major, minor = map(
        int, re.search(r"^dagster==(\d+)\.(\d+)", (ROOT / "constraints.txt").read_text(), re.M).groups()
    )
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert next(line for line in wanted if line.startswith("dagster>")).endswith(f",<{major}.{minor + 1}")
