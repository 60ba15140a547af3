"""Writes the values that a function uses as expressions."""

import asyncio
import copyreg
import functools
import hashlib
import io
import math
import os
import re
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from eval_pipeline.api.connections import is_client
from eval_pipeline.api.functions.draft import IsInlined, ModuleDraft, NameInUse, home_of, is_library_module
from eval_pipeline.api.functions.texts import text_expression
from eval_pipeline.api.functions.usage import NameUsage
from eval_pipeline.models.provider import OWN_URLS
from eval_pipeline.runtime import secrets
from eval_pipeline.runtime.secret_values import is_secret_name

_LONGEST = 500_000
# scikit-learn's vectorizers keep a memory address.
_NO_PART_OF_AN_OBJECT = ("_stop_words_id",)

Write = Callable[[Any, str], str]
"""Gives the expression for a value of that name."""

_PLAIN_CLIENTS = ("Anthropic", "AsyncAnthropic", "OpenAI", "AsyncOpenAI")
_USUAL_HEADERS = re.compile(r"x-stainless|user-agent|accept|content-type|connection|anthropic-version", re.I)
_LOCKS = {
    type(threading.Lock()): "threading.Lock",
    type(threading.RLock()): "threading.RLock",
    asyncio.Lock: "asyncio.Lock",
}
_SEMAPHORES = (asyncio.Semaphore, threading.Semaphore)
_MOST_CELLS = 20_000


class ValueWriter:
    """An object of an installed library is followed by a hash of its parts, and is not written."""

    def __init__(
        self, draft: ModuleDraft, is_inlined: IsInlined, ignored: list[str], only_hashing: bool = False
    ) -> None:
        self.draft, self.usage = draft, NameUsage()
        self._is_inlined, self._ignored, self._only_hashing = is_inlined, ignored, only_hashing
        self._names: dict[int, tuple[Any, str]] = {}
        """What has a name in the text. Holding it keeps its id from being used again."""
        self._open: set[int] = set()
        self._logs: list[str] = []
        self._changed: dict[int, tuple[str, bool]] = {}
        """What the code changes: its name, and whether it was written as empty."""
        self._containers: list[Any] = []

    def expression(self, value: Any, name: str) -> str:
        """`name` is what the user's code calls it."""
        if name in self._ignored:
            return self.draft.missing(name, "which is ignored")
        if value is None or value is ... or type(value) in (bool, int):
            return repr(value)
        if type(value) is float:
            return repr(value) if math.isfinite(value) else f"float('{value}')"
        if type(value) is str:
            return text_expression(self.draft, value, name)
        if id(value) in self._open:
            return self.draft.missing(name, "which holds itself", self.name_of(value))
        if own := self.name_of(value):
            return own
        self._open.add(id(value))
        try:
            written = self._compound(value, name)
        finally:
            self._open.discard(id(value))
        return (
            written if len(written) <= _LONGEST else self.draft.missing(name, "which is too large", written)
        )

    def name_of(self, value: Any) -> str | None:
        return self._names[id(value)][1] if id(value) in self._names else None

    def used(self, value: Any, name: str, usage: NameUsage) -> str:
        """Like `expression`, but a counter or a log is written as empty. An attribute is named `.name`."""
        is_log = usage.only_writes(name, value) and name not in self.draft.reserved
        if name in usage.written:
            self._changed[id(value)] = name, is_log
        if is_log and usage is self.usage:
            self._logs.append(name)
        return self.expression(usage.emptied(name, value) if is_log else value, name.lstrip("."))

    def finish(self) -> None:
        if read := [name for name in self._logs if self.usage.reads(name)]:
            raise NameInUse(*read)
        copies = Counter(map(id, self._containers))
        self.draft.unwritable += [
            f"{name.lstrip('.')}, which is changed under one name and read under another"
            for key, (name, is_log) in self._changed.items()
            if copies[key] + is_log > 1
        ]

    def definition(self, value: Any, name: str) -> str | None:
        """Writes a function or a class that cannot be imported. None for anything else."""
        raise NotImplementedError

    def hashed(self, value: Any, name: str) -> str:
        """A text that changes whenever the value does."""
        inner = type(self)(
            ModuleDraft(self.draft.reserved), self._is_inlined, self._ignored, only_hashing=True
        )
        inner._open = self._open - {id(value)}
        written = inner.expression(value, name)
        inner.finish()
        self.draft.unknown += [(name, f"which holds {what}") for _, what in inner.draft.unknown[:1]]
        self.draft.clients += inner.draft.clients
        for module in inner.draft.modules:
            if not is_library_module(module):
                self.draft.module(module)
        return inner.draft.text() + written

    def _compound(self, value: Any, name: str) -> str:
        kind, draft = type(value), self.draft
        if kind is bytes:
            text = value.decode("latin-1")
            is_plain = len(value) < 1000 and text_expression(ModuleDraft(), text, name) == repr(text)
            return repr(value) if is_plain else draft.missing(name, "which is binary", text)
        if kind in (list, tuple, set, frozenset, dict):
            self._containers.append(value)
            return self._container(value, name)
        if isinstance(value, ModuleType):
            if sys.modules.get(value.__name__) is not value or self._is_inlined(value.__name__):
                return draft.not_known(name, "a module that cannot be imported")
            return draft.module(value.__name__)
        if home := home_of(value, self._is_inlined):
            return f"{draft.module(home[0])}.{home[1]}"
        if isinstance(value, MethodType | BuiltinFunctionType):
            # Such as `random.uniform`, a method of a generator whose state is no part of the function.
            library = type(value.__self__).__module__
            if is_library_module(library) and getattr(sys.modules[library], value.__name__, None) == value:
                return f"{draft.module(library)}.{value.__name__}"
            owner = self.expression(value.__self__, name)
            if getattr(value.__self__, value.__name__, None) == value:
                return f"{owner}.{value.__name__}"
            function = self.expression(getattr(value, "__func__", None), name)
            return f"{draft.module('types')}.MethodType({function}, {owner})"
        return (
            self.definition(value, name)
            or known_object(draft, value, name, self.expression, self.hashed)
            or self._object(value, name)
        )

    def _container(self, value: Any, name: str) -> str:
        if isinstance(value, dict):
            pairs = (
                f"{self.expression(key, name)}: {self.expression(item, key if type(key) is str else name)}"
                for key, item in value.items()
            )
            return f"{{{', '.join(pairs)}}}"
        items = [self.expression(item, name) for item in value]
        if isinstance(value, list):
            return f"[{', '.join(items)}]"
        if isinstance(value, tuple):
            return f"({', '.join(items)}{',' * (len(items) == 1)})"
        return f"{type(value).__name__}([{', '.join(sorted(items))}])"

    def _object(self, value: Any, name: str) -> str:
        """Takes it apart as pickle would, but with no trace of where it lies in memory."""
        kind, draft = type(value), self.draft
        what = f"an object of the type {kind.__name__}"
        is_standard = kind.__module__.partition(".")[0] in sys.stdlib_module_names
        if is_library_module(kind.__module__) and not is_standard and not self._only_hashing:
            return draft.missing(name, what, self.hashed(value, name))
        try:
            reducer: Any = copyreg.dispatch_table.get(kind)
            parts = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            return draft.not_known(name, what)
        if isinstance(parts, str):
            module = getattr(value, "__module__", kind.__module__)
            is_there = is_library_module(module) and getattr(sys.modules[module], parts, None) is value
            return f"{draft.module(module)}.{parts}" if is_there else draft.not_known(name, what)
        padded: list[Any] = [*parts, None, None, None]
        maker, arguments, state, items, pairs = padded[:5]
        given = [self.expression(argument, name) for argument in arguments]
        is_new = isinstance(maker, FunctionType) and maker.__name__ == "__newobj__"
        made = f"{f'{given[0]}.__new__' if is_new else self.expression(maker, name)}({', '.join(given)})"
        if state is None and items is None and pairs is None:
            return made
        own = draft.pick(name, value)
        self._names[id(value)] = value, own
        self._open.discard(id(value))
        draft.statements.append(f"{own} = {made}")
        lines = [] if state is None else self._state(value, own, state, name)
        lines += [f"{own}.extend({self.expression(list(items), name)})"] if items else []
        lines += [f"{own}.update({self.expression(dict(pairs), name)})"] if pairs else []
        draft.statements += ["\n".join(lines)] if lines else []
        return own

    def _state(self, value: Any, own: str, state: Any, name: str) -> list[str]:
        if type(state) is dict:
            state = {key: item for key, item in state.items() if key not in _NO_PART_OF_AN_OBJECT}
        if hasattr(type(value), "__setstate__"):
            return [f"{own}.__setstate__({self.expression(state, name)})"]
        attributes = (state[0] or {}) | state[1] if isinstance(state, tuple) else state
        # Only of classes that are written here is all the code known.
        classes = [cls for cls in type(value).__mro__ if cls.__module__ not in ("builtins", "types")]
        usage = NameUsage() if any(home_of(cls, self._is_inlined) for cls in classes) else self.usage
        return [
            f"object.__setattr__({own}, {key!r}, {self.used(item, f'.{key}', usage)})"
            if type(value).__module__ != "types"
            else f"setattr({own}, {key!r}, {self.used(item, f'.{key}', usage)})"
            for key, item in attributes.items()
        ]


def known_object(draft: ModuleDraft, value: Any, name: str, write: Write, hashed: Write) -> str | None:
    """Returns an expression that rebuilds a well-known kind of object, else None.

    `hashed` gives a text whose changes are tracked.
    """
    kind = type(value)
    library = kind.__module__.partition(".")[0]
    if is_client(value):
        draft.clients.append(value)
        return _client(draft, value, library, name, write)
    if isinstance(value, re.Pattern):
        flags = f", {value.flags}" * (value.flags != re.UNICODE)
        return f"{draft.module('re')}.compile({write(value.pattern, name)}{flags})"
    if isinstance(value, functools.partial):
        given = [write(part, name) for part in (value.func, *value.args)]
        given += [f"**{write(value.keywords, name)}"] if value.keywords else []
        return f"{draft.module('functools')}.partial({', '.join(given)})"
    if kind in _LOCKS:
        module, _, maker = _LOCKS[kind].partition(".")
        return f"{draft.module(module)}.{maker}()"
    if isinstance(value, _SEMAPHORES):
        return f"{write(kind, name)}({getattr(value, '_value', 1)})"
    if value is os.environ:
        return f"{draft.module('os')}.environ"
    if callable(getattr(kind, "get_secret_value", None)):
        return draft.missing(name, "a secret")
    only_written = isinstance(value, io.IOBase) and not value.closed and not value.readable()
    if only_written or isinstance(value, Executor) or library == "tqdm":
        return draft.missing(name, f"a {kind.__name__}")
    if library == "numpy" and isinstance(value, sys.modules["numpy"].ndarray | sys.modules["numpy"].generic):
        return _array(draft, value, name, write, hashed) if kind.__name__ != "MaskedArray" else None
    if library == "pandas" and kind.__name__ in ("DataFrame", "Series"):
        return _frame(draft, value, name, write, hashed)
    return None


def _client(draft: ModuleDraft, client: Any, library: str, name: str, write: Write) -> str:
    """What it talks to counts. Its key and its connections do not."""
    for key in ("api_key", "auth_token"):
        secrets.register(found if isinstance(found := getattr(client, key, None), str) else None)
    kind, url = type(client).__name__, str(client.base_url).rstrip("/")
    headers = {
        key: value
        for key, value in dict(getattr(client, "default_headers", None) or client.headers).items()
        if isinstance(value, str) and not _USUAL_HEADERS.match(key) and not is_secret_name(key)
    }
    if kind not in _PLAIN_CLIENTS:
        return draft.missing(name, f"a client of {library}", [kind, secrets.without_secrets([url, headers])])
    options = {
        "base_url": None if url == OWN_URLS[library] else url,
        "default_headers": headers or None,
        "default_query": dict(client.default_query) or None,
        "max_retries": None if client.max_retries == 2 else client.max_retries,
        "timeout": client.timeout if isinstance(client.timeout, int | float) else None,
    }
    given = [f"{key}={write(value, key)}" for key, value in options.items() if value is not None]
    if options["base_url"]:
        # Left to the SDK, the provider's own key would be sent to this other address.
        given += _keys(draft, client, library)
    else:
        draft.variables.setdefault(f"{library.upper()}_API_KEY")
    made = f"{draft.module(library)}.{kind}({', '.join(given)})"
    is_metered = hasattr(getattr(client, "_client", None), "is_metered")
    return f"{draft.module('eval_pipeline')}.meter({made})" if is_metered else made


def _keys(draft: ModuleDraft, client: Any, library: str) -> Iterator[str]:
    """Yields the client's API keys, each as the variable that holds it, or else as one named after the
    client's host."""
    host = re.sub(r"\W", "_", client.base_url.host)
    for option in ("api_key", "auth_token"):
        if key := getattr(client, option, None):
            holders = (name for name in sorted(os.environ) if os.environ[name] == key)
            usual = f"{library}_{option}".upper()
            variable = usual if os.environ.get(usual) == key else next(holders, f"{option}_{host}".upper())
            draft.variables.setdefault(variable)
            yield f"{option}={draft.module('os')}.environ[{variable!r}]"


def _array(draft: ModuleDraft, array: Any, name: str, write: Write, hashed: Write) -> str:
    if array.dtype.kind in "biufU" and 0 < array.size <= _MOST_CELLS:
        made = f"{draft.module('numpy')}.array({write(array.tolist(), name)}, {array.dtype.str!r})"
        return made if isinstance(array, sys.modules["numpy"].ndarray) else f"{made}[()]"
    if array.dtype.names:
        # The gaps between a record's fields hold whatever was in memory.
        content = hashed([array[field] for field in array.dtype.names], name)
    elif array.dtype.hasobject or array.dtype.kind == "T":
        content = hashed(array.tolist(), name)
    else:
        content = hashlib.sha256(array.tobytes()).hexdigest()
    return draft.missing(name, "an array", [str(array.dtype), array.shape, content])


def _frame(draft: ModuleDraft, frame: Any, name: str, write: Write, hashed: Write) -> str:
    pandas, kind = sys.modules["pandas"], type(frame).__name__
    table = frame.to_frame() if kind == "Series" else frame
    columns = [table.iloc[:, at] for at in range(table.shape[1])]
    types = [str(part.dtype) for part in (table.index, *columns)]
    is_plain = all(re.fullmatch(r"str|object|bool|u?int\d+|float\d+", one) for one in types)
    if is_plain and table.size <= _MOST_CELLS and table.columns.is_unique and table.index.nlevels == 1:
        own = draft.module("pandas")
        labels = write(table.index.tolist(), name)
        index = f"{own}.Index({labels}, {types[0]!r}, name={write(table.index.name, name)})"
        cells = {
            write(
                column.name, name
            ): f"{own}.Series({write(column.tolist(), str(column.name))}, dtype={one!r})"
            for column, one in zip(columns, types[1:], strict=True)
        }
        if kind == "Series":
            return f"{next(iter(cells.values()))}.set_axis({index}).rename({write(frame.name, name)})"
        return f"{own}.DataFrame({{{', '.join(f'{k}: {v}' for k, v in cells.items())}}}).set_axis({index})"
    content = [
        hashed(part.tolist(), name)
        if part.dtype == object
        else hashlib.sha256(
            pandas.util.hash_pandas_object(part, index=False).to_numpy().tobytes()
        ).hexdigest()
        for part in (table.index, *columns)
    ]
    names = repr([list(table.index.names), list(table.columns), [part.dtype for part in columns]])
    return draft.missing(name, f"a {kind}", [names, content])
