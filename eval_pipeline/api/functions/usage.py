"""Which names code only adds to, as with a counter or a log. What they hold cannot bear on an answer."""

import ast
import copy
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

_ADDING = {"append", "appendleft", "extend", "add", "update", "insert", "clear"}
_READ_ANY_ATTRIBUTE = {"vars", "getattr", "asdict", ".asdict", ".__dict__", ".model_dump"}
_CONTAINERS = (list, set, deque, dict, defaultdict, Counter, OrderedDict)


@dataclass
class NameUsage:
    """A variable goes by its name, and an attribute of any object by `.name`."""

    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    keys: dict[str, set[Any]] = field(default_factory=lambda: defaultdict(set))
    """The constant keys under which each is written."""

    def add(self, node: ast.AST, writing: str | None = None) -> "NameUsage":
        """`writing` is what the statement around the node writes, which may read itself: `n = n + 1`."""
        target = _target(node)
        while isinstance(target, ast.Subscript):
            if isinstance(target.slice, ast.Constant):
                self.keys[_name(target.value) or ""].add(target.slice.value)
            target = target.value
        if target is not None and (name := _name(target)):
            self.written.add(writing := name)
        elif (name := _name(node)) and name != writing and isinstance(getattr(node, "ctx", None), ast.Load):
            self.read.add(name)
        for child in ast.iter_child_nodes(node):
            self.add(child, writing)
        return self

    def reads(self, name: str) -> bool:
        return name in self.read or (name.startswith(".") and not self.read.isdisjoint(_READ_ANY_ATTRIBUTE))

    def only_writes(self, name: str, value: Any) -> bool:
        return name in self.written and not self.reads(name) and type(value) in (*_CONTAINERS, int, float)

    def emptied(self, name: str, value: Any) -> Any:
        """The value as it would be before any call, with the entries that the code counts on."""
        if type(value) in (int, float):
            return 0
        if type(value) not in _CONTAINERS:
            return None
        empty = copy.copy(value)
        empty.clear()
        keys = self.keys[name]
        if type(value) in (dict, OrderedDict):
            empty.update({k: self.emptied("", value[k]) for k in sorted(keys, key=repr) if k in value})
        elif isinstance(value, list):
            empty += [self.emptied("", item) for index, item in enumerate(value) if index in keys]
        return empty


def _target(node: ast.AST) -> ast.AST | None:
    match node:
        case ast.AugAssign(target=target) | ast.Assign(targets=[ast.Subscript() as target]):
            return target
        case ast.Assign(targets=[target], value=ast.BinOp(left=left)) if _name(left) == _name(target):
            return target
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=target, attr=method))) if method in _ADDING:
            return target
    return None


def _name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute):
        return f".{node.attr}"
    return node.id if isinstance(node, ast.Name) else None
