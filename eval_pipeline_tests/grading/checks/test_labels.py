import time

import pytest

from eval_pipeline.grading.checks.consensus import Agreement
from eval_pipeline.grading.checks.labels import Label
from eval_pipeline_tests.support.items import item, said

LABEL = Label(type="label", expected="gold", abstain=["unsure"])
CHOOSE_B = [
    *(
        "b",
        "**B**",
        "B.",
        "(B)",
        "[B]",
        "`B`",
        '"B"',
        "**(B)**.",
        "Ｂ",
        r"$\boxed{\text{B}}$",
        "B) the second",
    ),
    *("B. Paris", "**B.** Paris", "(B) Paris", "Option B", "<answer>B</answer>", "ANSWER: B", "Answer: $B$"),
    *("Answer: (B)", "**Answer:** B", "**Answer: B**", "Answer:\nB", "answer: b", "The answer is B because…"),
    *("The correct answer is (B) Paris.", "Answer: A\nOn checking, that is wrong.\nAnswer: B", "答案是B。"),
    *("Die Antwort ist B.", "A) is too small.\nAnswer: B\nThis answer is safe.", "B\n\nIt is the capital."),
]


@pytest.mark.parametrize("answer", CHOOSE_B)
def test_a_wrapped_option_is_that_option(answer):
    assert [LABEL.grade(item(answer, expected=label)).outcome for label in ("B", "(B)")] == ["passed"] * 2
    assert LABEL.grade(item(answer, expected="A")).kind.upper() == "A TAKEN FOR B"


@pytest.mark.parametrize(
    "answer",
    ["Don't know", "None of the above", "A or B", "Answer: A, B", "Answer: (A) and (C)", "A*", "A+", "A-",
     "AB", "Answer: A\nAnswer: none of them", "It is a dog"],
)  # fmt: skip
def test_what_chooses_no_one_option_is_wrong(answer):
    assert LABEL.grade(item(answer, expected="A")).outcome == "failed"


@pytest.mark.parametrize(
    "answer",
    [
        "I lean to A here",
        "A dog barks",
        "A. No, wait, B.",
        "Answer: A (or maybe C)",
        "A) no\nB) yes",
        "The answer is not A",
        "The wrong answer is A.",
    ],
)
def test_prose_that_only_names_the_option_is_ungraded(answer):
    assert said(LABEL.grade(item(answer, expected="A"))).startswith("ungraded: cannot tell which option")


@pytest.mark.parametrize(
    ("answer", "label", "kind"),
    [
        ("**Spam**.", "spam", ""),
        ("Yes.", "true", ""),
        ("Hmm.\nAnswer: not spam", "not spam", ""),
        ("Answer: not spam", "spam", "spam taken for not spam"),
        ("The answer is yes.", "yes", ""),
        ("*unsure*", "spam", "abstained on spam"),
        ("C#", "C", "C taken for C#"),
        ("HAYIR", "hayır", ""),
        ("sik", "sık", "sık taken for sik"),
        ("don’t know", "don't know", ""),
        ("2024-01-05", "2024-01-05T00:00:00", ""),
    ],
)
def test_a_class_is_read_through_its_form(answer, label, kind):
    grade = LABEL.grade(item(answer, expected=label))
    assert (grade.outcome, grade.kind) == ("failed" if kind else "passed", kind)


def test_agents_agree_through_their_form():
    check = Agreement(type="agreement", got="output", expected="gold")
    assert said(check.grade(item(["**B**", "B."], expected="B"))) == "passed"
    assert check.grade(item(["**B**", "C."], expected="B")).kind == "agents disagree"


@pytest.mark.parametrize("piece", ["*", "(", "answer ", "Answer: ", "A, ", " ", "\n"])
def test_a_reply_that_repeats_itself_is_read_quickly(piece):
    started = time.process_time()
    assert LABEL.grade(item("A" + piece * 20_000 + "x", expected="B")).outcome == "failed"
    assert time.process_time() - started < 3


def test_a_word_that_only_follows_the_word_answer_is_no_choice():
    grade = LABEL.grade(item("I will not answer spam", expected="spam"))
    assert (grade.outcome, grade.facts["got"]) == ("failed", "I will not answer spam")
    assert LABEL.grade(item("The answer is spam.", expected="spam")).outcome == "passed"
