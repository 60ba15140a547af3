"""The one retry layer. The SDKs' own retries are switched off."""

import asyncio
import contextlib
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from email.utils import parsedate_to_datetime
from typing import TypeVar

from eval_pipeline.records.problems import CallError, Fatal, RunStopped
from eval_pipeline.records.result import Answer
from eval_pipeline.records.values import counted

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

    def __init__(self, server: str, stopped: asyncio.Event, attempts: int = ATTEMPTS) -> None:
        self._attempts = attempts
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
                    wait = backoff(failures, fault.retry_after)
                await pause(wait, self._stopped)
        except Fatal as fatal:
            self._fatal = fatal
            self._stopped.set()
            raise

    async def _once(self, attempt: Callable[[], Awaitable[T]]) -> T:
        try:
            if self._stopped.is_set():
                raise Fatal(*self._fatal.args) if self._fatal else RunStopped()
            value = await attempt()
        except Transient as fault:
            self._found |= not fault.unreachable
            raise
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


def backoff(failures: int, asked: float | None) -> float:
    """Returns the seconds to wait after so many failures. `asked` is what the server has asked for."""
    own = min(LONGEST_WAIT, FIRST_WAIT * 2.0 ** (failures - 1)) * random.uniform(0.5, 1)
    return own if asked is None else min(asked, LONGEST_RETRY_AFTER) + own / 10


async def pause(seconds: float, stopped: asyncio.Event) -> None:
    """Sleeps, unless the run is stopped."""
    if seconds > 0:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(stopped.wait(), seconds)
