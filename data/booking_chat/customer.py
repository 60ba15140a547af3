"""Stands in for a model that plays the customer. It reads only the goals and the replies of this example."""

import re
from typing import Any


def say(prompt: str, history: list[dict[str, Any]]) -> str | dict[str, Any]:
    """The customer's next message."""
    if not history:
        return "Hello, I need to move my repair."
    heard, days = history[-1]["content"], re.findall(r"\w+day", prompt)
    if "is moved" in heard:
        return {"message": "Thanks, bye.", "done": True}
    if "number" in heard:
        known = re.search(r"B-\d+", prompt)
        return f"It is {known[0]}." if known else f"I have lost it. I am {prompt[8 : prompt.index('.')]}."
    if "Which day" in heard:
        return f"{days[0]}, please."
    return "Yes." if days[-1] in heard else f"No, make it {days[-1]}."
