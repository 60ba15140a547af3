import pytest

from eval_pipeline.records.problems import BadInput, CallError, CapReached, Fatal
from eval_pipeline.records.result import Step, StepKind
from eval_pipeline.runtime.secrets import redact
from eval_pipeline.variants.fingerprint import Fingerprint
from eval_pipeline.variants.http import HttpVariant
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.variant_calls import Books, answer, answers, in_turn


@pytest.fixture
def service(model_server):
    return lambda path="/ask", **keys: HttpVariant(type="http", url=model_server.url + path, **keys)


def test_the_inputs_are_posted_and_the_reply_is_the_output(model_server, service, tmp_path):
    model_server.script = lambda request: {"output": request.body["text"], "confidence": 1}
    got = answer(service(), tmp_path)
    assert (got.output, got.trace, got.usage) == ({"output": "hello", "confidence": 1}, None, [])


def test_a_body_keeps_types_and_an_input_stays_text(model_server, service, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP", "north")
    model_server.script = lambda request: {"data": [{"answer": "yes"}], "steps": ["not", "ours"]}
    body = {"n": "{{ n }}", "q": ["${SHOP}: {{ text }}"]}
    variant = service("/ask?q={{ text }}", body=body, output="data[0].answer")
    assert answer(variant, tmp_path, {"n": 3, "text": '"${SHOP}&a#'}).output == "yes"
    [request] = model_server.requests
    assert request.body == {"n": 3, "q": ['north: "${SHOP}&a#']}
    assert "&" not in request.path and request.path.endswith("%26a%23")


def test_a_reply_can_carry_a_trace_usage_and_the_fallback_mark(model_server, service, tmp_path):
    usage = {"input_tokens": 1000, "output_tokens": 100}
    trace = [{"tool": "look", "arguments": {"a": 1}}]
    model_server.script = lambda request: {
        "output": "sorry",
        "trace": trace,
        "usage": usage,
        "fallback": True,
    }
    got = answer(service(model="x").with_model("claude-haiku-4-5"), tmp_path, books=(books := Books()))
    assert (got.output, got.fallback, got.trace) == ("sorry", True, [Step(StepKind.TOOL, "look", {"a": 1})])
    assert books.spent == got.usage[0].usd == 0.0015
    assert model_server.requests[0].body["model"] == "claude-haiku-4-5"


@pytest.mark.parametrize(
    ("keys", "reply", "cause"),
    [
        ({}, {"output": 1, "steps": -5}, "steps cannot be read"),
        ({"output": "data.answer"}, {"answer": "oops"}, "nothing at data.answer"),
        ({"output": "data.answer"}, {"error": "oops"}, "reports an error: oops"),
        ({}, {"error": {"code": 7}, "request_id": "a"}, "reports an error"),
        ({}, "<!DOCTYPE html><html><body>Back soon</body></html>", "a web page"),
        ({}, Say(status=404), "HTTP 404"),
        ({}, Say(status=307, headers={"location": "/elsewhere"}), "HTTP 307"),
        ({"attempts": 1}, Say(status=500), "HTTP 500"),
    ],
)
def test_a_bad_reply_is_an_error_and_no_answer(model_server, service, tmp_path, keys, reply, cause):
    model_server.script = lambda request: reply
    with pytest.raises(CallError, match=cause):
        answer(service(**keys), tmp_path)
    assert len(model_server.requests) == 1


def test_faults_are_retried(model_server, service, tmp_path):
    model_server.script = in_turn(Say(status=503), Say(drop=True), Say(status=429), "plain text")
    assert answer(service(), tmp_path).output == "plain text"


def test_a_token_is_sent_but_never_kept(model_server, service, tmp_path, monkeypatch):
    variant = service(headers={"Authorization": "Basic ${SHOP_LOGIN}"})
    with pytest.raises(Fatal, match="SHOP_LOGIN"):
        answer(variant, tmp_path)
    monkeypatch.setenv("SHOP_LOGIN", "YW5uOmh1bnRlcjI")
    model_server.script = lambda request: Say(f"bad {request.headers['authorization']}", status=401)
    with pytest.raises(Fatal, match=r"bad Basic \[redacted\]"):
        answer(variant, tmp_path)
    assert redact("YW5uOmh1bnRlcjI") == "[redacted]"
    assert "headers" not in Fingerprint.of(variant, tmp_path).settings


def test_a_ceiling_makes_the_cap_hard_even_with_no_usage(model_server, service, tmp_path):
    got = answers(
        service(max_cost_per_call=0.3), tmp_path, [{"text": "a"}] * 5, books=Books(cap=1), concurrency=1
    )
    assert [isinstance(outcome, CapReached) for outcome in got] == [False] * 3 + [True] * 2


def test_turns_share_a_session_and_carry_the_history(model_server, service, tmp_path):
    model_server.script = lambda request: {
        "output": request.body["said"].upper(),
        "trace": [{"name": "look"}],
    }
    got, _ = answers(service(turns="said"), tmp_path, [{"said": ["a", "b"]}, {"said": ["c"]}], concurrency=1)
    first, second, other = (request.body for request in model_server.requests)
    assert (got.turns, [step.turn for step in got.trace]) == (["A", "B"], [1, 2])
    assert second["history"] == [{"role": "user", "content": "a"}, {"role": "assistant", "content": "A"}]
    assert first["session"] == second["session"] != other["session"]


def test_a_model_that_would_not_be_sent_is_refused(service, tmp_path):
    with pytest.raises(BadInput, match="sends no model"):
        service().with_model("big")
    [(key, message)] = service(model="big", body={"q": "{{ text }}"}).problems(tmp_path, ["text"])
    assert key == "model" and "never sent" in message


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        ({"input_tokens": -5}, None),
        ({"input_tokens": None, "output_tokens": 5}, None),
        ("plenty", None),
        ({"prompt_tokens": 20, "completion_tokens": 2, "total_tokens": 1022}, [(20, 1002)]),
        (
            {"prompt_tokens": 20, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 15}},
            [(5, 2)],
        ),
    ],
)
def test_usage_is_read_as_its_provider_meant_it_or_is_unknown(model_server, service, tmp_path, usage, tokens):
    model_server.script = lambda request: {"output": "spam", "usage": usage}
    got = answer(service(), tmp_path)
    assert (got.output, [(u.input_tokens, u.output_tokens) for u in got.usage] or None) == ("spam", tokens)


def test_errors_beside_the_named_output_are_part_of_an_answer(model_server, service, tmp_path):
    model_server.script = lambda request: {"status": "spam", "errors": ["the link is forged"]}
    assert answer(service(output="status"), tmp_path).output == "spam"
