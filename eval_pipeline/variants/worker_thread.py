"""Calls of a function of this process, on a thread of their own."""

import asyncio
import contextlib
import json
import queue
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

from eval_pipeline.runtime import recording
from eval_pipeline.runtime.invocation import fault, invoke
from eval_pipeline.runtime.opened_files import OpenedFiles
from eval_pipeline.variants.worker_process import WorkerLine

_ENDED = {"refused": "This call has timed out or was stopped, so it may spend no more."}
_BLOCKED_SECONDS = 1
_opened: ContextVar[OpenedFiles | None] = ContextVar("opened", default=None)


class CallThread:
    """Runs a call, or all the turns of a conversation, whose `state` may be bound to its thread."""

    def __init__(self) -> None:
        self.kept: dict[str, Any] = {}
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        threading.Thread(target=self._work, name="eval-pipeline call", daemon=True).start()

    def run(self, job: Callable[[], None]) -> None:
        self._jobs.put(job)

    def close(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            job()


class WorkerThread(WorkerLine):
    """A thread cannot be killed. Once its call has ended, `meter` refuses it and a coroutine is cancelled."""

    def __init__(self, project: list[str], thread: CallThread | None = None) -> None:
        self._thread = thread
        self.record = recording.Recording(self._ask, self._tell)
        self._opened = OpenedFiles(project, self._tell)
        self._loop = asyncio.get_running_loop()
        self._messages: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self._replies: dict[int, queue.SimpleQueue[dict[str, Any]]] = {}
        self._awaiting: Future[Any] | None = None
        _watch_opened_files()

    def end(self) -> None:
        self.record.has_ended = True
        for replies in list(self._replies.values()):
            replies.put(_ENDED)
        if self._awaiting and self._awaiting.cancel():
            _users_loop.may_be_blocked = True

    def _send(self, message: dict[str, Any]) -> None:
        if "asker" in message:
            self._replies[message.pop("asker")].put(message)
        elif message["op"] == "call":
            assert self._thread
            self._thread.run(partial(self._call, message, self._thread.kept))

    async def _receive(self) -> dict[str, Any]:
        return await self._messages.get()

    def _call(self, order: dict[str, Any], kept: dict[str, Any]) -> None:
        function, record = order["function"], self.record
        recording.of_context.set(record)
        _opened.set(self._opened)
        try:
            # Through JSON both ways, so that the function cannot change a case, or its answer later.
            reply = invoke(function.value, json.loads(json.dumps(order)), record, self._awaited, kept)
            reply["answer"]["trace"] = record.trace if record.trace or function.traces else None
            reply = json.loads(json.dumps(reply))
        except Exception as error:
            reply = fault(error)
        self._tell({"op": "done", **reply, "read": self._opened.take()})

    def _awaited(self, awaitable: Awaitable[Any]) -> Any:
        async def outcome() -> tuple[Any, BaseException | None]:
            try:
                return await awaitable, None
            except (SystemExit, KeyboardInterrupt) as error:
                # These would stop the loop, and every other call with it.
                return None, error

        self._awaiting = asyncio.run_coroutine_threadsafe(outcome(), _users_loop.get())
        if self.record.has_ended:
            self._awaiting.cancel()
        value, error = self._awaiting.result()
        if error:
            raise error
        return value

    def _tell(self, message: dict[str, Any]) -> None:
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._messages.put_nowait, {**message, "order": self._orders})

    def _ask(self, message: dict[str, Any]) -> dict[str, Any]:
        replies = self._replies.setdefault(asker := threading.get_ident(), queue.SimpleQueue())
        if self.record.has_ended:
            return _ENDED
        self._tell({**message, "asker": asker})
        return replies.get()


class _UsersLoop:
    """One loop for all coroutines and all runs, since an async client is bound to the first it meets."""

    def __init__(self) -> None:
        self.may_be_blocked = False
        """A call on it has timed out, perhaps in code that never awaits."""
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()

    def get(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop and self.may_be_blocked:
                self.may_be_blocked, answered = False, threading.Event()
                self._loop.call_soon_threadsafe(answered.set)
                self._loop = self._loop if answered.wait(_BLOCKED_SECONDS) else None
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(
                    target=self._loop.run_forever, name="eval-pipeline loop", daemon=True
                ).start()
            return self._loop


_users_loop = _UsersLoop()


@cache
def _watch_opened_files() -> None:
    """An audit hook cannot be removed, so there is one, which does nothing outside a call."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if opened := _opened.get():
            opened.audit(event, arguments, depth=2)

    sys.addaudithook(audit)
