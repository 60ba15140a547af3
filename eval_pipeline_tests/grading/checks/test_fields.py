import pytest

from eval_pipeline.grading.checks.fields import Fields
from eval_pipeline_tests.support.items import item, said

LINES = [{"sku": "a", "n": 1}, {"sku": "b", "n": 2}, {"sku": "c", "n": 3}]


def causes(got, label, **keys):
    return (
        Fields(type="fields", expected="gold", **keys)
        .grade(item(got, expected=label))
        .facts.get("causes", [])
    )


def test_missing_wrong_and_invented_values_are_apart():
    label = {"a": 1, "to": {"city": "Ipoh"}, "po": None, "note": "", "paid": False}
    got = {"a": " ", "to": {"city": "Oslo"}, "po": 0, "note": None, "paid": False, "extra": 1}
    assert causes(got, label) == ["missing a", "wrong to.city", "invented po"]
    assert causes(got, label, strict=True)[-1] == "invented extra"


def test_a_dropped_or_added_item_is_one_fault():
    label = {"lines": LINES}
    assert causes({"lines": LINES[1:]}, label) == ["missing lines"]
    assert causes({"lines": [{"sku": "z", "n": 9}, *LINES]}, label) == ["invented lines"]
    assert causes({"lines": [{"sku": "c", "n": 4}]}, label) == ["missing lines", "wrong lines.n"]
    assert causes({"lines": LINES[::-1]}, label) == ["wrong lines.sku", "wrong lines.n"]
    assert causes({"lines": LINES[::-1]}, label, any_order=True) == []
    assert causes({"tags": ["b", "a", None]}, {"tags": ["a", "b"]}) == ["wrong tags"]


def test_a_label_from_text_cells_is_read_like_one_from_json():
    assert causes({"tags": [], "total": 10.004}, {"tags": "[]", "total": "10.00"}, tolerance=0.01) == []
    assert Fields(type="fields", value={"a": 1, "b": None}).grade(item("Sorry")).facts["faults"] == [
        ("a", "missing")
    ]


@pytest.mark.parametrize(
    ("keys", "wrong"),
    [
        ({}, ["total", "number", "zip"]),
        ({"tolerance": 0.01}, ["number", "zip"]),
        ({"relative": 0.01}, ["zip"]),
        ({"relative": {"total": 0.01}}, ["number", "zip"]),
        ({"tolerance": {"zip": 1}}, ["total", "number"]),
    ],
)
def test_a_tolerance_is_for_numbers_or_named_fields(keys, wrong):
    got, label = (
        {"total": "10.11", "number": 1002, "zip": "10002"},
        {"total": 10.1, "number": 1001, "zip": "10001"},
    )
    assert causes(got, label, **keys) == [f"wrong {name}" for name in wrong]


def test_a_suite_without_the_new_keys_dumps_as_it_did():
    check = Fields(type="fields", value={"a": 1})
    assert not {"tolerance", "relative", "strict", "any_order"} & check.model_dump().keys()
    assert said(check.grade(item('```json\n{"a": 1}\n```'))) == "passed"


@pytest.fixture
def extraction(project):
    project.labels([(n, n, "Ipoh", "5" if n < 5 else "") for n in range(1, 7)], ("id", "text", "city", "po"))
    project.agent("""
        if text == "4": raise ValueError("down")
        return {"1": "Sorry", "2": {"to": {"city": "Oslo"}}}.get(text, {"to": {"city": "Ipoh"}, "po": 5})
    """)
    project.configure(checks={"x": {"type": "fields", "expected": "{'to': {'city': city}, 'po': po}"}})
    return project


def test_each_field_has_a_rate_in_which_an_error_is_ungraded(extraction):
    report = extraction.run()
    counts = {name: (m.hits, m.n, m.ungraded) for name, m in report.metrics.items()}
    kinds = ("field", "missing", "wrong", "invented")
    assert [counts[f"x.{kind}.to.city"] for kind in kinds] == [(3, 5, 1), (1, 5, 1), (1, 5, 1), (0, 5, 1)]
    assert [counts[f"x.{kind}.po"][0] for kind in kinds] == [1, 2, 0, 2]
    assert (counts["x.field.to"], counts["x.invented_rate"]) == ((3, 5, 1), (2, 5, 1))
    assert report.ranking.rows[0].mode == "x: invented po"


def test_a_mistyped_field_is_refused_before_any_call(extraction):
    extraction.configure(gates=["x.field.to.cty > 0.5"])
    assert 'Did you mean "x.field.to.city"' in extraction.cli("check").output
    extraction.configure(
        gates=[], checks={"x": {"type": "fields", "value": {"total": 1}, "tolerance": {"totl": 1}}}
    )
    assert 'no label has the field "totl"' in extraction.cli("check").output
