"""The runner's end of one worker process."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from eval_pipeline.records.problems import CallError
from eval_pipeline.runtime.secrets import register_variable
from eval_pipeline.variants.call_requests import CallRequests
from eval_pipeline.variants.gateway import Sender

OnReport = Callable[[dict[str, Any]], None]
"""Takes a worker's report that it writes a file, starts a program, connects or imports a library."""

# Not `python worker.py`: that would put our modules' names (http, openai) first on the user's import path.
_BOOT = (
    "import sys; sys.path = list(filter(None, sys.path)); __file__ = sys.argv.pop(1); "
    "exec(compile(__import__('pathlib').Path(__file__).read_bytes(), __file__, 'exec'))"
)
_WORKER = Path(__file__).parents[1] / "runtime" / "worker.py"
_LINE_BYTES = 1 << 30


@dataclass(frozen=True)
class Interpreter:
    python: str
    workdir: Path
    env: Mapping[str, str]

    async def start(
        self, stdin: int, stdout: int, arguments: Sequence[str] = ()
    ) -> asyncio.subprocess.Process:
        try:
            return await asyncio.create_subprocess_exec(
                *(self.python, "-c", _BOOT, str(_WORKER), *arguments),
                stdin=stdin,
                stdout=stdout,
                cwd=self.workdir,
                env={**os.environ, **self.env},
                limit=_LINE_BYTES,
                # Ctrl-C must reach the runner alone, which then waits for the calls in flight.
                start_new_session=sys.platform != "win32",
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError as error:
            raise CallError(f"cannot start {self.python}: {error.strerror}") from None


class WorkerLine:
    """Orders and replies, whether a process or a thread carries them out."""

    def __init__(self, sender: Sender) -> None:
        self.sender, self._orders = sender, 0

    async def order(
        self, message: dict[str, Any], timeout: float, requests: CallRequests, on_report: OnReport
    ) -> dict[str, Any]:
        """Returns the worker's reply. The model requests that it makes meanwhile go to `requests`."""
        self._orders += 1
        self.sender.call = requests
        self._send({**message, "order": self._orders, "address": self.sender.address})
        answering: set[asyncio.Task[None]] = set()

        async def answer(question: dict[str, Any]) -> None:
            self._send({**await self.sender.ask(question), "asker": question["asker"]})

        try:
            async with requests.time_limit(timeout):
                while True:
                    received = await self._receive()
                    if "asker" in received:
                        answering.add(task := asyncio.create_task(answer(received)))
                        task.add_done_callback(answering.discard)
                    elif "path" in received or "module" in received:
                        on_report(received)
                    elif received["op"] == "variable":
                        register_variable(received["name"], received["value"])
                    elif received["op"] != "done":
                        self.sender.tell(received)
                    elif received["order"] == self._orders:
                        return received
        finally:
            for task in list(answering):
                task.cancel()
            await asyncio.gather(*answering, return_exceptions=True)
            await self.sender.end_call()

    def _send(self, message: dict[str, Any]) -> None:
        raise NotImplementedError

    async def _receive(self) -> dict[str, Any]:
        raise NotImplementedError


class WorkerProcess(WorkerLine):
    def __init__(
        self,
        sender: Sender,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        child: asyncio.subprocess.Process | None = None,
        pid: int | None = None,
    ) -> None:
        super().__init__(sender)
        self._reader, self._writer, self._child = reader, writer, child
        self._pid = child.pid if child else pid

    @classmethod
    async def spawn(cls, interpreter: Interpreter, sender: Sender) -> "WorkerProcess":
        child = await interpreter.start(subprocess.PIPE, subprocess.PIPE)
        assert child.stdout and child.stdin
        return cls(sender, child.stdout, child.stdin, child)

    @property
    def alive(self) -> bool:
        return (
            self._child.returncode is None
            if self._child
            else bool(self._pid and psutil.pid_exists(self._pid))
        )

    def kill(self) -> None:
        """Ends the worker, and whatever it started."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if self._pid and sys.platform != "win32":
                os.killpg(self._pid, signal.SIGKILL)
            elif self._child:
                self._child.kill()

    async def close(self, on_report: OnReport = lambda _: None, among: int = 1) -> None:
        """Lets the user's exit handlers run, briefly, and reports what they write.

        `among` is how many workers end together, and so share the cores.
        """
        if self.alive:
            self._send({"op": "exit"})
            with contextlib.suppress(TimeoutError, CallError):
                async with asyncio.timeout(2 + among / 10):
                    while True:
                        if "path" in (received := await self._receive()):
                            on_report(received)
        self.kill()
        self.sender.close()
        self._writer.close()
        if self._child:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._child.wait(), 2)

    def _send(self, message: dict[str, Any]) -> None:
        self._writer.write(json.dumps(message).encode() + b"\n")

    async def _receive(self) -> dict[str, Any]:
        try:
            received: dict[str, Any] = json.loads(await self._reader.readline())
        except (ValueError, OSError):
            received = {"op": "died", "code": await self._child.wait() if self._child else None}
        if received["op"] == "started":
            return await self._receive()
        if received["op"] == "died":
            code = received["code"]
            how = "" if code is None else f" (signal {-code})" if code < 0 else f" (exit code {code})"
            raise CallError(f"the worker process died{how}")
        return received


class ForkServer:
    """Forks workers from one process that has imported the slow libraries, which is safe on Linux alone."""

    def __init__(self, requests: socket.socket, process: asyncio.subprocess.Process) -> None:
        self._requests, self._process = requests, process

    @classmethod
    async def start(cls, interpreter: Interpreter) -> "ForkServer":
        ours, theirs = socket.socketpair()
        with theirs:
            return cls(ours, await interpreter.start(subprocess.PIPE, theirs.fileno(), ["fork"]))

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    def import_too(self, report: dict[str, Any]) -> None:
        """Takes the first worker's report of a library that it imports."""
        if self._process.stdin and not self._process.stdin.is_closing():
            self._process.stdin.write(json.dumps(report).encode() + b"\n")

    async def fork(self, sender: Sender) -> WorkerProcess | None:
        """Returns None if the server has died, or a library has left it with a thread or an open file."""
        ours, theirs = socket.socketpair()
        with theirs, contextlib.suppress(OSError):
            socket.send_fds(self._requests, [b"+"], [theirs.fileno()])
        reader, writer = await asyncio.open_connection(sock=ours, limit=_LINE_BYTES)
        with contextlib.ExitStack() as failure, contextlib.suppress(ValueError, KeyError, OSError):
            failure.callback(writer.close)
            worker = WorkerProcess(sender, reader, writer, pid=json.loads(await reader.readline())["pid"])
            failure.pop_all()
            return worker
        return None

    async def close(self) -> None:
        self._requests.close()
        # Not `kill()`, which polls the process, and so races with asyncio to reap it.
        with contextlib.suppress(psutil.NoSuchProcess):
            if self.alive:
                psutil.Process(self._process.pid).kill()
        await self._process.wait()
