"""One call of a user's function, in a worker process or on a thread."""

from __future__ import annotations

import copy
import inspect
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any

from eval_pipeline.runtime.call_log import CallLog, as_output

Await = Callable[[Awaitable[Any]], Any]
"""Blocks until the awaitable is done, and returns its value."""


def invoke(
    function: Callable[..., Any],
    order: dict[str, Any],
    log: CallLog,
    awaited: Await,
    kept: dict[str, Any],
) -> dict[str, Any]:
    """The reply to an order: the `answer`, still without its trace, and any `error`.

    An order with a `history` goes on with a conversation, whose `state` stays in `kept` between its orders.
    """
    arguments = {**order["arguments"], **{name: Path(path) for name, path in order["paths"].items()}}
    reply: dict[str, Any] = {}
    answer: dict[str, Any] = {}
    started = time.perf_counter()
    try:
        if order["turns"]:
            if not order["history"]:
                kept["state"] = {}
            so_far = {"state": kept["state"], "history": order["history"]}
            turns = answer["turns"] = _converse(function, arguments, order["turns"], so_far, log, awaited)
            answer["output"] = turns[-1]
        else:
            answer["output"] = _output(function, arguments, awaited)
    except BaseException as error:
        reply = fault(error)
    return {**reply, "answer": {**answer, **log.marks, "seconds": time.perf_counter() - started}}


def fault(error: BaseException) -> dict[str, Any]:
    """The cause on one line, the traceback from the user's first frame on, and the place in their code."""
    frames, ours = error.__traceback__, (str(Path(__file__).parent), "<frozen importlib")
    while frames and frames.tb_frame.f_code.co_filename.startswith(ours):
        frames = frames.tb_next
    detail = "".join(traceback.format_exception(type(error), error, frames))
    cause = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(":")[:500]
    inner = [f for f in traceback.extract_tb(frames) if "site-packages" not in f.filename and f.line]
    where = f"{Path(inner[-1].filename).name}, line {inner[-1].lineno}" if inner else None
    return {"error": cause, "detail": detail, "where": where}


def _converse(
    function: Callable[..., Any],
    arguments: dict[str, Any],
    name: str,
    so_far: dict[str, Any],
    log: CallLog,
    awaited: Await,
) -> list[Any]:
    wanted = inspect.signature(function).parameters
    state, history = so_far["state"], so_far["history"]
    outputs = []
    for log.turn, said in enumerate(arguments[name], len(history) // 2 + 1):
        offered = {"state": state, "history": copy.deepcopy(history)}
        extra = {key: value for key, value in offered.items() if key in wanted}
        outputs.append(_output(function, {**arguments, **extra, name: said}, awaited))
        history += [{"role": "user", "content": said}, {"role": "assistant", "content": outputs[-1]}]
    return outputs


def _output(function: Callable[..., Any], arguments: dict[str, Any], awaited: Await) -> Any:
    value = function(**arguments)
    while inspect.isawaitable(value) or isinstance(value, AsyncIterator):
        value = awaited(value if inspect.isawaitable(value) else _drained(value))
    return as_output(_joined(list(value)) if isinstance(value, Iterator) else value)


def _joined(pieces: list[Any]) -> Any:
    """What a streaming function gave: its text, or else the list of its pieces."""
    return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces


async def _drained(stream: Any) -> Any:
    return _joined([piece async for piece in stream])
