"""What the user's code has reported about the call in progress."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import enum
import json
import math
import numbers
import os
import re
import threading
from collections import deque
from collections.abc import Callable, ItemsView, KeysView, Mapping, ValuesView
from contextvars import ContextVar
from typing import Any

from eval_pipeline.runtime.dependencies import Dependencies

WorkerMessage = dict[str, Any]
ENDED: WorkerMessage = {"refused": "This call has ended, so it may spend no more."}


class CallLog:
    """One call's trace, in the JSON shape of an `Answer`, and its line to the runner."""

    def __init__(
        self,
        ask: Callable[[WorkerMessage], WorkerMessage],
        tell: Callable[[WorkerMessage], None],
        address: str,
    ) -> None:
        """A process that the user's code forks can use neither `ask` nor `tell`, and posts to `address`."""
        self._ask, self._tell, self._address, self._pid = ask, tell, address, os.getpid()
        self.trace: list[dict[str, Any]] = []
        self.marks: dict[str, Any] = {}
        """`fallback`, `steps` and `stop`."""
        self.turn: int | None = None
        self.dependencies: Dependencies | None = None
        """Set where several calls share a process, and each has its own."""
        self.streams: set[Any] = set()
        """The streamed responses that the call may still have open."""
        self.has_ended = False
        """Whether the call is over, so that nothing receives what is logged."""
        self.has_answered = False
        """Whether the call ended by itself, and not by a time-out or a stop."""

    def ask(self, message: WorkerMessage) -> WorkerMessage:
        """Sends the runner a message and blocks for its reply. Safe from any thread."""
        if self.has_ended:
            return ENDED
        return self._ask(message) if os.getpid() == self._pid else _post(self._address, message)

    def tell(self, message: WorkerMessage) -> None:
        """Sends the runner a message that needs no reply."""
        if os.getpid() != self._pid:
            _post(self._address, message)
        elif not self.has_ended:
            self._tell(message)

    def add(self, kind: str, name: str, **parts: Any) -> dict[str, Any]:
        step = {"kind": kind, "name": str(name), "turn": self.turn, **plain(parts)}
        self.trace.append(step)
        return step


current: CallLog | None = None
"""A worker makes one call at a time, so threads that the user's code starts report here too."""
of_context: ContextVar[CallLog | None] = ContextVar("call_log", default=None)
"""Set where several calls share a process, as in a notebook."""
this_thread = threading.local()
"""Has `is_the_runners` on the thread whose requests and programs are our own."""


def active() -> CallLog | None:
    """The call that the running code belongs to. None outside an evaluation."""
    if hasattr(this_thread, "is_the_runners"):
        return None
    own = of_context.get()
    # A task that one call started may go on to serve the later ones.
    return own if own and not own.has_answered else current


def _post(address: str, message: WorkerMessage) -> WorkerMessage:
    # Not urllib, which would go through the user's proxy. Most workers never need it, or its `ssl`.
    import http.client  # noqa: PLC0415

    host, _, path = address.removeprefix("http://").partition("/")
    try:
        with contextlib.closing(http.client.HTTPConnection(host)) as connection:
            connection.request("POST", f"/{path}", json.dumps(message).encode())
            return dict(json.load(connection.getresponse()))
    except OSError:
        return ENDED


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
