"""Puts a streamed response back together, as the JSON that an unstreamed one would be.

Each function returns None for a stream that ended early, and the error of one that ended in an error.
"""

import base64
import struct
from collections.abc import Callable, Iterator

from eval_pipeline.models.responses import text_of
from eval_pipeline.records.values import Json, json_in, parse_json
from eval_pipeline.runtime import reasoning

Join = Callable[[list[Json]], "Json | None"]


def whole_response(body: bytes, join: Join) -> Json | None:
    """A server that was asked to stream may still answer at once. Raises `ValueError` if it did neither."""
    if body.lstrip().startswith(b"{"):
        return dict(parse_json(body))
    if body.lstrip().startswith(b"["):
        events = parse_json(body)
    else:
        events = list(_aws_events(body) if body.startswith(b"\0") else _server_sent_events(body))
    if not events:
        raise ValueError("it is neither JSON nor a stream of events")
    return join(events) or next((event for event in events if event.get("error")), None)


def media_type(body: bytes) -> str:
    """Returns the content type that a response with this body came with."""
    if body.lstrip().startswith((b"{", b"[")):
        return "application/json"
    return "application/vnd.amazon.eventstream" if body.startswith(b"\0") else "text/event-stream"


def join_message(events: list[Json]) -> Json | None:
    message: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        kind, delta = event.get("type"), event.get("delta", {})
        if kind == "message_start":
            message = event["message"]
        elif kind == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif kind == "content_block_delta":
            _extend(blocks[event["index"]], delta, "text", "partial_json", "thinking", "signature")
        elif kind == "message_delta":
            totals = {key: count for key, count in (event.get("usage") or {}).items() if count is not None}
            message.update(delta, usage={**message["usage"], **totals} if totals else None)
    for block in blocks.values():
        if written := block.pop("partial_json", None):
            block["input"] = json_in(written)
    return {**message, "content": list(blocks.values())} if message.get("stop_reason") else None


def join_completion(events: list[Json]) -> Json | None:
    message: Json = {"content": ""}
    ending: Json = {}
    usage = None
    calls: dict[object, Json] = {}
    for event in events:
        usage = event.get("usage") or usage
        for choice in (choice for choice in event.get("choices") or () if not choice.get("index")):
            delta = choice.get("delta") or {}
            if choice.get("finish_reason"):
                ending = {"finish_reason": choice["finish_reason"], **choice}
            if isinstance(blocks := delta.get("content"), list):
                thought = reasoning.text_in(list(filter(reasoning.is_block, blocks)))
                delta = {**delta, "content": text_of(blocks), "reasoning": thought}
            _extend(message, delta, "content", "refusal", "reasoning", "reasoning_content")
            if delta.get("reasoning_details"):
                message.setdefault("reasoning_details", []).extend(delta["reasoning_details"])
            for part in delta.get("tool_calls") or ():
                first: Json = {key: item for key, item in part.items() if key != "index"} | {"function": {}}
                call = calls.setdefault(part.get("index", part.get("id")), first)
                _extend(call["function"], part.get("function") or {}, "name", "arguments")
    message["tool_calls"] = list(calls.values())
    error = next((event["error"] for event in events if event.get("error")), None)
    whole = {"choices": [{**ending, "message": message}], "usage": usage, "error": error}
    about = {key: event[key] for event in events for key in ("model", "service_tier") if event.get(key)}
    return whole | about if ending else None


def join_response(events: list[Json]) -> Json | None:
    wholes = (event.get("response") or {} for event in reversed(events))
    ended = ("completed", "incomplete", "failed")
    if not (whole := next((one for one in wholes if one.get("usage") or one.get("status") in ended), None)):
        errors = (event.get("error") or event for event in events if event.get("type") == "error")
        return next(({"error": error} for error in errors), None)
    # Some servers leave out of the last event what they have sent already.
    items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    return whole | {"output": whole.get("output") or items}


def join_gemini(events: list[Json]) -> Json | None:
    candidates = [one for event in events for one in event.get("candidates") or () if not one.get("index")]
    parts = [part for one in candidates for part in (one.get("content") or {}).get("parts") or ()]
    whole = {key: value for event in events for key, value in event.items()}
    last = {key: value for one in candidates for key, value in one.items()}
    if not (last.get("finishReason") or (whole.get("promptFeedback") or {}).get("blockReason")):
        return None
    return whole | {"candidates": [last | {"content": {"parts": parts}}]}


def _extend(whole: Json, delta: Json, *keys: str) -> None:
    for key in keys:
        if isinstance(delta.get(key), str):
            whole[key] = (whole.get(key) or "") + delta[key]


def _server_sent_events(body: bytes) -> Iterator[Json]:
    lines = (line[5:].decode(errors="replace") for line in body.splitlines() if line.startswith(b"data:"))
    return (event for event in map(json_in, lines) if isinstance(event, dict))


def _aws_events(body: bytes) -> Iterator[Json]:
    """Bedrock's frames: two lengths and a checksum, the headers, a JSON payload, and a checksum."""
    at = 0
    while len(body) - at >= 16:
        size, headers = struct.unpack_from(">II", body, at)
        if not 16 <= size <= len(body) - at:
            return
        payload = parse_json(body[at + 12 + headers : at + size - 4])
        yield parse_json(base64.b64decode(payload["bytes"])) if "bytes" in payload else {"error": payload}
        at += size
