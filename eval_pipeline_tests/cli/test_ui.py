"""Against a real webserver and daemon. Dagster's backfill daemon wakes every 30 s, so these take minutes."""

import contextlib
import csv
import socket
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import Mock

import psutil
import pytest
from dagster._core.telemetry_upload import upload_logs

from eval_pipeline.defs import serve
from eval_pipeline.defs.statuses import BUSY, GREEN, RED
from eval_pipeline_tests.support.in_dagster import FLAKY, HANGING, deployed
from eval_pipeline_tests.support.live_dagster import Ui, browser_page, eventually, launch_backfill
from eval_pipeline_tests.support.model_server import ModelServer
from eval_pipeline_tests.support.projects import Project

AGENT = {"type": "python", "function": "agent.py:answer", "ignore": [".down"]}
SEVEN = ["3", "14", "27", "40", "62", "77", "100"]
COUNTING = """
Path(f"busy-{text}").touch()
time.sleep(2 if Path("slow").exists() else 0)
with open("busy.log", "a", encoding="utf-8") as file:
    file.write(f"{len(list(Path().glob('busy-*')))}\\n")
Path(f"busy-{text}").unlink()
"""
pytestmark = pytest.mark.timeout(1800)


def suite(folder, agent):
    project = Project(folder)
    checks = {"verdict": {"type": "label", "expected": "label"}}
    project.configure(
        cases={"file": "labels.csv", "input": ["text"]}, variants={"mine": AGENT}, checks=checks
    )
    project.agent(agent)
    return project


def reports(dagster, cases):
    return lambda: dagster.latest("report") and dagster.metadata("report")["cases"] == cases


def test_a_port_in_use_and_a_folder_without_suites_are_bad_input(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = project.cli("ui", "--port", taken.getsockname()[1])
    assert (refused.exit_code, "Pick another --port" in refused.stderr) == (2, True)
    (project.folder / "suite.yaml").unlink()
    assert "There is no suite in" in project.cli("ui").stderr


def test_dagster_stays_on_loopback_when_the_app_is_shared(project, monkeypatch):
    asked = []
    monkeypatch.setattr("eval_pipeline.cli.ui.serving", lambda suites, host, *_: listening(suites, host))
    monkeypatch.setattr(serve, "serve", lambda folder, host, *_: asked.append(host))
    monkeypatch.setenv("EVAL_PIPELINE_REVIEW_URL", "")

    def listening(suites, host):
        asked.extend([host, suites.dagster])
        return contextlib.nullcontext("http://team.example:8765")

    port = _free_port()
    said = project.cli("ui", "--host", "0.0.0.0", "--port", port).stderr
    assert asked == ["0.0.0.0", f"http://127.0.0.1:{port}", "127.0.0.1"]
    assert "only this machine can reach it" in said


def test_dagster_uploads_no_telemetry_from_the_users_own_instance(project, tmp_path, monkeypatch):
    def uploads():
        (tmp_path / "logs").mkdir(exist_ok=True)
        (tmp_path / "logs" / "event.log").write_text("{}", encoding="utf-8")
        server.requests.clear()
        # What the webserver runs in a thread, here for one round.
        upload_logs(Mock(is_set=Mock(side_effect=[False, True])))
        return bool(server.requests)

    with HTTPServer(("127.0.0.1", 0), Counting) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setenv("DAGSTER_TELEMETRY_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
        for name in ("DAGSTER_DISABLE_TELEMETRY", "BUILDKITE", "TF_BUILD"):
            monkeypatch.delenv(name, raising=False)
        try:
            by_default = uploads()
            for name, value in serve._environment(project.folder, "").items():
                monkeypatch.setenv(name, value)
            assert (by_default, uploads()) == (True, False)
        finally:
            server.shutdown()


class Counting(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.end_headers()


@pytest.mark.slow
def test_the_daemon_fires_a_schedule_and_after_a_kill_tells_the_truth(project, tmp_path):
    project.agent(HANGING + 'return "spam"')
    project.write("hang", "")
    with ModelServer() as webhook, deployed(project) as dagster:
        schedule = {"cron": "* * * * *", "timezone": "Asia/Singapore", "webhook": webhook.url}
        project.configure(schedule=schedule, run={"concurrency": 1})
        with Ui(tmp_path, tmp_path) as ui:
            eventually(lambda: dagster.having(GREEN) == ["1", "2", "3"])
            ui.kill()
        assert len(dagster.having(BUSY)) == 7
        killed = dagster.runs()[0].name
        (project.folder / "hang").unlink()

        def alert(start):
            return next((r.body["text"] for r in webhook.requests if r.body["text"].startswith(start)), None)

        with Ui(tmp_path, tmp_path) as ui:
            assert "Its process was killed" in eventually(lambda: alert(f"CRASHED: inbox, run {killed}"))
            assert "10 cases: 10 ok" in eventually(lambda: alert("OK: inbox, variant mine, run mine-2"))
        assert project.json("report", killed)["cases"]["ok"] == 3
        assert webhook.url not in ui.log.read_text(encoding="utf-8")


@pytest.mark.slow
class TestOneUi:
    """These share a `ui`, which takes long to start. Each has a suite of its own."""

    @pytest.fixture(scope="class")
    @staticmethod
    def ui(tmp_path_factory):
        folder = tmp_path_factory.mktemp("suites")
        inbox = suite(folder / "inbox", COUNTING + FLAKY)
        inbox.cases(100)
        inbox.configure(run={"concurrency": 2})
        edited = suite(folder / "edited", 'return "spam"')
        edited.cases(10)
        edited.configure(modes={"eager": {"harm": 3, "check": "verdict"}, "rude": {"harm": 20}})
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("EVAL_PIPELINE_HOME", str(folder / ".home"))
            for name in ("DAGSTER_HOME", "EVAL_PIPELINE_DB"):
                patch.delenv(name, raising=False)
            with Ui(folder, folder) as ui:
                yield ui
                family = ui.process.children(recursive=True)
                ui.process.terminate()
                assert ui.process.wait(300) == 130
                eventually(lambda: not any(map(_running, family)))

    @pytest.fixture(autouse=True)
    def _its_home(self, ui, home, monkeypatch):
        monkeypatch.setenv("EVAL_PIPELINE_HOME", str(ui.folder / ".home"))

    def test_the_first_click_gives_a_report_and_a_backfill_mends_seven_scattered_cases(self, ui):
        project = Project(ui.folder / "inbox")
        project.write(".down", " ".join(SEVEN))
        with browser_page(ui) as page, deployed(project) as dagster:
            launch_backfill(page, "/locations/eval_pipeline/jobs/inbox", "All")
            page.goto("about:blank")
            eventually(reports(dagster, "100 cases: 93 ok, 7 errored"))
            page.goto("/assets/inbox/mine/report")
            page.get_by_text("Fix this first").wait_for()
            chart = page.get_by_alt_text("Priority of each mode")
            eventually(lambda: chart.evaluate("image => image.naturalWidth"))

            page.goto("/assets/inbox/mine/results?view=partitions&partition=14")
            page.get_by_text("Failed (7)").wait_for()
            page.get_by_text("View logs").click()
            page.get_by_text("ConnectionError: the service is down").first.wait_for()

            project.write(".down", "")
            project.write("slow", "")
            launch_backfill(page, "/assets/inbox/mine/results", "Failed")
            page.goto("about:blank")
            eventually(reports(dagster, "100 cases: 100 ok"))
            page.goto("/assets/inbox/mine/results?view=partitions")
            page.get_by_text("Materialized (100)").wait_for()
            assert set(ui.stale("inbox").values()) == {"FRESH"}
            assert len(dagster.runs()) == 1
        assert Counter(project.calls) == {f"message {n}": 1 + (str(n) in SEVEN) for n in range(1, 101)}
        assert max(map(int, (project.folder / "busy.log").read_text(encoding="utf-8").split())) <= 2

    def test_it_stays_usable_on_the_sms_suite(self, ui, shared_data):
        with (shared_data / "sms" / "SMSSpamCollection").open(encoding="utf-8", newline="") as file:
            messages = list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
        agent = 'assert "Rofl" not in text\nreturn "spam" if "free" in text.lower() else "ham"'
        draft = suite(ui.folder / ".drafts" / "sms", agent)
        draft.labels([(n, text, label) for n, (label, text) in enumerate(messages, 1)])
        project = Project(draft.folder.rename(ui.folder / "sms"))
        errored = sum("Rofl" in text for _, text in messages)
        eventually(lambda: ui.stale("sms"))
        with browser_page(ui) as page, deployed(project) as dagster:
            launch_backfill(page, "/locations/eval_pipeline/jobs/sms", "All")
            page.goto("about:blank")
            eventually(reports(dagster, f"5,574 cases: {5574 - errored:,} ok, {errored} errored"))
            eventually(lambda: not dagster.having(BUSY))
            assert 0 < len(dagster.having(RED)) == 32 - len(dagster.having(GREEN)) <= errored
            for path, text in {
                "labels": "5,574 cases in 32 hash buckets",
                "mine/results?view=partitions": "bucket-00",
                "mine/failures": "review app",
                "mine/report": "Fix this first",
            }.items():
                page.goto(f"/assets/sms/{path}")
                page.get_by_text(text).first.wait_for()
            assert dagster.metadata("failures")["more"].endswith("more, in the review app")

    def test_edits_show_while_it_runs(self, ui):
        project = Project(ui.folder / "edited")
        project.json("run")

        def stale():
            return {key for key, status in ui.stale("edited").items() if status != "FRESH"}

        with deployed(project) as dagster:
            eventually(lambda: dagster.latest("report") and ui.idle())
            assert stale() == set()
            project.cli("annotate", "2", "--mode", "rude")
            eventually(lambda: "rude" in dagster.metadata("report")["headline"])
            assert stale() == set()

            project.edit("suite.yaml", '"harm": 3', '"harm": 4')
            assert eventually(stale) == {"mine/ranking", "mine/report"}

            project.cases(11)
            project.configure(variants={"mine": AGENT, "new": AGENT})
            project.write("../broken/suite.yaml", "cases: [")
            eventually(lambda: "new/report" in ui.stale("edited") and ui.stale("broken"))
            assert (dagster.having(None), len(project.calls)) == (["11"], 10)
            project.agent('return "ham"')
            eventually(lambda: "agent.py changed" in str(dagster.metadata("report")))
        assert "Another `ui` is running" in project.cli("ui", "--port", _free_port()).stderr


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def _running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
