"""Objects that cannot be taken apart as pickle does it, or should not be: clients, locks and tables."""

import asyncio
import functools
import hashlib
import io
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from typing import Any

from eval_pipeline.api.connections import is_client
from eval_pipeline.api.functions.draft import ModuleDraft
from eval_pipeline.runtime import secrets

Write = Callable[[Any, str], str]
"""Gives the expression for a value of that name."""

_DEFAULT_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
_PLAIN_CLIENTS = ("Anthropic", "AsyncAnthropic", "OpenAI", "AsyncOpenAI")
_USUAL_HEADERS = re.compile(r"x-stainless|user-agent|accept|content-type|connection|anthropic-version", re.I)
_LOCKS = {
    type(threading.Lock()): "threading.Lock",
    type(threading.RLock()): "threading.RLock",
    asyncio.Lock: "asyncio.Lock",
}
_SEMAPHORES = (asyncio.Semaphore, threading.Semaphore)
_MOST_CELLS = 20_000


def known_object(draft: ModuleDraft, value: Any, name: str, write: Write, hashed: Write) -> str | None:
    """Its expression, or None if it is none of these. `hashed` gives a text to follow it by."""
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
        if isinstance(value, str) and not _USUAL_HEADERS.match(key) and not secrets.is_secret_name(key)
    }
    if kind not in _PLAIN_CLIENTS:
        return draft.missing(name, f"a client of {library}", [kind, secrets.without_secrets([url, headers])])
    options = {
        "base_url": None if url == _DEFAULT_URLS[library] else url,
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
    is_metered = hasattr(getattr(getattr(client, "_client", None), "send", None), "is_metered")
    return f"{draft.module('eval_pipeline')}.meter({made})" if is_metered else made


def _keys(draft: ModuleDraft, client: Any, library: str) -> Iterator[str]:
    """Each as the variable that holds it, or else as one that is named after the client's host."""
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
