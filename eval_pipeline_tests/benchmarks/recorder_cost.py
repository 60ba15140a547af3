"""The CPU that the recorder adds to a request, in all processes together.

python -m eval_pipeline_tests.benchmarks.recorder_cost

One script sends the same requests by itself, as a `python` variant and as a `command`. Each is timed with few
and with many, so that starting up cancels out.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from eval_pipeline_tests.benchmarks.timing import model_server
from eval_pipeline_tests.support.projects import COMMAND

FEW, MANY, RUNS = 10, 2010, 3
AGENT = """
import json, sys, anthropic
client = anthropic.Anthropic()
def answer(times):
    for n in range(int(times)):
        said = [{"role": "user", "content": f"{n} " + "word " * 400}]
        client.messages.create(model="claude-haiku-4-5", max_tokens=50, messages=said)
    return "ok"
if __name__ == "__main__":
    print(answer(json.load(sys.stdin)["times"]))
"""
VARIANTS = {
    "python": {"type": "python", "function": "agent.py:answer"},
    "command": {"type": "command", "command": [sys.executable, "agent.py"]},
}


def cpu(way, times, env):
    with tempfile.TemporaryDirectory() as scratch:
        suite = {"cases": {"file": "cases.csv", "input": ["times"]}, "variants": VARIANTS}
        for name, text in {
            "agent.py": AGENT,
            "cases.csv": f"times\n{times}\n",
            "suite.yaml": json.dumps(suite),
        }.items():
            Path(scratch, name).write_text(text, encoding="utf-8")
        command = (
            [sys.executable, "agent.py"]
            if way == "alone"
            else [*COMMAND, "run", ".", "--variant", way, "--concurrency", "1"]
        )
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(
            command,
            cwd=scratch,
            env=os.environ | env | {"EVAL_PIPELINE_HOME": f"{scratch}/.eval-pipeline"},
            input=json.dumps({"times": times}).encode(),
            capture_output=True,
            check=True,
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    found = {way: [] for way in ("alone", *VARIANTS)}
    with model_server() as env:
        for _ in range(RUNS):
            for way, each in found.items():
                each.append(1000 * (cpu(way, MANY, env) - cpu(way, FEW, env)) / (MANY - FEW))
    for way, each in found.items():
        print(
            f"{way:8} {median(each):.2f} ms a request, {median(each) - median(found['alone']):.2f} ms added"
        )


if __name__ == "__main__":
    main()
