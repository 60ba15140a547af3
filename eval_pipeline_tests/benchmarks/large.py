"""Memory and CPU on large inputs: `python -m eval_pipeline_tests.benchmarks.large [traces] [python]`.

`traces` imports, runs, checks, compares and reviews 10,000 agent transcripts of 20 kB for each of two
variants. `python` sets `evaluate` on a `Suite` beside `run` on the same function. It exits 1 on a miss.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from eval_pipeline_tests.benchmarks.timing import timed
from eval_pipeline_tests.support.projects import COMMAND, Project
from eval_pipeline_tests.support.reviewing import Site

TRANSCRIPTS, PYTHON_CASES = 10_000, 1_000
MOST_MEGABYTES, MOST_PAGE_CPU, MOST_RATIO = 550, 4, 1.3
TOOLS = ("get_user", "get_order", "search_products", "list_refunds", "update_address", "cancel_order")

FUNCTION = """\
def answer(text):
    return "spam" if text.endswith(("1", "3", "5", "7")) else "ham"
"""
EVALUATE = f"""\
import time
import pandas as pd
import eval_pipeline

{FUNCTION}
suite = eval_pipeline.Suite(
    name="in_python",
    cases=pd.read_csv("labels.csv"),
    input=["text"],
    variants={{"mine": answer}},
    checks={{"verdict": {{"type": "label", "expected": "label"}}}},
)
print(eval_pipeline.evaluate(suite).cases.ok, time.process_time())
"""


def transcripts(seed):
    """Yields support chats of 20 kB, with 10 tool calls each. A fifth fail, and some texts are not ASCII."""
    rng = random.Random(seed)
    words = ["".join(rng.choices("abcdefghijklmnop", k=rng.randint(2, 8))) for _ in range(3000)]

    def text(length):
        return " ".join(rng.choices(words, k=length))

    for number in range(TRANSCRIPTS):
        messages = [
            {"role": "system", "content": text(500)},
            {"role": "user", "content": f"Where is order {number}? It hasn’t come."},
        ]
        for turn in range(10):
            function = {"name": rng.choice(TOOLS), "arguments": json.dumps({"order": number, "why": text(5)})}
            found = json.dumps({"items": [{"sku": rng.randrange(10**6), "note": text(40)} for _ in range(4)]})
            call = {"id": f"call_{turn}", "type": "function", "function": function}
            messages += [
                {"role": "assistant", "content": text(40), "tool_calls": [call]},
                {
                    "role": "tool",
                    "tool_call_id": call["id"],
                    "content": "Error: timed out" if rng.random() < 0.01 else found,
                },
            ]
        messages.append({"role": "assistant", "content": f"{text(40)} 🙂"})
        reward = float(rng.random() > 0.2)
        yield json.dumps({"id": number, "reward": reward, "messages": messages}, ensure_ascii=False)


def write_log(path, seed):
    """Writes JSON Lines, or for a `.json` file one array on one line."""
    opening, between, closing = ("[", ", ", "]") if path.suffix == ".json" else ("", "\n", "\n")
    with path.open("w", encoding="utf-8") as file:
        for number, transcript in enumerate(transcripts(seed)):
            file.write((between if number else opening) + transcript)
        file.write(closing)
    return path


def first_page(suite, env):
    """Returns the CPU seconds and the peak MB of the review app, from its start to its first page."""
    command = [*COMMAND, "review", suite, "--port", "0"]
    with subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE, text=True) as server:
        try:
            page = Site(int(re.search(r":(\d+)/", server.stdout.readline())[1])).get("/")
        finally:
            server.kill()
        usage = os.wait4(server.pid, 0)[2]
    assert page.status == 200, page.body
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def judged(what, figure, most, unit, beside=""):
    """Prints the figure with its target, and returns whether that is met."""
    verdict = "met" if figure <= most else "MISSED"
    print(
        f"  {what:30} {round(figure, 2):,g}{unit}{beside} (target: at most {most:g}{unit}) {verdict}",
        flush=True,
    )
    return figure <= most


def large_traces(scratch):
    """Prints the peak memory of each command, and returns whether every target is met."""
    env, suite, other = {"EVAL_PIPELINE_HOME": str(scratch / "home")}, scratch / "traces", scratch / "other"
    scratch.mkdir(parents=True, exist_ok=True)
    lines, array = write_log(scratch / "log.jsonl", 0), write_log(scratch / "log.json", 1)
    print(f"{TRANSCRIPTS:,} recorded cases, from logs of {lines.stat().st_size / 1e6:.0f} MB")
    met = []

    def measure(what, *arguments):
        timing = timed([*COMMAND, *arguments], scratch, env)
        met.append(
            judged(what, round(timing.megabytes), MOST_MEGABYTES, " MB", f", {timing.cpu:.1f} s of CPU")
        )
        return timing.output

    measure("import, JSON Lines", "import", lines, suite)
    measure("import, one JSON array", "import", array, other)
    shutil.move(other / "results/recorded.jsonl", suite / "results/second.jsonl")
    second = "variants:\n  second: {type: recorded, file: results/second.jsonl}\n"
    Project(suite).edit("suite.yaml", "variants:\n", second)
    measure("check", "check", suite)
    for variant in ("recorded", "second"):
        report = json.loads(measure(f"run --variant {variant}", "run", suite, "--variant", variant, "--json"))
        assert report["cases"]["ok"] == TRANSCRIPTS
    measure("compare", "compare", suite, "recorded", "second")
    cpu, megabytes = first_page(suite, env)
    met.append(judged("the app's first page", round(megabytes), MOST_MEGABYTES, " MB"))
    met.append(judged("the app's first page, CPU", cpu, MOST_PAGE_CPU, " s"))
    return all(met)


def python_suite(scratch, runs=3):
    """Prints the CPU of `evaluate` over that of `run`, and returns whether the target is met."""
    project = Project(scratch / "in_a_folder")
    project.write("agent.py", FUNCTION)
    project.write("in_python.py", EVALUATE)
    project.cases(PYTHON_CASES)
    project.configure(
        cases={"file": "labels.csv", "input": ["text"]},
        variants={"mine": {"type": "python", "function": "agent.py:answer"}},
        checks={"verdict": {"type": "label", "expected": "label"}},
    )
    print(f"{PYTHON_CASES:,} cases of one function, each time in a new store")
    run, evaluate = [], []
    for number in range(runs):
        homes = [{"EVAL_PIPELINE_HOME": str(scratch / f"home_{number}_{side}")} for side in "ab"]
        run.append(timed([*COMMAND, "run", ".", "--json"], project.folder, homes[0]))
        evaluate.append(timed([sys.executable, "in_python.py"], project.folder, homes[1]))
        assert (
            json.loads(run[-1].output)["cases"]["ok"] == int(evaluate[-1].output.split()[0]) == PYTHON_CASES
        )
    ours, base = (median(timing.cpu for timing in side) for side in (evaluate, run))
    returned = median(float(timing.output.split()[1]) for timing in evaluate)
    print(f"  until evaluate returns         {returned / base:.2f}×, and the rest is Python's exit")
    return judged("evaluate over run, CPU", ours / base, MOST_RATIO, "×", f", {ours:.2f} s over {base:.2f} s")


PARTS = {"traces": large_traces, "python": python_suite}


def measure_large(scratch, parts=tuple(PARTS)):
    """Prints each figure with its target, and returns whether all are met. It writes 1.5 GB to `scratch`."""
    met = [PARTS[name](scratch / name) for name in parts]
    return all(met)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="traces|python")
    with tempfile.TemporaryDirectory() as scratch:
        raise SystemExit(not measure_large(Path(scratch), parser.parse_args().parts))


if __name__ == "__main__":
    main()
