"""What gates and comparisons may conclude where the holdout is less well known than the other cases."""

import json

import pytest

from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.audit import record_audit
from eval_pipeline.suite.suite_file import read_suite_file
from eval_pipeline_tests.pipeline.test_holdout import CASES, SECRET, WORDS, split


def judged(project, gates, **passes):
    """Cases 0 to 39 are held out. Each variant's recorded judge passes the cases that its function says."""
    project.configure(
        cases=CASES,
        gates=gates,
        variants={name: {"type": "recorded", "file": f"{name}.jsonl"} for name in passes},
        checks={"j": {"type": "recorded_judge", "verdict": "output.v", "rubric": "good"}},
    )
    project.labels([(i, f"t{i}", "test" if i < 40 else "dev") for i in range(80)], ("id", "text", "split"))
    for name, passed in passes.items():
        rows = ({"id": i, "output": {"v": "pass" if passed(i) else "fail", "of": name}} for i in range(80))
        project.write(f"{name}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    for name in passes:
        project.run(name)


def audit(project, run, passed):
    analysis = Analysis.of_run(read_suite_file(project.folder), run)
    for i in range(40, 80):
        record_audit(analysis, "j", str(i), passed(i))


def test_an_audit_of_the_shown_cases_does_not_take_the_holdout_out_of_a_gate(project):
    judged(project, ["j.pass_rate >= 0.9", "j.failed <= 10"], a=lambda i: i >= 40)
    audit(project, "a", lambda i: True)
    assert [(g["status"], g["value"]) for g in project.json("report")["gates"]] == [
        ("fail", 0.5),
        ("fail", 40),
    ]


def test_a_lenient_judge_is_corrected_on_the_holdout_too(project):
    judged(project, ["pass_rate >= 0.7"], a=lambda i: i % 10 < 6, b=lambda i: True)
    for run in "ab":
        audit(project, run, lambda i: i % 10 < 6)
    (gate,) = project.json("report", "b")["gates"]
    assert (gate["status"], gate["value"]) == ("fail", pytest.approx(0.6))
    held = project.json("compare", "a", "b")["holdout"]["metrics"]["pass_rate"]
    assert (held["delta"], held["verdict"]) == (pytest.approx(0), "unclear")


def test_a_gain_is_not_said_to_hold_while_a_judge_has_not_graded_the_holdout(project):
    judged(project, [], a=lambda i: True)
    project.configure(
        variants={name: {"type": "recorded", "file": f"{name}.jsonl"} for name in "ab"},
        checks={
            "j": {"type": "recorded_judge", "verdict": "output.v", "rubric": "good"},
            "e": {"type": "expect", "that": "output.of = 'b'"},
        },
    )
    rows = ({"id": i, "output": {"v": "pass" if i >= 40 else "?", "of": "b"}} for i in range(80))
    project.write("b.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    project.run("b")
    held = project.json("compare", "a", "b")["holdout"]
    assert (held["gains"], held["left_out_checks"]) == ({"pass_rate": "unclear"}, ["j"])


def test_no_gate_passes_against_a_baseline_without_the_holdout(project, tmp_path):
    split(project)
    project.run(name="a")
    project.cli("pin", "--out", tmp_path / "b.jsonl")
    project.agent(f'if "{SECRET}" in text:\n    return "wrong"\n{WORDS}')
    project.run(name="b")
    for flags in (["--gate"], ["--max-broken", "0"]):
        done = project.cli("compare", tmp_path / "b.jsonl", "b", *flags)
        assert (done.exit_code, "--with-holdout" in done.stdout) == (3, True)


def test_a_holdout_with_no_failure_left_is_not_held_against_a_fix(project):
    labels = ["spam" if i == 0 or i >= 50 else "ham" for i in range(80)]
    rows = [(i, f"{label} {i}", label, "test" if i < 40 else "dev") for i, label in enumerate(labels)]
    project.labels(rows, ("id", "text", "label", "split"))
    project.configure(cases=CASES)
    for name, body in (("a", 'return "ham"'), ("b", "return text.split()[0]")):
        project.agent(body)
        project.run(name=name)
    assert project.json("compare", "a", "b")["holdout"]["gains"] == {"pass_rate": "unclear"}


def test_a_probe_and_a_brief_name_nothing_of_a_held_out_case(project):
    for row in split(project, 20, 6):
        project.write(f"accounts/{row[0]}.json", "{}")
    project.agent("raise KeyError(text)")
    said = project.cli("run", "--dry-run", "--probe").output
    assert "open6" in said and SECRET not in said
    project.agent(f"(Path(__file__).parent / 'accounts' / (text.split()[1] + '.json')).read_text()\n{WORDS}")
    project.run()
    assert "agent.py" in (brief := project.cli("brief").output) and SECRET not in brief
    assert "Holdout" not in project.cli("run", "--case", "open12").output
