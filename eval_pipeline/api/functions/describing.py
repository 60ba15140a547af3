"""What makes a function of this process the same function as before."""

import ast
import functools
import inspect
import os
import re
import sys
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, Literal

from eval_pipeline.api.connections import is_client
from eval_pipeline.api.functions import source
from eval_pipeline.api.functions.definitions import DefinitionWriter
from eval_pipeline.api.functions.draft import ModuleDraft, NameInUse, is_library_module
from eval_pipeline.api.functions.usage import NameUsage
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import digest
from eval_pipeline.variants.live_function import LiveFunction
from eval_pipeline.variants.sources import source_files

_IMPORTS_TRACE = re.compile(r"eval_pipeline(\.| import [^#]{0,60}?\b)trace\b")

_first_seen: dict[str, tuple[Any, str]] = {}
"""Holds each module's spec, which a reload replaces, and the code that its file then held."""


@dataclass(frozen=True)
class Description:
    """A function as a module's text, whose hash is its fingerprint, and which `save` writes."""

    name: str
    """The function's name in that module."""
    text: str
    unwritable: list[str]
    unknown: list[tuple[str, str]]
    variables: list[str]
    clients: list[Any]


_before_its_own_changes: dict[str, Description] = {}
"""Each function's description before its last run, by the hash of the text that it had after that run."""


@dataclass(frozen=True)
class GivenFunction:
    """A callable that was given to `Suite`."""

    value: Callable[..., Any]
    path: tuple[str | int, ...]
    """The path of keys at which the function is given in the settings."""
    role: Literal["variant", "check", "tool"]
    file: str
    """The file that `save` writes it to."""
    name: str
    """What to call it, if it has no name of its own. A tool always goes by this one."""
    caller: str
    """The module that made the suite. Its functions are followed like a notebook's, and not imported."""
    ignored: list[str]
    folder: Path

    def describe(self) -> Description:
        """Describes the function as it is now, apart from what its own calls have changed.

        Raises `BadInput`.
        """
        now = self._describe()
        before = _before_its_own_changes.get(digest([now.text, now.unknown]), now)
        return replace(before, clients=now.clients)

    def excuse_changes(self, before: Description) -> None:
        """Notes what a run changed in the function's values, such as a cache that it filled, as not being
        an edit."""
        if not before.unknown and (after := self._describe()).text != before.text:
            _before_its_own_changes[digest([after.text, after.unknown])] = replace(before, clients=[])

    def reference(self, described: Description) -> LiveFunction:
        """What settings hold in its place. One that is not wholly known is never the same twice."""
        source = described.text + (f"_not_known = {uuid.uuid4().hex!r}\n" if described.unknown else "")
        texts = [
            source,
            *(path.read_text(encoding="utf-8", errors="replace") for path in self._files(source)),
        ]
        traces = any(map(_IMPORTS_TRACE.search, texts))
        return LiveFunction(f"{self.file}:{described.name}", self.value, source, traces)

    def _describe(self) -> Description:
        reserved = frozenset([self.name] if self.role == "check" and not self._is_plain() else [])
        is_inlined = functools.cache(self._is_inlined)
        while True:
            writer = DefinitionWriter(draft := ModuleDraft(reserved), is_inlined, self.ignored)
            try:
                name = self._write(writer)
                writer.finish()
                account_for_modules(writer, self._files(draft.text()))
                break
            except NameInUse as clash:
                reserved |= set(clash.args)
            except RecursionError:
                writer = DefinitionWriter(draft := ModuleDraft(), is_inlined, self.ignored)
                name = self._forward(draft, draft.not_known(self.name, "whose values are nested too deeply"))
                break
        unknown = [(what, why) for what, why in dict.fromkeys(draft.unknown) if what not in self.ignored]
        return Description(
            name,
            draft.text(),
            list(dict.fromkeys(draft.unwritable)),
            unknown,
            sorted(draft.variables),
            draft.clients,
        )

    def _is_inlined(self, module: str) -> bool:
        """A module whose file the suite's folder would not lead to cannot be followed by that file."""
        if module in ("__main__", self.caller) or is_library_module(module):
            return not is_library_module(module)
        file = getattr(sys.modules.get(module), "__file__", None)
        found = [path.resolve() for path in source_files(self.folder, f"{module}:_")]
        # A namespace package has no file.
        return Path(file).resolve() not in found if file else not hasattr(sys.modules.get(module), "__path__")

    def _is_plain(self) -> bool:
        value = self.value
        return isinstance(value, FunctionType) and not (hasattr(value, "__wrapped__") or value.__closure__)

    def _files(self, text: str) -> list[Path]:
        return source_files(self.folder, LiveFunction(f"{self.file}:_", self.value, text))

    def _write(self, writer: DefinitionWriter) -> str:
        draft, value = writer.draft, self.value
        self._parameters()
        target = writer.expression(value, self.name)
        if self.role == "tool":
            if target != self.name:
                if self.name in (*draft.picked, *draft.bound):
                    draft.unwritable.append(f"{self.name}, which names two things")
                writer.finish()
                draft.statements.append(f"{self.name} = {target}")
            return self.name
        if self._is_plain() and any(
            re.match(rf"(async )?def {re.escape(target)}\(", s) for s in draft.statements
        ):
            return target
        writer.finish()
        return self._forward(draft, target)

    def _forward(self, draft: ModuleDraft, target: str) -> str:
        """Adds a plain function with the same parameters, which can be read without running the file."""
        parameters = self._parameters()
        named = [p for p in parameters if p.kind is not p.VAR_KEYWORD]
        rest = [f"**{p.name}" for p in parameters if p.kind is p.VAR_KEYWORD]
        avoid = [p.name for p in parameters]
        if not target.isidentifier() or target in avoid:
            draft.statements.append(f"{(alias := draft.pick('_function', avoid=avoid))} = {target}")
            target = alias
        draft.reserved -= {self.name}
        name = draft.pick(self.name if self.role == "check" else "call")
        listed = ["*"] * bool(named) + [p.name + "=..." * (p.default is not p.empty) for p in named] + rest
        given = ", ".join([*(f"{p.name}={p.name}" for p in named), *rest])
        if any(p.default is not p.empty for p in named):
            pairs = ", ".join([*(f"{p.name!r}: {p.name}" for p in named), *rest])
            given = f"**{{key: value for key, value in {{{pairs}}}.items() if value is not ...}}"
        draft.statements.append(f"def {name}({', '.join(listed)}):\n    return {target}({given})")
        return name

    def _parameters(self) -> list[inspect.Parameter]:
        """Returns the parameters that can be given by name."""
        try:
            parameters = list(inspect.signature(self.value).parameters.values())
        except (ValueError, TypeError):
            parameters = [inspect.Parameter("arguments", inspect.Parameter.VAR_KEYWORD)]
        if any(p.kind is p.POSITIONAL_ONLY and p.default is p.empty for p in parameters):
            example = "output" if self.role == "check" else "text"
            raise BadInput(
                "it is called with keyword arguments, which it does not take. "
                f"Wrap it, as in  lambda {example}: function({example})"
            )
        # A column must not take the place of what a partial has settled.
        settled = self.value.keywords if isinstance(self.value, functools.partial) else {}
        return [
            p
            for p in parameters
            if p.kind not in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL)
            and not (self.role == "check" and p.name in settled)
        ]


def account_for_modules(writer: DefinitionWriter, files: list[Path]) -> None:
    """The fingerprint covers these files, but the calls run what was imported.

    A literal constant that differs is written as an assignment, and a computed one is followed by its hash.
    Any other difference makes the function unknown.
    """
    draft = writer.draft
    names = {path.name for path in files}
    by_file = {
        Path(file).resolve(): module
        for name, module in sys.modules.copy().items()
        if isinstance(module, ModuleType)
        and isinstance(file := vars(module).get("__file__"), str)
        and file.rpartition(os.sep)[2] in names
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
