"""One request of a metered client, from its reservation to its settlement."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from eval_pipeline.runtime import recording, responses, streams
from eval_pipeline.runtime.metered_steps import MeteredSteps
from eval_pipeline.runtime.responses import Json
from eval_pipeline.runtime.token_bound import input_bound

_APIS: dict[str, tuple[Callable[[Json], responses.Response], streams.Join]] = {
    "/messages": (responses.read_message, streams.join_message),
    "/chat/completions": (responses.read_completion, streams.join_completion),
    "/responses": (responses.read_response, streams.join_response),
    "/embeddings": (responses.read_embeddings, lambda events: None),
}
# Bedrock and Vertex speak the Messages API, with the model in the path.
_CLOUD_PATH = re.compile(
    r"/model/(?P<bedrock>.+)/invoke(-with-response-stream)?$|/anthropic/models/(?!count-tokens)(?P<vertex>.+):\w*[rR]awPredict$"
)
_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_USAGE_CHUNK = re.compile(rb'^data:(?=.*"choices": ?\[\])(?=.*"usage": ?\{).*\n', re.MULTILINE)
_transcripts: WeakKeyDictionary[recording.Recording, MeteredSteps] = WeakKeyDictionary()


class MeteredRequest:
    """Wraps an httpx request, or one of its fork httpx2."""

    def __init__(self, record: recording.Recording, request: Any, api: str, body: Json) -> None:
        self.request = request
        self._record, self._api, self._body = record, api, body
        self._hold: Any = None
        self._received = bytearray()
        self._passed_on = 0
        if record not in _transcripts:
            _transcripts[record] = MeteredSteps(record)
        self._transcript = _transcripts[record]
        options = body.get("stream_options") or {}
        self._hides_usage = (
            api == "/chat/completions" and body.get("stream") and not options.get("include_usage")
        )
        if self._hides_usage:
            # This API streams its usage only on request, in a last chunk that the caller does not expect.
            content = json.dumps({**body, "stream_options": {**options, "include_usage": True}}).encode()
            headers = [pair for pair in request.headers.raw if pair[0].lower() != b"content-length"]
            self.request = type(request)(
                "POST", request.url, headers=headers, content=content, extensions=request.extensions
            )

    @classmethod
    def of(cls, request: Any) -> MeteredRequest | None:
        """Wraps a request. Returns None outside an evaluation, and for a request that runs no model."""
        record = recording.active()
        cloud = _CLOUD_PATH.search(request.url.path)
        api = "/messages" if cloud else next((api for api in _APIS if request.url.path.endswith(api)), None)
        if record is None or api is None or request.method != "POST":
            return None
        body = responses.json_in(request.content.decode(errors="replace"))
        if cloud and isinstance(body, dict):
            body["model"] = cloud["bedrock"] or cloud["vertex"]
        return cls(record, request, api, body) if isinstance(body, dict) and "model" in body else None

    def reserve(self) -> Any:
        """Blocks until the worst case is held. If it is refused, returns the response to give the SDK."""
        counts = {"input_tokens": input_bound(self._body), "output_tokens": self._output_bound()}
        url = self.request.url
        served = {"model": self._body["model"], "url": f"{url.scheme}://{url.netloc.decode()}{url.path}"}
        reply = self._record.ask({"op": "reserve", **served, **counts})
        if "refused" not in reply:
            self._hold = reply["hold"]
            self._transcript.request(self._body)
            return None
        # The SDK would take an exception for a network fault, and retry.
        httpx = sys.modules[type(self.request).__module__.partition(".")[0]]
        error = {"type": "error", "error": {"type": "billing_error", "message": reply["refused"]}}
        return httpx.Response(402, json=error, headers={"x-should-retry": "false"}, request=self.request)

    def failed(self, error: BaseException) -> None:
        # Over aiohttp a dropped connection is a ConnectError too, but then its cause says so.
        never_sent = type(error).__name__ in ("ConnectError", "ConnectTimeout", "PoolTimeout")
        cause = type(error.__cause__).__name__
        if never_sent and not cause.startswith(("Server", "ClientOS", "ClientConnection")):
            self._close("settle", usage=None)
        else:
            self._close("forfeit")

    def rejected(self, response: Any) -> None:
        if responses.may_be_billed(response.status_code, "json" in response.headers.get("content-type", "")):
            self._close("forfeit")
        else:
            self._close("settle", usage=None)

    def receive(self, chunk: bytes) -> bytes:
        """Keeps a part of the response's body, and returns what the SDK should see of it."""
        self._received += chunk
        if not self._hides_usage:
            return chunk
        end = self._received.rfind(b"\n") + 1 if chunk else len(self._received)
        lines, self._passed_on = bytes(self._received[self._passed_on : end]), end
        return _USAGE_CHUNK.sub(b"", lines)

    def finish(self) -> None:
        """Settles by what was received. Does nothing the second time."""
        if self._hold is None:
            return
        read, join = _APIS[self._api]
        try:
            data = streams.whole_response(bytes(self._received), join)
            response = None if data is None else read(data)
        except (ValueError, LookupError, TypeError, AttributeError):
            response = None
        model = self._body["model"]
        usage = {"model": model, **response.tokens} if response and response.tokens else None
        if response:
            self._transcript.response(model, response, usage)
        if usage:
            self._close("settle", usage=usage)
        else:
            self._close("forfeit", answered=response is not None)

    def _close(self, op: str, **parts: Any) -> None:
        hold, self._hold = self._hold, None
        # Once its call has ended the runner has forfeited the hold, and is not listening.
        if hold is not None and not self._record.has_ended:
            self._record.ask({"op": op, "hold": hold, **parts})

    def _output_bound(self) -> int:
        if self._api == "/embeddings":
            return 0
        longest = 32_768 if str(self._body["model"]).startswith(("gpt-3", "gpt-4")) else 128_000
        limit = next((self._body[key] for key in _OUTPUT_LIMITS if self._body.get(key)), longest)
        return int(limit) * int(self._body.get("n") or 1)
