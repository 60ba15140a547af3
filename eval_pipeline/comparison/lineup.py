"""Which runs to compare, and the table of three or more."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from eval_pipeline.comparison.common_checks import common_ground
from eval_pipeline.comparison.comparing import CompareOptions, compare, result_values
from eval_pipeline.comparison.edits import system_of
from eval_pipeline.comparison.regrading import as_of_today, regraded
from eval_pipeline.export.run_files import FileView
from eval_pipeline.grading.metrics.measures import Flags
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.audit import audits
from eval_pipeline.pipeline.audited_metrics import with_audits
from eval_pipeline.pipeline.choosing import latest
from eval_pipeline.pipeline.ownership import own_runs
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Run
from eval_pipeline.report.comparison import Comparison, Contender, Lineup
from eval_pipeline.report.system_names import SystemName
from eval_pipeline.stats.critical import corrected_level
from eval_pipeline.store.database import open_store
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import SuiteFile
from eval_pipeline.variants.fingerprint import Fingerprint


def baseline_for(suite: SuiteFile, run: Run) -> Run | None:
    """The latest run of the suite's first variant; failing that, this variant's run before this one."""
    runs, first = _real_runs(suite), next(iter(suite.settings.variants), None)
    if run.variant != first and (baselines := [other for other in runs if other.variant == first]):
        return latest(baselines)
    return next(
        (other for other in runs if other.variant == run.variant and other.created < run.created), None
    )


def chosen_runs(suite: Suite, names: Sequence[str]) -> list[Analysis]:
    """Two runs or more, from however many were named. Raises `BadInput` with every name that is unknown.

    A run that was not asked for by its own name stands for its variant, so it is marked if it is out of date.
    """
    sides: list[Analysis] = []
    problems = []
    wanted: Sequence[Run | str] = names or _default_runs(suite)
    for name in wanted:
        try:
            side = regraded(suite, name)
            is_default_baseline = not (names or sides)
            sides.append(side if name == side.view.run.name or is_default_baseline else as_of_today(side))
        except BadInput as bad:
            problems += bad.problems
    if problems:
        raise BadInput(*dict.fromkeys(problems))
    if len(sides) > 1:
        return sides
    if isinstance(sides[0].view, FileView):
        return [sides[0], as_of_today(regraded(suite, None))]
    if (baseline := baseline_for(suite, sides[0].view.run)) is None:
        raise BadInput(f"{names[0]} has no earlier run to be compared with. Name two runs.")
    return [regraded(suite, baseline), sides[0]]


def _default_runs(suite: SuiteFile) -> list[Run]:
    """Returns each variant and model's latest run; of only one, its last two.

    Raises `BadInput` without two.
    """
    runs = _real_runs(suite)
    each = [
        run
        for name in suite.settings.variants
        for run in _latest_by_model([run for run in runs if run.variant == name])
    ]
    if len(each) == 1:
        others = [run for run in runs if run.variant == each[0].variant and run.id != each[0].id]
        each = [latest(others), *each] if others else each
    if len(each) < 2:
        raise BadInput(
            f"{suite.name} needs two runs to compare, and neither can be a stub's. "
            "Change the system and run it again, or run another variant."
        )
    return each


def _latest_by_model(runs: Sequence[Run]) -> list[Run]:
    """Returns one variant's its latest run on its own model, and on each that `--model` gave it.

    Oldest first.
    """
    by_model: dict[str | None, list[Run]] = {}
    for run in runs:
        by_model.setdefault(run.model, []).append(run)
    if len(by_model) > 1 and (plain := by_model.pop(None, None)):
        # `--model` may have named the variant's own model.
        with open_store().reading() as connection:
            own = SystemName.of(Fingerprint.of_run(connection, latest(plain))).model
        by_model.setdefault(own, []).extend(plain)
    return sorted(map(latest, by_model.values()), key=lambda run: run.created)


def line_up(sides: Sequence[Analysis], options: CompareOptions) -> Lineup:
    """Compares each later run against the first, and all of them on the cases that every one was run on."""
    options = replace(options, level=corrected_level(len(sides) - 1, options.level))
    return side_by_side(sides, [compare(sides[0], side, options) for side in sides[1:]])


def side_by_side(sides: Sequence[Analysis], comparisons: list[Comparison]) -> Lineup:
    """Adds each run's quality and cost to the comparisons of the later runs with the first."""
    ground = common_ground(sides)
    sheets = [side.scorecard.overall for side in ground.sides]
    due = [
        s.per_case(s.graded | (s.ungraded & rows)) > 0
        for s, rows in zip(sheets, ground.doubtful, strict=True)
    ]
    common = np.all(due, axis=0)
    rated = [_rated(side, common, rows) for side, rows in zip(ground.sides, ground.doubtful, strict=True)]
    ranked = sorted(rated, key=lambda one: (-(one[1].least.value or 0), one[0].cost or 0))
    marked = [
        replace(one[0], beaten_by=next((other[0].run.name for other in ranked if _beats(other, one)), None))
        for one in rated
    ]
    return Lineup(int(common.sum()), marked, comparisons)


def _real_runs(suite: SuiteFile) -> list[Run]:
    return [run for run in own_runs(open_store(), suite) if not run.stub]


def _rated(side: Analysis, cases: Flags, doubtful: Flags) -> tuple[Contender, Metric]:
    """Returns a run's pass rate. The interval allows for its ungraded cases, and for its judges' errors."""
    whole = side.scorecard.pass_rate
    rows = cases[whole.sheet.case_index] & (whole.tried | doubtful)
    parts: dict[str, Any] = {
        name: getattr(whole, name) & rows for name in ("hit", "tried", "may_hit", "may_miss", "missed")
    }
    rate, _ = with_audits(side, "pass_rate", replace(whole, **parts).metric(), audits(side))
    cost, seconds = (result_values(side, name)[parts["tried"]] for name in ("cost", "seconds"))
    seconds = seconds[~np.isnan(seconds)]
    contender = Contender(
        run=side.view.run,
        system=SystemName.of(system_of(side.view)),
        pass_rate=rate.widest,
        cost=float(cost.mean()) if len(cost) and not np.isnan(cost).any() else None,
        seconds=float(np.median(seconds)) if len(seconds) else None,
        beaten_by=None,
        ungraded=rate.ungraded,
    )
    return contender, rate


def _beats(first: tuple[Contender, Metric], second: tuple[Contender, Metric]) -> bool:
    """Whichever way their ungraded cases would have gone."""
    (one, its), (other, theirs) = first, second
    if one.cost is None or other.cost is None:
        return False
    gain = round((its.least.value or 0) - (theirs.most.value or 0), 12)
    saving = round(other.cost - one.cost, 12)
    return min(gain, saving) >= 0 and max(gain, saving) > 0
