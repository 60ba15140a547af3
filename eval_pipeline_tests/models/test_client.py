import asyncio
import socket
from email.utils import formatdate

import pytest

from eval_pipeline.models.ask import ModelChoice, open_model, worst_case
from eval_pipeline.models.concurrency import Concurrency
from eval_pipeline.models.prices import Prices
from eval_pipeline.models.retries import retry_after
from eval_pipeline.records.problems import CallError, CapReached, Fatal
from eval_pipeline.records.result import Stop, Usage
from eval_pipeline_tests.support.model_server import KEY, Say
from eval_pipeline_tests.support.variant_calls import Books, in_turn

CLAUDE = ModelChoice(model="claude-sonnet-4-5")
GPT = ModelChoice(model="gpt-4o-mini", provider="openai")
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
both = pytest.mark.parametrize("choice", [CLAUDE, GPT], ids=["anthropic", "openai"])


def ask(choice=CLAUDE, books=None, schema=None):
    async def run():
        async with open_model(choice, books or Books(), Prices(), Concurrency(4)) as model:
            return await model.ask("Be brief.", "Is it?", schema)

    return asyncio.run(run())


@both
def test_a_reply_is_parsed_priced_and_settled_within_its_worst_case(model_server, choice):
    model_server.script = lambda request: {"ok": True}
    reply = ask(choice, books := Books(), SCHEMA)
    [request] = model_server.requests
    assert (request.system, request.prompt) == ("Be brief.", "Is it?")
    assert request.schema == {**SCHEMA, "additionalProperties": False}
    assert (reply.value, reply.stop, len(books.usage)) == ({"ok": True}, Stop.DONE, 1)
    assert 0 < books.usage[0].usd < worst_case(choice, "Be brief.", "Is it?", SCHEMA, Prices())


def test_anthropic_counts_cached_tokens_beside_the_input(model_server):
    cache = {"cache_creation_input_tokens": 30, "cache_creation": {"ephemeral_1h_input_tokens": 10}}
    tokens = {"input_tokens": 3, "output_tokens": 5, "cache_read_input_tokens": 100, **cache}
    model_server.script = lambda request: Say("ok", usage=tokens)
    ask(CLAUDE, books := Books())
    assert books.usage == [Usage(CLAUDE.model, 3, 5, 100, 20, 10, usd=0.000249)]


def test_openai_counts_cached_tokens_inside_the_prompt(model_server):
    tokens = {"input_tokens": 200, "output_tokens": 10, "cache_read_input_tokens": 800}
    model_server.script = lambda request: Say("ok", usage=tokens)
    ask(GPT, books := Books())
    assert books.usage == [Usage(GPT.model, 200, 10, 800, usd=0.000096)]


def test_a_reply_without_usage_has_an_unknown_cost_and_keeps_its_hold(model_server):
    model_server.script = lambda request: Say(body={"choices": [{"message": {"content": "ok"}}]})
    ask(GPT, books := Books())
    assert books.usage == []
    assert books.forfeited == books.reserved


@both
def test_eleven_faults_are_outlasted_and_only_a_dropped_request_and_a_502_count_as_spent(
    model_server, choice
):
    faults = [Say(status=status) for status in (429, 529, 500, 502, 503, 408, 429, 429, 429, 429)]
    model_server.script = in_turn(*faults, Say(drop=True), "at last")
    assert ask(choice, books := Books()).text == "at last"
    assert (len(model_server.requests), len(books.usage), len(books.forfeited)) == (12, 1, 2)


@both
def test_there_is_one_retry_layer(model_server, choice):
    model_server.script = lambda request: Say(status=500)
    with pytest.raises(CallError, match="HTTP 500"):
        ask(choice)
    assert len(model_server.requests) == 12


def test_retry_after_is_honoured(model_server):
    model_server.script = in_turn(Say(status=429, headers={"retry-after": "0.3"}), "ok")
    ask()
    first, second = model_server.requests
    assert second.time - first.time >= 0.3


def test_retry_after_is_read_in_each_form():
    assert retry_after({"retry-after-ms": "1500", "retry-after": "9"}) == 1.5
    assert retry_after({"retry-after": formatdate(0, usegmt=True)}) == 0
    assert retry_after({"retry-after": "soon"}) is None


@pytest.mark.parametrize(
    ("choice", "refusal", "remedy"),
    [
        (CLAUDE, Say(f"invalid key {KEY}", status=401), "Set ANTHROPIC_API_KEY"),
        (GPT, Say(status=401), "Set OPENAI_API_KEY"),
        (CLAUDE, Say(status=404), 'no model "claude-sonnet-4-5"'),
        (CLAUDE, Say(status=429, code="enforced_spend_limit_reached"), "raise its limit"),
        (CLAUDE, Say("Your credit balance is too low", status=400), "Add credit"),
        (GPT, Say(status=429, code="insufficient_quota"), "Add credit"),
        (CLAUDE, Say(status=429, headers={"retry-after": "7200"}), "120 minutes"),
    ],
)
def test_a_fault_that_cannot_pass_stops_at_once_with_the_remedy(model_server, choice, refusal, remedy):
    model_server.script = lambda request: refusal
    with pytest.raises(Fatal, match=remedy) as raised:
        ask(choice, books := Books())
    assert (len(model_server.requests), books.spent, books.held) == (1, 0, 0)
    assert KEY not in str(raised.value)


def test_a_missing_key_stops_before_any_request(model_server, monkeypatch, tmp_path):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    for folder in ("HOME", "XDG_CONFIG_HOME", "APPDATA"):
        monkeypatch.setenv(folder, str(tmp_path))
    with pytest.raises(Fatal, match="Set ANTHROPIC_API_KEY"):
        ask()
    assert not model_server.requests


def test_a_server_of_ones_own_needs_no_key(model_server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    assert ask(GPT.model_copy(update={"base_url": f"{model_server.url}/v1"})).text == "ok"


@both
def test_a_server_that_is_down_stops_the_run_and_costs_nothing(model_server, choice):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(Fatal, match=f"Cannot connect to {url}"):
            ask(choice.model_copy(update={"base_url": url}), books := Books())
    assert books.spent == 0


def test_a_bad_request_fails_its_call_only_and_is_not_retried(model_server):
    model_server.script = lambda request: Say("prompt is too long: 212345 tokens", status=400)
    with pytest.raises(CallError, match="prompt is too long: 212345 tokens"):
        ask()
    assert len(model_server.requests) == 1


def test_a_page_in_place_of_a_message_is_an_error(model_server):
    model_server.script = lambda request: Say(body="<html>Sign in</html>")
    with pytest.raises(CallError, match="check the base URL"):
        ask()


def test_nothing_is_sent_when_the_worst_case_does_not_fit(model_server):
    with pytest.raises(CapReached):
        ask(books=Books(cap=0.007))
    assert not model_server.requests
