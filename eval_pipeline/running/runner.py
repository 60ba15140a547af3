"""Does paid work concurrently, so that each piece is claimed first and stored as it arrives."""

import asyncio
import contextlib
import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import sqlalchemy as sa

from eval_pipeline.models.concurrency import FEW, Concurrency, ConcurrencySetting
from eval_pipeline.models.server_limits import FIRST_LIMIT
from eval_pipeline.records.problems import CallAgain, CapReached, Fatal, NoAnswer, RunStopped
from eval_pipeline.records.run import Halt, Stopped
from eval_pipeline.records.values import counted
from eval_pipeline.running.budget import Cap, LeaseBudget
from eval_pipeline.runtime.secrets import redact_error
from eval_pipeline.store.database import Store
from eval_pipeline.store.leases import Lease, add_lease, neighbours, save_lease

ERRORS_IN_A_ROW = 20
_QUIET_SECONDS = 5
_REQUESTS_A_CALL = 10
"""Assumed until a call has finished."""


@dataclass(frozen=True, slots=True)
class Done:
    """A finished piece of work, as a row to store."""

    table: sa.Table
    row: dict[str, Any]
    error: str | None = None


Doer = Callable[[str], Awaitable[Done]]


class Work(Protocol):
    """Pieces of work, each named by a key that is the same in every process."""

    keys: Sequence[str]
    stops_on_errors: bool

    def open(self, runner: "Runner") -> AbstractAsyncContextManager[Doer]: ...

    def stored_since(self, connection: sa.Connection) -> Iterable[str]:
        """The keys stored since the work was planned, or since this was last called."""


@dataclass
class Progress:
    total: int
    done: int = 0
    errored: int = 0
    in_flight: int = 0
    called_again: int = 0
    usd: float = 0.0
    stopping: Stopped | None = None
    waiting_for: str | None = None
    """A sentence on what holds the work up: another process, the cap or a provider."""


class Runner:
    """Makes the calls of one lease.

    Results, claims and reservations that are ready together share one transaction.
    """

    def __init__(
        self,
        store: Store,
        lease: Lease,
        work: Work,
        concurrency: ConcurrencySetting,
        cap: Cap,
        first: Sequence[str] | None = None,
    ) -> None:
        """With `first` it does only those keys, and then rests with the work open until `go_on`."""
        self.store, self.lease, self.concurrency = store, lease, Concurrency(concurrency, self._wake_for_room)
        self._work = work
        self._awake = asyncio.Event()
        self.budget = LeaseBudget(lease, cap, self._awake.set)
        self._queue = deque(work.keys if first is None else first)
        self.progress = Progress(len(self._queue))
        self.rests = threading.Event()
        self._pending = set(work.keys)
        self._again: list[str] = []
        """The keys whose answers were void. They are called once more, a few at a time, after the others."""
        self._flying: dict[str, asyncio.Task[None]] = {}
        self._outbox: dict[sa.Table, list[dict[str, Any]]] = defaultdict(list)
        self._finished = self._error_streak = 0
        self._crowded = self._is_resting = False
        self._do: Doer | None = None
        self._beats: dict[str, float] = {}

    async def run(self) -> None:
        """Returns when the work is done, or `lease.stopped` says why not."""
        with self.store.writing(self.lease.suite) as connection:
            add_lease(connection, self.lease)
        scheduler = asyncio.create_task(self._schedule())
        try:
            async with self._work.open(self) as self._do:
                self._awake.set()
                try:
                    await asyncio.shield(scheduler)
                finally:
                    await _cancel(*self._flying.values())
        except (CapReached, Fatal) as error:
            self._stop_for(error)
        finally:
            await _cancel(scheduler)
            self._close()

    def stop(self, why: Halt, message: str) -> None:
        """Sends nothing more, and waits for what is in flight. At the cap, begun calls may finish."""
        if why is not Halt.CAP:
            self.budget.stopped.set()
        if self.lease.stopped is None or why is Halt.INTERRUPTED:
            self.lease.stopped = self.progress.stopping = Stopped(why, redact_error(message))
        self._awake.set()

    def go_on(self, keys: Sequence[str]) -> None:
        """Ends a rest. With no keys, the rest of the work is left undone."""
        self._queue.extend(wanted := [key for key in keys if key in self._pending])
        self.progress.total += len(wanted)
        self._is_resting = self.concurrency.is_careful = False
        if not keys:
            self._pending.clear()
        self._awake.set()

    def add(self, table: sa.Table, *rows: dict[str, Any], is_urgent: bool = True) -> None:
        """Has the rows stored in the next transaction, which comes before any further money is granted."""
        if rows:
            self._outbox[table] += rows
        if rows and is_urgent:
            self._awake.set()

    async def _schedule(self) -> None:
        while self._flying or (self._pending and not self.lease.stopped) or self._do is None:
            # Waking unasked keeps the lease's heartbeat going, and notices what other processes have freed.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.05 if self._crowded else 1):
                    await self._awake.wait()
            self._awake.clear()
            if self._again and not (self._queue or self._flying):
                self._queue.extend(self._again)
                self.progress.called_again += len(self._again)
                self._again, self.concurrency.is_careful = [], True
            for key in self._commit():
                self._flying[key] = asyncio.create_task(self._attempt(key))
            self.progress.in_flight, self.progress.usd = len(self._flying), self.lease.usd
            if self._pending and not (
                self._queue or self._flying or self._again or self.lease.stopped or self._is_resting
            ):
                self._is_resting = True
                self.rests.set()

    def _commit(self) -> list[str]:
        """Stores what has finished, and claims work and money, in one transaction. Returns the claims."""
        with self.store.writing(self.lease.suite) as connection:
            for table, rows in self._outbox.items():
                connection.execute(table.insert(), rows)
            others = neighbours(connection, self.lease)
            alive = [other for other in others if other.alive]
            self._crowded = bool(alive)
            if (beats := {other.id: other.beat for other in others}) != self._beats or alive:
                self._beats = beats
                elsewhere = self._pending.intersection(self._work.stored_since(connection))
                self._pending -= elsewhere
                self.progress.done += len(elsewhere.intersection(self._queue))
            claimed = self._claim(alive) if self._do and self.lease.open and not self.lease.stopped else []
            self.lease.claims = [*self._flying, *claimed]
            self.lease.waiting = bool(self._pending and self._queue) and not self.lease.stopped
            granted = self.budget.decide(others, alive)
            save_lease(connection, self.lease)
        held_up = (self.lease.waiting and not self.lease.claims) or self.budget.is_waiting
        silent = (
            other
            for other in alive
            if held_up and (other.claims or other.held) and time.time() - other.beat > _QUIET_SECONDS
        )
        self.progress.waiting_for = (
            next(map(_waiting_for, silent), None) or self.budget.hint or self.concurrency.hint
        )
        self._outbox.clear()
        for future in granted:
            if not future.done():
                future.set_result(None)
        if granted and not self._finished:
            self._wake_for_room()
        return claimed

    def _claim(self, alive: list[Lease]) -> list[str]:
        taken = {key for other in alive for key in other.claims}
        self.concurrency.share_among(1 + sum(bool(other.claims) for other in alive))
        limit = self._limit()
        # Once `auto` has grown, the limit is this process's share already.
        if not (self.concurrency.is_auto and max(limit, len(taken)) > FEW):
            limit = min(math.ceil(limit / (1 + sum(other.waiting for other in alive))), limit - len(taken))
        room = limit - len(self._flying)
        claimed: list[str] = []
        passed_over: list[str] = []
        while len(claimed) < room and self._queue:
            if (key := self._queue.popleft()) in self._pending:
                (passed_over if key in taken else claimed).append(key)
        self._queue.extend(passed_over)
        self._pending.difference_update(claimed)
        self.concurrency.calls_started(len(claimed), len(self._flying) + len(claimed))
        self.concurrency.is_ending = not self._pending
        return claimed

    def _limit(self) -> int:
        """`auto` begins no more calls than the money can finish, or the cap would leave all half done."""
        limit = self.concurrency.limit(len(self._flying), self._finished)
        if not self.concurrency.is_auto:
            return limit
        if self._finished:
            usd_a_call = self.lease.usd / self._finished
        elif self.lease.held and self._flying:
            usd_a_call = _REQUESTS_A_CALL * self.lease.held / len(self._flying)
        else:
            return min(limit, FIRST_LIMIT)
        return min(limit, max(FEW, int(self.budget.left / usd_a_call))) if usd_a_call else limit

    def _wake_for_room(self) -> None:
        if self._queue:
            self._awake.set()

    async def _attempt(self, key: str) -> None:
        assert self._do
        try:
            done = await self._do(key)
        except CallAgain:
            self._pending.add(key)
            self._again.append(key)
        except NoAnswer:
            self.progress.done += 1
        except (CapReached, Fatal) as error:
            self._stop_for(error)
        except Exception as error:
            self.stop(Halt.FATAL, f"eval-pipeline itself failed: {type(error).__name__}: {error}")
        else:
            self._finish(done)
        finally:
            del self._flying[key]
            self._awake.set()

    def _finish(self, done: Done) -> None:
        self.add(done.table, done.row)
        self._finished += 1
        self.progress.done += 1
        self.progress.errored += done.error is not None
        self._error_streak = 0 if done.error is None else self._error_streak + 1
        if self._error_streak >= ERRORS_IN_A_ROW and self._work.stops_on_errors and self._pending:
            advice = "Mend the cause, and run again to go on."
            self.stop(Halt.ERRORS, f"Stopped after {ERRORS_IN_A_ROW} errors in a row: {done.error}. {advice}")

    def _stop_for(self, error: CapReached | Fatal) -> None:
        if not isinstance(error, RunStopped):
            self.stop(Halt.CAP if isinstance(error, CapReached) else Halt.FATAL, str(error))

    def _close(self) -> None:
        self.lease.open = False
        self.budget.close()
        self._commit()


def _waiting_for(other: Lease) -> str:
    calls = counted(len(other.claims), "call")
    return (
        f"Waiting for {other.owner}, which has {calls} in flight for this suite and has gone quiet. "
        "If it is suspended, resume it with `fg`, or end it."
    )


async def _cancel(*tasks: asyncio.Task[None]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
