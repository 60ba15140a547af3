import subprocess
import sys

import dagster as dg
import pytest

from eval_pipeline.defs.dagster_runs import fail_dead_runs
from eval_pipeline.defs.statuses import GREEN

WORKER = """
import socket, sys
socket.gethostname = lambda: "anns-laptop.office"
from eval_pipeline.defs.dagster_runs import record_process
record_process(sys.argv[1])
print(flush=True)
input()
"""


@pytest.mark.slow
def test_a_run_fails_once_its_process_is_gone_whatever_the_machine_was_called(dagster, home):
    instance = dagster.instance
    run = instance.add_run(dg.DagsterRun("inbox", status=dg.DagsterRunStatus.STARTED))

    def status():
        fail_dead_runs(instance)
        return instance.get_run_by_id(run.run_id).status.value

    command = [sys.executable, "-c", WORKER, run.run_id]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        worker.stdout.readline()
        assert status() == "STARTED"
        worker.kill()
    assert (status(), list((home / "processes").iterdir())) == ("FAILURE", [])


@pytest.mark.slow
def test_pruning_removes_the_dagster_runs_of_the_removed_runs_with_their_files(project, dagster, home):
    def size():
        return sum(path.stat().st_size for path in (home / "dagster").rglob("*") if path.is_file())

    made = []
    for version in range(3):
        project.agent(f'return "spam"  # {version}')
        made.append(dagster.materialize_all().run_id)
    before = size()
    project.json("runs", "--prune", "--keep", "1", "--dry-run")
    assert len(dagster.instance.get_runs()) == 3
    project.json("runs", "--prune", "--keep", "1")
    assert [run.run_id for run in dagster.instance.get_runs()] == made[2:]
    assert [any(home.rglob(f"{run_id}*")) for run_id in made] == [False, False, True]
    assert size() < 0.7 * before
    assert (dagster.tick(), len(dagster.having(GREEN)), dagster.points("report", "pass_rate")) == (
        [],
        10,
        [0.5],
    )
