import os
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from eval_pipeline_tests.support.projects import WAITS_AFTER_FOUR, wait_until


def test_resume_skips_finished_cases(project):
    project.cases(100)
    project.run(limit=5)
    report = project.run()
    assert project.said[0].startswith("Continuing run mine-1 (same fingerprint; results up to ")
    assert project.said[0].endswith("5 already done, 95 to run")
    assert sorted(project.calls) == sorted(f"message {i}" for i in range(1, 101))
    assert report["cases"] == {"total": 100, "ok": 100, "errored": 0, "missing": 0, "reused": 5}


def test_an_exception_a_hang_and_a_crash_each_cost_only_their_case(project):
    project.configure(variants={"mine": {"type": "python", "function": "agent.py:answer", "timeout": 3}})
    project.agent("""
        if text == "message 2":
            raise ValueError("no such customer")
        if text == "message 3":
            time.sleep(600)
        if text == "message 4":
            os._exit(9)
        if text == "message 5":
            raise SystemExit("leaving")
        return "spam"
    """)
    report = project.run()
    assert {group.cause: group.cases for group in report.errors} == {
        "ValueError: no such customer": ["2"],
        "timed out after 3 s": ["3"],
        "the worker process died (exit code 9)": ["4"],
        "SystemExit: leaving": ["5"],
    }
    assert (report.cases.ok, len(project.calls), report.exit_code()) == (6, 10, 3)
    assert {failure.case_id for failure in report.failures} == {"6", "8", "10"}


def test_errors_are_retried_on_resume_and_error_rate_counts_first_attempts(project):
    project.agent('assert text != "message 1" or Path("up").exists()\nreturn "spam"')
    assert project.run().cases.errored == 1
    project.write("up", "")
    report = project.run()
    assert Counter(project.calls).most_common(2)[0] == ("message 1", 2)
    assert (len(project.calls), report.cases.ok, report.metrics["error_rate"].value) == (11, 10, 0.1)


def test_twenty_errors_in_a_row_stop_the_run_and_untried_cases_go_first(project):
    project.cases(50)
    project.agent('raise ConnectionError("the database is down")')
    report = project.run(concurrency=1)
    assert (report.cases.errored, report.cases.missing) == (20, 30)
    assert (
        "20 errors in a row: ConnectionError: the database is down" in report["stopped"]["variant"]["message"]
    )
    project.run(concurrency=1)
    assert project.calls[20:] == [f"message {i}" for i in range(21, 41)]


def test_scattered_errors_do_not_stop_the_run(project):
    project.cases(60)
    project.agent('assert int(text.split()[1]) % 2\nreturn "spam"')
    report = project.run(concurrency=1)
    assert (report.cases.ok, report.cases.errored, report.stopped) == (30, 30, {})


COUNTS_COMPANY = """
mine = Path("busy") / text
mine.parent.mkdir(exist_ok=True)
mine.touch()
while len(os.listdir("busy")) < 3 and not Path("met").exists():
    time.sleep(0.01)
Path("met").touch()
time.sleep(0.05)
company = len(os.listdir("busy"))
mine.unlink()
return company
"""


def test_starts_at_once_share_one_run_and_its_concurrency(project):
    project.cases(24)
    project.configure(run={"concurrency": 3})
    project.agent(COUNTS_COMPANY)
    with ThreadPoolExecutor() as threads:
        analyses = list(threads.map(lambda _: project.analyse(), range(3)))
    assert len(project.calls) == len(set(project.calls)) == 24
    assert {analysis.view.run.name for analysis in analyses} == {"mine-1"}
    for analysis in analyses:
        assert max(row.result.output for row in analysis.view.rows) == 3


def stalled(project):
    project.agent(WAITS_AFTER_FOUR)
    process = project.start("run", "--concurrency", 2, "--json")
    wait_until(lambda: len(project.calls) == 6)
    return process


@pytest.mark.slow
def test_after_a_kill_only_the_calls_in_flight_are_made_again(project):
    process = stalled(project)
    children = psutil.Process(process.pid).children()
    process.kill()
    process.communicate()
    wait_until(lambda: not any(c.is_running() and c.status() != psutil.STATUS_ZOMBIE for c in children))
    project.write("go", "")
    assert project.json("run")["cases"] == {"total": 10, "ok": 10, "errored": 0, "missing": 0, "reused": 4}
    assert {text for text, n in Counter(project.calls).items() if n > 1} == {"message 5", "message 6"}


def interrupt(process):
    process.send_signal(signal.SIGINT)
    assert any("Waiting for 2 calls in flight" in line for line in process.stderr)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_waits_for_the_calls_in_flight_and_keeps_them(project):
    process = stalled(project)
    interrupt(process)
    project.write("go", "")
    _, errors = process.communicate()
    assert (process.returncode, len(project.calls)) == (130, 6)
    assert "Traceback" not in errors
    assert project.json("report")["cases"]["ok"] == 6


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_a_second_ctrl_c_leaves_the_calls_in_flight(project):
    process = stalled(project)
    interrupt(process)
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate()
    assert process.returncode == 130
    assert "Traceback" not in errors
    assert project.json("report")["cases"]["ok"] == 4
