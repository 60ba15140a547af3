"""Notices the files, environment variables, libraries and services that the user's code uses."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

_SITE = re.compile(r"(.*[/\\](?:site|dist)-packages)[/\\](\w+)")
NOT_THE_USERS = re.compile(
    r"(site|dist)-packages|node_modules|__pycache__|\.(git|hg|svn|venv|tox|eval-pipeline|\w*cache)|tmp\w{8}"
)
"""Matches the name of a folder whose files are a tool's, or are temporary."""
_OF_THE_SYSTEM = re.compile(
    r"(/private)?/(proc|sys|dev(?!/shm)|etc|usr|lib\w*|s?bin|var|run|nix|System|opt/homebrew)/|\w:\\Windows|.*/Library/|.*[/\\]\."
)
_OURS = [f"{folder}{os.sep}" for folder in (Path(__file__).parents[1], sys.prefix, sys.base_prefix)]
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_STARTS_A_PROGRAM = {"subprocess.Popen", "os.system", "os.posix_spawn"}
SERVICE_EVENT = "eval_pipeline.service"
"""The audit event for an HTTP request to something other than a model. Its argument is the host."""
_OPENS_SOCKETS = re.compile(r"(socket|socks|ssl|asyncio)\b")
# The requests of the HTTP libraries are looked at one by one, since a connection may be a model's.
_CONNECTS_TO_NO_SERVICE = re.compile(
    r"(http|httpcore\d?|urllib3|anyio|aiohttp|aiohappyeyeballs|multiprocessing|logging)\b"
)


def library_of(file: object) -> tuple[str, ...] | None:
    """Returns the folder of packages that holds a module's file, and the library's name there, if any."""
    installed = _SITE.match(file) if isinstance(file, str) else None
    return installed.groups() if installed else None


class UsersFiles:
    """Tells the user's files from those of Python, its libraries and the operating system."""

    def __init__(self, project: Sequence[str]) -> None:
        self._roots = tuple(root + os.sep for root in project)
        self._ours = tuple(own for own in _OURS if not any(root.startswith(own) for root in self._roots))

    def include(self, path: str, anywhere: bool = True) -> bool:
        """Takes an absolute path. Unless it may be `anywhere`, it must be in the project."""
        root = max((root for root in self._roots if path.startswith(root)), key=len, default="")
        if path.startswith(self._ours) or not (root or (anywhere and not _OF_THE_SYSTEM.match(path))):
            return False
        return not any(map(NOT_THE_USERS.fullmatch, path[len(root) :].split(os.sep)))  # noqa: PTH206


class _Imports:
    """The names of this process's modules, in the order in which they were first seen.

    Going through all of them takes longer than a quick call, and a forked worker would copy their memory.
    """

    def __init__(self) -> None:
        self.names: list[str] = []
        self._present: set[str] = set()
        self._lock = threading.Lock()

    def count(self) -> int:
        """Looks for new ones, which are last in `sys.modules` unless some were removed or moved."""
        with self._lock:
            new: list[str] = []
            with contextlib.suppress(RuntimeError):
                new = list(takewhile(lambda name: name not in self._present, reversed(sys.modules)))
            if len(self._present) + len(new) != len(sys.modules):
                now = set(sys.modules.copy())
                new, self._present = list(now - self._present), now
            self._present.update(new)
            self.names += new
            return len(self.names)


imports = _Imports()


class Dependencies:
    """Collects what Python sees the user's code use. It does not see what a native library opens itself."""

    def __init__(self, project: Sequence[str], tell: Callable[[dict[str, Any]], None]) -> None:
        """`tell` is called at once for a write, before any other worker can read what was written."""
        self.variables: set[str] = set()
        self._files, self._tell = UsersFiles(project), tell
        self._read: dict[str, None] = {}
        self._told: set[tuple[str, str]] = set()
        self._modules = imports.count()

    def take(self) -> dict[str, Any]:
        """Returns the `files`, `variables` and `libraries` that were used since the last time."""
        libraries = set()
        seen, self._modules = self._modules, imports.count()
        for name in imports.names[seen : self._modules]:
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if library := library_of(file):
                libraries.add(library)
            else:
                self._note(file, "read")
        read, variables, self._read, self.variables = self._read, self.variables, {}, set()
        return {"files": list(read), "variables": sorted(variables), "libraries": sorted(libraries)}

    def audit(self, event: str, arguments: tuple[Any, ...], depth: int = 1) -> None:
        """The audit hook. The code that caused the event is `depth` frames up."""
        if event == "open" and arguments[2] & (os.O_RDWR | os.O_CREAT) == os.O_RDWR:
            # As with "r+": it is read, and may be written.
            self._note(arguments[0], "read")
            self._note(arguments[0], "database")
        elif event == "open":
            self._note(arguments[0], "written" if arguments[2] & _WRITING else "read")
        elif event in ("os.rename", "os.remove"):
            paths = len(arguments) // 2
            # A name that goes with a folder's descriptor, as in `rmtree`, is not in the working folder.
            for path, folder in zip(arguments[:paths], arguments[paths:]):
                self._note(path if folder in (-1, None) else None, "written")
        elif event in ("os.listdir", "os.scandir"):
            if not sys._getframe(depth).f_globals.get("__name__", "").startswith("importlib"):
                self._note(arguments[0], "read", anywhere=False)
        elif event == "sqlite3.connect":
            self._note(arguments[0], "read")
            self._note(arguments[0], "database")
        elif event in _STARTS_A_PROGRAM:
            self._tell({"op": "command", "path": str(arguments[:2])[:4000]})
        elif event == "os.putenv":
            # As by `load_dotenv`. The runner must know a secret to keep it out of the store.
            self._tell(
                {"op": "variable", "name": os.fsdecode(arguments[0]), "value": os.fsdecode(arguments[1])}
            )
        elif event == "socket.connect":
            self._once("connected", "")
            if not _CONNECTS_TO_NO_SERVICE.match(_connecting_module(sys._getframe(depth))):
                address = arguments[1]
                self._once("service", str(address[0] if isinstance(address, tuple) else address))
        elif event == SERVICE_EVENT:
            self._once("service", arguments[0])

    def _note(self, given: Any, how: str, anywhere: bool = True) -> None:
        with contextlib.suppress(TypeError, ValueError, OSError):
            path = os.path.abspath(os.fsdecode(given))  # noqa: PTH100
            if not self._files.include(path, anywhere):
                return
            if how == "read":
                self._read[path] = None
            else:
                self._once(how, path)

    def _once(self, how: str, path: str) -> None:
        if (how, path) not in self._told:
            self._told.add((how, path))
            self._tell({"op": how, "path": path})


def _connecting_module(frame: Any) -> str:
    """Returns the name of the module that has asked for a connection."""
    while frame.f_back and _OPENS_SOCKETS.match(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__", ""))


def watch_variables(current: Callable[[], Dependencies | None]) -> None:
    """Has each variable that is looked up by name noted. A copy of the whole environment notes none."""
    listed: dict[str, str] = {}

    class Watched(type(os.environ)):  # type: ignore[misc]
        def __iter__(self) -> Iterator[str]:
            return (listed.setdefault(name, name) for name in super().__iter__())

        def __getitem__(self, name: str) -> str:
            if isinstance(name, str) and listed.get(name) is not name and (dependencies := current()):
                dependencies.variables.add(name)
            return str(super().__getitem__(name))

    os.environ.__class__ = Watched
