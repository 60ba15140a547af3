"""Reads a provider's response, given as JSON."""

from dataclasses import dataclass, field
from typing import Any

from eval_pipeline.models.token_counts import advice_tokens, anthropic_tokens, gemini_tokens, openai_tokens
from eval_pipeline.records.values import Json, json_in
from eval_pipeline.runtime import reasoning

OUTPUT_ITEMS = "output_items"
"""The key under which an assistant's message has the items of the Responses API that it stands for."""

_STOPS = {
    "refusal": "refusal",
    "content_filter": "refusal",
    "max_tokens": "truncated",
    "length": "truncated",
    "model_context_window_exceeded": "truncated",
    "pause_turn": "truncated",
    "MAX_TOKENS": "truncated",
    **dict.fromkeys(("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"), "refusal"),
}
_UNFINISHED = ("error", "abort", "insufficient_system_resource", "schema_enforcement_failed")
_TOOLS_WITH_FEES = ("web_search", "file_search", "code_interpreter", "image_generation", "code_execution")
_RUN_BY_THE_CALLER = (
    "function_call",
    "custom_tool_call",
    "computer_call",
    "local_shell_call",
    "shell_call",
    "apply_patch_call",
)


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: Any
    """An object, unless the model wrote something else."""


@dataclass(frozen=True)
class ProvidersToolCall:
    """A tool that the provider ran itself, such as a web search."""

    name: str
    arguments: Any
    output: Any
    error: Any


@dataclass(frozen=True)
class Response:
    text: str
    tool_calls: list[ToolCall]
    stop: str
    """A value of `Stop`."""
    tokens: dict[str, int] | None
    """The counts of a `Usage`. None when the server gave none."""
    message: dict[str, Any]
    """The assistant's message, as the next request must repeat it."""
    fault: str | None = None
    """Why it is no finished answer, although it came with status 200."""
    reasoning: str | None = None
    """Empty if the model has thought, and the server does not show it."""
    model: str | None = None
    """The model that the server says has answered."""
    advice: list[tuple[str | None, dict[str, int]]] = field(default_factory=list)
    """Each further model that it consulted, with its tokens, which are not among `tokens`."""
    providers_calls: list[ProvidersToolCall] = field(default_factory=list)
    terms: dict[str, str] = field(default_factory=dict)
    """What it says of the terms on which it was served, such as the speed."""

    @property
    def has_fees(self) -> bool:
        """Whether it cost more than its tokens."""
        return any(call.name.endswith(_TOOLS_WITH_FEES) for call in self.providers_calls)


def may_be_billed(status: int, is_from_model_api: bool) -> bool:
    """Whether a model may have answered before this fault. A model's own API bills no 500."""
    return status >= 500 and status not in (501, 503, 529, *([500] if is_from_model_api else []))


def text_of(content: Any) -> str:
    """The text of a message's content, which is text or a list of blocks, without blocks of reasoning."""
    if isinstance(content, list):
        blocks = (block for block in content if isinstance(block, dict) and not reasoning.is_block(block))
        return "".join(str(block.get("text") or "") for block in blocks)
    return content if isinstance(content, str) else ""


def read_message(data: dict[str, Any]) -> Response:
    """Anthropic's Messages API."""
    blocks, ended = data["content"], data.get("stop_reason")
    thought, text = _split(blocks)
    calls = [ToolCall(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
    # The API sends empty text blocks, but refuses to take them back.
    message = {
        "role": "assistant",
        "content": [b for b in blocks if b["type"] != "text" or b["text"].strip()],
    }
    stop, fault = _STOPS.get(ended or "", "done"), ended if ended in _UNFINISHED else None
    results = {block["tool_use_id"]: block for block in blocks if "tool_use_id" in block}
    served = [
        _providers_call(block, results.get(block["id"], {}))
        for block in blocks
        if block["type"] in ("server_tool_use", "mcp_tool_use")
    ]
    tokens, advice = anthropic_tokens(data.get("usage")), advice_tokens(data.get("usage"))
    return Response(text, calls, stop, tokens, message, fault, thought, data.get("model"), advice, served)


def _providers_call(use: Json, result: Json) -> ProvidersToolCall:
    content = result.get("content")
    failed = result.get("is_error") or (isinstance(content, dict) and "error_code" in content)
    return ProvidersToolCall(use["name"], use.get("input"), *((None, content) if failed else (content, None)))


def read_completion(data: dict[str, Any]) -> Response:
    """OpenAI's chat completions."""
    choice = data["choices"][0]
    said, ended, error = choice.get("message") or {}, choice.get("finish_reason"), choice.get("error")
    error = error or data.get("error")
    fault = str(error.get("message") if isinstance(error, dict) else error) if error else None
    fault = fault or (ended if ended in _UNFINISHED else None)
    if not (fault or "message" in choice):
        raise KeyError("message")
    # The model reads these again in a tool loop, under the names that its server gave them.
    fields = {key: said[key] for key in reasoning.FIELDS if said.get(key)}
    thought, text = _split(said.get("content"), *list(fields.values())[:1])
    asked = [call for call in said.get("tool_calls") or () if call.get("function")]
    asked = [{**call, "id": call.get("id") or f"call_{index}"} for index, call in enumerate(asked)]
    calls = [ToolCall(c["id"], c["function"]["name"], _arguments(c["function"])) for c in asked]
    stop = "refusal" if said.get("refusal") else _STOPS.get(ended or "", "done")
    message = {"role": "assistant", "content": text_of(said.get("content")), **fields}
    message |= {"tool_calls": asked} if asked else {}
    tokens = openai_tokens(data.get("usage"), "prompt_tokens", "completion_tokens")
    text = text or said.get("refusal") or ""
    return Response(text, calls, stop, tokens, message, fault, thought, data.get("model"))


def read_response(data: dict[str, Any]) -> Response:
    """OpenAI's Responses API."""
    items = data["output"]
    calls, served = [], []
    for item in (item for item in items if item["type"].endswith("_call")):
        name = item.get("name") or item["type"].removesuffix("_call")
        arguments = next((item[key] for key in ("input", "action", "queries", "code") if key in item), None)
        arguments = _arguments(item) if arguments is None else arguments
        if item["type"] in _RUN_BY_THE_CALLER:
            calls.append(ToolCall(item["call_id"], name, arguments))
        else:
            error = item.get("error") or ("it failed" if item.get("status") == "failed" else None)
            served.append(
                ProvidersToolCall(name, arguments, item.get("output") or item.get("results"), error)
            )
    messages = [item for item in items if item["type"] == "message"]
    # Commentary is what the model says on its way, and so no part of an answer.
    asides = [item for item in messages if item.get("phase") == "commentary" and not calls]
    parts = [part for item in messages if item not in asides for part in item["content"]]
    said = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
    thought, text = _split(said, *filter(reasoning.is_block, items), *asides)
    cut_by = (data.get("incomplete_details") or {}).get("reason")
    stop = _STOPS.get(cut_by or "", "truncated") if cut_by or data.get("status") == "incomplete" else "done"
    stop = "refusal" if any(part.get("refusal") for part in parts) else stop
    fault = None
    if data.get("status") in ("failed", "cancelled"):
        fault = (data.get("error") or {}).get("message") or data["status"]
    tokens = openai_tokens(data.get("usage"), "input_tokens", "output_tokens")
    asked = [
        {"id": item["call_id"], "function": {"name": item["name"], "arguments": item.get("arguments")}}
        for item in items
        if item["type"] == "function_call"
    ]
    message = {"role": "assistant", "content": text, "tool_calls": asked, OUTPUT_ITEMS: items}
    return Response(text, calls, stop, tokens, message, fault, thought, data.get("model"), [], served)


def read_embeddings(data: dict[str, Any]) -> Response:
    """OpenAI's embeddings, or Gemini's, which come with no usage."""
    if not {"data", "embedding", "embeddings"} & set(data):
        raise KeyError("data")
    return Response("", [], "done", openai_tokens(data.get("usage"), "prompt_tokens", None), {})


def read_gemini(data: dict[str, Any]) -> Response:
    """Gemini's generateContent."""
    is_blocked = (data.get("promptFeedback") or {}).get("blockReason")
    candidate: Json = {"finishReason": "SAFETY"} if is_blocked else data["candidates"][0]
    parts, ended = (
        (candidate.get("content") or {}).get("parts") or [],
        candidate.get("finishReason") or "STOP",
    )
    thought, text = _split(parts)
    asked = [part["functionCall"] for part in parts if "functionCall" in part]
    calls = [ToolCall(call.get("id") or "", call["name"], call.get("args") or {}) for call in asked]
    queries = (candidate.get("groundingMetadata") or {}).get("webSearchQueries") or ()
    served = [ProvidersToolCall("web_search", {"query": query}, None, None) for query in queries]
    fault, tokens = None if ended in ("STOP", *_STOPS) else ended, gemini_tokens(data.get("usageMetadata"))
    stop, model = _STOPS.get(ended, "done"), data.get("modelVersion")
    return Response(text, calls, stop, tokens, {}, fault, thought, model, [], served)


def _split(content: Any, *apart: Any) -> tuple[str | None, str]:
    """The reasoning, from the content and from what came `apart` from it, and the answer."""
    blocks = [block for block in content if reasoning.is_block(block)] if isinstance(content, list) else []
    inline, answer = reasoning.split_text(text_of(content))
    thoughts = [*map(reasoning.text_in, (*apart, *blocks)), *filter(None, [inline])]
    return "\n\n".join(filter(None, thoughts)) if thoughts else None, answer


def _arguments(function: dict[str, Any]) -> Any:
    given = function.get("arguments") or {}
    parsed = json_in(given) if isinstance(given, str) else None
    return given if parsed is None else parsed
