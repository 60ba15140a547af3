"""Stops an agent that calls one tool the same way again and again."""

from __future__ import annotations

import json
from typing import Any

from eval_pipeline.runtime import call_log

EVENT = "repeat_guard"


class RepeatGuard:
    """Refuses the third identical call in a row, and each one after it. Make one for each conversation.

        guard = RepeatGuard()
        result = guard.refusal(name, arguments) or tools[name](**arguments)

    It guards in production too, so that what was evaluated is what runs. An evaluation records the event.
    """

    def __init__(self, allowed: int = 2) -> None:
        self._allowed = allowed
        self._last: str | None = None
        self._in_a_row = 0

    def refusal(self, tool: str, arguments: Any = None) -> str | None:
        """Counts the call. Returns what to tell the model in place of a result, or None if it may run."""
        call = json.dumps([tool, call_log.plain(arguments)], sort_keys=True)
        self._in_a_row = self._in_a_row + 1 if call == self._last else 1
        self._last = call
        if self._in_a_row <= self._allowed:
            return None
        if log := call_log.active():
            log.add("event", EVENT, input={"tool": tool, "arguments": arguments})
        return (
            f"Refused: this is call {self._in_a_row} in a row of {tool} with the same input, and its result "
            "will not change. Use the result that you have, try something else, or give your answer."
        )
