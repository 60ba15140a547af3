"""Runs a runner on a thread of its own, while the calling thread shows progress and handles Ctrl-C."""

import asyncio
import contextlib
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from eval_pipeline.records.run import Halt, Stopped
from eval_pipeline.running.runner import Progress, Runner
from eval_pipeline.runtime import call_log

Watch = Callable[[Progress], None]


class Interrupted(KeyboardInterrupt):
    """The user stopped the run. Every result that had arrived is stored."""

    def __init__(self, at_once: bool) -> None:
        super().__init__("Interrupted. Finished results are kept; run again to go on.")
        self.at_once = at_once


def supervise(runner: Runner, watch: Watch, more: Callable[[], Sequence[str]] = list) -> Stopped | None:
    """Returns why the work stopped short, if it did. When the runner rests, `more` gives its next keys.

    A first Ctrl-C or SIGTERM waits for the calls in flight, and a second does not; both raise `Interrupted`.
    """
    loop = asyncio.new_event_loop()
    task = loop.create_task(runner.run())
    signals = 0

    def interrupt(*_: Any) -> None:
        nonlocal signals
        signals += 1
        loop.call_soon_threadsafe(runner.stop, Halt.INTERRUPTED, str(Interrupted(at_once=False)))
        if signals == 2:
            loop.call_soon_threadsafe(task.cancel)

    def work() -> None:
        call_log.this_thread.is_the_runners = True
        with contextlib.suppress(asyncio.CancelledError):
            loop.run_until_complete(task)
        loop.run_until_complete(loop.shutdown_asyncgens())

    with contextlib.closing(loop), _handling(interrupt), ThreadPoolExecutor(1, "runner") as thread:
        finished = thread.submit(work)
        finished.add_done_callback(lambda _: runner.rests.set())
        try:
            while not finished.done():
                if runner.rests.wait(0.2) and not finished.done():
                    runner.rests.clear()
                    loop.call_soon_threadsafe(runner.go_on, more())
                watch(runner.progress)
        except BaseException:
            interrupt()
            raise
    finished.result()
    watch(runner.progress)
    if signals:
        raise Interrupted(at_once=signals > 1)
    return runner.lease.stopped


@contextlib.contextmanager
def _handling(handler: Callable[..., None]) -> Iterator[None]:
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
