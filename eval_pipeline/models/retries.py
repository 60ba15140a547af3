"""The one retry layer. The SDKs' own retries are switched off."""

import asyncio
import contextlib
import random
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import TypeVar

from eval_pipeline.records.problems import CallError, Fatal, RunStopped
from eval_pipeline.records.result import Answer
from eval_pipeline.records.values import counted

TRIAL_SIZE = 24
CLEAN = 0.05
"""A share of refusals that is not worth slowing down for."""

T = TypeVar("T")

ATTEMPTS = 12
ATTEMPTS_WHILE_OTHERS_PASS = 60
"""A refusal says nothing about the call itself while the server takes others."""
ATTEMPTS_TO_FIND_SERVER = 7
FIRST_WAIT = 0.125
LONGEST_WAIT = 15.0
LONGEST_RETRY_AFTER = 900.0

on_fault: ContextVar[Callable[[str], None]] = ContextVar("on_fault", default=lambda _: None)
"""Is told why an attempt failed, long before its call gives up. It holds for the calls started afterwards."""


@dataclass
class Trial:
    """The first requests that were sent under one limit."""

    sent: int = 0
    ended: int = 0
    refused: int = 0
    load: int = 0
    """The requests in flight as each accepted one ended, summed."""


class Throttle:
    """Lets at most `limit` requests be in flight, and moves the limit by experiment.

    On refusals it halves the load. If that halves the refusals too, the limit stays and then creeps back up.
    If not, they have another cause: the limit is restored, and the next experiment waits twice as long.
    """

    def __init__(self, ceiling: int) -> None:
        self.ceiling = self.limit = ceiling
        self._in_flight = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._trial = Trial()
        self._share_before_drop: float | None = None
        self._limit_before_rise: int | None = None
        self._rest = 0
        self._next_rest = 2

    async def enter(self) -> Trial | None:
        """Waits for a place. The value goes back to `leave`."""
        while self._in_flight >= self.limit:
            turn = asyncio.get_running_loop().create_future()
            self._waiting.append(turn)
            try:
                await turn
            except asyncio.CancelledError:
                self._wake()
                raise
        self._in_flight += 1
        self._trial.sent += 1
        return self._trial if self._trial.sent <= TRIAL_SIZE else None

    def leave(self, trial: Trial | None, refused: bool) -> None:
        if trial is self._trial:
            trial.ended += 1
            trial.refused += refused
            trial.load += 0 if refused else self._in_flight
            # Refusals come back first, so the last few stragglers were accepted.
            if trial.ended >= TRIAL_SIZE - 2:
                self._trial = Trial()
                self._adjust(trial.refused / TRIAL_SIZE, trial.load // max(1, trial.ended - trial.refused))
        self._in_flight -= 1
        self._wake()

    def _adjust(self, share: float, load: int) -> None:
        before_drop, self._share_before_drop = self._share_before_drop, None
        before_rise, self._limit_before_rise = self._limit_before_rise, None
        if before_drop is not None and share > before_drop / 2:
            self.limit, self._rest = self.ceiling, self._next_rest
            self._next_rest = min(self._next_rest * 2, 32)
        elif before_rise is not None and share > CLEAN:
            self.limit, self._rest = before_rise, 6
        elif self._rest:
            self._rest -= 1
        elif share > CLEAN:
            self._share_before_drop = share
            self.limit = max(1, min(self.limit, load or self._in_flight) // 2)
        elif self.limit < self.ceiling:
            self._limit_before_rise = self.limit
            self.limit = min(self.ceiling, self.limit + max(1, self.limit // 3))

    def _wake(self) -> None:
        room = self.limit - self._in_flight
        while room > 0 and self._waiting:
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(None)
                room -= 1


class Transient(Exception):
    """A fault that may pass."""

    def __init__(
        self,
        cause: str,
        detail: str | None = None,
        *,
        retry_after: float | None = None,
        refused: bool = False,
        maybe_billed: bool = False,
        unreachable: bool = False,
        attempts: int | None = None,
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.detail = detail
        self.retry_after = retry_after
        self.refused = refused
        """The server is shedding load."""
        self.maybe_billed = maybe_billed
        self.unreachable = unreachable
        """No connection was made."""
        self.attempts = attempts
        """How many it is worth, if fewer than usual."""
        self.partial: Answer | None = None
        """The usage that came with it."""

    @property
    def in_full(self) -> str:
        """The cause, with the detail if that adds to it."""
        return f"{self.cause}: {self.detail}" if self.detail and self.detail not in self.cause else self.cause


class Retrier:
    """Makes the attempts of all calls to one server."""

    def __init__(
        self, server: str, concurrency: int, stopped: asyncio.Event, attempts: int = ATTEMPTS
    ) -> None:
        self._attempts = attempts
        self.throttle = Throttle(concurrency)
        self._server = server
        self._passed = 0
        self._found = False
        self._fatal: Fatal | None = None
        self._stopped = stopped

    async def run(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Calls `attempt` until it raises no `Transient`. After a `Fatal` or a stop, nothing more is sent."""
        passed_before, failures = self._passed, 0
        try:
            while True:
                try:
                    return await self._once(attempt)
                except Transient as fault:
                    failures += 1
                    on_fault.get()(fault.in_full)
                    self._give_up_if_due(fault, failures, self._passed > passed_before)
                    wait = _wait(failures, fault.retry_after)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._stopped.wait(), wait)
        except Fatal as fatal:
            self._fatal = fatal
            self._stopped.set()
            raise

    async def _once(self, attempt: Callable[[], Awaitable[T]]) -> T:
        trial, refused = await self.throttle.enter(), False
        try:
            if self._stopped.is_set():
                raise Fatal(*self._fatal.args) if self._fatal else RunStopped()
            value = await attempt()
        except Transient as fault:
            refused = fault.refused
            self._found |= not fault.unreachable
            raise
        finally:
            self.throttle.leave(trial, refused)
        self._passed += 1
        self._found = True
        return value

    def _give_up_if_due(self, fault: Transient, failures: int, others_passed: bool) -> None:
        if fault.unreachable and failures >= (ATTEMPTS if self._found else ATTEMPTS_TO_FIND_SERVER):
            raise Fatal(
                f"Cannot connect to {self._server} ({fault.detail}). "
                "Check the address, the network and that the server is up, then run again."
            )
        if (fault.retry_after or 0) > LONGEST_RETRY_AFTER:
            minutes = (fault.retry_after or 0) / 60
            raise Fatal(f"{self._server} asks for a wait of {minutes:,.0f} minutes. Run again after that.")
        allowed = ATTEMPTS_WHILE_OTHERS_PASS if fault.refused and others_passed else self._attempts
        allowed = fault.attempts or allowed
        if failures >= allowed and not fault.unreachable:
            raise CallError(
                fault.cause, f"Gave up after {counted(failures, 'attempt')}. {fault.detail or ''}".strip()
            )


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a response asks to wait, in any of the three forms in use."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def _wait(failures: int, asked: float | None) -> float:
    backoff = min(LONGEST_WAIT, FIRST_WAIT * 2.0 ** (failures - 1)) * random.uniform(0.5, 1)
    return backoff if asked is None else asked + backoff / 10
