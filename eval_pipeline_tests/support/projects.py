"""A suite in a scratch folder, and the ways a user drives it."""

import csv
import json
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

from eval_pipeline.cli import main
from eval_pipeline.labels.load import load_suite
from eval_pipeline.pipeline.buying import buy_proposals, buy_verdicts
from eval_pipeline.pipeline.calling import call_variant
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.reporting import build_report
from eval_pipeline.pipeline.spending import Listener, SpendingLimits
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.store.database import open_store

COMMAND = [sys.executable, "-m", "eval_pipeline"]

AGENT = """\
import asyncio, os, time
from pathlib import Path

def log(text):
    with open("calls.log", "a", encoding="utf-8") as file:
        file.write(text + "\\n")

def answer(text):
    log(text)
"""
WAITS_AFTER_FOUR = """
while int(text.split()[1]) > 4 and not Path("go").exists():
    time.sleep(0.02)
return "spam"
"""


class Heard(Listener):
    def __init__(self):
        self.lines = []

    def say(self, line):
        self.lines.append(line)


@dataclass
class Project:
    folder: Path

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def edit(self, name, old, new):
        text = (self.folder / name).read_text(encoding="utf-8")
        assert old in text
        (self.folder / name).write_text(text.replace(old, new), encoding="utf-8")

    def configure(self, **sections):
        """Replaces top-level sections of suite.yaml, which is written as JSON."""
        path = self.folder / "suite.yaml"
        earlier = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
        self.write("suite.yaml", json.dumps(earlier | sections, indent=1))

    def labels(self, rows, header=("id", "text", "label"), name="labels.csv"):
        with (self.folder / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows([header, *rows])

    def cases(self, n):
        """Ids 1 to n, with the texts "message 1" and so on. The odd ones are spam."""
        self.labels([(i, f"message {i}", "spam" if i % 2 else "ham") for i in range(1, n + 1)])

    def agent(self, body):
        """The body of `answer(text)`, whose calls are logged."""
        self.write("agent.py", AGENT + textwrap.indent(textwrap.dedent(body), "    ") + "\n")

    @property
    def calls(self):
        log = self.folder / "calls.log"
        return log.read_text(encoding="utf-8").splitlines() if log.exists() else []

    def analyse(self, variant=None, **options):
        """The steps that the assets call, without Dagster's start-up. What was said is in `self.said`."""
        suite, store, heard = load_suite(self.folder), open_store(), Heard()
        self.said = heard.lines
        scope = call_variant(store, suite, variant, RunOptions(**options), heard)
        limits = SpendingLimits.of(suite, scope.max_cost, scope.concurrency, heard)
        return buy_proposals(buy_verdicts(RunView.on(store, suite, scope), limits), limits)

    def run(self, variant=None, **options):
        return build_report(self.analyse(variant, **options))

    def cli(self, verb, *arguments):
        """The real command line, in this process. The result has `exit_code`, `stdout` and `stderr`."""
        return CliRunner().invoke(
            main, [verb, str(self.folder), *map(str, arguments)], catch_exceptions=False
        )

    def json(self, verb, *arguments, exit_code=0):
        result = self.cli(verb, *arguments, "--json")
        assert result.exit_code == exit_code, result.output
        return json.loads(result.stdout)

    def decide(self, mode, *cases):
        for case in cases:
            assert self.cli("annotate", case, "--mode", mode).exit_code == 0

    def start(self, verb, *arguments):
        """The real command line, in a process of its own."""
        command = [*COMMAND, verb, str(self.folder), *map(str, arguments)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value
