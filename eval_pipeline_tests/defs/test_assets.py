import base64
from xml.etree import ElementTree

import pytest

from eval_pipeline.defs.materializations import SOURCE
from eval_pipeline.defs.metadata import code_span, fenced, table
from eval_pipeline.defs.names import FREE_TAG, gate_names
from eval_pipeline.defs.partitions import range_tags
from eval_pipeline_tests.support.in_dagster import checks, rows
from eval_pipeline_tests.support.model_server import ModelServer, Say

MODE = "<b>eager</b> & ![x](y)"
AGENT = {"type": "python", "function": "agent.py:answer"}


def test_a_gate_keeps_its_check_through_edits_and_no_two_share_one():
    assert gate_names(["pass_rate >= 0.8", "low(v.recall.spam) > 90%"]) == {
        "pass_rate_min": "pass_rate >= 0.8",
        "v_recall_spam_low_min": "low(v.recall.spam) > 90%",
    }
    assert list(gate_names(["error_rate <= 0", "pass_rate >= 0.9"])) == ["error_rate_max", "pass_rate_min"]
    alike = ["v.f1.垃圾 >= 0.5", "v.f1.正常 >= 0.5", "pass^2 >= 0.5", "pass@2 >= 0.5", "pass@2 >= 0.9"]
    assert list(gate_names(alike).values()) == alike
    assert all(name.isascii() and name.isidentifier() for name in gate_names(alike))


def test_users_text_stays_text_and_holds_no_secret(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "hunter2hunter2")
    assert fenced("```\n# hunter2hunter2") == "````\n```\n# [redacted]\n````"
    shown = table([{"text": "hunter2hunter2 \ud800", "n": n} for n in range(3)], most=1)
    assert rows(shown.value) == [{"text": "[redacted] ?", "n": 0}, {"text": "and 2 more", "n": ""}]
    assert code_span("`` [x](y)") == "``` `` [x](y) ```"


def test_each_asset_shows_what_a_person_looks_for_and_a_note_refreshes_the_ranking(project, dagster):
    modes = {MODE: {"harm": 3, "check": "verdict"}, "rude": {"harm": 20}}
    project.configure(modes=modes, gates=["pass_rate >= 0.9", "error_rate <= 0"])
    outcome = dagster.materialize_all()
    assert outcome.success
    passed = {name: check.passed for name, check in checks(outcome).items()}
    assert passed == {"valid": True, "pass_rate_min": False, "error_rate_max": True, "complete": True}

    labels = dagster.instance.get_latest_materialization_event(dagster.names().labels).asset_materialization
    assert {"column": "label", "class": "ham", "cases": 5} in rows(labels.metadata["class counts"].value)
    for asset in ("failures", "confirmed_modes"):
        cases = {label: text for label, text in dagster.metadata(asset).items() if label.startswith("case ")}
        assert list(cases) == [f"case {n}" for n in (2, 4, 6, 8, 10)]
        assert "(<http://127.0.0.1:8765/case?suite=inbox&run=mine-1&id=4&repeat=1>)" in cases["case 4"]
    assert f"` {MODE} `" in cases["case 4"]
    metrics, ranking = dagster.metadata("metrics"), dagster.metadata("ranking")
    assert metrics["pass_rate"] == 0.5
    rate = {
        "Metric": "pass_rate",
        "Value": "50.0%",
        "95% interval": "23.7% to 76.3%",
        "Over": "5/10",
        "By": "code",
    }
    assert rate in rows(metrics["metrics"])
    assert rows(ranking["ranking table"]) == [
        {"Mode": MODE, "Cases": "5", "Confirmed": "5", "Harm": "3", "Priority": "15", "Such as": "2, 4"}
    ]
    svg = ElementTree.fromstring(base64.b64decode(ranking["chart"].split(",")[1][:-1]))
    assert list(svg.itertext())[:2] == [MODE, "15 = 5 × 3"]
    assert ranking["review app"] == "http://127.0.0.1:8765/ranking?suite=inbox&run=mine-1"
    report, (run,) = dagster.metadata("report"), dagster.runs()
    assert "cost in USD" not in report
    assert (report[SOURCE]["snapshot"], report[SOURCE]["last_result"]) == (run.snapshot, 10)
    assert run.dagster_runs == [outcome.run_id]
    for spec in dagster.defs.resolve_all_asset_specs():
        assert spec.description and spec.kinds and spec.group_name == "inbox"
        # Dagster has no public way to give one partition of a range a code version.
        if spec.code_version and not spec.partitions_def:
            assert spec.code_version == _version(dagster, spec.key)

    project.cli("annotate", "2", "--mode", "rude")
    assert len(dagster.tick()) == 1
    assert rows(dagster.metadata("ranking")["ranking table"])[0]["Mode"] == "rude"
    assert (dagster.tick(), len(project.calls)) == ([], 10)


def _version(dagster, key):
    return dagster.instance.get_latest_materialization_code_versions([key])[key]


@pytest.mark.slow
def test_new_labels_are_graded_without_a_call_and_a_changed_agent_is_out_of_date(project, dagster):
    names = dagster.names()
    assert "no run of mine yet" in str(dagster.execute("inbox", [names.key("run")]).get_step_failure_events())
    dagster.materialize_all()
    project.agent('return "ham"')
    project.edit("labels.csv", "message 2,ham", "message 2,spam")
    assert dagster.execute(assets=names.from_on("grades")).success
    assert dagster.metadata("report")["pass_rate"] == "0.6"
    project.edit("labels.csv", "message 4,ham", "message 4,spam")
    assert dagster.execute(assets=names.from_on("run")).success
    assert (dagster.metadata("report")["pass_rate"], len(project.calls)) == ("0.7", 10)
    assert "older system's (agent.py changed)" in dagster.metadata("report")["out of date"]


@pytest.mark.slow
def test_a_backfill_pays_for_its_judges_and_a_sensor_never_does(project, dagster, monkeypatch):
    with ModelServer(lambda request: Say(value={"reason": "Fine.", "verdict": "pass"})) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        project.configure(checks={"kind": {"type": "judge", "model": "claude-haiku-4-5", "rubric": "Kind."}})
        project.write(".down", "3")
        dagster.backfill("1", "10", job="inbox")
        assert len(server.requests) == 9
        project.write(".down", "")
        dagster.backfill("3")
        project.edit("suite.yaml", "Kind.", "Polite.")
        assert [refresh.success for refresh in dagster.tick()] == [True]
        assert (dagster.metadata("grades")["ungraded"], len(server.requests)) == ("10", 10)

        project.agent('return "ham"')
        assert not dagster.execute("inbox", tags={**range_tags(dagster.keys()), FREE_TAG: "true"}).success
        assert (len(project.calls), len(server.requests)) == (11, 10)


@pytest.mark.slow
def test_the_comparison_never_runs_the_baseline(project, dagster):
    project.write(
        "better.py", "def answer(text):\n    return 'spam' if int(text.split()[-1]) % 2 else 'ham'\n"
    )
    project.configure(variants={"mine": AGENT, "better": {**AGENT, "function": "better.py:answer"}})
    assert dagster.materialize_all("inbox__better").success
    assert "mine, has no run yet" in dagster.metadata("comparison", "better")["headline"]
    assert project.calls == []
    project.run()
    assert [refresh.success for refresh in dagster.tick()] == [True, True]
    assert dagster.tick() == []
    shown = dagster.metadata("comparison", "better")
    assert (shown["change in pass_rate"], shown["verdict"].splitlines()[-1]) == (
        0.5,
        "Fixed, 5: 2, 4, 6, 8, 10",
    )
