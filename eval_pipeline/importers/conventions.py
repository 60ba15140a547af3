"""What a span's attributes mean, under OpenInference's conventions and OpenTelemetry's `gen_ai`."""

from enum import StrEnum
from typing import Any

from eval_pipeline.importers.messages import (
    LoggedCall,
    LoggedResult,
    Message,
    messages_in,
    read_message,
    stop_of,
    tool_result,
)
from eval_pipeline.importers.recording import keyword, parsed
from eval_pipeline.importers.source import Span
from eval_pipeline.records.values import as_text


class Role(StrEnum):
    MODEL = "model"
    EMBEDDING = "embedding"
    TOOL = "tool"
    RETRIEVER = "retriever"
    CHAIN = "chain"
    """An agent or a workflow."""
    OTHER = "other"


_ROLES = {
    **dict.fromkeys(("llm", "chat", "text_completion", "generate_content", "completion"), Role.MODEL),
    **dict.fromkeys(("embedding", "embeddings"), Role.EMBEDDING),
    **dict.fromkeys(("tool", "execute_tool"), Role.TOOL),
    **dict.fromkeys(("retriever", "retrieval", "reranker"), Role.RETRIEVER),
    **dict.fromkeys(("chain", "agent", "invoke_agent", "workflow", "invoke_workflow", "task"), Role.CHAIN),
}
_KINDS = ("openinference.span.kind", "gen_ai.operation.name", "llm.request.type", "traceloop.span.kind")
_OTHER_KINDS = ("langfuse.observation.type", "mlflow.spanType")
_GRADER_KINDS = {"evaluator", "evaluation", "evaluate"}
_MODELS = ("gen_ai.response.model", "llm.model_name", "gen_ai.request.model", "embedding.model_name")


def attribute(span: Span, *keys: str) -> Any:
    return next((span.attributes[key] for key in keys if span.attributes.get(key) not in (None, "")), None)


def role_of(span: Span) -> Role:
    for key in _KINDS:
        if role := _ROLES.get(keyword(span.attributes.get(key))):
            return role
    return Role.MODEL if attribute(span, *_MODELS) and not attribute(span, *_KINDS) else Role.OTHER


def is_grader(span: Span) -> bool:
    """Whether the span grades the system. A guardrail is part of the system, and is no grader."""
    kinds = {keyword(span.attributes.get(key)) for key in (*_KINDS, *_OTHER_KINDS)}
    environment = attribute(span, "langfuse.environment")
    is_pydantic_evals = span.library == "pydantic-evals" and span.name.startswith("evaluator: ")
    return bool(kinds & _GRADER_KINDS) or environment == "langfuse-llm-as-a-judge" or is_pydantic_evals


def model_of(span: Span) -> str:
    return as_text(attribute(span, *_MODELS))


def input_of(span: Span) -> Any:
    keys = (
        "input.value",
        "traceloop.entity.input",
        "gen_ai.retrieval.query.text",
        "reranker.query",
        *_whole(span, "gen_ai.prompt"),
    )
    return _structured(attribute(span, *keys))


def output_of(span: Span) -> Any:
    keys = ("output.value", "traceloop.entity.output", "final_result", *_whole(span, "gen_ai.completion"))
    return _structured(attribute(span, *keys))


def _whole(span: Span, key: str) -> list[str]:
    """LangSmith puts any span's input and output where others put a model's messages."""
    return [key] if "langsmith.span.kind" in span.attributes else []


def _structured(given: Any) -> Any:
    match structured := parsed(given):
        case {"inputs": inner, "tags": _, "kwargs": _} | {"outputs": inner, "kwargs": _}:
            # OpenLLMetry records LangChain's whole callback.
            return inner
    return structured if isinstance(structured, dict | list) else given


def documents_of(span: Span) -> Any:
    listed = numbered(span, "retrieval.documents") or numbered(span, "reranker.output_documents")
    found = [_document(entry.get("document", entry)) for entry in listed]
    return found or parsed(attribute(span, "gen_ai.retrieval.documents")) or output_of(span)


def _document(given: dict[str, Any]) -> dict[str, Any]:
    parts = {
        **given,
        "text": given.get("content"),
        "content": None,
        "metadata": parsed(given.get("metadata")),
    }
    return {key: part for key, part in parts.items() if part not in (None, {})}


def tool_of(span: Span) -> tuple[LoggedCall, LoggedResult]:
    call_id = as_text(attribute(span, "gen_ai.tool.call.id", "tool.id", "tool_call.id"))
    name = as_text(
        attribute(span, "gen_ai.tool.name", "tool.name") or span.name.removeprefix("execute_tool ")
    )
    arguments = _structured(attribute(span, "gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args"))
    output = parsed(attribute(span, "gen_ai.tool.call.result", "gcp.vertex.agent.tool_response"))
    call = LoggedCall(call_id, name, input_of(span) if arguments is None else arguments)
    output = output_of(span) if output is None else output
    # A LangChain tool returns a message, which tells whether the call failed.
    returned = messages_in(output.get("output", output)) if isinstance(output, dict) else []
    if results := [result for message in returned[:1] for result in read_message(message).results]:
        return call, tool_result(
            call_id or results[0].id, name, results[0].output, span.error or results[0].error
        )
    return call, tool_result(call_id, name, output, span.error)


def offered_tools(span: Span) -> list[Any]:
    listed = [
        entry["tool"].get("json_schema")
        for entry in numbered(span, "llm.tools")
        if isinstance(entry.get("tool"), dict)
    ]
    given = input_of(span) if role_of(span) is Role.MODEL else None
    in_request = given.get("tools") if isinstance(given, dict) else None
    return [
        attribute(span, "gen_ai.tool.definitions"),
        listed,
        numbered(span, "llm.request.functions"),
        in_request,
    ]


def prompt_of(span: Span) -> list[Message]:
    instructions = parsed(attribute(span, "gen_ai.system_instructions"))
    said = [
        {"role": event["name"].split(".")[1]} | _body(event)
        for event in span.events
        if as_text(event["name"]).startswith("gen_ai.") and event["name"].endswith(".message")
    ]
    found = _messages(span, "user", "llm.input_messages", "gen_ai.input.messages", "gen_ai.prompt") or said
    system = [{"role": "system", "content": instructions}] if instructions else []
    return [read_message(message) for message in (*system, *found)]


def reply_of(span: Span) -> Message | None:
    """The first choice."""
    chosen = [
        {"role": "assistant"} | _body(event) for event in span.events if event["name"] == "gen_ai.choice"
    ]
    found = _messages(span, "assistant", "llm.output_messages", "gen_ai.output.messages", "gen_ai.completion")
    parts = [read_message(message) for message in found or chosen[:1]]
    if not parts:
        return None
    # OpenInference lists each item of one response as a message; `gen_ai` lists each choice.
    parts = parts if any(key.startswith("llm.output_messages") for key in span.attributes) else parts[:1]
    reasons = parsed(attribute(span, "gen_ai.response.finish_reasons", "llm.finish_reason"))
    stop = stop_of(reasons[0] if isinstance(reasons, list) else reasons) if reasons else parts[-1].stop
    text = "\n".join(part.text for part in parts if part.text)
    reasoning = "\n".join(part.reasoning for part in parts if part.reasoning)
    calls = [call for part in parts for call in part.calls]
    return Message("assistant", text, calls, stop=stop, reasoning=reasoning)


def _body(event: dict[str, Any]) -> dict[str, Any]:
    body = parsed(event.get("gen_ai.event.content")) or event
    inner = parsed(body.get("message", body))
    if not isinstance(inner, dict):
        return {"content": inner}
    return {
        "content": inner.get("content"),
        "reasoning_content": inner.get("reasoning_content"),
        "tool_calls": parsed(inner.get("tool_calls")),
        "tool_call_id": inner.get("id"),
    }


def _messages(span: Span, role: str, *keys: str) -> list[Any]:
    for key in keys:
        whole = next((h[key] for h in (span.attributes, *span.events) if h.get(key)), None)
        if listed := messages_in(structured := parsed(whole)):
            return listed
        if isinstance(structured, list):
            return structured
        if whole:
            return [{"role": role, "content": whole}]
        if entries := numbered(span, key):
            return [{"role": role} | _unwrapped(entry.get("message", entry)) for entry in entries]
    return []


def _unwrapped(message: dict[str, Any]) -> dict[str, Any]:
    calls = [call.get("tool_call", call) for call in _in_order(message.get("tool_calls"))]
    blocks = [block.get("message_content", block) for block in _in_order(message.get("contents"))]
    content = message.get("content")
    if isinstance(listed := parsed(content), list) and all(
        isinstance(b, dict) and "type" in b for b in listed
    ):
        content = listed or content
    return message | {"tool_calls": calls, "content": content or blocks}


def numbered(span: Span, prefix: str) -> list[dict[str, Any]]:
    """Attributes such as `prefix.0.message.role`, as a list of objects."""
    tree: dict[str, Any] = {}
    for key, value in span.attributes.items():
        if key.startswith(f"{prefix}."):
            *path, last = key[len(prefix) + 1 :].split(".")
            node = tree
            for part in path:
                if not isinstance(node.get(part), dict):
                    node[part] = {}
                node = node[part]
            node.setdefault(last, value)
    return _in_order(tree)


def _in_order(tree: Any) -> list[dict[str, Any]]:
    if not isinstance(tree, dict):
        return listed if isinstance(listed := parsed(tree), list) else []
    keys = sorted((key for key in tree if key.isdecimal() and isinstance(tree[key], dict)), key=int)
    return [tree[key] for key in keys]
