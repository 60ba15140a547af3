"""What `concurrency: auto`, the default, does in whole runs against a loopback server."""

import heapq
import sys
import time
from pathlib import Path

import pytest

from eval_pipeline.models import machine_limits
from eval_pipeline.models.concurrency import FEW, WITH_A_SERVICE
from eval_pipeline.models.server_limits import FIRST_LIMIT
from eval_pipeline_tests.support.model_server import ModelServer, Say
from eval_pipeline_tests.support.paid_projects import MODEL, at_length, billed, times_answered, use_claude
from eval_pipeline_tests.support.replayed import replay

AGENT = """\
import asyncio, json, os, time, urllib.request

def ask(text, timeout=99):
    body = {"model": "claude-haiku-4-5", "max_tokens": 50, "messages": [{"role": "user", "content": text}]}
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    with urllib.request.urlopen(url, json.dumps(body).encode(), timeout) as got:
        return json.load(got)["content"][0]["text"]

def look_up():
    urllib.request.urlopen("SERVICE").read()

async def within(seconds, text):
    try:
        return await asyncio.wait_for(asyncio.to_thread(ask, text), seconds)
    except asyncio.TimeoutError:
        return "Sorry, try later"

def answer(text):
    return BODY

if __name__ == "__main__":
    print(answer(input()))
"""


def use(project, kind, cases, body="ask(text)", service=""):
    """The agents never retry, so a refusal that reaches one is an error."""
    project.cases(cases)
    project.write("agent.py", AGENT.replace("BODY", body).replace("SERVICE", service))
    if kind == "prompt":
        use_claude(project, cases)
    elif kind == "prompt with tools":
        use_claude(project, cases, tools=["tools.py:look"])
    elif kind == "command":
        project.configure(
            variants={"mine": {"type": "command", "command": [sys.executable, "-S", "agent.py"]}}
        )


def peak(server):
    return max(request.in_flight for request in server.requests)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["prompt", "prompt with tools", "python", "command"])
def test_it_grows_while_calls_wait_for_a_model(project, model_server, kind):
    model_server.script = lambda request: Say("spam", delay=1.5)
    use(project, kind, 24)
    assert project.run().cases.ok == 24
    assert peak(model_server) > FIRST_LIMIT


@pytest.mark.slow
def test_it_grows_for_a_judge_and_for_triage(project, model_server):
    def fails_each(request):
        choices = {
            name: field.get("enum", ["a reason"])[-1] for name, field in request.schema["properties"].items()
        }
        return Say(value=choices | ({"verdict": "fail"} if "verdict" in choices else {}), delay=0.5)

    model_server.script = fails_each
    checks = {"polite": {"type": "judge", "model": MODEL, "rubric": "It is polite."}}
    modes = {"rude": {"about": "It insults."}}
    replay(project, [("a", f"b{n}") for n in range(40)], checks=checks, modes=modes, triage={"model": MODEL})
    project.run()
    judged, triaged = model_server.requests[:40], model_server.requests[40:]
    assert len(triaged) == 40
    assert min(max(request.in_flight for request in step) for step in (judged, triaged)) > FIRST_LIMIT


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["prompt", "python"])
def test_a_number_stays_that_number(project, model_server, kind):
    model_server.script = lambda request: Say("spam", delay=0.5)
    use(project, kind, 12)
    assert project.json("run", "--concurrency", 3)["cases"]["ok"] == 12
    assert peak(model_server) == 3


def test_the_flag_takes_auto_and_refuses_other_words(project, model_server):
    model_server.script = lambda request: Say("spam", delay=0.5)
    use(project, "prompt", 8)
    project.configure(run={"concurrency": 1})
    for wrong in ("fast", -2, 1.5):
        refused = project.cli("run", "--concurrency", wrong)
        assert (refused.exit_code, "auto" in refused.stderr, model_server.requests) == (2, True, [])
    project.json("run", "--concurrency", "auto")
    assert peak(model_server) > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "most"), [("http", FEW), ("look_up()", FEW), ("look_up() or ask(text)", WITH_A_SERVICE)]
)
def test_it_stays_low_for_a_service_of_the_user_s(project, model_server, body, most):
    model_server.script = lambda request: Say("spam", delay=0.6)
    with ModelServer(lambda request: Say("found", delay=0.1)) as service:
        use(project, "python", 48, body, f"{service.url}/orders")
        if body == "http":
            project.configure(variants={"mine": {"type": "http", "url": f"{service.url}/orders"}})
        assert project.run().cases.ok == 48
    assert 1 < peak(service) <= FEW + (most > FEW) * most
    assert all(request.in_flight <= most for request in model_server.requests)


@pytest.mark.slow
def test_processes_are_counted_at_the_memory_that_the_first_ones_took(project, model_server, monkeypatch):
    """The first eight take 5% each. The later ones have not taken theirs yet."""
    monkeypatch.setattr(machine_limits, "free_memory", lambda: 1000 - 400 * bool(model_server.requests))
    model_server.script = lambda request: Say("spam", delay=1)
    use(project, "python", 30, "[ask(text), os.getpid()]")
    assert len({row.result.output[1] for row, _ in project.run().results}) <= 10


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["prompt", "python", "command"])
def test_no_case_is_lost_or_bought_twice_where_the_server_refuses_our_load(project, model_server, kind):
    model_server.script = lambda request: Say(status=429) if request.in_flight > 3 else Say("spam", delay=0.3)
    use(project, kind, 24)
    report = project.run()
    assert len(model_server.requests) > len(model_server.answered)
    assert (report.cases.ok, set(times_answered(model_server).values())) == (24, {1})
    assert report.cost.total.calls == 24


def test_a_refusal_that_our_load_cannot_have_caused_reaches_the_user_s_code(project, model_server):
    model_server.script = lambda request: Say(status=429)
    use(project, "python", 1)
    assert "429" in project.run().results[0][0].result.error
    assert len(model_server.requests) == 1


@pytest.mark.slow
def test_the_cap_holds_and_its_money_goes_to_calls_that_finish(project, model_server):
    model_server.script = lambda request: at_length(request, delay=0.1)
    use(project, "python", 200, "[ask(f'{text} {step}') for step in range(4)]")
    report = project.run(max_cost=0.05)
    assert 0.04 < billed(model_server) <= 0.05
    assert report.cases.ok * 4 > 0.75 * len(model_server.answered)


def with_slots(slots, seconds):
    """The script of a server that works on so many requests at once, and queues the others."""
    free_at = [0.0] * slots

    def script(request):
        heapq.heapreplace(free_at, done := max(free_at[0], time.monotonic()) + seconds)
        return Say("spam", delay=done - time.monotonic())

    return script


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["prompt", "python"])
def test_a_wait_in_the_server_s_queue_is_in_no_latency(project, model_server, kind):
    model_server.script = with_slots(1, 0.3)
    use(project, kind, 16)
    project.configure(prices={MODEL: {"input": 0, "output": 0}})
    for name in ("bought", "replayed"):
        report = project.run(name=name)
        results = [row.result for row, _ in report.results]
        assert (report.cases.ok, len(model_server.requests)) == (16, 16)
        assert 0 < (queued := sum(bool(result.queued) for result in results)) <= FIRST_LIMIT
        assert all((result.seconds is None) == bool(result.queued) for result in results)
        assert report.metrics["seconds.p50"].n == 16 - queued
        assert any(f"{queued} results waited" in warning for warning in report.warnings)


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="this system does not tell")
def test_a_wait_for_a_core_is_in_no_latency(project):
    project.cases(12)
    project.write(
        "agent.py",
        """import os, time
def answer(text):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    began, worked = time.perf_counter(), time.process_time()
    while time.process_time() - worked < 0.1:
        pass
    return time.perf_counter() - began
""",
    )
    results = [row.result for row, _ in project.run().results]
    worked, took = 0.1 * len(results), sum(result.output for result in results)
    reported = sum(result.seconds for result in results)
    assert abs(reported - worked) < abs(reported - took)


@pytest.mark.slow
def test_long_cases_at_the_end_of_the_file_are_not_taken_for_a_queue(project, model_server):
    model_server.script = lambda request: Say(
        "spam", delay=1.5 if int(request.prompt.split()[1]) > 60 else 0.25
    )
    use(project, "prompt", 100)
    assert project.run().metrics["seconds.p95"].value >= 1.5


@pytest.mark.parametrize(
    "graded",
    [
        {"gates": ["seconds.p95 <= 9"]},
        {"checks": {"quick": {"type": "limits", "seconds": 9}}},
        {"checks": {"quick": {"type": "expect", "that": "seconds < 9"}}},
    ],
)
def test_it_does_not_grow_where_seconds_are_graded(project, model_server, graded):
    model_server.script = lambda request: Say("spam", delay=0.3)
    use(project, "prompt", 12)
    project.configure(**graded)
    assert (project.run().cases.ok, peak(model_server)) == (12, FEW)


@pytest.mark.slow
def test_calls_whose_replies_would_come_together_do_not_all_reach_a_service_at_once(project, model_server):
    model_server.script = lambda request: Say("spam", delay=1.5)
    with ModelServer(lambda request: Say("found", delay=0.5)) as service:
        use(project, "python", 36, "[ask(text), look_up()][0]", f"{service.url}/orders")
        assert project.run().cases.ok == 36
    assert (
        max(request.in_flight for request in service.requests[FIRST_LIMIT:]) <= 2 * FEW < peak(model_server)
    )


@pytest.mark.slow
@pytest.mark.parametrize(("gigabytes_free", "first_calls"), [(4, FIRST_LIMIT), (64, WITH_A_SERVICE)])
def test_more_calls_join_the_first_while_those_wait_if_memory_is_plentiful(
    project, model_server, monkeypatch, gigabytes_free, first_calls
):
    monkeypatch.setattr(machine_limits, "free_memory", lambda: gigabytes_free << 30)
    model_server.script = lambda request: Say("spam", delay=8 * (request.number <= first_calls))
    use(project, "python", 20)
    assert project.run().cases.ok == 20
    first_answer = model_server.requests[0].time + 8
    assert sum(request.time < first_answer for request in model_server.requests) == first_calls


@pytest.mark.slow
def test_it_grows_no_further_than_the_code_s_own_time_out_allows(project, model_server):
    model_server.script = with_slots(8, 1)
    use(project, "python", 40, "ask(text, timeout=3)")
    assert (project.run().cases.ok, set(times_answered(model_server).values())) == (40, {1})


@pytest.mark.slow
def test_a_deadline_that_our_load_has_passed_gives_no_wrong_answer(project, model_server):
    refusal = Say(status=429, headers={"retry-after": "3"})
    model_server.script = lambda request: refusal if request.in_flight > FEW else Say("spam", delay=0.6)
    use(project, "python", 16, "asyncio.new_event_loop().run_until_complete(within(2, text))")
    assert [row.result.output for row, _ in project.run().results] == ["spam"] * 16
    assert any("Calling those again" in line for line in project.said)


DEADLINES = {
    "timeout": "async with asyncio.timeout(5): return await asyncio.to_thread(work, text)",
    "wait_for": "return await asyncio.wait_for(asyncio.to_thread(work, text), 5)",
    "future": "return concurrent.futures.ThreadPoolExecutor().submit(work, text).result(5)",
}


@pytest.mark.slow
@pytest.mark.parametrize("deadline", DEADLINES)
def test_a_deadline_that_passes_in_a_tool_after_we_resent_a_request_gives_no_wrong_answer(
    project, model_server, deadline
):
    refusal = Say(status=429, headers={"retry-after": "3"})
    answer = Say("spam", delay=1)
    model_server.script = lambda request: refusal if request.in_flight > 2 and request.number <= 4 else answer
    use(project, "python", 4)
    code = f"""
import concurrent.futures
def work(text):
    return ask(text), time.sleep(2)
async def within(text):
    {DEADLINES[deadline]}
async def answer(text):
    try:
        return (await within(text))[0]
    except TimeoutError:
        return "Sorry, try later"
"""
    project.write("agent.py", AGENT.partition("def look_up")[0] + code)
    assert [row.result.output for row, _ in project.run().results] == ["spam"] * 4
    assert len(model_server.answered) == 4


@pytest.mark.slow
def test_a_case_that_always_times_out_is_called_once_more_and_then_counts(project, model_server):
    model_server.script = lambda request: Say("spam", delay=9 if request.prompt == "message 7" else 0.6)
    use(project, "python", 24, "ask(text, timeout=1.5)")
    report = project.run()
    assert (report.cases.ok, report.cases.errored) == (23, 1)
    assert sum(request.prompt == "message 7" for request in model_server.requests) <= 2
