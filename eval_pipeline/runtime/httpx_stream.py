"""Shows a streamed httpx response to the recorder, as the user's code reads it."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections import deque
from collections.abc import AsyncIterator, Iterator
from typing import Any

from eval_pipeline.runtime.transfer import Transfer


class _WatchedStream:
    """A stream holds its worst case until it ends, so it is read ahead where its reader would keep it open:
    before that makes another request, which may be waiting for the money, and when only the usage is left.
    """

    def __init__(self, transfer: Transfer, chunks: Any, close: Any, lock: Any) -> None:
        self.reader = current_reader()
        self._transfer, self._chunks, self._close, self._lock = transfer, chunks, close, lock
        self._ahead: deque[bytes | Exception] = deque()
        self._has_ended = False

    @property
    def is_open(self) -> bool:
        return self._transfer.is_open and not self._has_ended

    def _note(self, chunk: bytes | Exception | None) -> None:
        """None is the end."""
        self._has_ended = not isinstance(chunk, bytes)
        self._ahead.append(chunk if isinstance(chunk, Exception) else self._transfer.receive(chunk or b""))

    def _next(self) -> bytes:
        self.reader = current_reader()
        if isinstance(chunk := self._ahead.popleft(), Exception):
            raise chunk
        return chunk


class SyncStream(_WatchedStream):
    def __init__(self, transfer: Transfer, response: Any) -> None:
        super().__init__(transfer, response.iter_bytes(), response.close, threading.Lock())
        self._response = response
        response.iter_bytes, response.close = self._iter_bytes, self._finish_and_close

    def read_ahead(self) -> None:
        while self.is_open:
            self._pull()

    def _pull(self) -> None:
        with self._lock:
            try:
                self._note(next(self._chunks, None))
            except Exception as error:
                self._note(error)

    def _iter_bytes(self, chunk_size: int | None = None) -> Iterator[bytes]:
        del self._response.iter_bytes
        while self._ahead or not self._has_ended:
            if not self._ahead:
                self._pull()
            yield self._next()

    def _finish_and_close(self) -> None:
        if self._transfer.lacks_only_usage and not self._lock.locked():
            self.read_ahead()
        self._transfer.finish()
        self._close()


class AsyncStream(_WatchedStream):
    def __init__(self, transfer: Transfer, response: Any) -> None:
        super().__init__(transfer, response.aiter_bytes(), response.aclose, sys.modules["asyncio"].Lock())
        self._response = response
        response.aiter_bytes, response.aclose = self._aiter_bytes, self._finish_and_close

    async def read_ahead(self) -> None:
        while self.is_open:
            await self._pull()

    async def _pull(self) -> None:
        async with self._lock:
            try:
                self._note(await self._chunks.__anext__())
            except Exception as error:
                self._note(None if isinstance(error, StopAsyncIteration) else error)

    async def _aiter_bytes(self, chunk_size: int | None = None) -> AsyncIterator[bytes]:
        del self._response.aiter_bytes
        while self._ahead or not self._has_ended:
            if not self._ahead:
                await self._pull()
            yield self._next()

    async def _finish_and_close(self) -> None:
        if self._transfer.lacks_only_usage and not self._lock.locked():
            await self.read_ahead()
        self._transfer.finish()
        await self._close()


def current_reader() -> object:
    """Returns the running task, or else the thread."""
    with contextlib.suppress(KeyError, RuntimeError):
        return sys.modules["asyncio"].current_task() or threading.current_thread()
    return threading.current_thread()
