"""A loopback server through which other programs' model requests reach the recorder.

Each address that it gives out has a secret path, serves one sender, and forwards to one place.
"""

import asyncio
import contextlib
import json
import re
import secrets
import socket
import ssl
import urllib.request
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from yarl import URL

from eval_pipeline.records.result import Usage
from eval_pipeline.runtime.call_log import ENDED, WorkerMessage
from eval_pipeline.runtime.transfer import Transfer, may_call_model, request_message
from eval_pipeline.variants.addresses import ADDRESS_VARIABLE
from eval_pipeline.variants.call_requests import CallRequests

if TYPE_CHECKING:
    import aiohttp
    from aiohttp import web

_ANTHROPIC = "https://api.anthropic.com"
_DEFAULTS = {
    "ANTHROPIC_BASE_URL": (_ANTHROPIC, r"ANTHROPIC_(BASE_URL|API_BASE)"),
    "OPENAI_BASE_URL": ("https://api.openai.com/v1", r"OPENAI_(BASE_URL|API_BASE)|(?i:.*azure_?openai.*)"),
    "GOOGLE_GEMINI_BASE_URL": ("https://generativelanguage.googleapis.com", r"\w*GEMINI_(BASE_URL|API_BASE)"),
}
"""Where each SDK sends if its variable is unset, and the words that show a program may send elsewhere."""
_CERTIFICATE_VARIABLES = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
_OF_ONE_CONNECTION = {
    *("host", "connection", "keep-alive", "expect", "upgrade"),
    *("content-length", "transfer-encoding", "accept-encoding", "content-encoding"),
}


class Sender:
    """A process of the user's, with those that it starts. It is served only while it is in a `call`."""

    def __init__(self, gateway: "Gateway") -> None:
        self.call: CallRequests | None = None
        self.handlers: set[asyncio.Task[Any]] = set()
        self._gateway = gateway
        self.address = gateway.route(self, None)
        """Takes the messages of a forked process, as JSON."""

    async def ask(self, message: WorkerMessage) -> WorkerMessage:
        """Replies to a message that the user's process waits on."""
        if message["op"] == "environment":
            return {"variables": self.environment(message["variables"])}
        if message["op"] == "forward":
            return {"address": self._gateway.route(self, message["origin"])}
        return await self.call.start(message) if self.call else ENDED

    def tell(self, message: WorkerMessage) -> None:
        if self.call and message["op"] == "ended":
            self.call.end(message)
        elif self.call and message["op"] == "withdrawn":
            self.call.withdraw(message["id"])
        elif self.call and message["op"] == "timed_out":
            self.call.ran_out_of_time()
        elif self.call and message["op"] == "usage":
            self.call.report(Usage(**message["usage"]))

    def environment(self, given: Mapping[str, str]) -> dict[str, str]:
        """Returns the variables to change, so that a program with this environment sends through here."""
        targets = {name: value for name, value in given.items() if ADDRESS_VARIABLE.fullmatch(name) and value}
        words = {*targets, *self._gateway.words}
        for name, (default, elsewhere) in _DEFAULTS.items():
            # A program that names the variable may have a default of its own, which ours would overrule.
            if not any(re.fullmatch(elsewhere, word) for word in words):
                targets[name] = default
        changed = {
            name: self._gateway.route(self, target.rstrip("/")) + "/" * target.endswith("/")
            for name, target in targets.items()
            if re.fullmatch(r"https?://[^@?#\s]+", target)
        }
        self._gateway.certificates |= {given[name] for name in _CERTIFICATE_VARIABLES if given.get(name)}
        if any(name.lower() in ("http_proxy", "all_proxy") for name in given):
            direct = ",".join(filter(None, [given.get("no_proxy") or given.get("NO_PROXY"), "127.0.0.1"]))
            changed |= {"no_proxy": direct, "NO_PROXY": direct}
        return changed

    async def end_call(self) -> None:
        """Ends the requests that are under way. A program may be done before its stream's connection is."""
        for handler in self.handlers:
            handler.cancel()
        if self.handlers:
            await asyncio.wait(self.handlers)
        self.call = None

    def close(self) -> None:
        self._gateway.forget(self)


class Gateway:
    """Loads its HTTP library only when a program first connects, since most runs start none."""

    def __init__(self, words: Collection[str] = ()) -> None:
        """`words` are those in the system's source and `.env` files."""
        self.words = [word for word in words if re.search("openai|anthropic|gemini", word, re.IGNORECASE)]
        self.certificates: set[str] = set()
        self._routes: dict[str, tuple[Sender, str | None]] = {}
        self._tokens: dict[Sender, dict[str | None, str]] = {}
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._socket.setblocking(False)
        self._accepting = asyncio.create_task(self._accept())

    def bypassed_by(self, environment: Mapping[str, str]) -> list[str]:
        """Returns the variables for a provider's address that the system names, and the environment lacks.

        A program takes those from its `.env` or from a default of its own, and sends there unseen.
        """
        named = {word for word in self.words if ADDRESS_VARIABLE.fullmatch(word)}
        return sorted(name for name in named if not environment.get(name))

    def route(self, sender: Sender, target: str | None) -> str:
        """Returns the address at which the sender reaches the target, or with None sends messages."""
        token = self._tokens.setdefault(sender, {}).setdefault(target, secrets.token_hex(16))
        self._routes[token] = sender, target
        return f"http://127.0.0.1:{self._socket.getsockname()[1]}/{token}"

    def forget(self, sender: Sender) -> None:
        for token in self._tokens.pop(sender, {}).values():
            del self._routes[token]

    async def close(self) -> None:
        self._accepting.cancel()
        await asyncio.wait([self._accepting])
        self._socket.close()
        if "_server" in vars(self):
            self._server.pre_shutdown()
            await self._server.shutdown(0.01)
        if "_session" in vars(self):
            await self._session.close()

    @cached_property
    def _server(self) -> "web.Server":
        from aiohttp import web

        return web.Server(self._handle, handler_cancellation=True, access_log=None)

    @cached_property
    def _session(self) -> "aiohttp.ClientSession":
        import aiohttp

        trusted = ssl.create_default_context()
        for file in self.certificates:
            with contextlib.suppress(OSError):
                trusted.load_verify_locations(file)
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=trusted),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("User-Agent", "Content-Type"),
        )

    async def _accept(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            with contextlib.suppress(ConnectionError):
                connection, _ = await loop.sock_accept(self._socket)
                await loop.connect_accepted_socket(self._server, connection)

    async def _handle(self, request: "web.BaseRequest") -> "web.StreamResponse":
        from aiohttp import web

        token, rest = re.fullmatch(r"/?([^/?]*)(.*)", request.raw_path, re.DOTALL).groups()  # type: ignore[union-attr]
        sender, target = self._routes.get(token, (None, None))
        if sender is None or sender.call is None or ".." in re.split(r"[/\\?]", unquote(rest)):
            return web.json_response({"error": {"message": ENDED["refused"]}}, status=403)
        handler = asyncio.current_task()
        assert handler
        sender.handlers.add(handler)
        try:
            body = await request.content.read()
            if target is not None:
                # Vercel's SDK takes /v1 to be part of the base URL, and Anthropic's own does not.
                version = "/v1" * (target == _ANTHROPIC and rest.startswith("/messages"))
                return await self._forward(request, sender, target + version + rest, body)
            message = json.loads(body) | {"position": None}
            if message["op"] in ("ended", "withdrawn", "timed_out", "usage"):
                sender.tell(message)
                return web.json_response({})
            return web.json_response(await sender.ask(message))
        finally:
            sender.handlers.discard(handler)

    async def _forward(
        self, request: "web.BaseRequest", sender: Sender, url: str, body: bytes, as_is: bool = False
    ) -> "web.StreamResponse":
        import aiohttp
        from aiohttp import web

        parts, reply = urlsplit(url), {}
        if may_call_model(request.method, parts.path, request.headers.get("user-agent", "")):
            reply = await sender.ask(request_message(request.method, url, request.headers, body, as_is))
        transfer = Transfer(reply, sender.tell)
        if transfer.answer:
            status, headers, content = transfer.answer
            return web.Response(status=status, headers=headers, body=content)
        try:
            upstream = await self._session.request(
                request.method,
                URL(url, encoded=True),
                headers=_passed_on(request.headers),
                data=transfer.changed_body or body or None,
                allow_redirects=False,
                proxy=_proxy(parts.scheme, parts.netloc),
            )
        except aiohttp.ClientError as error:
            transfer.failed(error)
            why = f"{parts.hostname} cannot be reached: {type(error).__name__}"
            return web.json_response({"error": {"message": why}}, status=502)
        response = web.StreamResponse(status=upstream.status, headers=_passed_on(upstream.headers))
        async with upstream:
            if transfer.responded(upstream.status, upstream.headers):
                return await self._forward(request, sender, url, body, transfer.as_is)
            try:
                await response.prepare(request)
                async for chunk in upstream.content.iter_any():
                    await response.write(transfer.receive(chunk))
                await response.write(transfer.receive(b""))
            except (aiohttp.ClientError, ConnectionError):
                # The program must not take a response that broke off for a whole one.
                if request.transport:
                    request.transport.abort()
            finally:
                transfer.finish()
        return response


def _passed_on(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _OF_ONE_CONNECTION]


def _proxy(scheme: str, host: str) -> str | None:
    return None if urllib.request.proxy_bypass(host) else urllib.request.getproxies().get(scheme)
