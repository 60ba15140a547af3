"""Chat messages as a trace, in the shapes of OpenAI, Anthropic, Inspect, LangChain and `gen_ai`."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from eval_pipeline.importers.message_shapes import first_of, generated_message, plain_blocks, plain_message
from eval_pipeline.importers.recording import parsed
from eval_pipeline.records.result import Answer, Step, StepKind, Stop, Usage
from eval_pipeline.records.tool_definitions import with_tool_definitions
from eval_pipeline.records.values import as_text, excerpt
from eval_pipeline.runtime import reasoning

_CALLS = (
    "tool_use",
    "server_tool_use",
    "mcp_tool_use",
    "tool_call",
    "tool-call",
    "function_call",
    "custom_tool_call",
)
_RESULTS = (
    "tool_result",
    "tool-result",
    "tool_call_response",
    "function_call_output",
    "custom_tool_call_output",
    "computer_call_output",
    "local_shell_call_output",
)
_SAYS_ERROR = re.compile(r"\s*Error(:|\s*$| (executing|calling|while|in)\b)")
_STOPS = {
    **dict.fromkeys(
        ("length", "max_tokens", "model_length", "model_context_window_exceeded"), Stop.TRUNCATED
    ),
    **dict.fromkeys(("refusal", "content_filter"), Stop.REFUSAL),
}


@dataclass(frozen=True)
class LoggedCall:
    id: str
    name: str
    arguments: Any


@dataclass(frozen=True)
class LoggedResult:
    id: str
    name: str
    output: Any
    error: str | None


@dataclass
class Message:
    role: str
    text: str = ""
    calls: list[LoggedCall] = field(default_factory=list)
    results: list[LoggedResult] = field(default_factory=list)
    stop: Stop = Stop.DONE
    reasoning: str = ""


def is_message(value: Any) -> bool:
    value = plain_message(value)
    return isinstance(value, dict) and ("role" in value or _kind(value) in (*_CALLS, *_RESULTS))


def messages_in(value: Any) -> list[Any]:
    """The messages of a request, a response or a graph's state. Empty for anything else."""
    match value:
        case {"messages": [list(listed)]} | {"messages": list(listed)} | list(listed):
            return listed if any(map(is_message, listed)) and all(map(_has_role_or_type, listed)) else []
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            return [{"role": "assistant", "finish_reason": choice.get("finish_reason")} | message]
    if generated := generated_message(value):
        return [generated]
    return (
        [value]
        if is_message(value) and {"content", "parts", "tool_calls"} & plain_message(value).keys()
        else []
    )


def stop_of(reason: Any) -> Stop:
    return _STOPS.get(as_text(reason).strip().lower(), Stop.DONE)


def read_message(data: Any) -> Message:
    """Raises ValueError for what is no message."""
    if not _has_role_or_type(data := plain_message(data)):
        raise ValueError(f"{excerpt(data, 40) or 'null'} is not a message. Give each a role and a content.")
    stop = stop_of(data.get("stop_reason") or data.get("finish_reason"))
    message = Message(data.get("role") or "assistant", stop=stop)
    content = data.get("content", data.get("parts")) if data.get("role") else [data]
    blocks = plain_blocks(content)
    if message.role == "tool" and not any(_kind(block).endswith(_RESULTS) for block in blocks):
        message.results.append(_result(data))
        return message
    texts, thoughts = [], []
    for block in blocks:
        if _kind(block) in _CALLS:
            message.calls.append(_call(block))
        elif _kind(block).endswith(_RESULTS):
            message.results.append(_result(block))
        elif reasoning.is_block(block):
            thoughts.append(reasoning.text_in(block))
        else:
            texts.append(_text(block))
    message.reasoning = "\n".join(filter(None, thoughts)) or reasoning.text_in(
        first_of(data, *reasoning.FIELDS)
    )
    listed = data.get("tool_calls") or ([data["function_call"]] if data.get("function_call") else [])
    message.calls += map(_call, listed)
    if data.get("refusal") or "refusal" in map(_kind, blocks):
        message.stop = Stop.REFUSAL
    message.text = "\n".join(filter(None, texts)) or as_text(data.get("refusal"))
    return message


class Conversation:
    """Builds a trace. A result goes to the oldest open call with its id, since logs reuse ids."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.stop = Stop.DONE
        self.tools: list[Any] = []
        """What the log says of the tools that were offered, in any API's shape."""
        self._turn = 0
        self._open: list[tuple[str, int]] = []

    @classmethod
    def of(cls, messages: Iterable[Any]) -> "Conversation":
        conversation = cls()
        for message in messages:
            conversation.add(read_message(message))
        return conversation

    def add(self, message: Message) -> None:
        made_here = {call.id for call in message.calls if call.id}
        for result in message.results:
            if result.id not in made_here and not self.resolve(result):
                self.steps.append(Step(StepKind.MESSAGE, "tool", output=result.error or result.output))
        if message.reasoning.strip():
            self.append(Step(StepKind.MESSAGE, reasoning.STEP, output=message.reasoning))
        if message.text.strip():
            self._turn += message.role == "user" and not message.results
            # Most of a log's transcripts have the same long instructions, which are kept once.
            text = sys.intern(message.text) if message.role == "system" else message.text
            self.append(Step(StepKind.MESSAGE, message.role, output=text))
        if made_here:
            # A call that was never answered must not take the result of a later one with its id.
            self._open = [entry for entry in self._open if entry[0] not in made_here]
        for call in message.calls:
            self._open.append((call.id, len(self.steps)))
            self.append(Step(StepKind.TOOL, call.name, call.arguments))
        for result in message.results:
            if result.id in made_here:
                self.resolve(result)
        if message.role == "assistant":
            self.stop = message.stop

    def append(self, step: Step) -> None:
        turn = self._turn if self._turn > 1 else None
        self.steps.append(step if step.turn == turn else replace(step, turn=turn))

    def resolve(self, result: LoggedResult, arguments: Any = None) -> bool:
        """Gives the result to its call, one with these arguments first. False if no call is waiting."""
        fitting = [
            (call_id, index)
            for call_id, index in self._open
            if (
                call_id == result.id if call_id and result.id else result.name in ("", self.steps[index].name)
            )
        ]
        if not fitting:
            return False
        entry = min(fitting, key=lambda entry: self.steps[entry[1]].input != arguments)
        self.steps[entry[1]] = replace(self.steps[entry[1]], output=result.output, error=result.error)
        self._open.remove(entry)
        return True

    def said(self, role: str) -> list[Step]:
        return [step for step in self.steps if step.kind is StepKind.MESSAGE and step.name == role]

    def answer(self, usage: list[Usage], seconds: float | None = None) -> Answer:
        """The conversation as an answer, whose output is the assistant's last text."""
        replies = {step.turn or 1: step.output for step in self.said("assistant")}
        turns = [replies.get(turn) for turn in range(1, max(replies, default=0) + 1)]
        output = turns[-1] if turns else None
        return Answer(
            output,
            with_tool_definitions(self.steps, self.tools),
            usage,
            self.stop,
            turns=turns if turns[1:] else None,
            seconds=seconds,
        )


def tool_result(call_id: Any, name: Any, output: Any, error: str | None = None) -> LoggedResult:
    """OpenAI's shape has no mark for a failed call, so a text such as `Error: …` counts as one."""
    if error is None and isinstance(output, str) and _SAYS_ERROR.match(output):
        error = output
    return LoggedResult(as_text(call_id), as_text(name).strip(), None if error == output else output, error)


def _has_role_or_type(data: Any) -> bool:
    data = plain_message(data)
    return isinstance(data, dict) and bool(data.get("role") or data.get("type"))


def _kind(block: Any) -> str:
    return as_text(block.get("type")).strip().lower() if isinstance(block, dict) else ""


def _text(block: Any) -> str:
    if isinstance(block, list):
        return "\n".join(filter(None, map(_text, block)))
    if not (kind := _kind(block)):
        return as_text(block.get("text", block) if isinstance(block, dict) else block)
    if reasoning.is_block(block) or (
        kind.endswith("text") and not any(block[key] for key in block.keys() - {"type"})
    ):
        return ""
    said = first_of(block, "text", "refusal", *(["content"] if kind == "text" else []))
    if said is None and kind.endswith(("image", "image_url", "audio", "video", "file", "document", "blob")):
        return f"[{kind}]"
    return as_text(block if said is None else said)


def _call(data: Any) -> LoggedCall:
    if not isinstance(data, dict):
        raise ValueError(f"the tool call {excerpt(data, 60)} is not a JSON object. Mend it.")
    function = data.get("function")
    inner = function if isinstance(function, dict) else data
    name = function if isinstance(function, str) else first_of(inner, "name", "toolName")
    if not name:
        raise ValueError(f"the tool call {excerpt(data, 60)} has no name. Add one.")
    arguments = parsed(first_of(inner, "arguments", "input", "args"))
    return LoggedCall(
        as_text(first_of(data, "call_id", "toolCallId", "id")), as_text(name).strip(), arguments
    )


def _result(data: dict[str, Any]) -> LoggedResult:
    given = first_of(data, "content", "output", "response", "result")
    # A tool's own rows may have a `text` among other fields.
    is_text = isinstance(given, list) and all(_kind(one) or _is_bare_text(one) for one in given)
    output = _text(plain_blocks(given)) if is_text else given
    error = data.get("error")
    if first_of(data, "is_error", "isError") or data.get("status") == "error" or error:
        said = error.get("message", error) if isinstance(error, dict) else error
        error = as_text(output if said is True else said or output) or "error"
    call_id = first_of(
        data, "tool_call_id", "tool_use_id", "call_id", "toolCallId", *(() if "role" in data else ("id",))
    )
    call_id = call_id or next(iter(data.get("tool_call_ids") or ()), None)
    return tool_result(call_id, first_of(data, "name", "function", "tool_name"), output, error or None)


def _is_bare_text(block: Any) -> bool:
    return isinstance(block, dict) and block.keys() == {"text"}
