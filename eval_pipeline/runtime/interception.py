"""Shows the recorder the model requests of the user's code, whichever HTTP library sends them.

Each library gets a wrapper as it is imported. Outside a call, the wrappers pass everything through.
"""

from __future__ import annotations

import functools
import importlib.util
import io
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from eval_pipeline.runtime import call_log, deadlines
from eval_pipeline.runtime.call_log import CallLog, WorkerMessage
from eval_pipeline.runtime.dependencies import SERVICE_EVENT
from eval_pipeline.runtime.httpx_stream import AsyncStream, SyncStream, current_reader
from eval_pipeline.runtime.transfer import KNOWN_PATH, Transfer, may_call_model, request_message, service_at

_IN_PROCESS = re.compile(r"ASGI|WSGI|TestClient|Mock")

_is_sending: ContextVar[bool] = ContextVar("is_sending", default=False)
"""True while a request that was seen passes through the libraries below the one that showed it."""

# Not the loop's own executor: threads that wait for money would starve its name look-ups. Nor one thread:
# in a notebook the calls share it, and one that waits would hold up those whose money it waits for.
_asking = ThreadPoolExecutor(max_workers=1024)


@functools.cache
def intercept() -> None:
    """Wraps the libraries that are loaded, and the others when they are."""
    for name, wrap in _WRAPPERS.items():
        if name in sys.modules:
            wrap(sys.modules[name])
    sys.meta_path.insert(0, _WrapOnImport())


def program_environment(log: CallLog, environment: Mapping[Any, Any]) -> dict[str, str]:
    """Returns the variables that send another program's model requests to the recorder."""
    texts = {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()}
    return dict(log.ask({"op": "environment", "variables": texts}).get("variables", {}))


class _WrapOnImport:
    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _WRAPPERS or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec and spec.loader:
            run = spec.loader.exec_module

            def run_and_wrap(module: Any) -> None:
                run(module)
                if module.__name__ == name:
                    _WRAPPERS[name](module)

            spec.loader.exec_module = run_and_wrap
        return spec


def _watching(url: str, may_be_a_models: bool) -> CallLog | None:
    """Returns the call that must be shown a request. Any other request of a call is noted as a service's."""
    if not (log := call_log.active()) or _is_sending.get():
        return None
    if not may_be_a_models and (host := service_at(url)):
        sys.audit(SERVICE_EVENT, host)
    return log if may_be_a_models else None


def _placed(log: CallLog, message: WorkerMessage) -> WorkerMessage:
    """Adds where in the call's trace the request belongs."""
    return {**message, "position": len(log.trace), "turn": log.turn}


async def _asked(log: CallLog, message: WorkerMessage) -> WorkerMessage:
    asyncio = sys.modules["asyncio"]
    try:
        return dict(await asyncio.wrap_future(_asking.submit(log.ask, message)))
    except asyncio.CancelledError:
        log.tell({"op": "withdrawn", "id": message.get("id")})
        raise


def _own_streams(log: CallLog, kind: type) -> list[Any]:
    """Returns the streams that the running task or thread has left open."""
    streams = list(log.streams)
    log.streams.difference_update(stream for stream in streams if not stream.is_open)
    return [stream for stream in streams if stream.reader is current_reader() and isinstance(stream, kind)]


@contextmanager
def _sending(transfer: Transfer) -> Iterator[None]:
    token = _is_sending.set(transfer.is_open)
    try:
        yield
    except BaseException as error:
        transfer.failed(error)
        raise
    finally:
        _is_sending.reset(token)


def _wrap_httpx(httpx: Any) -> None:
    """The providers' SDKs and the agent frameworks all send through httpx, or its fork httpx2."""
    if not hasattr(httpx, "AsyncClient"):
        return
    send, send_async = httpx.Client.send, httpx.AsyncClient.send

    def log_of(client: Any, request: Any) -> CallLog | None:
        if not call_log.active():
            return None
        # An app that is called in this process is the user's own code, and makes the real requests itself.
        is_own_app = _IN_PROCESS.search(type(client._transport_for_url(request.url)).__name__)
        if is_own_app and not hasattr(client, "is_metered"):
            return None
        agent = request.headers.get("user-agent", "")
        return _watching(str(request.url), may_call_model(request.method, request.url.path, agent))

    def question(log: CallLog, client: Any, request: Any, as_is: bool) -> WorkerMessage:
        try:
            body = request.content
        except httpx.RequestNotRead:
            body = b""
        timeout = request.extensions.get("timeout", {}).get("read")
        message = request_message(request.method, str(request.url), request.headers, body, as_is, timeout)
        return {**_placed(log, message), "is_metered": hasattr(client, "is_metered")}

    def outgoing(transfer: Transfer, request: Any) -> Any:
        if (content := transfer.changed_body) is None:
            return request
        headers = [pair for pair in request.headers.raw if pair[0].lower() != b"content-length"]
        return httpx.Request(
            "POST", request.url, headers=headers, content=content, extensions=request.extensions
        )

    def answered(transfer: Transfer, request: Any, stream: bool) -> Any:
        assert transfer.answer
        status, headers, body = transfer.answer
        response = httpx.Response(status, headers=headers, stream=httpx.ByteStream(body), request=request)
        response.elapsed = timedelta()
        if not stream:
            response.read()
        return response

    def must_resend(log: CallLog, transfer: Transfer, response: Any, stream_class: Any) -> bool:
        again = transfer.responded(response.status_code, response.headers)
        if not response.is_success:
            return again
        if response.is_closed:
            # httpx has no public way to replace a body that it has read.
            response._content = transfer.receive(response.content) + transfer.receive(b"")
            transfer.finish()
        elif transfer.is_open:
            log.streams.add(stream_class(transfer, response))
        return False

    def seen_send(client: Any, request: Any, as_is: bool = False, **options: Any) -> Any:
        if (log := log_of(client, request)) is None:
            return send(client, request, **options)
        for stream in _own_streams(log, SyncStream):
            stream.read_ahead()
        transfer = Transfer(log.ask(question(log, client, request, as_is)), log.tell)
        if transfer.answer:
            return answered(transfer, request, options.get("stream", False))
        with _sending(transfer):
            response = send(client, outgoing(transfer, request), **options)
        if must_resend(log, transfer, response, SyncStream):
            response.close()
            return seen_send(client, request, transfer.as_is, **options)
        return response

    async def seen_send_async(client: Any, request: Any, as_is: bool = False, **options: Any) -> Any:
        if (log := log_of(client, request)) is None:
            return await send_async(client, request, **options)
        for stream in _own_streams(log, SyncStream):
            stream.read_ahead()
        for stream in _own_streams(log, AsyncStream):
            await stream.read_ahead()
        transfer = Transfer(await _asked(log, question(log, client, request, as_is)), log.tell)
        if transfer.answer:
            return answered(transfer, request, options.get("stream", False))
        with _sending(transfer):
            response = await send_async(client, outgoing(transfer, request), **options)
        if must_resend(log, transfer, response, AsyncStream):
            await response.aclose()
            return await seen_send_async(client, request, transfer.as_is, **options)
        return response

    httpx.Client.send, httpx.AsyncClient.send = seen_send, seen_send_async


def _wrap_http_client(http: Any) -> None:
    """urllib, requests and boto3 write a request in pieces, so it is held back until its response is due.

    A streamed response then arrives all at once.
    """
    connection_class = http.HTTPConnection
    put_request, send, get_response = (
        getattr(connection_class, n) for n in ("putrequest", "send", "getresponse")
    )

    def seen_put_request(self: Any, method: str, url: str, *more: Any, **options: Any) -> None:
        put_request(self, method, url, *more, **options)
        host = f"[{self.host}]" if ":" in self.host else self.host
        whole = f"//{host}{url}" if url.startswith("/") else url
        log = _watching(whole, may_call_model(method, urlsplit(url).path))
        self.held_back = log and SimpleNamespace(log=log, method=method, url=url, data=bytearray())

    def held_send(self: Any, data: Any) -> None:
        if not (held := getattr(self, "held_back", None)):
            send(self, data)
            return
        if self.sock is None:
            # Callers expect a fault in connecting here. A proxy's tunnel is opened through `send` too.
            self.held_back = None
            self.connect()
            self.held_back = held
        if hasattr(data, "read"):
            data = data.read()
        for piece in [data] if isinstance(data, (bytes, bytearray, memoryview, str)) else data:
            held.data += piece.encode("latin-1") if isinstance(piece, str) else piece

    def as_socket(status: int, headers: Any, body: bytes) -> Any:
        kept = [pair for pair in headers if pair[0].lower() not in ("content-length", "transfer-encoding")]
        raw = _message(f"HTTP/1.1 {status} {http.responses.get(status, '')}", kept, body)
        return SimpleNamespace(makefile=lambda *_: io.BufferedReader(io.BytesIO(raw)))

    def exchange(self: Any, held: Any, as_is: bool) -> Any:
        stream = io.BytesIO(held.data)
        line, headers = stream.readline().decode("latin-1").rstrip(), http.parse_headers(stream)
        origin = f"http{'s' * (self.default_port == 443)}://{headers['host']}" * held.url.startswith("/")
        body, timeout = stream.read(), self.timeout if isinstance(self.timeout, (int, float)) else None
        message = request_message(held.method, origin + held.url, headers, body, as_is, timeout)
        transfer = Transfer(held.log.ask(_placed(held.log, message)), held.log.tell)
        if transfer.answer:
            return as_socket(transfer.answer[0], transfer.answer[1].items(), transfer.answer[2])
        if not transfer.is_open:
            send(self, held.data)
            return self.sock
        with _sending(transfer):
            del headers["accept-encoding"], headers["content-length"]
            headers["accept-encoding"] = "identity"
            send(self, _message(line, headers.items(), transfer.changed_body or body))
            with http.HTTPResponse(self.sock, method=held.method) as response:
                response.begin()
                body = response.read()
        if transfer.responded(response.status, response.headers):
            self.sock.close()
            self.sock = None
            return exchange(self, held, transfer.as_is)
        if response.status < 300:
            body = transfer.receive(body) + transfer.receive(b"")
            transfer.finish()
        closing = [("connection", "close")] * response.will_close
        return as_socket(response.status, closing + response.getheaders(), body)

    def seen_get_response(self: Any) -> Any:
        held, self.held_back = getattr(self, "held_back", None), None
        if not held:
            return get_response(self)
        source, make = exchange(self, held, False), self.response_class
        self.response_class = lambda _, *more, **options: make(source, *more, **options)
        try:
            return get_response(self)
        finally:
            self.response_class = make

    connection_class.putrequest, connection_class.send = seen_put_request, held_send
    connection_class.getresponse = seen_get_response


def _message(first_line: str, headers: Any, body: bytes) -> bytes:
    """Writes an HTTP request or response. A chunked body has its lengths in it."""
    lines = [first_line, *(f"{name}: {value}" for name, value in headers)]
    if not any(line.lower().startswith("transfer-encoding:") for line in lines):
        lines.append(f"content-length: {len(body)}")
    return "\r\n".join([*lines, "", ""]).encode("latin-1") + body


def _wrap_aiohttp(aiohttp: Any) -> None:
    """aiohttp cannot give a response that came over no connection, so its requests go by the gateway."""
    request = aiohttp.ClientSession._request

    async def seen_request(self: Any, method: str, url: Any, **options: Any) -> Any:
        target = self._build_url(url)
        if log := _watching(str(target), method.upper() == "POST" and bool(KNOWN_PATH.search(target.path))):
            reply = await _asked(log, {"op": "forward", "origin": str(target.origin())})
            if "refused" in reply:
                raise aiohttp.ClientConnectionError(reply["refused"])
            url = reply["address"] + target.raw_path_qs
        return await request(self, method, url, **options)

    aiohttp.ClientSession._request = seen_request


def _wrap_subprocess(subprocess: Any) -> None:
    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def seen_start(self: Any, *arguments: Any, **options: Any) -> None:
        # `env` is the eleventh parameter.
        if (log := call_log.active()) and len(arguments) < 11:
            given = os.environ if options.get("env") is None else options["env"]
            options["env"] = {**given, **program_environment(log, given)}
        start(self, *arguments, **options)

    subprocess.Popen.__init__ = seen_start


_WRAPPERS: dict[str, Callable[[Any], None]] = {
    "httpx": _wrap_httpx,
    "httpx2": _wrap_httpx,
    "http.client": _wrap_http_client,
    "aiohttp": _wrap_aiohttp,
    "subprocess": _wrap_subprocess,
    "asyncio": deadlines.wrap_asyncio,
    "concurrent.futures": deadlines.wrap_futures,
}
