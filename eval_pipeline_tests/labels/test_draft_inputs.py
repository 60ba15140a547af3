"""`init --from` never hands the system the answer, and says or asks what it is unsure of."""

import re
import shlex
from dataclasses import replace

import pytest
from click.testing import CliRunner

from eval_pipeline.cli import init, main
from eval_pipeline.labels.load import load_suite
from eval_pipeline_tests.support.layouts import LAYOUTS, TOWNS, Layout, passage, question, sentence, towns
from eval_pipeline_tests.support.projects import Project

TEAMS = ["billing", "shipping"]


@pytest.fixture
def draft(tmp_path):
    return Project(tmp_path / "draft")


def save(folder, row):
    return Layout("", "", "", row).save(folder)


def inputs(draft):
    return load_suite(draft.folder).settings.cases.input


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_layouts_of_public_benchmarks_are_drafted_right(draft, tmp_path, name):
    layout = LAYOUTS[name]
    said = draft.cli("init", "--from", layout.save(tmp_path)).stdout
    suite = load_suite(draft.folder).settings
    assert layout == replace(
        layout,
        inputs=",".join(suite.cases.input),
        label=re.search(r"  label +([^,(\n]*\w)", said)[1],
        checks=",".join(check.type for check in suite.checks.values()),
        recorded=",".join(v.output for v in suite.variants.values() if v.type == "recorded"),
    )


def reply(n):
    return [{"role": "user", "content": question(n)}, {"role": "assistant", "content": TOWNS[n]}]


@pytest.mark.parametrize(
    ("column", "cell", "label", "why"),
    [
        ("text", TOWNS.__getitem__, TOWNS.__getitem__, "equals the label"),
        ("text", lambda n: f"{question(n)} {sentence(n)}", sentence, "includes the label"),
        ("text", lambda n: f"{question(n)}\nAnswer: {TOWNS[n]}", TOWNS.__getitem__, "includes the label"),
        ("text", lambda n: f"### Response: {TOWNS[n]}</s>", TOWNS.__getitem__, "includes the label"),
        (
            "conversation",
            lambda n: [{"from": "gpt", "value": TOWNS[n]}],
            TOWNS.__getitem__,
            "includes the label",
        ),
        ("response_text", sentence, TOWNS.__getitem__, "named like an answer"),
        ("messages", reply, TOWNS.__getitem__, "includes the label"),
        ("choices", lambda n: [TOWNS[n], "Nowhere"], TOWNS.__getitem__, "lists the label first"),
        (
            "options",
            lambda n: [{"text": "x", "isCorrect": True}],
            TOWNS.__getitem__,
            'has "isCorrect" inside',
        ),
        ("context", lambda n: f"queue {n % 4}", lambda n: TEAMS[n % 2], "each of its values has one label"),
        ("body", lambda n: f"Case {n} for {TEAMS[n % 2]}", lambda n: TEAMS[n % 2], "names the label"),
        ("gold_passage", passage, TOWNS.__getitem__, "named like an answer"),
    ],
)
def test_a_column_that_gives_the_label_away_is_no_input(draft, tmp_path, column, cell, label, why):
    source = save(tmp_path, lambda n: {"question": question(n), column: cell(n), "label": label(n)})
    said = draft.cli("init", "--from", source).stdout
    assert inputs(draft) == ["question"]
    assert f"may give the answer away: {column} ({why})" in said


@pytest.mark.parametrize(
    "needed",
    [
        lambda n: {"passage": passage(n), "answer": passage(n)[:-9]},
        lambda n: {"email": f"We met in {TOWNS[n]} last week.", "answer": TOWNS[n]},
        lambda n: {"target_language": ["Dutch", "French"][n % 2], "answer": TOWNS[n]},
        lambda n: {"answer_choices": towns(n), "answer": n % 4},
        lambda n: {"answerA": sentence(n), "answerB": sentence(9 - n), "label": 1 + n % 2},
        lambda n: {"response_a": sentence(n), "response_b": passage(n), "winner": f"model_{'ab'[n % 2]}"},
    ],
)
def test_what_the_system_needs_is_an_input(draft, tmp_path, needed):
    draft.cli("init", "--from", save(tmp_path, lambda n: {"question": question(n), **needed(n)}))
    assert inputs(draft) == ["question", *list(needed(0))[:-1]]


def test_an_input_that_the_user_names_is_kept_with_a_warning(draft, tmp_path):
    source = save(tmp_path, lambda n: {"text": f"{question(n)} {sentence(n)}", "answer": sentence(n)})
    assert "--input: text (may give the answer away" in draft.cli("init", "--from", source).stderr
    assert (
        "the input text may give the answer away"
        in draft.cli("init", "--from", source, "--input", "text").stdout
    )
    assert inputs(draft) == ["text"]


def unsure(n):
    return {"text": question(n), "customer tier": "abc"[n % 3], "team": TEAMS[n % 2]}


def test_without_a_terminal_a_doubt_names_flags_that_work(draft, tmp_path):
    source = save(tmp_path, unsure)
    said = draft.cli("init", "--from", source).stdout
    assert inputs(draft) == ["text"]
    assert "could also be customer tier" in said
    flags = re.search(r"with (--input .*)\.", said)[1].replace("COLUMN", "'customer tier'")
    again = Project(tmp_path / "again")
    again.cli("init", "--from", source, *shlex.split(flags))
    assert inputs(again) == ["text", "customer tier"]


@pytest.mark.parametrize(
    ("typed", "label", "chosen"),
    [
        ("2\n\n", "team", ["text"]),
        ("\n3\n1 2\n2\n1\n", "team", ["text", "customer tier"]),
        ("1\n1\n", "customer tier", ["text", "team"]),
    ],
)
def test_on_a_terminal_it_asks(draft, tmp_path, monkeypatch, typed, label, chosen):
    monkeypatch.setattr(init, "_has_terminal", lambda: True)
    CliRunner().invoke(main, ["init", str(draft.folder), "--from", str(save(tmp_path, unsure))], input=typed)
    assert (load_suite(draft.folder).settings.checks["label"].expected, inputs(draft)) == (label, chosen)


def test_a_cost_is_never_the_label_and_each_label_that_is_offered_works(draft, tmp_path):
    def row(n):
        return {
            "text": question(n),
            "small_prediction": n % 2,
            "large_prediction": n // 5,
            "large_cost": n % 3 / 1e3,
        }

    source = save(tmp_path, row)
    refusal = draft.cli("init", "--from", source)
    offered = re.search(r"one of (.*) holds .* --label", refusal.stderr)[1].split(", ")
    assert (refusal.exit_code, offered) == (2, ["small_prediction", "large_prediction"])
    for label in offered:
        assert Project(tmp_path / label).cli("init", "--from", source, "--label", label).exit_code == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--label Klasse", "with --input: Frage, Lösung."),
        ("--label Frage --input Frage", "is an input too"),
        ("--label leer", "is empty"),
    ],
)
def test_what_cannot_be_drafted_safely_is_refused(draft, tmp_path, flags, message):
    source = save(
        tmp_path, lambda n: {"Frage": question(n), "Lösung": sentence(n), "Klasse": n % 2, "leer": None}
    )
    refusal = draft.cli("init", "--from", source, *flags.split())
    assert (refusal.exit_code, draft.folder.exists()) == (2, False)
    assert message in refusal.stderr


def test_an_example_with_a_label_is_not_told_to_add_a_file(draft):
    assert "--from" not in draft.cli("init", "--example", "scams", "--label", "x").stderr.split("Error")[1]


@pytest.mark.slow
def test_mmlu_redux_is_drafted_on_its_ground_truth(draft, shared_data):
    draft.cli("init", "--from", shared_data / "mmlu-redux/all.csv")
    suite = load_suite(draft.folder).settings
    drafted = (suite.cases.input, suite.checks["label"].expected, list(suite.variants))
    assert drafted == (["question", "choices"], "groundtruth_answer", ["starter"])


def test_an_expected_duration_is_a_label(draft, tmp_path):
    said = draft.cli(
        "init", "--from", save(tmp_path, lambda n: {"text": question(n), "expected_duration": n * 15})
    )
    assert (inputs(draft), "expected_duration" in said.stdout) == (["text"], True)


def test_a_short_column_is_not_the_input_while_a_comment_may_be(draft, tmp_path):
    file = save(tmp_path, lambda n: {"comment": sentence(n), "platform": "abc"[n % 3], "label": TEAMS[n % 2]})
    result = draft.cli("init", "--from", file)
    assert (result.exit_code, "--input: comment" in result.stderr) == (2, True)
