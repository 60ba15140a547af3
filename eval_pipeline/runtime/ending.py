"""Ends a worker without taking its libraries apart.

Python's own exit takes a second for an agent framework, and a forked worker would first copy all the memory
that it shares.
"""

from __future__ import annotations

import atexit
import contextlib
import gc
import io
import os
import sys
import threading
from collections.abc import Iterable
from types import ModuleType
from typing import Any, NoReturn

_BUFFERING = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def end_process(users_modules: Iterable[ModuleType]) -> NoReturn:
    """Waits for threads, runs exit handlers, finalizes the user's globals, and flushes every file."""
    # As `multiprocessing` does in its children. Neither has a public name.
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    # A daemon thread may still run, and miss a global.
    threading.excepthook = lambda _: None
    for names in map(vars, users_modules):
        # Last first, so that an object ends while the imports above it are still there.
        while names:
            names.popitem()
    # Before the collection too, which may close a file ahead of the buffer that wraps it.
    _flush(gc.get_objects())
    gc.collect()
    _flush([*gc.get_objects(), sys.stdout, sys.stderr])
    os._exit(0)


def _flush(objects: list[Any]) -> None:
    for file in (one for one in objects if issubclass(type(one), _BUFFERING)):
        with contextlib.suppress(ValueError, OSError):
            file.flush()
