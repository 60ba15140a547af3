"""What the user's code has reported about the call in progress."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import enum
import math
import numbers
import re
from collections import deque
from collections.abc import Callable, ItemsView, KeysView, Mapping, ValuesView
from contextvars import ContextVar
from typing import Any


class Recording:
    """One call's trace, in the JSON shape of an `Answer`."""

    def __init__(
        self, ask: Callable[[dict[str, Any]], dict[str, Any]], tell: Callable[[dict[str, Any]], None]
    ) -> None:
        self.ask = ask
        """Sends the runner a message and blocks for its reply. Safe from any thread."""
        self.tell = tell
        """Sends it one that needs no reply."""
        self.trace: list[dict[str, Any]] = []
        self.marks: dict[str, Any] = {}
        """`fallback`, `steps` and `stop`."""
        self.turn: int | None = None
        self.has_ended = False
        """Whether the call is over, so that nothing receives what is recorded."""
        self.has_answered = False
        """Whether the call ended by itself, and not by a time-out or a stop."""

    def add(self, kind: str, name: str, **parts: Any) -> dict[str, Any]:
        step = {"kind": kind, "name": str(name), "turn": self.turn, **plain(parts)}
        self.trace.append(step)
        return step


current: Recording | None = None
"""A worker makes one call at a time, so threads that the user's code starts report here too."""
of_context: ContextVar[Recording | None] = ContextVar("recording", default=None)
"""Set where several calls share a process, as in a notebook."""


def active() -> Recording | None:
    """The call that the running code belongs to. None outside an evaluation."""
    own = of_context.get()
    # A task that one call started may go on to serve the later ones.
    return own if own and not own.has_answered else current


def plain(value: Any, as_text: Callable[[Any], str] = str) -> Any:
    """A JSON copy of whatever the user's code gave. What has no JSON form becomes its text."""
    if isinstance(value, enum.Enum):
        return plain(value.value, as_text)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return value.encode("utf-8", "replace").decode()
    if isinstance(value, (bytes, bytearray)):
        with contextlib.suppress(UnicodeDecodeError):
            return value.decode()
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(plain(key)): plain(item, as_text) for key, item in value.items()}
    if isinstance(value, (list, tuple, deque, KeysView, ValuesView, ItemsView)):
        return [plain(item, as_text) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted((plain(item, as_text) for item in value), key=repr)
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, type):
        return str(value)
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name), as_text) for field in dataclasses.fields(value)}
    for method in ("model_dump", "tolist"):
        if callable(getattr(value, method, None)):
            return plain(getattr(value, method)(), as_text)
    return as_text(value)


def as_output(value: Any) -> Any:
    """Like `plain`, but raises `TypeError` for what has no text of its own, and so is no answer."""
    return plain(value, _own_text)


def _own_text(value: Any) -> str:
    if isinstance(value, (bytes, bytearray)) or re.search(r"^<.* at 0x[0-9a-fA-F]+>$", text := str(value)):
        raise TypeError(
            f"the output holds a value of the type {type(value).__name__}. "
            "Return text, numbers, lists and dicts, or a dataclass or a pydantic model."
        )
    return text
