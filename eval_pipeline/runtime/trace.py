"""Report what your system did: `from eval_pipeline import trace`.

Outside an evaluation every function here does nothing, so the calls can stay in production code.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from eval_pipeline.runtime import call_log

F = TypeVar("F", bound=Callable[..., Any])


def tool(function: F) -> F:
    """Decorates a tool, sync or async, so that each call is traced with its arguments and its result."""
    signature = inspect.signature(function)

    @contextmanager
    def traced(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[dict[str, Any]]:
        if (log := call_log.active()) is None:
            yield {}
            return
        arguments = signature.bind_partial(*args, **kwargs).arguments
        arguments.pop("self", None)
        entry = log.add("tool", function.__name__, input=arguments)
        try:
            yield entry
        except Exception as error:
            entry["error"] = f"{type(error).__name__}: {error}"
            raise
        entry["output"] = call_log.plain(entry["output"])

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with traced(args, kwargs) as entry:
            result = entry["output"] = function(*args, **kwargs)
        return result

    @functools.wraps(function)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with traced(args, kwargs) as entry:
            result = entry["output"] = await function(*args, **kwargs)
        return result

    return cast(F, call_async if inspect.iscoroutinefunction(function) else call)


def tool_call(name: str, arguments: Any = None, result: Any = None, error: str | None = None) -> None:
    """Reports one call of a tool."""
    _add("tool", name, input=arguments, output=result, error=error)


def event(name: str, /, **details: Any) -> None:
    """Reports that something happened, such as a guard stepping in."""
    _add("event", name, input=details or None)


def step(name: str, output: Any, input: Any = None) -> None:
    """Reports the output of a named step or agent, which a check can grade with `step: name`."""
    _add("step", name, input=input, output=output)


def retrieval(query: Any, passages: Any, name: str = "retrieval") -> None:
    """Reports a search and what it found, best first: objects with an `id` and a `text`, or bare texts."""
    _add("retrieval", name, input=query, output=passages)


def message(role: str, text: str) -> None:
    """Reports a message of the conversation."""
    _add("message", role, output=text)


def usage(
    model: str | None = None,
    input_tokens: int = 0,
    output_tokens: int = 0,
    *,
    cache_read_tokens: int = 0,
    cache_write_tokens: int = 0,
    usd: float | None = None,
) -> None:
    """Reports one model call. `input_tokens` leaves out cached ones; `usd` overrides the model's price."""
    tokens = {
        "model": None if model is None else str(model),
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "cache_read_tokens": cache_read_tokens,
        "cache_write_tokens": cache_write_tokens,
        "usd": usd,
    }
    tokens = call_log.plain(tokens)
    if log := call_log.active():
        # At once, since the call may yet hang or crash.
        log.tell({"op": "usage", "usage": tokens})
    _add("model", model or "model", usage=tokens)


def fallback() -> None:
    """Marks the answer as the production fallback, so that it fails whatever it says."""
    _mark(fallback=True)


def not_run() -> None:
    """Marks that the system skipped the case, so that its answer never passes."""
    _mark(stop="not_run")


def step_limit() -> None:
    """Marks that the system gave up at its own step limit."""
    _mark(stop="step_limit")


def steps(count: int) -> None:
    """Reports the system's own count of steps, in place of the number of tool calls."""
    _mark(steps=int(count))


def _add(kind: str, name: str, **parts: Any) -> None:
    if log := call_log.active():
        log.add(kind, name, **parts)


def _mark(**marks: Any) -> None:
    if log := call_log.active():
        log.marks.update(marks)
