"""How much an unchanged system varies: from its repeats, or from a second run of its fingerprint."""

import math
from dataclasses import replace

import numpy as np

from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.view import RunView, Scope
from eval_pipeline.report.comparison import Noise
from eval_pipeline.stats.critical import z_value
from eval_pipeline.store.runs import runs_of


def noise_of(a: Analysis, b: Analysis) -> list[Noise]:
    """One for each of the runs' systems that has tried a case more than once."""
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
    sheets = [side.scorecard.overall for side in group]
    passes = np.sum([sheet.per_case(sheet.passed) for sheet in sheets], axis=0)
    tries = np.sum([sheet.per_case(sheet.graded) for sheet in sheets], axis=0)
    again = tries > 1
    if not again.any():
        return None
    variances = (passes * (tries - passes))[again] / (tries * (tries - 1))[again]
    repeats = min(side.view.scope.repeats for side in group)
    floor = z_value(0.95) * math.sqrt(2 * float(variances.mean()) / repeats / len(variances))
    ids = group[0].scorecard.case_ids
    flaky = [ids[index] for index in np.flatnonzero((passes > 0) & (passes < tries))]
    return Noise([side.view.run.name for side in group], len(variances), flaky, min(floor, 1.0))
