"""What `model_server` can say in Gemini's API, after the types in its SDK, and in a stream of any events."""

import json

from eval_pipeline_tests.support.model_server import Say


def gemini(*parts, ended="STOP"):
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 60, "thoughtsTokenCount": 40}
    candidate = {"content": {"role": "model", "parts": list(parts)}} | (
        {"finishReason": ended} if ended else {}
    )
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-2.5-flash"}


def stream(events):
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return Say(body=text, headers={"content-type": "text/event-stream"})
