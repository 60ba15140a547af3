"""Worker processes for the user's code, so that one call's hang or crash touches no other."""

import asyncio
import contextlib
import json
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from eval_pipeline.records.faults import CallError, Fatal
from eval_pipeline.records.result import Answer
from eval_pipeline.variants.sources import import_roots, split_reference

Serve = Callable[[dict[str, Any]], Awaitable[dict[str, Any]]]
"""Answers what the user's code asks of the runner in the middle of a call."""

# Not `python worker.py`: that would put our modules' names (http, openai) first on the user's import path.
_BOOT = "import sys; del sys.path[0]; __file__ = sys.argv.pop(); exec(compile(open(__file__, 'rb').read(), __file__, 'exec'))"  # noqa: E501
_START_SECONDS = 300
_LINE_BYTES = 1 << 30


class _Worker:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self.process, self._stdin, self._stdout = process, process.stdin, process.stdout

    def send(self, message: dict[str, Any]) -> None:
        self._stdin.write(json.dumps(message).encode() + b"\n")

    async def order(self, message: dict[str, Any], timeout: float, serve: Serve | None) -> dict[str, Any]:
        """The worker's reply. The clock stands still while the worker waits for `serve`."""
        self.send(message)
        serving: set[asyncio.Task[None]] = set()
        clock = asyncio.get_running_loop().time
        left = timeout

        async def reply(question: dict[str, Any]) -> None:
            answer = await serve(question) if serve else {"hold": None}
            self.send({**answer, "asker": question["asker"]})

        def served(task: asyncio.Task[None]) -> None:
            serving.discard(task)
            if not serving:
                with contextlib.suppress(RuntimeError):
                    limit.reschedule(clock() + left)

        try:
            async with asyncio.timeout(timeout) as limit:
                while line := await self._stdout.readline():
                    heard: dict[str, Any] = json.loads(line)
                    if heard["op"] == "done":
                        return heard
                    if (deadline := limit.when()) is not None:
                        left = deadline - clock()
                        limit.reschedule(None)
                    serving.add(task := asyncio.create_task(reply(heard)))
                    task.add_done_callback(served)
                code = await self.process.wait()
        except TimeoutError:
            raise CallError(f"timed out after {timeout:g} s") from None
        finally:
            for task in list(serving):
                task.cancel()
        how = f"signal {-code}" if code < 0 else f"exit code {code}"
        raise CallError(f"the worker process died ({how})")

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self.process.kill()
            else:
                os.killpg(self.process.pid, signal.SIGKILL)

    async def close(self) -> None:
        """Lets the user's exit handlers run, briefly."""
        if self.process.returncode is None:
            self.send({"op": "exit"})
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.process.wait(), 2)
        self.kill()
        self._stdin.close()


class WorkerPool:
    """Up to `size` workers, each started only when a call is waiting for one."""

    def __init__(
        self,
        folder: Path,
        functions: Sequence[str],
        size: int,
        *,
        python: str | None = None,
        workdir: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.described: dict[str, dict[str, Any]] = {}
        """Each function's `name`, `doc` and the `schema` of its parameters."""
        self._folder, self._functions, self._size = folder, list(functions), size
        self._python, self._workdir, self._env = python or sys.executable, workdir or folder, env or {}
        self._idle: asyncio.Queue[_Worker | CallError] = asyncio.Queue()
        self._workers: set[_Worker] = set()
        self._starting: set[asyncio.Task[None]] = set()
        self._waiting = 0

    async def __aenter__(self) -> Self:
        try:
            self._idle.put_nowait(await self._start())
        except CallError as error:
            await self.__aexit__()
            raise Fatal(f"{', '.join(self._functions)} cannot be loaded: {error.cause}") from None
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._starting:
            task.cancel()
        await asyncio.gather(*self._starting, return_exceptions=True)
        await asyncio.gather(*(worker.close() for worker in self._workers))

    async def call(
        self,
        function: str,
        arguments: Mapping[str, Any],
        *,
        timeout: float,
        turns: str | None = None,
        serve: Serve | None = None,
    ) -> Answer:
        """Calls one of the pool's functions. Its exception, hang or crash raises `CallError`."""
        paths = {name: str(value) for name, value in arguments.items() if isinstance(value, Path)}
        order = {"op": "call", "function": function, "arguments": {**arguments, **paths}, "paths": paths}
        worker = await self._take()
        try:
            reply = await worker.order({**order, "turns": turns}, timeout, serve)
        except BaseException:
            await self._discard(worker)
            raise
        self._idle.put_nowait(worker)
        answer = Answer.from_json(reply.get("answer", {}))
        if "error" in reply:
            raise CallError(reply["error"], reply["detail"], answer)
        return answer

    async def _take(self) -> _Worker:
        self._waiting += 1
        try:
            while True:
                self._grow()
                worker = await self._idle.get()
                if isinstance(worker, CallError):
                    raise worker
                if worker.process.returncode is None:
                    return worker
                self._workers.discard(worker)
        finally:
            self._waiting -= 1

    def _grow(self) -> None:
        # Starting is CPU-bound, so more starts at once than cores would only delay each of them.
        unserved = self._waiting - self._idle.qsize()
        room = min(self._size - len(self._workers), unserved, os.cpu_count() or 1)
        while len(self._starting) < room:
            self._starting.add(task := asyncio.create_task(self._add()))
            task.add_done_callback(self._added)

    async def _add(self) -> None:
        try:
            self._idle.put_nowait(await self._start())
        except CallError as error:
            self._idle.put_nowait(error)

    def _added(self, task: asyncio.Task[None]) -> None:
        self._starting.discard(task)
        if not task.cancelled():
            self._grow()

    async def _discard(self, worker: _Worker) -> None:
        self._workers.discard(worker)
        worker.kill()
        self._grow()
        await worker.close()

    async def _start(self) -> _Worker:
        try:
            process = await asyncio.create_subprocess_exec(
                *(self._python, "-c", _BOOT, str(Path(__file__).with_name("worker.py"))),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                cwd=self._workdir,
                env={**os.environ, **self._env},
                limit=_LINE_BYTES,
                # Ctrl-C must reach the runner alone, which then waits for the calls in flight.
                start_new_session=sys.platform != "win32",
                creationflags=0x200 if sys.platform == "win32" else 0,
            )
        except OSError as error:
            raise CallError(f"cannot start {self._python}: {error.strerror}") from None
        worker = _Worker(process)
        load = {
            "op": "load",
            "roots": [str(root) for root in import_roots(self._folder, self._functions, self._workdir)],
            "functions": {f: split_reference(self._folder, f) for f in self._functions},
        }
        try:
            reply = await worker.order(load, _START_SECONDS, None)
            if "error" in reply:
                raise CallError(": ".join(filter(None, [reply["where"], reply["error"]])), reply["detail"])
        except BaseException:
            worker.kill()
            await worker.close()
            raise
        self._workers.add(worker)
        self.described = reply["described"]
        return worker
