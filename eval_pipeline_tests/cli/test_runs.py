import sqlite3
from contextlib import closing

import pytest

from eval_pipeline.follow.following import grade_days
from eval_pipeline.history import summaries as history
from eval_pipeline.labels import load
from eval_pipeline.labels.load import load_suite, with_cases
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.calling import call_variant
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.reporting import build_report
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.annotation import Annotation
from eval_pipeline.records.values import digest
from eval_pipeline.store.annotations import append_annotations
from eval_pipeline.store.batches import Batch, add_batch
from eval_pipeline.store.database import open_store
from eval_pipeline.store.results import Slot
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.projects import Heard, Project, wait_until
from eval_pipeline_tests.support.traces import chat, lines

MINE = {"type": "python", "function": "agent.py:answer"}


def names(project):
    return [run["run"] for run in project.json("runs")]


def prune(project, *arguments):
    answer = project.json("runs", "--prune", *arguments)
    return [run["run"] for run in answer["removed"]], {run["run"]: run["because"] for run in answer["kept"]}


def test_history_has_each_runs_band_modes_cost_and_changes(project):
    project.configure(
        variants={"mine": MINE, "fake": {"type": "stub"}}, modes={"too eager": {"check": "verdict"}}
    )
    project.run()
    project.agent('from eval_pipeline import trace\ntrace.usage("m", 1, 1, usd=0.01)\nreturn "ham"')
    project.run()
    project.run("fake", allow_stub=True)
    project.edit("labels.csv", "message 1,spam", "message 1,ham")
    project.run(fresh=True)
    third, stub, second, first = project.json("runs")
    rate = first["metrics"]["pass_rate"]
    assert (rate["value"], rate["low"], rate["high"]) == pytest.approx((0.5, 0.2366, 0.7634), abs=1e-4)
    assert [run["modes"]["too eager"]["count"] for run in (first, second, third)] == [5, 5, 4]
    assert (first["cost"]["usd"], second["cost"]["usd"]) == (None, pytest.approx(0.1))
    assert (second["system_changes"], second["grading_changes"]) == (["agent.py changed"], [])
    assert (third["system_changes"], third["grading_changes"]) == ([], ["labels changed"])
    assert (stub["in_trend"], stub["metrics"], stub["modes"]) == (False, {}, {})
    shown = project.cli("runs", "--metric", "verdict.recall.ham").stdout
    assert "100.0% (61.0% to 100.0%)" in shown and shown.count("fake-1") == 1
    assert shown.splitlines()[-1].split() == ["too", "eager", "5", "5", "4"]


def test_a_followed_folders_days_stay_in_order_when_one_comes_late(tmp_path):
    live = Project(tmp_path / "live")
    live.configure(follow="traces", checks={"answered": {"type": "expect", "that": "output is not null"}})

    def run(suite, options):
        scope = call_variant(open_store(), suite, None, options, Heard())
        return build_report(Analysis(RunView.on(open_store(), suite, scope)))

    for day, answer in (("2026-03-03", "hi"), ("2026-03-02", "")):
        live.write(f"traces/{day}.jsonl", lines(chat(day, timestamp=f"{day}T12:00:00Z", answer=answer)))
        grade_days(load_suite(live.folder), RunOptions(), Heard(), run)
    days = [
        (r["run"], list(r["modes"]), r["system_changes"] + r["grading_changes"]) for r in live.json("runs")
    ]
    assert days == [("2026-03-03", [], []), ("2026-03-02", ["answered"], [])]
    assert live.json("sql", "select count(*) n from results join cases using (case_id)") == [{"n": 2}]
    assert "2026-03-02: 1" in live.cli("report", "--html", "-").stdout
    assert prune(live, "--keep", "1")[0] == ["2026-03-02"]


def test_a_runs_numbers_are_cached_until_it_or_a_decision_changes(project, home, monkeypatch):
    project.configure(modes={"too eager": {"about": "got spam, expected ham"}, "other": {}})
    project.run(limit=4)
    assert project.json("runs")[0]["cases"]["missing"] == 6
    project.run()
    fresh = project.json("runs")
    assert fresh[0]["cases"]["missing"] == 0
    with monkeypatch.context() as patch:
        patch.delattr(history, "_summarize")
        assert project.json("runs") == fresh
    next((home / "summaries").iterdir()).write_text("{cut", encoding="utf-8")
    assert project.json("runs") == fresh
    project.cli("annotate", "2", "--mode", "other")
    assert project.json("runs")[0]["modes"]["other"]["confirmed"] == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--metric", "pas_rate"], 'Did you mean "pass_rate"'),
        (["--variant", "mien"], 'Did you mean "mine"'),
        (["--keep", "1"], "Add --prune"),
        (["--prune", "--keep", "0"], "--keep"),
    ],
)
def test_a_mistaken_option_is_refused(project, arguments, words):
    project.run()
    result = project.cli("runs", *arguments)
    assert result.exit_code == 2 and words in result.stderr


def test_prune_removes_old_runs_and_all_that_only_they_used(project, home):
    for n in range(4):
        project.agent(f'return "spam" # {n}')
        project.run()
    assert prune(project, "--keep", "2", "--dry-run")[0] == ["mine-2", "mine-1"]
    assert prune(project, "--keep", "2", "--older-than", "1")[0] == []
    assert len(names(project)) == 4
    assert (
        "Removed 2 runs with 20 results, and kept 2" in project.cli("runs", "--prune", "--keep", "2").stdout
    )
    assert names(project) == ["mine-4", "mine-3"]
    with closing(sqlite3.connect(home / "store.db")) as store:
        counts = [store.execute(f"select count(*) from {t}").fetchone()[0] for t in ("results", "snapshots")]
    assert counts == [20, 3]
    assert project.json("compare", "mine-3", "mine-4")["paired"] == 10
    assert project.run(fresh=True).run.name == "mine-5"


def test_prune_keeps_what_a_baseline_an_annotation_or_a_batch_needs(project):
    runs = {}
    for name in ("noted", "noted elsewhere", "batched", "pinned", "full", "trial"):
        project.agent(f"return {name!r}")
        runs[name] = project.analyse(name=name.replace(" ", "-"), limit=2 if name == "trial" else None).view
    project.cli("annotate", "1", "--run", "noted", "--note", "why?")
    project.cli("pin", "pinned")
    case = runs["noted"].suite.cases[0]
    about = {"case_id": case.id, "input_hash": case.input_hash, "output_hash": digest("noted elsewhere")}
    append_annotations(project.folder, Annotation("colleague", run="theirs-7", note="hm", **about))
    with open_store().writing("inbox") as connection:
        add_batch(connection, Batch("inbox", runs["batched"].run.id, "f", [Slot("1", "h", 1)], 0.1))
    assert prune(project, "--keep", "1") == (
        ["pinned"],
        {
            "trial": ["the latest of mine"],
            "full": ["the baseline: the latest full run of mine"],
            "batched": ["in progress: a batch is not collected yet"],
            "noted-elsewhere": ["an annotation is about one of its outputs"],
            "noted": ["an annotation was made on it"],
        },
    )
    assert project.json("compare", "baseline.jsonl", "full")["paired"] == 10


def test_prune_of_one_variant_leaves_the_others(project):
    project.configure(variants={"mine": MINE, "other": MINE})
    for variant in ("mine", "mine", "other", "other"):
        project.run(variant, fresh=True)
    assert prune(project, "--keep", "1", "--variant", "other")[0] == ["other-1"]
    assert names(project) == ["other-2", "mine-2", "mine-1"]


def test_an_unreadable_annotation_stops_pruning(project):
    project.run()
    project.run(fresh=True)
    project.write("annotations.jsonl", "half a line\n")
    result = project.cli("runs", "--prune", "--keep", "1")
    assert result.exit_code == 2 and "Nothing was pruned" in result.stderr
    assert len(names(project)) == 2


@pytest.mark.slow
def test_verdicts_outlive_the_run_that_bought_them(project, model_server):
    model_server.script = lambda request: Say(value={"reason": "Fine.", "verdict": "pass"})
    project.configure(checks={"polite": {"type": "judge", "model": "claude-haiku-4-5", "rubric": "Polite."}})
    project.run()
    project.run(fresh=True)
    assert prune(project, "--keep", "1")[0] == ["mine-1"]
    assert project.run(fresh=True).metrics["pass_rate"].hits == 10
    assert len(model_server.requests) == 10


@pytest.mark.slow
def test_prune_leaves_a_run_that_another_process_is_making(project):
    project.configure(run={"concurrency": 8})
    project.agent('while not Path("go").exists(): time.sleep(0.05)\nreturn "spam"')
    process = project.start("run", "--name", "slow", "--case", "1")
    try:
        wait_until(lambda: project.calls)
        project.agent('return "ham"')
        project.run()
        assert prune(project, "--keep", "1")[1]["slow"] == ["in progress"]
    finally:
        project.write("go", "")
        process.communicate()
    assert process.returncode == 0
    assert prune(project, "--keep", "1")[0] == ["slow"]


def test_a_note_analyses_no_run_again_and_a_decision_only_those_whose_modes_are_shown(project, monkeypatch):
    project.configure(modes={"hasty": {}})
    for _ in range(3):
        project.run(fresh=True, limit=4)
    case, analysed = project.run().failures[0].case_id, []
    project.json("runs")
    monkeypatch.setattr(history, "Analysis", lambda view: analysed.append(view.run.name) or Analysis(view))
    monkeypatch.setattr("eval_pipeline.cli.runs.RUNS_WITH_MODES", 1)
    project.json("annotate", case, "--note", "Odd.")
    project.json("runs")
    assert analysed == []
    project.json("annotate", case, "--mode", "hasty")
    project.cli("runs")
    assert analysed == ["mine-3"]
    assert project.json("runs")[0]["modes"]["hasty"]["confirmed"] == 1


def test_a_crash_and_a_closed_pipe_never_exit_as_a_failed_gate_does(project, monkeypatch):
    project.run()
    with project.start("report") as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)
    monkeypatch.setattr(history, "_summarize", lambda *_: 1 / 0)
    result = project.cli("runs")
    assert (result.exit_code, "eval-pipeline itself failed" in result.stderr) == (70, True)


def test_a_report_loads_the_labels_once_for_its_history_and_comparison(project, tmp_path, monkeypatch):
    first = project.run().run.name
    project.agent('return "ham"')
    project.run()
    loads = []
    monkeypatch.setattr(load, "with_cases", lambda *a, **k: loads.append(a) or with_cases(*a, **k))
    page = tmp_path / "report.html"
    assert project.json("report", "--html", page, "--against", first)["comparison"]
    assert len(loads) == 1
