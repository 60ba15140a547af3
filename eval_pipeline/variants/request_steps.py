"""Turns the model requests that a call was seen to make into the steps of its trace."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from eval_pipeline.models.recorder import RecordedRequest
from eval_pipeline.models.request import EMBEDDINGS, ModelRequest
from eval_pipeline.models.responses import Response, text_of
from eval_pipeline.records.result import Step, StepKind, Trace
from eval_pipeline.records.tool_definitions import with_tool_definitions
from eval_pipeline.records.values import Json, as_text, json_in
from eval_pipeline.runtime import reasoning
from eval_pipeline.runtime.call_log import plain

# Only Anthropic's API has a flag for a tool's error. These are the frameworks' words for one.
_FRAMEWORKS_ERROR = re.compile(
    r"\s*(Error( invoking tool| executing tool|:)|An error occurred while (running|parsing)|Traceback \(most)"
    r"|.*(Fix the errors and try again|Please fix (your mistakes|the error and try again))\.?\s*$",
    re.DOTALL,
)
_SOUNDS_LIKE_AN_ERROR = re.compile(r"error|exception|fail|timed? ?out|denied|invalid|unable|could not", re.I)
_EMPTY_ERROR_KEY = re.compile(r"""["']\w*errors?["']: ?(null|None|[fF]alse|0|\[\]|""|'')""")
_ANSWERING_TOOL = "final_result"
"""pydantic-ai has the model give a structured answer by calling this."""


@dataclass(frozen=True)
class SeenRequest:
    recorded: RecordedRequest
    position: int | None
    """How many steps the code had reported before it. None if another process sent it."""
    turn: int | None


def merged_trace(reported: Trace, seen: Sequence[SeenRequest], is_duplicate: Callable[[Step], bool]) -> Trace:
    """Returns the steps that the code reported, with those of its requests between them."""
    builder, waiting = _TraceBuilder(), deque(enumerate(reported))
    for request in seen:
        while waiting and waiting[0][0] < (request.position or 0):
            if not is_duplicate(step := waiting.popleft()[1]):
                builder.add_reported(step)
        builder.add_request(request)
    for _, step in waiting:
        if not is_duplicate(step):
            builder.add_reported(step)
    return with_tool_definitions(builder.steps, [request.recorded.request.tools for request in seen])


class _TraceBuilder:
    """Each request repeats the conversation so far, and only what is new in it becomes a step."""

    def __init__(self) -> None:
        self.steps: Trace = []
        self._turn: int | None = None
        self._known: set[tuple[Any, ...]] = set()
        self._replies: set[str] = set()
        self._awaiting: dict[int, str] = {}
        """The id of each tool call that has no result yet, by its place among the steps."""
        self._unreported: list[int] = []
        """The places of the tool calls and messages that the code has not reported too."""

    def add_reported(self, step: Step) -> None:
        """A tool call or a message that the code reports takes the place of the one that was seen."""

        def is_same(seen: Step) -> bool:
            same_text = step.kind is StepKind.TOOL or seen.output == step.output
            return (seen.kind, seen.name) == (step.kind, step.name) and same_text

        same = [place for place in self._unreported if is_same(self.steps[place])]
        same.sort(key=lambda place: (self.steps[place].input != step.input, place not in self._awaiting))
        if same:
            self.steps[same[0]] = step
            self._unreported.remove(same[0])
            self._awaiting.pop(same[0], None)
        else:
            self._known.add(("reported", step.name, as_text(step.output)))
            self.steps.append(step)

    def add_request(self, seen: SeenRequest) -> None:
        recorded, self._turn = seen.recorded, seen.turn or self._turn
        for place, message in enumerate(_messages(recorded.request)):
            for number, (call_id, name, result, is_error) in enumerate(_tool_results(message)):
                if self._is_new("result", place, number, call_id, as_text(result)):
                    self._add_result(call_id, name, result, is_error)
            role = str(message.get("role", "tool"))
            role = "assistant" if role == "model" else role
            text = text_of(message.get("content") or message.get("parts"))
            is_reply = role == "assistant" and reasoning.split_text(text)[1] in self._replies
            is_known = is_reply or ("reported", role, text) in self._known
            if text and role != "tool" and not is_known and self._is_new(place, role, text):
                self._add(Step(StepKind.MESSAGE, role, output=text))
        if response := recorded.response:
            usage = recorded.usage[0]
            self._add(Step(StepKind.MODEL, usage.model or recorded.request.model or "model", usage=usage))
            self._add_response(response)

    def _add_response(self, response: Response) -> None:
        if response.reasoning:
            self._add(Step(StepKind.MESSAGE, reasoning.STEP, output=response.reasoning))
        for served in response.providers_calls:
            self._add(Step(StepKind.TOOL, served.name, served.arguments, served.output, served.error))
        if response.text:
            self._replies.add(response.text)
            self._add(Step(StepKind.MESSAGE, "assistant", output=response.text))
        for call in response.tool_calls:
            if call.name.startswith(_ANSWERING_TOOL):
                self._add(Step(StepKind.MESSAGE, "assistant", output=as_text(call.arguments)))
            else:
                self._awaiting[len(self.steps)] = call.id
                self._add(Step(StepKind.TOOL, call.name, call.arguments, may_have_failed=True))
        if response.fault:
            self._add(Step(StepKind.EVENT, "model_error", {"error": response.fault}))

    def _add_result(self, call_id: str, name: str | None, result: Any, is_error: bool) -> None:
        """Gemini's calls may have no id, and are then answered in order."""
        awaiting = self._awaiting.items()
        places = [
            place for place, own in awaiting if (own == call_id if own else self.steps[place].name == name)
        ]
        if not places:
            return
        del self._awaiting[places[0]]
        text = plain(text_of(result) or as_text(result))
        if is_error or _FRAMEWORKS_ERROR.match(text) or _is_only_an_error(json_in(text)):
            ending: dict[str, Any] = {"error": text, "may_have_failed": None}
        else:
            is_doubtful = _SOUNDS_LIKE_AN_ERROR.search(_EMPTY_ERROR_KEY.sub("", text)[:200])
            ending = {"output": text, "may_have_failed": bool(is_doubtful) or None}
        self.steps[places[0]] = replace(self.steps[places[0]], **ending)

    def _add(self, step: Step) -> None:
        if step.kind in (StepKind.TOOL, StepKind.MESSAGE):
            self._unreported.append(len(self.steps))
        self.steps.append(replace(step, input=plain(step.input), output=plain(step.output), turn=self._turn))

    def _is_new(self, *key: Any) -> bool:
        is_new = key not in self._known
        self._known.add(key)
        return is_new


def _is_only_an_error(value: Any) -> bool:
    return isinstance(value, dict) and list(value) == ["error"] and bool(value["error"])


def _messages(request: ModelRequest) -> list[Json]:
    """Returns the system prompt and the conversation, in any API's format."""
    if request.api in (None, EMBEDDINGS):
        return []
    body = request.body
    given = body.get("messages") or body.get("input") or body.get("contents") or []
    system = (
        body.get("system")
        or body.get("instructions")
        or body.get("systemInstruction")
        or body.get("system_instruction")
    )
    messages = [{"role": "system", "content": system.get("parts") if isinstance(system, dict) else system}]
    for one in given if isinstance(given, list) else [given]:
        if not isinstance(one, dict):
            messages.append({"role": "user", "content": one})
        else:
            messages.append({"role": "user"} | one if "parts" in one else one)
    return messages


def _tool_results(message: Json) -> Iterator[tuple[str, str | None, Any, bool]]:
    """Yields the call's id, the tool's name if given, the result, and whether it is flagged an error."""
    if message.get("role") == "tool":
        yield message.get("tool_call_id", ""), message.get("name"), message.get("content"), False
    elif str(message.get("type")).endswith("_call_output"):
        yield message.get("call_id", ""), None, message.get("output"), False
    blocks = message.get("content") or message.get("parts")
    for block in (block for block in blocks if isinstance(block, dict)) if isinstance(blocks, list) else ():
        if block.get("type") == "tool_result":
            yield block.get("tool_use_id", ""), None, block.get("content"), bool(block.get("is_error"))
        elif isinstance(result := block.get("functionResponse") or block.get("function_response"), dict):
            yield result.get("id", ""), result.get("name"), result.get("response"), False
