"""What earlier versions wrote, this one must open. The folders in formats/ are never changed."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from eval_pipeline.records.annotation import Act
from eval_pipeline.store.annotations import read_annotations
from eval_pipeline.store.database import open_store
from eval_pipeline.store.leases import leases_of
from eval_pipeline.store.results import every_attempt, last_result_id, load_traces
from eval_pipeline.store.runs import list_runs, load_snapshot
from eval_pipeline.store.schema import FORMAT
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.preferring import preference
from eval_pipeline_tests.support.projects import Project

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
