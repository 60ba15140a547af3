"""Calls of functions that exist only in this process, several at a time."""

import asyncio
import time
from dataclasses import dataclass
from typing import Any

from eval_pipeline.models.recorder import Recorder, Recordings
from eval_pipeline.records.problems import warn_once
from eval_pipeline.records.result import Answer
from eval_pipeline.runtime import call_log
from eval_pipeline.variants.call_requests import CallRequests
from eval_pipeline.variants.gateway import Gateway, Sender
from eval_pipeline.variants.sources import import_roots, project_folders
from eval_pipeline.variants.variant import Setting
from eval_pipeline.variants.worker_process import OnReport
from eval_pipeline.variants.worker_thread import CallThread, WorkerThread

_FOR_EVER = 1e9
_UNTRACED = (
    "A thread that your function started has called a model or used `trace`, and there is no telling for "
    "which case. Its cost counts for the run, nothing of it is replayed, and the calls in flight keep no "
    "trace. Use concurrency=1, or a ThreadPoolExecutor."
)


@dataclass(frozen=True)
class _Strays:
    """What threads that belong to no call report to."""

    line: WorkerThread
    requests: CallRequests
    listening: asyncio.Task[Any]

    def count(self) -> int:
        """Grows with each report of such a thread."""
        return len(self.requests.seen) + len(self.line.log.trace) + len(self.line.log.marks)


class ThreadCalls:
    """Runs calls on threads of this process. Each call reports to a log in its own context.

    A thread that the user's code starts by itself has no such context. It reports to the one call that can
    be in flight, or else to a line that counts its cost for the run as a whole.
    """

    def __init__(self, setting: Setting, recorder: Recorder, gateway: Gateway) -> None:
        self._setting, self._recorder, self._gateway = setting, recorder, gateway
        self._project: list[str] = []
        self._strays: _Strays | None = None
        self._worked = time.process_time()

    async def call(
        self,
        order: dict[str, Any],
        timeout: float,
        requests: CallRequests,
        on_report: OnReport,
        thread: CallThread,
    ) -> dict[str, Any]:
        """The reply, as a worker process gives it. A time-out raises `CallError`."""
        folder = self._setting.folder
        self._project = self._project or [str(p) for p in project_folders(folder, import_roots(folder, []))]
        call_log.this_thread.is_the_runners = True
        worker = WorkerThread(Sender(self._gateway), self._project, thread)
        if self._setting.concurrency.ceiling == 1:
            call_log.current = worker.log
        elif not (self._setting.is_for_user and call_log.current):
            # A simulated user's call leaves that line to the system, whose calls may be in flight too.
            self._strays = self._strays or self._listen_to_strays()
            call_log.current = self._strays.line.log
        before = self._strays.count() if self._strays else 0
        try:
            reply = await worker.order(order, timeout, requests, on_report)
            worker.log.has_answered = True
        finally:
            worker.end()
            # A program that the call has started may go on to serve the later ones.
            worker.sender.call = self._strays.requests if self._strays else None
        if self._strays and self._strays.requests.refusal:
            raise self._strays.requests.refusal
        if self._strays and self._strays.count() != before:
            warn_once(_UNTRACED)
            requests.lacks_steps = True
        # The threads take turns at the interpreter, as on one core.
        before_this_call, self._worked = self._worked, time.process_time()
        return reply | {"busy_seconds": self._worked - before_this_call}

    def close(self) -> None:
        if self._project:
            call_log.current = None
        if self._strays:
            self._strays.line.end()
            self._strays.listening.cancel()
            self._strays.requests.close(Answer())

    def _listen_to_strays(self) -> _Strays:
        line, requests = WorkerThread(Sender(self._gateway), []), CallRequests(self._recorder, Recordings())
        listening = line.order({"op": "listen"}, _FOR_EVER, requests, lambda report: None)
        return _Strays(line, requests, asyncio.create_task(listening))
