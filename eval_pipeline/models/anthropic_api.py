"""Anthropic's Messages API, as a `Provider`."""

import copy
from dataclasses import replace
from types import ModuleType
from typing import Any

from eval_pipeline.models.model_names import claude_version
from eval_pipeline.models.provider import NO_KEY, Attachment, Endpoint, RequestSettings, Route, ToolResult
from eval_pipeline.models.request import MESSAGES
from eval_pipeline.models.schemas import parts_of
from eval_pipeline.records.problems import Fatal
from eval_pipeline.records.values import Json

KEY_VARIABLE = "ANTHROPIC_API_KEY"
OLD_BEDROCK_VERSION = "bedrock-2023-05-31"
_FAST_MODE = "fast-mode-2026-02-01"


def sdk() -> ModuleType:
    import anthropic

    return anthropic


def connect(endpoint: Endpoint, key: str | None, options: dict[str, Any]) -> Any:
    import anthropic

    try:
        client = anthropic.AsyncAnthropic(api_key=key, base_url=endpoint.base_url, **options)
    except anthropic.AnthropicError as error:
        raise Fatal(
            f"No API key for {endpoint.model}. Set {KEY_VARIABLE}, or mend the profile: {error}"
        ) from None
    if client.api_key or client.auth_token or client.credentials:
        return client
    if endpoint.base_url:
        return client.with_options(api_key=NO_KEY)
    raise Fatal(f"No API key for {endpoint.model}. Set {KEY_VARIABLE}, then run again.")


def routes(endpoint: Endpoint, body: Json) -> list[Route]:
    """Anthropic's own API takes betas in a header. A cloud takes them in the body, as `anthropic_beta`."""
    route = Route(MESSAGES, "/v1/messages", {"stream": True})
    betas = [_FAST_MODE] if body.get("speed") == "fast" else []
    if "anthropic_beta" in body and not (endpoint.platform or endpoint.is_third_party):
        given = body["anthropic_beta"]
        betas += map(str, given if isinstance(given, list) else [given])
        route = replace(route, translate=_without_betas)
    return [replace(route, headers={"anthropic-beta": ",".join(dict.fromkeys(betas))}) if betas else route]


def _without_betas(body: Json) -> Json:
    return {key: value for key, value in body.items() if key != "anthropic_beta"}


def api_version(endpoint: Endpoint, params: Json) -> Any:
    """Returns the version that the body must name, or None for the SDK's own.

    Bedrock has the SDK's only for Claude 4.7 and later, and the ARN of a profile does not show its model.
    """
    is_old = endpoint.platform == "bedrock" and claude_version(endpoint.model) < (4, 7)
    return params.get("anthropic_version", OLD_BEDROCK_VERSION if is_old else None)


def fit_schema(schema: Json) -> Json:
    import anthropic

    # The SDK knows definitions only under their newer name.
    schema = copy.deepcopy(schema)
    for part in (part for _, part in parts_of(schema) if "$ref" in part):
        part["$ref"] = part["$ref"].replace("#/definitions/", "#/$defs/")
    if "definitions" in schema:
        schema["$defs"] = schema.get("$defs", {}) | schema.pop("definitions")
    try:
        return anthropic.transform_schema(schema)
    except (ValueError, TypeError) as error:
        raise Fatal(f"Anthropic's API cannot take the output schema. {error}") from None


def body(endpoint: Endpoint, ask: RequestSettings, messages: list[Json]) -> Json:
    request = {**ask.params, "model": endpoint.model, "max_tokens": ask.max_tokens, "messages": messages}
    if version := api_version(endpoint, ask.params):
        request["anthropic_version"] = version
    if ask.system:
        request["system"] = ask.system
    if ask.tools:
        request["tools"] = [
            {"name": tool["name"], "description": tool["doc"] or "", "input_schema": tool["schema"]}
            for tool in ask.tools
        ]
    if ask.schema is not None:
        output_format = {"type": "json_schema", "schema": ask.schema}
        request["output_config"] = {**ask.params.get("output_config", {}), "format": output_format}
    if ask.cache:
        mark = {"type": "ephemeral", **({"ttl": "1h"} if ask.cache == "1h" else {})}
        # One mark ends what all cases share. The other follows the conversation, if it will be sent again.
        if ask.system:
            request["system"] = [{"type": "text", "text": ask.system, "cache_control": mark}]
        elif ask.tools:
            request["tools"][-1]["cache_control"] = mark
        if ask.continues or not ask.system:
            # Not every cloud takes the mark that finds the last block by itself.
            request |= {"messages": _marked(messages, mark)} if endpoint.platform else {"cache_control": mark}
    return request


def _marked(messages: list[Json], mark: Json) -> list[Json]:
    """Returns a copy of the messages with a cache mark on their last block."""
    *earlier, last = messages
    if not (content := last["content"]):
        return messages
    *blocks, final = content if isinstance(content, list) else [{"type": "text", "text": content}]
    return [*earlier, {**last, "content": [*blocks, {**final, "cache_control": mark}]}]


def user(text: str, attachments: list[Attachment]) -> Json:
    if not attachments:
        return {"role": "user", "content": text}
    files = [
        {
            "type": "image" if file.media_type.startswith("image/") else "document",
            "source": {"type": "base64", "media_type": file.media_type, "data": file.base64},
        }
        for file in attachments
    ]
    return {"role": "user", "content": [*files, *([{"type": "text", "text": text}] if text.strip() else [])]}


def tool_results(results: list[ToolResult]) -> list[Json]:
    blocks = [
        {"type": "tool_result", "tool_use_id": r.call.id, "content": r.text, "is_error": r.is_error}
        for r in results
    ]
    return [{"role": "user", "content": blocks}]
