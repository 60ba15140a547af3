"""Whether the project's modules that are in memory are still what their files say."""

import ast
import inspect
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from eval_pipeline.api.connections import is_client
from eval_pipeline.api.functions import source
from eval_pipeline.api.functions.definitions import DefinitionWriter
from eval_pipeline.api.functions.usage import NameUsage

_first_seen: dict[str, tuple[Any, str]] = {}
"""Each module's spec, which a reload replaces, and the code that its file then held."""


def account_for_modules(writer: DefinitionWriter, files: list[Path]) -> None:
    """The fingerprint covers these files, but the calls run what was imported.

    A constant that differs is written as an assignment. Any other difference makes the function unknown.
    """
    draft = writer.draft
    by_file = {
        Path(file).resolve(): module
        for name, module in sys.modules.copy().items()
        if isinstance(module, ModuleType)
        and isinstance(file := vars(module).get("__file__"), str)
        and Path(file).name in {path.name for path in files}
        and name != "__main__"
    }
    covered = {by_file[path.resolve()]: path for path in files if path.resolve() in by_file}
    for module, path in covered.items():
        text = path.read_text(encoding="utf-8", errors="replace").removeprefix("\ufeff")
        tree = source.parsed(text)
        draft.clients += filter(is_client, list(vars(module).values()))
        spec, then = _first_seen.get(module.__name__, (None, ""))
        if spec is None or spec is not module.__spec__:
            _first_seen[module.__name__] = module.__spec__, (then := ast.dump(tree))
        if then != ast.dump(tree) or not _has_its_functions(module, tree, text):
            why = f"which is no longer what {path.name} says: reload it, or restart the kernel"
            draft.unknown.append((module.__name__, why))
            continue
        for name in _changed_constants(module, tree):
            value = writer.expression(vars(module)[name], name)
            draft.statements.append(f"{draft.module(module.__name__)}.{name} = {value}")
    writer.finish()


def _has_its_functions(module: ModuleType, tree: ast.Module, text: str) -> bool:
    functions: list[FunctionType] = []
    assigned = _assignments(tree)
    for node in tree.body:
        if not isinstance(node, source.Def | ast.ClassDef) or assigned[node.name]:
            continue
        value: Any = vars(module).get(node.name)
        if isinstance(value, type):
            functions += source.methods_of(value).values()
        elif isinstance(inner := inspect.unwrap(value), FunctionType) and inner.__name__ == node.name:
            functions.append(inner)
        elif not node.decorator_list:
            return False
    return all(source.is_in_text(function.__code__, text) for function in functions)


def _changed_constants(module: ModuleType, tree: ast.Module) -> Iterator[str]:
    """Those that the file sets once, to a literal, and that hold something else now."""
    assigned = _assignments(tree)
    written = NameUsage()
    for node in tree.body:
        if isinstance(node, source.Def | ast.ClassDef):
            written.add(node)
    for node in tree.body:
        match node:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ) if assigned[name] == 1 and name not in written.written and name in vars(module):
                try:
                    literal = ast.literal_eval(value)
                except (ValueError, TypeError):
                    continue
                if type(literal) is not type(now := vars(module)[name]) or _differ(literal, now):
                    yield name


def _assignments(tree: ast.Module) -> Counter[str]:
    """How often the module's own statements, or a `global` one, set each name."""
    outside = [node for node in tree.body if not isinstance(node, source.Def | ast.ClassDef)]
    stored = (n for node in outside for n in ast.walk(node) if isinstance(n, ast.Name))
    declared = (name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names)
    return Counter([*(n.id for n in stored if isinstance(n.ctx, ast.Store)), *declared])


def _differ(literal: Any, value: Any) -> bool:
    try:
        return bool(literal != value)
    except ValueError:
        # It holds an array now.
        return True
