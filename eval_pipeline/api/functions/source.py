"""The source of the functions and classes that are in memory, checked against their bytecode."""

import __future__

import ast
import contextlib
import copy
import dis
import linecache
import sys
import warnings
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

Def = ast.FunctionDef | ast.AsyncFunctionDef

# These vary with line numbers, and with whether a cell is compiled whole or a statement at a time.
_LAYOUT = {"NOP", "PUSH_NULL", "EXTENDED_ARG", "RESUME"}
_FIRST_LAMBDA = 10_000_000


def function_node(function: FunctionType) -> Def | ast.Lambda | None:
    """A copy of its definition. None if that was not kept, or its file has been edited since."""
    code = function.__code__
    nodes = [node for twin, node in _definitions(_text(code), code.co_flags) if _is_same(code, twin)]
    nodes.sort(key=lambda node: first_line(node) != code.co_firstlineno)
    return copy.deepcopy(nodes[0]) if nodes else None


def is_in_text(code: CodeType, text: str) -> bool:
    return any(_is_same(code, twin) for twin, _ in _definitions(text, code.co_flags))


def class_node(cls: type) -> ast.ClassDef | None:
    """A copy of its definition, found through a method, or else as the latest of its name."""
    namespace = getattr(sys.modules.get(cls.__module__), "__dict__", {})
    methods = [m.__code__ for m in methods_of(cls).values() if function_node(m)]
    if methods:
        texts = [_text(methods[0])]
    elif "_ih" in namespace:
        # IPython's history of cells, which a class that has been replaced by a later one cannot be found in.
        texts = namespace["_ih"][::-1] if namespace.get(cls.__name__) is cls else []
    else:
        texts = ["".join(linecache.getlines(namespace.get("__file__") or ""))]
    for text in texts:
        found = [n for n in ast.walk(parsed(text)) if isinstance(n, ast.ClassDef) and n.name == cls.__name__]
        found = [
            n for n in found if all(n.lineno <= m.co_firstlineno <= (n.end_lineno or 0) for m in methods)
        ]
        if found:
            return copy.deepcopy(found[0]) if len(found) == 1 else None
    return None


def methods_of(cls: type) -> dict[str, FunctionType]:
    """The functions that were written in its body, without their decorators."""
    found = {}
    for name, member in vars(cls).items():
        for holder in ("fget", "func", "__func__", *["__wrapped__"] * 5):
            member = getattr(member, holder, member) if not isinstance(member, type) else member
        if isinstance(member, FunctionType) and member.__code__.co_qualname == f"{cls.__qualname__}.{name}":
            found[name] = member
    return found


def shape(code: CodeType) -> list[Any]:
    """What the code does, as JSON, whatever its file and its lines."""
    kept = [step for step in dis.get_instructions(code) if step.opname not in _LAYOUT]
    offsets = [step.offset for step in kept]
    steps = [
        [
            step.opname.replace("LOAD_METHOD", "LOAD_ATTR"),
            bisect_left(offsets, step.argval)
            if step.opcode in dis.hasjrel
            else _constant(code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval),
        ]
        for step in kept
    ]
    texts = [constant for constant in code.co_consts if isinstance(constant, str)]
    return [code.co_varnames, code.co_argcount, code.co_kwonlyargcount, texts, steps]


def global_names(code: CodeType) -> list[str]:
    """The globals and built-ins that the code, or any inside it, may load."""
    steps = (step for inner in _codes(code) for step in dis.get_instructions(inner))
    names = (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    return [name for name in dict.fromkeys(names) if name.isidentifier() and name != "__annotations__"]


def names_outside_bodies(node: ast.AST) -> set[str]:
    """Returns the names that a definition needs before anything in it is called, as in a decorator."""
    if isinstance(node, ast.Name):
        return {node.id}
    body = node.body if isinstance(node, Def) else [node.body] if isinstance(node, ast.Lambda) else []
    return set().union(*(names_outside_bodies(n) for n in ast.iter_child_nodes(node) if n not in body))


def cells_of(function: FunctionType) -> dict[str, Any]:
    """The values that it closes over. One that has not been set yet is None."""
    cells: dict[str, Any] = dict.fromkeys(function.__code__.co_freevars)
    for name, cell in zip(cells, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            cells[name] = cell.cell_contents
    return cells


def as_def(node: ast.Lambda) -> ast.FunctionDef:
    made = ast.parse("def _(): pass").body[0]
    assert isinstance(made, ast.FunctionDef)
    made.args, made.body = node.args, [ast.Return(node.body)]
    return made


def compiled(source: str | ast.Module, flags: int = 0) -> CodeType:
    flags = flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    with warnings.catch_warnings(action="ignore"):
        code: CodeType = compile(source, "<source>", "exec", flags, dont_inherit=True)
    return code


def _constant(value: Any) -> Any:
    if isinstance(value, CodeType):
        return shape(value)
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)


def _is_same(code: CodeType, twin: CodeType) -> bool:
    if code.co_name != twin.co_name:
        return False
    if any(name.startswith("@py") for inner in _codes(code) for name in inner.co_names):
        # pytest has rewritten its asserts.
        return code.co_firstlineno == twin.co_firstlineno
    return shape(code) == shape(twin)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _text(code: CodeType) -> str:
    linecache.checkcache(code.co_filename)
    return "".join(linecache.getlines(code.co_filename))


def parsed(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def first_line(node: Def | ast.Lambda) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


@lru_cache(maxsize=64)
def _definitions(text: str, flags: int) -> list[tuple[CodeType, Def | ast.Lambda]]:
    tree = parsed(text)
    nodes = [node for node in ast.walk(tree) if isinstance(node, Def | ast.Lambda)]
    for number, node in enumerate(nodes, _FIRST_LAMBDA):
        if isinstance(node, ast.Lambda):
            # A line may hold several, and bytecode knows only the line.
            node.lineno = node.end_lineno = number
            node.col_offset = node.end_col_offset = 0
    places = {(getattr(node, "name", "<lambda>"), first_line(node)): node for node in nodes}
    try:
        codes = list(_codes(compiled(tree, flags)))
    except (SyntaxError, ValueError):
        return []
    return [(code, places[key]) for code in codes if (key := (code.co_name, code.co_firstlineno)) in places]
