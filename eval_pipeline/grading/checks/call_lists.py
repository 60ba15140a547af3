"""Reads the label that lists the tool calls which a case should lead to."""

from dataclasses import dataclass, field
from typing import Any

from eval_pipeline.grading.checks.matching import differences, members, parsed, same, shown

_NAME_KEYS = ("name", "tool", "function", "tool_name", "toolName", "function_name")
_ARGUMENT_KEYS = (
    *("arguments", "args", "kwargs", "input", "inputs", "parameters", "params"),
    *("input_parameters", "tool_input", "tool_args"),
)
_KEYS_THAT_EXPECT_NOTHING = (
    *("id", "type", "index", "call_id", "tool_call_id", "toolCallId", "action_id", "requestor"),
    *("note", "comment", "description", "reasoning", "info"),
)
_COMPARED = "compare_args"
"""tau2-bench's list of the arguments that count."""
_EXAMPLE = '{"name": "book", "arguments": {"seat": "2A"}}'


@dataclass(frozen=True)
class ExpectedCall:
    name: str
    arguments: dict[str, Any]
    choices: dict[str, list[Any]] = field(default_factory=dict)
    """Arguments that may have any of several values, as BFCL lists them. With "", one may be left out."""

    def faults(self, given: Any, typed: bool = True) -> list[str]:
        """Returns a sentence for each argument that a call lacks or has otherwise."""
        named = given if isinstance(given := parsed(given), dict) else {}
        return [*differences(named, self.arguments, typed).values()] + [
            f"{name} is {shown(named.get(name))}, expected one of {shown(allowed)}"
            for name, allowed in self.choices.items()
            if not _is_among(named.get(name), allowed)
        ]


def _is_among(value: Any, allowed: list[Any]) -> bool:
    return (value is None and "" in allowed) or any(_is_like(value, one) for one in allowed)


def _is_like(value: Any, wanted: Any) -> bool:
    """An object inside a choice lists the choices of its own fields."""
    if _lists_choices(wanted) and isinstance(value, dict):
        return value.keys() <= wanted.keys() and all(_is_among(value.get(k), wanted[k]) for k in wanted)
    if isinstance(wanted, list) and isinstance(value, list):
        return len(value) == len(wanted) and all(map(_is_like, value, wanted))
    return same(value, wanted, typed=True)


def _lists_choices(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(item, list) and item for item in value.values())


def expected_calls_in(label: Any) -> list[ExpectedCall]:
    """Raises ValueError, for the user, unless every part of the label is understood."""
    label = parsed(label)
    if isinstance(label, str) and label.lstrip().startswith(("[", "{")):
        raise ValueError(f"the label {shown(label)} is not a list of calls")
    return [_call(entry) for entry in (label if isinstance(label, list) else members(label, ","))]


def read_expected_calls(label: Any) -> list[ExpectedCall] | None:
    """Returns the calls, or None if the label is not a list of calls."""
    try:
        return expected_calls_in(label)
    except ValueError:
        return None


def _unquoted(part: Any) -> Any:
    """Parses a part of a parsed label. Only text has more to give, and anything else would be copied."""
    return parsed(part) if isinstance(part, str) else part


def _call(entry: Any) -> ExpectedCall:
    entry = _unquoted(entry)
    if isinstance(entry, str):
        return ExpectedCall(entry, {})
    fields = list(entry.items()) if isinstance(entry, dict) else []
    if fields and isinstance(entry.get("function"), dict):
        fields = [*entry["function"].items(), *(pair for pair in fields if pair[0] != "function")]
    given = [(key, value) for key, value in fields if value not in (None, "", [], {})]
    known = (*_NAME_KEYS, *_ARGUMENT_KEYS, *_KEYS_THAT_EXPECT_NOTHING, _COMPARED)
    if len(fields) == 1 and fields[0][0] not in known and _lists_choices(fields[0][1]):
        return ExpectedCall(fields[0][0], {}, fields[0][1])
    if unknown := next((key for key, _ in given if key not in known), None):
        raise ValueError(
            f'an expected call has the unknown key "{unknown}". '
            f'Put arguments under "arguments", as in {_EXAMPLE}, and delete other keys'
        )
    name, *others = [value for key, value in given if key in _NAME_KEYS] or [None]
    if not isinstance(name, str) or any(other != name for other in others):
        raise ValueError(f"the expected call {shown(entry)} does not name one tool. Write it as {_EXAMPLE}")
    arguments: dict[str, Any] = {}
    for key, value in given:
        if key in _ARGUMENT_KEYS:
            if not isinstance(named := _unquoted(value), dict):
                raise ValueError(
                    f'"{key}" of the expected call to {name} is {shown(value)}. '
                    f"Give each argument its name, as in {_EXAMPLE}"
                )
            arguments = named | arguments
    if isinstance(compared := entry.get(_COMPARED), list):
        arguments = {key: value for key, value in arguments.items() if key in compared}
    return ExpectedCall(name, arguments)
