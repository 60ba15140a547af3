"""What each tool's layout means: who graded, what is a repeat, and whose tokens they are."""

import json

import pytest

from eval_pipeline.records.problems import BadInput
from eval_pipeline_tests.support.traces import chat, export, imported, inspect_log, lines, model_span, rows


def folder_of(tmp_path, *documents):
    (folder := tmp_path / "logs").mkdir()
    for number, document in enumerate(documents):
        (folder / f"{number}.json").write_text(json.dumps(document), encoding="utf-8")
    return folder


def outcomes(project):
    return [case.outcome for case in project.run().every_case]


@pytest.mark.parametrize(
    ("second", "variants", "cases", "results"),
    [
        ({"created": "2026-03-02T13:00:00"}, ["gpt_4o"], 1, 1),
        ({"task_id": "B"}, ["gpt_4o"], 1, 2),
        ({"task_id": "B", "model": "openai/azure/gpt-4o"}, ["gpt_4o_openai", "gpt_4o_openai_azure"], 1, 2),
        (
            {"task_id": "B", "model_generate_config": {"temperature": 1}},
            ["gpt_4o", "gpt_4o_temperature_1"],
            1,
            2,
        ),
        ({"task_id": "B", "task_args": {"level": 2}}, ["gpt_4o"], 2, 2),
    ],
)
def test_a_second_inspect_log(tmp_path, second, variants, cases, results):
    got = imported(folder_of(tmp_path, inspect_log("C"), inspect_log("I", **second)), tmp_path).summary
    assert (got.variants, got.cases, got.results) == (variants, cases, results)


def test_an_evaluation_that_was_stopped_is_incomplete(tmp_path):
    log = inspect_log("C", dataset={"sample_ids": [1, 2]}, config={"epochs": 2}) | {"status": "cancelled"}
    log["samples"][0] |= {"target": "a", "epoch": 2}
    project = imported(folder_of(tmp_path, log), tmp_path)
    assert rows(project, "labels.jsonl")[0] == {"id": "1", "input": "q", "target": "a"}
    report = project.run()
    assert (report.cases.errored, report.exit_code()) == (2, 3)
    assert report.errors[0].cause == "Inspect did not run it: the log has the status cancelled"


def test_a_log_that_failed_before_any_sample_does_not_stop_an_eval_set(tmp_path):
    logs = folder_of(
        tmp_path, inspect_log() | {"status": "error"}, inspect_log("C"), {"1.json": inspect_log()}
    )
    assert imported(logs, tmp_path).summary.results == 1


@pytest.mark.parametrize(("reducer", "value"), [("max", 1), ("at_least_2", 0), ("mode", 0), ("mine", None)])
def test_inspect_s_reducer_becomes_must_pass(tmp_path, reducer, value):
    log = inspect_log("C", "I", "I", config={"epochs_reducer": [reducer]})
    project = imported(json.dumps(log), tmp_path)
    metric = project.run().metrics.get("must_pass")
    assert (metric and metric.value) == value
    assert f"reduces its epochs with {reducer}" in project.summary.notes[0]


@pytest.mark.parametrize(
    "score",
    [
        {"value": float("nan")},
        {"value": "I", "reason": "grader_failed"},
        {"value": "I", "explanation": "Grade not found in model output: hm"},
    ],
)
def test_an_inspect_grader_that_never_gave_a_verdict(tmp_path, score):
    log = inspect_log("C")
    log["samples"][0]["scores"]["judge"] = score
    assert outcomes(imported(json.dumps(log), tmp_path)) == ["ungraded"]


def test_inspect_s_simulated_user_and_grader_are_not_the_agent(tmp_path):
    def call(**keys):
        used = {"input_tokens": 10, "output_tokens": 1}
        return {"event": "model", "model": "openai/gpt-4o", "output": {"usage": used}} | keys

    log, step = inspect_log("C"), {"event": "step", "type": "scorer", "name": "match", "action": "begin"}
    totals = {"openai/gpt-4o": {"input_tokens": 100, "output_tokens": 10}}
    log["samples"][0] |= {"model_usage": totals, "events": [call(), call(role="user"), step, call()]}
    project = imported(json.dumps(log), tmp_path)
    assert (project.summary.input_tokens, project.summary.output_tokens) == (80, 8)
    assert project.run().metrics["match.pass_rate"].graded_by == "model"


def promptfoo_row(*components, **keys):
    asked = {"provider": {"id": "m"}, "prompt": {"raw": "q"}, "vars": {"q": "q"}, "response": {"output": "a"}}
    graded = {"success": False, "failureReason": 1, "gradingResult": {"componentResults": components}}
    return asked | graded | keys


WRONG = {"pass": False, "reason": "No Paris", "assertion": {"type": "contains"}}
DOWN = {"pass": False, "assertion": {"type": "search-rubric"}, "metadata": {"graderError": True}}


@pytest.mark.parametrize(
    ("row", "outcome"),
    [
        (promptfoo_row(DOWN), "ungraded"),
        (promptfoo_row(DOWN | {"metadata": {}, "reason": "API error: 503"}), "ungraded"),
        (promptfoo_row(DOWN | {"metadata": {}, "reason": "Out of date"}), "failed"),
        (promptfoo_row(DOWN, WRONG), "failed"),
        (promptfoo_row(DOWN, WRONG, testCase={"threshold": 0.5}), "ungraded"),
        (promptfoo_row(DOWN, success=True), "passed"),
        (promptfoo_row(failureReason=2, error="The grader threw"), "ungraded"),
        (promptfoo_row(failureReason=2, error="503", response={"error": "503"}), "errored"),
    ],
)
def test_a_promptfoo_grader_s_outage_is_ungraded(tmp_path, row, outcome):
    assert outcomes(imported(lines(row), tmp_path)) == [outcome]


def test_promptfoo_s_pass_without_assertions_is_no_score(tmp_path):
    report = imported(lines(promptfoo_row(success=True, failureReason=0)), tmp_path).run()
    assert report.headline.text.startswith("Nothing grades correctness")


def test_promptfoo_s_search_rubric_is_a_model_s_grade(tmp_path):
    report = imported(lines(promptfoo_row(DOWN | {"metadata": {}})), tmp_path).run()
    assert report.metrics["search_rubric.pass_rate"].graded_by == "model"


def test_promptfoo_s_tokens_with_a_simulated_user_are_unknown(tmp_path):
    response = {"output": "a", "tokenUsage": {"prompt": 9, "completion": 1}}
    row = promptfoo_row(WRONG, response=response, testCase={"provider": {"id": "promptfoo:simulated-user"}})
    assert imported(lines(row), tmp_path).summary.input_tokens is None


def answered(**message):
    return {"messages": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "4"} | message]}


@pytest.mark.parametrize(
    "record",
    [
        answered(reasoning_content="Hm."),
        answered(content=[{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "4"}]),
        answered(content=[{"type": "reasoning", "reasoning": "x1", "redacted": True, "summary": "Hm."}, "4"]),
        answered(content=[{"text": "Hm.", "thought": True}, {"text": "4"}]),
        answered(content=[{"reasoningContent": {"reasoningText": {"text": "Hm."}}}, {"text": "4"}]),
        {"messages": [{"type": "ai", "content": "4", "additional_kwargs": {"reasoning_content": "Hm."}}]},
        export(model_span("1", None, 0, 1, 5, said=[{"type": "reasoning", "content": "Hm."}, "4"])),
        promptfoo_row(WRONG, response={"output": "Thinking: Hm.\n\n4"}),
        promptfoo_row(WRONG, response={"output": "Thinking: Hm.\nSignature: abc\n\n4"}),
    ],
)
def test_reasoning_is_in_the_trace_and_not_in_the_output(tmp_path, record):
    project = imported(lines(record), tmp_path)
    (row,) = rows(project, f"results/{project.summary.variants[0]}.jsonl")
    assert (row["output"], [s["output"] for s in row["trace"] if s["name"] == "reasoning"]) == ("4", ["Hm."])


@pytest.mark.parametrize(("name", "question"), [("Searcher", "How tall?"), (None, "Where is my order?")])
def test_a_chat_between_agents_has_its_question_and_verdict_beside_it(tmp_path, name, question):
    record = chat(1) | {"question": "How tall?", "is_correct": False}
    record["messages"][0]["name"] = name
    (failure,) = imported(lines(record), tmp_path).run().failures
    assert (failure.inputs, failure.type) == ({"input": question}, "is_correct")
    assert "is_correct" not in failure.labels


def simulation(number, task, reward, ending="user_stop"):
    def asks(role, tool, tokens):
        call = {"id": tool, "name": tool, "arguments": {}, "requestor": role}
        usage = {"prompt_tokens": tokens, "completion_tokens": tokens // 10}
        result = {"role": "tool", "id": tool, "content": "Gone", "requestor": role, "error": True}
        return {"role": role, "content": None, "tool_calls": [call], "usage": usage}, result

    messages = [*asks("user", "reboot", 50), *asks("assistant", "find", 100), *chat(1)["messages"]]
    about = {"id": f"run-{number}", "task_id": task, "trial": number % 2, "termination_reason": ending}
    return about | {"reward_info": {"reward": reward}, "messages": messages}


@pytest.mark.parametrize("flags", [{}, {"id": "task_id", "scores": ["reward_info.reward"]}])
def test_tau2_bench(tmp_path, flags):
    actions = [{"name": "find", "arguments": {"n": 1}}, {"name": "reboot", "requestor": "user"}]
    runs = [
        ("a", 1),
        ("a", 0),
        ("b", 0),
        ("b", 0),
        ("c", 0, "infrastructure_error"),
        ("c", 0, "infrastructure_error"),
    ]
    results = {
        "info": {"agent_info": {"llm": "gpt-4.1"}, "environment_info": {"policy": "Be kind."}},
        "tasks": [{"id": task, "evaluation_criteria": {"actions": [actions[0], *actions]}} for task in "abc"],
        "simulations": [simulation(number, *run) for number, run in enumerate(runs)],
    }
    project = imported(json.dumps(results), tmp_path, **flags)
    got, report = project.summary, project.run()
    assert (got.variants, got.cases, got.repeats, got.tool_calls, got.input_tokens) == (
        ["gpt_4_1"],
        3,
        2,
        6,
        600,
    )
    assert (report.metrics["pass_rate"].value, report.cases.errored) == (0.25, 1)
    assert report.failures[0].reasons["tools_worked"] == "find failed: Gone"
    assert report.failures[0].labels["expected_actions"] == [actions[0]] * 2
    assert "took expected_actions for the calls" in got.notes[-1]


def test_trials_with_ids_of_their_own_are_repeats_of_their_task(tmp_path):
    got = imported(lines(*(chat(f"run-{n}", task_id="a", trial=n) for n in (0, 1))), tmp_path).summary
    assert (got.cases, got.repeats) == (1, 2)


def test_a_langfuse_download(shared_data, tmp_path):
    project = imported(shared_data / "langfuse" / "trace.json", tmp_path)
    report = project.run()
    (failure,) = report.failures
    assert (failure.inputs, failure.type) == ({"input": "what's your name"}, "helpfulness: low score")
    assert failure.output.startswith("I’m the Langfuse Support Assistant.")
    assert (report["cost"]["input_tokens"], report["cost"]["output_tokens"]) == (1115, 101)
    assert report.cost.usd == pytest.approx(0.00240375)


def test_langfuse_s_export_to_storage_is_joined_across_files(tmp_path):
    def observation(number, kind, **keys):
        times = {"start_time": f"2026-03-02 12:00:0{number}.000000", "end_time": "2026-03-02 12:00:05.000000"}
        parent = {"parent_observation_id": "0" if number else ""}
        return {"id": str(number), "trace_id": "t", "type": kind} | times | parent | keys

    def score(name, source):
        return {
            "id": name,
            "trace_id": "t",
            "name": name,
            "value": 0,
            "data_type": "BOOLEAN",
            "source": source,
        }

    used = {"input": 7, "input_cached_tokens": 3, "input_audio_tokens": 1, "output": 2}
    reply = {
        "role": "assistant",
        "tool_calls": [{"id": "c", "function": {"name": "find", "arguments": "{}"}}],
    }
    used |= {"output_reasoning_tokens": 4, "total": 17}
    observations = [
        observation(0, "SPAN", input='"Hi"', output="Sorry"),
        observation(1, "GENERATION", provided_model_name="m", usage_details=used, output=json.dumps(reply)),
        observation(2, "TOOL", name="find", level="ERROR", status_message="down"),
    ]
    scores = [score("correctness", "ANNOTATION"), score("toxicity", "EVAL")]
    project = imported(folder_of(tmp_path, observations, {"data": scores}), tmp_path)
    got, report = project.summary, project.run()
    assert (got.cases, got.tool_calls, got.input_tokens, got.output_tokens) == (1, 1, 11, 6)
    (failure,) = report.failures
    assert (failure.inputs, failure.output, failure.type) == (
        {"input": "Hi"},
        "Sorry",
        "correctness: low score",
    )
    assert (failure.reasons["tools_worked"], rows(project)[0]["seconds"]) == ("find failed: down", 5)
    assert report.metrics["pass_rate"].graded_by == "person"


@pytest.mark.parametrize(
    ("evaluation", "outcome"),
    [
        ({"name": "tone", "score__label": "fail"}, "failed"),
        ({"name": "relevance", "score__value": 0}, "failed"),
        ({"name": "toxicity", "score__value": 0}, "passed"),
        ({"name": "relevance"}, "ungraded"),
    ],
)
def test_an_evaluation_event_is_a_score(tmp_path, evaluation, outcome):
    stated = model_span("0", None, 0, 1, 1, **{f"gen_ai__evaluation__{k}": v for k, v in evaluation.items()})
    event = {"name": "gen_ai.evaluation.result", "attributes": stated["attributes"]}
    assert outcomes(
        imported(lines(export(model_span("1", None, 0, 1, 5) | {"events": [event]})), tmp_path)
    ) == [outcome]


@pytest.mark.parametrize(
    ("records", "flag"),
    [
        ([chat(1, take=1), chat(1, take=2)], ("repeat", "take")),
        ([{"a": {"b": {"c": chat(1)}}}], ("messages", "a.b.c.messages")),
        ([chat(1), chat(1, answer="No")], None),
        ([chat(1), {"id": 2}], None),
        ([{"text": "hi"}], None),
        ([promptfoo_row(WRONG), promptfoo_row(DOWN)], None),
    ],
)
def test_a_refusal_names_only_a_flag_that_mends_it(tmp_path, records, flag):
    with pytest.raises(BadInput) as refusal:
        imported(lines(*records), tmp_path)
    if flag:
        assert "--{} {}.".format(*flag) in str(refusal.value)
        assert imported(lines(*records), tmp_path, **dict([flag])).summary.results == len(records)
    else:
        assert "--" not in str(refusal.value).replace("init DIR --from", "")
