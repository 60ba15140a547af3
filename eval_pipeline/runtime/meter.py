"""Gives your own agent usage, a trace and the cap: `client = meter(anthropic.Anthropic())`."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from eval_pipeline.runtime.metered_request import MeteredRequest

Client = TypeVar("Client")

# Not the loop's own executor: threads that wait for money would starve its name look-ups. Nor one thread:
# in a notebook the calls share it, and one that waits would hold up those whose money it waits for.
_reserving = ThreadPoolExecutor(max_workers=1024)


def meter(client: Client) -> Client:
    """Meters a client of Anthropic's or OpenAI's SDK, sync or async, for any cloud, and returns it.

    In an evaluation each request reserves its worst case first; at the cap the SDK raises its error for
    status 402. Outside one, nothing changes.
    """
    # Only the HTTP client sees every attempt of the SDK's retries, and every helper and copy of the SDK's
    # client. Neither SDK has a public name for it.
    http = getattr(client, "_client", None)
    if http is None or not callable(send := getattr(http, "send", None)):
        raise TypeError(f"meter() takes an Anthropic or OpenAI client, not {type(client).__name__}")
    if not hasattr(send, "is_metered"):
        metered = _metered_async(send) if inspect.iscoroutinefunction(send) else _metered(send)
        metered.is_metered = True
        http.send = metered
    return client


def _metered(send: Any) -> Any:
    def metered_send(request: Any, **options: Any) -> Any:
        if (metered := MeteredRequest.of(request)) is None:
            return send(request, **options)
        if (refusal := metered.reserve()) is not None:
            return refusal
        try:
            response = send(metered.request, **options)
        except BaseException as error:
            metered.failed(error)
            raise
        if _is_open(metered, response):
            _listen(metered, response)
        return response

    return metered_send


def _metered_async(send: Any) -> Any:
    async def metered_send(request: Any, **options: Any) -> Any:
        if (metered := MeteredRequest.of(request)) is None:
            return await send(request, **options)
        if (refusal := await asyncio.wrap_future(_reserving.submit(metered.reserve))) is not None:
            return refusal
        try:
            response = await send(metered.request, **options)
        except BaseException as error:
            metered.failed(error)
            raise
        if _is_open(metered, response):
            _listen_async(metered, response)
        return response

    return metered_send


def _is_open(metered: MeteredRequest, response: Any) -> bool:
    """Settles a response that is complete already, and says whether its body is still to come."""
    if not response.is_success:
        metered.rejected(response)
        return False
    if response.is_closed:
        metered.receive(response.content)
        metered.finish()
    return not response.is_closed


def _listen(metered: MeteredRequest, response: Any) -> None:
    chunks, close = response.iter_bytes, response.close

    def iter_bytes(chunk_size: int | None = None) -> Iterator[bytes]:
        del response.iter_bytes
        for chunk in chunks():
            yield metered.receive(chunk)
        yield metered.receive(b"")

    def finish_and_close() -> None:
        metered.finish()
        close()

    response.iter_bytes, response.close = iter_bytes, finish_and_close


def _listen_async(metered: MeteredRequest, response: Any) -> None:
    chunks, close = response.aiter_bytes, response.aclose

    async def aiter_bytes(chunk_size: int | None = None) -> AsyncIterator[bytes]:
        del response.aiter_bytes
        async for chunk in chunks():
            yield metered.receive(chunk)
        yield metered.receive(b"")

    async def finish_and_close() -> None:
        metered.finish()
        await close()

    response.aiter_bytes, response.aclose = aiter_bytes, finish_and_close
