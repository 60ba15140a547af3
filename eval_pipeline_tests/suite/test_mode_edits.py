import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from eval_pipeline.grading.checks.judge import Judge
from eval_pipeline.records.problems import BadInput
from eval_pipeline.suite.mode_edits import editing_modes
from eval_pipeline.suite.suite_file import read_suite_file
from eval_pipeline.triage.modes import Mode

HEAD = "# one\ncases: {file: labels.csv}   # two\n"
TAIL = "\n# three\ngates:\n-   pass_rate >= 0.5\n"
LAYOUTS = {
    "block": "modes:\n  # four\n  a:  # five\n    harm: 1  # six\n    about: >- # seven\n      x # y\n\n"
    "  b:\n    examples:\n    - one  # eight\n    # nine\n    - two\n",
    "a line each": "modes:\n    a: {harm: 1, about: 'x # y'}  # four\n    b: {}\n",
    "flow": "modes: {a: {harm: 1, about: x},  # four\n  b: {harm: 2}}  # five\n",
    "bare": "modes:\n  a:\n  b:   # four\n",
}


def modes_of(folder):
    return read_suite_file(folder).settings.modes


def comments(text):
    return sorted(re.findall(r"# [a-z]{3,}", text))


@pytest.fixture
def file(tmp_path):
    return tmp_path / "suite.yaml"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_every_edit_keeps_the_comments_and_the_rest_of_the_file(file, layout, line_end):
    before = HEAD + LAYOUTS[layout] + TAIL
    file.write_bytes(before.replace("\n", line_end).encode())
    with editing_modes(file.parent) as edits:
        edits.change("a", harm=2.5, about="new: text")
        edits.change("b", examples=["three"])
        edits.rename("a", "yes")
        edits.add("c", Mode(harm=1, examples=["x", "y"]))
        edits.remove("b")
    assert modes_of(file.parent) == {
        "yes": Mode(harm=2.5, about="new: text"),
        "c": Mode(harm=1, examples=["x", "y"]),
    }
    after = file.read_text(encoding="utf-8")
    assert after.startswith(HEAD) and after.endswith(TAIL)
    assert comments(after) == comments(before)
    assert file.read_bytes().count(line_end.encode()) == after.count("\n")
    with editing_modes(file.parent) as edits:
        edits.change("yes", harm=None, about="")
        edits.remove("c")
        edits.remove("yes")
    assert modes_of(file.parent) == {}


@pytest.mark.parametrize("modes", ["", "modes:\n", "modes: {}\n", "modes:  # none\n", "# modes:\n#   a: {}"])
def test_the_first_mode_is_added_wherever_there_are_none(file, modes):
    file.write_text(HEAD + modes, encoding="utf-8")
    with editing_modes(file.parent) as edits:
        edits.add("made up a number", Mode(harm="high", about="It did."))
    written = file.read_text(encoding="utf-8")
    assert "\n  made up a number:\n    harm: high\n    about: It did.\n" in written
    assert comments(written) == comments(HEAD + modes)


def test_a_file_written_as_json_stays_json(file):
    file.write_text(json.dumps({"cases": {"file": "labels.csv"}}, indent=1), encoding="utf-8")
    with editing_modes(file.parent) as edits:
        edits.add("a", Mode(harm=1))
        edits.add("b", Mode())
        edits.change("b", about="x")
        edits.remove("a")
    assert json.loads(file.read_text(encoding="utf-8"))["modes"] == {"b": {"about": "x"}}


@settings(derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.text(st.sampled_from("a1 :#-'\"{}[],&*!|>%@\\\n\t\x85\u2028é😀"), min_size=1),
    st.sampled_from(list(LAYOUTS)),
)
def test_any_text_is_written_as_text(file, text, layout):
    file.write_text(HEAD + LAYOUTS[layout] + TAIL, encoding="utf-8")
    with editing_modes(file.parent) as edits:
        name = edits.add(text + "z", Mode(about=text, examples=[text]))
    assert modes_of(file.parent)[name] == Mode(about=text, examples=[text])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda edits: edits.add(" A ", Mode()), 'There is a mode "A" already'),
        (lambda edits: edits.rename("a", "Unclassified"), "needs a name"),
        (lambda edits: edits.add("c", Mode(check="gone")), 'no check "gone"'),
        (lambda edits: edits.change("a", harm=2.0), "Make it by hand"),
        (lambda edits: edits.remove("z"), 'no mode "z"'),
    ],
)
def test_a_refused_edit_leaves_the_file_alone(file, edit, message):
    file.write_text(before := HEAD + "modes:\n  a: &shared {harm: 1}\n  b: *shared\n", encoding="utf-8")
    with pytest.raises(BadInput, match=message), editing_modes(file.parent) as edits:
        edit(edits)
    assert file.read_text(encoding="utf-8") == before
    assert [path.name for path in file.parent.iterdir()] == ["suite.yaml"]


def test_edits_at_the_same_time_are_all_kept(file):
    file.write_text(HEAD, encoding="utf-8")

    def add(name):
        with editing_modes(file.parent) as edits:
            edits.add(name, Mode())

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, "abcdef"))
    assert sorted(modes_of(file.parent)) == list("abcdef")


def test_an_editor_that_saves_meanwhile_wins(file):
    file.write_text(HEAD, encoding="utf-8")
    with pytest.raises(BadInput, match="changed just now"), editing_modes(file.parent) as edits:
        edits.add("a", Mode())
        file.write_text(HEAD + TAIL, encoding="utf-8")
    assert file.read_text(encoding="utf-8") == HEAD + TAIL


@pytest.mark.parametrize(
    "checks", ["", "checks: {}  # none\n", "checks:\n  a: {type: expect, that: 'true'} # one\n"]
)
@pytest.mark.parametrize(
    "text", ["a: b\n# c\n\n  - ${HOME}", " led\nby a space", "tab\tand\r\n\x85😀", "no", "12"]
)
def test_a_judge_with_any_text_is_written_and_rewritten_as_it_is(tmp_path, checks, text):
    (tmp_path / "suite.yaml").write_text(f"cases: {{file: a.csv}}\n{checks}# last\n", encoding="utf-8")
    for said in (text, "two\nlines", text):
        example = {"output": said, "verdict": "fail", "case": "7"}
        judge = Judge.model_validate(
            {"type": "judge", "model": "m", "rubric": said, "examples": [example] * 2}
        )
        with editing_modes(tmp_path) as edits:
            edits.set_check("j", judge)
        assert read_suite_file(tmp_path).settings.checks["j"] == judge
    assert "# last" in (tmp_path / "suite.yaml").read_text(encoding="utf-8")


def test_an_edit_leaves_the_next_modes_comment_above_it(file):
    kept = "  # never lower this\n  leak:\n    harm: high\n"
    file.write_text(
        f"{HEAD}modes:\n  slow: {{}}\n  typo:\n    harm: low\n    about: x\n{kept}", encoding="utf-8"
    )
    for edit in (
        lambda edits: edits.change("typo", about=""),
        lambda edits: edits.change("typo", examples=["one"]),
        lambda edits: edits.remove("typo", merged_into="slow"),
    ):
        with editing_modes(file.parent) as edits:
            edit(edits)
        assert file.read_text(encoding="utf-8").endswith(kept)


@pytest.mark.parametrize(
    "rest",
    [
        "failure_types: {t: &w output = 'a'}\nmodes:\n  'true':\n    when: *w\n",
        "variants: {v: {type: python, function: 'app:f', args: {since: 0000-00-00}}}\nmodes:\n  true:\n",
        'modes:\n  "true":\n    about: "x\u2028y"\n...\n',
    ],
)
def test_what_is_written_elsewhere_in_the_file_does_not_hinder_an_edit(file, rest):
    file.write_text(HEAD + rest, encoding="utf-8")
    with editing_modes(file.parent) as edits:
        edits.change("true", harm="high")
        edits.rename("true", "a")
        edits.add("b", Mode(harm="low"))
    assert {name: mode.harm for name, mode in modes_of(file.parent).items()} == {"a": "high", "b": "low"}
