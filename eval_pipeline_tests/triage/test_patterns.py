import csv
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eval_pipeline.expressions.frame import Frame, truth
from eval_pipeline.expressions.syntax import path_expression
from eval_pipeline.triage import conditions
from eval_pipeline_tests.support.replayed import With, replay


def recorded(project, rows, outputs, **sections):
    project.write("labels.jsonl", "".join(json.dumps({"id": i, **row}) + "\n" for i, row in enumerate(rows)))
    ended = (output if isinstance(output, With) else {"output": output} for output in outputs)
    project.write(
        "outputs.jsonl", "".join(json.dumps({"id": i, **end}) + "\n" for i, end in enumerate(ended))
    )
    cases, variants = (
        {"file": "labels.jsonl", "input": ["text"]},
        {"past": {"type": "recorded", "file": "outputs.jsonl"}},
    )
    project.configure(cases=cases, variants=variants, **sections)
    return project.run()


def called(tool, **rest):
    return {"kind": "tool", "name": tool, **rest}


@pytest.mark.parametrize(
    ("odd", "usual", "trace", "when"),
    [
        ({"text": "Привет"}, {}, None, "has_word(text, 'привет')"),
        ({"group": "it's"}, {"group": "b"}, None, "\"group\" = 'it''s'"),
        ({"cost": 9}, {"cost": 1}, None, "cases.cost = 9"),
        ({"meta": {"tags": ["vip"]}}, {"meta": {"tags": []}}, None, "list_contains(meta.tags, 'vip')"),
        (
            {"text": [{"content": "a refund"}]},
            {"text": [{"content": "a"}]},
            None,
            "text[-1].content = 'a refund'",
        ),
        ({}, {}, [], "not list_contains(tools, 'find')"),
        ({}, {}, [called("find", error="down")], "list_contains(tool_errors, 'find')"),
    ],
)
def test_a_pattern_is_found_once_and_counts_the_same_as_a_slice_and_as_a_mode(
    project, odd, usual, trace, when
):
    rows = [{"text": "hello", "label": "a"} | (odd if i % 4 == 0 else usual) for i in range(40)]
    if "text" in odd and isinstance(odd["text"], str):
        rows = [row | {"text": f"{row['text']} {i}"} for i, row in enumerate(rows)]
    fine = With(output="a", trace=[called("find")])
    failing = With(output="b", trace=[called("find")] if trace is None else trace)
    [pattern] = recorded(
        project, rows, [failing if i % 4 == 0 or (i == 1 and trace is None) else fine for i in range(40)]
    )["patterns"]
    assert (pattern["when"], pattern["failed"], pattern["cases"]) == (f"{when} and label = 'a'", 10, 10)
    cases = {"file": "labels.jsonl", "input": ["text"], "slices": [pattern["when"]]}
    project.configure(cases=cases, modes={"it": {"when": pattern["when"]}})
    for report in (project.json("report"), project.run()):
        assert report["slices"][pattern["when"]]["true"]["pass_rate"]["n"] == 10
        assert (report["ranking"][0]["mode"], report["ranking"][0]["confirmed"]) == ("it", 10)


def test_a_word_that_only_marks_a_hard_class_is_no_pattern(project):
    rows = [{"text": f"{'prize' if i % 2 else 'lunch'} {i}", "label": "ab"[i % 2]} for i in range(200)]
    assert recorded(project, rows, ["a" if i % 10 != 1 else "b" for i in range(200)])["patterns"] == []


def test_a_copy_of_the_answer_or_of_the_score_is_no_pattern(project):
    rows = [
        {"text": "x", "info": {"run": {"reward": i % 2, "ok": bool(i % 2)}}, "said": i % 2} for i in range(60)
    ]
    assert (
        recorded(project, rows, [i % 2 for i in range(60)], checks={"s": {"type": "score"}})["patterns"] == []
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.one_of(
        st.lists(st.none() | st.text("aAİıΣσς é́हि1 2.'_-\n中😀%", max_size=8), min_size=1, max_size=3),
        st.lists(st.none() | st.integers(-9, 9).map(str) | st.just("2.50"), min_size=1, max_size=3),
        st.lists(st.none() | st.integers(-9, 9) | st.floats(-1e9, 1e9), min_size=1, max_size=3),
        st.lists(st.none() | st.lists(st.sampled_from(["a", "1", "'"]), max_size=2), min_size=1, max_size=3),
    )
)
def test_each_condition_means_the_same_as_its_expression(some):
    values = some * conditions.FEWEST_CASES
    frame = Frame({"order": lambda: values}, len(values))
    for condition, members in conditions.of_values(values, is_input=True):
        found = frame.evaluate(path_expression(("order",)).join(condition.expression))
        assert (
            [i for i, value in enumerate(found) if truth(value)]
            == members.tolist()
            == condition.met_by(values).tolist()
        )


def test_a_keyword_rules_own_words_come_out_of_the_sms_collection(project, shared_data):
    lines = (
        (shared_data / "sms" / "SMSSpamCollection").read_text(encoding="utf-8").removesuffix("\n").split("\n")
    )
    rows = [dict(zip(("label", "text"), line.split("\t", 1), strict=True)) for line in lines]
    said = [
        "spam" if re.search(r"\b(free|win|urgent|call|txt)\b", row["text"].lower()) else "ham" for row in rows
    ]
    patterns = recorded(project, rows, said)["patterns"]
    words = ["call", "free", "txt", "win", "urgent"]
    assert {p["when"] for p in patterns} >= {f"has_word(text, '{word}') and label = 'ham'" for word in words}
    assert [(p["failed"], p["cases"]) for p in patterns[:2]] == [(223, 223), (59, 59)]


def test_a_banking77_classifier_is_told_which_classes_go_together(project, shared_data):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    def read(name):
        with (shared_data / "banking77" / name).open(encoding="utf-8", newline="") as file:
            return [{"text": row["text"], "label": row["category"]} for row in csv.DictReader(file)]

    train, test = read("train.csv"), read("test.csv")
    model = make_pipeline(TfidfVectorizer(stop_words="english"), LinearSVC(random_state=0))
    model.fit([row["text"] for row in train], [row["label"] for row in train])
    report = recorded(project, test, model.predict([row["text"] for row in test]).tolist())
    assert report["headline"]["mode"] in [group["name"] for group in report["confused_classes"][:3]]
    identity = {"verify_my_identity", "why_verify_identity"}
    assert any(identity <= set(group["classes"]) for group in report["confused_classes"][:3])
    assert len(report["ranking"]) < 25 < len(report["failure_types"])
    assert sum(row["count"] for row in report["ranking"]) == len(report.failures)


def test_an_answer_that_swallows_many_classes_is_one_row(project):
    replay(project, [(f"c{i % 20}", "other" if i < 30 else f"c{i % 20}") for i in range(100)])
    assert (
        project.run()["headline"]["text"]
        == "Fix this first: verdict: many classes taken for other (30 cases)"
    )


@pytest.mark.parametrize("copy", [lambda ok: ok, lambda ok: not ok, lambda ok: int(not ok)])
def test_a_column_that_restates_a_score_is_no_pattern(project, copy):
    rows = [{"text": "hello", "ended": copy(i % 4 > 0), "huge": 10**400 + i} for i in range(40)]
    scores = [float(i % 4 > 0) for i in range(40)]
    assert recorded(project, rows, scores, checks={"reward": {"type": "score"}})["patterns"] == []
