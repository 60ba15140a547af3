"""Writes functions and classes, and the globals that they use."""

import ast
import builtins
import enum
import inspect
import re
import sys
from collections.abc import Sequence
from types import FunctionType, ModuleType
from typing import Any

from eval_pipeline.api.functions import snippets, source
from eval_pipeline.api.functions.draft import (
    IsInlined,
    ModuleDraft,
    NameInUse,
    home_of,
    is_library,
    is_library_module,
)
from eval_pipeline.api.functions.texts import SecretsInSource
from eval_pipeline.api.functions.usage import NameUsage
from eval_pipeline.api.functions.values import ValueWriter
from eval_pipeline.records.values import digest
from eval_pipeline.runtime import trace

_ABSENT = object()
_REACH_ANY_GLOBAL = ("globals", "eval", "exec", "get_ipython")


class DefinitionWriter(ValueWriter):
    """Defaults and closures are written as they are in memory, not as the source computed them."""

    def __init__(
        self, draft: ModuleDraft, is_inlined: IsInlined, ignored: list[str], only_hashing: bool = False
    ) -> None:
        super().__init__(draft, is_inlined, ignored, only_hashing)
        self._waiting: list[tuple[str, dict[str, Any]]] = []
        """The globals that are needed only once a function is called."""

    def definition(self, value: Any, name: str) -> str | None:
        if isinstance(value, type):
            return self._class(value, name)
        is_function = isinstance(value, FunctionType)
        if is_function and not is_library(value.__code__.co_filename):
            return self._function(value, value, name)
        if hasattr(type(value), "cache_info"):
            sizes = ", ".join(f"{key}={size}" for key, size in value.cache_parameters().items())
            inner = self.expression(value.__wrapped__, name)
            return f"{self.draft.module('functools')}.lru_cache({sizes})({inner})"
        if not is_function:
            return None
        if value.__code__.co_filename == trace.__file__:
            return (
                f"{self.draft.module('eval_pipeline')}.trace.tool({self.expression(value.__wrapped__, name)})"
            )
        chain = [value]
        while hasattr(chain[-1], "__wrapped__"):
            chain.append(chain[-1].__wrapped__)
        node = source.function_node(chain[-1]) if isinstance(chain[-1], FunctionType) else None
        if 0 < len(getattr(node, "decorator_list", ())) == len(chain) - 1:
            return self._function(value, chain[-1], name)
        parts = [value.__code__.co_qualname, source.cells_of(value), value.__defaults__, value.__kwdefaults__]
        return self.draft.missing(name, "a function that a library made", self.hashed(parts, name))

    def finish(self) -> None:
        while self._waiting:
            self._bind(*self._waiting.pop(0))
        super().finish()

    def _bind(self, name: str, namespace: dict[str, Any]) -> None:
        draft, value = self.draft, namespace.get(name, _ABSENT)
        if name in draft.bound:
            if draft.bound[name] is not value:
                draft.statements.append(
                    draft.missing(name, "which names two things", self.hashed(value, name))
                )
            return
        if name in draft.picked and self.name_of(value) != name:
            raise NameInUse(name)
        draft.bound[name] = value
        if name in _REACH_ANY_GLOBAL and (value is _ABSENT or name == "get_ipython"):
            draft.unknown.append((name, "which can reach any variable"))
        if (
            value is _ABSENT
            or value is getattr(builtins, name, _ABSENT)
            or name in (*draft.picked, "__name__")
        ):
            return
        if value is trace:
            draft.add_import(
                "eval_pipeline", f"from eval_pipeline import trace{snippets.alias('trace', name)}"
            )
        elif (home := home_of(value, self._is_inlined)) and "." not in home[1]:
            draft.add_import(home[0], f"from {home[0]} import {home[1]}{snippets.alias(home[1], name)}")
        elif (
            isinstance(value, ModuleType)
            and sys.modules.get(value.__name__) is value
            and not self._is_inlined(value.__name__)
        ):
            self._import(value.__name__, name)
        elif (written := self.used(value, name, self.usage)) != name:
            (draft.constants if snippets.is_literal(written) else draft.statements).append(
                f"{name} = {written}"
            )

    def _import(self, module: str, name: str) -> None:
        self.draft.add_import(module, f"import {module}{snippets.alias(module, name)}")
        # After `import a.b`, the name is only `a`.
        for inner in [found for found in sys.modules.copy() if found.startswith(f"{module}.")]:
            if all(f".{part}" in self.usage.read for part in inner.removeprefix(f"{module}.").split(".")):
                self.draft.module(inner)

    def _function(self, value: Any, function: FunctionType, name: str) -> str:
        """`value` is the function, or what a library's decorators made of it."""
        code, node = function.__code__, source.function_node(function)
        cells = source.cells_of(function)
        calls_itself = cells.get(code.co_name) is function
        cells = {key: cell for key, cell in cells.items() if not (calls_itself and key == code.co_name)}
        others = [n for n in source.global_names(code) if function.__globals__.get(n) is not value]
        own = self.draft.pick(name if code.co_name == "<lambda>" else code.co_name, value, [*cells, *others])
        self._names[id(value)] = value, own
        if node is None:
            held = self.hashed([cells, function.__defaults__, function.__kwdefaults__], own)
            missing = self.draft.missing(own, "whose source Python has not kept", [source.shape(code), held])
            self.draft.statements.append(f"{own} = {missing}")
            self._waiting += [(used, function.__globals__) for used in source.global_names(code)]
            self.usage.read.update([*source.global_names(code), "getattr"])
        else:
            if isinstance(node, ast.Lambda):
                node = source.as_def(node)
            node.name = node.name if calls_itself else own
            if value is function:
                node.decorator_list = []
            documented = ast.get_docstring(node) or ""
            self._define(own, node, {node: function}, cells, function.__globals__)
            # A tool's docstring is part of a prompt.
            if isinstance(doc := function.__doc__, str) and inspect.cleandoc(doc) != documented:
                self.draft.statements.append(f"{own}.__doc__ = {self.expression(doc, own)}")
        self._open.discard(id(value))
        if value is function:
            if wrapped := vars(function).get("__wrapped__"):
                inner = self.expression(wrapped, name)
                self.draft.statements.append(
                    f"{self.draft.module('functools')}.update_wrapper({own}, {inner})"
                )
            self._set_attributes(own, vars(function))
        return own

    def _class(self, cls: type, name: str) -> str:
        if is_library_module(cls.__module__):
            return self.draft.missing(name, "a class that a library made", [cls.__module__, cls.__qualname__])
        node, methods = source.class_node(cls), source.methods_of(cls)
        defs = [part for part in getattr(node, "body", ()) if isinstance(part, source.Def)]
        if node is None or not all(map(source.function_node, methods.values())):
            return self.draft.not_known(name, f"of the class {cls.__name__}, whose source cannot be found")
        own = self.draft.pick(cls.__name__, cls)
        self._names[id(cls)] = cls, own
        self._open.discard(id(cls))
        namespace = getattr(sys.modules.get(cls.__module__), "__dict__", {})
        namespace = next((method.__globals__ for method in methods.values()), namespace)
        cells = {k: v for m in methods.values() for k, v in source.cells_of(m).items() if v is not cls}
        lines = {method.__code__.co_firstlineno: method for method in methods.values()}
        starts = {part: source.first_line(part) for part in defs}
        self._define(
            own, node, {p: lines[n] for p, n in starts.items() if n in lines}, cells, namespace, cls.__bases__
        )
        if (declared := _declared_values(cls)) is not None:
            # Its body computed these from globals that may have changed since.
            self.draft.statements.append(repr(f"{own} as it was made: {digest(self.hashed(declared, own))}"))
        else:
            self._set_class_attributes(own, cls, node)
        return own

    def _set_class_attributes(self, own: str, cls: type, node: ast.ClassDef) -> None:
        """Any of them may have been set after the class was made."""
        nested = {part.name: part for part in node.body if isinstance(part, ast.ClassDef)}
        plain = {
            k: v for k, v in vars(cls).items() if isinstance(v, FunctionType) or not hasattr(v, "__get__")
        }
        written = (*source.methods_of(cls), *nested)
        self._set_attributes(own, {k: v for k, v in plain.items() if k not in written})
        for name, part in nested.items():
            if isinstance(inner := plain.get(name), type) and _declared_values(inner) is None:
                self._set_class_attributes(f"{own}.{name}", inner, part)

    def _define(
        self,
        own: str,
        node: source.Def | ast.ClassDef,
        functions: dict[source.Def, FunctionType],
        cells: dict[str, Any],
        namespace: dict[str, Any],
        bases: Sequence[type] = (),
    ) -> None:
        """A closure is written inside a function that takes its cells."""
        for part in functions:
            part.args.defaults, part.args.kw_defaults = [], [None] * len(part.args.kwonlyargs)
        usage, at_once = NameUsage().add(node), source.names_outside_bodies(node)
        self.usage.add(node)
        for name in source.global_names(source.compiled(snippets.enclosed("_", node, cells))):
            if name in at_once:
                self._bind(name, namespace)
            else:
                self._waiting.append((name, namespace))
        SecretsInSource(self.draft, node.name).visit(node)
        for part, function in functions.items():
            self._set_defaults(part.args, function, usage)
        if isinstance(node, ast.ClassDef) and len(node.bases) == len(bases):
            # A cell may have defined a base again since.
            node.bases = [
                written
                if is_library_module(base.__module__)
                else snippets.parsed_expression(self.expression(base, own))
                for written, base in zip(node.bases, bases, strict=True)
            ]
        if own == node.name and not cells:
            self.draft.statements.append(ast.unparse(node))
        else:
            maker = self.draft.pick(f"_make_{own}")
            given = ", ".join(self.used(cell, key, usage) for key, cell in cells.items())
            self.draft.statements.append(
                f"{snippets.enclosed(maker, node, cells)}\n\n{own} = {maker}({given})"
            )

    def _set_defaults(self, arguments: ast.arguments, function: FunctionType, usage: NameUsage) -> None:
        values, named = function.__defaults__ or (), function.__kwdefaults__ or {}
        names = [one.arg for one in (*arguments.posonlyargs, *arguments.args)]
        pairs = zip(names[len(names) - len(values) :], values, strict=True)
        arguments.defaults = [
            snippets.parsed_expression(self.used(value, key, usage)) for key, value in pairs
        ]
        arguments.kw_defaults = [
            snippets.parsed_expression(self.used(named[one.arg], one.arg, usage))
            if one.arg in named
            else None
            for one in arguments.kwonlyargs
        ]

    def _set_attributes(self, own: str, attributes: dict[str, Any]) -> None:
        for key, value in attributes.items():
            if not key.startswith(("__", "_abc_", "_is_")):
                self.draft.statements.append(f"{own}.{key} = {self.used(value, f'.{key}', self.usage)}")


def _declared_values(cls: Any) -> list[Any] | None:
    """Returns the members or fields of an enum, a named tuple or a pydantic model, which cannot be set
    afterwards.

    Else None.
    """
    if issubclass(cls, enum.Enum):
        return [member.value for member in cls]
    if hasattr(cls, "model_fields"):
        return [
            [
                name,
                re.sub("0x[0-9a-f]+", "", repr(f.annotation)),
                f.description,
                None if f.is_required() else f.default,
            ]
            for name, f in cls.model_fields.items()
        ]
    return [getattr(cls, "_field_defaults", None)] if issubclass(cls, tuple) else None
