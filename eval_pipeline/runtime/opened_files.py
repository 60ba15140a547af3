"""Notices which of the project's files the user's code reads and writes, through Python's audit hooks."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

_NOT_THE_PROJECT = {"site-packages", "dist-packages", "node_modules", "__pycache__"}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_STARTS_A_PROGRAM = {"subprocess.Popen", "os.system", "os.posix_spawn"}


class OpenedFiles:
    """Collects the files that the user's code opens, but not those that a native library opens itself."""

    def __init__(self, roots: Sequence[str], tell: Callable[[dict[str, Any]], None]) -> None:
        """`tell` is called at once for a write, before any other worker can read what was written."""
        self._roots, self._tell = tuple(root + os.sep for root in roots), tell
        self._ours = tuple(f"{p}{os.sep}" for p in (Path(__file__).parents[1], sys.prefix, sys.base_prefix))
        self._ours = tuple(own for own in self._ours if not any(r.startswith(own) for r in self._roots))
        self._read: dict[str, None] = {}
        self._told: set[tuple[str, str]] = set()
        self._modules = set(sys.modules)

    def take(self) -> list[str]:
        """The files and folders that were read, and the modules that were imported, since the last time."""
        for name in set(sys.modules.copy()) - self._modules:
            self._modules.add(name)
            self._note(getattr(sys.modules.get(name), "__dict__", {}).get("__file__"), "read")
        read, self._read = self._read, {}
        return list(read)

    def audit(self, event: str, arguments: tuple[Any, ...], depth: int = 1) -> None:
        """The audit hook. The code that caused the event is `depth` frames up."""
        if event == "open":
            self._note(arguments[0], "written" if arguments[2] & _WRITING else "read")
        elif event in ("os.rename", "os.remove"):
            paths = len(arguments) // 2
            # A name that goes with a folder's descriptor, as in `rmtree`, is not in the working folder.
            for path, folder in zip(arguments[:paths], arguments[paths:]):
                self._note(path if folder in (-1, None) else None, "written")
        elif event in ("os.listdir", "os.scandir"):
            if not sys._getframe(depth).f_globals.get("__name__", "").startswith("importlib"):
                self._note(arguments[0], "read")
        elif event == "sqlite3.connect":
            self._note(arguments[0], "read")
            self._note(arguments[0], "database")
        elif event in _STARTS_A_PROGRAM:
            self._tell({"op": "command", "path": str(arguments[:2])[:4000]})

    def _note(self, given: Any, how: str) -> None:
        with contextlib.suppress(TypeError, ValueError, OSError):
            path = os.path.abspath(os.fsdecode(given))  # noqa: PTH100
            root = max((root for root in self._roots if path.startswith(root)), key=len)
            parts = Path(path[len(root) :]).parts
            if path.startswith(self._ours) or any(p[0] == "." or p in _NOT_THE_PROJECT for p in parts):
                return
            if how == "read":
                self._read[path] = None
            else:
                self._once(how, path)

    def _once(self, how: str, path: str) -> None:
        if (how, path) not in self._told:
            self._told.add((how, path))
            self._tell({"op": how, "path": path})
