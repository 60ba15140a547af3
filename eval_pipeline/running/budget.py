"""A lease's money, under the run's cap."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from eval_pipeline.records.problems import CapReached, RunStopped
from eval_pipeline.records.result import Usage
from eval_pipeline.records.run import Purpose, Spending
from eval_pipeline.store.leases import Lease, by_purpose

_ROUNDING = 1e-9
_PATIENCE_SECONDS = 900
_FEW_AT_ONCE = 32


@dataclass(frozen=True)
class Cap:
    usd: float
    explicit: bool
    """The user set it, so a call that it cannot be held to is refused."""


class LeaseBudget:
    """Reservations wait here until the runner's next transaction decides them."""

    def __init__(self, lease: Lease, cap: Cap, wake: Callable[[], None]) -> None:
        self._lease, self._cap, self._wake = lease, cap, wake
        self._asked: deque[tuple[float, bool, asyncio.Future[None]]] = deque()
        self.stopped, self.is_explicit = asyncio.Event(), cap.explicit
        self._holds = self.times_short = 0
        self._elsewhere = 0.0
        self._last_movement = time.monotonic()

    @property
    def is_waiting(self) -> bool:
        return bool(self._asked)

    @property
    def left(self) -> float:
        """What the run may still spend, with what is held counted in."""
        return self._cap.usd - self._elsewhere - self._lease.against_cap + self._lease.held

    @property
    def hint(self) -> str | None:
        """Says so while requests wait only because each reserves a large share of the cap."""
        if (
            not self._asked
            or self._asked[0][0] < self._cap.usd / _FEW_AT_ONCE
            or self.left < self._cap.usd * 0.9
        ):
            return None
        return (
            f"Few requests fit under the cap of ${self._cap.usd:g} at once, since each reserves the most "
            "that it could cost. To go faster, limit their replies, as with max_tokens, or raise --max-cost."
        )

    async def reserve(self, usd: float, for_user: bool = False) -> None:
        if self.stopped.is_set():
            raise RunStopped
        if usd:
            self._asked.append((usd, for_user, granted := asyncio.get_running_loop().create_future()))
            self._wake()
            try:
                await granted
            except asyncio.CancelledError:
                # The money may have been granted in the same turn of the loop.
                if not (granted.cancelled() or granted.exception()):
                    self.settle(usd, None, for_user=for_user)
                raise
        elif self._elsewhere + self._lease.against_cap > self._cap.usd + _ROUNDING:
            raise self._reached(0.0)

    def settle(
        self, reserved: float, usage: Usage | None, at_most: float | None = None, for_user: bool = False
    ) -> None:
        spent = self._spent(for_user)
        spent.unconfirmed_usd += at_most or 0.0
        if usage:
            spent.add(usage)
            spent.bounded_calls += usage.usd is None and at_most is not None
        if reserved:
            self._holds -= 1
            if for_user:
                self._lease.held_for_user = max(0.0, round(self._lease.held_for_user - reserved, 12))
            self._lease.held = self._lease.held - reserved if self._holds else 0.0
            self._last_movement = time.monotonic()
            if self._asked:
                self._wake()

    def close(self) -> None:
        """What is still held may have been billed."""
        for part in by_purpose([self._lease]):
            self._spent(part.purpose is Purpose.USER).unconfirmed_usd += part.held
        self._lease.held = self._lease.held_for_user = 0.0

    def decide(self, others: Sequence[Lease], alive: Sequence[Lease]) -> list[asyncio.Future[None]]:
        """Holds what fits, in order. The futures are to be resolved once the holds are committed."""
        run = self._lease.run
        self._elsewhere = sum(other.against_cap for other in others if other.run == run)
        granted = []
        while self._asked:
            usd, for_user, future = self._asked[0]
            total = self._elsewhere + self._lease.against_cap + usd
            in_flight = self._lease.held + sum(other.held for other in alive if other.run == run)
            patient = time.monotonic() - self._last_movement < _PATIENCE_SECONDS
            if future.done():
                pass
            elif self.stopped.is_set():
                future.set_exception(RunStopped())
            elif total <= self._cap.usd + _ROUNDING:
                self._holds += 1
                self._lease.held += usd
                self._lease.held_for_user += usd * for_user
                self._last_movement = time.monotonic()
                granted.append(future)
            elif total - in_flight <= self._cap.usd + _ROUNDING and patient:
                self.times_short += 1
                break
            else:
                future.set_exception(self._reached(usd))
            self._asked.popleft()
        return granted

    def _spent(self, for_user: bool) -> Spending:
        return self._lease.spent_on_user if for_user else self._lease.spent

    def _reached(self, usd: float) -> CapReached:
        next_call = f" (the next call could cost ${usd:.4f})" if usd else ""
        return CapReached(
            f"The cap of ${self._cap.usd:g} is reached{next_call}. "
            "Raise --max-cost or run.max_cost, and run again to go on."
        )


class UserBudget:
    """The same money, for a simulated user, whose spending is counted apart."""

    def __init__(self, budget: LeaseBudget) -> None:
        self._budget, self.stopped, self.is_explicit = budget, budget.stopped, budget.is_explicit

    @property
    def times_short(self) -> int:
        return self._budget.times_short

    async def reserve(self, usd: float) -> None:
        await self._budget.reserve(usd, for_user=True)

    def settle(self, reserved: float, usage: Usage | None, at_most: float | None = None) -> None:
        self._budget.settle(reserved, usage, at_most, for_user=True)
