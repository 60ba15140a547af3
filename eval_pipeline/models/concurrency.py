"""How many calls may be in flight: the user's number, or what the servers and this machine allow."""

import contextlib
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import psutil

from eval_pipeline.models.throttle import Throttle

ConcurrencySetting = int | Literal["auto"]

FEW = 4
"""Under `auto`, the calls that may be doing anything other than wait for a model."""
MOST = 256
WITH_A_SERVICE = 16
"""The most calls of code that waits for a model, and has been seen to call a service too."""
_FILES_A_PROGRAM = 6
_CGROUP_FILES = (("memory.max", "memory.stat"), ("memory/memory.limit_in_bytes", "memory/memory.stat"))


class Concurrency:
    """The limit of one runner, with a throttle for each model that its calls ask."""

    def __init__(self, setting: ConcurrencySetting, on_room: Callable[[], None] = lambda: None) -> None:
        """`on_room` is called when `limit` may have risen."""
        self.is_auto = setting == "auto"
        self.ceiling = _most_for_open_files(2) if setting == "auto" else setting
        """What `limit` never passes."""
        self._on_room = on_room
        self._throttles: dict[tuple[str, str | None], Throttle] = {}
        self._memory: _MemoryLimit | None = None
        self._spare = FEW

    def throttle(self, host: str, model: str | None) -> Throttle:
        if (host, model) not in self._throttles:
            self._throttles[host, model] = Throttle(self.ceiling, self.is_auto)
            self._on_room()
        return self._throttles[host, model]

    def runs_users_code(self) -> None:
        """From now on the limit rises only by the calls that wait for a model, and while memory lasts."""
        self.keep_to(_most_for_open_files(_FILES_A_PROGRAM))
        self._memory = self._memory or _MemoryLimit()

    def calls_nothing(self) -> None:
        """The answers were recorded elsewhere, and are only stored."""
        self._spare = MOST

    def keep_to(self, most: int) -> None:
        """Lowers the ceiling of `auto`. A number stays that number."""
        if self.is_auto:
            self.ceiling = min(self.ceiling, most)

    def request_sent(self) -> None:
        if self.is_auto and self._memory:
            self._on_room()

    def limit(self, in_flight: int) -> int:
        """Returns how many calls may be in flight, now that so many are."""
        throttles = self._throttles.values()
        if not self.is_auto:
            return self.ceiling
        if self._memory is None:
            return min(self.ceiling, self._spare + sum(throttle.limit for throttle in throttles))
        waiting_for_a_model = sum(throttle.calls_in_flight for throttle in throttles)
        return min(self.most_workers(in_flight), FEW + waiting_for_a_model)

    def most_workers(self, running: int) -> int:
        """Returns how many processes the user's code may have, now that it has so many."""
        return (
            min(self.ceiling, self._memory.limit(running)) if self.is_auto and self._memory else self.ceiling
        )


class _MemoryLimit:
    """Allows no further calls while half of the memory that was free at the start is in use."""

    def __init__(self) -> None:
        self._reserve = free_memory() / 2
        self._limit, self._checked_at = MOST, time.monotonic()

    def limit(self, in_flight: int) -> int:
        if in_flight >= FEW and time.monotonic() - self._checked_at > 0.05:
            is_short, self._checked_at = free_memory() < self._reserve, time.monotonic()
            if not is_short or self._limit == MOST:
                self._limit = in_flight if is_short else MOST
        return self._limit


def free_memory() -> int:
    """Returns the bytes that further processes may take. psutil alone does not know a container's limit."""
    free: int = psutil.virtual_memory().available
    for names in _CGROUP_FILES:
        with contextlib.suppress(OSError, ValueError, IndexError):
            most, usage = (Path("/sys/fs/cgroup", name).read_text(encoding="ascii") for name in names)
            free = min(
                free, int(most) - int(re.findall(r"^(?:anon|total_rss) (\d+)", usage, re.MULTILINE)[0])
            )
    return free


def _most_for_open_files(files_a_call: int) -> int:
    """A process may open as few as 256 files, which is macOS's default."""
    allowed = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return MOST if allowed < 0 else max(FEW, min(MOST, (allowed - 64) // files_a_call))
