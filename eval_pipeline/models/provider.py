"""What the providers' APIs have in common."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Annotated, Any, Literal, Protocol
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator

from eval_pipeline.models.price_terms import Terms
from eval_pipeline.models.prices import Prices
from eval_pipeline.models.request import Api
from eval_pipeline.models.responses import ToolCall
from eval_pipeline.records.values import Json

NO_KEY = "none"
"""Sent to a server that gets no key, since the SDKs demand one."""

OWN_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
_CLOUD_VARIABLES = {
    "bedrock": ["AWS_REGION", "ANTHROPIC_BEDROCK_BASE_URL"],
    "vertex": ["CLOUD_ML_REGION", "ANTHROPIC_VERTEX_PROJECT_ID", "ANTHROPIC_VERTEX_BASE_URL"],
    "azure": ["AZURE_OPENAI_ENDPOINT", "OPENAI_API_VERSION"],
}
# Azure has none, since each of its hosts is one customer's.
_PROVIDERS_HOSTS = {
    "anthropic": r"api\.anthropic\.com",
    "openai": r"([a-z]{2}\.)?api\.openai\.com",
    "bedrock": r"(vpce-[\w-]+\.)?bedrock-runtime(-fips)?\.[a-z]{2}(-[a-z]+)+-\d(\.vpce)?\.amazonaws\.com",
    "vertex": r"([\w-]+-)?aiplatform(\.[a-z]{2}\.rep)?\.googleapis\.com",
}


def _checked_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("this is no server's address. Write it like http://localhost:8000/v1")
    if parts.password or set(parse_qs(parts.query)) - {"api-version"}:
        raise ValueError(
            "a password or a query here would be stored with the run. "
            "Put this address in ANTHROPIC_BASE_URL or OPENAI_BASE_URL instead"
        )
    return url


def _checked_variable(name: str) -> str:
    if not name.isidentifier():
        raise ValueError("this is the name of an environment variable, such as MY_API_KEY, and not the key")
    return name


Platform = Literal["bedrock", "vertex", "azure"]
OpenAIApi = Literal["chat", "responses"]
BaseUrl = Annotated[str, AfterValidator(_checked_url)]
VariableName = Annotated[str, AfterValidator(_checked_variable)]


@dataclass(frozen=True)
class Endpoint:
    """Where a model is served."""

    provider: Literal["anthropic", "openai"]
    model: str
    base_url: str | None = None
    api_key_env: str | None = None
    timeout: float = 300
    platform: Platform | None = None
    api: OpenAIApi | None = None

    @property
    def url(self) -> str:
        """The server, where no `platform` is given."""
        return self.base_url or os.environ.get(f"{self.provider.upper()}_BASE_URL") or OWN_URLS[self.provider]

    @property
    def variables(self) -> list[str]:
        """The environment variables that say where the server is."""
        if self.base_url:
            return []
        return _CLOUD_VARIABLES[self.platform] if self.platform else [f"{self.provider.upper()}_BASE_URL"]

    @property
    def address_variable(self) -> str:
        """The environment variable that names the server where `base_url` does not."""
        if self.platform == "azure":
            return "AZURE_OPENAI_ENDPOINT"
        return "_".join(filter(None, [self.provider, self.platform, "base_url"])).upper()

    @property
    def is_third_party(self) -> bool:
        """Whether only the suite names this server, so that the environment's credentials are not for it."""
        if not self.base_url or self._is_providers_host:
            return False
        named, usual = self.base_url, os.environ.get(self.address_variable, "")
        return named.partition("?")[0].rstrip("/") != usual.partition("?")[0].rstrip("/")

    @property
    def is_providers_own(self) -> bool:
        """Whether the provider's rules hold. Another server that `base_url` names may take more, or less."""
        return not self.base_url or self.platform is not None or self._is_providers_host

    @property
    def _is_providers_host(self) -> bool:
        hosts = _PROVIDERS_HOSTS.get(self.platform or self.provider)
        return bool(hosts and re.match(rf"https://{hosts}(:443)?(/|$)", self.base_url or "", re.ASCII))

    @property
    def seller(self) -> str:
        """Whose prices apply: a URL, or a cloud's name."""
        return self.platform or self.url

    def terms(self, params: Json) -> Terms:
        """Returns the terms that a request with these fields asks for."""
        region = f"/locations/{os.environ.get('CLOUD_ML_REGION', 'global')}"
        return Terms.asked(params, self.model, region if self.platform == "vertex" else self.seller)

    def prices(self, prices: Prices, params: Json) -> Prices:
        """Returns the prices of a request with these fields."""
        return prices.at(self.seller, self.terms(params))


@dataclass(frozen=True)
class RequestSettings:
    """All of a request but its messages."""

    max_tokens: int
    system: str = ""
    schema: Json | None = None
    tools: list[Json] = field(default_factory=list)
    """Each has a `name`, a `doc` and a `schema`."""
    cache: Literal["5m", "1h"] | None = None
    continues: bool = False
    """Later requests may repeat this one's messages."""
    params: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Attachment:
    """An image or a PDF."""

    media_type: str
    base64: str


@dataclass(frozen=True)
class ToolResult:
    call: ToolCall
    text: str
    is_error: bool = False


@dataclass(frozen=True)
class Route:
    """One of a provider's APIs, and how a request is sent through it."""

    api: Api
    path: str
    streamed: Json
    """What a request's body gains to be streamed."""
    headers: dict[str, str] = field(default_factory=dict)
    translate: Callable[[Json], Json] = lambda body: body
    """Rewrites what `Provider.body` gives for this API."""
    refusal: Callable[[int, str], str | None] = lambda status, said: None
    """Given an error's status and body, returns the remedy if the request needs another API."""


class Provider(Protocol):
    """One provider's formats. Each provider is a module with these names."""

    KEY_VARIABLE: str

    def routes(self, endpoint: Endpoint, body: Json) -> list[Route]:
        """The APIs that may serve a request, the likeliest first."""

    def sdk(self) -> ModuleType:
        """Imports the SDK, or raises `Fatal`."""

    def connect(self, endpoint: Endpoint, key: str | None, options: dict[str, Any]) -> Any:
        """The SDK's async client, with these options. Raises `Fatal` without a key that is needed."""

    def fit_schema(self, schema: Json) -> Json:
        """The schema in the subset that the API takes."""

    def body(self, endpoint: Endpoint, ask: RequestSettings, messages: list[Json]) -> Json: ...

    def user(self, text: str, attachments: list[Attachment]) -> Json: ...

    def tool_results(self, results: list[ToolResult]) -> list[Json]: ...
