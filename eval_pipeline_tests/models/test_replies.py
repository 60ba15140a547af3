"""Reasoning is never the answer, an unfinished reply is an error, and every billed token counts."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from eval_pipeline.models.responses import read_completion
from eval_pipeline.models.streams import join_completion
from eval_pipeline.models.token_counts import anthropic_tokens, openai_tokens
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.records.values import digest
from eval_pipeline.runtime.reasoning import split_output, split_text
from eval_pipeline.suite.suite_file import read_suite_file
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.paid_projects import VERDICT, use_claude
from eval_pipeline_tests.support.projects import Project
from eval_pipeline_tests.support.variant_calls import in_turn

THINKER = "claude-haiku-5-5"
PASS = {"reason": "Fine.", "verdict": "pass"}
both = pytest.mark.parametrize("kind", ["anthropic", "openai"])


def use(project, kind="openai", **keys):
    use_claude(project, 1, type=kind, **keys)


def only(analysis):
    """The one result, and its trace's reasoning."""
    result = analysis.view.rows[0].result
    trace = analysis.view.traces([result.id]).get(result.id, [])
    return result, [step.output for step in trace if step.name == "reasoning"]


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("<think>\nSpam? No.\n</think>\n\nham", ("Spam? No.", "ham")),
        ("Spam? No.\n</think>\nham", ("Spam? No.", "ham")),
        (" <thinking>a</thinking><think>b</think>ham", ("a\n\nb", "ham")),
        ("[THINK]a[/THINK]ham", ("a", "ham")),
        ("<think>Spam, or", ("Spam, or", "")),
        ("<think></think>ham", ("", "ham")),
        ("Paris? No.</think>Lyon", ("Paris? No.", "Lyon")),
        ("<reasoning>a</reasoning>ham", ("a", "ham")),
        ("<reasoning>a</reasoning>\n<answer>ham</answer>", None),
        ("<thinking> is the tag", None),
        ("Close it with </think>\nThat is all.", None),
        ("Wrap it in <think> and\n</think> tags.", None),
        ('{"reason": "It leaks </think>\\n tags."}', None),
    ],
)
def test_reasoning_is_split_off_and_a_mention_of_a_tag_is_not(text, parts):
    assert split_text(text) == (parts or ("", text))


@pytest.mark.parametrize(
    ("output", "answer"),
    [
        ({"reply": "<think>Oslo</think>Bergen"}, {"reply": "Bergen"}),
        ([{"type": "thinking", "thinking": "Oslo"}, "Bergen"], [{"type": "thinking"}, "Bergen"]),
        ({"role": "assistant", "reasoning": "Oslo", "content": "x"}, {"role": "assistant", "content": "x"}),
        ({"parts": [{"text": "Oslo", "thought": True}]}, {"parts": [{"type": "reasoning"}]}),
        ({"steps": [{"type": "reasoning", "summary": "the app's own"}]}, None),
        ({"reasoning": "a field of the user's own", "type": "reasoning"}, None),
    ],
)
def test_reasoning_is_found_inside_an_output(output, answer):
    assert split_output(output) == ((["Oslo"], answer) if answer else ([], output))


@both
@pytest.mark.parametrize("said", [Say("<think>ham?</think>spam"), Say("spam", thinking="ham?")])
@pytest.mark.parametrize("max_tokens", [200, 20_000], ids=["at once", "streamed"])
def test_a_models_reasoning_is_in_the_trace(project, model_server, kind, said, max_tokens):
    model_server.script = lambda request: said
    use(project, kind, max_tokens=max_tokens)
    result, thoughts = only(project.analyse())
    assert (result.output, thoughts, result.cost > 0) == ("spam", ["ham?"], True)
    assert model_server.requests[0].body.get("stream", False) == (max_tokens > 200)


def test_a_functions_reasoning_is_in_the_trace_and_says_nothing_of_its_tools(project):
    project.agent('return "<think>ham?</think>spam" if text == "message 1" else "<think>spam"')
    analysis = project.analyse()
    result, thoughts = only(analysis)
    assert (result.output, thoughts, result.tools) == ("spam", ["ham?"], None)
    assert "only reasoning" in analysis.view.rows[1].result.error


def test_format_1_outputs_lose_their_reasoning_and_keep_their_hash(tmp_path, home):
    kept, raw = Path(__file__).parents[1] / "store" / "formats" / "1", "<think>ham?</think>spam"
    shutil.copy(kept / "store.db", home)
    with closing(sqlite3.connect(home / "store.db")) as connection, connection:
        connection.execute("update results set body = replace(body, ?, ?)", ['"spam"', json.dumps(raw)])
    project = Project(shutil.copytree(kept / "inbox", tmp_path / "inbox"))
    result = Analysis.of_run(read_suite_file(project.folder)).view.rows[0].result
    assert (result.output, result.output_hash) == ("spam", digest(raw))


@both
@pytest.mark.parametrize("max_tokens", [200, 20_000], ids=["at once", "streamed"])
def test_a_tool_loop_hands_the_reasoning_back(project, model_server, kind, max_tokens):
    model_server.script = in_turn(Say(thinking="my plan", tools=[("look", {"word": "a"})]), "spam")
    use(project, kind, tools=["tools.py:look"], max_tokens=max_tokens, max_steps=1)
    assert project.run().cases.ok == 1
    said = model_server.requests[1].body["messages"][1]
    assert "my plan" in (said.get("reasoning"), kind == "anthropic" and said["content"][0]["thinking"])


def completion(finish, **more):
    choice = {"message": {"content": "sp"}, "finish_reason": finish, **more}
    return Say(body={"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 1}})


LONG = "The request cannot be served. " * 12 + "Send reasoning_effort none."


@pytest.mark.parametrize(
    ("kind", "said", "cause", "requests"),
    [
        ("openai", completion("error", error={"message": LONG}), LONG, 3),
        ("openai", completion("abort"), "abort", 3),
        ("openai", Say(body={"error": {"code": 429, "message": LONG}}), LONG, 12),
        ("openai", Say(body={"error": {"code": 400, "message": "No", "metadata": {"raw": LONG}}}), LONG, 1),
        ("openai", Say(LONG, status=400), LONG, 1),
        ("anthropic", Say(body={"type": "error", "error": {"type": "api_error", "message": LONG}}), LONG, 12),
        (
            "anthropic",
            Say(tools=[("look", {"word": "a"})], stop="schema_enforcement_failed"),
            "schema_enf",
            3,
        ),
        ("anthropic", Say(thinking="", stop="max_tokens"), "Raise max_tokens", 1),
        ("openai", Say(thinking="spam, I think"), "only reasoning", 1),
    ],
)
def test_an_unfinished_reply_is_an_error_with_the_whole_message(
    project, model_server, kind, said, cause, requests
):
    model_server.script = lambda request: said
    use(project, kind, tools=["tools.py:look"])
    result, _ = only(project.analyse())
    assert (cause in result.error, result.tools, len(model_server.requests)) == (True, [], requests)


@pytest.mark.slow
@both
def test_a_long_reply_outlasts_the_time_out_and_a_silent_or_cut_stream_is_asked_again(
    project, model_server, kind
):
    model_server.script = in_turn(Say("ham", gap=30), Say("ham", drop=True), Say("spam", gap=0.3))
    use(project, kind, max_tokens=20_000, timeout=0.8)
    report = project.run()
    assert (report.metrics["pass_rate"].value, len(model_server.requests)) == (1, 3)
    assert report.cost.total.unconfirmed_usd > 0.2


def thinking(request):
    if request.body["max_tokens"] < 2000:
        return Say(thinking="", stop="max_tokens")
    proposal = {"reason": "Hasty.", "step": 0, "quotation": "", "mode": "hasty"}
    answer = "ham" if not request.schema else PASS if "verdict" in request.schema["properties"] else proposal
    return Say(f"<think>Well.</think>{answer if answer == 'ham' else json.dumps(answer)}")


def thinkers(project, **keys):
    project.cases(1)
    project.configure(
        variants={"mine": {"type": "anthropic", "model": THINKER}},
        checks={"verdict": VERDICT, "tone": {"type": "judge", "model": THINKER, "rubric": "Polite.", **keys}},
        modes={"hasty": {"about": "It does not read."}},
        triage={"model": THINKER, **keys},
    )


def test_a_model_that_thinks_works_in_every_role_with_no_setting(project, model_server):
    model_server.script = thinking
    thinkers(project, params={"output_config": {"effort": "low"}}, timeout=20)
    bound = project.json("run", "--dry-run")["max_usd"]
    report = project.run()
    assert (report.metrics["tone.pass_rate"].value, report.ranking.rows[0].mode) == (1, "hasty")
    assert [r.body.get("output_config", {}).get("effort") for r in model_server.requests] == [
        None,
        "low",
        "low",
    ]
    assert bound > 3 * 8000 * 0.4e-6


def test_a_cut_off_verdict_or_proposal_names_its_remedy_and_is_asked_again(project, model_server):
    model_server.script = thinking
    thinkers(project, max_tokens=500)
    report = project.run()
    assert sum("Raise its max_tokens" in warning for warning in report.warnings) == 2
    thinkers(project)
    report = project.run()
    assert (report.metrics["tone.pass_rate"].value, report.ranking.rows[0].mode) == (1, "hasty")


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        ({"prompt_tokens": 20, "completion_tokens": 2, "total_tokens": 1022}, (20, 1002)),
        (
            {
                "prompt_tokens": 20,
                "completion_tokens": 2,
                "completion_tokens_details": {"reasoning_tokens": 9},
            },
            (20, 11),
        ),
        (
            {
                "prompt_tokens": 20,
                "completion_tokens": 12,
                "completion_tokens_details": {"reasoning_tokens": 9},
            },
            (20, 12),
        ),
        ({"prompt_tokens": None, "completion_tokens": None, "total_tokens": 0}, None),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
        ({"total_tokens": 5000}, None),
        ({"prompt_tokens": "many", "completion_tokens": 2}, None),
    ],
)
def test_reasoning_tokens_count_once_and_absent_usage_is_unknown(usage, tokens):
    found = openai_tokens(usage, "prompt_tokens", "completion_tokens")
    assert (found and (found["input_tokens"], found["output_tokens"])) == tokens


def test_a_compaction_is_billed_beside_its_response():
    parts = [{"type": kind, "input_tokens": 100, "output_tokens": 10} for kind in ("compaction", "message")]
    found = anthropic_tokens({"input_tokens": 100, "output_tokens": 10, "iterations": parts})
    assert (found["input_tokens"], found["output_tokens"]) == (200, 20)


@pytest.mark.parametrize("metered", [False, True])
def test_a_reply_with_null_usage_has_an_unknown_cost_and_counts_against_the_cap(
    project, model_server, metered
):
    usage = {"prompt_tokens": None, "completion_tokens": None}
    model_server.script = lambda request: Say(
        body={"choices": [{"message": {"content": "spam"}}], "usage": usage}
    )
    ask = 'chat.completions.create(model="gpt-4o", max_tokens=200, messages=[])'
    project.agent(f"import openai\nfrom eval_pipeline import meter\nmeter(openai.OpenAI()).{ask}")
    if not metered:
        use_claude(project, 10, type="openai", model="gpt-4o")
    report = project.run(max_cost=0.01, concurrency=1)
    assert (report["cost"]["usd"], report["cost"]["cap_enforced"]) == (None, True)
    assert 0 < len(model_server.requests) < 5


def test_a_stream_may_hold_blocks_and_an_error_before_its_end():
    parts = [[{"type": "thinking", "thinking": [{"text": "Hm."}]}, {"type": "text", "text": "Par"}], "is"]
    events = [{"choices": [{"delta": {"content": part}, "finish_reason": "stop"}]} for part in parts]
    whole = read_completion(join_completion(events))
    assert (whole.text, whole.reasoning, whole.fault) == ("Paris", "Hm.", None)
    assert read_completion(join_completion([{"error": {"message": "lost"}}, *events])).fault == "lost"
