"""`make bench`: eval-pipeline beside bare SDK loops and other tools, on one loopback server.

Name some of defaults, replay, small, start, large, cpu, refusals, size and traces to run only those. `--runs`
sets how often each command is run. The contenders take turns, and each figure is a median, with the least and
the greatest.
"""

import argparse
import compileall
import itertools
import os
import sys
import tempfile
from functools import cache, partial
from pathlib import Path
from statistics import median

import eval_pipeline
from eval_pipeline_tests.benchmarks import commands
from eval_pipeline_tests.benchmarks.commands import (
    AGENTS,
    AIOHTTP,
    BARE,
    INSPECT,
    ON_A_FRAMEWORK,
    OURS,
    PEERS,
    PYDANTIC,
)
from eval_pipeline_tests.benchmarks.large import measure_large
from eval_pipeline_tests.benchmarks.timing import model_server, timed
from eval_pipeline_tests.support.projects import COMMAND

CONCURRENCY = 64
SLOW = ("--delay", "0.2")


class Bench:
    def __init__(self, scratch, runs):
        self.scratch, self.runs, self.everyone = scratch, runs, commands.available()
        self._folders = (scratch / f"suite_{n}" for n in itertools.count())
        self.measure = cache(self._measure)

    def folder(self):
        return next(self._folders)

    def warm_up(self):
        """Installs each, and lets it make its database and fill the disk's cache."""
        with model_server() as env:
            for name in self.everyone:
                commands.run(name, self.folder(), 1, 1, env)

    def _measure(self, names, cases, flags=SLOW, concurrency=CONCURRENCY):
        """By contender, the timing of each run."""
        how = f"at concurrency {concurrency}" if concurrency else "with no flags"
        print(f"{cases:,} calls {how}, to a server with {' '.join(flags) or 'no delay'}")
        found = {name: [] for name in names}
        for _, name in itertools.product(range(self.runs), names):
            with model_server(*flags) as env:
                found[name].append(commands.run(name, self.folder(), cases, concurrency, env))
        timings = {name: [timing for timing, _ in runs] for name, runs in found.items()}
        for name, own in timings.items():
            seconds, memory = spread([t.seconds for t in own], 2), spread([t.megabytes for t in own], 0)
            print(f"  {name:20} {seconds} s, {memory} MB, {spread([n for _, n in found[name]], 0)} finished")
        return timings


def spread(values, digits):
    return f"{median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def ratio(what, ours, theirs, most=None, of="seconds"):
    found = median(getattr(t, of) for t in ours) / median(getattr(t, of) for t in theirs)
    target = f" (target: at most {most:g}×) {'met' if found <= most else 'MISSED'}" if most else ""
    print(f"  => {of} against {what}: {found:.2f}×{target}")


def against_each(timings, targets, of="seconds"):
    for name in (name for name in timings if name not in (OURS, *AGENTS)):
        ratio(name, timings[OURS], timings[name], targets.get(name), of)


def defaults(bench):
    names = (OURS, ON_A_FRAMEWORK, *(name for name in bench.everyone if name in PEERS))
    free = bench.measure(names, 200, ("--delay", "2"), 0)
    against_each(free, {INSPECT: 0.6})
    ratio(f"{INSPECT}, for the agent", free[ON_A_FRAMEWORK], free[INSPECT], 1)
    against_each(bench.measure(names, 200, ("--delay", "2", "--at-once", "32"), 0), {INSPECT: 0.9})


def replay(bench):
    theirs = bench.measure((PYDANTIC,), 2000)[PYDANTIC]
    for agent in AGENTS:
        print(f"`verify` after an edit of the code of an {agent}, on those 2,000 calls")
        with model_server(*SLOW) as env:
            runs = [
                commands.verify_a_fix_in_code(agent, bench.folder(), 2000, env) for _ in range(bench.runs)
            ]
        timings, paid = zip(*runs, strict=True)
        print(f"  {spread([t.seconds for t in timings], 2)} s, and ${sum(paid):g} paid")
        ratio(PYDANTIC, timings, theirs, 0.5)


def small(bench):
    against_each(bench.measure(bench.everyone, 100), {PYDANTIC: 1})


def large(bench):
    timings = bench.measure(bench.everyone, 2000)
    against_each(timings, {PYDANTIC: 0.5, BARE: 1.15})
    against_each(timings, {INSPECT: 1}, "megabytes")


def cpu(bench):
    """A start varies by half a second, so to resolve a millisecond the quick ones need 10,000 more cases."""
    few, many = (bench.measure(bench.everyone, cases) for cases in (100, 2000))
    most = bench.measure((OURS, AIOHTTP), 10_100)
    print("CPU per further case")
    for name in (name for name in few if name in most or name in PEERS):
        timings, more = (most[name], 10_000) if name in most else (many[name], 1900)
        start = median(t.cpu for t in few[name])
        print(f"  {name:19} {spread([1000 * (t.cpu - start) / more for t in timings], 2)} ms, over {more:,}")


def refusals(bench):
    against_each(bench.measure(bench.everyone, 500, (*SLOW, "--refuse", "0.2")), {})


def size(bench):
    few, many = (bench.measure((OURS,), cases, ())[OURS] for cases in (10_000, 100_000))
    ratio("10,000 cases", many, few, 12)


def traces(bench):
    measure_large(bench.folder())


def start(bench):
    print("Commands on the 100-case scam checker, with nothing to call")
    suite = bench.scratch / "scams"
    time = partial(timed, folder=bench.scratch, env={"EVAL_PIPELINE_HOME": str(bench.scratch / "home")})
    time([*COMMAND, "init", suite])
    time([*COMMAND, "run", suite])
    baseline = "import dagster, pandas"
    verbs = {"run": 1.75, "--help": 0.2, "check": 1, "report": 1, "annotate": 1}
    arguments = {"--help": [], "annotate": [suite, "3", "--note", "a note"]}
    timings = {name: [] for name in (baseline, *verbs)}
    settings = (suite / "suite.yaml").read_text(encoding="utf-8")
    for turn in range(bench.runs):
        edited = settings.replace(
            "\nchecks:\n", f"\nchecks:\n  edited: {{type: expect, that: steps < {turn + 20}}}\n"
        )
        (suite / "suite.yaml").write_text(edited, encoding="utf-8")
        timings[baseline].append(time([sys.executable, "-c", baseline]))
        for verb in verbs:
            timings[verb].append(time([*COMMAND, verb, *arguments.get(verb, [suite])]))
    for name, own in timings.items():
        print(f"  {name:23} {spread([t.seconds for t in own], 2)} s")
        if name in verbs:
            ratio(baseline, own, timings[baseline], verbs[name])


def main():
    parts = {
        part.__name__: part for part in (defaults, replay, small, start, large, cpu, refusals, size, traces)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int, default=5)
    given = parser.parse_args()
    if unknown := set(given.parts) - set(parts):
        parser.error(f"there is no part {', '.join(unknown)}")
    # As an installed wheel has it, and as the peers do.
    compileall.compile_dir(Path(eval_pipeline.__file__).parent, quiet=1)
    sys.stdout.reconfigure(line_buffering=True)
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, Python {sys.version.split()[0]}")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), given.runs)
        bench.warm_up()
        for name in given.parts:
            print()
            parts[name](bench)


if __name__ == "__main__":
    main()
