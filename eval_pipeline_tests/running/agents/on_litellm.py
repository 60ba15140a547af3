import json

import litellm
from shop import look_up

PARAMETERS = {"type": "object", "properties": {"order": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "look_up", "parameters": PARAMETERS}}]


async def answer(text):
    messages = [{"role": "user", "content": text}]
    while True:
        said = (await litellm.acompletion("gpt-4o-mini", messages, tools=TOOLS)).choices[0].message
        if not said.tool_calls:
            return said.content
        messages.append(said)
        for call in said.tool_calls:
            try:
                result = look_up(**json.loads(call.function.arguments))
            except LookupError as error:
                result = f"Error: {error}"
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
