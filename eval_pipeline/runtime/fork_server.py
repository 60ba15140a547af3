"""A process that imports slow libraries once, and forks each further worker with them loaded.

It imports them as the first worker does, at the same time. The user's own code may open connections or make
ids as it is imported, so every worker imports that for itself.
"""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib
import json
import os
import re
import select
import socket
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from eval_pipeline.runtime.dependencies import imports
from eval_pipeline.runtime.garbage import collecting_seldom

# HTTP libraries, the providers' SDKs and agent frameworks: each is slow to import, and keeps no call's state.
_SHAREABLE = re.compile(
    r"(aiohttp|anyio|h11|httpcore2?|httpx2?|requests|pydantic|genai_prices|anthropic|openai|google\.genai"
    r"|agents|dspy|instructor|lang(chain\w*|graph|smith)|litellm|llama_index|pydantic_(ai|graph)|smolagents)\."
)

_SAMPLE_REPLY = {"content": [{"type": "text", "text": ""}], "usage": {"input_tokens": 1, "output_tokens": 1}}


class ImportTeller:
    """An import hook of the first worker. It finds no module, and only tells of the shareable ones."""

    def __init__(self, tell: Callable[[dict[str, Any]], None]) -> None:
        self._tell, self._environment = tell, dict(os.environb)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        # The user's own package may have a framework's name.
        is_shareable = _SHAREABLE.match(name) and all("-packages" in folder for folder in path or [""])
        if is_shareable and not _follows_from_another(sys._getframe(1)):
            earlier, self._environment = self._environment, dict(os.environb)
            changed = dict.fromkeys(earlier.keys() - self._environment.keys())
            changed.update(self._environment.items() - earlier.items())
            variables = {
                os.fsdecode(key): value if value is None else os.fsdecode(value)
                for key, value in changed.items()
            }
            self._tell({"op": "imported", "module": name, "variables": variables})


def _follows_from_another(frame: Any) -> bool:
    """Whether the import in this frame is a line of a shareable module, as thousands are."""
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("importlib"):
        frame = frame.f_back
    return frame.f_code.co_name == "<module>" and bool(_SHAREABLE.match(frame.f_globals.get("__name__", "")))


class _Libraries:
    """The libraries that are loaded here. Each has seen the environment that it saw in the first worker."""

    def __init__(self) -> None:
        self.are_safe_to_fork = True
        self._originals: dict[str, str | None] = {}
        self._unread = b""
        self._own, self._loaded = set(sys.modules), dict[str, Any]()
        # Registered before any library's exit handler, so that it runs after them.
        atexit.register(self._spare_from_finalizing)

    def load(self, received: bytes) -> None:
        """Takes what an `ImportTeller` has told, as JSON lines."""
        *lines, self._unread = (self._unread + received).split(b"\n")
        files = _open_files()
        for message in map(json.loads, lines):
            for name, value in message["variables"].items():
                if os.environ.get(name) != value:
                    self._originals.setdefault(name, os.environ.get(name))
                    _set_variable(name, value)
            with contextlib.suppress(Exception):
                importlib.import_module(message["module"])
        # This SDK builds its parsers for its first reply, which would double what each worker takes to start.
        with contextlib.suppress(Exception):
            sys.modules["anthropic.types.beta"].BetaMessage.construct(**_SAMPLE_REPLY)
        self.are_safe_to_fork &= threading.active_count() == 1 and _open_files() <= files
        self._loaded.update((name, sys.modules[name]) for name in sys.modules.keys() - self._own)
        imports.count()
        # A collection would touch every object, and so copy the memory that the children share.
        gc.freeze()

    def start_afresh(self) -> None:
        """Undoes, in a new worker, what its own import of the user's code is to do again."""
        for name, value in self._originals.items():
            _set_variable(name, value)
        if "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed()

    def _spare_from_finalizing(self) -> None:
        """Python would copy all the shared memory to take them apart. A frozen cycle is never freed."""
        self._loaded[""] = self._loaded
        for name in self._loaded:
            sys.modules.pop(name, None)


def fork_workers() -> None:
    """Returns only in a child, whose standard input and output are then a socket that the pool sent."""
    for module in ("asyncio", *(f"{__package__}.{name}" for name in ("interception", "signature"))):
        importlib.import_module(module)
    told, requests = os.dup(0), socket.socket(fileno=os.dup(1))
    os.dup2(2, 1)
    libraries = _Libraries()
    lines: dict[int, int] = {}
    while True:
        _report_deaths(lines)
        ready = select.select([told, requests.fileno()], [], [], 0.05)[0]
        if told in ready:
            with collecting_seldom():
                libraries.load(os.read(told, 1 << 20) or os._exit(0))
        elif ready:
            [line] = socket.recv_fds(requests, 1, 1)[1] or os._exit(0)
            if not libraries.are_safe_to_fork:
                os.close(line)
            elif pid := os.fork():
                lines[pid] = line
            else:
                break
    os.setsid()
    os.dup2(line, 0)
    os.dup2(line, 1)
    requests.close()
    for other in (told, line, *lines.values()):
        os.close(other)
    libraries.start_afresh()


def _open_files() -> int:
    return len(list(Path("/proc/self/fd").iterdir()))


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _report_deaths(lines: dict[int, int]) -> None:
    """Passes on how each worker ended, which only its parent can learn."""
    while lines and (ended := os.waitpid(-1, os.WNOHANG))[0]:
        message = json.dumps({"op": "died", "code": os.waitstatus_to_exitcode(ended[1])})
        with contextlib.suppress(OSError), os.fdopen(lines.pop(ended[0]), "wb") as line:
            line.write(f"{message}\n".encode())
