"""How much an unchanged system varies, and which broken cases are known to be flaky."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from eval_pipeline.grading.rows import Row
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.view import RunView, Scope
from eval_pipeline.records.grade import UNLABELLED, Outcome
from eval_pipeline.records.run import Run
from eval_pipeline.report.comparison import Noise
from eval_pipeline.stats.critical import z_value
from eval_pipeline.store.runs import runs_of

_MOST_OTHER_RUNS = 20

Tries = dict[str, list[bool]]
"""By case, whether each of its graded repeats passed."""


def noise_of(a: Analysis, b: Analysis) -> list[Noise]:
    """Measures the noise of each of the runs' systems that has tried a case more than once."""
    first, second = a.view.run, b.view.run
    if first.id == second.id:
        groups = [[a, *_twin(a)]]
    elif first.fingerprint == second.fingerprint and not (first.mixed or second.mixed):
        groups = [[a, b]]
    else:
        groups = [[side, *_twin(side)] for side in (a, b) if not side.view.run.mixed]
    return [noise for group in groups if (noise := _noise(group))]


def _twin(side: Analysis) -> list[Analysis]:
    """The newest other run of the same system, unless the run has repeats of its own."""
    view = side.view
    if view.scope.repeats > 1:
        return []
    runs = runs_of(view.store, view.suite.name)
    for run in runs:
        if run.fingerprint == view.run.fingerprint and run.id != view.run.id and not run.mixed:
            scope = replace(Scope.whole(view.store, run), cases=view.scope.cases)
            return [Analysis(RunView.on(view.store, view.suite, scope)).of_part(view.part)]
    return []


def _noise(group: list[Analysis]) -> Noise | None:
    oldest = min(group, key=lambda side: side.view.run.created)
    passes = tries = np.zeros(len(oldest.scorecard.case_ids))
    for side in group:
        # A later run's replay may be the same draw again, which shows nothing of how steady a case is.
        sheet, own = (
            side.scorecard.overall,
            np.array([side is oldest or not _is_replay(row) for row in side.view.rows], bool),
        )
        passes, tries = (
            passes + sheet.per_case(sheet.passed & own),
            tries + sheet.per_case(sheet.graded & own),
        )
    again = tries > 1
    if not again.any():
        return None
    variances = (passes * (tries - passes))[again] / (tries * (tries - 1))[again]
    repeats = min(side.view.scope.repeats for side in group)
    floor = z_value(0.95) * math.sqrt(2 * float(variances.mean()) / repeats / len(variances))
    ids = group[0].scorecard.case_ids
    flaky = [ids[index] for index in np.flatnonzero((passes > 0) & (passes < tries))]
    return Noise([side.view.run.name for side in group], len(variances), flaky, min(floor, 1.0))


def _is_replay(row: Row) -> bool:
    return bool(row.result and row.result.replayed)


def flaky_reasons(
    a: Analysis, b: Analysis, broken: Sequence[str], dropped: Collection[str]
) -> dict[str, str]:
    """Why each flaky one of the cases that always passed in a, and failed in b, is known to be so.

    The difference between a and b is never the evidence. Where they have one fingerprint, something outside
    it may have changed, such as a service or a library, so a case must have passed again after it failed.
    """
    if not broken:
        return {}
    first, second = a.view.run, b.view.run
    graded = [(b, _tries(b, dropped))] if not second.mixed else []
    graded += [(other, _tries(other, dropped, with_replays=False)) for other in _other_runs(a, b, broken)]
    one_system = first.fingerprint == second.fingerprint

    def reason(run: Run, tries: list[bool]) -> str | None:
        if len(set(tries)) > 1:
            return f"passed {sum(tries)} of {len(tries)} repeats in {run.name}"
        side = second if tries[0] else first
        if run.id == side.id or side.mixed or run.fingerprint != side.fingerprint:
            return None
        if one_system and not (tries[0] and run.created > second.created):
            return None
        return f"{'passed' if tries[0] else 'failed'} in {run.name}, the same system as {side.name}"

    found = {}
    for case in broken:
        reasons = (reason(side.view.run, tries[case]) for side, tries in graded if case in tries)
        if why := next(filter(None, reasons), None):
            found[case] = why
    return found


def _other_runs(a: Analysis, b: Analysis, cases: Sequence[str]) -> list[Analysis]:
    """The newest other runs of either system, on these cases alone."""
    view, sides = b.view, [a.view.run, b.view.run]
    runs = [
        run
        for run in runs_of(view.store, view.suite.name)
        if not (run.mixed or run.stub) and run.id not in {side.id for side in sides}
    ]
    return [
        Analysis(
            RunView.on(view.store, view.suite, replace(Scope.whole(view.store, run), cases=tuple(cases)))
        ).of_part(view.part)
        for system in dict.fromkeys(side.fingerprint for side in sides if not side.mixed)
        for run in [run for run in runs if run.fingerprint == system][:_MOST_OTHER_RUNS]
    ]


def _tries(side: Analysis, dropped: Collection[str], with_replays: bool = True) -> Tries:
    """Returns whether each repeat of each case passed, by the checks that the comparison uses."""
    checks = [name for name, check in side.settings.checks.items() if not (check.advisory or name in dropped)]
    tries = defaultdict(list)
    for row, graded in zip(side.view.rows, side.grades, strict=True):
        grades = (graded.grades[name] for name in checks)
        outcome = Outcome.decisive(grade.outcome for grade in grades if grade.kind != UNLABELLED)
        if (
            row.answered
            and (with_replays or not _is_replay(row))
            and outcome in (Outcome.PASSED, Outcome.FAILED)
        ):
            tries[row.case.id].append(outcome is Outcome.PASSED)
    return tries
