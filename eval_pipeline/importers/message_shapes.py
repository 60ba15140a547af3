"""Messages and blocks of LangChain, ShareGPT, Gemini, Bedrock and the AI SDK, in one shape."""

import re
from typing import Any

from eval_pipeline.importers.recording import keyword, parsed
from eval_pipeline.records.values import as_text

ROLES = ("system", "user", "assistant", "tool")
_OTHER_NAMES = {
    "developer": "system",
    "human": "user",
    **dict.fromkeys(("ai", "model", "gpt", "chatgpt", "bard", "bing", "bot", "chatbot"), "assistant"),
    **dict.fromkeys(("function", "observation", "function_response", "toolresult"), "tool"),
}
_LANGCHAIN_TYPE = re.compile(r"(human|ai|system|tool|function(?=message))(message(chunk)?)?")
_TAGGED_CALL = re.compile(r"<tool_call>\s*(\{.*?\})\s*</tool_call>", re.DOTALL)
_TAGGED_RESULT = re.compile(r"<tool_response>\s*(.*?)\s*</tool_response>", re.DOTALL)
_HOSTED_CALLS = {
    f"{tool}_call"
    for tool in ("web_search", "file_search", "code_interpreter", "local_shell", "computer", "mcp")
}
_NO_TEXT = re.compile(r"step-start|source(-url|-document)?|data-.+|mcp_list_tools")
_KEYED_BLOCKS = {
    **dict.fromkeys(("functionCall", "function_call", "toolUse"), "tool_use"),
    **dict.fromkeys(("functionResponse", "function_response", "toolResult"), "tool_result"),
}


def plain_message(value: Any) -> Any:
    """Returns a message with a `role` in lower case, under its usual name. Anything else is unchanged."""
    if not isinstance(value, dict):
        return value
    if "role" in value:
        return value if value["role"] in ROLES else value | {"role": _role(value["role"])}
    if "value" in value and _role(value.get("from")) in (*ROLES, "function_call"):
        return _of_sharegpt(value)
    return _of_langchain(value)


def plain_blocks(content: Any) -> list[Any]:
    """Returns a message's content as blocks. One that holds both a call and its result becomes two."""
    if isinstance(content, dict) and isinstance(content.get("parts"), list):
        content = content["parts"]
    blocks = []
    for block in content if isinstance(content, list) else [content]:
        blocks += _whole_call(block) or [_plain_block(block)]
    return blocks


def _whole_call(block: Any) -> list[dict[str, Any]]:
    """The call and the result in a block of the AI SDK, or of a tool that OpenAI hosts."""
    match block:
        case {"type": "tool-invocation", "toolInvocation": dict(call)}:
            name = call.get("toolName")
        case {"type": str(kind), "toolCallId": _, "state": _} if kind.startswith(("tool-", "dynamic-tool")):
            call, name = block, block.get("toolName") or kind.removeprefix("tool-")
        case {"type": str(kind)} if kind in _HOSTED_CALLS:
            call, name = block, block.get("name") or kind.removesuffix("_call")
        case _:
            return []
    named = {"id": first_of(call, "toolCallId", "call_id", "id"), "name": name}
    arguments = first_of(call, "input", "args", "arguments", "action", "queries", "code")
    output = first_of(call, "output", "result", "results", "outputs")
    error = first_of(call, "errorText", "error") or call.get("status") == "failed"
    result = named | {"type": "tool_result", "output": output, "error": error}
    return [
        named | {"type": "tool_call", "arguments": arguments},
        *[result] * (bool(error) or output is not None),
    ]


def first_of(data: dict[str, Any], *keys: str) -> Any:
    """The value of the first of the keys that has one."""
    return next((data[key] for key in keys if data.get(key) is not None), None)


def _plain_block(block: Any) -> Any:
    """Returns a part of a message's content with a `type`, and with its fields under their usual names."""
    match block:
        case {"type": "tool_call", "value": call} if isinstance(parsed(call), dict):
            return parsed(call) | {"type": "tool_call"}
        case {"type": "text" | "reasoning", "value": text}:
            return {"text": text} | block
        case {"type": "toolCall"}:
            return block | {"type": "tool_call"}
        case {"type": str(kind)} if _NO_TEXT.fullmatch(kind):
            return None
        case {"type": _}:
            return block
        case {"reasoningContent": {"reasoningText": {"text": text}}} | {"thought": True, "text": text}:
            return {"type": "reasoning", "text": text}
        case dict():
            for key, kind in _KEYED_BLOCKS.items():
                if isinstance(inner := block.get(key), dict):
                    return {"id": inner.get("toolUseId")} | inner | {"type": kind}
            if isinstance(block.get("text"), str):
                return block | {"type": "text"}
    return block


def generated_message(value: Any) -> dict[str, Any] | None:
    """The first message in a response of LangChain, Gemini or Bedrock."""
    match value:
        case {"generations": [[dict(first), *_], *_]}:
            return dict(
                plain_message(first.get("message")) or {"role": "assistant", "content": first.get("text")}
            )
        case {"candidates": [{"content": dict(content)} as first, *_]}:
            reason = first.get("finishReason") or first.get("finish_reason")
            return content | {"role": "assistant", "finish_reason": reason}
        case {"output": {"message": {"role": "assistant"} as message}}:
            return dict(message, stop_reason=value.get("stopReason"))
    return None


def _role(given: Any) -> str:
    name = keyword(given)
    return _OTHER_NAMES.get(name, name)


def _of_sharegpt(message: dict[str, Any]) -> dict[str, Any]:
    role, content = _role(message["from"]), message["value"]
    if role == "function_call":
        calls = parsed(content)
        return {"role": "assistant", "tool_calls": calls if isinstance(calls, list) else [calls]}
    if role == "assistant" and isinstance(content, str):
        calls = [parsed(call) for call in _TAGGED_CALL.findall(content)]
        if calls and all(isinstance(call, dict) for call in calls):
            return {"role": role, "content": _TAGGED_CALL.sub("", content).strip(), "tool_calls": calls}
    if role == "tool" and (results := _TAGGED_RESULT.findall(as_text(content))):
        content = [{"type": "tool_result", "content": result} for result in results]
    return message | {"role": role, "content": content}


def _of_langchain(value: dict[str, Any]) -> dict[str, Any]:
    inner = value.get("kwargs") if "lc" in value else value.get("data", value)
    if not isinstance(inner, dict) or "content" not in inner:
        return value
    classes = value["id"][-1:] if "lc" in value and isinstance(value.get("id"), list) else []
    kind = inner.get("type") or next(iter(classes), value.get("type"))
    if not (named := _LANGCHAIN_TYPE.fullmatch(as_text(kind).strip().lower())):
        return value
    about = (inner.get("response_metadata") or {}) | (inner.get("additional_kwargs") or {})
    return about | inner | {"role": _role(named[1]), "model": about.get("model_name") or about.get("model")}
