"""OpenAI's models, and servers such as vLLM, Ollama and llama.cpp, as a `Provider`."""

import copy
import os
import re
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl

from eval_pipeline.models import responses_api
from eval_pipeline.models.model_names import is_openais_reasoner
from eval_pipeline.models.provider import NO_KEY, Attachment, Endpoint, RequestSettings, Route, ToolResult
from eval_pipeline.models.request import COMPLETIONS
from eval_pipeline.models.schemas import is_object, parts_of, takes_anything
from eval_pipeline.records.problems import Fatal
from eval_pipeline.records.values import Json

KEY_VARIABLE = "OPENAI_API_KEY"

_OWN_HOSTS = re.compile(r"https://[^/]*\b(openai\.com|azure\.com)(/|$)")
# OpenAI's words, and Azure's.
_NEEDS_RESPONSES = re.compile(r"v1/responses|chatCompletion operation does not work")
_NOT_IN_STRICT_MODE = {
    "oneOf",
    "allOf",
    "not",
    "if",
    "dependentRequired",
    "dependentSchemas",
    "patternProperties",
    "uniqueItems",
    "prefixItems",
    "contains",
}


def sdk() -> ModuleType:
    try:
        import openai
    except ImportError:
        raise Fatal("OpenAI's SDK is not installed. Run: pip install openai") from None
    return openai


def connect(endpoint: Endpoint, key: str | None, options: dict[str, Any]) -> Any:
    key = key or os.environ.get(KEY_VARIABLE)
    if not key and _OWN_HOSTS.match(endpoint.url):
        raise Fatal(
            f"No API key for {endpoint.model}. Set {KEY_VARIABLE}, or `base_url` for a server of your own."
        )
    # The SDK would append its paths to a query. One with an api-version is Azure's, which has its own header.
    url, _, query = endpoint.url.partition("?")
    if key and "api-version=" in query:
        options = options | {"default_headers": {**options.get("default_headers", {}), "api-key": key}}
    return sdk().AsyncOpenAI(
        api_key=key or NO_KEY,
        base_url=url,
        default_query=dict(parse_qsl(query)),
        **options,
    )


def is_at_openai(endpoint: Endpoint) -> bool:
    """Whether requests go straight to OpenAI or Azure, with no gateway that could mend them."""
    return bool(endpoint.platform or _OWN_HOSTS.match(endpoint.url))


def uses_responses(endpoint: Endpoint, params: Json, has_tools: bool) -> bool:
    """Whether a request goes to the Responses API first."""
    if endpoint.api:
        return endpoint.api == "responses"
    # A gateway may make a chat completion of it, and drop the params that have no place there.
    may_be_chat = not is_at_openai(endpoint) and responses_api.UNSENDABLE_PARAMS & set(params)
    is_needed = responses_api.is_needed(endpoint.model, params, has_tools)
    return endpoint.is_providers_own and is_needed and not may_be_chat


def routes(endpoint: Endpoint, body: Json) -> list[Route]:
    """Without `api`, the other one is there for a server that refuses the first, which costs nothing."""
    streamed = {"stream": True, "stream_options": {"include_usage": True}}
    both = [Route(COMPLETIONS, "/chat/completions", streamed, refusal=_refusal), responses_api.ROUTE]
    if uses_responses(endpoint, body, "tools" in body):
        both.reverse()
    return both[:1] if endpoint.api else both


def _refusal(status: int, said: str) -> str | None:
    if status in (400, 404) and _NEEDS_RESPONSES.search(said):
        return "This needs the Responses API. Set `api: responses`, with a server that has it."
    return None


def fit_schema(schema: Json) -> Json:
    """Closes each object that lists its properties, as strict mode demands."""
    fitted = copy.deepcopy(schema)
    for _, part in parts_of(fitted):
        if is_object(part) and "properties" in part:
            part.setdefault("additionalProperties", False)
    return fitted


def body(endpoint: Endpoint, ask: RequestSettings, messages: list[Json]) -> Json:
    # OpenAI's reasoning models refuse the old name; some other servers ignore the new one.
    is_new = is_at_openai(endpoint) or is_openais_reasoner(endpoint.model)
    system = [{"role": "system", "content": ask.system}] if ask.system else []
    request = {
        **ask.params,
        "model": endpoint.model,
        "max_completion_tokens" if is_new else "max_tokens": ask.max_tokens,
        "messages": system + messages,
    }
    if ask.tools:
        request["tools"] = [
            {
                "type": "function",
                "function": {
                    "name": tool["name"],
                    "description": tool["doc"] or "",
                    "parameters": tool["schema"],
                },
            }
            for tool in ask.tools
        ]
    if ask.schema is not None:
        described = {"name": "answer", "schema": ask.schema, "strict": is_strict(ask.schema)}
        request["response_format"] = {"type": "json_schema", "json_schema": described}
    return request


def user(text: str, attachments: list[Attachment]) -> Json:
    if not attachments:
        return {"role": "user", "content": text}
    parts: list[Json] = []
    for file in attachments:
        url = f"data:{file.media_type};base64,{file.base64}"
        if file.media_type.startswith("image/"):
            parts.append({"type": "image_url", "image_url": {"url": url}})
        else:
            parts.append({"type": "file", "file": {"filename": "document.pdf", "file_data": url}})
    return {"role": "user", "content": [*parts, *([{"type": "text", "text": text}] if text.strip() else [])]}


def tool_results(results: list[ToolResult]) -> list[Json]:
    return [{"role": "tool", "tool_call_id": result.call.id, "content": result.text} for result in results]


def is_strict(schema: Json) -> bool:
    """Whether strict mode takes it. Any other is sent as guidance, which a reply may still depart from."""
    parts = [part for _, part in parts_of(schema)]
    return (
        schema.get("type") == "object"
        and "anyOf" not in schema
        and not any(takes_anything(part) or _NOT_IN_STRICT_MODE & set(part) for part in parts)
        and all(
            part.get("additionalProperties") is False
            and set(part.get("required", ())) == set(part.get("properties", ()))
            for part in filter(is_object, parts)
        )
    )
