"""A system on Python 3.9, the oldest that `python:` may name. `PYTHON39` gives the interpreter."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from eval_pipeline.pipeline.reporting import build_report
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.servers import keep_bytecode, require

pytestmark = pytest.mark.slow

SDKS = ("anthropic==0.125.0", "openai==2.48.0")
"""The newest that install on Python 3.9."""
AGENT = """\
import os, sys
from dataclasses import dataclass

import anthropic, openai
from eval_pipeline import RepeatGuard, meter, trace

@dataclass
class Verdict:
    label: str
    python: str
    worker: int

@trace.tool
def look(word):
    return word.upper()

def asking(text):
    guard = RepeatGuard()
    for _ in range(3):
        guard.refusal("look", {"word": text}) or look(text)
    return [{"role": "user", "content": text}]

def verdict(label):
    trace.step("decide", label)
    return Verdict(label, "%d.%d" % sys.version_info[:2], os.getpid())

def with_anthropic(text):
    client = meter(anthropic.Anthropic())
    reply = client.messages.create(model="claude-haiku-4-5", max_tokens=20, messages=asking(text))
    return verdict(reply.content[0].text)

async def with_openai(text):
    async with openai.AsyncOpenAI() as client:
        stream = await client.chat.completions.create(
            model="gpt-4o-mini", max_tokens=20, messages=asking(text),
            stream=True, stream_options={"include_usage": True},
        )
        return verdict("".join([one.delta.content or "" async for chunk in stream for one in chunk.choices]))
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    given = shutil.which(os.environ.get("PYTHON39") or "python3.9")
    version = given and subprocess.run([given, "--version"], capture_output=True, text=True).stdout
    require(version and version.startswith("Python 3.9."), "Python 3.9, as python3.9 or named in PYTHON39")
    folder, uv = tmp_path_factory.mktemp("oldest"), Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "--quiet", "--python", given, folder], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", folder, *SDKS], check=True)
    return folder / "bin" / "python"


@pytest.mark.parametrize(
    ("function", "usd"), [("with_anthropic", 1000 * 1 + 10 * 5), ("with_openai", 1000 * 0.15 + 10 * 0.6)]
)
def test_it_is_traced_priced_and_replayed(project, model_server, python, monkeypatch, function, usd):
    def script(request):
        label = "spam" if int(request.prompt.split()[1]) % 2 else "ham"
        return Say(label, usage={"input_tokens": 1000, "output_tokens": 10}, delay=0.3)

    keep_bytecode(monkeypatch)
    model_server.script = script
    project.write("agent.py", AGENT)
    project.configure(
        variants={"mine": {"type": "python", "function": f"agent.py:{function}", "python": str(python)}},
        checks={"verdict": {"type": "label", "got": "output.label", "expected": "label"}},
    )

    def run():
        analysis = project.analyse(concurrency=3)
        results = [row.result for row in analysis.view.rows]
        assert [result.error for result in results] == [None] * 10
        assert [graded.outcome for graded in analysis.grades] == ["passed"] * 10
        assert {result.output["python"] for result in results} == {"3.9"}
        for trace in analysis.view.traces([result.id for result in results]).values():
            own = [step.name for step in trace if step.kind in ("tool", "event", "step")]
            assert own == ["look", "look", "repeat_guard", "decide"]
        assert len(model_server.requests) == 10
        return results, build_report(analysis)

    results, first = run()
    assert first.cost.paid_usd == pytest.approx(10 * usd / 1e6)
    assert len({result.output["worker"] for result in results}) > 1

    project.edit("agent.py", "word.upper()", "word.title()")
    results, again = run()
    assert (again.run.name, again.cost.paid_usd, again.cost.usd) == (
        "mine-2",
        0,
        pytest.approx(first.cost.usd),
    )
    assert [result.replayed for result in results] == [1] * 10
