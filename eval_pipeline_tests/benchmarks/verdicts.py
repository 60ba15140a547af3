"""How often `verify` gives each verdict on a simulated system that varies. It runs the verb's own logic.

python -m eval_pipeline_tests.benchmarks.verdicts [TRIALS]
"""

import os
import statistics
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from eval_pipeline.comparison.verification.judging import VerifyOptions, judge_fix
from eval_pipeline.grading.rows import Row
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.records.grade import Grade, Graded, Outcome
from eval_pipeline.report.verification import Expectation, FixVerdict
from eval_pipeline_tests.support.projects import Project

VARYING = {
    "evenly": lambda rng, n: rng.random(n),
    "as a coin": lambda rng, n: np.full(n, 0.5),
    "mostly at the ends": lambda rng, n: rng.beta(0.5, 0.5, n),
    "passing 90%": lambda rng, n: np.full(n, 0.9),
    "passing 20%": lambda rng, n: np.full(n, 0.2),
    "passing 10%": lambda rng, n: np.full(n, 0.1),
}
"""The chances of passing of the fifth of the cases that vary. Of the others, one in eight always fails."""

_GRADES = {
    True: Grade(Outcome.PASSED),
    False: Grade.failed("wrong"),
    None: Grade.ungraded("the result is missing"),
}


class Simulated:
    """A system that passes each case by chance. `view` is a stored run, whose answers it borrows."""

    can_be_asked = True

    def __init__(self, rng, view, chances):
        self.rng, self.view = rng, view
        self.chances = dict(zip(view.statuses, chances, strict=True))
        self.passes, self.rechecks = {}, {}

    def answer(self, cases, further=None):
        self.passes |= {case: self._draw(case) for case in cases if case not in self.passes}
        rows = [r if r.case.id in self.passes else Row(r.case, 0, None) for r in self.view.all_rows]
        grades = [(row.case.id, _GRADES[self.passes.get(row.case.id)]) for row in rows]
        graded = [Graded(case, 0, grade.outcome, {"right": grade}) for case, grade in grades]
        return Analysis(replace(self.view, all_rows=rows), given={"grades": graded})

    def ask_again(self, cases, draws):
        for case in cases:
            drawn = self.rechecks.setdefault(case, [])
            drawn += [self._draw(case) for _ in range(draws - len(drawn))]
        return {case: self.rechecks[case][:draws] for case in cases}

    def _draw(self, case):
        return bool(self.rng.random() < self.chances[case])


@dataclass(frozen=True)
class Trial:
    verdict: FixVerdict
    calls: int
    rechecks: int


def stored_runs(project, cases):
    """Two runs of different systems, on that many cases."""
    project.cases(cases)
    project.configure(
        cases={"file": "labels.csv", "input": ["text"]},
        variants={"mine": {"type": "python", "function": "agent.py:answer", "free": True}},
        checks={"right": {"type": "contains", "expected": "label"}},
    )
    views = []
    for answer in ("old", "new"):
        project.agent(f"return {answer!r}")
        views.append(project.analyse().view)
    return views


def trials(views, varying, expect, count, broken=0):
    """`broken` of the cases that always passed now always fail."""
    ids, options = list(views[0].statuses), VerifyOptions(expect)
    rng, found = np.random.default_rng([len(ids), broken, list(VARYING).index(varying)]), []
    for _ in range(count):
        chances, fifth = np.ones(len(ids)), len(ids) // 5
        chances[: fifth + len(ids) // 10] = 0
        chances[:fifth] = VARYING[varying](rng, fifth)
        today = chances.copy()
        today[len(ids) - broken :] = 0
        order = rng.permutation(len(ids))
        baseline, system = Simulated(rng, views[0], chances[order]), Simulated(rng, views[1], today[order])
        verdict = judge_fix(baseline.answer(ids), system, ids, options).verdict
        found.append(Trial(verdict, len(system.passes), sum(map(len, system.rechecks.values()))))
    return found


def share(found, *verdicts):
    return sum(trial.verdict in verdicts for trial in found) / len(found)


def _row(views, varying, count):
    cells = []
    for cases in (20, 200):
        harmless = trials(views[cases], varying, Expectation.NO_WORSE, count)
        cells.append(f"{share(harmless, FixVerdict.NO_WORSE, FixVerdict.BETTER):.1%}")
    cells.append(f"{statistics.median(trial.rechecks for trial in harmless):g}")
    for cases in (20, 200):
        cells.append(
            f"{share(trials(views[cases], varying, Expectation.NO_WORSE, count, 4), FixVerdict.WORSE):.1%}"
        )
    cells.append(f"{share(trials(views[200], varying, Expectation.BETTER, count), FixVerdict.BETTER):.1%}")
    fallen = trials(views[500], varying, Expectation.NO_WORSE, count // 4, 100)
    assert share(fallen, FixVerdict.WORSE) == 1
    return f"| {varying} | {' | '.join(cells)} | {statistics.median(trial.calls for trial in fallen):g} |"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["EVAL_PIPELINE_HOME"] = folder
        views = {}
        for cases in (20, 200, 500):
            (own := Path(folder, f"of_{cases}")).mkdir()
            views[cases] = stored_runs(Project(own), cases)
        for varying in VARYING:
            print(_row(views, varying, int(sys.argv[1]) if sys.argv[1:] else 400), flush=True)
