"""How many processes of the user's code this machine has room for."""

import asyncio
import contextlib
import os
import re
import sys
from pathlib import Path

import psutil

from eval_pipeline.models.server_limits import FIRST_LIMIT

_CGROUP_FILES = (("memory.max", "memory.stat"), ("memory/memory.limit_in_bytes", "memory/memory.stat"))
_SECONDS_BETWEEN_LOOKS = 0.05
_BYTES_A_FIRST_CALL = 1 << 30


class MemoryLimit:
    """Keeps the calls within half of the memory that was free at the start.

    A call may take its memory late, so each is counted at the most that the first ones took on average.
    """

    def __init__(self, wanted_at_first: int) -> None:
        self._at_start = free_memory()
        self.most_at_first = max(FIRST_LIMIT, min(wanted_at_first, self._at_start // _BYTES_A_FIRST_CALL))
        """How many calls may run before it is known what one needs."""
        self._used = self._first_used = self._first_calls = 0
        self._is_measuring = True
        self._look()

    def limit(self, running: int) -> int:
        self._is_measuring &= running <= self.most_at_first
        if self._is_measuring:
            self._first_calls = max(self._first_calls, running)
        allowed = self._at_start // 2
        if self._used > allowed:
            return running
        return allowed * max(1, self._first_calls) // max(1, self._first_used)

    def _look(self) -> None:
        """Goes on until the event loop ends."""
        self._used = self._at_start - free_memory()
        if self._is_measuring:
            self._first_used = max(self._first_used, self._used)
        asyncio.get_running_loop().call_later(_SECONDS_BETWEEN_LOOKS, self._look)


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


def most_for_open_files(files_a_call: int) -> int:
    """A process may open as few as 256 files, which is macOS's default."""
    allowed = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return sys.maxsize if allowed < 0 else (allowed - 64) // files_a_call
