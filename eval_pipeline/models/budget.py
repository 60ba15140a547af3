"""How a model call pays."""

import asyncio
from typing import Protocol

from eval_pipeline.records.result import Usage


class RunBudget(Protocol):
    """A run's money for one purpose. Each `reserve` is followed by one `settle`."""

    stopped: asyncio.Event
    """Once it is set, nothing more may be sent, and `reserve` raises `RunStopped`."""
    is_explicit: bool
    """Whether the user set the cap, so that a call that it cannot be held to must be refused."""

    @property
    def times_short(self) -> int:
        """Grows whenever a reservation has to wait for others to be settled."""

    async def reserve(self, usd: float) -> None:
        """Holds a call's worst case. Waits for room, or raises `CapReached`."""

    def settle(self, reserved: float, usage: Usage | None, at_most: float | None = None) -> None:
        """Frees the hold, and records the usage if there is any.

        `at_most` is for a call whose cost is unknown, since its usage is lost or has no price. That much
        stays counted against the cap.
        """
