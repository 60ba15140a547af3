"""A request to a model, as read from what is about to be sent."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from eval_pipeline.models import responses, streams
from eval_pipeline.models.price_terms import Terms, stated_terms
from eval_pipeline.models.responses import Response
from eval_pipeline.records.values import Json, parse_json
from eval_pipeline.runtime.secret_values import is_secret_name
from eval_pipeline.runtime.transfer import PROVIDERS_SDK


@dataclass(frozen=True)
class Api:
    path: str
    """Matches the end of its URLs' paths. The group `model` is there if the body does not name the model."""
    reader: Callable[[Json], Response]
    join: streams.Join = lambda events: None

    def read(self, data: Json) -> Response:
        """Reads a whole response. Raises an error of lookup or of type if it is in another format."""
        return replace(self.reader(data), terms=stated_terms(data))


MESSAGES = Api(
    r"/messages$|/model/(?P<model>.*anthropic.+|arn:.+)/invoke(-with-response-stream)?$"
    r"|/anthropic/models/(?!count-tokens)(?P<vertex>.+):\w*[rR]awPredict$",
    responses.read_message,
    streams.join_message,
)
COMPLETIONS = Api(
    r"(/deployments/(?P<azure>[^/]+))?/chat/completions$", responses.read_completion, streams.join_completion
)
RESPONSES = Api(r"/responses$", responses.read_response, streams.join_response)
EMBEDDINGS = Api(r"/embeddings$|/(?P<model>[^/]+):(batchE|e)mbedContents?$", responses.read_embeddings)
GEMINI = Api(r"/(?P<model>[^/]+):(streamG|g)enerateContent$", responses.read_gemini, streams.join_gemini)
_APIS = (MESSAGES, COMPLETIONS, RESPONSES, EMBEDDINGS, GEMINI)

_FREE_PATH = re.compile(
    r"count[_-]?tokens|input_tokens|/(moderations|files|uploads|conversations|traces|cancel|oauth2?|token)\b",
    re.IGNORECASE,
)
_MODEL_IN_PATH = re.compile(r"/models?/[^/]+(/(converse|invoke)|:predict)")
_QUESTION_KEYS = {"messages", "message", "prompt", "input", "inputs", "texts", "documents"}
_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")
# These say who asks, or where to cache, and frameworks fill them in anew for each run.
_NO_PART_OF_THE_QUESTION = ("prompt_cache_key", "safety_identifier", "user", "metadata", "stream_options")


def may_write_cache(api: Api, body: Json) -> bool:
    """Anthropic's API caches only on request. Other servers decide by themselves."""
    return api is not MESSAGES or '"cache_control"' in json.dumps(body)


@dataclass(frozen=True)
class ModelRequest:
    api: Api | None
    """None for one that may cost money, in a format that is not read here."""
    url: str
    """The address, without any key or password."""
    body: Json
    model: str | None
    headers: Mapping[str, str]
    """The headers that bear on the reply."""
    seller: str
    """Whose prices apply: a URL, or a cloud's name."""
    terms: Terms

    @classmethod
    def parse(cls, url: str, content: bytes, headers: Mapping[str, str], agent: str = "") -> Self | None:
        """Reads a POST. Returns None if it runs no model. `agent` is its User-Agent header."""
        parts, body = urlsplit(url), {}
        with suppress(ValueError, TypeError, RecursionError):
            body = dict(parse_json(content))
        path = unquote(parts.path)
        api, found = next(((api, m) for api in _APIS if (m := re.search(api.path, path))), (None, None))
        names = [body.get("model"), *(found.groupdict().values() if found else ())]
        model = next((name for name in names if isinstance(name, str)), None)
        is_providers = PROVIDERS_SDK.match(agent) or _MODEL_IN_PATH.search(path)
        is_stored_prompt = api is RESPONSES and "prompt" in body
        # A tool's own service may take a `model` too, such as a car's.
        asks_a_model = model and (api or not _QUESTION_KEYS.isdisjoint(body))
        if not (asks_a_model or is_providers or is_stored_prompt) or (
            api is None and _FREE_PATH.search(path)
        ):
            return None
        query = "&".join(
            f"{name}={value}" for name, value in parse_qsl(parts.query) if not is_secret_name(name)
        )
        address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
        url, terms = f"{address}?{query}".rstrip("?"), Terms.asked(body, model, address)
        return cls(api if body else None, url, body, model, headers, address, terms)

    @cached_property
    def identity(self) -> str | None:
        """The same for two requests that ask the same. None if it depends on more than it says."""
        if self.api is None or self.body.get("conversation"):
            return None
        body = _without_call_ids(self.body) if self.api is GEMINI else self.body
        # Only these keys are sorted, since the order of a schema's properties bears on the reply.
        asked = sorted((key, value) for key, value in body.items() if key not in _NO_PART_OF_THE_QUESTION)
        return hashlib.sha256(
            json.dumps([self.url, sorted(self.headers.items()), asked]).encode()
        ).hexdigest()

    @property
    def output_limit(self) -> int | None:
        """The most tokens that it asks for in one reply, if it says."""
        if self.api is EMBEDDINGS:
            return 0
        settings = self.body | (self.body.get("generationConfig") or {})
        return next(
            (int(n) for key in _OUTPUT_LIMITS if isinstance(n := settings.get(key), int | float)), None
        )

    @property
    def most_output(self) -> int:
        """The most tokens that can be generated for it."""
        longest = 32_768 if (self.model or "").startswith(("gpt-3", "gpt-4")) else 128_000
        replies = self.body.get("n") or (self.body.get("generationConfig") or {}).get("candidateCount")
        limit = longest if self.output_limit is None or self.output_limit < 0 else self.output_limit
        return limit * (replies if isinstance(replies, int) else 1)

    @property
    def tools(self) -> Any:
        """The tools that it offers, as its API spells them, or None."""
        return self.body.get("tools") or self.body.get("functions") or None

    @property
    def advisors(self) -> list[str]:
        """The further models that its tools may consult."""
        tools = (tool for tool in self.body.get("tools") or () if isinstance(tool, dict))
        return [
            tool["model"] for tool in tools if str(tool.get("type")).startswith("advisor") and "model" in tool
        ]

    def asking_for_usage(self) -> Json | None:
        """Returns the body with a request for the stream's usage, unless that comes anyway."""
        options = self.body.get("stream_options") or {}
        if self.api is not COMPLETIONS or not self.body.get("stream") or options.get("include_usage"):
            return None
        return self.body | {"stream_options": options | {"include_usage": True}}

    def read(self, content: bytes) -> tuple[Json, Response | None]:
        """Returns a response as JSON, and what it says. That is None if it is cut short or cannot be read."""
        data: Json = {}
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            if self.api and (data := streams.whole_response(content, self.api.join) or {}):
                return data, self.api.read(data)
        return data, None


def _without_call_ids(value: Any, held_in: str = "") -> Any:
    """Gemini may give its tool calls no ids, and frameworks then make up random ones."""
    if isinstance(value, list):
        return [_without_call_ids(item) for item in value]
    if not isinstance(value, dict):
        return value
    if held_in in ("functionCall", "functionResponse"):
        return {key: item for key, item in value.items() if key != "id"}
    return {key: _without_call_ids(item, key) for key, item in value.items()}
