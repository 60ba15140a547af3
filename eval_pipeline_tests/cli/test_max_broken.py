"""`--max-broken`: a gate on the cases that passed and now fail."""

from xml.etree import ElementTree

import pytest

from eval_pipeline_tests.support.compared import ids, two_runs

NOTHING = "Nothing is shown to be worse"
# What it gets wrong is outside the fingerprint, as a service is.
AGENT = """
n = int(text.split()[1])
assert str(n) not in Path("DOWN").read_text().split()
turn = Path("calls.log").read_text(encoding="utf-8").splitlines().count(text) % 2
wrong = str(n) in Path("WRONG").read_text().split() or (str(n) == Path("FLAKY").read_text() and turn)
return "spam" if (n % 2 == 1) != bool(wrong) else "ham"
"""


@pytest.fixture
def run(project):
    """Runs a version of one system, which gets the `wrong` cases wrong."""
    project.cases(4)
    unseen = ["WRONG", "DOWN", "FLAKY"]
    project.configure(variants={"mine": {"type": "python", "function": "agent.py:answer", "ignore": unseen}})

    def run(name, version, wrong="", down="", flaky="", **options):
        for file, value in {"WRONG": wrong, "DOWN": down, "FLAKY": flaky}.items():
            project.write(file, value)
        project.agent(f"{AGENT}# version {version}")
        project.run(name=name, concurrency=1, **options)

    return run


def gate(project, limit, exit_code, a="a", b="b"):
    return project.json("compare", a, b, "--gate", "--max-broken", limit, exit_code=exit_code)["max_broken"]


def test_a_fall_from_90_to_70_percent_with_four_broken_fails_the_gate_in_every_format(project, tmp_path):
    two_runs(project, old=[1, 2], new=range(1, 7), cases=20)
    plain = project.cli("compare", "old", "new", "--gate")
    assert (plain.exit_code, "pass_rate: unclear, 90.0% to 70.0%" in plain.stdout) == (3, True)
    assert NOTHING not in plain.stdout and "but 4 cases that passed now fail." in plain.stdout
    assert gate(project, 4, 0, "old", "new")["status"] == "pass"
    assert gate(project, 3, 1, "old", "new") == {
        "limit": 3,
        "status": "fail",
        "reason": "4 cases broken",
        "counted": ids(range(3, 7)),
        "excused": {},
    }
    files = {kind: tmp_path / kind for kind in ("html", "markdown", "junit")}
    flags = [word for kind, path in files.items() for word in (f"--{kind}", path)]
    assert project.cli("report", "new", "--against", "old", "--max-broken", 0, *flags).exit_code == 1
    three = project.cli("compare", "old", "old", "new", "--max-broken", 0, "--markdown", tmp_path / "three")
    assert three.exit_code == 1
    for shown in (three.stdout, *(path.read_text("utf-8") for path in (*files.values(), tmp_path / "three"))):
        assert "4 cases broken" in shown
    assert not any(NOTHING in path.read_text("utf-8") for path in files.values())
    failure = ElementTree.parse(files["junit"]).find(".//testcase[@name='broken <= 0']/failure")
    assert [line.split(":")[0] for line in failure.text.splitlines()] == ids(range(3, 7))


def test_a_case_is_excused_by_repeats_or_by_another_run_of_either_system(project, run):
    run("a", 1)
    run("a again", 1, wrong="1")
    run("b", 2, wrong="1 2 4", flaky="3", repeats=2)
    run("b again", 2, wrong="1 4")
    run("unrelated", 3, wrong="4")
    got = gate(project, 0, 1)
    assert (got["counted"], gate(project, 1, 0)["status"]) == (["4"], "pass")
    assert got["excused"] == {
        "1": "failed in a again, the same system as a",
        "2": "passed in b again, the same system as b",
        "3": "passed 1 of 2 repeats in b",
    }
    for flags in ([], ["--markdown", "-"], ["--html", "-"], ["--junit", "-"]):
        shown = project.cli("report", "b", "--against", "a", "--max-broken", 1, *flags).stdout
        assert "Excused as flaky: 3 (passed 1 of 2 repeats in b)." in shown


def test_a_change_outside_the_fingerprint_does_not_excuse_itself(project, run):
    run("earlier", 1, wrong="1")
    run("a", 1)
    run("between", 1, wrong="1 2")
    run("b", 1, wrong="1 2")
    assert gate(project, 0, 1)["counted"] == ["1", "2"]
    run("later", 1, wrong="2")
    got = gate(project, 0, 1)
    assert (got["counted"], got["excused"]) == (["2"], {"1": "passed in later, the same system as b"})


def test_a_case_that_passed_and_now_errors_keeps_the_gate_from_passing(project, run):
    run("a", 1)
    run("b", 2, down="2")
    got = gate(project, 5, 3)
    assert (got["status"], got["reason"]) == (
        "incomplete",
        "0 cases broken; no grade now for 1 case that passed (2)",
    )
    assert NOTHING not in project.cli("compare", "a", "b").stdout
    assert gate(project, 0, 0, "b", "a")["status"] == "pass"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(["report", "--max-broken", 0], "Name it with --against"), (["compare", "--max-broken", -1], "x>=0")],
)
def test_a_mistake_is_refused(project, arguments, said):
    refused = project.cli(*arguments)
    assert (refused.exit_code, said in refused.stderr) == (2, True)
