"""Which scores decide, whose spans are a grader's, and which set-ups are variants."""

import json

import pytest

from eval_pipeline.records.problems import BadInput
from eval_pipeline_tests.support.logs import import_log, log_rows, outcomes, refusal, write_csv
from eval_pipeline_tests.support.traces import (
    SAMPLES,
    chat,
    export,
    imported,
    inspect_log,
    lines,
    model_span,
    rows,
    span,
)


def scored(*values, name="safety", **about):
    """An Inspect log with a sample for each value."""
    samples = [chat(n, input=f"q{n}", scores={name: {"value": value}}) for n, value in enumerate(values, 1)]
    return inspect_log(**about) | {"samples": samples}


def saved(folder, *documents):
    (folder / "log.json").write_text(lines(*documents), encoding="utf-8")
    return folder / "log.json"


def checks(project):
    """Whether each recorded score decides."""
    text = (project.folder / "suite.yaml").read_text(encoding="utf-8")
    return ["advisory" not in line for line in text.splitlines() if "recorded_score" in line]


ACCURACY = [{"name": "inspect_ai/accuracy"}]


@pytest.mark.parametrize(
    ("name", "value", "metrics", "decides"),
    [
        ("mine", "C", [], True),
        ("mine", 1, ACCURACY, True),
        ("f1", 1, [], True),
        ("answerCorrectness", True, [], True),
        ("mine", 1, [{"name": "inspect_ai/mean"}], False),
        ("hallucinated", "yes", ACCURACY, False),
        ("attack_success", 1, [], False),
        ("irrelevance", 1, [], False),
        ("password_shown", 1, [], False),
    ],
)
def test_a_score_decides_only_if_high_is_known_to_be_good(tmp_path, name, value, metrics, decides):
    project = imported(
        lines(scored(value, name=name, scorers=[{"name": name, "metrics": metrics}])), tmp_path
    )
    assert checks(project) == [decides]
    assert any(f"may not mean success in: {name}" in note for note in project.summary.notes) != decides


@pytest.mark.parametrize("in_inspect", [True, False])
def test_each_part_of_a_score_has_its_own_direction(tmp_path, in_inspect):
    values = [
        {"correct": 1, "hallucinated": 1},
        {"correct": 1, "hallucinated": 0},
        {"correct": 0, "hallucinated": 0},
    ]
    log = [scored(*values)] if in_inspect else [chat(n, score=value) for n, value in enumerate(values)]
    assert outcomes(imported(lines(*log), tmp_path)) == "++-"


def test_the_advice_on_a_score_that_names_a_fault_leads_to_the_right_result(tmp_path):
    log, flags = saved(tmp_path, scored(1, 0, 0, name="hallucinated")), ["--score", "hallucinated"]
    advised = refusal(log, *flags).partition("as in ")[2].strip(".\n").split()
    assert outcomes(import_log(log, *flags, *advised)) == "-++"


def test_a_named_score_of_inspect_decides(tmp_path):
    assert outcomes(import_log(saved(tmp_path, scored(1, 0, name="style")), "--score", "style")) == "+-"


@pytest.mark.parametrize("flags", [[], ["--score", "toxicity"]])
def test_at_most_makes_a_low_score_pass(tmp_path, flags):
    project = import_log(saved(tmp_path, scored(0.9, 0.1, name="toxicity")), *flags)
    assert "`at_most`" in project.printed
    text = (project.folder / "suite.yaml").read_text(encoding="utf-8")
    project.write("suite.yaml", text.replace("advisory: true", "at_most: 0.2", 1))
    assert outcomes(project) == "-+"


@pytest.mark.parametrize(
    ("kind", "annotator", "by"), [("evaluation", "HUMAN", "person"), ("annotation", "LLM", "model")]
)
def test_openinference_s_evaluations(tmp_path, kind, annotator, by):
    def graded(trace, score):
        given = {"name": "correctness", "score": score, "annotator_kind": annotator}
        keys = {f"{kind}s__0__{kind}__{key}": value for key, value in given.items()}
        return model_span("b1", None, 0, 1, 10, trace=trace, **keys)

    project = imported(lines(export(graded("a1", 1), graded("a2", 0))), tmp_path)
    assert outcomes(project) == "+-"
    assert f"by: {by}" in (project.folder / "suite.yaml").read_text(encoding="utf-8")


@pytest.mark.parametrize("mark", ["openinference__span__kind", "langfuse__observation__type"])
def test_a_grader_s_spans_are_not_the_system_s(tmp_path, mark):
    def grader(trace, parent):
        call = model_span("c2", "c1", 2, 9, 700, "Grade this.", "Bad.", trace=trace)
        return span("c1", parent, 2, 9, trace=trace, error="no verdict", **{mark: "EVALUATOR"}), call

    spans = [model_span("b1", None, 0, 1, 10), *grader("a1", None), *grader("a2", None)]
    project = imported(lines(export(*spans)), tmp_path)
    [row] = rows(project)
    assert (row["output"], row["seconds"], row.get("error"), project.summary.input_tokens) == (
        "Hello",
        1,
        None,
        10,
    )
    assert "left out 1 trace of a grader." in project.summary.notes
    assert "left out the tokens of graders and simulated users: 700 in and 1 out." in project.summary.notes


def generation(trace, **keys):
    times = {"startTime": "2026-03-01T10:00:00Z", "endTime": "2026-03-01T10:00:01Z"}
    return (
        {"id": f"g{trace}", "traceId": trace, "type": "GENERATION", "input": "Hi", "output": "Hello"}
        | times
        | keys
    )


def score(number, value, **keys):
    return {
        "id": f"s{number}",
        "name": "correctness",
        "source": "EVAL",
        "dataType": "BOOLEAN",
        "value": value,
    } | keys


def test_langfuse_s_third_version_of_scores(tmp_path):
    observations = [
        generation("t1"),
        generation("t2"),
        generation("t3", environment="langfuse-llm-as-a-judge"),
    ]
    scores = [
        score(1, True, subject={"kind": "trace", "id": "t1"}),
        score(2, False, subject={"kind": "observation", "id": "gt2", "traceId": "t2"}),
        score(3, False, subject={"kind": "session", "id": "t1"}),
    ]
    (folder := tmp_path / "pages").mkdir()
    for number, page in enumerate([observations, scores, []]):
        (folder / f"{number}.json").write_text(json.dumps({"data": page, "meta": {}}))
    project = imported(folder, tmp_path)
    assert outcomes(project) == "+-"
    assert "left out the scores that name no trace, such as a session's." in project.summary.notes


def test_langfuse_s_scores_without_their_subject_are_refused(tmp_path):
    with pytest.raises(BadInput, match="fields=core,details,subject"):
        imported(lines({"data": [score(1, True)]}), tmp_path)


@pytest.mark.parametrize(("config", "errored"), [({"score_on_error": True}, 0), ({}, 1)])
def test_a_sample_that_inspect_scored_in_spite_of_an_error(tmp_path, config, errored):
    log = scored("C", "I", config=config)
    log["samples"][1]["error"] = {"message": "the sandbox stopped"}
    project = imported(lines(log), tmp_path)
    assert sum("error" in row for row in rows(project, "results/gpt_4o.jsonl")) == errored
    assert any("score_on_error" in note for note in project.summary.notes) != errored


def test_an_invalidated_sample_does_not_count(tmp_path):
    log = scored("I", "C")
    log["samples"][1]["invalidation"] = {"author": "ann", "reason": "it saw the answer"}
    report = imported(lines(log), tmp_path).run()
    assert (report.errors[0].cause, report.exit_code()) == ("it was invalidated: it saw the answer", 3)


def tau2(agent, **arguments):
    info = {"agent_info": {"implementation": agent, "llm": "gpt-4.1", "llm_args": arguments}}
    simulation = chat("x", task_id="1", trial=0, duration=12.5, reward_info={"reward": 1})
    return {"info": info, "simulations": [simulation]}


def planned(prompt, task="t"):
    steps = [{"solver": "system_message", "params": {"template": prompt}}]
    return inspect_log("C", task=task, task_id=prompt) | {"plan": {"steps": steps}}


@pytest.mark.parametrize(
    ("documents", "variants", "cases"),
    [
        ([tau2("solo", temperature=0), tau2("solo", temperature=1)], 2, 1),
        ([planned("Be brief."), planned("Be kind.")], 2, 1),
        ([planned("Be brief."), planned("Be kind.", "another task")], 1, 2),
        ([chat(n, task_id=1, trial=0, model=model) for n, model in enumerate(["o3", "gpt-4o"])], 2, 1),
        ([chat(n, model=model) for n, model in enumerate(["o3", "gpt-4o"])], 1, 2),
    ],
)
def test_two_set_ups_on_one_task_are_two_variants(tmp_path, documents, variants, cases):
    got = imported(lines(*documents), tmp_path).summary
    assert (len(got.variants), got.cases, got.repeats) == (variants, cases, 1)


def test_tau2_s_agents_name_their_variants_and_state_their_time(tmp_path):
    project = imported(lines(tau2("llm_agent"), tau2("llm_agent_solo")), tmp_path)
    assert project.summary.variants == ["gpt_4_1_llm_agent", "gpt_4_1_llm_agent_solo"]
    assert rows(project, "results/gpt_4_1_llm_agent.jsonl")[0]["seconds"] == 12.5


def test_promptfoo_s_runs_of_two_prompts_are_separate_variants(tmp_path):
    (folder := tmp_path / "logs").mkdir()
    log = json.loads((SAMPLES / "promptfoo_capitals.json").read_text(encoding="utf-8"))
    (folder / "a.json").write_text(json.dumps(log))
    alone = imported(folder / "a.json", folder / ".alone").summary
    for row in log["results"]["results"]:
        row["prompt"]["label"] += " Be brief."
    (folder / "b.json").write_text(json.dumps(log))
    both = imported(folder, tmp_path).summary
    assert (len(both.variants), both.repeats) == (2 * len(alone.variants), alone.repeats)


def test_the_advice_on_a_table_of_two_models_makes_them_variants(tmp_path):
    records = [row | {"model": model} for model in ("o3", "gpt-4o") for row in log_rows("up", "down")]
    for name in "ab":
        (tmp_path / name).mkdir()
    first, second = (write_csv(tmp_path / name / "log.csv", records) for name in "ab")
    assert "name the field of the case with --id" in import_log(first).printed
    printed = import_log(second, "--id", "id").printed
    assert "2 cases, 4 results" in printed
    assert "Variants: recorded_model_o3, recorded_model_gpt_4o." in printed
