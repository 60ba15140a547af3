"""Calls the user's code in worker processes, so that one call's hang or crash touches no other."""

import asyncio
import os
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

from eval_pipeline.models.concurrency import FEW
from eval_pipeline.models.recorder import Recordings
from eval_pipeline.records.problems import CallError, CapReached, Fatal, RunStopped
from eval_pipeline.records.result import Answer
from eval_pipeline.runtime.signature import describe
from eval_pipeline.variants.call_requests import CallRequests
from eval_pipeline.variants.charges import Charges
from eval_pipeline.variants.gateway import Gateway, Sender
from eval_pipeline.variants.live_function import LiveFunction
from eval_pipeline.variants.sources import import_roots, project_folders, source_files, split_reference
from eval_pipeline.variants.thread_calls import ThreadCalls
from eval_pipeline.variants.variant import Setting
from eval_pipeline.variants.worker_process import ForkServer, Interpreter, WorkerProcess
from eval_pipeline.variants.worker_thread import CallThread

_CORES = os.cpu_count() or 1
_START_SECONDS = 300
_WORTH_A_FORK_SERVER = 3


class WorkerSupply:
    """The processes that have loaded `functions`."""

    def __init__(
        self,
        setting: Setting,
        functions: list[str],
        interpreter: Interpreter,
        charges: Charges,
        gateway: Gateway,
    ) -> None:
        self._charges, self._gateway = charges, gateway
        self.described: dict[str, dict[str, Any]] = {}
        folder, self._setting = setting.folder, setting
        self._folder, self._concurrency = folder, setting.concurrency
        self._functions, self._interpreter = functions, interpreter
        self._fork_server: ForkServer | None = None
        self._idle: asyncio.Queue[WorkerProcess | CallError | CapReached | Fatal] = asyncio.Queue()
        self._workers: set[WorkerProcess] = set()
        self._starting: set[asyncio.Task[None]] = set()
        self._closing: list[asyncio.Task[None]] = []
        self._waiting = 0
        files = {
            path for function in functions for path in source_files(folder, function, interpreter.workdir)
        }
        self._sources = {path: _content(path) for path in sorted(files)}

    async def open(self) -> None:
        """Starts the first. Raises `Fatal` if the functions cannot be loaded."""
        if not self._functions:
            return
        try:
            if sys.platform == "linux" and self._concurrency.ceiling >= _WORTH_A_FORK_SERVER:
                self._fork_server = await ForkServer.start(self._interpreter)
            self._idle.put_nowait(await self._start(is_first=True))
        except CallError as error:
            raise Fatal(f"{', '.join(self._functions)} cannot be loaded: {error.cause}") from None

    async def close(self) -> None:
        for task in self._starting:
            task.cancel()
        await asyncio.gather(*self._starting, return_exceptions=True)
        closing = (worker.close(self.on_report, len(self._workers)) for worker in self._workers)
        await asyncio.gather(*self._closing, *closing)
        if self._fork_server:
            await self._fork_server.close()

    def put_back(self, worker: WorkerProcess) -> None:
        # Ending many at once takes seconds, so they end while the last calls still wait for their replies.
        if self._concurrency.is_ending and self._idle.qsize() >= max(FEW, self._waiting):
            self._workers.discard(worker)
            self._closing.append(asyncio.create_task(worker.close(self.on_report, len(self._workers))))
        else:
            self._idle.put_nowait(worker)

    def on_report(self, message: dict[str, Any]) -> None:
        op, files, surroundings = message["op"], self._setting.files, self._setting.surroundings
        if op == "imported" and self._fork_server:
            self._fork_server.import_too(message)
        self._charges.reaches_out |= op in ("command", "connected")
        if op == "service":
            self._charges.note_services([message["path"]])
        if surroundings and op == "command":
            self._charges.note_services(surroundings.services_of_a_program())
        if files and op not in ("connected", "service", "imported"):
            files.note_write(message)

    def changed(self, reply: dict[str, Any], since: int) -> str | None:
        """Notes what a worker used. Returns a file that is no longer what the run's other calls read."""
        files, surroundings, used = self._setting.files, self._setting.surroundings, reply["used"]
        if surroundings:
            surroundings.note_used(used.get("variables", ()), used.get("libraries", ()))
        return files.changed if files and not files.were_read(used.get("files", ()), since) else None

    async def take(self) -> WorkerProcess:
        self._waiting += 1
        try:
            while True:
                self._grow()
                worker = await self._idle.get()
                if isinstance(worker, Exception):
                    raise worker
                if worker.alive:
                    return worker
                self._workers.discard(worker)
        finally:
            self._waiting -= 1

    def _grow(self) -> None:
        # Starting is CPU-bound, so more starts at once than cores would only delay each of them.
        unserved = self._waiting - self._idle.qsize()
        room = min(self._concurrency.most_workers(len(self._workers)) - len(self._workers), unserved, _CORES)
        while len(self._starting) < room:
            self._starting.add(task := asyncio.create_task(self._add()))
            task.add_done_callback(self._added)

    async def _add(self) -> None:
        try:
            # A worker imports the code as it is now, and its answers would go under the old fingerprint.
            if edited := [path.name for path, text in self._sources.items() if _content(path) != text]:
                raise Fatal(f"{', '.join(edited)} changed during the run. Undo that, or start a new run.")
            self._idle.put_nowait(await self._start())
        except (CallError, CapReached, Fatal) as error:
            self._idle.put_nowait(error)

    def _added(self, task: asyncio.Task[None]) -> None:
        self._starting.discard(task)
        if not task.cancelled():
            self._grow()

    async def discard(self, worker: WorkerProcess) -> None:
        self._workers.discard(worker)
        worker.kill()
        self._grow()
        await worker.close()

    async def _start(self, is_first: bool = False) -> WorkerProcess:
        fork_server, sender = self._fork_server, Sender(self._gateway)
        forked = await fork_server.fork(sender) if fork_server and not is_first else None
        worker = forked or await WorkerProcess.spawn(self._interpreter, sender)
        roots = import_roots(self._folder, self._functions, self._interpreter.workdir)
        load = {
            "op": "load",
            "tells_imports": is_first and fork_server is not None,
            "roots": [str(root) for root in roots],
            "project": [str(root) for root in project_folders(self._folder, roots)],
            "sources": [str(path) for path in self._sources],
            "functions": {f: split_reference(self._folder, f) for f in self._functions},
        }
        began = time.time_ns()
        try:
            reply = await self._charges.apart(
                lambda requests: worker.order(load, _START_SECONDS, requests, self.on_report),
                self._setting.start_up(),
            )
            if "error" in reply:
                raise CallError(": ".join(filter(None, [reply["where"], reply["error"]])), reply["detail"])
            if changed := self.changed(reply, began):
                raise Fatal(f"{changed} changed during the run. Undo that, or start a new run.")
        except BaseException:
            worker.kill()
            await worker.close()
            raise
        self._workers.add(worker)
        self.described |= reply["described"]
        return worker


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


class FileChanged(CallError):
    """The call read a file that has changed during the run."""


@dataclass
class KeptWorker:
    """Keeps a conversation's turns in one process, or on one thread, until it is given to `release`."""

    history: list[dict[str, Any]] = field(default_factory=list)
    process: WorkerProcess | None = None
    thread: CallThread | None = None


class WorkerPool:
    """Workers, each started only when a call is waiting for one.

    A function that exists only in this process is called here, on a thread.
    """

    def __init__(
        self,
        setting: Setting,
        functions: Sequence[str],
        *,
        python: str | None = None,
        workdir: Path | None = None,
        env: Mapping[str, str] | None = None,
        charges: Charges | None = None,
    ) -> None:
        self.described: dict[str, dict[str, Any]] = {}
        """Each function's `name`, `doc` and the `schema` of its parameters."""
        self._setting, self._charges = setting, charges or Charges(setting)
        setting.concurrency.runs_users_code()
        self._live = [f for f in functions if isinstance(f, LiveFunction)]
        self._gateway = Gateway(setting.words)
        self._threads = ThreadCalls(setting, self._charges.recorder, self._gateway)
        interpreter = Interpreter(python or sys.executable, workdir or setting.folder, env or {})
        in_files = [f for f in functions if not isinstance(f, LiveFunction)]
        self._processes = WorkerSupply(setting, in_files, interpreter, self._charges, self._gateway)

    async def __aenter__(self) -> Self:
        self.described |= {function: describe(function.value) for function in self._live}
        try:
            await self._processes.open()
        except BaseException:
            await self.__aexit__()
            raise
        self.described |= self._processes.described
        return self

    async def __aexit__(self, *_: object) -> None:
        self._threads.close()
        await self._processes.close()
        await self._gateway.close()

    async def call(
        self,
        function: str,
        arguments: Mapping[str, Any],
        *,
        timeout: float,
        recordings: Recordings | None = None,
        turns: str | None = None,
        kept: KeptWorker | None = None,
    ) -> Answer:
        """Calls one of the functions, and pays for it. Its exception, hang or crash raises `CallError`."""
        paths = {name: str(value) for name, value in arguments.items() if isinstance(value, Path)}
        given = {"arguments": {**arguments, **paths}, "paths": paths, "turns": turns}
        run = partial(self._run, function, given, timeout, kept)
        return await self._charges.paid(run, recordings or Recordings())

    async def probe(self, function: str, timeout: float) -> None:
        """Calls a function that takes no arguments and answers no case. Nothing is replayed for it."""
        given: dict[str, Any] = {"arguments": {}, "paths": {}, "turns": None}
        await self._charges.apart(partial(self._run, function, given, timeout, None), Recordings())

    def release(self, kept: KeptWorker) -> None:
        if kept.process:
            self._processes.put_back(kept.process)
        if kept.thread:
            kept.thread.close()

    async def _run(
        self,
        function: str,
        given: dict[str, Any],
        timeout: float,
        kept: KeptWorker | None,
        requests: CallRequests,
    ) -> Answer:
        place = kept or KeptWorker()
        order = {"op": "call", "function": function, "history": place.history, **given}
        try:
            if isinstance(function, LiveFunction):
                place.thread = place.thread or CallThread()
            else:
                place.process = place.process or await self._processes.take()
            began = time.time_ns()
            reply = await self._order(place, order, timeout, requests)
        finally:
            if kept is None:
                self.release(place)
        requests.waited_for_a_core = reply.get("waited_for_a_core", 0.0)
        requests.busy_seconds = reply.get("busy_seconds", 0.0)
        answer, changed = Answer.from_json(reply.get("answer", {})), self._processes.changed(reply, began)
        if changed:
            raise FileChanged(f"{changed} changed during the call", partial=answer)
        if "error" in reply:
            raise CallError(reply["error"], reply["detail"], answer)
        return answer

    async def _order(
        self, place: KeptWorker, order: dict[str, Any], timeout: float, requests: CallRequests
    ) -> dict[str, Any]:
        if self._setting.budget.stopped.is_set():
            raise RunStopped
        if place.thread:
            return await self._threads.call(order, timeout, requests, self._processes.on_report, place.thread)
        assert place.process
        try:
            return await place.process.order(order, timeout, requests, self._processes.on_report)
        except BaseException:
            worker, place.process = place.process, None
            await self._processes.discard(worker)
            raise
