"""Keeps an async client's connections on the event loop that opened them.

A cell's own `await` runs on the kernel's loop, and a suite's coroutines on another. A request over the other
loop's connection is sent, and billed, but its reply is lost.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

_set_aside: WeakKeyDictionary[Any, list[Any]] = WeakKeyDictionary()


def is_client(value: Any) -> bool:
    library = type(value).__module__.partition(".")[0]
    return library in ("anthropic", "openai", "httpx", "httpx2") and hasattr(value, "base_url")


@contextmanager
def separate_connections(clients: Iterable[Any]) -> Iterator[None]:
    """Neither the SDKs nor httpx have a public way to a client's pool. One that has moved is left alone."""
    pools = set()
    for client in clients:
        http = getattr(client, "_client", client)
        for transport in (getattr(http, "_transport", None), *getattr(http, "_mounts", {}).values()):
            pool = getattr(transport, "_pool", None)
            if hasattr(pool, "aclose") and isinstance(getattr(pool, "_connections", None), list):
                pools.add(pool)
    _swap(pools)
    try:
        yield
    finally:
        _swap(pools)


def _swap(pools: Iterable[Any]) -> None:
    for pool in pools:
        pool._connections, _set_aside[pool] = _set_aside.get(pool, []), pool._connections
