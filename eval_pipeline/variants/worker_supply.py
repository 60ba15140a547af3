"""Starts the worker processes of a pool, lends them out, and replaces those that are lost."""

import asyncio
import os
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from eval_pipeline.records.faults import CallError, Fatal
from eval_pipeline.records.result import Usage
from eval_pipeline.variants.charges import CallCharges
from eval_pipeline.variants.sources import import_roots, project_folders, source_files, split_reference
from eval_pipeline.variants.variant import Setting
from eval_pipeline.variants.worker_process import ForkServer, Interpreter, WorkerProcess

_CORES = os.cpu_count() or 1
_START_SECONDS = 300
_WORTH_A_FORK_SERVER = 3


class WorkerSupply:
    """Up to `concurrency` processes that have loaded `functions`."""

    def __init__(
        self, setting: Setting, functions: list[str], interpreter: Interpreter, workdir: Path | None
    ) -> None:
        self.described: dict[str, dict[str, Any]] = {}
        folder, self._setting = setting.folder, setting
        self._folder, self._size = folder, setting.concurrency
        self._functions, self._interpreter = functions, interpreter
        self._fork_server: ForkServer | None = None
        self._libraries: list[str] = []
        self._idle: asyncio.Queue[WorkerProcess | CallError | Fatal] = asyncio.Queue()
        self._workers: set[WorkerProcess] = set()
        self._starting: set[asyncio.Task[None]] = set()
        self._waiting = 0
        files = {path for function in functions for path in source_files(folder, function, workdir)}
        self._sources = {path: _content(path) for path in sorted(files)}

    async def open(self) -> None:
        """Starts the first. Raises `Fatal` if the functions cannot be loaded."""
        if not self._functions:
            return
        try:
            self._idle.put_nowait(await self._start())
        except CallError as error:
            raise Fatal(f"{', '.join(self._functions)} cannot be loaded: {error.cause}") from None
        if sys.platform == "linux" and self._size >= _WORTH_A_FORK_SERVER:
            self._fork_server = await ForkServer.start(self._interpreter, self._libraries)

    async def close(self) -> None:
        for task in self._starting:
            task.cancel()
        await asyncio.gather(*self._starting, return_exceptions=True)
        await asyncio.gather(*(worker.close(partial(self.hear, None)) for worker in self._workers))
        if self._fork_server:
            await self._fork_server.close()

    def put_back(self, worker: WorkerProcess) -> None:
        self._idle.put_nowait(worker)

    def hear(self, charges: CallCharges | None, message: dict[str, Any]) -> None:
        if message["op"] == "usage" and charges:
            charges.report(Usage(**message["usage"]))
        elif "path" in message and self._setting.files:
            self._setting.files.hear(message)

    def changed(self, reply: dict[str, Any], since: int) -> str | None:
        """A file that the worker read, and that is no longer what the run's other calls read."""
        files = self._setting.files
        return files.changed if files and not files.were_read(reply["read"], since) else None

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
        room = min(self._size - len(self._workers), unserved, _CORES)
        while len(self._starting) < room:
            self._starting.add(task := asyncio.create_task(self._add()))
            task.add_done_callback(self._added)

    async def _add(self) -> None:
        try:
            # A worker imports the code as it is now, and its answers would go under the old fingerprint.
            if edited := [path.name for path, text in self._sources.items() if _content(path) != text]:
                raise Fatal(f"{', '.join(edited)} changed during the run. Undo that, or start a new run.")
            self._idle.put_nowait(await self._start())
        except (CallError, Fatal) as error:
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

    async def _start(self) -> WorkerProcess:
        fork_server = self._fork_server
        worker = await (
            fork_server.fork()
            if fork_server and fork_server.alive
            else WorkerProcess.spawn(self._interpreter)
        )
        roots = import_roots(self._folder, self._functions, self._interpreter.workdir)
        load = {
            "op": "load",
            "roots": [str(root) for root in roots],
            "project": [str(root) for root in project_folders(self._folder, roots)],
            "sources": [str(path) for path in self._sources],
            "functions": {f: split_reference(self._folder, f) for f in self._functions},
        }
        began = time.time_ns()
        try:
            reply = await worker.order(load, _START_SECONDS, None, partial(self.hear, None))
            if "error" in reply:
                raise CallError(": ".join(filter(None, [reply["where"], reply["error"]])), reply["detail"])
            if changed := self.changed(reply, began):
                raise Fatal(f"{changed} changed during the run. Undo that, or start a new run.")
        except BaseException:
            worker.kill()
            await worker.close()
            raise
        self._workers.add(worker)
        self.described, self._libraries = self.described | reply["described"], reply["libraries"]
        return worker


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
