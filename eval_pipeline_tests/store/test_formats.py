"""What earlier versions wrote, this one must open. The folders in formats/ are never changed."""

import contextlib
import json
import shutil
import sqlite3
import time
from pathlib import Path

import pytest

from eval_pipeline.export.run_files import analysis_of_file
from eval_pipeline.labels.load import load_suite
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.records.annotation import Act
from eval_pipeline.store.annotations import read_annotations
from eval_pipeline.store.database import open_store
from eval_pipeline.store.followed_traces import open_intake
from eval_pipeline.store.leases import leases_of
from eval_pipeline.store.results import every_attempt, last_result_id, load_traces
from eval_pipeline.store.runs import list_runs, load_snapshot
from eval_pipeline.store.schema import FORMAT
from eval_pipeline.suite.suite_file import read_suite_file
from eval_pipeline_tests.support.mode_judging import MODEL, RUDE
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.preferring import preference
from eval_pipeline_tests.support.projects import Project
from eval_pipeline_tests.support.rewriting import RULE, SYSTEM, WITH

FORMATS = Path(__file__).with_name("formats")


@pytest.fixture(params=range(1, int(FORMAT) + 1))
def kept(request):
    return FORMATS / str(request.param)


@pytest.fixture
def old(kept, tmp_path, home):
    shutil.copy(kept / "store.db", home)
    return Project(shutil.copytree(kept / "inbox", tmp_path / "inbox"))


def test_every_run_snapshot_result_trace_and_shift_is_read(old):
    found = {}
    with open_store().reading() as connection:
        for run in list_runs(connection, "inbox"):
            assert all(load_snapshot(connection, key) for key in (*run.snapshots, *run.systems.values()))
            results = list(every_attempt(connection, run.id, last_result_id(connection, run.id)))
            traces = load_traces(connection, [result.id for result in results if result.error is None])
            looked = [step.output for trace in traces.values() for step in trace if step.name == "look"]
            assert set(looked) == {"prize is unknown"}
            calls = sum(s.spent.calls for s in leases_of(connection, run.id) if s.purpose == "variant")
            assert calls == 2 * len(looked)
            found[run.name] = len(results)
    assert found == {"claude-1": 3, "claude-2": 10}


def test_every_annotation_is_read(old):
    annotations, problems = read_annotations(old.folder)
    acts = [*[Act.DECISION] * 4, Act.UNDO, Act.AUDIT, Act.RELABEL, Act.RENAME, Act.LABEL_FIX]
    assert ([annotation.act for annotation in annotations], problems) == (acts, [])
    assert annotations[0].note == "No leyó el mensaje."


def test_the_report_has_the_values_that_it_had(old, kept):
    def values(report):
        metrics = {name: report["metrics"][name] for name in then["metrics"]}
        return (
            {name: (m["value"] and round(m["value"], 4), m["n"]) for name, m in metrics.items()},
            {row["mode"]: row["confirmed"] for row in report["ranking"] if row["confirmed"]},
            [report["run"], report["cases"], report["failure_types"], report["cost"]["usd"]],
        )

    then, now = json.loads((kept / "report.json").read_bytes()), old.json("report")
    assert values(now) == values(then)
    metrics, confirmed, _ = values(now)
    assert (metrics["pass_rate"], metrics["polite.pass_rate"][1]) == ((round(5 / 9, 4), 9), 9)
    assert confirmed == {"did not read": 2, "fooled by a link": 1}


def test_the_run_goes_on_and_pays_only_for_its_errored_case(old, model_server):
    verdict = Say(value={"reason": "Read.", "verdict": "pass"})
    model_server.script = lambda request: verdict if request.schema else Say("spam")
    report = old.run()
    assert (report["run"], report.cases.ok, report.cases.reused) == ("claude-2", 10, 9)
    assert ["message 9" in request.prompt for request in model_server.requests] == [True, True]


@pytest.mark.parametrize("chat", sorted(FORMATS.glob("*/chat")), ids=lambda path: path.parent.name)
def test_conversations_and_a_preference_open_from_the_store_and_from_files(
    chat, tmp_path, home, model_server
):
    shutil.copy(chat.with_name("store.db"), home)
    project = Project(shutil.copytree(chat, tmp_path / "chat"))
    report = project.run("starred").to_json()
    assert (report["cases"]["reused"], report["metrics"]["found.recall"]["value"]) == (2, 0.5)
    assert report["cost"]["by_purpose"]["user"]["calls"] == 4
    for runs in (("plain", "starred"), (project.folder / "pinned.jsonl", project.folder / "packed.jsonl")):
        found = preference(project, runs=runs)
        assert (found["wins"], [pick["note"] for pick in found["picks"]]) == (2, ["Friendlier."])
    assert not model_server.requests


@pytest.fixture(params=range(3, int(FORMAT) + 1))
def suites(request, tmp_path, home):
    """Gives a suite by its name, of those that the fixtures have from format 3 on."""
    folder = shutil.copytree(FORMATS / str(request.param), tmp_path / "kept")
    shutil.move(folder / "store.db", home)
    shutil.move(folder / "intake", home)
    return lambda name: Project(folder / name)


def test_a_verdict_is_given_again_from_its_rechecks(suites, model_server):
    found = suites("agent").json("verify", "--against", "mine-1", "--expect", "no-worse", exit_code=1)
    assert (found["verdict"], found["comparison"]["b"]["name"]) == ("worse", "mine-3")
    assert (found["rechecks"]["broken"], model_server.requests) == (["3"], [])


def test_a_new_run_replays_the_recordings(suites, home, model_server):
    with contextlib.closing(sqlite3.connect(home / "store.db")) as connection, connection:
        # Another run's recordings are replayed only for a week.
        connection.execute("UPDATE recordings SET began = ?", [time.time()])
    agent = suites("agent")
    agent.edit("agent.py", "Tells spam", "It tells spam")
    report = agent.run()
    assert (report.run.name, report.cases.reused, model_server.requests) == ("mine-4", 0, [])
    assert [row.result.output for row, _ in report.results] == ["spam", "ham", "ham", "ham", "spam", "ham"]


def test_an_agents_proposal_is_still_no_decision(suites):
    agent = suites("agent")
    [said], problems = read_annotations(agent.folder)
    assert (said.act, said.modes, said.note, problems) == (Act.PROPOSE, ["too trusting"], "Too kind.", [])
    [row] = agent.json("report")["ranking"]
    assert (row["mode"], row["cases"], row["confirmed"]) == ("too trusting", ["3"], 0)


def test_a_replayed_run_is_unpacked_whole_and_compared_with_a_pin(suites, home):
    (home / "store.db").unlink()
    agent = suites("agent")
    agent.json("unpack", agent.folder / "packed.jsonl.gz")
    view = Analysis.of_run(read_suite_file(agent.folder)).view
    assert view.run.name == "mine-3"
    assert [(row.result.requests, row.result.replayed) for row in view.rows] == [(1, 1)] * 6
    traces = view.traces([row.result.id for row in view.rows]).values()
    assert [tool["name"] for trace in traces for s in trace for tool in s.tool_definitions or ()] == [
        "look"
    ] * 6
    assert agent.json("compare", agent.folder / "pinned.jsonl", "mine-3")["broken"] == ["3"]


def test_a_search_ends_on_the_same_prompt_from_its_trials(suites, model_server):
    router = suites("router")
    found = router.json("improve", *WITH)
    assert (found["verdict"], found["prompt"], model_server.requests) == ("better", f"{SYSTEM} {RULE}", [])
    assert [run["run"] for run in router.json("runs")] == ["router-1"]


def test_a_drafted_judge_is_accepted_as_it_was_measured(suites, model_server):
    judged = suites("judged")
    # A new draft would quote these words, and be measured again.
    judged.edit("annotations.jsonl", "note on", "a remark on")
    assert judged.json("judge", RUDE, "--model", MODEL, "--accept")["accepted"]
    assert not model_server.requests


def test_followed_traces_and_their_regression_suite_open_without_the_log(suites):
    with open_intake("live") as intake:
        assert [intake.ending("2026-03-02", case)["output"] for case in "12"] == ["On its way.", "No."]
    assert [failure["case_id"] for failure in suites("live").json("failures")] == ["2"]
    report = suites("live/regressions").run()
    assert [(row.case.id, row.case.row["expected"]) for row, _ in report.results] == [("2", "Yes.")]
    assert report.cases.reused == 1


def test_recorded_scores_are_graded_from_the_store_and_from_a_pin(suites):
    scored = suites("scored")
    pinned = analysis_of_file(load_suite(scored.folder), scored.folder / "pinned.jsonl")
    for analysis in (Analysis.of_run(read_suite_file(scored.folder)), pinned):
        reasons = [(failure.case_id, failure.reasons["reward"]) for failure in analysis.failures]
        assert reasons == [("2", "score 0 is under 1: Wrong refund.")]


@pytest.mark.parametrize("verb", ["report", pytest.param("run", marks=pytest.mark.slow)])
def test_a_store_from_a_newer_version_is_refused_and_not_a_byte_changes(old, home, verb):
    with contextlib.closing(sqlite3.connect(home / "store.db")) as connection, connection:
        connection.execute("UPDATE eval_pipeline_format SET version_num = ?", [str(int(FORMAT) + 1)])
    before = (home / "store.db").read_bytes()
    process = old.start(verb)
    _, said = process.communicate()
    assert (process.returncode, "from a newer eval-pipeline" in said) == (2, True)
    assert (home / "store.db").read_bytes() == before
    assert not any(log.stat().st_size for log in home.glob("store.db-wal"))
