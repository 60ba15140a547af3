import asyncio
import subprocess
import sys
from pathlib import Path

import anthropic
import openai
import pytest

import eval_pipeline
from eval_pipeline import RepeatGuard, meter, trace
from eval_pipeline.runtime import call_log
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.variant_calls import in_turn

HI = [{"role": "user", "content": "Hi"}]
CLAUDE = {"model": "claude-haiku-4-5", "max_tokens": 50, "messages": HI}
GPT = {"model": "gpt-4o-mini", "max_tokens": 50, "messages": HI}
HELLO = Say("Hello there", usage={"input_tokens": 7, "output_tokens": 3})


class Runner(recording.Recording):
    def __init__(self):
        super().__init__(self._answer, self._answer)
        self.heard, self.refuses = [], False

    def _answer(self, message):
        self.heard.append(message)
        return {"refused": "the cap is reached"} if self.refuses else {"hold": len(self.heard)}

    @property
    def ops(self):
        return [message["op"] for message in self.heard]


@pytest.fixture
def runner(monkeypatch, model_server):
    model_server.script = lambda request: HELLO
    monkeypatch.setattr(recording, "current", Runner())
    return call_log.current


def claude_stream():
    with meter(anthropic.Anthropic()).messages.stream(**CLAUDE) as stream:
        return "".join(stream.text_stream)


def gpt_stream():
    chunks = meter(openai.OpenAI()).chat.completions.create(**GPT, stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


async def claude_async():
    async with meter(anthropic.AsyncAnthropic(http_client=anthropic.DefaultAioHttpClient())) as client:
        return (await client.messages.create(**CLAUDE)).content[0].text


async def claude_async_stream():
    async with meter(anthropic.AsyncAnthropic()) as client, client.messages.stream(**CLAUDE) as stream:
        return await stream.get_final_text()


async def gpt_async_stream():
    async with meter(openai.AsyncOpenAI()) as client:
        chunks = await client.chat.completions.create(**GPT, stream=True)
        return "".join([chunk.choices[0].delta.content or "" async for chunk in chunks])


WAYS = {
    "anthropic": lambda: meter(anthropic.Anthropic()).messages.create(**CLAUDE).content[0].text,
    "anthropic, metered twice and copied": lambda: (
        meter(meter(anthropic.Anthropic())).with_options(timeout=5).messages.create(**CLAUDE).content[0].text
    ),
    "anthropic stream": claude_stream,
    "anthropic async": lambda: asyncio.run(claude_async()),
    "anthropic async stream": lambda: asyncio.run(claude_async_stream()),
    "openai": lambda: meter(openai.OpenAI()).chat.completions.create(**GPT).choices[0].message.content,
    "openai stream": gpt_stream,
    "openai async stream": lambda: asyncio.run(gpt_async_stream()),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_call_is_reserved_settled_and_traced(runner, way):
    assert WAYS[way]() == "Hello there"
    reserve, settle = runner.heard
    assert reserve["output_tokens"] == 50
    assert (settle["usage"]["input_tokens"], settle["usage"]["output_tokens"]) == (7, 3)
    assert [(step["kind"], step.get("output")) for step in runner.trace] == [
        ("message", "Hi"),
        ("model", None),
        ("message", "Hello there"),
    ]


def test_the_responses_api_is_metered(runner, model_server):
    output = [{"type": "message", "content": [{"type": "output_text", "text": "Hello"}]}]
    usage = {"input_tokens": 9, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 4}}
    model_server.script = lambda request: Say(body={"output": output, "usage": usage})
    assert meter(openai.OpenAI()).responses.create(model="gpt-4o-mini", input="Hi").output_text == "Hello"
    assert (runner.heard[1]["usage"]["input_tokens"], runner.heard[1]["usage"]["cache_read_tokens"]) == (5, 4)


def test_outside_an_evaluation_the_request_is_untouched(model_server):
    assert gpt_stream() == "ok"
    assert "stream_options" not in model_server.requests[0].body


def test_at_the_cap_nothing_is_sent_and_the_sdk_does_not_retry(runner, model_server):
    runner.refuses = True
    with pytest.raises(anthropic.APIStatusError, match="the cap is reached"):
        WAYS["anthropic"]()
    assert (runner.ops, model_server.requests) == (["reserve"], [])


@pytest.mark.parametrize("way", ["anthropic", "anthropic async"])
def test_each_of_the_sdks_own_attempts_is_accounted_for(runner, model_server, way):
    model_server.script = in_turn(Say(drop=True), Say(status=429, headers={"retry-after-ms": "1"}), HELLO)
    WAYS[way]()
    assert runner.ops == ["reserve", "forfeit", "reserve", "settle", "reserve", "settle"]
    assert runner.heard[3]["usage"] is None


def test_a_stream_that_is_left_early_forfeits_its_hold(runner):
    with meter(anthropic.Anthropic()).messages.stream(**CLAUDE):
        pass
    assert runner.ops == ["reserve", "forfeit"]


@pytest.mark.parametrize("decorate", [lambda function: function, trace.tool], ids=["plain", "traced"])
def test_a_tool_call_is_traced_once_with_its_result(runner, model_server, decorate):
    @decorate
    def look(word):
        return f"{word} found"

    model_server.script = in_turn(Say("Looking", tools=[("look", {"word": "pear"})]), HELLO)
    client = meter(anthropic.Anthropic())
    with client.messages.stream(**CLAUDE) as stream:
        asked = stream.get_final_message().content
    result = {"type": "tool_result", "tool_use_id": asked[1].id, "content": look(**asked[1].input)}
    messages = [*HI, {"role": "assistant", "content": asked}, {"role": "user", "content": [result]}]
    client.messages.create(**{**CLAUDE, "messages": messages})
    assert [step["name"] for step in runner.trace if step["kind"] != "model"] == [
        "user",
        "assistant",
        "look",
        "assistant",
    ]
    [step] = [step for step in runner.trace if step["kind"] == "tool"]
    assert (step["input"], step["output"]) == ({"word": "pear"}, "pear found")


def test_only_a_client_can_be_metered():
    with pytest.raises(TypeError, match="not str"):
        meter("client")


def test_the_guard_refuses_the_third_identical_call_in_a_row(runner):
    guard = RepeatGuard()
    calls = [{"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1, "b": 2}, {"a": 2}, {"a": 1, "b": 2}]
    assert [bool(guard.refusal("look", call)) for call in calls] == [False, False, True, False, False]
    assert [(step["kind"], step["name"]) for step in runner.trace] == [("event", "repeat_guard")]


def test_meter_and_guard_need_only_the_standard_library():
    root = Path(eval_pipeline.__file__).parents[1]
    code = "from eval_pipeline import meter, RepeatGuard; print(meter.__name__)"
    done = subprocess.run([sys.executable, "-S", "-c", code], cwd=root, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("meter\n", "")
