"""Keeps Python's garbage collector from slowing a command."""

import atexit
import gc
import sys
from functools import cache


@cache
def spare_what_lasts() -> None:
    """What an import makes lives to the end, so no collection need look through it, nor the one at exit."""
    modules = 0

    def freeze_after_imports(phase: str, _: object) -> None:
        nonlocal modules
        if phase == "start" and len(sys.modules) > modules:
            modules = len(sys.modules)
            gc.freeze()

    gc.callbacks.append(freeze_after_imports)
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
