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
from eval_pipeline.records.values import digest

_first_seen: dict[str, tuple[Any, str]] = {}
"""Each module's spec, which a reload replaces, and the code that its file then held."""


def account_for_modules(writer: DefinitionWriter, files: list[Path]) -> None:
    """The fingerprint covers these files, but the calls run what was imported.

    A literal constant that differs is written as an assignment, and a computed one is followed by its hash.
    Any other difference makes the function unknown.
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
    texts = {
        m: p.read_text(encoding="utf-8", errors="replace").removeprefix("\ufeff") for m, p in covered.items()
    }
    trees, usage = {module: source.parsed(text) for module, text in texts.items()}, NameUsage()
    for node in (node for tree in trees.values() for node in tree.body):
        if isinstance(node, source.Def | ast.ClassDef):
            usage.add(node)
    read = {name.lstrip(".") for name in usage.read | writer.usage.read}
    for module, path in covered.items():
        text, tree = texts[module], trees[module]
        draft.clients += filter(is_client, list(vars(module).values()))
        now = _outside_bodies(text)
        spec, then = _first_seen.get(module.__name__, (None, ""))
        if spec is None or spec is not module.__spec__:
            _first_seen[module.__name__] = module.__spec__, (then := now)
        if then != now or not _has_its_functions(module, tree, text):
            why = f"which is no longer what {path.name} says: reload it, or restart the kernel"
            draft.unknown.append((module.__name__, why))
            continue
        for name, computed in _constants(module, tree):
            value = vars(module)[name]
            try:
                literal = ast.literal_eval(computed)
            except (ValueError, TypeError):
                if name in read and _is_data(value):
                    held = digest(writer.hashed(value, name))
                    draft.statements.append(repr(f"{module.__name__}.{name} as it was computed: {held}"))
                continue
            if type(literal) is not type(value) or _differ(literal, value):
                written = writer.expression(value, name)
                draft.statements.append(f"{draft.module(module.__name__)}.{name} = {written}")
    writer.finish()


def _outside_bodies(text: str) -> str:
    """What an import ran. The functions' bodies are checked by their bytecode, which a notebook may patch."""
    tree = source.parsed(text)
    for body in (tree.body, *(node.body for node in tree.body if isinstance(node, ast.ClassDef))):
        for node in (node for node in body if isinstance(node, source.Def)):
            node.body = []
    tree.body = [
        node
        for node in tree.body
        if not isinstance(node, source.Def)
        or any([*node.decorator_list, *node.args.defaults, *node.args.kw_defaults])
    ]
    return ast.dump(tree)


def _is_data(value: Any) -> bool:
    if type(value) in (list, tuple, set, frozenset, dict):
        return all(map(_is_data, value.items() if isinstance(value, dict) else value))
    return value is None or type(value) in (str, bytes, int, float, bool)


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


def _constants(module: ModuleType, tree: ast.Module) -> Iterator[tuple[str, ast.expr | ast.stmt]]:
    """The names that only the import sets, each with its expression if one statement sets it."""
    assigned = _assignments(tree)
    written = NameUsage()
    for node in tree.body:
        if isinstance(node, source.Def | ast.ClassDef):
            written.add(node)
    in_functions = {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}
    found: dict[str, ast.expr | ast.stmt] = dict.fromkeys(assigned, ast.Pass())
    for node in tree.body:
        match node:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ) if assigned[name] == 1:
                found[name] = value
    changing = written.written | in_functions
    yield from ((name, node) for name, node in found.items() if name in vars(module) and name not in changing)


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
