"""`init --from` asks where a guess would be wrong, and what it advises gives the right suite."""

import json
import re

import pytest

from eval_pipeline.labels.load import load_suite
from eval_pipeline_tests.support.layouts import TOWNS, Layout, question, sentence, towns
from eval_pipeline_tests.support.logs import import_log, outcomes, refusal
from eval_pipeline_tests.support.projects import Project

TOOL = {"name": "find", "description": "Finds a town.", "parameters": {"type": "dict", "properties": {}}}


@pytest.fixture
def draft(tmp_path):
    return Project(tmp_path / "draft")


def save(folder, row):
    return Layout("", "", "", lambda n: {"question": question(n)} | row(n)).save(folder)


def checks(draft):
    return [(check.type, check.expected) for check in load_suite(draft.folder).settings.checks.values()]


def advised(said):
    return re.search(r"--set \S+\w", said)[0].split()


def choices(n, right):
    options = dict(zip(("opa", "opb", "opc", "opd"), towns(n), strict=True))
    return options | {"cop": right, "choice_type": ["single", "multi"][n % 2], "exp": sentence(n)}


@pytest.mark.parametrize(
    "row",
    [
        lambda n: {"outputs": TOWNS[n]},
        lambda n: {"tags": ["easy", "slow"][n % 2]},
        lambda n: {"source_doc_id": n, "source_doc_name": TOWNS[n], "tags": ["easy", TOWNS[n]]},
        lambda n: {"function": [TOOL]},
        lambda n: {"key": n, "instruction_id_list": ["no_comma", TOWNS[n]], "kwargs": [{}, {"words": n}]},
        lambda n: choices(n, -1),
        lambda n: {"label": "spam"},
    ],
    ids=["outputs", "tags", "retrieval", "tools", "IFEval", "MedMCQA without answers", "one class"],
)
def test_a_file_with_no_sure_label_is_refused(draft, tmp_path, row):
    result = draft.cli("init", "--from", save(tmp_path, row))
    assert (result.exit_code, draft.folder.exists()) == (2, False)
    assert "function" not in result.stderr


@pytest.mark.parametrize(
    ("row", "flags", "check", "inputs"),
    [
        (lambda n: choices(n, n % 4), [], ("label", "cop"), "question opa opb opc opd"),
        (lambda n: {"function": [TOOL], "answer": TOWNS[n]}, [], ("exact", "answer"), "question function"),
        (
            lambda n: {"expected_tools": [{"name": f"find_{n}"}]},
            [],
            ("expected_calls", "expected_tools"),
            "question",
        ),
        (
            lambda n: {"expected_tools": "find, book"[: 4 + n % 2 * 6]},
            [],
            ("expected_calls", "expected_tools"),
            "question",
        ),
        (lambda n: {"doc_id": n, "tags": ["a"]}, ["--label", "doc_id"], ("retrieval", "doc_id"), "question"),
        (lambda n: {"label": "spam"}, ["--label", "label"], ("label", "label"), "question"),
    ],
)
def test_the_label_gets_the_check_that_fits(draft, tmp_path, row, flags, check, inputs):
    draft.cli("init", "--from", save(tmp_path, row), *flags)
    assert checks(draft) == [check]
    assert load_suite(draft.folder).settings.cases.input == inputs.split()


def test_the_right_passage_is_offered_and_graded(draft, tmp_path):
    source = save(tmp_path, lambda n: {"source_doc_id": 100 + n, "tags": ["easy"]})
    assert "If one of source_doc_id, tags holds" in draft.cli("init", "--from", source).stderr
    draft.cli("init", "--from", source, "--label", "source_doc_id")
    draft.write("agent.py", "def answer(question):\n    return [100, 101]\n")
    assert draft.run().metrics["pass_rate"].value == 0.2


def test_a_column_of_outputs_holds_the_predictions(draft, tmp_path):
    draft.cli("init", "--from", save(tmp_path, lambda n: {"targets": TOWNS[n], "outputs": TOWNS[n or 1]}))
    assert draft.run().metrics["pass_rate"].value == 0.9


def test_classes_that_differ_only_in_punctuation_get_a_warning(draft, tmp_path):
    classes = ["billing", "billing.", "C", "C++", "billing"]
    said = draft.cli("init", "--from", save(tmp_path, lambda n: {"label": classes[n % 5]})).stdout
    warning = 'in label, "billing" and "billing." are separate classes. If they are one, spell them alike.'
    assert warning in said
    assert load_suite(draft.folder).notes == [f"cases.jsonl: {warning}"]


@pytest.fixture
def deepeval(tmp_path):
    cases = [
        {"input": question(n), "actualOutput": TOWNS[n or 1], "expectedOutput": TOWNS[n], "success": n > 0}
        for n in range(4)
    ]
    (tmp_path / "run.json").write_text(json.dumps({"testRunData": {"testCases": cases, "official": False}}))
    return tmp_path / "run.json"


def test_init_leads_to_rows_that_are_nested(draft, deepeval):
    draft.cli("init", "--from", deepeval, *advised(draft.cli("init", "--from", deepeval).stderr))
    assert draft.run().metrics["pass_rate"].value == 0.75


@pytest.mark.parametrize("flags", [[], ["--input", "input", "--output", "actualOutput"]])
def test_import_leads_to_rows_that_are_nested(deepeval, flags):
    project = import_log(deepeval, *flags, *advised(refusal(deepeval, *flags)), "--score", "success")
    assert sorted(outcomes(project)) == ["+", "+", "+", "-"]


@pytest.mark.parametrize("name", ["set.json", "set.yaml"])
def test_rows_inside_the_items_of_a_list_keep_those_items_fields(draft, tmp_path, name):
    def turn(n):
        return {
            "user_content": {"parts": [{"text": question(n)}]},
            "final_response": {"parts": [{"text": TOWNS[n]}]},
        }

    cases = [{"eval_id": f"e{n}", "conversation": [turn(n), turn(n + 2)]} for n in range(2)]
    (tmp_path / name).write_text(json.dumps({"eval_set_id": "towns", "eval_cases": cases}, indent=1))
    flags = advised(draft.cli("init", "--from", tmp_path / name).stderr)
    said = draft.cli("init", "--from", tmp_path / name, *flags, "--label", "final_response").stdout
    suite = load_suite(draft.folder)
    assert {c.row["final_response"]["parts"][0]["text"]: c.row["eval_id"] for c in suite.cases} == {
        TOWNS[n]: f"e{n % 2}" for n in range(4)
    }
    assert (suite.settings.cases.input, "Nothing is graded yet" in said) == (["user_content"], True)
