import json

import pytest

from eval_pipeline.store import schema
from eval_pipeline.store.database import open_store
from eval_pipeline.store.replies import reply_row
from eval_pipeline.triage.transcripts import Transcript
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.replayed import With, replay

MODES = {"misread": {"about": "It misread a result."}}
TRACE = [
    {"kind": "message", "name": "system", "output": "Be careful. " * 50},
    {"kind": "tool", "name": "get_order", "input": {"id": 7}, "output": "é" * 20_000},
    {"kind": "message", "name": "assistant", "output": "Your order has three items. " * 40},
    {"kind": "tool", "name": "refund", "input": {"id": 7}, "output": "done"},
]


@pytest.fixture
def failing(project, model_server):
    model_server.script = lambda _: Say(value={"mode": "misread"})
    sections = {
        "modes": MODES,
        "triage": {"model": "claude-haiku-4-5"},
        "evidence": {"expected_calls": "'[]'"},
    }
    replay(project, [("a", With(output="b", trace=TRACE))], **sections)
    return project


@pytest.mark.parametrize(
    ("step", "quotation", "shown"),
    [
        (3, "order has  THREE items", 3),
        (1, "order has three items", 3),
        (4, '"id": 7', 4),
        (3, "order\\nhas three items", 3),
        (0, "message 1", None),
        (3, "four items", None),
        (99, "", None),
    ],
)
def test_a_step_is_shown_only_where_the_quotation_is(failing, model_server, step, quotation, shown):
    model_server.script = lambda _: Say(value={"mode": "misread", "step": step, "quotation": quotation})
    report = failing.run()
    assert failing.json("failures")[0]["proposal"]["step"] == shown
    assert any("quoted words that are not there" in w for w in report.warnings) is (quotation == "four items")


def test_past_the_budget_tool_results_are_shortened_first_and_that_is_reported(failing, model_server):
    failing.configure(triage={"model": "claude-haiku-4-5", "max_bytes": 4000})
    report = failing.run()
    prompt = model_server.requests[0].prompt
    assert 3900 < len(prompt.encode()) < 4100 and "bytes left out" in prompt
    assert TRACE[0]["output"] in prompt and TRACE[2]["output"] in prompt
    assert "Label label: a" in prompt and "extra call to refund at step 4" in prompt
    assert report["triage"]["shortened"] == 1 and "raise `triage.max_bytes` from 4,000" in report.warnings[-1]

    failing.configure(triage={"model": "claude-haiku-4-5"})
    assert failing.run()["triage"]["shortened"] == 0
    assert TRACE[1]["output"] in model_server.requests[1].prompt


def test_any_trace_fits_any_budget(failing):
    analysis = failing.analyse()
    [whole] = analysis.proposers.transcripts(analysis.failures)
    for times in (1, 10, 400):
        text, shortened = Transcript(whole.failure, whole.trace * times).text(2000)
        assert shortened and 1500 < len(text.encode()) <= 2000


def test_a_note_is_a_new_question_and_until_it_is_asked_the_old_answer_stands(failing, model_server):
    failing.run()
    assert failing.cli("annotate", 1, "--note", "it counted the boxes").exit_code == 0
    assert failing.json("report")["ranking"][0]["mode"] == "misread"
    assert failing.json("run", "--dry-run")["parts"][-1]["calls"] == 1
    for _ in range(2):
        failing.run()
    assert ["it counted the boxes" in request.prompt for request in model_server.requests] == [False, True]


REFUND = {"name": "refund", "description": "Pays an order back."}
WITH_TOOLS = [TRACE[0] | {"tool_definitions": [REFUND]}, *TRACE[1:]]


def test_the_model_sees_the_tool_definitions_and_every_difference(failing, model_server):
    trace = [*WITH_TOOLS, {"kind": "tool", "name": "cancel", "input": {"id": 8}, "output": "done"}]
    replay(failing, [("a", With(output="b", trace=trace))])
    failing.run()
    [request] = model_server.requests
    assert f"Tool definitions: {json.dumps(REFUND)}" in request.prompt
    assert (
        "extra call to refund at step 4" in request.prompt
        and "extra call to cancel at step 5" in request.prompt
    )


def test_tool_definitions_that_failures_share_are_sent_with_the_instructions(failing, model_server):
    replay(failing, [("a", With(output="b", trace=WITH_TOOLS))] * 2)
    failing.run()
    seen = [("Pays an order" in one.system, "Pays an order" in one.prompt) for one in model_server.requests]
    assert seen == [(True, False)] * 2


@pytest.mark.parametrize("trace", [TRACE, WITH_TOOLS])
@pytest.mark.parametrize(
    "key", ["5a2a639fea23d9d5abfb5882", "da3a79b9175ba9970c3f82eb"], ids=["release 1", "release 2"]
)
def test_a_proposal_of_an_earlier_release_is_not_bought_again(failing, model_server, key, trace):
    replay(failing, [("a", With(output="b", trace=trace))])
    stored = {"value": {"reason": "as it was", "mode": "misread"}}
    with open_store().writing("inbox") as connection:
        connection.execute(schema.replies.insert(), reply_row("inbox", "proposals", key, stored, str))
    failing.run()
    assert model_server.requests == [] and failing.json("failures")[0]["proposal"]["reason"] == "as it was"
