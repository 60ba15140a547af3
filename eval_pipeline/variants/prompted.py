"""What the `anthropic` and `openai` variants share: a model, prompts and tools."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from eval_pipeline.models.client import PROVIDERS, open_client, request_bound
from eval_pipeline.models.file_limits import check_files
from eval_pipeline.models.model_names import reply_limit
from eval_pipeline.models.platforms import platform_problem
from eval_pipeline.models.prices import Prices
from eval_pipeline.models.provider import BaseUrl, Endpoint, Platform, RequestSettings, VariableName
from eval_pipeline.models.rejections import own_params_problems, rejections
from eval_pipeline.records.problems import CallError, suggest
from eval_pipeline.records.result import Answer
from eval_pipeline.records.values import Json, json_in
from eval_pipeline.variants.agent_loop import Agent, AgentLoop, AgentSpeaker
from eval_pipeline.variants.conversation import AnswerTurn, converse, scripted
from eval_pipeline.variants.script import Prompts
from eval_pipeline.variants.sources import function_problem, source_files
from eval_pipeline.variants.templates import names_in, template_problems
from eval_pipeline.variants.toolbox import ToolSettings, description_bound, open_toolbox, tool_name
from eval_pipeline.variants.turn_taking import TurnTakingVariant
from eval_pipeline.variants.variant import Call, Caller, Setting

_MESSAGE_FRAMING = 150
"""Tokens around a reply or a tool's result when it is sent back."""


class PromptedVariant(TurnTakingVariant):
    """A model with its prompts and tools."""

    type: Literal["anthropic", "openai"]
    model: str = Field(min_length=1)
    """The model's name at the provider. `--model` replaces it."""
    system: str | None = None
    """The system prompt, a Jinja template over the inputs."""
    system_file: str | None = None
    """A file that holds `system`."""
    prompt: str | None = None
    """The user's message, such as `Is this a scam? {{ text }}`. The default is the inputs as they are."""
    prompt_file: str | None = None
    """A file that holds `prompt`."""
    messages: str | None = None
    """An input that holds the conversation so far, as a list of `{role, content}`."""
    turns: str | None = None
    """An input that lists user turns, which are played in order. In `prompt` it names the current turn."""
    max_tokens: int = Field(default=1024, gt=0)
    """The longest reply to one request, with its thinking. Left out, a model that thinks gets 8,000 more."""
    output_schema: Json | str | None = None
    """The JSON Schema of the final answer, or a JSON file that holds it. Without one the answer is text."""
    tools: list[str] = Field(default_factory=list)
    """Python functions that the model may call, such as `agent.py:lookup`."""
    max_steps: int = Field(default=10, ge=1, le=1000)
    """The most tool calls in one turn. A model that asks for more has reached the step limit."""
    max_tool_output: int = Field(default=10_000, gt=0)
    """The bytes of a tool's result that the model sees. A cut is recorded as a `tool_output_cut` event."""
    tool_errors: Literal["tell_model", "error"] = "tell_model"
    """What a tool's exception does: the model is told and goes on, or the case errors and is retried."""
    repeat_guard: bool = False
    """Refuses the third identical tool call in a row, tells the model why, and records an event."""
    params: dict[str, Any] = Field(default_factory=dict)
    """Further fields of the request, sent as they are, such as `thinking` or `seed`."""
    base_url: BaseUrl | None = None
    """The server. The default is `ANTHROPIC_BASE_URL` or `OPENAI_BASE_URL`, else the provider's own."""
    api_key_env: VariableName | None = None
    """The environment variable that holds the key. The default is `ANTHROPIC_API_KEY` or `OPENAI_API_KEY`,
    and no key for another server that `base_url` names."""
    platform: Platform | None = None
    """The cloud that serves it: `bedrock` or `vertex` for Claude, `azure` for OpenAI's models."""

    outside_fingerprint: ClassVar[frozenset[str]] = TurnTakingVariant.outside_fingerprint | {"api_key_env"}

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint(self.type, self.model, self.base_url, self.api_key_env, self.timeout, self.platform)

    @property
    def is_single_request(self) -> bool:
        return not (self.tools or self.message_name)

    @property
    def longest_reply(self) -> int:
        return reply_limit(self.model, self.params, self.max_tokens, "max_tokens" in self.model_fields_set)

    def models(self) -> list[str]:
        return [self.model]

    def variables(self) -> list[str]:
        return self.endpoint.variables + super().variables()

    def with_model(self, model: str) -> Self:
        return self.model_copy(update={"model": model})

    def functions(self) -> list[str]:
        return [*self.tools, *super().functions()]

    def files(self, folder: Path) -> list[Path]:
        named = [self.system_file, self.prompt_file, self.output_schema]
        sources = [path for reference in self.tools for path in source_files(folder, reference)]
        return [folder / name for name in named if isinstance(name, str)] + sources + super().files(folder)

    def prompts(self, folder: Path) -> Prompts:
        system = read_file(folder, self.system_file) if self.system_file else self.system
        prompt = read_file(folder, self.prompt_file) if self.prompt_file else self.prompt
        return Prompts(system, prompt, self.messages, self.message_name)

    @asynccontextmanager
    async def open_agent(self, setting: Setting) -> AsyncIterator[Agent]:
        tools = ToolSettings(self.tools, self.timeout, errors_fail_the_call=self.tool_errors == "error")
        async with (
            open_client(self.endpoint, setting.budget, setting.prices, setting.concurrency) as client,
            open_toolbox(tools, setting) as toolbox,
        ):
            ask = self._ask(setting.folder)
            schema = None if ask.schema is None else client.provider.fit_schema(ask.schema)
            ask = replace(ask, schema=schema, tools=toolbox.described if toolbox else [])
            limits = self.max_steps, self.max_tool_output, self.repeat_guard
            yield Agent(client, ask, toolbox, *limits)

    @asynccontextmanager
    async def open(self, setting: Setting) -> AsyncIterator[Caller]:
        prompts = self.prompts(setting.folder)
        async with self.open_agent(setting) as agent:

            def speaker(call: Call) -> AnswerTurn:
                script = partial(prompts.script, call.inputs, agent.client.provider)
                return AgentSpeaker(agent, script, call.recordings).answer

            async def call(call: Call) -> Answer:
                script = prompts.script(call.inputs, agent.client.provider)
                if self.turns:
                    return await converse(scripted(self.scripted_turns(call.inputs)), speaker(call))
                return await AgentLoop(agent, script, call.recordings).run()

            async with self.with_user(setting, call, lambda call: nullcontext(speaker(call))) as caller:
                yield caller

    def worst_case(self, call: Call, folder: Path, prices: Prices) -> float | None:
        """Every reply and tool result at its limit, and one tool call a request up to `max_steps`."""
        if not self.endpoint.prices(prices, self.params).knows(self.model):
            return None
        provider = PROVIDERS[self.type]
        try:
            said = self.scripted_turns(call.inputs)
            if self.user:
                said += ["x" * self.user.longest_message] * (self.user.max_turns - len(said))
            script = self.prompts(folder).script(call.inputs, provider, said)
        except CallError:
            return 0.0
        ask = replace(self._ask(folder), system=script.system)
        grown = sum(description_bound(folder, reference) for reference in self.tools)
        total, messages = 0.0, []
        for added in script.turns:
            messages += added
            body = provider.body(self.endpoint, ask, messages)
            for step in range(self.max_steps + 1 if self.tools else 1):
                grown += self.max_tool_output + _MESSAGE_FRAMING if step else 0
                total += request_bound(self.endpoint, body, ask.max_tokens, prices, grown) or 0.0
                grown += ask.max_tokens + _MESSAGE_FRAMING
        return total

    def problems(self, folder: Path, inputs: list[str]) -> list[tuple[str, str]]:
        found = super().problems(folder, inputs)
        found += prompt_problems("system", self.system, self.system_file, folder, inputs)
        message = self.message_name if self.user else None
        found += user_prompt_problems(self.prompt, self.prompt_file, folder, inputs, message)
        if (name := self.messages) and name not in inputs:
            found.append(("messages", f'"{name}" is not in cases.input. {suggest(name, inputs)}'))
        if self.messages and self.user:
            found.append(("messages", "the simulated user would not see these. Open with `turns` instead."))
        found += [("tools", problem) for tool in self.tools if (problem := function_problem(folder, tool))]
        twice = [name for name, count in Counter(map(tool_name, self.tools)).items() if count > 1]
        found += [("tools", f'two tools are named "{name}". Rename or remove one.') for name in twice]
        found += [("params", problem) for problem in own_params_problems(self.params)]
        if problem := platform_problem(self.endpoint):
            found.append(("platform", problem))
        if problem := schema_problem(folder, self.output_schema):
            found.append(("output_schema", problem))
        return found

    def rejections(self, folder: Path) -> list[tuple[str, str]]:
        """Like `problems`, for what only the provider objects to."""
        return list(rejections(self.endpoint, self._ask(folder)))

    def check_files(self, call: Call, folder: Path) -> None:
        """Raises the `CallError` with which the call would end before its first request."""
        script = self.prompts(folder).script(
            call.inputs, PROVIDERS[self.type], self.scripted_turns(call.inputs) or ["…"]
        )
        check_files(self.endpoint, script.turns[0])

    def _ask(self, folder: Path) -> RequestSettings:
        limit, continues = self.longest_reply, not self.is_single_request
        schema = read_schema(folder, self.output_schema)
        # A tool's description is known only once its code has been loaded.
        tools = [{"name": tool_name(reference), "doc": "", "schema": {}} for reference in self.tools]
        return RequestSettings(limit, schema=schema, tools=tools, continues=continues, params=self.params)


def read_schema(folder: Path, given: Json | str | None) -> Any:
    return json_in(read_file(folder, given)) if isinstance(given, str) else given


def schema_problem(folder: Path, given: Json | str | None) -> str | None:
    if given is None:
        return None
    if isinstance(given, str) and (problem := file_problem(folder, given)):
        return problem
    from jsonschema import Draft202012Validator, SchemaError

    schema = read_schema(folder, given)
    if not isinstance(schema, dict) or not {"type", "anyOf", "oneOf", "allOf", "enum", "$ref"} & set(schema):
        return "this is no JSON Schema. Write it like {type: object, properties: {verdict: {type: string}}}."
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        return f"{'.'.join(map(str, error.path))} is not valid JSON Schema: {error.message}."
    return None


def read_file(folder: Path, name: str) -> str:
    return (folder / name).read_text(encoding="utf-8-sig")


def file_problem(folder: Path, name: str) -> str | None:
    try:
        read_file(folder, name)
    except OSError:
        return f"there is no file {name}. Paths are relative to the suite's folder."
    except ValueError:
        return f"{name} is not UTF-8 text. Save it as UTF-8."
    return None


def prompt_problems(
    key: str, text: str | None, file: str | None, folder: Path, inputs: list[str]
) -> list[tuple[str, str]]:
    if text is not None and file is not None:
        return [(key, f"give either {key} or {key}_file, not both.")]
    if file is not None:
        unreadable = file_problem(folder, file)
        problems = [unreadable] if unreadable else template_problems(read_file(folder, file), inputs)
        return [(f"{key}_file", problem) for problem in problems]
    if text and len(text) < 200 and "." in text and not file_problem(folder, text):
        return [(key, f"this would send the name {text}, not the file. Write {key}_file: {text}.")]
    return [(key, problem) for problem in template_problems(text, inputs)] if text else []


def user_prompt_problems(
    text: str | None, file: str | None, folder: Path, inputs: list[str], message: str | None
) -> list[tuple[str, str]]:
    """Returns the problems of `prompt`.

    `message` names a simulated user's message, which the prompt must send.
    """
    names = [*inputs, message] if message else inputs
    if (found := prompt_problems("prompt", text, file, folder, names)) or not message:
        return found
    prompt = read_file(folder, file) if file else text
    if prompt and not names_in(prompt) & {message, "inputs"}:
        return [("prompt", f"the user's message is never sent. Put {{{{ {message} }}}} in it, or remove it.")]
    return []
