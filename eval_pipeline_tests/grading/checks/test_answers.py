from datetime import date

import pytest
from pydantic import ValidationError

from eval_pipeline.grading.checks.answers import Contains, Exact, Regex
from eval_pipeline.grading.checks.fields import Fields
from eval_pipeline.grading.checks.labels import Label
from eval_pipeline.grading.checks.numbers import Number
from eval_pipeline.grading.checks.scores import Overlap, Score
from eval_pipeline.grading.checks.validity import ValidJson
from eval_pipeline.records.problems import BadInput
from eval_pipeline_tests.support.items import item, metrics, said

LABELLED = [
    (Exact, "exact"),
    (Contains, "contains"),
    (Number, "number"),
    (Fields, "fields"),
    (Overlap, "overlap"),
]


@pytest.mark.parametrize(("kind", "name"), LABELLED)
def test_a_missing_label_is_ungraded_and_an_absent_answer_fails(kind, name):
    check = kind(type=name, got="output.answer", expected="gold")
    assert said(check.grade(item("1", expected=None))) == "ungraded: the case has no label: gold is empty"
    assert said(check.grade(item(None, expected="1"))) == "failed: output.answer is absent"


@pytest.mark.parametrize("settings", [{}, {"expected": "gold", "value": "x"}])
def test_a_comparison_needs_exactly_one_right_answer(settings):
    with pytest.raises(ValidationError, match="either `expected`"):
        Exact(type="exact", **settings)


@pytest.mark.parametrize(
    ("got", "expected", "grade"),
    [
        (" Paris\n", "Paris", "passed"),
        ("paris", "Paris", 'failed: got "paris", expected "Paris" (only the case differs)'),
        ("7", "007", 'failed: got "7", expected "007"'),
        (3.0, "3", "passed"),
        (0, 0, "passed"),
        (False, "FALSE", "passed"),
        (True, 1, "failed: got true, expected 1"),
        ("2026-03-01", date(2026, 3, 1), "passed"),
        ("NYC", ["New York", "NYC"], "passed"),
        ({"a": [1, 2]}, '{"a": [1, 2]}', "passed"),
        ([2, 1], [1, 2], "failed: got [2, 1], expected [1, 2]"),
    ],
)
def test_exact(got, expected, grade):
    assert said(Exact(type="exact", expected="gold").grade(item(got, expected=expected))) == grade


@pytest.mark.parametrize(
    ("settings", "grade"),
    [
        ({"value": "REFUND of"}, "passed"),
        ({"value": ["refund", "sorry"]}, 'failed: "sorry" not in "A refund of $150"'),
        ({"value": "refund; sorry", "separator": ";", "need": "any"}, "passed"),
        ({"value": ["refund", "sorry"], "need": "none"}, 'failed: contains "refund"'),
        ({"value": 15, "whole_words": True}, 'failed: 15 not in "A refund of $150"'),
        ({"value": "Refund", "ignore_case": False}, 'failed: "Refund" not in "A refund of $150"'),
        ({"value": " "}, "ungraded: the case has no label: value is empty"),
    ],
)
def test_contains(settings, grade):
    assert said(Contains(type="contains", **settings).grade(item("A refund\nof $150"))) == grade


def test_regex():
    order = Regex(type="regex", pattern=r"^ORD-\d{4}$")
    assert said(order.grade(item("ORD-1234"))) == "passed"
    assert said(order.grade(item("ORD-12"))) == r'failed: "ORD-12" does not match ^ORD-\d{4}$'
    excuse = Regex(type="regex", pattern="as an ai", absent=True, ignore_case=True)
    assert said(excuse.grade(item("As an AI, no."))) == 'failed: "As an AI" matches as an ai'
    with pytest.raises(ValidationError, match="not a regular expression"):
        Regex(type="regex", pattern="(")


@pytest.mark.parametrize(
    ("got", "expected", "settings", "grade"),
    [
        ("It costs $1,250.50.", "1250.5", {}, "passed"),
        (1.1, "1.0", {"tolerance": 0.1}, "passed"),
        (1.11, "1.0", {"tolerance": 0.1}, "failed: got 1.11, expected 1.0 ± 0.1"),
        (198, 200, {"relative": 0.01}, "passed"),
        ("It is -5 °C", 5, {}, "failed: got -5, expected 5"),
        ("It lost -$5", 5, {}, "failed: got -5, expected 5"),
        ("about 1.5e-3 s", 0.0015, {}, "passed"),
        ("3 or 4", 4, {}, 'failed: several numbers in "3 or 4"; `pick` says which counts'),
        ("3 + 1 = 4", 4, {"pick": "last"}, "passed"),
        ("NaN", 4, {}, 'failed: no number in "NaN"'),
        (4, "four", {}, 'ungraded: the label "four" is not one number'),
    ],
)
def test_number(got, expected, settings, grade):
    assert (
        said(Number(type="number", expected="gold", **settings).grade(item(got, expected=expected))) == grade
    )


def test_fields_names_each_wrong_field():
    check, gold = Fields(type="fields", expected="gold"), '{"total": 12, "to": {"city": "Ipoh"}, "po": null}'
    assert (
        said(check.grade(item({"total": "12.0", "to": {"city": "Ipoh"}, "x": 1}, expected=gold))) == "passed"
    )
    grade = check.grade(item({"to": {"city": "Oslo"}}, expected=gold))
    assert said(grade) == 'failed: total is absent, expected 12; to.city is "Oslo", expected "Ipoh"'
    assert grade.kind == "wrong total"
    assert said(check.grade(item("hello", expected={"po": None}))) == 'failed: "hello" is not an object'


@pytest.mark.parametrize(
    ("by", "score"), [("jaccard", 0.4), ("precision", 2 / 3), ("recall", 0.5), ("f1", 4 / 7)]
)
def test_overlap_scores(by, score):
    grade = Overlap(type="overlap", expected="gold", by=by).grade(
        item(["A", "b", "x"], expected="a, b, c, d")
    )
    assert (grade.outcome, grade.facts) == ("failed", {"score": pytest.approx(score)})
    assert grade.reason.endswith("missing c, d; extra x")


def test_fields_looks_inside_lists():
    check = Fields(type="fields", value={"lines": [{"n": 1}, {"n": 2}]})
    assert check.grade(item({"lines": [{"n": 1, "x": 0}, {"n": 3}]})).reason == "lines[2].n is 3, expected 2"


def test_a_whole_number_written_with_a_point_is_the_same_label():
    check = Label(type="label", expected="gold")
    assert [check.grade(item(got, expected="1")).outcome for got in ("1.0", "1.5")] == ["passed", "failed"]


def test_giving_nothing_overlaps_only_with_nothing():
    check = Overlap(type="overlap", expected="gold", by="precision")
    assert check.grade(item([], expected="a")).outcome == "failed"
    assert check.grade(item([], expected="[]")).outcome == "passed"


def test_a_score_must_reach_one_unless_told_otherwise():
    check = Score(type="score")
    grades = [check.grade(item(score)) for score in (1, "0.5", "high")]
    assert list(map(said, grades)) == [
        "passed",
        "failed: score 0.5 is under 1",
        'failed: output is "high", not a number',
    ]
    mean = metrics(check, grades)["mean"]
    assert (mean.value, mean.n, mean.ungraded) == (0.75, 2, 1)
    assert Score(type="score", threshold=0.5).grade(item(0.5)).outcome == "passed"


def test_valid_json():
    check, fenced = ValidJson(type="json"), '```json\n{"a": 1}\n```'
    assert said(check.grade(item('{"a": 1}'))) == said(check.grade(item({"a": 1}))) == "passed"
    assert "Expecting value: line 1 column 7" in check.grade(item('{"a": }')).reason
    assert "JSON has no NaN" in check.grade(item("[NaN]")).reason
    assert "it is in a code block" in check.grade(item(fenced)).reason
    assert said(ValidJson(type="json", allow_fence=True).grade(item(fenced))) == "passed"


def test_json_schema_from_a_file(tmp_path):
    (tmp_path / "s.json").write_text('{"properties": {"n": {"type": "integer"}}}', encoding="utf-8")
    check = ValidJson(type="json", json_schema="s.json")
    pinned = check.pin(tmp_path)
    assert said(check.grade(item({"n": 1}, pinned=pinned))) == "passed"
    assert said(check.grade(item('{"n": "1"}', pinned=pinned))) == "failed: $.n: '1' is not of type 'integer'"


def test_a_schema_that_refers_outside_itself_is_ungraded(tmp_path):
    check = ValidJson(type="json", json_schema={"$ref": "other.json"})
    assert said(check.grade(item({}, pinned=check.pin(tmp_path)))).startswith(
        "ungraded: the schema refers to"
    )


@pytest.mark.parametrize(
    ("schema", "message"), [({"type": "lst"}, r"not valid at \$.type"), ("x.json", "no such")]
)
def test_a_bad_schema_is_bad_input(tmp_path, schema, message):
    with pytest.raises(BadInput, match=message):
        ValidJson(type="json", json_schema=schema).pin(tmp_path)
