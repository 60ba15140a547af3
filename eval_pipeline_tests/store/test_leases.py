import json
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import sqlalchemy as sa

from eval_pipeline.labels.load import load_suite
from eval_pipeline.records.run import Purpose
from eval_pipeline.store import schema
from eval_pipeline.store.database import open_store
from eval_pipeline.store.leases import SILENT_SECONDS, Lease, add_lease, connection_name, leases_of
from eval_pipeline.store.results import attempts
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.paid_projects import at_length, billed, times_answered, use_claude
from eval_pipeline_tests.support.projects import WAITS_AFTER_FOUR, wait_until

ELSEWHERE = json.dumps(["another machine", 1234, 56.7])
RUNS_ON_CUE = """
import sys
from pathlib import Path
from eval_pipeline_tests.support.projects import Project
print(flush=True)
input()
Project(Path(sys.argv[1])).analyse()
"""


def start(project, count):
    """Processes that call the variant at the same moment."""
    command = [sys.executable, "-c", RUNS_ON_CUE, str(project.folder)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    processes = [psutil.Popen(command, **pipes) for _ in range(count)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
    return processes


def leases(run):
    with open_store().reading() as connection:
        return leases_of(connection, run)


def finished(run):
    with open_store().reading() as connection:
        return {slot.case_id for slot in attempts(connection, run)}


def claim_elsewhere(project, run, case_id, held=0.0):
    case = next(case for case in load_suite(project.folder).cases if case.id == case_id)
    claims = [f"{run} {case.input_hash} 0 {case.id}"]
    with open_store().writing("inbox") as connection:
        add_lease(
            connection, Lease("inbox", run, Purpose.VARIANT, process=ELSEWHERE, claims=claims, held=held)
        )


def fall_silent():
    with open_store().writing("inbox") as connection:
        theirs = schema.leases.update().where(schema.leases.c.process == ELSEWHERE)
        connection.execute(theirs, {"beat": time.time() - SILENT_SECONDS})


@pytest.mark.slow
def test_two_processes_share_the_cases_the_concurrency_and_the_cap(database, project, model_server):
    use_claude(project, 200)
    project.configure(run={"concurrency": 4, "max_cost": 0.1})

    def slow_until_both_work(request):
        with open_store().reading() as connection:
            working = connection.scalar(sa.select(sa.func.count()).select_from(schema.leases))
        return at_length(request, delay=0.05 if working == 2 else 2)

    model_server.script = slow_until_both_work
    assert [process.wait() for process in start(project, 2)] == [0, 0]
    with open_store().reading() as connection:
        both = leases_of(connection, connection.execute(sa.select(schema.runs.c.id)).scalar_one())
    assert [(lease.spent.calls > 0, lease.stopped.why) for lease in both] == [(True, "cap")] * 2
    assert 0.09 < billed(model_server) <= 0.1
    assert sum(lease.spent.usd for lease in both) == pytest.approx(billed(model_server))
    assert max(request.in_flight for request in model_server.requests) == 4
    assert set(times_answered(model_server).values()) == {1}


@pytest.mark.slow
def test_the_claims_of_a_process_killed_on_this_machine_are_taken_over_at_once(database, project):
    project.agent(WAITS_AFTER_FOUR)
    project.configure(run={"concurrency": 4})
    (victim,) = start(project, 1)
    wait_until(lambda: len(project.calls) == 8)
    victim.kill()
    victim.wait()
    project.write("go", "")
    assert project.run().cases.ok == 10
    assert Counter(project.calls) == {f"message {n}": 2 if 5 <= n <= 8 else 1 for n in range(1, 11)}


def test_a_claim_from_another_machine_stands_until_it_falls_silent(database, project):
    run = project.analyse(cases=["1"]).view.run.id
    claim_elsewhere(project, run, "2")
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(project.run)
        try:
            wait_until(lambda: len(finished(run)) >= 9)
            assert "message 2" not in project.calls
        finally:
            fall_silent()
        assert running.result().cases.ok == 10
    assert sorted(project.calls) == sorted(f"message {n}" for n in range(1, 11))


def test_what_a_dead_process_held_counts_as_spent(database, project, model_server):
    use_claude(project, 10)
    model_server.script = lambda request: Say("spam")
    run = project.analyse(cases=["1"], max_cost=1).view.run.id
    claim_elsewhere(project, run, "2", held=0.9995)
    fall_silent()
    assert project.run(max_cost=1).cases.ok == 1
    assert project.run(max_cost=2).cases.ok == 10


@pytest.mark.parametrize("database", [pytest.param("postgresql", marks=pytest.mark.slow)], indirect=True)
def test_a_silent_process_lives_while_postgresql_has_its_connection(database, project):
    import psycopg2

    claim_elsewhere(project, "run", "2")
    fall_silent()
    theirs = psycopg2.connect(database, application_name=connection_name(ELSEWHERE))
    assert [lease.alive for lease in leases("run")] == [True]
    theirs.close()
    wait_until(lambda: not leases("run")[0].alive)


@pytest.mark.parametrize("database", [pytest.param("postgresql", marks=pytest.mark.slow)], indirect=True)
def test_a_connection_names_its_process_and_is_probed(database):
    with open_store().reading() as connection:
        name, idle = (
            connection.scalar(sa.text(f"SHOW {n}")) for n in ("application_name", "tcp_keepalives_idle")
        )
    assert (name, idle) == (connection_name(Lease("", "", Purpose.VARIANT).process), "10")
