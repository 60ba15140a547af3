"""What `concurrency: auto`, the default, does in whole runs against a loopback server."""

import sys
import time

import pytest

from eval_pipeline.models import concurrency
from eval_pipeline.models.concurrency import FEW, WITH_A_SERVICE
from eval_pipeline.models.server_limits import FIRST_LIMIT
from eval_pipeline_tests.support.model_server import ModelServer, Say
from eval_pipeline_tests.support.paid_projects import MODEL, at_length, billed, times_answered, use_claude
from eval_pipeline_tests.support.replayed import replay

AGENT = """\
import json, os, urllib.request

def ask(text):
    body = {"model": "claude-haiku-4-5", "max_tokens": 50, "messages": [{"role": "user", "content": text}]}
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    with urllib.request.urlopen(url, json.dumps(body).encode()) as got:
        return json.load(got)["content"][0]["text"]

def look_up():
    urllib.request.urlopen("SERVICE").read()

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
    elif kind == "command":
        project.configure(
            variants={"mine": {"type": "command", "command": [sys.executable, "-S", "agent.py"]}}
        )


def peak(server):
    return max(request.in_flight for request in server.requests)


@pytest.mark.parametrize("kind", ["prompt", "python", "command"])
def test_it_grows_while_calls_wait_for_a_model(project, model_server, kind):
    model_server.script = lambda request: Say("spam", delay=1.5)
    use(project, kind, 36)
    assert project.run().cases.ok == 36
    assert peak(model_server) > FIRST_LIMIT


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


def test_no_more_processes_start_once_memory_is_short(project, model_server, monkeypatch):
    free = iter([1000])
    monkeypatch.setattr(concurrency, "free_memory", lambda: next(free, 499))
    model_server.script = lambda request: Say("spam", delay=0.5)
    use(project, "python", 24, "[ask(text), os.getpid()]")
    assert len({row.result.output[1] for row, _ in project.run().results}) <= FIRST_LIMIT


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


def test_the_cap_holds_and_its_money_goes_to_calls_that_finish(project, model_server):
    model_server.script = lambda request: at_length(request, delay=0.1)
    use(project, "python", 200, "[ask(f'{text} {step}') for step in range(4)]")
    report = project.run(max_cost=0.05)
    assert 0.04 < billed(model_server) <= 0.05
    assert report.cases.ok * 4 > 0.75 * len(model_server.answered)


@pytest.mark.parametrize("kind", ["prompt", "python"])
def test_a_wait_in_the_server_s_queue_is_in_no_latency_or_grade(project, model_server, kind):
    free_at = 0.0

    def one_at_a_time(request):
        nonlocal free_at
        free_at = max(free_at, time.monotonic()) + 0.3
        return Say("spam", delay=free_at - time.monotonic())

    model_server.script = one_at_a_time
    use(project, kind, 16)
    project.configure(checks={"quick": {"type": "limits", "seconds": 1.6}})
    for name in ("bought", "replayed"):
        report = project.run(name=name)
        assert (report.cases.ok, report.failures, len(model_server.requests)) == (16, [], 16)
        results = [row.result for row, _ in report.results]
        assert 0 < sum(bool(result.queued) for result in results) < FIRST_LIMIT + 1
        assert all((result.seconds is None) == bool(result.queued) for result in results)
