import pytest

from eval_pipeline.labels.edits import changing_labels
from eval_pipeline.labels.read import read_labels
from eval_pipeline.records.problems import BadInput
from eval_pipeline.suite.suite_file import read_suite_file


def change(project, name, content, cells, **cases):
    (project.folder / name).write_bytes(content)
    project.configure(cases={"file": name, "input": ["text"], **cases})
    suite = read_suite_file(project.folder)
    with changing_labels(suite, read_labels(suite).cases[1], cells) as case:
        assert (project.folder / name).read_bytes() == content
    return case, (project.folder / name).read_bytes()


@pytest.mark.parametrize(
    ("name", "form", "encoding"),
    [
        ("a.csv", 'id,text,label\r\n1,ham,ham\r\n2,"ham, é\nham",{}\r\n3,c,ham', "utf-8-sig"),
        ("a.csv", 'Title\n\nid;text;label\n1;é;ham\n2;ham;"{}"\n', "cp1252"),
        ("a.tsv", "id\ttext\tlabel\r\n1\té\tham\r\n2\tham\t{}\r\n3\tc\tham\r\n", "utf-16"),
        (
            "a.jsonl",
            '{{"id":1,"text":"a","label":"ham"}}\n{{"id":2, "text":"ham",  "label":"{}"}}\n',
            "utf-8",
        ),
        ("a.json", '[{{"id":1,"text":"a","label":"ham"}},{{"id":2,"text":"ham","label":"{}"}}]', "utf-8"),
        ("a.yaml", "- {{id: 1, text: a, label: ham}}\n- id: 2  # ham?\n  text: ham\n  label: {}\n", "utf-8"),
    ],
)
def test_only_the_cell_changes(project, name, form, encoding):
    case, after = change(project, name, form.format("ham").encode(encoding), {"label": "spam"})
    assert (case.id, case.row["label"]) == ("2", "spam")
    assert after == form.format("spam").encode(encoding)


def test_an_empty_cell_is_filled_and_quoted_if_need_be(project):
    _, after = change(project, "a.csv", b"id,text,label,x\n1,a,ham,\n2,b,,\n", {"label": 'odd, "very"'})
    assert after == b'id,text,label,x\n1,a,ham,\n2,b,"odd, ""very""",\n'


def test_cells_that_a_rule_ties_change_together_or_not_at_all(project):
    before = b"id,text,label,kind\n1,a,ham,none\n2,b,ham,none\n"
    rules = {"tied": "(label = 'ham') = (kind = 'none')"}
    with pytest.raises(BadInput, match=r'a\.csv, line 3: the rule "tied" is broken'):
        change(project, "a.csv", before, {"label": "spam"}, rules=rules)
    assert (project.folder / "a.csv").read_bytes() == before
    _, after = change(project, "a.csv", before, {"label": "spam", "kind": "prize"}, rules=rules)
    assert after.endswith(b"\n2,b,spam,prize\n")
