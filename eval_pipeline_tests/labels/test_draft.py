"""`init --from` writes a suite that runs as it stands."""

import json
import re

import openpyxl
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from eval_pipeline.grading.checks.matching import parsed
from eval_pipeline.labels.draft_guess import guess_columns
from eval_pipeline.labels.load import load_suite
from eval_pipeline.tables.cells import fold
from eval_pipeline.tables.table import Table
from eval_pipeline_tests.support.projects import Project

VALUES = {
    "n": [str(n) for n in range(8)],
    "prose": [f"This is the sentence of {{}} with the number {n}" for n in range(8)],
    "class": ["a", "b"] * 4,
    "kind": ["w", "x", "y", "z"] * 2,
}


@pytest.fixture
def draft(tmp_path):
    return Project(tmp_path / "draft")


def save(tmp_path, text, name="mine.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ("id:n text:prose is_scam:class scam_type:kind notes:prose", ("id", ["text"], "is_scam", [])),
        ("v1:class v2:prose", (None, ["v2"], "v1", [])),
        ("ticketId:n subject:prose body:prose team:kind", ("ticketId", ["subject", "body"], "team", [])),
        ("text:prose predicted_label:class label:class", (None, ["text"], "label", ["predicted_label"])),
        ("q:prose response:prose expected_output:prose", (None, ["q"], "expected_output", ["response"])),
        ("question:prose response:prose label:class", (None, ["question", "response"], "label", [])),
        ("instruction:prose input:prose output:prose", (None, ["instruction", "input"], "output", [])),
        ("user_id:class question:prose answer:prose rationale:prose", (None, ["question"], "answer", [])),
        ("question:prose category:kind answer:prose", (None, ["question"], "answer", [])),
        ("instruction:prose response:prose category:kind", (None, ["instruction"], "response", [])),
        ("question:prose query:prose expected:prose", (None, ["question"], "expected", [])),
        ("question:prose fact:prose wrong_fact:prose", (None, ["question"], "fact", [])),
        ("Frage:prose Antwort:prose", (None, ["Frage"], "Antwort", [])),
        ("text:prose team:kind tokens:class", (None, ["text"], "team", [])),
        ("text:prose actual:class predicted:class", (None, ["text"], "actual", ["predicted"])),
    ],
)
def test_columns_are_told_apart(columns, expected):
    kinds = dict(column.split(":") for column in columns.split())
    values = {name: [value.format(name) for value in VALUES[kind]] for name, kind in kinds.items()}
    rows = [dict(zip(values, cells, strict=True)) for cells in zip(*values.values(), strict=True)]
    guess = guess_columns(Table("f", list(values), rows, list(range(8))))
    assert (guess.id, guess.inputs, guess.label, guess.predictions) == expected


def test_a_workbook_with_predictions_reaches_a_ranking(draft, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Cases")
    rows = [["a", "Yes", 1], ["b", "no", 1], ["b", "No", 1], ["d", "yes", 0], ["e", None, 0]]
    for cells in [["Week 12"], [], ["Customer message", "Label", "Model prediction"], *rows]:
        sheet.append(cells)
    book.save(tmp_path / "My cases.xlsx")
    said = draft.cli("init", "--from", tmp_path / "My cases.xlsx").stdout
    assert re.search(
        r"input +Customer message\n +label +label .*\n +check .*\n +predictions +Model prediction", said
    )
    report = draft.run()
    assert report.failure_types == {"label: false taken for true": 2, "label: true taken for false": 1}
    assert draft.run("starter").metrics["pass_rate"].value == 0.5


def test_free_text_in_a_column_called_output_is_not_compared_with_itself(draft, tmp_path):
    rows = [{"id": 1, "input": f"Say {n}", "output": f"Number {n}"} for n in range(4)]
    assert draft.cli("init", "--from", save(tmp_path, json.dumps(rows), "a.json")).exit_code == 0
    draft.write("agent.py", "def answer(input):\n    return 'number 2'\n")
    assert draft.run().metrics["pass_rate"].value == 0.25


def test_the_commented_parts_work_when_uncommented(draft, tmp_path):
    draft.cli("init", "--from", save(tmp_path, "The text,label\na,x\nb,y\n"))
    text = (draft.folder / "suite.yaml").read_text(encoding="utf-8")
    draft.write("suite.yaml", re.sub(r"(?m)^( *)# (?=claude:|modes:|gates:|  )", r"\1", text))
    loaded = load_suite(draft.folder).settings
    assert (list(loaded.variants), len(loaded.modes), len(loaded.gates)) == (["starter", "claude"], 1, 1)


def test_what_the_user_says_beats_a_guess(draft, tmp_path):
    source = save(tmp_path, "x~a~p\ny~b~q\n")
    arguments = [
        "--set",
        "delimiter=~",
        "--set",
        "header=text,label,team",
        "--label",
        "Team",
        "--input",
        "label",
    ]
    assert draft.cli("init", "--from", source, *arguments).exit_code == 0
    suite = load_suite(draft.folder)
    assert (suite.settings.cases.input, suite.class_counts()) == (["label"], {"team": {"p": 1, "q": 1}})


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("text\nhello\n", "a.csv", "Add the one that is missing"),
        ("text,cost\nhello,0.1\n", "a.csv", "no column looks like a label. Add a column"),
        ("text,label\n", "a.csv", "there are no cases"),
        ('{"a": [{"x": 1}], "b": [{"x": 2}]}', "a.json", "--set rows_key=VALUE"),
    ],
)
def test_a_refusal_writes_nothing(draft, tmp_path, text, name, message):
    result = draft.cli("init", "--from", save(tmp_path, text, name))
    assert (result.exit_code, draft.folder.exists()) == (2, False)
    assert message in result.stderr


def test_a_suite_is_drafted_beside_its_file_and_overwrites_nothing(draft):
    source = draft.write("data/mine.csv", "text,label\na,x\nb,y\n")
    assert draft.cli("init", "--from", source).exit_code == 0
    assert load_suite(draft.folder).settings.cases.file == "data/mine.csv"
    draft.write("agent.py", "mine")
    assert draft.cli("init", "--from", source).exit_code == 2
    assert (draft.folder / "agent.py").read_text(encoding="utf-8") == "mine"


ODD = (
    st.text(st.sampled_from("a1 #:'\"\\{}[],*&-\né😀\x85"), min_size=1, max_size=6)
    .map(str.strip)
    .filter(
        lambda word: word and not isinstance(parsed(word), dict | list)
    )  # JSON is an answer, and no class.
)


@settings(
    derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
@given(
    st.lists(ODD | st.sampled_from(["null", "007", "1.50", "class"]), min_size=4, max_size=4, unique_by=fold)
)
@example(["11", "1\x85😀", "1", ":"])
def test_any_names_and_labels_make_a_valid_suite(tmp_path_factory, words):
    folder, (text, label, *classes) = tmp_path_factory.mktemp("odd"), words
    text = f"in {text}"
    rows = [{text: f"case {n}", label: classes[n % 2]} for n in range(4)]
    draft = Project(folder / "draft")
    source = save(folder, json.dumps(rows), "a.json")
    assert draft.cli("init", "--from", source, f"--label={label}").exit_code == 0
    assert sorted(load_suite(draft.folder).classes["label"]) == sorted(classes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "cases", "commonest"),
    [
        ("sms/SMSSpamCollection", 5574, 4827),
        ("sms/spam.csv", 5572, 4825),
        ("banking77/test.csv", 3080, 40),
        ("llmbar/dataset.json", 100, 58),
    ],
)
def test_public_files_reach_a_ranking_in_two_commands(draft, shared_data, file, cases, commonest):
    assert draft.cli("init", "--from", shared_data / file).exit_code == 0
    report = draft.json("run")
    assert report["cases"]["ok"] == cases
    assert report["metrics"]["pass_rate"]["value"] == pytest.approx(commonest / cases, abs=1e-4)
    assert sum(row["count"] for row in report["ranking"]) == cases - commonest
