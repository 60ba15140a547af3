"""Holds requests back to what one server takes at once."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Mapping

from eval_pipeline.models import retries
from eval_pipeline.models.server_limits import FIRST_LIMIT, LatencyLimit, RefusalLimit, Sent, requests_left
from eval_pipeline.records.result import Usage

_QUIET_SECONDS = 10
_REFILL_SECONDS = 90
"""Rate limits count by the minute, so a refusal that comes later than this has another cause."""


class Throttle:
    """Lets at most `limit` requests have a place. Unless it `is_auto`, only refusals lower the ceiling."""

    def __init__(self, ceiling: int, is_auto: bool = False, is_hosted: bool = False) -> None:
        self.refusals = RefusalLimit(ceiling)
        self.latency = LatencyLimit(ceiling, is_hosted) if is_auto else None
        self.stated = ceiling
        self.sharers = 1
        """The processes that work on the suite. Each is taken to send as much as this one."""
        self.places = self.in_flight = self.sent = 0
        self.calls_in_flight = 0
        """Like `in_flight`, but a call that sends several requests at once counts once."""
        self.paused_until = self.answered_at = -math.inf
        self._waiting: deque[asyncio.Future[None]] = deque()

    @property
    def limit(self) -> int:
        if self.latency is None:
            return self.refusals.value
        return min(self.refusals.value, math.ceil(self.latency.value / self.sharers), self.stated)

    @property
    def is_shut_out(self) -> bool:
        """Whether the server has only refused for a while."""
        is_quiet = not self.in_flight and time.monotonic() - self.answered_at > _QUIET_SECONDS
        return self.refusals.is_lowered and is_quiet

    async def enter(self, stopped: asyncio.Event) -> "Permit":
        """Waits for a place."""
        while self.places >= self.limit:
            self._waiting.append(turn := asyncio.get_running_loop().create_future())
            try:
                await turn
            except asyncio.CancelledError:
                self.wake()
                raise
        place = Permit(self, has_waited=True)
        try:
            await retries.pause(self.paused_until - time.monotonic(), stopped)
        except asyncio.CancelledError:
            place.failed()
            raise
        return place

    def wake(self) -> None:
        room = self.limit - self.places
        while room > 0 and self._waiting:
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(None)
                room -= 1


class Permit:
    """One request's place, which it gives up with `answered`, `refused` or `failed`."""

    def __init__(self, throttle: Throttle, has_waited: bool = False) -> None:
        self._throttle, self._has_waited = throttle, has_waited
        self._sent: Sent | None = None
        self._is_held, self._number = True, 0
        throttle.places += 1

    def send(self, patience: float = math.inf) -> None:
        """Notes that the request leaves now, and after how many seconds its sender gives up."""
        throttle = self._throttle
        throttle.in_flight += 1
        throttle.sent = self._number = throttle.sent + 1
        throttle.calls_in_flight += self._has_waited
        self._sent = Sent(throttle.in_flight * throttle.sharers, time.monotonic(), patience)
        throttle.refusals.sent(self._sent)
        if throttle.latency:
            throttle.latency.sent(self._sent)

    @property
    def is_under_our_load(self) -> bool:
        """Whether a refusal of the request may be due to our others, in flight or just before."""
        throttle = self._throttle
        was_used_up = throttle.refusals.is_lowered or throttle.stated < FIRST_LIMIT
        return throttle.in_flight > 1 or (
            was_used_up and time.monotonic() - throttle.answered_at < _REFILL_SECONDS
        )

    def answered(self, seconds: float, headers: Mapping[str, str], usage: Usage) -> bool:
        """Returns whether the request has waited in the server's queue."""
        throttle, was_queued = self._throttle, False
        if self._sent and self._is_held:
            self._sent.seconds, throttle.answered_at = seconds, time.monotonic()
            throttle.refusals.answered()
            if (left := requests_left(headers, usage)) is not None:
                # The headers were written before the later requests came.
                throttle.stated = max(1, throttle.in_flight - 1 + left - (throttle.sent - self._number))
            was_queued = bool(
                throttle.latency and throttle.latency.answered(self._sent, throttle.answered_at)
            )
        self._leave()
        return was_queued

    def refused(self, retry_after: float | None) -> None:
        throttle = self._throttle
        if self._sent and self._is_held:
            self._sent.was_refused = True
            # With nothing in flight the limit can go no lower, so each waiting request would be refused.
            if throttle.refusals.refused(throttle.in_flight - 1) and throttle.in_flight == 1:
                throttle.paused_until = time.monotonic() + retries.backoff(1, retry_after)
        self.failed()

    def failed(self) -> None:
        """Does nothing if the place has been given up."""
        if self._sent and self._is_held:
            self._sent.failed_at = time.monotonic()
        self._leave()

    def _leave(self) -> None:
        if not self._is_held:
            return
        self._is_held, throttle = False, self._throttle
        throttle.places -= 1
        if self._sent:
            throttle.in_flight -= 1
            throttle.calls_in_flight -= self._has_waited
        throttle.wake()
