import signal

import dagster as dg
import pytest

from eval_pipeline.defs.partitions import case_key, cases_by_key, range_tags
from eval_pipeline.defs.statuses import GREEN, RED
from eval_pipeline.labels.load import load_suite
from eval_pipeline_tests.support.in_dagster import FLAKY, HANGING, checks, rows
from eval_pipeline_tests.support.projects import wait_until

ODD_IDS = ["a,b", "a|b", "a...b", "[x]", "a/b", "007", "诈骗 é", "a%2Cb", "x" * 300, "x" * 301]


def test_every_id_has_a_key_of_its_own_that_dagster_takes():
    keys = [case_key(case_id) for case_id in ODD_IDS]
    assert keys[:7] == ["a%2Cb", "a%7Cb", "a%2E%2E.b", "%5Bx%5D", "a%2Fb", "007", "诈骗%20é"]
    assert len(set(keys)) == len(ODD_IDS)
    assert max(map(len, keys)) == 200
    assert dg.StaticPartitionsDefinition(keys).get_partition_keys() == keys


def test_a_large_suite_has_buckets_unless_it_asks_for_cases(project):
    project.cases(501)
    members = cases_by_key(load_suite(project.folder))
    assert list(members) == [f"bucket-{n:02}" for n in range(32)]
    assert sorted(int(case) for cases in members.values() for case in cases) == list(range(1, 502))
    project.configure(run={"partitions": "case"})
    assert len(cases_by_key(load_suite(project.folder))) == 501


def test_an_errored_case_is_red_until_a_backfill_joins_it_to_the_run(project, dagster):
    project.labels([(case_id, f"message {n}", "spam") for n, case_id in enumerate(ODD_IDS)])
    project.write(".down", "0 2")
    assert project.json("run", exit_code=3)["cases"]["errored"] == 2
    assert [refresh.success for refresh in dagster.tick()] == [True]
    assert dagster.having(RED) == ["a%2Cb", "a%2E%2E.b"]
    assert len(dagster.having(GREEN)) == 8
    observed = dagster.instance.fetch_observations(dagster.names().key("results"), 1).records[0]
    said = {name: entry.value for name, entry in observed.asset_observation.metadata.items()}
    assert (said["case"], said["error"]) == ("a...b", "ConnectionError: the service is down")
    assert rows(dagster.metadata("run")["errors"])[0]["Such as"] == "a,b, a...b"
    assert dagster.tick() == []

    project.agent('return "spam"')
    assert dagster.backfill("a%2Cb", job="inbox").success
    assert project.calls[10:] == ["message 0"]
    assert dagster.having(RED) == ["a%2E%2E.b"]
    assert [refresh.success for refresh in dagster.tick()] == [True]
    assert dagster.metadata("report")["cases"] == "10 cases: 9 ok, 1 errored"
    (run,) = dagster.runs()
    assert (run.mixed, len(run.dagster_runs), len(project.calls)) == (True, 3, 11)


@pytest.mark.slow
def test_one_run_leaves_93_green_and_7_red_and_one_job_retries_the_7(project, dagster):
    failing = ["3", "14", "15", "40", "62", "77", "100"]
    project.cases(100)
    project.write(".down", " ".join(failing))
    project.json("run", exit_code=3)
    dagster.tick()
    assert (dagster.having(RED), len(dagster.having(GREEN))) == (failing, 93)

    project.write(".down", "40")
    assert not dagster.execute("inbox__retry_failed").success
    assert sorted(project.calls[100:]) == sorted(f"message {n}" for n in failing)
    assert (dagster.having(RED), len(dagster.having(GREEN))) == (["40"], 99)
    dagster.tick()
    assert dagster.metadata("report")["cases"] == "100 cases: 99 ok, 1 errored"
    assert not dagster.backfill("40").success
    assert (dagster.having(RED), len(dagster.runs())) == (["40"], 1)


@pytest.mark.slow
def test_statuses_follow_selections_and_new_runs(project, dagster):
    project.json("run")
    dagster.tick()
    project.write(".down", "2 7")
    project.json("run", "--fresh", "--case", "2", "--case", "4", "--case", "7", exit_code=3)
    dagster.tick()
    assert (dagster.having(GREEN), dagster.having(RED), len(dagster.having(None))) == (["4"], ["2", "7"], 7)

    project.write(".down", "")
    assert dagster.execute("inbox__retry_failed").success
    assert sorted(project.calls[13:]) == ["message 2", "message 7"]
    assert dagster.having(GREEN) == ["2", "4", "7"]

    project.json("run", "--name", "mine-1", "--case", "1")
    dagster.tick()
    assert (len(dagster.having(GREEN)), len(project.calls)) == (10, 15)

    project.agent(FLAKY + "# edited")
    assert dagster.backfill("5", "6", job="inbox").success
    dagster.tick()
    assert (dagster.having(GREEN), dagster.having(RED), len(dagster.runs())) == (["5", "6"], [], 3)

    project.write(".down", "9")
    assert not dagster.materialize_all().success
    assert (dagster.having(RED), len(dagster.having(GREEN))) == (["9"], 9)


@pytest.mark.slow
def test_bad_labels_block_the_calls_name_the_rows_and_leave_nothing_red(project, dagster):
    project.configure(
        cases={"file": "labels.csv", "input": "text", "columns": {"label": {"values": ["spam", "ham"]}}}
    )
    dagster.materialize_all()
    tags = range_tags(dagster.keys())
    project.edit("labels.csv", "message 4,ham", "message four,maybe")
    outcome = dagster.execute("inbox", tags=tags)
    check = checks(outcome)["valid"]
    assert not (outcome.success or check.passed)
    assert "labels.csv, line 5, label" in rows(check.metadata["problems"].value)[0]["problem"]
    dagster.tick()
    assert (len(project.calls), len(dagster.having(GREEN))) == (10, 10)

    project.edit("labels.csv", "maybe", "ham")
    project.edit("labels.csv", "10,message 10,ham", "11,message 11,spam")
    dagster.tick()
    assert (dagster.having(None), len(dagster.having(GREEN)), len(project.calls)) == (["4", "11"], 8, 10)


@pytest.mark.slow
@pytest.mark.parametrize("killed", [True, False])
def test_a_killed_or_interrupted_run_leaves_its_finished_cases_green(project, dagster, killed):
    project.configure(run={"concurrency": 1})
    project.agent(HANGING + 'return "spam"')
    project.write("hang", "")
    with project.start("run") as process:
        try:
            wait_until(lambda: len(project.calls) == 4)
            wait_until(lambda: dagster.tick() == [] and dagster.having(GREEN) == ["1", "2", "3"])
            assert len(dagster.having(None)) == 7
            process.kill() if killed else process.send_signal(signal.SIGINT)
            if not killed:
                next(line for line in process.stderr if "Ctrl-C" in line or "Interrupt" in line)
        finally:
            (project.folder / "hang").unlink()
    dagster.tick()
    finished = 3 if killed else 4
    assert (len(dagster.having(GREEN)), len(dagster.having(RED))) == (finished, 10 - finished)
    assert dagster.metadata("report")["cases"] == f"10 cases: {finished} ok, {10 - finished} missing"
    assert dagster.execute("inbox__retry_failed").success
    assert (len(dagster.having(GREEN)), len(project.calls)) == (10, 11 if killed else 10)
    assert [refresh.success for refresh in dagster.tick()] == [True]
    assert dagster.unsynced("run") == []
