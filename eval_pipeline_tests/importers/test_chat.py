import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from eval_pipeline.importers.chat import read_transcript
from eval_pipeline.importers.reading import assemble, read_source
from eval_pipeline.labels.load import load_suite
from eval_pipeline.records.problems import BadInput
from eval_pipeline.suite.follow import FieldNames
from eval_pipeline_tests.support.traces import SAMPLES, chat, export, imported, lines, model_span, rows


def steps(recording):
    return [(s.kind, s.name, s.input, s.output, s.error) for s in recording.answer.trace]


def test_anthropic_blocks():
    uses = [{"type": "tool_use", "id": f"t{n}", "name": "look", "input": {"n": n}} for n in (1, 2)]
    results = [
        {"type": "tool_result", "tool_use_id": "t2", "content": "gone", "is_error": True},
        {"type": "tool_result", "tool_use_id": "t1", "content": [{"type": "text", "text": "found"}]},
    ]
    record = {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Look"}, {"type": "image", "source": {}}]},
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "hm"}, *uses]},
            {"role": "user", "content": results},
            {"role": "assistant", "content": "One is", "stop_reason": "max_tokens"},
        ],
        "usage": {"input_tokens": 50, "output_tokens": 5, "cache_read_input_tokens": 20},
    }
    recording = read_transcript(record, FieldNames())
    assert steps(recording) == [
        ("message", "system", None, "Be brief.", None),
        ("message", "user", None, "Look\n[image]", None),
        ("message", "reasoning", None, "hm", None),
        ("tool", "look", {"n": 1}, "found", None),
        ("tool", "look", {"n": 2}, None, "gone"),
        ("message", "assistant", None, "One is", None),
    ]
    assert (recording.answer.stop, recording.answer.usage[0].all_input_tokens) == ("truncated", 70)


def test_a_logged_request_and_response():
    usage = {"prompt_tokens": 50, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 20}}
    choice = {"message": {"role": "assistant", "content": None, "refusal": "No."}, "finish_reason": "stop"}
    request = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]}
    answer = read_transcript(
        {"request": request, "response": {"choices": [choice], "usage": usage}}, FieldNames()
    ).answer
    assert (answer.output, answer.stop) == ("No.", "refusal")
    assert [(u.model, u.input_tokens, u.cache_read_tokens) for u in answer.usage] == [("gpt-4o", 30, 20)]


def test_responses_items_and_turns():
    items = [
        *chat(1, "One", "First")["messages"],
        {"role": "user", "content": [{"type": "input_text", "text": "Two"}]},
        {"type": "function_call", "id": "fc", "call_id": "c", "name": "add", "arguments": "{broken"},
        {"type": "function_call_output", "call_id": "c", "output": "Error: bad JSON"},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Second"}]},
    ]
    recording = read_transcript(items, FieldNames())
    assert (recording.input, recording.answer.turns) == ("One", ["First", "Second"])
    assert steps(recording)[3] == ("tool", "add", "{broken", None, "Error: bad JSON")
    assert recording.answer.trace[3].turn == 2


@pytest.mark.parametrize(
    "text",
    [
        lines(chat(1)),
        "\ufeff" + json.dumps([chat(1)], indent=1).replace("\n", "\r\n"),
        json.dumps({"data": [chat(1)], "count": 1}),
        json.dumps(chat(1)["messages"]),
        json.dumps([chat(1)["messages"]]),
        lines(*chat(1)["messages"]),
        lines({"log": json.dumps(chat(1)["messages"])}),
    ],
)
def test_every_layout_gives_the_same_result(tmp_path, text):
    project = imported(text, tmp_path)
    assert [case.inputs for case in load_suite(project.folder).cases] == [{"input": "Where is my order?"}]
    assert [row["output"] for row in rows(project)] == ["On its way."]


def test_uneven_repeats_are_all_graded_and_none_is_missing(tmp_path):
    scores = [("a", 10, 1), ("a", 9, 0), ("a", 11, 1), ("b", 4, 1), ("b", 7, 1)]
    text = lines(*(chat(case, take=take, info={"ok": score}) for case, take, score in scores))
    report = imported(text, tmp_path, repeat="take", scores=["info.ok"]).run()
    assert (report.cases.ok, report.cases.missing) == (2, 0)
    assert [(f.case_id, f.repeat, f.output) for f in report.failures] == [("a", 0, "On its way.")]
    assert report.metrics["pass^2"].value == pytest.approx((1 / 3 + 1) / 2)


@pytest.mark.parametrize(("name", "ungraded"), [("score", 1), ("reward", 2)])
def test_an_unreadable_score_or_an_absent_reward_is_ungraded_and_none_is_zero(tmp_path, name, ungraded):
    text = lines(*(chat(n, **{name: value}) for n, value in enumerate(["pass", False, None, "n/a"])))
    metric = imported(text, tmp_path).run().metrics["pass_rate"]
    assert (metric.value, metric.n, metric.ungraded) == (0.5, 2, ungraded)


def test_a_scale_gets_a_threshold_that_is_said_to_be_a_guess(tmp_path):
    project = imported(lines(chat(1, score=1), chat(2, score=4), chat(3, score=5)), tmp_path)
    assert "passing at 3 is a guess" in project.summary.notes[-1]
    assert [f.case_id for f in project.run().failures] == ["1"]
    project.edit("suite.yaml", "threshold: 3.0", "threshold: 5")
    assert [f.case_id for f in project.run().failures] == ["1", "2"]


def test_without_scores_the_checks_that_need_no_label_decide(tmp_path):
    call = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "find", "arguments": "{}"}}]}

    def with_tools(case_id, *results):
        asked, answered = chat(case_id)["messages"]
        used = [m for text in results for m in (call, {"role": "tool", "tool_call_id": "c", "content": text})]
        return {"id": case_id, "messages": [asked, *used, answered]}

    records = (
        chat(1, answer=""),
        with_tools(2, "Error: down"),
        with_tools(3, "a", "b"),
        with_tools(4, "Errors: 0"),
    )
    report = imported(lines(*records, chat(5, error="HTTP 500")), tmp_path).run()
    assert report.failure_types == {"answered": 1, "no_loops: repeated call": 1, "tools_worked: find": 1}
    assert (report.cases.ok, report.cases.errored) == (4, 1)


def test_equal_transcripts_without_ids_stay_separate_cases(tmp_path):
    assert imported(lines(chat(None), chat(None)), tmp_path).summary.cases == 2


def test_odd_names_stay_text_and_secrets_stay_out(tmp_path):
    name, key = "../x: {a}\n# \u2028é", "sk-ant-api03-" + "Ab1" * 12
    record = chat("../../up", question=f"My key is {key}", **{name: 0, "Output": "x", "Input": "y"})
    project = imported(lines(record), tmp_path, scores=[name])
    (failure,) = project.run().failures
    assert (failure.case_id, failure.inputs) == ("../../up", {"input": "My key is [redacted]"})
    assert failure.labels == {"id": "../../up", "source_Output": "x", "source_Input": "y"}


@pytest.mark.parametrize(
    ("text", "fields", "message"),
    [
        (
            lines(chat(1), chat(1, answer="No")),
            {},
            'line 2: the id "1" is also in log.json, line 1. Give each an id',
        ),
        (lines(chat(1)), {"messages": "mesages"}, 'no field "mesages". Did you mean "messages"'),
        (lines(chat(1, reward=1)), {"scores": ["rewrd"]}, 'no field "rewrd". Did you mean "reward"'),
        (lines(*[chat(1, task=1)] * 9), {"id": "tsk"}, r'^[^\n]*Did you mean "task"\? \(9 records'),
        (lines(chat(1), {"id": 2, "messages": [3]}), {}, "line 2: 3 is not a message"),
        (lines(chat(1)) + '{"id": 2, "mess', {}, "line 2: the JSON is cut short"),
        (lines({"text": "hi", "label": "ham"}), {}, "none of the formats.*init DIR --from"),
        (lines(export(model_span("1", None, 0, 1, 5))), {"id": "x"}, "Leave out the field flags"),
        ("", {}, "the file is empty"),
        ("[]", {}, "nothing to import"),
    ],
)
def test_bad_input_is_explained_and_nothing_is_written(tmp_path, text, fields, message):
    with pytest.raises(BadInput, match=message):
        imported(text, tmp_path, **fields)
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize("damage", [lambda d: d[:-400], lambda d: d[:2000] + b"\0" * 50 + d[2050:]])
def test_a_damaged_inspect_log_is_refused(tmp_path, damage):
    (tmp_path / "log.eval").write_bytes(damage((SAMPLES / "inspect_shop.eval").read_bytes()))
    with pytest.raises(BadInput, match="damaged"):
        imported(tmp_path / "log.eval", tmp_path)


def test_an_existing_suite_is_never_overwritten(tmp_path):
    project = imported(lines(chat(1)), tmp_path)
    with pytest.raises(BadInput, match="not an empty folder"):
        imported(lines(chat(2)), tmp_path)
    assert [row["id"] for row in rows(project)] == ["1"]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


ORIGINALS = [
    chat(1, score=1, usage={"input_tokens": 1}),
    export(model_span("1", None, 0, 1, 5)),
    {
        "eval": {"task": "t"},
        "samples": [chat(1, input="q", scores={"s": {"value": "C"}}, model_usage={"m": {}})],
    },
    json.loads((SAMPLES / "promptfoo_capitals.json").read_text(encoding="utf-8"))["results"]["results"][4],
    chat(1, task_id="a", trial=0, reward_info={"reward": 1}),
    {
        "id": "1",
        "traceId": "t",
        "type": "GENERATION",
        "startTime": "2026-03-02",
        "usageDetails": {"input": 1},
    },
]


@settings(derandomize=True, max_examples=300, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(ORIGINALS),
    st.integers(0),
    st.sampled_from([None, -1, 1e300, "", "x", [], [1], {}, {"a": []}]),
)
def test_any_value_in_any_place_is_read_or_explained(tmp_path, original, number, value):
    record = json.loads(json.dumps(original))
    holder, key = (found := list(places(record)))[number % len(found)]
    holder[key] = value
    (tmp_path / "log.json").write_text(json.dumps(record), encoding="utf-8")
    source = read_source(tmp_path / "log.json", "log.json", FieldNames())
    assemble(source.spans, source)
    assert len(source.recordings) + len(source.problems) <= 1
    for recording in source.recordings:
        assert json.loads(json.dumps(recording.ending(), allow_nan=False)).keys() >= {"output", "trace"}
