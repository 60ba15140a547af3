import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import dagster as dg
import pytest

from eval_pipeline.defs.names import NIGHT_TAG, RUN_TAG
from eval_pipeline.defs.nightly import Undelivered, send
from eval_pipeline.defs.statuses import GREEN
from eval_pipeline.pipeline.filling import latest_run
from eval_pipeline.store.database import open_store
from eval_pipeline_tests.support.in_dagster import FLAKY
from eval_pipeline_tests.support.model_server import ModelServer, Say
from eval_pipeline_tests.support.reviewing import served


@pytest.fixture
def webhook(project, monkeypatch):
    with ModelServer() as server:
        monkeypatch.setenv("NIGHT_HOOK", f"{server.url}/services/T000/s3cr3t")
        schedule = {"cron": "0 2 * * *", "timezone": "Asia/Singapore", "webhook": "${NIGHT_HOOK}"}
        project.configure(schedule=schedule, gates=["pass_rate >= 0.5"])
        yield server


def alerts(webhook):
    return [request.body["text"] for request in webhook.requests]


@pytest.mark.slow
def test_each_night_is_a_fresh_run_paid_once_and_its_alert_says_what_broke(project, webhook, dagster):
    assert dagster.night("2027-03-01T18:00:00+00:00").success
    dagster.tick()
    dagster.tick()
    (first,) = alerts(webhook)
    assert first.splitlines() == [
        "OK: inbox, variant mine, run mine-2027-03-02",
        "10 cases: 10 ok",
        "Gate pass: pass_rate &gt;= 0.5, at 50.0% (5/10)",
        dagster.metadata("report")["headline"],
        "cost unknown, cap not enforced",
    ]
    assert dagster.night("2027-03-01T18:00:00+00:00").success
    assert len(project.calls) == 10

    project.agent('return "ham" if text == "message 1" else "spam"')
    assert dagster.night("2027-03-02T18:00:00+00:00").success
    dagster.tick()
    assert alerts(webhook)[-1].startswith("GATE FAILED: inbox, variant mine, run mine-2027-03-03")
    assert "Broken, 1 case: 1 (" in alerts(webhook)[-1]
    earlier, later = dagster.runs()
    assert (later.parent, later.changes, len(project.calls)) == (earlier.name, ["agent.py changed"], 20)
    assert project.json("report", earlier.name)["metrics"]["pass_rate"]["value"] == 0.5


@pytest.mark.slow
def test_an_incomplete_capped_or_crashed_night_alerts_too(project, webhook, dagster, monkeypatch):
    project.write(".down", "3")
    dagster.night("2027-03-01T18:00:00+00:00")
    with ModelServer() as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        paid = {"type": "anthropic", "model": "claude-haiku-4-5", "prompt": "{{ text }}", "max_tokens": 1000}
        project.configure(variants={"mine": paid}, run={"max_cost": 0.0001})
        dagster.night("2027-03-02T18:00:00+00:00")
    project.edit("labels.csv", "2,message 2", "1,message 2")
    dagster.night("2027-03-03T18:00:00+00:00")
    dagster.tick()
    incomplete, capped, crashed = alerts(webhook)
    assert incomplete.startswith("INCOMPLETE") and "Error in 3: ConnectionError" in incomplete
    assert capped.startswith("CAPPED, INCOMPLETE")
    assert crashed.startswith("CRASHED: inbox, run mine-2027-03-04, has no report\nlabels.csv, line 3")


@pytest.mark.slow
def test_a_night_is_compared_with_the_last_complete_one_and_says_on_how_many_cases(project, webhook, dagster):
    project.write(".down", "1 2 3")
    dagster.night("2027-03-01T18:00:00+00:00")
    project.write(".down", "")
    dagster.night("2027-03-02T18:00:00+00:00")
    assert (
        "the fullest recent night (none is complete), on 7 of 10 cases" in dagster.metadata("report")["alert"]
    )
    project.write(".down", "5 6 7 8 9 10")
    dagster.night("2027-03-03T18:00:00+00:00")
    project.cases(11)
    project.agent('return "ham" if text in ("message 1", "message 9") else "spam"')
    dagster.night("2027-03-04T18:00:00+00:00")
    dagster.tick()
    assert (
        "Since mine-2027-03-03, the last complete night, on 10 of 11 cases: pass_rate" in alerts(webhook)[-1]
    )
    assert "Broken, 2 cases: 1 (" in alerts(webhook)[-1]
    assert dagster.points("report", "cases errored") == [3, 0, 6, 0]


@pytest.mark.slow
def test_a_case_that_always_errors_keeps_no_night_off_the_plots_or_out_of_the_alert(
    project, webhook, dagster
):
    for day, down in enumerate(("", "7", "7"), 1):
        project.write(".down", down)
        dagster.night(f"2027-03-0{day}T18:00:00+00:00")
    assert (
        "Since mine-2027-03-03, the last night as complete as this one" in dagster.metadata("report")["alert"]
    )
    assert dagster.points("metrics", "pass_rate") == pytest.approx([0.5, 4 / 9, 4 / 9])
    assert dagster.points("metrics", "cases errored") == [0, 1, 1]
    assert [run["cases"]["errored"] for run in project.json("runs") if run["in_trend"]] == [1, 1, 0]


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_an_alert_that_is_redirected_is_not_delivered(status):
    class Redirecting(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(status)
            self.send_header("location", f"{manual.url}/docs")
            self.end_headers()

    with ModelServer() as manual, HTTPServer(("127.0.0.1", 0), Redirecting) as hook:
        threading.Thread(target=hook.handle_request).start()
        with pytest.raises(Undelivered, match=f"status {status}. That is a redirect"):
            send(f"http://127.0.0.1:{hook.server_port}/services/T0", "GATE FAILED")
    assert manual.requests == []


@pytest.mark.slow
def test_re_executing_an_older_night_leaves_the_newest_standing(project, webhook, dagster):
    project.configure(gates=["pass_rate >= 0.9"])
    project.write(".down", "3 4")
    older = dagster.night("2027-03-01T18:00:00+00:00")
    project.write(".down", "")
    dagster.night("2027-03-02T18:00:00+00:00")

    def reexecuted(**how):
        assert dagster.reexecute(older, **how).status is dg.DagsterRunStatus.SUCCESS
        assert dagster.tick() == []
        assert latest_run(open_store(), "inbox", "mine").name == "mine-2027-03-03"
        assert {dagster.metadata(asset)["run"] for asset in ("results", "run", "report")} == {
            "mine-2027-03-03"
        }
        assert (len(dagster.having(GREEN)), dagster.points("report", "cases errored")) == (10, [2, 0])
        assert "The newest night is mine-2027-03-03" in alerts(webhook)[-1]
        return alerts(webhook)[-1].splitlines()[0]

    project.write(".down", "4")
    assert reexecuted(from_failure=True).endswith("8 of 10 cases")
    said = reexecuted()
    assert said == "OLDER NIGHT: inbox, run mine-2027-03-02, was re-executed and has answers to 9 of 10 cases"
    project.write(".down", "")
    project.agent(FLAKY + "# edited")
    dagster.tick()
    assert (reexecuted(), len(project.calls)) == (said, 22)
    project.agent(FLAKY)
    assert reexecuted().endswith("10 of 10 cases")
    assert project.calls[22:] == ["message 4"]


def test_an_alert_that_is_refused_is_sent_again_and_its_url_is_never_logged(project, webhook, dagster, capfd):
    project.write("labels.csv", "")
    assert not dagster.night("2027-03-01T18:00:00+00:00").success
    webhook.script = lambda request: Say(status=503)
    dagster.tick()
    webhook.script = lambda request: "ok"
    dagster.tick()
    dagster.tick()
    assert [text.split(":")[0] for text in alerts(webhook)] == ["CRASHED", "CRASHED"]
    logged = "".join(capfd.readouterr())
    assert "The webhook answered with status 503" in logged
    assert "s3cr3t" not in logged


@pytest.mark.slow
def test_a_night_that_fails_at_launch_gives_its_own_error_in_the_alert_and_on_the_front_page(
    project, webhook, dagster, monkeypatch
):
    def refuse(*arguments):
        raise OSError("No space left on device")

    instance, job = dagster.instance, dagster.defs.resolve_job_def("inbox")
    run = instance.create_run_for_job(job, tags={NIGHT_TAG: "inbox", RUN_TAG: "mine-2027-03-02"})
    monkeypatch.setattr(instance.run_launcher, "launch_run", refuse)
    with pytest.raises(OSError):
        instance.launch_run(run.run_id, None)
    dagster.tick()
    assert alerts(webhook)[0].splitlines()[:2] == [
        "CRASHED: inbox, run mine-2027-03-02, has no report",
        "OSError: No space left on device",
    ]
    with served(project.folder) as site:
        text = site.get("/suites").text
    assert "The night mine-2027-03-02 ended before its first call: OSError: No space left on device" in text
