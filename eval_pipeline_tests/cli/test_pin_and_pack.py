import json

import pytest

from eval_pipeline_tests.support.compared import ids, replay
from eval_pipeline_tests.support.model_server import Say

CHECK = """
def judge(output):
    with open("graded.log", "a", encoding="utf-8") as log:
        log.write("x")
    return output == "spam"
"""


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """Calling it moves to a machine with an empty store."""
    return lambda: monkeypatch.setenv("EVAL_PIPELINE_HOME", str(tmp_path / "elsewhere"))


def pin(project):
    project.cases(40)
    replay(project, "app", [40])
    assert project.json("pin")["cases"] == 40
    return project.folder / "baseline.jsonl"


def test_a_pinned_baseline_gates_a_machine_with_no_stored_runs(project, elsewhere):
    baseline = pin(project)
    assert baseline.stat().st_size < 6000
    elsewhere()
    replay(project, "app", range(1, 13))
    got = project.json("compare", baseline, "app", "--gate", exit_code=1)
    assert (got["a"]["run"], got["fixed"], got["broken"]) == ("baseline.jsonl", ["40"], ids(range(1, 13)))
    assert project.json("compare", "baseline.jsonl")["metrics"] == got["metrics"]


def test_a_pin_is_regraded_and_new_cases_do_not_fail_the_gate(project, elsewhere):
    baseline = pin(project)
    elsewhere()
    project.cases(42)
    project.edit("labels.csv", "40,message 40,ham", "40,message 40,spam")
    replay(project, "app", [40], cases=42)
    got = project.json("compare", baseline, "app", "--gate")
    assert (got["metrics"]["pass_rate"]["a"], got["unpaired"]) == (
        1,
        {"missing in baseline.jsonl": ["41", "42"]},
    )


def test_pinning_again_changes_no_byte_and_overwrites_no_other_file(project):
    baseline = pin(project)
    before, labels = baseline.read_bytes(), (project.folder / "labels.csv").read_bytes()
    project.run("app")
    project.json("pin")
    assert baseline.read_bytes() == before
    assert project.cli("pin", "--out", project.folder / "labels.csv").exit_code == 2
    assert (project.folder / "labels.csv").read_bytes() == labels


def test_a_pin_without_traces_is_refused_once_a_check_reads_them(project):
    baseline = pin(project)
    project.configure(checks={"first": {"type": "label", "expected": "label", "step": "draft"}})
    refused = project.cli("compare", baseline, "app")
    assert (refused.exit_code, "pinned without traces" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda lines: lines[:-3], "has 38 of its 41 records"),
        (lambda lines: [*lines[:5], "<<<<<<< HEAD", *lines[5:]], "line 6: is damaged"),
        (lambda lines: [*lines[:-1], '{"result": {"case_id": []}}'], "line 42: is damaged"),
        (lambda lines: [lines[0].replace('_run":1', '_run":2'), *lines[1:]], "newer eval-pipeline"),
        (lambda lines: [lines[0].replace('"inbox"', '"outbox"'), *lines[1:]], "of the suite outbox"),
        (
            lambda lines: [lines[0], json.dumps({"snapshot": "system", "value": 3}), *lines[2:]],
            "cannot be read",
        ),
    ],
)
def test_a_damaged_pin_is_refused(project, damage, said):
    baseline = pin(project)
    baseline.write_text(
        "\n".join(damage(baseline.read_text(encoding="utf-8").splitlines())), encoding="utf-8"
    )
    refused = project.cli("compare", baseline, "app")
    assert refused.exit_code == 2
    assert said in refused.stderr


def test_verdicts_travel_with_a_pin_and_a_pack(project, elsewhere, tmp_path):
    project.write("check.py", CHECK)
    project.configure(checks={"mine": {"type": "python", "function": "check.py:judge"}})
    project.run()
    project.json("pin")
    project.json("pack", "--out", tmp_path / "run.gz")
    graded = (project.folder / "graded.log").read_text(encoding="utf-8")
    elsewhere()
    assert project.json("compare", "baseline.jsonl", tmp_path / "run.gz")["paired"] == 10
    project.json("unpack", tmp_path / "run.gz")
    assert project.json("report")["metrics"]["pass_rate"]["n"] == 10
    assert (project.folder / "graded.log").read_text(encoding="utf-8") == graded


def test_a_packed_run_gives_the_same_report_elsewhere(project, elsewhere, tmp_path):
    project.cases(40)
    trace = [{"kind": "tool", "name": "look", "input": {"q": "é"}, "output": "<b>"}]
    replay(project, "app", [3, 4], skip=[9], usage={"usd": 0.001, "input_tokens": 7}, trace=trace)
    file = project.json("pack", "--out", tmp_path / "run.jsonl.gz")["file"]
    report, view = project.json("report"), project.analyse("app").view
    traces = list(view.traces([row.result.id for row in view.rows if row.answered]).values())
    assert report["cost"]["input_tokens"] == 39 * 7
    elsewhere()
    assert project.json("unpack", file)["run"] == "app-1"
    assert project.json("unpack", file)["new_results"] == 0
    assert project.json("report") == report
    view = project.analyse("app").view
    assert len(traces) == 39
    assert list(view.traces([row.result.id for row in view.rows if row.answered]).values()) == traces


def test_unpacking_keeps_a_local_run_of_the_same_name(project, elsewhere, tmp_path):
    project.cases(40)
    replay(project, "app", [1])
    file = project.json("pack", "--out", tmp_path / "run.jsonl")["file"]
    elsewhere()
    replay(project, "app", [2])
    assert project.cli("unpack", file, "--name", "app-1").exit_code == 2
    name = project.json("unpack", file)["run"]
    got = project.json("compare", name, "app-1")
    assert (got["fixed"], got["broken"]) == (["1"], ["2"])


def test_a_cut_off_pack_or_a_pin_stores_nothing(project, elsewhere, tmp_path):
    baseline, file = pin(project), tmp_path / "run.gz"
    project.json("pack", "--out", file)
    file.write_bytes(file.read_bytes()[:-30])
    elsewhere()
    assert "cut short" in project.cli("unpack", file).stderr
    assert "pinned baseline" in project.cli("unpack", baseline).stderr
    assert "has no run" in project.cli("report").stderr


def test_nothing_moves_against_a_runs_own_pin_though_it_lacks_the_proposals(project, model_server, elsewhere):
    def propose(request):
        mode = "unclassified" if "second try" in request.prompt.split("message")[-1] else "hasty"
        return Say(value={"reason": "It rushed.", "step": 0, "quotation": "junk", "mode": mode})

    def modes_against(baseline):
        modes = project.json("compare", baseline, "mine")["modes"]
        return {name: (mode["a"], mode["b"], mode["gone"], mode["new"]) for name, mode in modes.items()}

    def run(answer):
        search = {"kind": "tool", "name": "search", "input": {}, "output": "nothing"}
        rows = [
            {"id": case, "repeat": repeat, "output": f"{answer}, {attempt} try", "trace": [search]}
            for case in range(1, 11)
            for repeat, attempt in enumerate(["first", "second" if answer == "junk" else "third"])
        ]
        project.write("mine.jsonl", "\n".join(map(json.dumps, rows)))
        project.run()

    model_server.script = propose
    project.configure(
        variants={"mine": {"type": "recorded", "file": "mine.jsonl"}},
        modes={"hasty": {}},
        triage={"model": "claude-haiku-4-5"},
        run={"repeats": 2},
    )
    run("junk")
    project.cli("pin")
    elsewhere()
    run("junk")
    assert modes_against("baseline.jsonl") == {"hasty": (5, 5, [], []), "unclassified": (5, 5, [], [])}
    run("other junk")
    assert modes_against("baseline.jsonl") == {"hasty": (10, 10, [], [])}
