"""Checks of which tools an agent called, and what it logged."""

from collections import Counter
from typing import Literal

from pydantic import Field

from eval_pipeline.grading.check import Check, Item
from eval_pipeline.grading.checks.matching import OneOrSeveral, listed
from eval_pipeline.records.grade import Grade


def _instead(verb: str, names: list[str] | None) -> str:
    return f"it {verb} {', '.join(dict.fromkeys(names)) if names else 'nothing'}"


class ToolCalled(Check):
    """Passes when the agent called `tool`."""

    type: Literal["tool_called"]
    tool: OneOrSeveral
    """One name, or a list of which any will do."""

    needs_trace = True

    def grade(self, item: Item) -> Grade:
        if set(listed(self.tool)) & set(item.result.tools or ()):
            return Grade.passed()
        missing = f"never called {' or '.join(listed(self.tool))}"
        return Grade.failed(f"{missing}; {_instead('called', item.result.tools)}", missing)


class ToolNotCalled(Check):
    """Passes when the agent never called `tool`."""

    type: Literal["tool_not_called"]
    tool: OneOrSeveral
    """One name, or a list of which none may be called."""

    needs_trace = True

    def grade(self, item: Item) -> Grade:
        for position, tool in enumerate(item.result.tools or (), 1):
            if tool in listed(self.tool):
                return Grade.failed(f"call {position} was to {tool}, which is not allowed", f"called {tool}")
        return Grade.passed()


class ToolOrder(Check):
    """Passes when the agent called all of `tools` in this order, with any other calls between them."""

    type: Literal["tool_order"]
    tools: list[str] = Field(min_length=2)
    """No tool may be called before those that come before it here."""

    needs_trace = True

    def grade(self, item: Item) -> Grade:
        done = 0
        for tool in item.result.tools or ():
            if done < len(self.tools) and tool == self.tools[done]:
                done += 1
            elif tool in self.tools[done:] and tool not in self.tools[:done]:
                return Grade.failed(f"called {tool} before {self.tools[done]}", "tools out of order")
        if done == len(self.tools):
            return Grade.passed()
        missing = f"never called {self.tools[done]}"
        return Grade.failed(f"{missing} after {self.tools[done - 1]}" if done else missing, missing)


class NoRepeats(Check):
    """Passes when the agent called no tool twice."""

    type: Literal["no_repeats"]
    by: Literal["arguments", "name"] = "arguments"
    """Whether a repeat needs identical arguments, or only the same tool. With `arguments`, a new call to a
    tool such as `edit`, `write` or `bash` starts the count again."""
    allow: list[str] = Field(default_factory=list)
    """Tools that may repeat, such as one that polls."""

    needs_trace = True

    def grade(self, item: Item) -> Grade:
        by_name = self.by == "name"
        counts = Counter(item.result.tools) if by_name else item.result.repeated or {}
        repeats = [
            f"{tool} called {n} times" for tool, n in counts.items() if n > 1 and tool not in self.allow
        ]
        if not repeats:
            return Grade.passed()
        return Grade.failed(
            ", ".join(repeats) + ("" if by_name else " with identical input"), "repeated call"
        )


class EventLogged(Check):
    """Passes when the system logged `event`."""

    type: Literal["event"]
    event: OneOrSeveral
    """One name, or a list of which any will do."""

    needs_trace = True

    def grade(self, item: Item) -> Grade:
        if set(listed(self.event)) & set(item.result.events or ()):
            return Grade.passed()
        missing = f"never logged {' or '.join(listed(self.event))}"
        return Grade.failed(f"{missing}; {_instead('logged', item.result.events)}", missing)
