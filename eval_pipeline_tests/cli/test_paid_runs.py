"""Money and faults, through the real command line and the real SDKs."""

import random
import re
import sys
from collections import Counter
from pathlib import Path

import pytest

from eval_pipeline.store.database import open_store
from eval_pipeline.store.home import home
from eval_pipeline.store.results import attempts
from eval_pipeline.store.runs import list_runs
from eval_pipeline_tests.support.model_server import KEY, Say
from eval_pipeline_tests.support.paid_projects import (
    MODEL,
    at_length,
    billed,
    start_warm,
    times_answered,
    use_claude,
)
from eval_pipeline_tests.support.projects import Project, wait_until

METERED = """
import anthropic
from eval_pipeline import meter
client = meter(anthropic.Anthropic())

def answer(text, model="claude-haiku-4-5"):
    messages = [{"role": "user", "content": text}]
    try:
        reply = client.messages.create(model=model, max_tokens=200, messages=messages)
    except Exception:
        return "sorry"
    return reply.content[0].text
"""


def stored_prompts(project):
    with open_store().reading() as connection:
        runs = list_runs(connection, project.folder.name)
        tried = attempts(connection, runs[0].id) if runs else {}
    return {f"message {slot.case_id}" for slot, attempt in tried.items() if attempt.ok}


def kill(process):
    process.kill()
    process.communicate()


def test_the_cost_comes_from_real_usage_with_cache_writes(project, model_server):
    usage = {"input_tokens": 3, "cache_creation_input_tokens": 12_304, "output_tokens": 550}
    model_server.script = lambda request: Say("spam", usage=usage)
    use_claude(project, 1, model="claude-sonnet-4-5", max_tokens=600, cache=True)
    cost = project.json("run")["cost"]
    assert (cost["usd"], cost["input_tokens"], cost["output_tokens"]) == (0.054399, 12_307, 550)


def test_an_unknown_price_is_shown_as_unknown(project, model_server):
    use_claude(project, 2, model="house-model")
    project.run()
    assert project.json("report")["cost"]["usd"] is None
    assert re.search(r"cost unknown \(.*up to \$0\.\d+ more for calls", project.cli("report").stdout)


def test_a_check_can_name_a_turn(project, model_server):
    model_server.script = lambda request: f"{request.prompt} #{len(request.body['messages'])}"
    use_claude(project, 1, turns="text")
    project.labels([(1, '["hi", "bye"]', "hi #1")])
    first = {"type": "label", "expected": "label", "turn": 1}
    project.configure(checks={"first": first, "last": {"type": "expect", "that": "output = 'bye #3'"}})
    assert project.run().metrics["pass_rate"].value == 1


def test_a_tool_loop_that_meets_the_cap_goes_on_where_it_stopped(project, model_server):
    def script(request):
        return at_length(request, tools=[("look", {"word": "a"})] * (len(request.tool_results) < 3))

    model_server.script = script
    use_claude(project, 1, tools=["tools.py:look"])
    assert (project.run(max_cost=0.006).exit_code(), len(model_server.requests)) == (3, 2)
    [row] = project.analyse(max_cost=1).view.rows
    assert (row.result.steps, len(model_server.requests)) == (3, 4)
    assert row.result.cost == pytest.approx(billed(model_server))
    project.run(redo=True)
    assert len(model_server.requests) == 8


def test_a_stub_needs_its_flag_and_enters_no_gate(project):
    project.configure(variants={"dummy": {"type": "stub", "output": "spam"}}, gates=["pass_rate >= 0"])
    assert "--allow-stub" in project.cli("run").stderr
    assert project.cli("run", "--allow-stub", "--gate").exit_code == 2
    project.run(allow_stub=True)
    report = project.json("report")
    assert report["stub"] is True and report["gates"][0]["status"] != "pass"
    assert "stub" in project.cli("runs").stdout and "stub" in project.cli("report").stdout


@pytest.mark.parametrize("kind", ["anthropic", "openai", "http", "command", "python"])
def test_model_reaches_every_kind_as_a_run_of_its_own(project, model_server, kind):
    model_server.script = lambda request: request.body["model"]
    project.cases(1)
    project.write("agent.py", "def answer(text, model='small'):\n    return model")
    keys = {
        "http": {"model": "small", "url": f"{model_server.url}/ask"},
        "command": {"model": "small", "command": [sys.executable, "-S", "-c", "print('{{ model }}')"]},
        "python": {"function": "agent.py:answer"},
    }
    project.configure(variants={"mine": {"type": kind, **keys.get(kind, {"model": "small"})}})
    usual, other = project.analyse().view, project.analyse(model="big").view
    assert (usual.rows[0].result.output, other.rows[0].result.output) == ("small", "big")
    assert usual.run.id != other.run.id


@pytest.mark.parametrize(
    "variant",
    [
        {"type": "python", "function": "agent.py:answer"},
        {"type": "recorded", "file": "labels.csv", "output": "label"},
        {"type": "command", "command": [sys.executable]},
        {"type": "stub"},
    ],
    ids=lambda variant: variant["type"],
)
def test_model_is_refused_where_it_would_change_nothing(project, variant):
    project.configure(variants={"mine": variant})
    refused = project.cli("run", "--model", "big", "--allow-stub")
    assert refused.exit_code == 2 and "--model cannot reach" in refused.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "first_calls"), [((), 32), (("--concurrency", 4), 4)])
def test_a_wrong_key_stops_the_run_at_once(project, model_server, flags, first_calls):
    model_server.script = lambda request: Say("invalid x-api-key", status=401)
    use_claude(project, 100)
    done = project.cli("run", *flags)
    assert done.exit_code == 3 and "Set ANTHROPIC_API_KEY" in " ".join(done.output.split())
    assert len(model_server.requests) <= first_calls


@pytest.mark.slow
def test_with_a_fifth_refused_all_500_finish_and_none_is_answered_twice(project, model_server):
    chance = random.Random(0)
    model_server.script = lambda request: Say(status=429) if chance.random() < 0.2 else "spam"
    use_claude(project, 500)
    report = project.json("run", "--concurrency", 32)
    assert (report["cases"]["ok"], report["metrics"]["error_rate"]["value"]) == (500, 0)
    assert Counter(times_answered(model_server).values()) == {1: 500} and len(model_server.requests) > 580
    assert report["cost"]["usd"] == pytest.approx(billed(model_server))


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.skipif(sys.platform == "win32", reason="forks")
def test_over_20_kills_no_stored_result_is_lost_or_bought_again(project, model_server):
    chance, stored = random.Random(0), set()
    model_server.script = lambda request: Say("spam", delay=chance.uniform(0.02, 0.1))
    use_claude(project, 700)
    for _ in range(20):
        before = len(model_server.requests)
        process, enough = start_warm(project, "--concurrency", "4"), before + chance.randint(1, 20)
        wait_until(lambda enough=enough: len(model_server.requests) >= enough)
        process.kill()
        process.join()
        assert process.exitcode == -9
        assert stored.isdisjoint(request.prompt for request in model_server.requests[before:])
        assert stored <= (stored := stored_prompts(project))
    report = project.json("run", "--concurrency", 32)
    assert report["cases"]["ok"] == 700 and report["cases"]["reused"] == len(stored) > 50
    assert len(model_server.requests) <= 700 + 20 * 4
    assert (
        report["cost"]["usd"]
        <= billed(model_server)
        <= report["cost"]["usd"] + report["cost"]["unconfirmed_usd"]
    )


@pytest.mark.slow
def test_two_processes_under_one_cap_spend_no_more_than_it(project, model_server):
    model_server.script = lambda request: at_length(request, delay=0.5)
    use_claude(project, 400)
    project.configure(run={"max_cost": 0.1, "concurrency": 6, "partitions": 2})
    processes = [project.start("run"), project.start("run")]
    for process in processes:
        process.communicate()
    assert [process.returncode for process in processes] == [3, 3]
    assert 0.095 < billed(model_server) <= 0.1
    model_server.script = at_length
    assert project.json("run", "--max-cost", 1)["cases"]["ok"] == len(model_server.requests) == 400


@pytest.mark.slow
@pytest.mark.parametrize("receipt_delay", [0, 600], ids=["while waiting", "before the id is known"])
def test_a_killed_batch_run_collects_and_does_not_submit_again(project, model_server, receipt_delay):
    model_server.hold_batches, model_server.on_batch = True, lambda batch: Say(delay=receipt_delay)
    use_claude(project, 20)
    process = project.start("run", "--batch")
    wait_until(lambda: model_server.batches)
    kill(process)
    model_server.hold_batches = False
    report = project.json("run", "--batch")
    assert (report["cases"]["ok"], len(model_server.batches)) == (20, 1)
    assert (report["cost"]["usd"], report["cost"]["unconfirmed_usd"]) == (
        pytest.approx(billed(model_server)),
        0,
    )


@pytest.mark.slow
def test_a_metered_agent_is_held_to_the_cap_even_if_it_swallows_the_refusal(project, model_server):
    model_server.script = at_length
    project.write("agent.py", METERED)
    project.configure(run={"concurrency": 2})
    stopped = project.json("run", "--max-cost", 0.006, exit_code=3)
    assert 0 < stopped["cases"]["ok"] == len(model_server.requests) and billed(model_server) <= 0.006
    analysis = project.analyse()
    assert {row.result.output for row in analysis.view.rows} == {"spam"}
    assert project.json("report")["cost"]["usd"] == pytest.approx(billed(model_server))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_a_full_disk_stops_the_run_cleanly_and_it_goes_on_later(project, model_server):
    import resource

    model_server.script = lambda request: Say("spam " * 2000, delay=0.02)
    use_claude(project, 400)
    process = project.start("run", "--concurrency", 4)
    wait_until(lambda: len(model_server.requests) > 10)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, 1))
    _, said = process.communicate()
    assert process.returncode == 3 and "Free some disk space" in said and "Traceback" not in said, said
    assert 0 < len(stored_prompts(project)) <= len(model_server.requests) < 400
    assert project.json("run", "--concurrency", 32)["cases"]["ok"] == 400
    assert len(model_server.requests) <= 404


@pytest.mark.slow
def test_keys_reach_no_stored_file_and_no_output(project, model_server, tmp_path):
    token, password = "tok-41f9c2d7e8b3", "pw-77Gh3kq0Zx"

    def echo(request):
        leaked = f"{request.headers} {request.path}"
        return Say(leaked, status=400 if request.number % 2 else 200)

    model_server.script = echo
    project.cases(2)
    variants = {
        "claude": {"type": "anthropic", "model": MODEL},
        "service": {
            "type": "http",
            "url": f"{model_server.url}/ask?api_key={password}",
            "headers": {"X-Api-Key": token},
        },
    }
    project.configure(variants=variants)
    shown = ""
    for name in variants:
        shown += "".join(project.start("run", "--variant", name).communicate())
        shown += project.cli("failures", name, "--json").output + project.cli("report", name, "--json").output
    assert len(model_server.requests) == 4 and "[redacted]" in shown
    kept = b"".join(path.read_bytes() for path in home().rglob("*") if path.is_file())
    for secret in (KEY, token, password):
        assert secret not in shown and secret.encode() not in kept


def test_the_scam_checkers_claude_variant_uses_its_tools(model_server):
    def script(request):
        if not request.tool_results:
            tools = request.body["tools"]
            return Say(
                tools=[(t["name"], dict.fromkeys(t["input_schema"]["required"], "parcel")) for t in tools]
            )
        return {"verdict": "scam", "matched_pattern": "other", "red_flags": [], "advice": "Delete it."}

    model_server.script = script
    example = Project(Path(__file__).parents[2] / "data" / "scam_checker")
    view = example.analyse("claude", limit=1).view
    [result] = [row.result for row in view.rows]
    assert (result.tools, result.output["verdict"]) == (["lookup_scam_pattern", "extract_links"], "scam")
    assert not any(step.error for step in view.traces([result.id])[result.id])
