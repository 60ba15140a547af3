"""How many calls may be in flight: the user's number, or what the servers and this machine allow.

A number is lowered only for a while, by refusals (status 429, 503 or 529). Under `auto`, each host and model
starts at 32 requests at once, or at 8 if the model has no listed price. The user's code starts at 8 calls,
and has at most 16 until one has finished. It gets more while they wait on a model, so that about `FEW` do
other work at a time.
"""

import asyncio
import math
import statistics
import time
from collections import deque
from collections.abc import Callable
from typing import Literal

from eval_pipeline.models.machine_limits import MemoryLimit, most_for_open_files
from eval_pipeline.models.server_limits import FIRST_LIMIT
from eval_pipeline.models.throttle import Throttle

ConcurrencySetting = int | Literal["auto"]

FEW = 4
"""Under `auto`, the calls that may be doing anything other than wait for a model."""
MOST = 256
WITH_A_SERVICE = 16
"""The most calls of code that waits for a model, and has been seen to call a service too."""
_FILES_A_PROGRAM = 6
_LEAST_GAP = 1e-4
_FIRST_PAUSE = 0.5
"""While the first calls all wait for a slow model, `FEW` more join them after each pause of this length."""
_MOST_BUSY = 0.6
"""The share of the time for which the cores may be taken before calls often wait for one."""
_RECENT_CALLS, _MANY_GIVE_UP = 32, 3


class Concurrency:
    """The limit of one runner, with a throttle for each model that its calls ask."""

    def __init__(self, setting: ConcurrencySetting, on_room: Callable[[], None] = lambda: None) -> None:
        """`on_room` is called when `limit` may have risen."""
        self.is_auto = setting == "auto"
        self.ceiling = min(MOST, max(FEW, most_for_open_files(2))) if setting == "auto" else setting
        """What `limit` never passes."""
        self.is_careful = False
        """While set, few calls run, and the user's code gets each refusal at once, as under a number."""
        self.is_ending = False
        """Whether every call has begun, so that an idle worker is no longer needed."""
        self._in_flight = 0
        self._on_room = on_room
        self._throttles: dict[tuple[str, str | None], Throttle] = {}
        self._memory: MemoryLimit | None = None
        self._spare, self._sharers = FEW, 1
        self._gaps: deque[float] = deque(maxlen=_RECENT_CALLS)
        self._gap, self._paced_until = _LEAST_GAP, -math.inf
        """The seconds between two starts at which `FEW` calls are doing work of their own.

        Calls that start together would get their replies together, and then queue for a core or a service.
        """
        self._pause_ends = math.inf
        self._gave_up: deque[bool] = deque(maxlen=_RECENT_CALLS)

    @property
    def steers_users_code(self) -> bool:
        return self.is_auto and not self.is_careful

    @property
    def hint(self) -> str | None:
        refusing = (host for (host, _), throttle in self._throttles.items() if throttle.is_shut_out)
        return next((f"Waiting for {host}, which refuses every request for now." for host in refusing), None)

    def throttle(self, host: str, model: str | None, is_hosted: bool) -> Throttle:
        if (host, model) not in self._throttles:
            self._throttles[host, model] = Throttle(self.ceiling, self.is_auto, is_hosted)
            self.share_among(self._sharers)
            self._on_room()
        return self._throttles[host, model]

    def share_among(self, processes: int) -> None:
        self._sharers = processes
        for throttle in self._throttles.values():
            throttle.sharers = processes

    def runs_users_code(self) -> None:
        """From now on the limit rises only by the calls that wait for a model, and while memory lasts."""
        self.keep_to(most_for_open_files(_FILES_A_PROGRAM))
        if self.is_auto:
            self._memory = self._memory or MemoryLimit(wanted_at_first=WITH_A_SERVICE)

    def calls_nothing(self) -> None:
        """The answers were recorded elsewhere, and are only stored."""
        self._spare = MOST

    def keep_to(self, most: int) -> None:
        """Lowers the ceiling of `auto`. A number stays that number."""
        if self.is_auto:
            self.ceiling = min(self.ceiling, max(FEW, most))

    def request_sent(self) -> None:
        if self._memory:
            self._on_room()
            if not self._gaps:
                self._pause_ends = time.monotonic() + _FIRST_PAUSE
                asyncio.get_running_loop().call_later(_FIRST_PAUSE, self._on_room)

    @property
    def is_crowded(self) -> bool:
        return self._in_flight > FEW

    def calls_started(self, calls: int, in_flight: int) -> None:
        """`in_flight` includes them."""
        self._in_flight = in_flight
        if calls and self._memory:
            self._paced_until = self._paced_from() + calls * self._gap
            asyncio.get_running_loop().call_later(
                self._paced_until + self._gap - time.monotonic(), self._on_room
            )

    def call_ended(self, own_seconds: float | None, busy_seconds: float, gave_up: bool) -> None:
        """`own_seconds` is what it took besides its requests, and `busy_seconds` what it took of the cores.

        Calls that often give up lower the ceiling.
        """
        self._gave_up.append(gave_up)
        if gave_up and sum(self._gave_up) >= _MANY_GIVE_UP:
            self._gave_up.clear()
            self.keep_to(self._in_flight // 2)
        if own_seconds is not None:
            self._gaps.append(max(own_seconds / FEW, busy_seconds / _MOST_BUSY))
            self._gap = max(_LEAST_GAP, statistics.fmean(self._gaps))

    def _paced_from(self) -> float:
        return max(self._paced_until, time.monotonic() - FEW * self._gap)

    def limit(self, in_flight: int, finished: int) -> int:
        """Returns how many calls may be in flight, now that so many are, and so many have finished."""
        throttles = self._throttles.values()
        if not self.is_auto:
            return self.ceiling
        if self._memory is None:
            return min(self.ceiling, self._spare + sum(throttle.limit for throttle in throttles))
        # A request that waited for a place would use up the user's own time-outs.
        spare = min([FEW, *(throttle.limit - throttle.places for throttle in throttles)])
        waiting_for_a_model = sum(throttle.calls_in_flight for throttle in throttles)
        paced = in_flight + round((time.monotonic() - self._paced_from()) / self._gap)
        # What a call needs of the machine is known only once one has finished.
        if not finished:
            paced = self._memory.most_at_first if time.monotonic() >= self._pause_ends else FIRST_LIMIT
        wanted = FEW if self.is_careful else max(FEW, min(waiting_for_a_model + spare, paced))
        return min(wanted, self.most_workers(in_flight))

    def most_workers(self, running: int) -> int:
        """Returns how many processes the user's code may have, now that it has so many."""
        if not self._memory:
            return self.ceiling
        return min(self.ceiling, max(FEW, self._memory.limit(running)))
