import pytest
from pydantic import ValidationError

from eval_pipeline.grading.checks.grounding import Grounded
from eval_pipeline.grading.checks.numbers import Number
from eval_pipeline_tests.support.items import item, said


def grade(got, label, **keys):
    return Number(type="number", expected="gold", **keys).grade(item(got, expected=label))


@pytest.mark.parametrize(
    ("label", "right", "wrong"),
    [
        (
            "5 km",
            ["5", "5km", "5 KM", "**5** kilometres", "5公里", "5 км", "5000 m", "5 is the distance"],
            [],
        ),
        ("5 km", [r"$5 \text{ km}$", "$5$ km", r"\boxed{5} km"], [r"$\boxed{5}$ m", "$5$ m"]),
        ("5 km", ["5 Kilometer"], ["5 m", "5 miles", "5 kg", "5 km²", "5 km/h", "5米", "$5", "6 km", "6 m"]),
        ("3 hours", ["3 h", "3 hr", "3 Stunden", "180 minutes", "a 3-hour trip"], ["3 minutes", "3 days"]),
        ("$40", ["40 dollars", "USD 40", "US$40", "40 $", "40 in total", "$40$"], ["€40", "40 euros", "£40"]),
        ("40 USD", ["$40", "40美元"], ["CA$40", "$40 CAD", "40 EUR", "₩40", "40円"]),
        ("£2 million", ["2 million pounds"], ["$2m", "2 Millionen Euro"]),
        ("20°C", ["20 degrees", "20 C", "20 ℃", "68°F"], ["20°F", "20 K"]),
        ("50%", ["50 percent", "50"], ["50 kg", "0.5"]),
        ("60 km/h", ["60 kilometers per hour", "60 km per hour"], ["60 mph", "60 m/s"]),
        ("2 kN", ["2000 N"], ["2 N"]),
        ("1234 kg", ["Answer: 1,234 kg"], ["1,234 g"]),
        ("5 apples", ["5 apples.", "5 red apples", "5"], ["6 pears"]),
        ("5", ["5 km", "€5"], ["5000 m"]),
        (["60", "60%"], ["ANSWER: 60%", "60"], ["160"]),
    ],
)
def test_a_unit_counts_where_both_sides_have_one(label, right, wrong):
    expected = dict.fromkeys(right, "passed") | dict.fromkeys(wrong, "failed")
    assert {got: grade(got, label).outcome for got in expected} == expected


def test_a_wrong_unit_is_named_and_an_unknown_one_is_ungraded():
    assert (said(wrong := grade("€40", "$40")), wrong.kind) == (
        "failed: got 40 €, expected 40 $",
        "wrong unit",
    )
    assert said(grade("5 pears", "5 apples")).startswith(
        'ungraded: cannot tell whether "5 pears" is "5 apples"'
    )
    assert grade("40 cents", "$40").outcome == "ungraded"


def test_a_tolerance_is_in_the_labels_unit():
    assert [grade(got, "5 km", tolerance=0.1).outcome for got in ("5050 m", "5200 m")] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("got", "label", "outcomes"),
    [
        ("Das macht 1.250 Euro.", "1250", ["ungraded", "passed", "failed"]),
        ("1.250", "1.25", ["passed", "failed", "passed"]),
        ("1,250", 1.25, ["ungraded", "passed", "failed"]),
        ("1250 €", "1.250 €", ["ungraded", "passed", "failed"]),
        ("3,142", "3.142", ["ungraded", "passed", "failed"]),
        ("Die Antwort ist 2,5", "2.5", ["passed", "passed", "failed"]),
        ("2 Billion", 2e9, ["passed", "failed", "passed"]),
        ("1.250", "7", ["failed"] * 3),
        (1.125, "1.125", ["passed"] * 3),
    ],
)
def test_a_locale_decides_what_could_be_read_in_two_ways(got, label, outcomes):
    assert [grade(got, label, locale=locale).outcome for locale in (None, "de-DE", "en")] == outcomes


def test_an_unknown_locale_is_refused():
    with pytest.raises(ValidationError, match='no locale "german"'):
        grade("1", "1", locale="german")


@pytest.mark.parametrize(
    ("source", "output", "grade"),
    [
        ("It costs $40.", "It costs €40.", "failed: invented figure 40 €: not in the input"),
        ("Take 5 mg daily", "Take 5 g daily", "failed: invented figure 5 g: not in the input"),
        ("Take 5 mg daily", "Take 5 milligrams", "passed"),
        ({"km": 5, "note": "5 minutes"}, "5 km", "passed"),
        ("id,stock\n3,40", "40 are left", "passed"),
        ("2,5 Millionen", "2.5 million", "passed"),
        ("3 mil", "3", "failed: invented figure 3: not in the input"),
    ],
)
def test_a_figure_is_grounded_in_its_own_unit_and_language(source, output, grade):
    assert said(Grounded(type="grounded", what="figures").grade(item(output, inputs={"t": source}))) == grade
