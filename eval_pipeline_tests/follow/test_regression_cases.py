import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from eval_pipeline.follow.regression_cases import Added, FormField, NewCase, add_regressions, regression_form
from eval_pipeline.labels.load import load_suite
from eval_pipeline.records.case import Case
from eval_pipeline.records.problems import BadInput
from eval_pipeline.suite.suite_file import read_suite_file
from eval_pipeline_tests.support.projects import Project

TEXT = 'Win a "café"; now,\nreally'


def failure(case_id="t1", text=TEXT):
    return Case(case_id, {"input": text}, {"input": text}, "hash")


def add_regression(suite, case, values, **about):
    [added] = add_regressions(suite, [NewCase(case, values, **about)])
    return added


@pytest.fixture
def live(project, tmp_path):
    """Follows a folder, and sends its regression cases to `project`."""
    labelled(project, "labels.csv")
    Project(tmp_path / "live").configure(follow={"folder": ".", "regressions": "../inbox"})
    return read_suite_file(tmp_path / "live")


def labelled(project, file):
    project.configure(
        cases={"file": file, "input": ["text"], "columns": {"label": {"values": ["spam", "ham"]}}}
    )


def test_the_form_asks_for_the_labels(live):
    assert regression_form(live, failure()).fields == [
        FormField("text", TEXT, [], True),
        FormField("label", "", ["spam", "ham"], True),
    ]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("l.csv", b"id,text,label\n1,hi,ham"),
        ("l.csv", "sep=;\r\nID;Text;Label\r\n1;olé;ham\r\n".encode("cp1252")),
        ("l.csv", "id,text,label\r\n1,hi,ham\r\n".encode("utf-8-sig")),
        ("l.tsv", "id\ttext\tlabel\r\n1\thi\tham\r\n".encode("utf-16")),
        ("l.jsonl", b'{"id": 1, "text": "hi", "label": "ham"}\n'),
        ("l.json", b'[\n {"id": 1, "text": "hi", "label": "ham"}\n]\n'),
        ("l.yaml", b"# mine\n- id: 1\n  text: hi\n  label: ham\n"),
    ],
)
def test_the_case_is_added_once_in_the_files_own_form(live, project, name, data):
    labelled(project, name)
    (project.folder / name).write_bytes(data)
    values = {"text": TEXT.replace("\n", "\r\n"), "label": "spam"}
    assert add_regression(live, failure(), values) == Added(name, "t1", True)
    assert add_regression(live, failure(), values) == Added(name, "t1", False)
    _, added = load_suite(project.folder).cases
    assert added.row == {"id": "t1", "text": TEXT, "label": "spam"}
    assert (project.folder / name).read_bytes().startswith(data.removesuffix(b"\n]\n"))


@pytest.mark.parametrize(
    ("text", "label", "message"),
    [
        ("Hi", "spma", 'label: "spma" is not one of its values'),
        ("Hi", " ", "label: it is empty"),
        ("=1+1", "spam", "text: a spreadsheet would run this text as a formula"),
    ],
)
def test_a_refused_case_leaves_the_file_alone(live, project, text, label, message):
    before = {path.name: path.read_bytes() for path in project.folder.iterdir()}
    with pytest.raises(BadInput, match=message):
        add_regression(live, failure(text=text), {"label": label})
    assert {path.name: path.read_bytes() for path in project.folder.iterdir()} == before


def test_cases_added_at_once_are_all_kept_under_ids_of_their_own(live, project):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: add_regression(live, failure("1", f"new {n}"), {"label": "ham"}), range(4)))
    assert len({case.id for case in load_suite(project.folder).cases}) == 14
    assert len(project.run().failures) == 9


def test_without_a_target_cases_go_to_the_suites_own_file(project):
    suite = read_suite_file(project.folder)
    for n in (1, 2):
        add_regression(
            suite, failure(f"t{n}", f"Hi {n}"), {"expected": "Hello"}, run="2026-03-02", modes=["rude"]
        )
    first, _ = (project.folder / "regressions.jsonl").read_text(encoding="utf-8").splitlines()
    assert json.loads(first) == {
        "id": "t1",
        "text": "Hi 1",
        "expected": "Hello",
        "source": "inbox 2026-03-02 t1",
        "mode": "rude",
        "note": "",
    }
