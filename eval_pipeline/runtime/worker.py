"""The process in which the user's code runs: one call at a time, as JSON lines on its standard streams."""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib
import importlib.util
import json
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any


class Channel:
    """The line to the runner. It takes over the standard streams, so the user's prints go to stderr."""

    def __init__(self) -> None:
        self._reader, self._writer = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self.orders: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._replies: dict[int, queue.SimpleQueue[dict[str, Any]]] = {}
        self._writing, self._pid = threading.Lock(), os.getpid()
        self.order: Any = None
        """The number of the order that is being carried out. Every message names it."""
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forked)
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, message: dict[str, Any]) -> None:
        with self._writing:
            self._writer.write(json.dumps({**message, "order": self.order}).encode() + b"\n")
            self._writer.flush()

    def ask(self, message: dict[str, Any]) -> dict[str, Any]:
        asker = threading.get_ident()
        replies = self._replies.setdefault(asker, queue.SimpleQueue())
        self.send({**message, "asker": asker})
        return replies.get()

    @property
    def is_forked(self) -> bool:
        """Whether this is a process that the user's code has forked."""
        return os.getpid() != self._pid

    def _forked(self) -> None:
        self._writing, self._writer = threading.Lock(), os.fdopen(os.dup(self._writer.fileno()), "wb")

    def _listen(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            for line in self._reader:
                message = json.loads(line)
                (self._replies[message.pop("asker")] if "asker" in message else self.orders).put(message)
        # The runner is gone, and nobody would store what a call in flight goes on to buy.
        if sys.platform != "win32":
            os.killpg(0, signal.SIGKILL)
        os._exit(1)


class CoreWaits:
    """How long this thread has been ready to run while others had the cores. Only Linux tells."""

    def __init__(self) -> None:
        self._file = -1
        with contextlib.suppress(OSError):
            self._file = os.open("/proc/thread-self/schedstat", os.O_RDONLY)

    def seconds(self) -> float:
        with contextlib.suppress(OSError, ValueError, IndexError, AttributeError):
            return int(os.pread(self._file, 100, 0).split()[1]) / 1e9
        return 0.0


def _seconds_in_other_threads() -> float:
    return time.process_time() - time.thread_time()


class Worker:
    def __init__(self, channel: Channel, shares_memory: bool) -> None:
        self._channel, self._shares_memory, self._core_waits = channel, shares_memory, CoreWaits()
        self._functions: dict[str, Callable[..., Any]] = {}
        self._modules: dict[str, ModuleType] = {}
        self._loop: Any = None
        self._kept: dict[str, Any] = {}
        self.dependencies: Any = None

    def load(self, order: dict[str, Any]) -> dict[str, Any]:
        from eval_pipeline.runtime.dependencies import Dependencies, watch_variables
        from eval_pipeline.runtime.fork_server import ImportTeller
        from eval_pipeline.runtime.garbage import collecting_seldom
        from eval_pipeline.runtime.interception import intercept, program_environment
        from eval_pipeline.runtime.signature import describe

        for source in map(Path, order["sources"]):
            # Python trusts bytecode if the source's size is the same, and its time to the second.
            with contextlib.suppress(OSError, NotImplementedError):
                if (
                    cached := Path(importlib.util.cache_from_source(str(source)))
                ).stat().st_mtime_ns <= source.stat().st_mtime_ns:
                    cached.unlink()
        self.dependencies = Dependencies(order["project"], self._channel.send)
        sys.addaudithook(self.dependencies.audit)
        watch_variables(lambda: self.dependencies)
        intercept()
        if order["tells_imports"]:
            sys.meta_path.insert(0, ImportTeller(self._channel.send))
        sys.path[:0] = order["roots"]
        with self._logging(order) as log, collecting_seldom():
            for reference, (where, name) in order["functions"].items():
                self._functions[reference] = reduce(getattr, name.split("."), self._module(where))  # type: ignore[assignment]
            # `putenv` leaves `os.environ` as it is, so this reaches only programs, however they are started.
            for name, value in program_environment(log, os.environ).items():
                os.putenv(name, value)
            if not self._shares_memory:
                # The collections that were put off would otherwise fall in the first calls' time.
                gc.freeze()
                atexit.register(gc.unfreeze)
        return {
            "described": {reference: describe(function) for reference, function in self._functions.items()}
        }

    def call(self, order: dict[str, Any]) -> dict[str, Any]:
        from eval_pipeline.runtime.invocation import invoke

        with self._logging(order) as log:
            before, in_threads = self._core_waits.seconds(), _seconds_in_other_threads()
            reply = invoke(self._functions[order["function"]], order, log, self._awaited, self._kept)
            reply["waited_for_a_core"] = max(0.0, self._core_waits.seconds() - before)
            reply["busy_seconds"] = (_seconds_in_other_threads() - in_threads) / (os.cpu_count() or 1)
        # Code that imports the tracing API and reports no step has called no tool; other code cannot tell us.
        traced = log.trace or "eval_pipeline.runtime.trace" in sys.modules
        reply["answer"]["trace"] = log.trace if traced else None
        return reply

    @contextlib.contextmanager
    def _logging(self, order: dict[str, Any]) -> Iterator[Any]:
        """The log stays in place when it has ended, and refuses the requests of threads that run on."""
        from eval_pipeline.runtime import call_log

        log = call_log.current = call_log.CallLog(self._channel.ask, self._channel.send, order["address"])
        try:
            yield log
        finally:
            log.has_ended = True

    def _awaited(self, value: Any) -> Any:
        if self._loop is None:
            import asyncio

            # One loop for the worker's life: an async client made at import is bound to the first it meets.
            self._loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self._loop)
        return self._loop.run_until_complete(value)

    def _module(self, where: str) -> ModuleType:
        if not where.endswith(".py"):
            return importlib.import_module(where)
        if where not in self._modules:
            self._modules[where] = _import_file(Path(where))
        return self._modules[where]


def _import_file(path: Path, name: str | None = None) -> ModuleType:
    name = name or path.stem
    loaded = sys.modules.get(name)
    if loaded is not None and getattr(loaded, "__file__", None) == str(path):
        return loaded
    spec = importlib.util.spec_from_file_location(name if loaded is None else f"_suite_{name}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def main() -> None:
    # By path, so that `eval_pipeline` is there without any of our dependencies shadowing the user's.
    _import_file(Path(__file__).parents[1] / "__init__.py", "eval_pipeline")
    from eval_pipeline.runtime.invocation import fault

    if forks := sys.argv[1:] == ["fork"]:
        from eval_pipeline.runtime.fork_server import fork_workers

        del sys.argv[1:]
        fork_workers()
    channel = Channel()
    try:
        channel.send({"op": "started", "pid": os.getpid()})
    except BrokenPipeError:
        # The run has ended while this process was starting.
        os._exit(0)
    worker = Worker(channel, shares_memory=forks)
    while (order := channel.orders.get())["op"] != "exit":
        channel.order = order["order"]
        try:
            reply = worker.load(order) if order["op"] == "load" else worker.call(order)
        except BaseException as error:
            reply = fault(error)
        with contextlib.suppress(ValueError, OSError):
            sys.stderr.flush()
        if channel.is_forked:
            os._exit(1 if "error" in reply and reply["error"] not in ("SystemExit", "SystemExit: 0") else 0)
        reply["used"] = worker.dependencies.take() if worker.dependencies else {}
        try:
            channel.send({"op": "done", **reply})
        except (ValueError, RecursionError) as error:
            channel.send({"op": "done", **fault(error), "used": reply["used"]})


if __name__ == "__main__":
    main()
