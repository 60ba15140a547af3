"""The JSON that `model_server` sends, after the types in the providers' SDKs."""

import base64
import json
import re
import struct
import zlib
from datetime import timedelta

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
FINISH_REASONS = {"max_tokens": "length", "refusal": "content_filter", "tool_use": "tool_calls"}


def text_of(content):
    if isinstance(content, list):
        return "".join(block.get("text", "") for block in content)
    return content or ""


def api_of(path):
    """The API that a path belongs to, and the fields of the request that a cloud has put in it."""
    if cloud := re.search(r"/model/(.+)/invoke|/anthropic/models/(.+):", path):
        return "anthropic", {"model": cloud[1] or cloud[2], "stream": "stream" in path.lower()}
    if path.endswith(("/chat/completions", "/responses")):
        return "openai" if path.endswith("/completions") else "responses", {}
    return "anthropic" if path == "/v1/messages" else "http", {}


def aws_frame(event):
    payload = json.dumps(
        {"bytes": base64.b64encode(event.partition("data: ")[2].strip().encode()).decode()}
    ).encode()
    pairs = {b":event-type": b"chunk", b":content-type": b"application/json", b":message-type": b"event"}
    headers = b"".join(
        bytes([len(k)]) + k + b"\x07" + struct.pack(">H", len(v)) + v for k, v in pairs.items()
    )
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def usage_of(request):
    body, said = request.body, request.said
    sent = json.dumps([body.get(key) for key in ("system", "messages", "tools")], ensure_ascii=False)
    sent += json.dumps(body["input"]) if "input" in body else ""
    limit = (
        body.get("max_tokens") or body.get("max_completion_tokens") or body.get("max_output_tokens") or 4096
    )
    output = min(limit, 1 + (len(said.text) + len(json.dumps(said.tools))) // 4)
    return {"input_tokens": len(sent.encode()) // 4, "output_tokens": output, **(said.usage or {})}


def response(request):
    if request.said.status != 200:
        return error(request.api, request.said)
    return {"openai": _completion, "responses": _response}.get(request.api, _message)(request)


def error(api, said):
    body = {
        "type": ERROR_TYPES.get(said.status, "api_error"),
        "message": said.text or "Refused by the script.",
    }
    if api in ("openai", "responses"):
        return {"error": {**body, "code": said.code, "param": None}}
    return {"type": "error", "error": {**body, "details": {"error_code": said.code}} if said.code else body}


def events(request):
    if request.api == "openai":
        return [*(f"data: {json.dumps(chunk)}\n\n" for chunk in _chunks(request)), "data: [DONE]\n\n"]
    typed = response_events(_response(request)) if request.api == "responses" else _message_events(request)
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in typed]


def batch_result(request):
    if request.said.code == "expired":
        return {"type": "expired"}
    if request.said.status != 200:
        return {"type": "errored", "error": error("anthropic", request.said)}
    return {"type": "succeeded", "message": _message(request)}


def batch(stored, url, ended):
    counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
    for line in stored["results"]:
        counts[line["result"]["type"] if ended else "processing"] += 1
    return {
        "id": stored["id"],
        "type": "message_batch",
        "processing_status": "ended" if ended else "in_progress",
        "request_counts": counts,
        "created_at": stored["created"].isoformat(),
        "expires_at": (stored["created"] + timedelta(days=1)).isoformat(),
        "results_url": f"{url}/v1/messages/batches/{stored['id']}/results" if ended else None,
    }


def _stop(said):
    return said.stop or ("tool_use" if said.tools else "end_turn")


def _message(request):
    said = request.said
    calls = [
        {"type": "tool_use", "id": f"toolu_{request.number}_{index}", "name": name, "input": arguments}
        for index, (name, arguments) in enumerate(said.tools)
    ]
    thought = (
        [] if said.thinking is None else [{"type": "thinking", "thinking": said.thinking, "signature": "s"}]
    )
    return {
        "id": f"msg_{request.number}",
        "type": "message",
        "role": "assistant",
        "model": request.body["model"],
        "content": thought + ([{"type": "text", "text": said.text}] if said.text else []) + calls,
        "stop_reason": _stop(said),
        "stop_sequence": None,
        "usage": request.usage,
    }


def _message_events(request):
    message = _message(request)
    opening = {**message, "content": [], "stop_reason": None, "usage": {**request.usage, "output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(message["content"]):
        if block["type"] == "thinking":
            empty, kind, key, whole = {"thinking": ""}, "thinking_delta", "thinking", block["thinking"]
        elif block["type"] == "text":
            empty, kind, key, whole = {"text": ""}, "text_delta", "text", block["text"]
        else:
            empty, kind, key, whole = (
                {"input": {}},
                "input_json_delta",
                "partial_json",
                json.dumps(block["input"]),
            )
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for part in (whole[:3], whole[3:]):
            yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, key: part}}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
        "usage": {"output_tokens": request.usage["output_tokens"]},
    }
    yield {"type": "message_stop"}


def _completion(request):
    said, usage = request.said, request.usage
    message = {"role": "assistant", "content": said.text or None}
    message |= {"reasoning": said.thinking} if said.thinking else {}
    if said.tools:
        message["tool_calls"] = [
            {
                "id": f"call_{request.number}_{index}",
                "type": "function",
                "function": {
                    "name": name,
                    "arguments": given if isinstance(given, str) else json.dumps(given),
                },
            }
            for index, (name, given) in enumerate(said.tools)
        ]
    cached = usage.get("cache_read_input_tokens", 0)
    return {
        "id": f"chatcmpl-{request.number}",
        "object": "chat.completion",
        "created": 0,
        "service_tier": usage.get("service_tier"),
        "model": request.body["model"],
        "choices": [
            {"index": 0, "message": message, "finish_reason": FINISH_REASONS.get(_stop(said), "stop")}
        ],
        "usage": {
            "prompt_tokens": usage["input_tokens"] + cached,
            "completion_tokens": usage["output_tokens"],
            "total_tokens": usage["input_tokens"] + cached + usage["output_tokens"],
            "prompt_tokens_details": {"cached_tokens": cached},
        },
    }


def _response(request):
    said, usage = request.said, request.usage
    thought = {
        "type": "reasoning",
        "id": f"rs_{request.number}",
        "encrypted_content": f"sealed {request.number}",
    }
    thought["summary"] = [{"type": "summary_text", "text": said.thinking}]
    reason = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}.get(said.stop)
    return response_body(
        said.text,
        said.tools,
        model=request.body.get("model", "gpt-4o-mini"),
        tokens=(usage["input_tokens"], usage["output_tokens"]),
        items=[] if said.thinking is None else [thought],
        number=request.number,
        service_tier=usage.get("service_tier"),
        **({"status": "incomplete", "incomplete_details": {"reason": reason}} if reason else {}),
    )


def response_body(text="", tools=(), *, model="gpt-4o-mini", tokens=(1000, 100), items=(), number=1, **more):
    """A body of the Responses API. `tools` are (name, arguments)."""
    content = [{"type": "output_text", "text": text, "annotations": []}]
    said = {
        "type": "message",
        "id": f"msg_{number}",
        "role": "assistant",
        "status": "completed",
        "content": content,
    }
    calls = [
        {"type": "function_call", "id": f"fc_{number}_{n}", "call_id": f"call_{number}_{n}", "name": name}
        | {"arguments": json.dumps(arguments), "status": "completed"}
        for n, (name, arguments) in enumerate(tools)
    ]
    usage = {"input_tokens": tokens[0], "output_tokens": tokens[1], "total_tokens": sum(tokens)}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    whole = {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1,
        "model": model,
        "status": "completed",
    }
    whole |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "usage": usage}
    return whole | {"output": [*items, *([said] if text else []), *calls]} | more


def response_events(body):
    yield {
        "type": "response.created",
        "response": body | {"status": "in_progress", "output": [], "usage": None},
    }
    for index, item in enumerate(body["output"]):
        for part in item["content"] if item["type"] == "message" else ():
            yield {"type": "response.output_text.delta", "output_index": index, "delta": part["text"]}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{body['status']}", "response": body}


def _chunks(request):
    whole = _completion(request)
    choice = whole["choices"][0]
    base = {**whole, "object": "chat.completion.chunk", "usage": None}
    text = choice["message"]["content"] or ""
    deltas = [{"role": "assistant", "content": text[:3]}, {"content": text[3:]}]
    if thought := request.said.thinking:
        deltas[:0] = [{"reasoning": thought[:3]}, {"reasoning": thought[3:]}]
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        opening = {**call, "index": index, "function": {"name": name, "arguments": arguments[:3]}}
        deltas += [
            {"tool_calls": [part]}
            for part in (opening, {"index": index, "function": {"arguments": arguments[3:]}})
        ]
    for delta in deltas:
        yield {**base, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**base, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if (request.body.get("stream_options") or {}).get("include_usage"):
        yield {**base, "choices": [], "usage": whole["usage"]}
