"""What `model_server` can say in OpenAI's Responses API and in Gemini's, after the types in their SDKs."""

import json

from eval_pipeline_tests.support.model_server import Say


def response(text="", tools=(), *, model="gpt-4o-mini", tokens=(1000, 100), items=(), number=1, **more):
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
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    whole = {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1,
        "model": model,
        "status": "completed",
    }
    whole |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "usage": usage}
    return whole | {"output": [*items, *([said] if text else []), *calls]} | more


def streamed_response(body):
    texts = [part["text"] for item in body["output"] if item["type"] == "message" for part in item["content"]]
    deltas = [{"type": "response.output_text.delta", "delta": text} for text in texts]
    return stream([*deltas, {"type": f"response.{body['status']}", "response": body}])


def gemini(*parts, ended="STOP"):
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 60, "thoughtsTokenCount": 40}
    candidate = {"content": {"role": "model", "parts": list(parts)}} | (
        {"finishReason": ended} if ended else {}
    )
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-2.5-flash"}


def stream(events):
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return Say(body=text, headers={"content-type": "text/event-stream"})
