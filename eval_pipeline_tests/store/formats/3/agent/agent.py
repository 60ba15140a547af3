"""Tells spam from ham."""

import os

import httpx

SYSTEM = "Be kind. Is it spam?"
LOOK = {"name": "look", "description": "Looks a word up.", "input_schema": {"type": "object"}}


def answer(text):
    """A recording is kept under its address, which by way of a proxy is the same at any port."""
    body = {"model": "claude-haiku-4-5", "max_tokens": 20, "system": SYSTEM, "tools": [LOOK]}
    body["messages"] = [{"role": "user", "content": text}]
    with httpx.Client(proxy=os.environ["ANTHROPIC_BASE_URL"], trust_env=False) as client:
        headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"]}
        reply = client.post("http://models.test/v1/messages", json=body, headers=headers)
    return reply.json()["content"][0]["text"]
