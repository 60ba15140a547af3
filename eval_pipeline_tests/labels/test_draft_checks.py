"""A drafted check passes a right answer and fails a wrong one, or says that it cannot tell."""

import json
import re

import pytest

from eval_pipeline.grading.verdicts import case_verdicts
from eval_pipeline.labels.load import load_suite
from eval_pipeline_tests.support.projects import Project


@pytest.fixture
def draft(tmp_path):
    return Project(tmp_path / "draft")


def init(draft, rows):
    rows = [{"id": n, "question": f"Question {n}", **row} for n, row in enumerate(rows)]
    result = draft.cli("init", "--from", draft.write("cases.json", json.dumps(rows)))
    assert result.exit_code == 0, result.output
    return result.stdout


def outcomes(draft):
    analysis = draft.analyse()
    return [case.outcome for case in case_verdicts(analysis.view.rows, analysis.grades, None)]


@pytest.mark.parametrize(
    "cases",
    [
        [("3 * 2 = 6 jars.\n#### 6", "6", "3"), ("Of 2 crates.\n#### 1,200", "2 crates hold 1200.", "200")],
        [("Add 2 to get $\\boxed{12}$.", "2 + 10 is 12", "2"), ("So $\\boxed{-3}$, of 4.", -3, 4)],
        [
            ("So $\\boxed{\\frac{\\sqrt{2}}{x + 1}}$.", "It is \\boxed{\\frac{\\sqrt{2}}{x+1}}.", "2"),
            ("So $\\boxed{7}$.", "\\boxed{7.0}, in 2 steps", "\\boxed{8}, not 7"),
        ],
        [("0.25", "About 0.250", "25"), ("1.5", 1.5, 15)],
        [
            ({"text": ["Aldby", "in Aldby"], "answer_start": [3, 0]}, "In Aldby", "Holm"),
            ({"text": ["Holm"], "answer_start": [3]}, "Holm", "Aldby"),
        ],
    ],
    ids=["hashes", "boxed numbers", "boxed formulas", "amounts", "spans"],
)
def test_the_final_answer_is_graded(draft, cases):
    init(draft, [{"answer": label, "output": output} for label, *outputs in cases for output in outputs])
    assert outcomes(draft) == ["passed", "failed"] * len(cases)


def test_a_list_of_labels_needs_them_all(draft):
    init(draft, [{"labels": ["a", "b"], "output": ["b", "a"]}, {"labels": ["a", "c"], "output": "a"}])
    assert outcomes(draft) == ["passed", "failed"]


@pytest.mark.parametrize(
    "answer", ["The brick gets wet in {} days", "雨の中に置くと{}日でれんがは濡れます。", "{{'a': {}}}"]
)
def test_prose_is_offered_a_judge_that_is_not_called(draft, answer):
    said = init(draft, [{"answer": answer.format(n), "output": "It gets wet"} for n in range(5)])
    assert "Nothing is graded yet" in said
    assert load_suite(draft.folder).settings.checks == {}
    text = (draft.folder / "suite.yaml").read_text(encoding="utf-8")
    above, checks = text.split("checks:\n")
    draft.write("suite.yaml", f"{above}checks:\n" + re.sub(r"(?m)^  # (?=answer:|  )", "  ", checks))
    assert load_suite(draft.folder).settings.checks["answer"].expected == "answer"


GRADED = [
    ("Good night", "Good night", "good night"),
    ("equals: 42", 42, "421"),
    ("not-equals:no", "yes", "no"),
    ("contains: Noches", "Buenas Noches", "buenas noches"),
    ("icontains:noches", "Buenas NOCHES", "icontains"),
    ("icontains:{{ town }}", "In ALDBY", "{{ town }}"),
    ("contains:[1]", "See [1]", "See 1"),
    ("not-contains:Sorry", "sorry", "Sorry"),
    ("not-icontains:sorry", "Yes", "Sorry"),
    ("contains-any:red, blue", "blue", "Blue"),
    ("icontains-all:red,blue", "Blue, red", "red"),
    ("not-icontains-any:red,blue", "green", "Red"),
    ("starts-with:Dear", "Dear Ann", "Oh Dear"),
    (r"regex:^\d{3}$", "123", "1234"),
    ("not-regex:[0-9]", "none", "1"),
    ("is-json", '{"a": 1}', "is-json"),
]
UNGRADED = [
    "llm-rubric:Is polite",
    "similar(0.8):Hello",
    "javascript:output.length > 3",
    "file://check.py",
    "is-refusal",
    "latency(500)",
    "not-contains-all:a,b",
    "a-type-of-next-year:x",
    'is-json:{"type": "object"}',
    "regex:(?<=a)b",
    "icontains:{{ town | upper }}",
    'contains-any:"a,b",c',
]


def test_promptfoo_assertions_are_graded_or_named(draft):
    cases = [(assertion, output) for assertion, *outputs in GRADED for output in outputs]
    cases += [(assertion, assertion) for assertion in UNGRADED]
    said = init(draft, [{"town": "Aldby", "__expected": a, "response": output} for a, output in cases])
    assert outcomes(draft) == ["passed", "failed"] * len(GRADED) + ["ungraded"] * len(UNGRADED)
    assert "Cannot grade 12 assertions of promptfoo's" in said
    assert "llm-rubric (1)" in said
    suite = load_suite(draft.folder).settings
    assert suite.cases.input == ["question"]
    assert {check.graded_by for check in suite.checks.values()} == {"code"}


def test_every_promptfoo_assertion_of_a_case_counts(draft):
    rows = [
        {"__expected1": "contains:a", "__expected2": second, "__providerOutput": "a b", "__prefix": "Hi"}
        for second in ("contains:b", "contains:c", None, "llm-rubric:Is kind")
    ]
    assert "Not applied: promptfoo's __prefix" in init(draft, rows)
    assert outcomes(draft) == ["passed", "failed", "passed", "ungraded"]
