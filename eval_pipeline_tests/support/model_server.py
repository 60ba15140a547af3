"""A loopback server for Anthropic's Messages and Batches, and OpenAI's chat completions and Responses.

    with ModelServer(lambda request: Say(value={"verdict": "scam"})) as server:
        monkeypatch.setenv(...)  # for each of server.env
        ...
        assert server.requests[0].prompt == "..."

The script runs for every request, and returns a `Say`, a text, or a JSON value. Any other path is served too,
for `http` variants. For benchmarks, `python -m eval_pipeline_tests.support.model_server` prints its URL and
serves.
"""

import argparse
import asyncio
import json
import random
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from aiohttp import web

from eval_pipeline_tests.support import model_wire

KEY = "sk-ant-test-Loopback0123456789abcdefghij"


@dataclass
class Say:
    """What the server does with one request."""

    text: str = ""
    value: Any = None
    """Sent as JSON text, in place of `text`."""
    thinking: str | None = None
    """Sent as a thinking block, or in the field `reasoning`."""
    tools: list[tuple[str, Any]] = field(default_factory=list)
    """(name, arguments) of each tool call."""
    stop: str | None = None
    """In Anthropic's words: `refusal`, `max_tokens`, ..."""
    usage: dict[str, int] | None = None
    """In Anthropic's words. The default is a token for every four bytes, within `max_tokens`."""
    status: int = 200
    """With an error status, `text` is the message."""
    code: str | None = None
    """The error's code. In a batch, `expired` expires the item."""
    headers: dict[str, str] = field(default_factory=dict)
    delay: float = 0
    gap: float = 0
    """Seconds between the events of a stream."""
    drop: bool = False
    """Closes the connection with no answer; a stream is cut before its usage."""
    body: Any = None
    """Sent as the whole response: text as it is, all else as JSON."""


@dataclass
class Request:
    api: str
    """`anthropic`, `openai`, `responses`, `batch` (one item of a batch) or `http`."""
    path: str
    headers: dict[str, str]
    body: Any
    number: int = 0
    in_flight: int = 0
    """Requests in progress when this one came, itself included."""
    time: float = field(default_factory=time.monotonic)
    said: Say | None = None
    usage: dict[str, int] | None = None
    """What was billed. None for a refused request."""

    @property
    def system(self) -> str:
        given = self.body.get("system") or self.body.get("instructions")
        return model_wire.text_of(given) or "".join(self._texts("system"))

    @property
    def prompt(self) -> str:
        """The latest user text."""
        return next((text for text in reversed(self._texts("user")) if text), "")

    @property
    def schema(self) -> dict | None:
        holder = self.body.get("output_config", {}).get("format") or self.body.get("text", {}).get("format")
        return (holder or self.body.get("response_format", {}).get("json_schema", {})).get("schema")

    @property
    def tool_results(self) -> list[str]:
        lists = [m["content"] for m in self._messages if isinstance(m.get("content"), list)]
        results = [block for blocks in lists for block in blocks if block["type"] == "tool_result"]
        outputs = [m["output"] for m in self._messages if m.get("type") == "function_call_output"]
        return [model_wire.text_of(block["content"]) for block in results] + self._texts("tool") + outputs

    @property
    def _messages(self):
        given = self.body.get("input") or self.body["messages"]
        return [{"role": "user", "content": given}] if isinstance(given, str) else given

    def _texts(self, role):
        return [model_wire.text_of(m["content"]) for m in self._messages if m.get("role") == role]


class ModelServer:
    def __init__(self, script=lambda request: "ok", *, port=0, keep=True):
        self.script = script
        self.requests: list[Request] = []
        self.batches: dict[str, dict] = {}
        self.hold_batches = False
        """While true, no batch ends."""
        self.on_batch = lambda batch: Say()
        """How a batch's creation is answered. With `drop` or `delay` the batch exists all the same."""
        self.on_download = lambda lines: lines
        """What becomes of the lines of a batch's results on their way."""
        self._port, self._keep, self._count, self._in_flight = port, keep, 0, 0

    @property
    def env(self) -> dict[str, str]:
        return {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEY,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": KEY,
        }

    @property
    def answered(self) -> list[Request]:
        """The requests that were billed."""
        return [request for request in self.requests if request.usage is not None]

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=2**28)
        app.router.add_post("/v1/messages/batches", self._create_batch)
        app.router.add_get("/v1/messages/batches", self._list_batches)
        app.router.add_get("/v1/messages/batches/{id}", self._get_batch)
        app.router.add_get("/v1/messages/batches/{id}/results", self._batch_results)
        app.router.add_route("*", "/{path:.*}", self._serve)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    def _decide(self, api, http, body) -> Request:
        self._count += 1
        headers = {name.lower(): value for name, value in http.headers.items()}
        request = Request(api, http.path_qs, headers, body, self._count, self._in_flight)
        if self._keep:
            self.requests.append(request)
        said = self.script(request)
        if not isinstance(said, Say):
            said = Say(said) if isinstance(said, str) else Say(value=said)
        if said.value is not None:
            said = Say(**{**vars(said), "text": json.dumps(said.value)})
        request.said = said
        if said.status == 200 and said.code is None:
            request.usage = {} if api == "http" or body is None else model_wire.usage_of(request)
        return request

    async def _serve(self, http):
        api, from_path = model_wire.api_of(http.path)
        raw = await http.read()
        self._in_flight += 1
        try:
            request = self._decide(
                api, http, (json.loads(raw) | from_path if from_path else json.loads(raw)) if raw else None
            )
            said = request.said
            if said.delay:
                await asyncio.sleep(said.delay)
        finally:
            self._in_flight -= 1
        if said.status == 200 and said.body is None and api != "http" and request.body.get("stream"):
            return await self._stream(http, request)
        if api == "http" and said.body is None and said.status == 200:
            return self._respond(http, said, said.text if said.value is None else said.value)
        return self._respond(http, said, model_wire.response(request) if said.body is None else said.body)

    def _respond(self, http, said, body):
        if said.drop:
            http.transport.abort()
        if isinstance(body, str):
            return web.Response(text=body, status=said.status, headers=said.headers)
        return web.json_response(body, status=said.status, headers=said.headers)

    async def _stream(self, http, request):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(http)
        events = model_wire.events(request)
        for event in events[:2] if request.said.drop else events:
            await response.write(model_wire.aws_frame(event) if "/invoke" in http.path else event.encode())
            await asyncio.sleep(request.said.gap)
        if request.said.drop:
            http.transport.close()
        return response

    async def _create_batch(self, http):
        items = (await http.json())["requests"]
        batch = {"id": f"msgbatch_{len(self.batches) + 1}", "created": datetime.now(UTC), "items": items}
        said = self.on_batch(batch)
        if said.status != 200:
            return self._respond(http, said, model_wire.error("anthropic", said))
        batch["results"] = [
            {
                "custom_id": item["custom_id"],
                "result": model_wire.batch_result(self._decide("batch", http, item["params"])),
            }
            for item in items
        ]
        self.batches[batch["id"]] = batch
        await asyncio.sleep(said.delay)
        return self._respond(http, said, model_wire.batch(batch, self.url, ended=False))

    async def _list_batches(self, http):
        data = [model_wire.batch(b, self.url, not self.hold_batches) for b in reversed(self.batches.values())]
        return web.json_response({"data": data, "has_more": False, "first_id": None, "last_id": None})

    async def _get_batch(self, http):
        if (batch := self.batches.get(http.match_info["id"])) is None:
            return web.json_response(model_wire.error("anthropic", Say(status=404)), status=404)
        return web.json_response(model_wire.batch(batch, self.url, not self.hold_batches))

    async def _batch_results(self, http):
        lines = [json.dumps(line) for line in reversed(self.batches[http.match_info["id"]]["results"])]
        return web.Response(text="\n".join(self.on_download(lines)) + "\n", content_type="application/binary")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--text", default="ok")
    parser.add_argument("--delay", type=float, default=0, help="seconds before each answer")
    parser.add_argument("--refuse", type=float, default=0, help="share of requests refused with 429")
    parser.add_argument("--retry-after", help="the header sent with a 429")
    parser.add_argument("--at-once", type=int, help="requests beyond so many in flight are refused")
    options = parser.parse_args()
    chance = random.Random(0)
    refusal = Say(status=429, headers={"retry-after": options.retry_after} if options.retry_after else {})
    answer = Say(options.text, delay=options.delay)

    def script(request):
        is_full = options.at_once and request.in_flight > options.at_once
        return refusal if is_full or chance.random() < options.refuse else answer

    with ModelServer(script, port=options.port, keep=False) as server:
        print(server.url, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
