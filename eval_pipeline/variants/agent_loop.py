"""Plays one case to a model: its turns, and the model's tool calls within each."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from eval_pipeline.models.client import Exchange, ModelClient
from eval_pipeline.models.file_limits import check_files
from eval_pipeline.models.provider import RequestSettings, ToolResult
from eval_pipeline.models.recorder import Recordings
from eval_pipeline.models.responses import Response, ToolCall, text_of
from eval_pipeline.records.problems import CallError
from eval_pipeline.records.result import Answer, Step, StepKind, Stop, Usage
from eval_pipeline.records.tool_definitions import with_tool_definitions
from eval_pipeline.records.values import Json, as_text, json_in
from eval_pipeline.runtime import reasoning
from eval_pipeline.runtime.call_log import plain
from eval_pipeline.runtime.repeat_guard import EVENT, RepeatGuard
from eval_pipeline.variants.conversation import Dialogue, turn_after
from eval_pipeline.variants.script import Script
from eval_pipeline.variants.toolbox import Toolbox

CUT_EVENT = "tool_output_cut"


@dataclass(frozen=True)
class Agent:
    """What all cases of a variant share."""

    client: ModelClient
    ask: RequestSettings
    toolbox: Toolbox | None
    max_steps: int
    max_tool_output: int
    repeat_guard: bool

    def body(self, script: Script, messages: list[Json]) -> Json:
        """Raises `CallError` if the provider would refuse its files."""
        endpoint = self.client.endpoint
        check_files(endpoint, messages)
        return self.client.provider.body(endpoint, replace(self.ask, system=script.system), messages)


class AgentSpeaker:
    """The model's side of a conversation. `script` gives one for the user's messages so far."""

    def __init__(self, agent: Agent, script: Callable[[list[Any]], Script], recordings: Recordings) -> None:
        self._agent, self._script, self._recordings = agent, script, recordings
        self._messages: list[Json] = []
        """The messages as the provider has them, with tool calls and thinking."""

    async def answer(self, said: Any, history: Dialogue) -> Answer:
        script = self._script([*(message["content"] for message in history[::2]), said])
        loop = AgentLoop(self._agent, script, self._recordings, turn_after(history), self._messages)
        answer = await loop.run()
        self._messages = loop.messages
        return answer


class AgentLoop:
    """Plays one turn of an agent."""

    def __init__(
        self,
        agent: Agent,
        script: Script,
        recordings: Recordings,
        turn: int | None = None,
        earlier: Sequence[Json] = (),
    ) -> None:
        self._agent, self._script, self._recordings, self._turn = agent, script, recordings, turn
        self.messages = list(earlier)
        opens = script.system and not earlier
        self._trace = [Step(StepKind.MESSAGE, "system", output=script.system)] if opens else []
        self._usage: list[Usage] = []
        self._final: Any = None
        self._seconds: float | None = 0.0
        self._fallback = False

    async def run(self) -> Answer:
        self._add_messages(self._script.turns[(self._turn or 1) - 1])
        try:
            return self._answer(await self._play_turn())
        except CallError as error:
            if error.partial:
                self._take_in(error.partial)
            raise CallError(error.cause, error.detail, self._answer(Stop.DONE)) from None

    def answered_by(self, exchange: Exchange) -> Answer | CallError:
        """The ending of a single request that was sent some other way."""
        self._add_messages(self._script.turns[0])
        try:
            self._final = self._output(self._record(exchange))
        except CallError as error:
            return CallError(error.cause, partial=self._answer(Stop.DONE))
        return self._answer(Stop(exchange.response.stop))

    async def _play_turn(self) -> Stop:
        guard, steps = RepeatGuard(), 0
        while True:
            body = self._agent.body(self._script, self.messages)
            response = self._record(await self._agent.client.send(body, self._recordings))
            stop, calls = Stop(response.stop), response.tool_calls if self._agent.toolbox else []
            steps += len(calls)
            if stop is Stop.DONE and steps > self._agent.max_steps:
                stop = Stop.STEP_LIMIT
                asked = [{"tool": call.name, "arguments": call.arguments} for call in calls]
                self._add(Step(StepKind.EVENT, stop.value, {"not_run": asked}))
            if stop is not Stop.DONE or not calls:
                self._final = None if stop is Stop.STEP_LIMIT else self._output(response)
                return stop
            results = [await self._use_tool(call, guard) for call in calls]
            self.messages += self._agent.client.provider.tool_results(results)

    async def _use_tool(self, call: ToolCall, guard: RepeatGuard) -> ToolResult:
        if self._agent.repeat_guard and (refusal := guard.refusal(call.name, call.arguments)):
            self._add(Step(StepKind.TOOL, call.name, call.arguments, error=refusal))
            self._add(Step(StepKind.EVENT, EVENT, {"tool": call.name, "arguments": call.arguments}))
            return ToolResult(call, refusal, is_error=True)
        assert self._agent.toolbox
        started = time.perf_counter()
        done = await self._agent.toolbox.run(call, self._recordings)
        done = done if done.seconds is not None else replace(done, seconds=time.perf_counter() - started)
        self._take_in(done)
        step = (done.trace or [])[0]
        text = f"Error: {step.error}" if step.error else as_text(step.output) or "(no output)"
        return ToolResult(call, self._within_limit(call.name, text), is_error=bool(step.error))

    def _within_limit(self, tool: str, text: str) -> str:
        encoded, limit = text.encode(errors="replace"), self._agent.max_tool_output
        if len(encoded) <= limit:
            return text
        self._add(Step(StepKind.EVENT, CUT_EVENT, {"tool": tool, "bytes": len(encoded), "kept": limit}))
        return f"{encoded[:limit].decode(errors='ignore')}\n[cut at {limit} of {len(encoded)} bytes]"

    def _add_messages(self, messages: list[Json]) -> None:
        self.messages += messages
        for message in messages:
            self._add(Step(StepKind.MESSAGE, message["role"], output=text_of(message["content"])))

    def _record(self, exchange: Exchange) -> Response:
        response = exchange.response
        self._usage += exchange.usage
        self._spend(exchange.seconds)
        if response.text or response.tool_calls:
            self.messages.append(response.message)
        self._add(Step(StepKind.MODEL, self._agent.client.endpoint.model, usage=exchange.usage[0]))
        if response.reasoning:
            self._add(Step(StepKind.MESSAGE, reasoning.STEP, output=plain(response.reasoning)))
        for served in response.providers_calls:
            self._add(Step(StepKind.TOOL, served.name, served.arguments, served.output, served.error))
        if exchange.fault:
            raise CallError(exchange.fault)
        if response.text:
            self._add(Step(StepKind.MESSAGE, "assistant", output=plain(response.text)))
        return response

    def _take_in(self, tool: Answer) -> None:
        for step in tool.trace or ():
            self._add(step)
        self._usage += tool.usage
        self._fallback |= tool.fallback
        self._spend(tool.seconds or 0.0)

    def _spend(self, seconds: float | None) -> None:
        self._seconds = None if seconds is None or self._seconds is None else self._seconds + seconds

    def _add(self, step: Step) -> None:
        self._trace.append(replace(step, turn=self._turn) if self._turn else step)

    def _output(self, response: Response) -> Any:
        """Text that should be JSON and is not stays text, so that it is graded and can be read."""
        value = json_in(response.text) if self._agent.ask.schema is not None else None
        return plain(response.text if value is None else value)

    def _answer(self, stop: Stop) -> Answer:
        tools = [
            {"name": tool["name"], "description": tool["doc"], "parameters": tool["schema"]}
            for tool in self._agent.ask.tools
        ]
        return Answer(
            output=self._final,
            trace=with_tool_definitions(self._trace, tools),
            usage=self._usage,
            stop=stop,
            fallback=self._fallback,
            seconds=self._seconds,
        )
