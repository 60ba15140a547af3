"""What makes a function of this process the same function as before."""

import functools
import inspect
import re
import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from types import FunctionType
from typing import Any, Literal

from eval_pipeline.api.functions.definitions import DefinitionWriter
from eval_pipeline.api.functions.draft import ModuleDraft, NameInUse, is_library_module
from eval_pipeline.api.functions.project_modules import account_for_modules
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import digest
from eval_pipeline.variants.live_function import LiveFunction
from eval_pipeline.variants.sources import source_files

_IMPORTS_TRACE = re.compile(r"eval_pipeline(\.| import [^#]{0,60}?\b)trace\b")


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
"""By the hash of the text that a function had after a run, its description before that run."""


@dataclass(frozen=True)
class GivenFunction:
    """A callable that was given to `Suite`."""

    value: Callable[..., Any]
    path: tuple[str | int, ...]
    """Its place in the settings."""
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
        """As it is now, apart from what its own calls have changed. Raises `BadInput`."""
        now = self._describe()
        before = _before_its_own_changes.get(digest([now.text, now.unknown]), now)
        return replace(before, clients=now.clients)

    def excuse_changes(self, before: Description) -> None:
        """To be called after a run. A cache that it filled is no more a change than a file that it wrote."""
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
        """Those that can be given by name."""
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
