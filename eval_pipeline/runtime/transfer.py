"""The sending end of a model request: what it asks the recorder first, and tells it afterwards."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

from eval_pipeline.runtime.call_log import WorkerMessage

KNOWN_PATH = re.compile(r"/(messages|completions|responses|embeddings)$|:(\w*[cC]ontents?|\w*[rR]awPredict)$")
_OTHER_PATH = re.compile(r"/(chat|generate|embed|rerank|converse|invoke)[\w-]*$|/(images|audio)/|:predict")
POLLED_PATH = re.compile(r"/responses/([^/]+)$")
PROVIDERS_SDK = re.compile(r"(Async)?(Azure)?(OpenAI|Anthropic)|google-genai")
# Exports of traces and errors, sign-ins, lists of models and prices, and messages to our own gateway.
_NO_BEARING_ON_ANSWERS = re.compile(
    r"/(v1/(traces|logs|metrics|models)|ingest|ingestion|runs/(batch|multipart)|envelope|token)/?$"
    r"|count[_-]?[tT]okens|/input_tokens$|/model_prices|^/[0-9a-f]{32}$"
)
# No key is among these.
_SHAPING_HEADER = re.compile(r"beta|model|provider|config|deployment", re.IGNORECASE)
_USAGE_CHUNK = re.compile(rb'^data:(?=.*"choices": ?\[\])(?=.*"usage": ?\{).*\n', re.MULTILINE)
_FINISHED = re.compile(rb'"finish_reason": ?"')
_REFUSES_A_FIELD = (400, 403, 422)
REFUSALS = (429, 503, 529)
"""The statuses with which a server sheds load."""
_ABOUT_LIMITS = re.compile(r"ratelimit|retry-after", re.IGNORECASE)


def may_call_model(method: str, path: str, agent: str = "") -> bool:
    """Whether the recorder must be asked about a request. `agent` is its User-Agent header."""
    if method != "POST":
        return method == "GET" and bool(POLLED_PATH.search(path))
    return bool(KNOWN_PATH.search(path) or _OTHER_PATH.search(path) or PROVIDERS_SDK.match(agent))


def service_at(url: str) -> str | None:
    """Returns the host of a request that runs no model, unless its reply cannot bear on an answer."""
    parts = urlsplit(url)
    return None if _NO_BEARING_ON_ANSWERS.search(parts.path) else parts.hostname


def request_message(
    method: str, url: str, headers: Mapping[str, str], body: bytes, as_is: bool, timeout: float | None = None
) -> WorkerMessage:
    """Asks whether a request may be sent. Unless it is to go `as_is`, the recorder may change its body."""
    return {
        "op": "request",
        "id": os.urandom(8).hex(),
        "method": method,
        "url": url,
        "headers": {name.lower(): value for name, value in headers.items() if _SHAPING_HEADER.search(name)},
        "patience": timeout or headers.get("x-stainless-read-timeout") or headers.get("x-stainless-timeout"),
        "agent": headers.get("user-agent") or "",
        "body": carried(body),
        "as_is": as_is,
    }


def carried(body: bytes) -> str:
    """Returns any bytes as text for a message. `unpacked` gives them back."""
    return body.decode(errors="surrogateescape")


def unpacked(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def without_usage_chunk(lines: bytes) -> bytes:
    """Chat completions stream their usage only on request, in a last chunk that others do not expect."""
    return _USAGE_CHUNK.sub(b"", lines)


class Transfer:
    """Carries out the recorder's reply to a `request_message`."""

    def __init__(self, reply: WorkerMessage, tell: Callable[[WorkerMessage], None]) -> None:
        self.answer: tuple[int, dict[str, str], bytes] | None = None
        """The status, headers and body to give in place of sending it: a replay, or a refusal."""
        if "refused" in reply:
            # An SDK would take an exception for a network fault, and retry.
            error = {"type": "error", "error": {"type": "billing_error", "message": reply["refused"]}}
            headers = {"content-type": "application/json", "x-should-retry": "false"}
            self.answer = 402, headers, json.dumps(error).encode()
        elif "replay" in reply:
            self.answer = 200, {"content-type": reply["type"]}, unpacked(reply["replay"])
        self.changed_body = unpacked(reply["body"]) if "body" in reply else None
        """The body to send instead, which asks for a stream's usage."""
        self._id, self._tell, self._started = reply.get("id"), tell, time.perf_counter()
        self._received, self._passed_on = bytearray(), 0
        self._resends: bool = reply.get("resends", False)
        self._limits: dict[str, str] = {}
        self.as_is = self.changed_body is None
        """Whether to send it again as it was written, if it is to be sent again."""

    @property
    def is_open(self) -> bool:
        """Whether the recorder waits to be told how it ends."""
        return self._id is not None

    @property
    def lacks_only_usage(self) -> bool:
        """Whether a stream of chat completions has said why it stops, so that only its usage is to come."""
        return self.is_open and bool(_FINISHED.search(self._received))

    def responded(self, status: int, headers: Mapping[str, str]) -> bool:
        """Takes the response's head, and reports an error. Returns whether to send the request again."""
        self._limits = {name.lower(): value for name, value in headers.items() if _ABOUT_LIMITS.search(name)}
        if status < 300:
            return False
        self._end(status=status, is_json="json" in headers.get("content-type", ""))
        if self.changed_body is not None and status in _REFUSES_A_FIELD:
            self.as_is = True
            return True
        return self._resends and status in REFUSALS

    def failed(self, error: BaseException) -> None:
        # Over aiohttp a dropped connection is a ConnectError too, but then its cause says so.
        never_sent = re.match(r"Connect(Error|Timeout)|PoolTimeout|ClientConnector", type(error).__name__)
        was_dropped = type(error.__cause__).__name__.startswith(("Server", "ClientOS", "ClientConnection"))
        gave_up = bool(re.search("Timeout|Cancelled", type(error).__name__))
        self._end(was_sent=was_dropped or not never_sent, gave_up=gave_up)

    def receive(self, chunk: bytes) -> bytes:
        """Keeps a part of the response's body, and returns what the caller is to see. It ends with b""."""
        self._received += chunk
        if self.changed_body is None:
            return chunk
        end = self._received.rfind(b"\n") + 1 if chunk else len(self._received)
        lines, self._passed_on = bytes(self._received[self._passed_on : end]), end
        return without_usage_chunk(lines)

    def finish(self) -> None:
        """Reports what was received. Does nothing the second time."""
        self._end(body=carried(bytes(self._received)), seconds=time.perf_counter() - self._started)

    def _end(self, **how: object) -> None:
        request, self._id = self._id, None
        if request is not None:
            self._tell({"op": "ended", "id": request, "limits": self._limits, **how})
