import pytest
from pytest import approx

from eval_pipeline_tests.support.compared import ids, replay, two_runs

FLAKY = """
n = int(text.split()[1])
calls = Path("calls.log").read_text(encoding="utf-8").splitlines().count(text)
right = n > 2 or calls % 2 == 1
return "spam" if (n % 2 == 1) == right else "ham"
"""


def test_the_change_has_newcombes_published_interval(project):
    two_runs(project, old=range(1, 29), new=[*range(13, 29), 29, 30], cases=50)
    got = project.json("compare", "old", "new")
    change = got["metrics"]["pass_rate"]
    assert [change[key] for key in ("a", "b", "delta", "low", "high")] == approx(
        [0.44, 0.64, 0.2, 0.0562, 0.3292], abs=5e-5
    )
    assert (got["paired"], change["verdict"]) == (50, "better")
    assert (got["fixed"], got["broken"]) == (ids(range(1, 13)), ["29", "30"])
    failed = got["metrics"]["verdict.failed"]
    assert (failed["a"], failed["b"], failed["verdict"]) == (28, 18, "better")
    assert sum(change["delta"] for change in got["failure_types"].values()) == -10
    for side, run in (("a", "old"), ("b", "new")):
        for name, metric in project.json("report", run)["metrics"].items():
            assert got["metrics"][name][side] == approx(metric["value"]), name
    shown = project.cli("compare", "old", "new").stdout
    assert "pass_rate: better, 44.0% to 64.0% (+20.0 pts, interval +5.6 to +32.9)" in shown
    assert "Broken, 2: 29 (verdict" in shown


def test_an_unclear_verdict_says_how_many_cases_would_settle_it(project):
    two_runs(project, old=[1, 2, 3], new=[3, 4])
    change = project.json("compare", "old", "new", "--gate")["metrics"]["pass_rate"]
    variance = 5 / 42 - (1 / 42) ** 2
    assert change["verdict"] == "unclear"
    assert change["detectable"] == approx(2.8016 * (variance / 40) ** 0.5, rel=1e-3)
    assert change["cases_needed"] == approx(7.849 * variance / 0.025**2, abs=1)
    assert "40 cases can detect a change in pass_rate of about 15.2 points" in project.cli("compare").stdout


def test_the_gate_fails_on_a_loss_beyond_the_margin(project):
    two_runs(project, old=[], new=range(1, 11))
    gates = [[], ["--gate"], ["--gate", "--margin", 0.2], ["--gate", "--margin", 0.25]]
    assert [project.cli("compare", "old", "new", *flags).exit_code for flags in gates] == [0, 1, 1, 0]
    assert project.cli("compare", "new", "old", "--gate").exit_code == 0


def test_a_gate_on_a_class_sees_what_the_pass_rate_hides(project):
    two_runs(project, old=range(2, 22, 2), new=range(1, 21, 2))
    assert project.cli("compare", "old", "new", "--gate").exit_code == 0
    got = project.json("compare", "old", "new", "--gate", "--metric", "verdict.recall.*", exit_code=1)
    assert {gate["metric"]: gate["status"] for gate in got["gates"]} == {
        "verdict.recall.ham": "pass",
        "verdict.recall.spam": "fail",
    }
    assert got["metrics"]["verdict.recall.spam"]["level"] == 0.975


def test_classes_and_slices_are_corrected_for_their_number(project):
    project.configure(cases={"file": "labels.csv", "input": ["text"], "slices": ["label", "length(text)"]})
    two_runs(project, old=[], new=range(1, 11, 2))
    got = project.json("compare", "old", "new")
    recall = got["metrics"]["verdict.recall.spam"]
    assert (recall["delta"], recall["level"], recall["verdict"]) == (-0.25, approx(1 - 0.05 / 6), "unclear")
    spam = got["slices"]["label"]["spam"]
    assert (spam["n"], spam["delta"], spam["level"]) == (20, -0.25, approx(1 - 0.05 / 4))
    assert project.cli("compare", "old", "new", "--gate", "--metric", "verdict.recall.spam").exit_code == 1


def test_both_runs_are_graded_on_todays_labels(project):
    two_runs(project, old=[1], new=[])
    project.edit("labels.csv", "1,message 1,spam", "1,message 1,ham")
    project.edit("labels.csv", "2,message 2,ham", "2,reworded,ham")
    got = project.json("compare", "old", "new")
    assert (got["paired"], got["fixed"], got["broken"]) == (39, [], ["1"])
    assert got["unpaired"] == {"missing in new-1": ["2"]}


def test_errors_are_not_wrong_answers_and_cannot_pass_the_gate(project):
    project.run(name="before")
    project.agent('if text == "message 2":\n    raise ValueError("down")\nreturn "spam"')
    project.run(name="after")
    got = project.json("compare", "before", "after", "--gate", exit_code=3)
    assert (got["paired"], got["unpaired"], got["fixed"]) == (9, {"errored in after": ["2"]}, [])
    assert (got["metrics"]["pass_rate"]["a"], got["metrics"]["pass_rate"]["delta"]) == (approx(5 / 9), 0)
    assert got["metrics"]["error_rate"]["delta"] == 0.1
    assert got["edits"][0]["what"] == "agent.py changed"
    assert '+        raise ValueError("down")' in got["edits"][0]["diff"]
    assert project.cli("compare", "after", "before", "--gate").exit_code == 0


def test_runs_with_no_case_in_common_cannot_pass_the_gate(project):
    project.run(name="one", cases=("1",))
    project.run(name="other", cases=("2",))
    got = project.json("compare", "one", "other", "--gate", exit_code=3)
    assert (got["paired"], got["metrics"]["pass_rate"]["delta"], got["metrics"]["pass_rate"]["low"]) == (
        0,
        None,
        None,
    )
    assert "nothing to compare" in project.cli("compare", "one", "other", "--all").stdout


def test_a_mode_that_a_check_counts_gets_a_verdict_and_can_lead(project):
    project.configure(modes={"other": {"harm": 9}, "misread": {"harm": 1, "check": "verdict"}})
    two_runs(project, old=range(1, 13), new=[1])
    mode = project.json("compare", "old", "new")["modes"]["misread"]
    assert (mode["a"], mode["b"], mode["verdict"], mode["basis"]) == (12, 1, "better", "check")
    assert (mode["gone"], mode["new"]) == (ids(range(2, 13)), [])
    shown = project.cli("compare", "old", "new", "--target", "misread").stdout
    assert shown.splitlines()[2].startswith("misread: better, 12 to 1 cases")
    assert project.cli("compare", "new", "old", "--gate", "--metric", "misread").exit_code == 1


def test_another_mode_gets_a_verdict_only_when_both_runs_were_reviewed_alike(project):
    def mode():
        got = project.json("compare", "old", "new")["modes"]["hasty"]
        return got["verdict"], got["basis"]

    def decide(case, run, name):
        assert project.cli("annotate", case, "--run", run, "--mode", name).exit_code == 0

    project.configure(modes={"hasty": {"harm": 1}, "other": {"harm": 1}})
    two_runs(project, old=range(1, 9), new=[20])
    for case in range(1, 9):
        decide(case, "old", "hasty")
    assert mode() == (None, None)
    assert project.cli("compare", "old", "new", "--gate", "--metric", "hasty").exit_code == 3
    decide(20, "new", "other")
    assert mode() == ("better", "review")


def test_a_flag_on_a_passing_case_that_was_read_in_one_run_only_withholds_the_verdict(project):
    project.configure(
        modes={"rude": {"harm": 1}}, checks={"any": {"type": "expect", "that": "length(output) > 0"}}
    )
    two_runs(project, old=[], new=range(1, 9))
    for case in range(1, 9):
        project.cli("annotate", case, "--run", "old", "--mode", "rude")
    got = project.json("compare", "old", "new")["modes"]["rude"]
    assert (got["a"], got["b"], got["verdict"]) == (8, 0, None)


def test_two_runs_of_one_system_give_the_noise_floor(project):
    project.agent(FLAKY)
    project.run()
    project.run(fresh=True)
    got = project.json("compare")
    assert (got["a"]["run"], got["b"]["run"], got["edits"]) == ("mine-1", "mine-2", [])
    assert got["flaky"] == got["broken"] == ["1", "2"]
    assert got["noise"][0]["floor"] == approx(1.96 * 2**0.5 / 10, rel=1e-3)
    assert got["metrics"]["seconds.p50"]["high"] >= 0.01 + got["metrics"]["seconds.p50"]["delta"]
    project.agent('return "spam"')
    project.run()
    assert project.json("compare", "mine")["noise"][0]["runs"] == ["mine-2", "mine-1"]


def test_repeats_are_averaged_within_the_case(project):
    project.agent(FLAKY)
    project.run(name="before", repeats=4, concurrency=1)
    project.agent('return "spam"')
    project.run(name="after")
    got = project.json("compare", "before", "after")
    assert (got["metrics"]["pass_rate"]["a"], got["metrics"]["pass_rate"]["n"]) == (0.9, 10)
    assert got["metrics"]["verdict.failed"]["a"] == 1
    assert (got["fixed"], got["worsened"], got["flaky"]) == (["1"], ["2"], ["1", "2"])


def test_three_variants_give_one_table_of_quality_against_cost(project):
    project.cases(40)
    replay(project, "base", range(1, 13), usage={"usd": 0.002})
    replay(project, "cheap", range(1, 12), usage={"usd": 0.001})
    replay(project, "big", [], usage={"usd": 0.01})
    got = project.json("compare")
    assert [(r["variant"], r["pass_rate"]["value"], r["cost"], r["beaten_by"]) for r in got["runs"]] == [
        ("base", 0.7, approx(0.002), "cheap-1"),
        ("cheap", 0.725, approx(0.001), None),
        ("big", 1, approx(0.01), None),
    ]
    big = got["comparisons"][1]["metrics"]
    assert (big["pass_rate"]["verdict"], big["pass_rate"]["level"], big["cost.mean"]["verdict"]) == (
        "better",
        0.975,
        "worse",
    )
    shown = project.cli("compare", "big", "base", "cheap", "--gate")
    assert (shown.exit_code, "$10.00" in shown.stdout) == (1, True)


def test_calibration_is_compared_case_by_case(project):
    check = {"type": "label", "got": "output.label", "expected": "label", "confidence": "output.sure"}
    project.configure(checks={"verdict": check})
    project.cases(40)
    replay(project, "bold", output={"label": "spam", "sure": 1.0})
    replay(project, "humble", output={"label": "spam", "sure": 0.5})
    got = project.json("compare", "bold", "humble", "--gate", "--metric", "verdict.ece", exit_code=3)
    brier, ece = (got["metrics"][f"verdict.{name}"] for name in ("brier", "ece"))
    assert (brier["a"], brier["b"], brier["verdict"]) == (0.5, 0.25, "better")
    assert (ece["delta"], ece["low"], ece["verdict"]) == (-0.5, None, "unclear")


def test_the_comparison_is_written_as_markdown_and_html(project, tmp_path):
    two_runs(project, old=range(1, 13), new=[])
    replay(project, "newer", [1])
    files = tmp_path / "out.md", tmp_path / "out.html"
    for runs in (["old", "new"], ["old", "new", "newer"]):
        assert project.cli("compare", *runs, "--markdown", files[0], "--html", files[1]).exit_code == 0
        for text in (file.read_text(encoding="utf-8") for file in files):
            assert "+30.0" in text
            assert ("newer" in text) == ("newer" in runs)


def test_a_stubs_run_is_refused(project):
    project.cases(40)
    project.configure(variants={"fake": {"type": "stub"}})
    project.run("fake", allow_stub=True)
    replay(project, "real")
    for command in (["compare", "fake", "real"], ["compare", "real", "fake"], ["pin", "fake"]):
        refused = project.cli(*command)
        assert (refused.exit_code, "is a stub's run" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["old", "new-2"], 'Did you mean "new-1"?'),
        (["old"], "no earlier run"),
        (["gone.jsonl", "new"], "no such file"),
        (["labels.csv", "new"], "is not a run's file"),
        (["old", "new", "--metric", "pass_rat"], 'Did you mean "pass_rate"?'),
        (["old", "new", "--target", "nothing"], 'no mode or row "nothing"'),
        (["old", "new", "--margin", "2"], "Write 0.02"),
        (["old", "new", "--margin", "nan"], "must be a number from 0"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(project, arguments, said):
    two_runs(project, [], [], cases=4)
    refused = project.cli("compare", *arguments)
    assert refused.exit_code == 2
    assert said in refused.stderr
