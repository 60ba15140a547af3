"""How each contender is installed and started."""

import shutil
import subprocess
import sys
from pathlib import Path

from eval_pipeline_tests.benchmarks.timing import FRAMEWORK_AGENT, SDK_AGENT, run_ours, timed, write_suite

OURS, BARE, AIOHTTP = "eval-pipeline", "bare loop", "bare loop, aiohttp"
ON_THE_SDK, ON_A_FRAMEWORK = "agent on the SDK", "agent on pydantic-ai"
AGENTS = {ON_THE_SDK: SDK_AGENT, ON_A_FRAMEWORK: FRAMEWORK_AGENT}
"""eval-pipeline, calling the user's own code in place of a prompt."""
PYDANTIC, INSPECT, PROMPTFOO = PEERS = ("pydantic-evals", "inspect-ai", "promptfoo")
_ROOT = Path(__file__).parents[2]
_IN_PYTHON = {
    PYDANTIC: ("with_pydantic_evals.py", ["pydantic-evals", "pydantic-ai-slim[anthropic]"]),
    INSPECT: ("with_inspect.py", ["inspect-ai", "anthropic"]),
}
_SCRIPTS = Path(__file__).parent / "contenders"


def run(contender, folder, cases, concurrency, env):
    """Its timing, and how many cases it finished. With a concurrency of 0 it uses its default."""
    if contender == OURS or contender in AGENTS:
        timing, report = run_ours(_suite(contender, folder, cases, concurrency), env, _our_command())
        return timing, report["cases"]["ok"]
    size = [str(cases), str(concurrency)]
    if contender in (BARE, AIOHTTP):
        command = [
            sys.executable,
            _SCRIPTS / "bare_loop.py",
            *size,
            "default" if contender == BARE else "aiohttp",
        ]
    elif contender == PROMPTFOO:
        program = _installed(contender) / "node_modules" / ".bin" / "promptfoo"
        command = [sys.executable, _SCRIPTS / "with_promptfoo.py", *size, program]
    else:
        command = [_installed(contender) / "bin" / "python", _SCRIPTS / _IN_PYTHON[contender][0], *size]
    timing = timed(command, folder, env)
    return timing, int(timing.output.split()[-1])


def verify_a_fix_in_code(agent, folder, cases, env):
    """Runs an agent, edits it, and times `verify`. Returns that, and what it paid."""
    project = _suite(agent, folder, cases, 0)
    run_ours(project, env, _our_command())
    project.edit("agent.py", "return reply", "return reply.strip()")
    timing, verified = run_ours(project, env, _our_command(), ("verify", "--expect", "no-worse"))
    assert (verified["verdict"], verified["report"]["cases"]["ok"]) == ("no worse", cases)
    return timing, verified["cost"]["paid_usd"]


def available():
    """All of them, but for promptfoo where Node.js is absent or too old."""
    node = shutil.which("node") and subprocess.check_output(["node", "--version"], text=True)
    if node and tuple(map(int, node.strip("v\n").split(".")[:2])) >= (22, 22):
        return (OURS, BARE, AIOHTTP, *PEERS)
    print("promptfoo is left out, since it needs Node.js 22.22 or later.")
    return (OURS, BARE, AIOHTTP, *_IN_PYTHON)


def _suite(contender, folder, cases, concurrency):
    return write_suite(
        folder, cases, concurrency, AGENTS.get(contender), _installed(PYDANTIC) / "bin" / "python"
    )


def _our_command():
    return [_installed(OURS) / "bin" / "eval-pipeline"]


def _installed(peer):
    """The contender's own environment, with only what a user installs. It is made on first use."""
    folder = Path(sys.prefix) / "peers" / peer
    if not (folder / "ready").exists():
        if peer == PROMPTFOO:
            subprocess.run(
                ["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", peer], check=True
            )
        else:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            wanted = ["-c", _ROOT / "constraints.txt", "-e", _ROOT] if peer == OURS else _IN_PYTHON[peer][1]
            subprocess.run([folder / "bin" / "pip", "install", "--quiet", *wanted], check=True)
        (folder / "ready").touch()
    return folder
