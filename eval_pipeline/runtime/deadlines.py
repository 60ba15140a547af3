"""Tells the runner when a deadline of the user's own code passes, since a wait of ours may be the cause."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from eval_pipeline.runtime import call_log


def wrap_asyncio(asyncio: Any) -> None:
    def telling(function: Any) -> Any:
        @functools.wraps(function)
        async def seen(*arguments: Any, **options: Any) -> Any:
            with _telling_of(asyncio.TimeoutError):
                return await function(*arguments, **options)

        return seen

    asyncio.wait_for = telling(asyncio.wait_for)
    if hasattr(asyncio, "Timeout"):
        asyncio.Timeout.__aexit__ = telling(asyncio.Timeout.__aexit__)


def wrap_futures(futures: Any) -> None:
    futures.Future.result = _telling_of(futures.TimeoutError)(futures.Future.result)


@contextmanager
def _telling_of(kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kind:
        if log := call_log.active():
            log.tell({"op": "timed_out"})
        raise
