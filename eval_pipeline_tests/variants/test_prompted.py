import base64

import pytest

from eval_pipeline.models.prices import Prices
from eval_pipeline.records.problems import CallError
from eval_pipeline.records.result import StepKind, Stop
from eval_pipeline.variants.anthropic import AnthropicVariant
from eval_pipeline.variants.openai import OpenAIVariant
from eval_pipeline.variants.variant import Call
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.variant_calls import Books, answer, in_turn

TOOLS = '''
from pathlib import Path
from eval_pipeline import trace

@trace.tool
def look(word: str, times: int = 1):
    """Looks a word up."""
    with Path("looked").open("a") as log:
        log.write(word)
    if word == "boom":
        raise KeyError(word)
    return word * times
'''
SCHEMA = {"type": "object", "properties": {"verdict": {"enum": ["scam", "safe"]}}, "required": ["verdict"]}


def claude(**keys):
    return AnthropicVariant(type="anthropic", model="claude-haiku-4-5", **keys)


def gpt(**keys):
    return OpenAIVariant(type="openai", model="gpt-4o-mini", **keys)


def look(word, **more):
    return Say(tools=[("look", {"word": word, **more})])


def steps(got, kind):
    return [step for step in got.trace if step.kind is kind]


both = pytest.mark.parametrize("kind", [claude, gpt])
with_tool = {"tools": ["tools.py:look"]}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS, encoding="utf-8")
    return tmp_path


@both
def test_an_input_is_filled_in_and_never_read_as_a_template(model_server, folder, kind):
    (folder / "system.md").write_text("Tags: {{ tags }}", encoding="utf-8")
    variant = kind(
        system_file="system.md", prompt='Judge {{ inputs["the text"] }}', params={"temperature": 0}
    )
    got = answer(variant, folder, {"the text": "{{ 7 * 7 }} <b>", "tags": ["a", None]})
    [request] = model_server.requests
    assert (request.system, request.prompt) == ('Tags: ["a", null]', "Judge {{ 7 * 7 }} <b>")
    assert (got.output, request.body["temperature"]) == ("ok", 0)
    assert variant.files(folder) == [folder / "system.md"]


def test_a_template_cannot_leave_its_sandbox(model_server, folder):
    with pytest.raises(CallError, match="unsafe"):
        answer(claude(prompt="{{ text.__class__.__mro__ }}"), folder)


@both
def test_a_tool_loop_ends_in_structured_output_with_its_trace(model_server, folder, kind):
    two = Say("Looking.", tools=[("look", {"word": "a", "times": 2}), ("look", {"word": "b"})])
    model_server.script = in_turn(two, {"verdict": "scam"})
    got = answer(kind(output_schema=SCHEMA, **with_tool), folder, books=(books := Books()))
    assert (got.output, got.stop) == ({"verdict": "scam"}, Stop.DONE)
    assert [(s.input["word"], s.output) for s in steps(got, StepKind.TOOL)] == [("a", "aa"), ("b", "b")]
    assert model_server.requests[1].tool_results == ["aa", "b"]
    assert "Looks a word up." in str(model_server.requests[0].body["tools"])
    assert got.usage == books.usage and len(got.usage) == 2


@both
@pytest.mark.parametrize(("reason", "stop"), [("refusal", Stop.REFUSAL), ("max_tokens", Stop.TRUNCATED)])
def test_a_refusal_and_a_cut_off_answer_are_results(model_server, folder, kind, reason, stop):
    model_server.script = lambda request: Say('{"verd', stop=reason)
    got = answer(kind(output_schema=SCHEMA), folder)
    assert (got.stop, got.output) == (stop, '{"verd')


def test_the_guard_tells_the_model_why_and_the_step_limit_ends_the_loop(model_server, folder):
    model_server.script = lambda request: look("x")
    got = answer(claude(max_steps=4, repeat_guard=True, **with_tool), folder)
    assert (got.stop, got.output, len(model_server.requests)) == (Stop.STEP_LIMIT, None, 5)
    assert (folder / "looked").read_text(encoding="utf-8") == "xx"
    assert "call 3 in a row of look" in model_server.requests[-1].tool_results[2]
    assert [s.name for s in steps(got, StepKind.EVENT)] == ["repeat_guard", "repeat_guard", "step_limit"]


def test_the_model_is_told_of_its_mistakes_and_of_a_tools_exception(model_server, folder):
    calls = [("lok", {}), ("look", {"word": 5}), ("look", "{broken"), ("look", {"word": "boom"})]
    model_server.script = in_turn(Say(tools=calls), "sorry")
    got = answer(gpt(**with_tool), folder)
    told = model_server.requests[1].tool_results
    for result, words in zip(told, ['mean "look"', "word: 5 is not", "'object'", "KeyError"], strict=True):
        assert words in result
    assert got.output == "sorry" and all(step.error for step in steps(got, StepKind.TOOL))


def test_a_tools_exception_can_error_the_case_instead(model_server, folder):
    model_server.script = lambda request: look("boom")
    with pytest.raises(CallError, match="the tool look failed: KeyError") as raised:
        answer(claude(tool_errors="error", **with_tool), folder)
    assert len(raised.value.partial.usage) == 1


@both
def test_the_worst_case_covers_the_longest_conversation_at_a_token_a_byte(model_server, folder, kind):
    def script(request):
        usage = {"input_tokens": int(request.headers["content-length"]), "output_tokens": 100}
        is_done = request.number % 4 == 0
        return Say("y" * 100, tools=[] if is_done else look("x", times=9000).tools, usage=usage)

    model_server.script, inputs = script, {"said": ["one", "two"]}
    variant = kind(turns="said", max_steps=3, max_tokens=100, max_tool_output=2000, **with_tool)
    got = answer(variant, folder, inputs, books=(books := Books()))
    assert len(model_server.requests) == 8
    assert [s.name for s in steps(got, StepKind.EVENT)] == ["tool_output_cut"] * 6
    assert all(usage.usd <= held for usage, held in zip(books.usage, books.reserved, strict=True))
    assert books.spent <= variant.worst_case(Call("1", 0, inputs), folder, Prices())


@both
def test_turns_are_played_in_order_with_what_was_said_before(model_server, folder, kind):
    model_server.script = lambda request: request.prompt.upper()
    got = answer(kind(turns="said", prompt="say {{ said }}"), folder, {"said": '["a", "b"]'})
    assert (got.turns, got.output) == (["SAY A", "SAY B"], "SAY B")
    assert [m["role"] for m in model_server.requests[1].body["messages"]] == ["user", "assistant", "user"]
    assert [step.turn for step in got.trace] == [1, 1, 1, 2, 2, 2]


@both
def test_a_list_of_messages_is_sent_as_the_conversation(model_server, folder, kind):
    chat = [{"role": role, "content": role} for role in ("system", "user", "assistant", "user")]
    answer(kind(messages="chat", system="Ours."), folder, {"chat": chat})
    [request] = model_server.requests
    assert (request.system, request.body["messages"][-3:]) == ("Ours.\n\nsystem", chat[1:])


def test_images_and_pdfs_are_attached_without_their_names(model_server, folder):
    files = {"photo": folder / "tabby.dat", "scan": folder / "bill.pdf"}
    files["photo"].write_bytes(png := b"\x89PNG\r\n")
    files["scan"].write_bytes(b"%PDF-1.4")
    answer(claude(), folder, {**files, "text": "What is it?"})
    answer(gpt(), folder, files)
    theirs, others = (request.body["messages"][0]["content"] for request in model_server.requests)
    assert [block["type"] for block in theirs] == ["image", "document", "text"]
    assert theirs[0]["source"] == {
        "type": "base64",
        "media_type": "image/png",
        "data": base64.b64encode(png).decode(),
    }
    assert [part["type"] for part in others] == ["image_url", "file"]
    assert "tabby" not in str(theirs)


def test_caching_marks_the_shared_prefix_and_reserves_for_the_write(model_server, folder):
    plain, cached = Books(), Books()
    answer(claude(system="Rules", max_tokens=1), folder, books=plain)
    answer(claude(system="Rules", max_tokens=1, cache="1h"), folder, books=cached)
    assert model_server.requests[1].body["system"][0]["cache_control"] == {"type": "ephemeral", "ttl": "1h"}
    assert cached.reserved[0] > 1.9 * plain.reserved[0]


def test_a_request_that_times_out_is_retried_and_counts_as_spent(model_server, folder):
    model_server.script = in_turn(Say("late", delay=60), "in time")
    assert answer(claude(timeout=1), folder, books=(books := Books())).output == "in time"
    assert books.forfeited[0] == books.reserved[0]


@pytest.mark.parametrize(
    ("keys", "key", "words"),
    [
        ({"prompt": "{{ txt }}"}, "prompt", 'Did you mean "text"?'),
        ({"prompt": "Judge {text}"}, "prompt", "Write {{ text }}"),
        ({"prompt": "{{ text | shout }}"}, "prompt", "shout"),
        ({"system": "a\n{% if %}"}, "system", "line 2"),
        ({"prompt": "tools.py"}, "prompt", "Write prompt_file: tools.py"),
        ({"system_file": "gone.md"}, "system_file", "no file gone.md"),
        ({"tools": ["tools.py:lok"]}, "tools", 'Did you mean "look"?'),
        ({"tools": ["tools.py:look"] * 2}, "tools", "two tools"),
        ({"turns": "said"}, "turns", "not in cases.input"),
        ({"params": {"stream": True}}, "params", "stream"),
        ({"output_schema": {"verdict": "string"}}, "output_schema", "no JSON Schema"),
        ({"output_schema": {"type": "str"}}, "output_schema", "not valid"),
    ],
)
def test_a_mistake_in_the_settings_is_found_before_any_call(folder, keys, key, words):
    [(found_key, message)] = claude(**keys).problems(folder, ["text"])
    assert found_key == key and words in message


def test_a_temperature_of_zero_is_sent(model_server, folder):
    answer(gpt(temperature=0), folder)
    assert model_server.requests[0].body["temperature"] == 0


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"base_url": "localhost:8000"}, "no server's address"),
        ({"base_url": "http://ann:pw@localhost/v1"}, "would be stored"),
        ({"api_key_env": "sk-abc"}, "not the key"),
    ],
)
def test_an_address_or_a_key_in_the_wrong_place_is_refused(keys, words):
    with pytest.raises(ValueError, match=words):
        gpt(**keys)
