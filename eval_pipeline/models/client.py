"""Sends our own requests to one model, through the recorder and with retries."""

import asyncio
import json
import os
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar
from urllib.parse import urlencode

from eval_pipeline.models import anthropic_api, openai_api, platforms
from eval_pipeline.models.budget import RunBudget
from eval_pipeline.models.concurrency import Concurrency
from eval_pipeline.models.http_faults import Server, connection_fault, error_text, host_of
from eval_pipeline.models.prices import Prices
from eval_pipeline.models.provider import NO_KEY, Endpoint, Provider, Route
from eval_pipeline.models.recorder import RecordedRequest, Recorder, Recordings
from eval_pipeline.models.request import Api, ModelRequest, may_write_cache
from eval_pipeline.models.responses import Response
from eval_pipeline.models.retries import Retrier, Transient
from eval_pipeline.models.streams import whole_response
from eval_pipeline.models.token_bound import input_bound
from eval_pipeline.records.problems import CallError, Fatal
from eval_pipeline.records.result import QUEUED, Stop, Usage
from eval_pipeline.records.values import Json, excerpt
from eval_pipeline.runtime.secrets import redact, register, register_url

T = TypeVar("T")

PROVIDERS: dict[str, Provider] = {"anthropic": anthropic_api, "openai": openai_api}
_LONGEST_UNSTREAMED = 10_000
"""A longer reply could outlast the time-out, and would be paid for at each attempt."""
_SLOWEST_TOKENS_A_SECOND = 5
_ATTEMPTS_TO_FINISH = 3
_PROTOCOL_HEADER = re.compile(
    r"host|connection|user-agent|accept(-encoding)?|content-(type|length)|anthropic-version|x-stainless-.*"
)


class WrongApi(Fatal):
    """The server does not serve the request through the API that it was sent to."""


@dataclass(frozen=True, slots=True)
class Exchange:
    """One request that was answered and paid for."""

    response: Response
    usage: list[Usage]
    """Priced. The first is its tokens, and has no model and no price when the server reported none."""
    seconds: float | None

    @classmethod
    def replayed(cls, recorded: RecordedRequest) -> Self | None:
        """Returns the exchange that a recording gave, or None if the request is still to be sent."""
        if recorded.replayed and recorded.response:
            return cls(recorded.response, recorded.usage, recorded.replayed.seconds)
        return None

    @property
    def fault(self) -> str | None:
        """Why it is no answer, and no step towards one."""
        response = self.response
        if response.fault:
            return f"the model did not finish: {excerpt(redact(response.fault), 2000)}"
        if response.text.strip() or response.tool_calls or response.stop == Stop.REFUSAL:
            return None
        if response.stop == Stop.TRUNCATED:
            return "the reply was cut off before any answer, as when thinking takes it all. Raise max_tokens"
        return "the reply holds only reasoning, and no answer" if response.reasoning else None


def request_bound(
    endpoint: Endpoint, body: Json, max_tokens: int, prices: Prices, more_input: int = 0
) -> float | None:
    """The most that a request can cost, if it grows by no more than `more_input` tokens."""
    caching = may_write_cache(PROVIDERS[endpoint.provider].routes(endpoint, body)[0].api, body)
    size = input_bound(body) + more_input
    return endpoint.prices(prices, body).worst_case(endpoint.model, size, max_tokens, caching=caching)


class ModelClient:
    """One model behind its SDK. Get one from `open_client`."""

    def __init__(
        self, endpoint: Endpoint, sdk_client: Any, budget: RunBudget, prices: Prices, concurrency: Concurrency
    ) -> None:
        self.endpoint = endpoint
        self.provider = PROVIDERS[endpoint.provider]
        self.sdk_client = sdk_client
        self._sdk = self.provider.sdk()
        self.recorder = Recorder(prices, budget, concurrency)
        self.server = Server(host_of(str(sdk_client.base_url)), _key_remedy(endpoint), endpoint.model)
        self.retrier = Retrier(self.server.name, budget.stopped)
        self._served_api: Api | None = None
        """The API through which the server has answered."""

    def request(self, body: Json, route: Route | None = None) -> ModelRequest:
        """Returns the request as it would be read if the user's code had sent it."""
        endpoint, route = self.endpoint, route or self.provider.routes(self.endpoint, body)[0]
        url = str(self.sdk_client.base_url).rstrip("/") + route.path
        url = f"{url}?{urlencode(self.sdk_client.default_query)}".rstrip("?")
        sent, terms = route.translate(body), endpoint.terms(body)
        return ModelRequest(route.api, url, sent, endpoint.model, route.headers, endpoint.seller, terms)

    async def send(
        self, body: Json, recordings: Recordings, is_usable: Callable[[Response], bool] = lambda _: True
    ) -> Exchange:
        """Raises `CallError`, `Fatal` or `CapReached`. A reply is replayed only if it `is_usable`."""

        async def attempt() -> Exchange:
            routes = self.provider.routes(self.endpoint, body)
            *others, last = (route for route in routes if self._served_api in (None, route.api))
            for route in others:
                with suppress(WrongApi):
                    return await self._attempt(route, body, recordings, is_usable)
            return await self._attempt(last, body, recordings, is_usable)

        return await self.retrier.run(attempt)

    async def guarded(
        self, request: Awaitable[T], seconds: float | None = None, route: Route | None = None
    ) -> T:
        """Awaits a request of the SDK, whose errors become `Transient`, `CallError` or `Fatal`."""
        try:
            async with asyncio.timeout(seconds or self.endpoint.timeout):
                return await request
        except self._sdk.APIStatusError as error:
            status, said = error.status_code, error.response.text
            if route and (remedy := route.refusal(status, said)):
                refused = f"{self.server.name} refused {route.path} for {self.endpoint.model}"
                raise WrongApi(f"{refused} (HTTP {status}: {error_text(said)}). {remedy}") from None
            raise self.server.status_fault(status, error.response.headers, said) from None
        except (self._sdk.APIConnectionError, TimeoutError) as error:
            raise connection_fault(error) from None
        except getattr(self._sdk, "CredentialsError", ()) as error:
            raise Fatal(f"The credentials cannot be loaded: {redact(str(error))}") from None
        except Exception as error:
            if self.endpoint.platform:
                raise platforms.not_set_up(self.endpoint, error) from None
            raise

    async def _attempt(
        self, route: Route, body: Json, recordings: Recordings, is_usable: Callable[[Response], bool]
    ) -> Exchange:
        request, limit = self.request(body, route), self.endpoint.timeout
        if (longest := request.output_limit or 0) > _LONGEST_UNSTREAMED:
            # The SDK's own time-out then limits the silence between two parts.
            request = self.request(body | route.streamed, route)
            limit += longest / _SLOWEST_TOKENS_A_SECOND
        recorded = await self.recorder.start(request, recordings, patience=limit)
        if replayed := Exchange.replayed(recorded):
            self._served_api = route.api
            return replayed
        # Bytes spare the SDK's walk of the request, but a cloud's client must move the model into the path.
        sent = (
            {"body": request.body}
            if self.endpoint.platform
            else {"content": json.dumps(request.body).encode()}
        )
        started = time.perf_counter()
        try:
            whole, options = self._sdk.AsyncAPIResponse[bytes], {"headers": route.headers}
            post = self.sdk_client.post(route.path, cast_to=whole, options=options, **sent)
            reply = await self.guarded(post, limit, route)
            raw = await reply.read()
            seconds, response = time.perf_counter() - started, self._response(raw, route.api)
        except BaseException as fault:
            if isinstance(fault, Transient) and fault.refused:
                recorded.refused(fault.retry_after)
            is_known = isinstance(fault, CallError | Fatal | Transient)
            recorded.failed(may_be_billed=not is_known or getattr(fault, "maybe_billed", False))
            raise
        self._served_api = route.api
        fault_found = Exchange(response, [], seconds).fault
        recorded.answered(
            raw, seconds, reply.headers, lambda response: not fault_found and is_usable(response)
        )
        if fault_found and response.fault:
            raise Transient(fault_found, attempts=_ATTEMPTS_TO_FINISH)
        return Exchange(response, recorded.usage, QUEUED if recorded.was_queued else seconds)

    def _response(self, raw: bytes, api: Api) -> Response:
        try:
            if (data := whole_response(raw, api.join)) is None:
                raise Transient("the stream ended early", maybe_billed=True, attempts=_ATTEMPTS_TO_FINISH)
            # A failure that comes with its usage is read, so that it is counted.
            if data.get("error") and not (data.get("choices") or ("output" in data and data.get("usage"))):
                raise self.server.reported_fault(data["error"])
            return api.read(data)
        except (ValueError, LookupError, TypeError, AttributeError):
            said = excerpt(redact(raw.decode(errors="replace")), 500)
            cause = f"the response is not in the {self.endpoint.provider} format; check the base URL"
            raise Transient(cause, said, maybe_billed=True, attempts=1) from None


@asynccontextmanager
async def open_client(
    endpoint: Endpoint, budget: RunBudget, prices: Prices, concurrency: Concurrency
) -> AsyncIterator[ModelClient]:
    """Raises `Fatal` when the key or the SDK is missing. Sends nothing."""
    provider = PROVIDERS[endpoint.provider]
    key = None
    if endpoint.api_key_env and not (key := os.environ.get(endpoint.api_key_env)):
        raise Fatal(f"No API key for {endpoint.model}. Set {endpoint.api_key_env}, then run again.")
    sdk = provider.sdk()
    timeout = sdk.Timeout(endpoint.timeout, connect=min(10, endpoint.timeout), pool=None)
    options: dict[str, Any] = {"max_retries": 0, "timeout": timeout}
    hooks = []
    if endpoint.is_third_party:
        # Given a key, an SDK looks for no other. It still adds headers from the environment.
        key = key or NO_KEY
        hooks.append(partial(_drop_other_headers, key))
        is_azure = endpoint.platform == "azure"
        options["default_headers"] = {"api-key": key} if is_azure else {"Authorization": f"Bearer {key}"}
    options["http_client"] = sdk.DefaultAioHttpClient(event_hooks={"request": hooks})
    connect = partial(platforms.connect, sdk) if endpoint.platform else provider.connect
    async with connect(endpoint, key, options) as sdk_client:
        secret = getattr(sdk_client, "api_key", None) or getattr(sdk_client, "auth_token", None) or ""
        if not (secret.isascii() and secret.isprintable()):
            variable = endpoint.api_key_env or provider.KEY_VARIABLE
            raise Fatal(f"{variable} holds a line break or another character that no key has. Set it again.")
        if sdk_client.base_url.scheme not in ("http", "https"):
            raise Fatal(f"The base URL for {endpoint.model} must start with http:// or https://.")
        register(key)
        register_url(str(sdk_client.base_url) if endpoint.platform else endpoint.url)
        yield ModelClient(endpoint, sdk_client, budget, prices, concurrency)


async def _drop_other_headers(key: str, request: Any) -> None:
    """Leaves a request only the headers that the protocol needs, and those that carry `key`."""
    for name, value in list(request.headers.items()):
        if not _PROTOCOL_HEADER.fullmatch(name) and value.removeprefix("Bearer ") != key:
            del request.headers[name]


def _key_remedy(endpoint: Endpoint) -> str:
    if endpoint.is_third_party and not endpoint.api_key_env:
        return (
            "No key was sent, since a server that `base_url` names gets one only if you say so. Beside "
            "`base_url`, add `api_key_env` with the name of the variable that holds this server's key. "
            f"Or set {endpoint.address_variable} to this address, to send it your usual credentials."
        )
    if endpoint.platform and not endpoint.api_key_env:
        return platforms.SET_UP[endpoint.platform]
    variable = endpoint.api_key_env or PROVIDERS[endpoint.provider].KEY_VARIABLE
    return f"Set {variable} to a valid key that may use {endpoint.model}, then run again."
