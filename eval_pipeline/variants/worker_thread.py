"""Calls of a function of this process, on a thread of their own."""

import asyncio
import contextlib
import json
import queue
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial, wraps
from typing import Any

from eval_pipeline.runtime import call_log
from eval_pipeline.runtime.dependencies import Dependencies, watch_variables
from eval_pipeline.runtime.interception import intercept
from eval_pipeline.runtime.invocation import fault, invoke
from eval_pipeline.variants.gateway import Sender
from eval_pipeline.variants.worker_process import WorkerLine

_BLOCKED_SECONDS = 1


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
    """A thread cannot be killed. After its call, requests are refused and a coroutine is cancelled."""

    def __init__(self, sender: Sender, project: list[str], thread: CallThread | None = None) -> None:
        super().__init__(sender)
        self._thread = thread
        self.log = call_log.CallLog(self._ask, self._tell, sender.address)
        self.log.dependencies = Dependencies(project, self._tell)
        self._loop = asyncio.get_running_loop()
        self._messages: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self._replies: dict[int, queue.SimpleQueue[dict[str, Any]]] = {}
        self._awaiting: Future[Any] | None = None
        _watch_this_process()

    def end(self) -> None:
        self.log.has_ended, self.log.dependencies = True, None
        for replies in list(self._replies.values()):
            replies.put(call_log.ENDED)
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
        function, log, dependencies = order["function"], self.log, self.log.dependencies
        call_log.of_context.set(log)
        try:
            # Through JSON both ways, so that the function cannot change a case, or its answer later.
            reply = invoke(function.value, json.loads(json.dumps(order)), log, self._awaited, kept)
            reply["answer"]["trace"] = log.trace if log.trace or function.traces else None
            reply = json.loads(json.dumps(reply))
        except Exception as error:
            reply = fault(error)
        if dependencies:
            self._tell({"op": "done", **reply, "used": dependencies.take()})

    def _awaited(self, awaitable: Awaitable[Any]) -> Any:
        async def outcome() -> tuple[Any, BaseException | None]:
            try:
                return await awaitable, None
            except (SystemExit, KeyboardInterrupt) as error:
                # These would stop the loop, and every other call with it.
                return None, error

        self._awaiting = asyncio.run_coroutine_threadsafe(outcome(), _users_loop.get())
        if self.log.has_ended:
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
        if self.log.has_ended:
            return call_log.ENDED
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
def _watch_this_process() -> None:
    """Sets up the hooks. Some cannot be removed, so they are set once, and do nothing outside a call."""

    def dependencies() -> Dependencies | None:
        return log.dependencies if (log := call_log.of_context.get()) else None

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        # Python calls this for every `id()` in the process, so it calls nothing that it need not.
        if (log := call_log.of_context.get()) and (seen := log.dependencies):
            seen.audit(event, arguments, depth=2)

    submit: Any = ThreadPoolExecutor.submit

    @wraps(submit)
    def submit_for_the_call(pool: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if log := call_log.of_context.get():
            function = partial(_as_part_of, log, function)
        return submit(pool, function, *arguments, **keywords)

    sys.addaudithook(audit)
    watch_variables(dependencies)
    intercept()
    ThreadPoolExecutor.submit = submit_for_the_call  # type: ignore[method-assign]


def _as_part_of(log: call_log.CallLog, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    token = call_log.of_context.set(log)
    try:
        return function(*arguments, **keywords)
    finally:
        call_log.of_context.reset(token)
