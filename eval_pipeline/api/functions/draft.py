"""A module's text as it grows, with what could not be put into it."""

import keyword
import re
import sys
import sysconfig
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from eval_pipeline.records.values import digest
from eval_pipeline.variants.live_function import HEADER

IsInlined = Callable[[str], bool]
"""Whether the definitions of the module of this name are written out, and not imported."""

_LIBRARIES = (Path(sysconfig.get_path("stdlib")), Path(__file__).parents[2])
_PYTHONS = (*keyword.kwlist, "object", "setattr", "float", "set", "frozenset")
_MISSING = """def _missing(what, *hashes):
    raise NotImplementedError(f"Suite.save could not write {what}. Put it in place of _missing(...).")"""


class NameInUse(Exception):
    """Code that was met later reads a name that was picked for a definition, or taken for a log's."""


@dataclass
class ModuleDraft:
    reserved: frozenset[str] = frozenset()
    """Names that an earlier draft found to be in use."""
    imports: set[str] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)
    constants: list[str] = field(default_factory=list)
    """Assignments that need nothing else, and so can come first."""
    statements: list[str] = field(default_factory=list)
    picked: set[str] = field(default_factory=set)
    bound: dict[str, Any] = field(default_factory=dict)
    """The user's globals."""
    unwritable: list[str] = field(default_factory=list)
    """What a saved file would lack."""
    unknown: list[tuple[str, str]] = field(default_factory=list)
    """What may have changed without the text showing it: its name, and the reason."""
    variables: dict[str, str | None] = field(default_factory=dict, repr=False)
    """The environment variables that stand in for secrets, and what each stands for."""
    clients: list[Any] = field(default_factory=list)
    """The HTTP clients that it uses."""

    def pick(self, wanted: str, value: Any = None, avoid: Sequence[str] = ()) -> str:
        """A free name. A global's own name is free for its value."""
        wanted = re.sub(r"\W|^(?=\d)", "_", wanted) or "value"
        if value is not None and self.bound.get(wanted) is value and wanted not in (*self.picked, *avoid):
            name = wanted
        else:
            taken = {*self.reserved, *self.picked, *self.bound, *avoid, *_PYTHONS}
            names = (wanted if n == 1 else f"{wanted}_{n}" for n in range(1, len(taken) + 2))
            name = next(name for name in names if name not in taken)
        self.picked.add(name)
        return name

    def module(self, name: str) -> str:
        """An expression for the module, which no global of the user's can hide."""
        alias = "_" + name.replace(".", "_")
        self.add_import(name, f"import {name} as {alias}")
        return alias

    def add_import(self, module: str, statement: str) -> None:
        self.modules.add(module)
        self.imports.add(statement)

    def missing(self, name: str, what: str, content: Any = None) -> str:
        """An expression in place of a value that cannot be written. It follows `content` by a hash."""
        self.unwritable.append(described := f"{name}, {what}")
        return f"_missing({described!r}{'' if content is None else f', {digest(content)!r}'})"

    def not_known(self, name: str, what: str) -> str:
        self.unknown.append((name, what))
        return self.missing(name, what)

    def text(self) -> str:
        imports = "\n".join(sorted(self.imports, key=lambda line: (line.startswith("from"), line)))
        top = f"{HEADER} Edit it as you like, but keep this line.\nfrom __future__ import annotations"
        parts = [top, imports, "\n".join(self.constants), _MISSING * bool(self.unwritable), *self.statements]
        return "\n\n".join(filter(None, parts)) + "\n"


def is_library(file: str | None) -> bool:
    """Whether the file is Python's, an installed library's or ours. No file means built in."""
    if not file or file.startswith("<frozen"):
        return True
    path = Path(file)
    return bool({"site-packages", "dist-packages"} & set(path.parts)) or any(
        map(path.is_relative_to, _LIBRARIES)
    )


def is_library_module(name: str) -> bool:
    module = sys.modules.get(name)
    return (
        name != "__main__" and bool(module and module.__spec__) and is_library(vars(module).get("__file__"))
    )


def home_of(value: Any, is_inlined: IsInlined) -> tuple[str, str] | None:
    """The shortest module that a function or class can be imported from, and its name there.

    None for what a notebook, a script or another inlined module defines.
    """
    if not callable(value):
        return None
    module = getattr(value, "__module__", None)
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    if not isinstance(module, str) or not isinstance(name, str) or is_inlined(module):
        return None
    parts = module.split(".")
    for candidate in (".".join(parts[:n]) for n in range(1, len(parts) + 1)):
        found: Any = sys.modules.get(candidate)
        if getattr(found, "__spec__", None) is None:
            continue
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is value:
            return candidate, name
    return None
