"""Writes a chat completions request for OpenAI's Responses API.

A conversation is kept as chat messages whichever API serves it, so the server can decide between the two.

The `-pro`, `-codex` and `-deep-research` models need this API, as does a reasoning model with tools from
GPT-5.4 on.
"""

import re
from typing import Any

from eval_pipeline.models.model_names import gpt_version, is_openais_reasoner
from eval_pipeline.models.provider import Route
from eval_pipeline.models.request import RESPONSES
from eval_pipeline.models.responses import OUTPUT_ITEMS, text_of
from eval_pipeline.records.values import Json

LEAST_TOKENS = 16
UNSENDABLE_PARAMS = {
    *("audio", "frequency_penalty", "logit_bias", "logprobs", "modalities", "prediction", "presence_penalty"),
    *("seed", "stop", "web_search_options"),
    *("background", "conversation", "input", "instructions", "max_output_tokens", "previous_response_id"),
}
"""Those that only chat completions have, and those that would take the conversation out of our hands."""

_NO_CHAT = re.compile(
    r"(gpt-|o\d\b|codex).*\b(pro|codex|research|cyber|daybreak|rosalind|law|healthcare)\b|codex-"
)


def effort(params: Json) -> Any:
    """Returns the reasoning effort that the params set, under either API's name, or None."""
    reasoning = params.get("reasoning")
    return params.get("reasoning_effort") or (
        reasoning.get("effort") if isinstance(reasoning, dict) else None
    )


def is_needed(model: str, params: Json, has_tools: bool) -> bool:
    """Whether OpenAI refuses this as a chat completion: for the model, or for tools beside reasoning."""
    version = gpt_version(model)
    level = effort(params) or ("medium" if version >= (5, 6) else "none")
    if has_tools and version >= (5, 4) and level != "none":
        return True
    return bool(_NO_CHAT.match(model)) or (version >= (5, 6) and level == "max")


def translate(chat: Json) -> Json:
    """Returns the same request in this API's format. Nothing is stored at OpenAI unless `store` asks."""
    body = {"store": False, **chat}
    messages = body.pop("messages")
    if messages[0]["role"] == "system":
        body["instructions"], messages = messages[0]["content"], messages[1:]
    body["input"] = [item for message in messages for item in _items(message)]
    body["max_output_tokens"] = body.pop("max_tokens", None) or body.pop("max_completion_tokens")
    if "tools" in body:
        # Left to itself, this API makes a tool strict, and so each of its optional arguments required.
        body["tools"] = [_flat(tool) | {"strict": False} for tool in body["tools"]]
    if "tool_choice" in body:
        body["tool_choice"] = _flat(body["tool_choice"])
    for old, holder, new in (
        ("reasoning_effort", "reasoning", "effort"),
        ("verbosity", "text", "verbosity"),
        ("response_format", "text", "format"),
    ):
        if old in body:
            body[holder] = {**body.get(holder, {}), new: _flat(body.pop(old))}
    if is_openais_reasoner(body["model"]) or "reasoning" in body:
        body["include"] = list(dict.fromkeys([*body.get("include", ()), "reasoning.encrypted_content"]))
    return body


def _flat(value: Any) -> Any:
    """Chat completions write `{type: x, x: {…}}` where this API writes `{type: x, …}`."""
    if isinstance(value, dict) and isinstance(inner := value.get(value.get("type")), dict):
        return {"type": value["type"], **inner}
    return value


def _items(message: Json) -> list[Json]:
    role, content = message["role"], message.get("content")
    if OUTPUT_ITEMS in message and all(map(_can_be_sent_back, message[OUTPUT_ITEMS])):
        return list(message[OUTPUT_ITEMS])
    if role == "tool":
        result = {"call_id": message.get("tool_call_id"), "output": text_of(content)}
        return [{"type": "function_call_output", **result}]
    if role != "assistant":
        return [
            {"role": role, "content": list(map(_part, content)) if isinstance(content, list) else content}
        ]
    said = [{"role": role, "content": text}] if (text := text_of(content)) else []
    return said + [
        {"type": "function_call", "call_id": call.get("id"), **call.get("function", {})}
        for call in message.get("tool_calls") or ()
    ]


def _can_be_sent_back(item: Json) -> bool:
    """Reasoning that is only an id would be looked up among the stored responses, and not found."""
    return item["type"] != "reasoning" or bool(item.get("encrypted_content") or item.get("content"))


def _part(part: Any) -> Any:
    match part:
        case {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    return part


def _refusal(status: int, said: str) -> str | None:
    if status in (404, 405, 501):
        return "The server lacks either the model or the Responses API. Check `model`, or set `api: chat`."
    return None


ROUTE = Route(RESPONSES, "/responses", {"stream": True}, translate=translate, refusal=_refusal)
