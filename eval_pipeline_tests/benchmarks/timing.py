"""Times whole commands, and sets up what they run against."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass

from eval_pipeline_tests.support.model_server import KEY
from eval_pipeline_tests.support.projects import COMMAND, Project

SDK_AGENT = """
import anthropic

client = anthropic.Anthropic()


def answer(text):
    messages = [{"role": "user", "content": text}]
    reply = client.messages.create(model="claude-haiku-4-5", max_tokens=50, messages=messages).content[0].text
    return reply
"""
FRAMEWORK_AGENT = """
from pydantic_ai import Agent

agent = Agent("anthropic:claude-haiku-4-5", model_settings={"max_tokens": 50})


def answer(text):
    reply = agent.run_sync(text).output
    return reply
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu: float
    """Of the process and its children."""
    megabytes: float
    """The peak of its largest process."""
    output: str


def timed(command, folder, env=None):
    folder.mkdir(parents=True, exist_ok=True)
    own = {
        name: value for name, value in os.environ.items() if not name.startswith(("EVAL_PIPELINE", "DAGSTER"))
    }
    with (folder / "stderr.log").open("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=own | (env or {}), stdout=subprocess.PIPE, stderr=errors, text=True
        )
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 3):
            errors.seek(0)
            raise SystemExit(f"{command} failed:\n{errors.read()[-3000:]}")
    unit = 1e6 if sys.platform == "darwin" else 1e3
    return Timing(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit, output)


@contextmanager
def model_server(*flags):
    """A loopback model server in a process of its own. Yields the environment that points at it."""
    command = [sys.executable, "-m", "eval_pipeline_tests.support.model_server", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield {"ANTHROPIC_BASE_URL": server.stdout.readline().strip(), "ANTHROPIC_API_KEY": KEY}
        finally:
            server.terminate()


def write_suite(folder, cases, concurrency, agent=None, python=None):
    """One model call a case, of which a tenth fail their check. An `agent` is the code that makes it."""
    project = Project(folder)
    variant = {"type": "anthropic", "model": "claude-haiku-4-5", "prompt": "{{ text }}", "max_tokens": 50}
    if agent:
        project.write("agent.py", agent)
        variant = {"type": "python", "function": "agent.py:answer", "python": str(python)}
    project.configure(
        cases={"file": "labels.csv", "input": ["text"]},
        variants={"haiku": variant},
        checks={"said": {"type": "label", "expected": "label"}},
        modes={"too agreeable": {"harm": 1, "about": "It said ok where the label is no."}},
        run={"concurrency": concurrency, "max_cost": 1000} if concurrency else {},
    )
    project.labels([(n, f"message {n}", "ok" if n % 10 else "no") for n in range(cases)])
    return project


def run_ours(project, env, command=COMMAND, verb=("run",)):
    """A whole command, and its JSON. The store exists, as on any day but the first."""
    home = {"EVAL_PIPELINE_HOME": str(project.folder.parent / "home")}
    timing = timed([*command, *verb, project.folder, "--json"], project.folder, env | home)
    return timing, json.loads(timing.output)
