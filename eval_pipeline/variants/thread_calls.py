"""Calls of functions that exist only in this process, several at a time."""

import asyncio
from typing import Any

from eval_pipeline.records.problems import warn_once
from eval_pipeline.records.result import Answer, Usage
from eval_pipeline.runtime import recording
from eval_pipeline.variants.charges import CallCharges
from eval_pipeline.variants.sources import import_roots, project_folders
from eval_pipeline.variants.variant import Setting
from eval_pipeline.variants.worker_process import OnReport, Serve
from eval_pipeline.variants.worker_thread import CallThread, WorkerThread

_FOR_EVER = 1e9
_UNTRACED = (
    "A thread that your function started has used `trace` or `meter`, and there is no telling for which "
    "case. Its cost counts for the run, and the calls in flight keep no trace. Use concurrency=1, or start "
    "the thread's work with contextvars.copy_context().run."
)


class ThreadCalls:
    """Runs calls on threads of this process.

    Each call reports to a recording in its own context.

    A thread that the user's code starts has no such context. It reports to the one call that can be in
    flight, or else to a line that counts its cost for the run as a whole.
    """

    def __init__(self, setting: Setting) -> None:
        self._setting, self._project = setting, list[str]()
        self._strays: tuple[WorkerThread, asyncio.Task[Any]] | None = None
        self._charges, self._stray_reports = CallCharges(setting), 0

    async def call(
        self, order: dict[str, Any], timeout: float, serve: Serve, on_report: OnReport, thread: CallThread
    ) -> dict[str, Any]:
        """The reply, as a worker process gives it. A time-out raises `CallError`."""
        folder = self._setting.folder
        self._project = self._project or [str(p) for p in project_folders(folder, import_roots(folder, []))]
        worker = WorkerThread(self._project, thread)
        if self._setting.concurrency == 1:
            recording.current = worker.record
        elif not (self._setting.is_for_user and recording.current):
            # A simulated user's call leaves that line to the system, whose calls may be in flight too.
            recording.current = self._stray_record()
        before = self._strayed()
        try:
            reply = await worker.order(order, timeout, serve, on_report)
            worker.record.has_answered = True
        finally:
            worker.end()
        if self._strayed() != before:
            warn_once(_UNTRACED)
            if self._charges.refusal:
                raise self._charges.refusal
            reply.get("answer", {})["trace"] = None
        return reply

    def close(self) -> None:
        if self._project:
            recording.current = None
        if self._strays:
            self._strays[0].end()
            self._strays[1].cancel()
            self._charges.close(Answer())

    def _stray_record(self) -> recording.Recording:
        if self._strays is None:
            line = WorkerThread([])
            listening = line.order({"op": "listen"}, _FOR_EVER, self._serve, self._on_report)
            self._strays = line, asyncio.create_task(listening)
        return self._strays[0].record

    def _strayed(self) -> int:
        """Grows with each report of such a thread."""
        record = self._strays[0].record if self._strays else None
        return self._stray_reports + (len(record.trace) + len(record.marks) if record else 0)

    async def _serve(self, request: dict[str, Any]) -> dict[str, Any]:
        self._stray_reports += 1
        return await self._charges.serve(request)

    def _on_report(self, message: dict[str, Any]) -> None:
        if message["op"] == "usage":
            self._charges.report(Usage(**message["usage"]))
