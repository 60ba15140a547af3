"""The tools that a model was offered, in one shape for every API and log, and their place in a trace.

A trace's hash, and the keys of verdicts and proposals, leave them out.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from eval_pipeline.records.result import StepKind, Trace
from eval_pipeline.records.values import Json, json_in

_SCHEMAS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")
_WRAPPERS = ("function", "custom", "functionDeclarations", "function_declarations")
_OF_A_CALL = {"arguments", "args", "input"}


def read_tool_definitions(offered: Any) -> list[Json]:
    """Returns each tool once, as its `name`, and its `description` and `parameters` if it has them.

    `offered` is the tools of a request to Anthropic's, OpenAI's or Gemini's API, or the JSON text of those.
    Whatever is no definition is left out.
    """
    found: dict[str, Json] = {}
    for tool in _definitions(offered):
        found.setdefault(tool["name"], tool)
    return list(found.values())


def tool_definitions(trace: Trace) -> list[Json]:
    return read_tool_definitions([step.tool_definitions for step in trace if step.tool_definitions])


def with_tool_definitions(trace: Trace, offered: Any = None) -> Trace:
    """Returns the trace with its own and these definitions on its first model call, or else its first step.

    They get no step of their own, since people's decisions name steps by number.
    """
    tools = read_tool_definitions([tool_definitions(trace), offered])
    if not tools:
        return trace
    holder = next((n for n, step in enumerate(trace) if step.kind is StepKind.MODEL), 0)
    return [replace(step, tool_definitions=tools if n == holder else None) for n, step in enumerate(trace)]


def _definitions(given: Any) -> Iterator[Json]:
    given = _decoded(given)
    if isinstance(given, list):
        for item in given:
            yield from _definitions(item)
    elif isinstance(given, dict):
        if inner := next((given[key] for key in _WRAPPERS if isinstance(given.get(key), dict | list)), None):
            yield from _definitions(inner)
        elif isinstance(name := given.get("name"), str) and _OF_A_CALL.isdisjoint(given):
            schema = next(filter(None, map(given.get, _SCHEMAS)), None)
            parts = {"name": name, "description": given.get("description"), "parameters": _decoded(schema)}
            yield {key: part for key, part in parts.items() if part}


def _decoded(value: Any) -> Any:
    return json_in(value) if isinstance(value, str) else value
