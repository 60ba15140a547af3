"""One cluster of two workers, started and driven as docs/cluster.md says."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import psutil
import pytest

from eval_pipeline.defs.instance import open_instance
from eval_pipeline.store.database import open_store
from eval_pipeline.store.leases import leases_of
from eval_pipeline.store.runs import list_runs
from eval_pipeline_tests.support.model_server import ModelServer
from eval_pipeline_tests.support.paid_projects import MODEL, VERDICT, at_length, billed, times_answered
from eval_pipeline_tests.support.projects import Project, wait_until
from eval_pipeline_tests.support.servers import new_cluster

SCRIPT = Path(__file__).parents[2] / "deploy" / "cluster.py"
CASES = 600
AGENT = """\
import os, time
from pathlib import Path

def log(name, text):
    with open(name, "a", encoding="utf-8") as file:
        file.write(f"{Path(os.environ['EVAL_PIPELINE_HOME']).name},{text}\\n")

def answer(text):
    log("calls.log", text)
    if Path("hold").exists():
        log("held.log", text)
    while Path("hold").exists():
        time.sleep(0.05)
    time.sleep(0 if Path("hurry").exists() else 1)
    return "spam"
"""


class Deployment:
    def __init__(self, state, project, server):
        self.state, self.project, self.server = state, project, server

    def script(self, *arguments):
        command = [sys.executable, SCRIPT, "--state", self.state, *arguments]
        environment = os.environ | self.server.env
        done = subprocess.run(command, cwd=self.state, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def logged(self, name):
        """The worker and the text of each call."""
        path = self.project.folder / name
        lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
        return [tuple(line.split(",")) for line in lines]

    def await_both_workers(self, run):
        def both():
            assert run.poll() is None, run.communicate()
            counts = Counter(worker for worker, _ in self.logged("calls.log"))
            return min(counts["worker-1"], counts["worker-2"]) >= 6

        wait_until(both, 400)

    def hold_calls(self):
        self.project.write("hold", "")
        wait_until(lambda: len(self.logged("held.log")) >= 4)
        return self.logged("held.log")

    def release_calls(self):
        self.project.write("hurry", "")
        (self.project.folder / "hold").unlink()


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("suites") / "inbox")
    claude = {"type": "anthropic", "model": MODEL, "prompt": "{{ text }}", "max_tokens": 200}
    project.configure(
        cases={"file": "labels.csv", "input": ["text"]},
        variants={"mine": {"type": "python", "function": "agent.py:answer"}, "claude": claude},
        checks={"verdict": VERDICT},
        run={"concurrency": 4},
    )
    project.cases(CASES)
    project.write("agent.py", AGENT)
    needs = ["postgres", "redis-server"], ["dagster_celery", "dagster_postgres"]
    with ModelServer() as server, new_cluster(*needs) as cluster:
        deployment = Deployment(cluster.folder, project, server)
        yield deployment
        deployment.script("stop")
        assert "pid" not in deployment.script("status")


@pytest.fixture
def cluster(servers, monkeypatch):
    servers.script("start", servers.project.folder.parent, "--workers", "2")
    for line in servers.script("env").splitlines():
        monkeypatch.setenv(*shlex.split(line)[1].split("=", 1))
    for name, value in servers.server.env.items():
        monkeypatch.setenv(name, value)
    for name in ("calls.log", "held.log", "hold", "hurry"):
        (servers.project.folder / name).unlink(missing_ok=True)
    return servers


def ending(run, exit_code):
    out, err = run.communicate()
    assert run.returncode == exit_code, err
    return json.loads(out or "null"), err


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_when_a_worker_is_killed_every_case_finishes_and_only_its_calls_in_flight_are_made_again(cluster):
    run = cluster.project.start("run", "--workers", 2, "--fresh", "--json")
    cluster.await_both_workers(run)
    held = cluster.hold_calls()
    pids = dict(line.split(": pid ") for line in cluster.script("status").splitlines())
    victim = psutil.Process(int(pids[held[0][0]]))
    for process in [victim, *victim.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    cluster.release_calls()
    report, said = ending(run, 0)
    assert report["cases"] == {"total": CASES, "ok": CASES, "errored": 0, "missing": 0, "reused": 0}
    assert (report["metrics"]["pass_rate"]["value"], report["ranking"][0]["count"]) == (0.5, CASES / 2)
    lost = {text for worker, text in held if worker == held[0][0]}
    texts = [f"message {n}" for n in range(1, CASES + 1)]
    assert Counter(text for _, text in cluster.logged("calls.log")) == {t: 1 + (t in lost) for t in texts}
    assert (len(held), said.count("was lost")) == (4, 1)


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_the_cap_and_the_concurrency_hold_across_workers_and_a_resume_pays_nothing_twice(cluster):
    server = cluster.server

    def slow_until_both_work(request):
        with open_store().reading() as connection:
            working = sum(lease.open for lease in leases_of(connection, run_id(connection)))
        both.append(both[-1] or working == 2)
        return at_length(request, delay=0.02 if both[-1] else 2)

    def run_id(connection):
        return next(run.id for run in list_runs(connection, "inbox") if run.variant == "claude")

    both, server.script = [False], slow_until_both_work
    arguments = "run", "--variant", "claude", "--workers", 2, "--json", "--max-cost"
    capped, _ = ending(cluster.project.start(*arguments, 0.3), 3)
    assert both[-1] and 0.29 < billed(server) <= 0.3
    assert capped["cases"]["ok"] == len(server.answered) < CASES
    server.script = lambda request: at_length(request, delay=0.02)
    report, _ = ending(cluster.project.start(*arguments, 5), 0)
    assert (report["cases"]["ok"], report["cases"]["reused"]) == (CASES, capped["cases"]["ok"])
    assert report["cost"]["usd"] == pytest.approx(billed(server))
    assert max(request.in_flight for request in server.requests) == 4
    replayed, _ = ending(cluster.project.start(*arguments, 0, "--name", "replayed"), 0)
    assert (replayed["cost"]["replayed_calls"], replayed["cost"]["paid_usd"]) == (CASES, 0)
    assert list(times_answered(server).values()) == [1] * CASES


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_ctrl_c_stops_the_workers_and_keeps_their_calls_in_flight(cluster):
    run = cluster.project.start("run", "--workers", 3, "--fresh")
    cluster.await_both_workers(run)
    run.send_signal(signal.SIGINT)
    ending(run, 130)
    with open_instance() as instance:
        wait_until(lambda: all(found.is_finished for found in instance.get_runs()))
    stored = cluster.project.json("report", exit_code=0)["cases"]["ok"]
    assert len(cluster.logged("calls.log")) == stored < CASES / 2


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ([], "Set EVAL_PIPELINE_DB, DAGSTER_HOME"),
        (["--redo"], "takes no --redo"),
        (["--limit", 3], "no --limit"),
    ],
)
def test_workers_need_a_cluster_and_a_whole_run(project, flags, problem):
    result = project.cli("run", "--workers", 2, *flags)
    assert (result.exit_code, project.calls) == (2, [])
    assert problem in result.stderr
