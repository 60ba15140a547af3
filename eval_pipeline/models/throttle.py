"""Concurrency that drops only while that reduces refusals."""

import asyncio
from collections import deque
from dataclasses import dataclass

TRIAL_SIZE = 24
CLEAN = 0.05
"""A share of refusals that is not worth slowing down for."""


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
