"""A server that fails at random keeps its own bill. The cap and the reported cost are checked against it."""

import random
import signal
import sys

import pytest

from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.paid_projects import MODEL, VERDICT, use_claude
from eval_pipeline_tests.support.projects import wait_until

OUTPUT_TOKENS, USD = 200, 0.00101
TOKENS = {"input_tokens": 10, "output_tokens": OUTPUT_TOKENS}
FREE = [{"status": 429}, {"status": 503}, {"status": 400}]
BILLED = [
    {"status": 502, "body": "<html>Bad gateway</html>"},
    {"status": 504},
    {"status": 500, "body": "<html>The proxy failed</html>"},
    {"drop": True},
    {"body": "<html>Please sign in</html>"},
    {"delay": 30},
]
METERED = f"""
import anthropic
from eval_pipeline import meter
client = meter(anthropic.Anthropic(max_retries=0, timeout=0.5))
def answer(text):
    said = [{{"role": "user", "content": text}}]
    return client.messages.create(model="{MODEL}", max_tokens=200, messages=said).content[0].text
"""
PROMPTED = {"prompt": "{{ text }}", "max_tokens": OUTPUT_TOKENS, "model": MODEL, "timeout": 0.5}


class Biller:
    def __init__(self, seed):
        self.random, self.usd, self.faults = random.Random(seed), 0.0, BILLED + FREE

    def __call__(self, request):
        fault = self.random.choice(self.faults) if self.faults and self.random.random() < 0.4 else {}
        self.usd += 0 if fault in FREE else USD
        if request.api == "http":
            return Say(value={"output": "spam", "usage": {"model": MODEL, **TOKENS}}, **fault)
        verdict = {"reason": "Read.", "verdict": "pass"} if request.schema else None
        return Say("spam", value=verdict, usage=TOKENS, **fault)


def configure(project, server, kind):
    project.cases(30)
    project.write("metered.py", METERED)
    project.agent("return text")
    variant = {
        "anthropic": {"type": "anthropic", **PROMPTED},
        "openai": {"type": "openai", **PROMPTED},
        "metered": {"type": "python", "function": "metered.py:answer"},
        "http": {"type": "http", "url": f"{server.url}/ask", "max_cost_per_call": USD, "timeout": 0.5},
        "judge": {"type": "python", "function": "agent.py:answer", "free": True},
    }[kind]
    judge = {"type": "judge", "model": MODEL, "rubric": "It is polite.", "max_tokens": OUTPUT_TOKENS}
    project.configure(
        variants={"mine": variant},
        checks={"verdict": judge if kind == "judge" else VERDICT},
        run={"concurrency": 2 if kind == "metered" else 6},
    )


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
@pytest.mark.parametrize("kind", ["anthropic", "openai", "metered", "http", "judge"])
def test_the_bill_is_under_the_cap_and_within_the_reported_cost(project, model_server, kind, seed):
    model_server.script = biller = Biller(seed)
    configure(project, model_server, kind)
    if kind == "judge":
        biller.faults.remove({"delay": 30})
    for cap in (0.012, 0.02, 1):
        biller.faults = biller.faults if cap < 1 else []
        report = project.run(max_cost=cap)
        spent = report.cost.total
        assert spent.usd - 1e-9 <= biller.usd <= spent.usd + spent.unconfirmed_usd + 1e-9 <= cap + 2e-9
        assert (report.exit_code() == 0) == (cap == 1)
    assert biller.usd > spent.usd == pytest.approx(30 * USD)


@pytest.mark.parametrize("ending", ["time.sleep(30)", "os._exit(1)", "raise ValueError"])
def test_reported_usage_counts_whatever_becomes_of_the_call(project, ending):
    project.agent(f"from eval_pipeline import trace\ntrace.usage('m', usd=0.5)\n{ending}")
    project.configure(variants={"mine": {"type": "python", "function": "agent.py:answer", "timeout": 0.5}})
    report = project.run(max_cost=1, concurrency=1)
    assert (len(project.calls), report.cost.total.usd) == (2, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "reply",
    [Say(tools=[("look", {"word": "x"})], delay=1), Say(status=502, delay=1)],
    ids=["tools", "retries"],
)
def test_nothing_is_sent_after_a_stop(project, model_server, reply):
    model_server.script = lambda request: reply
    use_claude(project, 20, tools=["tools.py:look"], max_steps=50)
    with project.start("run", "--concurrency", 4) as process:
        wait_until(lambda: len(model_server.requests) >= 4)
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=60)
    assert (process.returncode, len(model_server.requests)) == (130, 4)


@pytest.mark.parametrize("kind", ["http", "command"])
def test_usage_that_comes_with_a_failure_counts(project, model_server, kind):
    reply = {"error": "broke", "usage": {"usd": 0.5}}
    model_server.script = lambda request: Say(status=500, body=reply)
    project.write("fail.py", f"import json\nprint(json.dumps({reply}))\nexit(1)")
    how = {"url": model_server.url} if kind == "http" else {"command": [sys.executable, "fail.py"]}
    project.configure(variants={"mine": {"type": kind, "max_cost_per_call": 0.5, **how}})
    report = project.run(max_cost=1, concurrency=1)
    assert (report.cost.total.usd, len(model_server.requests) <= 2) == (1, True)
