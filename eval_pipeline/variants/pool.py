"""Calls the user's code in worker processes, so that one call's hang or crash touches no other."""

import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

from eval_pipeline.records.faults import CallError, RunStopped
from eval_pipeline.records.result import Answer
from eval_pipeline.runtime.signature import describe
from eval_pipeline.variants.charges import CallCharges
from eval_pipeline.variants.live_function import LiveFunction
from eval_pipeline.variants.thread_calls import ThreadCalls
from eval_pipeline.variants.variant import Setting
from eval_pipeline.variants.worker_process import Interpreter, WorkerProcess
from eval_pipeline.variants.worker_supply import WorkerSupply
from eval_pipeline.variants.worker_thread import CallThread


class FileChanged(CallError):
    """The call read a file that has changed during the run."""


@dataclass
class KeptWorker:
    """Keeps a conversation's turns in one process, or on one thread, until it is given to `release`."""

    history: list[dict[str, Any]] = field(default_factory=list)
    state: dict[str, Any] | None = field(default_factory=dict)
    """What the first call starts from, and then a copy of what the last one left, if JSON can hold that."""
    process: WorkerProcess | None = None
    thread: CallThread | None = None


class WorkerPool:
    """Up to `concurrency` workers, each started only when a call is waiting for one.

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
    ) -> None:
        self.described: dict[str, dict[str, Any]] = {}
        """Each function's `name`, `doc` and the `schema` of its parameters."""
        self._setting = setting
        self._live = [f for f in functions if isinstance(f, LiveFunction)]
        self._threads = ThreadCalls(setting)
        interpreter = Interpreter(python or sys.executable, workdir or setting.folder, env or {})
        in_files = [f for f in functions if not isinstance(f, LiveFunction)]
        self._processes = WorkerSupply(setting, in_files, interpreter, workdir)

    async def __aenter__(self) -> Self:
        self.described |= {function: describe(function.value) for function in self._live}
        await self._processes.open()
        self.described |= self._processes.described
        return self

    async def __aexit__(self, *_: object) -> None:
        self._threads.close()
        await self._processes.close()

    async def call(
        self,
        function: str,
        arguments: Mapping[str, Any],
        *,
        timeout: float,
        turns: str | None = None,
        kept: KeptWorker | None = None,
        charges: CallCharges,
    ) -> Answer:
        """Calls one of the pool's functions. Its exception, hang or crash raises `CallError`."""
        paths = {name: str(value) for name, value in arguments.items() if isinstance(value, Path)}
        given: dict[str, Any] = {"arguments": {**arguments, **paths}, "paths": paths, "turns": turns}
        given["earlier"] = kept and {
            "history": kept.history,
            "state": None if kept.process or kept.thread else kept.state,
        }
        order = {"op": "call", "function": function, **given}
        place = kept or KeptWorker()
        try:
            if isinstance(function, LiveFunction):
                place.thread = place.thread or CallThread()
            else:
                place.process = place.process or await self._processes.take()
            began = time.time_ns()
            reply = await self._order(place, order, timeout, charges)
        finally:
            if kept is None:
                self.release(place)
        place.state = reply.get("state")
        answer, changed = Answer.from_json(reply.get("answer", {})), self._processes.changed(reply, began)
        if changed:
            raise FileChanged(f"{changed} changed during the call", partial=answer)
        if "error" in reply:
            raise CallError(reply["error"], reply["detail"], answer)
        return answer

    def release(self, kept: KeptWorker) -> None:
        if kept.process:
            self._processes.put_back(kept.process)
        if kept.thread:
            kept.thread.close()

    async def _order(
        self, place: KeptWorker, order: dict[str, Any], timeout: float, charges: CallCharges
    ) -> dict[str, Any]:
        hear = partial(self._processes.hear, charges)
        if self._setting.purse.stopped.is_set():
            raise RunStopped
        if place.thread:
            return await self._threads.call(order, timeout, charges.serve, hear, place.thread)
        assert place.process
        try:
            return await place.process.order(order, timeout, charges.serve, hear)
        except BaseException:
            worker, place.process = place.process, None
            await self._processes.discard(worker)
            raise

    async def paid_call(self, function: str, arguments: Mapping[str, Any], *, timeout: float) -> Answer:
        """Like `call`, for a caller with no more to do about money than to have it counted."""
        charges = CallCharges(self._setting)
        answer, failure = await charges.of(self.call(function, arguments, timeout=timeout, charges=charges))
        if failure:
            raise failure
        return answer
