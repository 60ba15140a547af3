"""How often a worse system is called better, when what goes ungraded depends on how it went.

python -m eval_pipeline_tests.benchmarks.ungraded
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eval_pipeline.comparison.common_checks import common_ground
from eval_pipeline.grading.metrics.changes import Verdict, rate_change
from eval_pipeline.grading.metrics.pairing import Pairing, shares
from eval_pipeline.grading.rows import Row
from eval_pipeline.labels.load import load_suite
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.view import RunView, Scope
from eval_pipeline.records.grade import UNASKED, Grade, Graded, Outcome
from eval_pipeline.records.result import Result
from eval_pipeline.records.run import Run
from eval_pipeline_tests.support.projects import Project

SIZES = (30, 100, 300)
LOSS = 0.02
"""The share of its passes that the second system loses, in each check."""


@dataclass(frozen=True)
class Gaps:
    """For one run, the chance of each kind of gap: for a wrong answer, and for a right one."""

    errored: tuple[float, float] = (0, 0)
    judge_fails: tuple[float, float] = (0, 0)
    judge_not_asked: tuple[float, float] = (0, 0)


SCENARIOS = {
    "Nothing is ungraded": (Gaps(), Gaps(), 1),
    "Half of the new system's wrong answers end in an error": (Gaps(), Gaps(errored=(0.5, 0)), 1),
    "The same, with 3 repeats": (Gaps(), Gaps(errored=(0.5, 0)), 3),
    "A tenth of them do": (Gaps(), Gaps(errored=(0.1, 0)), 1),
    "A third of the old system's right answers end in an error": (Gaps(errored=(0, 0.33)), Gaps(), 1),
    "The judge fails on half of the new system's bad answers": (Gaps(), Gaps(judge_fails=(0.5, 0)), 1),
    "The judge fails on half of the old system's answers": (Gaps(judge_fails=(0.5, 0.5)), Gaps(), 1),
    "The judge was added after the old run": (Gaps(judge_not_asked=(1, 1)), Gaps(), 1),
    "The cap kept the judge from half of the old run": (Gaps(judge_not_asked=(0.5, 0.5)), Gaps(), 1),
}


def suite_of(cases):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.cases(cases)
        judge = {"type": "judge", "model": "claude-haiku-4-5", "rubric": "It is polite."}
        project.configure(
            cases={"file": "labels.csv", "input": ["text"]},
            variants={"mine": {"type": "anthropic", "model": "claude-haiku-4-5", "prompt": "{{ text }}"}},
            checks={"code": {"type": "contains", "expected": "label"}, "judge": judge},
        )
        return load_suite(project.folder)


def drawn_run(rng, suite, name, chances, gaps, repeats):
    """`chances` has each case's chance of passing each of the two checks."""
    rows, graded = [], []
    for case, chance in zip(suite.cases, chances, strict=True):
        for repeat in range(repeats):
            code, judge = (rng.random(2) < chance).tolist()
            grades = {"code": _grade(code), "judge": _grade(judge)}
            errored = rng.random() < gaps.errored[code and judge]
            if errored:
                grades = dict.fromkeys(grades, Grade.ungraded("the result is errored"))
            elif rng.random() < gaps.judge_fails[judge]:
                grades["judge"] = Grade.ungraded("timed out")
            elif rng.random() < gaps.judge_not_asked[judge]:
                grades["judge"] = Grade(Outcome.UNGRADED, "no verdict yet", UNASKED)
            result = Result(
                len(rows), case.id, case.input_hash, repeat, "", 0, error="down" if errored else None
            )
            rows.append(Row(case, repeat, result))
            graded.append(
                Graded(case.id, repeat, Outcome.decisive(g.outcome for g in grades.values()), grades)
            )
    run = Run(name, suite.name, name, "mine", "", "", repeats, 0, 0)
    return Analysis(RunView(None, suite, run, Scope(name, "", 0, repeats), rows), given={"grades": graded})


def called_better(scenario, cases, trials):
    """By `compare`; and by a comparison of just the cases that both runs have graded."""
    *gaps, repeats = SCENARIOS[scenario]
    rng, suite, ours, naive = np.random.default_rng(cases), suite_of(cases), 0, 0
    for _ in range(trials):
        chances = rng.beta(4, 1, (cases, 2))
        runs = [
            drawn_run(rng, suite, name, chances * kept, gap, repeats)
            for name, kept, gap in zip("ab", (1, 1 - LOSS), gaps, strict=True)
        ]
        ground = common_ground(runs)
        change = Pairing(ground.doubtful).change(*(side.scorecard.pass_rate for side in ground.sides), 0.95)
        ours += change.verdict is Verdict.BETTER
        a, b = (shares(s, s.passed, s.graded) for s in (run.scorecard.overall for run in runs))
        naive += rate_change(a[~np.isnan(a + b)], b[~np.isnan(a + b)], 0.95).verdict is Verdict.BETTER
    return ours / trials, naive / trials


def _grade(passed):
    return Grade(Outcome.PASSED if passed else Outcome.FAILED)


if __name__ == "__main__":
    for scenario in SCENARIOS:
        cells = ("{:.1%} ({:.0%})".format(*called_better(scenario, n, 1000)) for n in SIZES)
        print(f"| {scenario} | {' | '.join(cells)} |", flush=True)
