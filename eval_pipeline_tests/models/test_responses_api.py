"""OpenAI's Responses API: what is sent to it, how it is read, and when it is chosen."""

import pytest
from openai.types.responses import Response, ResponseInputParam
from PIL import Image
from pydantic import TypeAdapter

from eval_pipeline.models.ask import ModelChoice
from eval_pipeline.models.openai_api import uses_responses
from eval_pipeline.records.problems import CallError, CapReached, Fatal
from eval_pipeline.records.result import Stop
from eval_pipeline.variants.fingerprint import Fingerprint
from eval_pipeline.variants.openai import OpenAIVariant
from eval_pipeline_tests.support import model_wire
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.model_wire import response_body, response_events
from eval_pipeline_tests.support.other_apis import stream
from eval_pipeline_tests.support.paid_projects import TOOLS, VERDICT, use_claude
from eval_pipeline_tests.support.variant_calls import Books, answer, answers, in_turn

SCHEMA = {"type": "object", "properties": {"verdict": {"type": "string"}}, "required": ["verdict"]}
LOOK = ["tools.py:look"]
NEEDS_RESPONSES = Say(
    "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
    status=400,
)
NO_SUCH_PATH = Say(status=404, body={"detail": "Not Found"})


def gpt(model="gpt-5.5-pro", **keys):
    return OpenAIVariant(type="openai", model=model, **keys)


def apis(server):
    return [request.api for request in server.requests]


@pytest.mark.parametrize("max_tokens", [1000, 20_000], ids=["at once", "streamed"])
def test_a_tool_loop_keeps_its_reasoning_and_ends_in_structured_output(model_server, tmp_path, max_tokens):
    (tmp_path / "tools.py").write_text(TOOLS, encoding="utf-8")
    usage = {"input_tokens": 100, "output_tokens": 10}
    model_server.script = in_turn(
        Say(tools=[("look", {"word": "a"})], thinking="I should look.", usage=usage),
        Say(value={"verdict": "spam"}, usage=usage),
    )
    params = {"reasoning_effort": "high", "reasoning": {"summary": "auto"}, "verbosity": "low"}
    params["tool_choice"] = {"type": "function", "function": {"name": "look"}}
    keys = {"system": "Check.", "tools": LOOK, "output_schema": SCHEMA, "max_tokens": max_tokens}
    found = answer(gpt("gpt-6-astra", params=params, **keys), tmp_path)

    assert (found.output, [usage.usd for usage in found.usage]) == ({"verdict": "spam"}, [0.0015, 0.0015])
    assert [step.name for step in found.trace] == [
        *("system", "user", "gpt-6-astra", "reasoning", "look", "gpt-6-astra", "assistant")
    ]
    first, second = model_server.requests
    reply = model_wire.response(first)
    Response.model_validate(reply)
    result = {"type": "function_call_output", "call_id": "call_1_0", "output": "a" * 500}
    assert second.body["input"] == [{"role": "user", "content": "hello"}, *reply["output"], result]
    closed = SCHEMA | {"additionalProperties": False}
    assert {key: value for key, value in second.body.items() if key not in ("input", "tools", "stream")} == {
        "model": "gpt-6-astra",
        "instructions": "Check.",
        "max_output_tokens": max_tokens,
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "reasoning": {"effort": "high", "summary": "auto"},
        "tool_choice": {"type": "function", "name": "look"},
        "text": {
            "verbosity": "low",
            "format": {"type": "json_schema", "name": "answer", "schema": closed, "strict": True},
        },
    }
    assert [(tool["name"], tool["strict"]) for tool in second.body["tools"]] == [("look", False)]
    assert second.body.get("stream", False) is (max_tokens > 10_000)


def test_a_chat_history_an_image_and_a_pdf_are_sent_in_its_format(model_server, tmp_path):
    Image.new("RGB", (2, 2)).save(tmp_path / "a.png")
    Image.new("RGB", (2, 2)).save(tmp_path / "a.pdf")
    call = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    history = [
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "found"},
        {"role": "assistant", "content": [{"type": "text", "text": "Hello"}]},
    ]
    inputs = {"history": history, "photo": tmp_path / "a.png", "bill": tmp_path / "a.pdf"}
    answer(gpt("gpt-4o", api="responses", messages="history", prompt="And these?"), tmp_path, inputs)
    body = model_server.requests[0].body
    assert body["input"][:-1] == [
        {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
        {"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "found"},
        {"role": "assistant", "content": "Hello"},
    ]
    assert [part["type"] for part in body["input"][-1]["content"]] == [
        "input_image",
        "input_file",
        "input_text",
    ]
    assert "include" not in body
    assert TypeAdapter(ResponseInputParam).validate_python(body["input"]) == body["input"]


def test_reasoning_that_is_only_an_id_is_not_sent_back(model_server, tmp_path):
    bare = {"type": "reasoning", "id": "rs_1", "summary": []}
    model_server.script = lambda request: Say(body=response_body("Hello", items=[bare]))
    answer(gpt(turns="said"), tmp_path, {"said": ["one", "two"]})
    assert [item["content"] for item in model_server.requests[1].body["input"]] == ["one", "Hello", "two"]


def test_commentary_is_traced_and_sent_back_and_is_no_part_of_the_answer(model_server, tmp_path):
    aside = response_body("Let me see.", number=9)["output"][0] | {"phase": "commentary"}
    model_server.script = lambda request: Say(body=response_body('{"verdict": "spam"}', items=[aside]))
    found = answer(gpt(output_schema=SCHEMA), tmp_path)
    assert (found.output, found.trace[-2].output) == ({"verdict": "spam"}, "Let me see.")
    answer(gpt(turns="said"), tmp_path, {"said": ["one", "two"]})
    assert aside in model_server.requests[-1].body["input"]


def test_a_stream_whose_last_event_has_no_output_is_read_from_its_items(model_server, tmp_path):
    *events, last = response_events(response_body("spam"))
    model_server.script = lambda request: stream(
        [*events, last | {"response": last["response"] | {"output": []}}]
    )
    assert answer(gpt(max_tokens=20_000), tmp_path).output == "spam"


@pytest.mark.parametrize(
    ("reason", "stop"),
    [
        ("max_output_tokens", Stop.TRUNCATED),
        ("reasoning_deadline_exceeded", Stop.TRUNCATED),
        ("content_filter", Stop.REFUSAL),
    ],
)
def test_an_incomplete_response_is_never_taken_for_a_whole_one(model_server, tmp_path, reason, stop):
    body = response_body("sp", status="incomplete", incomplete_details={"reason": reason})
    model_server.script = lambda request: Say(body=body)
    assert answer(gpt(), tmp_path).stop is stop


def test_an_error_event_gives_its_cause_and_is_retried_only_if_that_can_help(model_server, tmp_path):
    def failing(code):
        return stream([{"type": "error", "code": code, "message": f"It is {code}."}])

    model_server.script = in_turn(failing("server_error"), failing("invalid_image"))
    with pytest.raises(CallError, match="It is invalid_image"):
        answer(gpt(max_tokens=20_000), tmp_path)
    assert len(model_server.requests) == 2


def test_a_failed_response_is_counted_and_asked_again(model_server, tmp_path):
    failed = response_body(status="failed", error={"code": "server_error", "message": "It broke."})
    model_server.script = in_turn(Say(body=failed), Say(body=response_body("spam")))
    books = Books()
    assert answer(gpt(), tmp_path, books=books).output == "spam"
    assert [usage.usd for usage in books.usage] == [0.048, 0.048]


def test_a_request_that_does_not_fit_the_cap_is_not_sent(model_server, tmp_path):
    with pytest.raises(CapReached):
        answer(gpt(max_tokens=1000), tmp_path, books=Books(cap=0.18))
    assert model_server.requests == []


@pytest.mark.parametrize(
    ("model", "keys", "api"),
    [
        ("gpt-5.5-pro", {}, "responses"),
        ("o3-deep-research", {}, "responses"),
        ("gpt-5.1-codex-max", {}, "responses"),
        ("gpt-6-astra-healthcare", {}, "responses"),
        ("gpt-6-astra", {}, "openai"),
        ("gpt-6-astra", {"tools": LOOK}, "responses"),
        ("gpt-5.6-sol", {"tools": LOOK, "params": {"reasoning_effort": "none"}}, "openai"),
        ("gpt-5.4", {"tools": LOOK}, "openai"),
        ("gpt-5.4", {"tools": LOOK, "params": {"reasoning_effort": "low"}}, "responses"),
        ("gpt-4o-mini", {"tools": LOOK}, "openai"),
        ("gemini-2.5-pro", {}, "openai"),
        ("gpt-5.5-pro", {"api": "chat"}, "openai"),
        ("gpt-5.5-pro", {"base_url": "http://localhost:8000/v1"}, "openai"),
    ],
)
def test_it_is_the_default_only_where_openai_refuses_a_chat_completion(model, keys, api):
    variant = gpt(model, **keys)
    assert uses_responses(variant.endpoint, variant.params, bool(variant.tools)) is (api == "responses")


@pytest.mark.parametrize(
    ("model", "refusing", "refusal", "serving"),
    [
        ("gpt-4o-mini", "openai", NEEDS_RESPONSES, "responses"),
        ("gpt-5.5-pro", "responses", NO_SUCH_PATH, "openai"),
    ],
)
def test_a_server_that_refuses_one_api_is_asked_through_the_other_from_then_on(
    model_server, tmp_path, model, refusing, refusal, serving
):
    model_server.script = lambda request: refusal if request.api == refusing else "spam"
    books = Books()
    found = answers(gpt(model), tmp_path, [{"text": "a"}, {"text": "b"}], books=books, concurrency=1)
    assert ([one.output for one in found], apis(model_server)) == (["spam"] * 2, [refusing, serving, serving])
    assert (len(books.usage), books.forfeited) == (2, [])


@pytest.mark.parametrize(
    ("api", "refusal", "remedy"),
    [("chat", NEEDS_RESPONSES, "Set `api: responses`"), ("responses", NO_SUCH_PATH, "set `api: chat`")],
)
def test_an_api_that_you_name_is_the_only_one_tried(model_server, tmp_path, api, refusal, remedy):
    model_server.script = lambda request: refusal
    with pytest.raises(Fatal, match=remedy):
        answer(gpt(api=api), tmp_path)
    assert len(model_server.requests) == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"params": {"seed": 1}}, '"seed" cannot be set'),
        ({"max_tokens": 5}, "no max_tokens under 16"),
        ({"model": "gpt-6-astra", "params": {"reasoning_effort": "none"}}, 'Its least is "low"'),
        ({"model": "gpt-6-luna", "temperature": 0}, "takes no temperature"),
    ],
)
def test_what_openai_would_reject_is_found_beforehand(tmp_path, monkeypatch, keys, message):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    [(_, found)] = gpt(**keys).rejections(tmp_path)
    assert message in found


def test_a_gateway_keeps_getting_the_chat_params_that_it_took(model_server, tmp_path):
    variant = gpt("gpt-6-cyber", temperature=0, params={"seed": 1})
    answer(variant, tmp_path)
    assert (variant.rejections(tmp_path), apis(model_server)) == ([], ["openai"])


def test_the_default_is_no_part_of_what_results_and_verdicts_are_kept_under(tmp_path):
    assert Fingerprint.of(gpt(), tmp_path).settings == {"type": "openai", "model": "gpt-5.5-pro"}
    assert ModelChoice(provider="openai", model="gpt-5.5-pro").further_settings == {}


def test_a_variant_a_judge_and_triage_are_paid_once(project, model_server):
    def script(request):
        fields = (request.schema or {}).get("properties", {})
        value = {"reason": "Rude.", "verdict": "fail"} if "verdict" in fields else {"mode": "rude"}
        return Say("spam", value=value if fields else None, usage={"input_tokens": 100, "output_tokens": 100})

    model_server.script = script
    asked = {"provider": "openai", "model": "gpt-5.5-pro", "max_tokens": 200}
    use_claude(project, 1, type="openai", model="gpt-5.5-pro")
    checks = {"verdict": VERDICT, "tone": {"type": "judge", "rubric": "Polite.", **asked}}
    project.configure(checks=checks, triage=asked, modes={"rude": {"about": "It is rude."}})
    report = project.run()
    assert (apis(model_server), report.cost.usd) == (["responses"] * 3, pytest.approx(3 * 0.021))
    assert project.json("failures")[0]["proposal"]["mode"] == "rude"

    use_claude(project, 1, type="openai", model="gpt-5.5-pro", max_steps=3)
    project.configure(checks=checks)
    again = project.run()
    assert (len(model_server.requests), again["cost"]["replayed_calls"]) == (3, 1)
