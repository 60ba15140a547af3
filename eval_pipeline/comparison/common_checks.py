"""Sets runs side by side so that no case drops out for a reason that depends on how it went."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from eval_pipeline.grading.metrics.changes import Change
from eval_pipeline.grading.metrics.measures import Flags, Numbers
from eval_pipeline.labels.recordings import recorded_cases
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.records.grade import NOT_APPLICABLE, UNASKED, UNLABELLED, Graded, Outcome
from eval_pipeline.variants.recorded import RecordedVariant

_MOST_UNASKED = 0.1
"""A check that was never put to a larger share of a run's answers could not grade that run."""


@dataclass(frozen=True)
class CommonGround:
    sides: list[Analysis]
    """The runs, graded only by the checks that could grade them all."""
    dropped: dict[str, str]
    """Each deciding check that was left out, with the run that it could not grade."""
    doubtful: list[Flags]
    """For each run, the rows whose lack of a grade, if they lack one, may depend on how they went."""


def common_ground(sides: Sequence[Analysis]) -> CommonGround:
    """A case is also spared the checks for which it has no label, if another check can decide it."""
    checks = sides[0].settings.checks
    deciding = {name for name, check in checks.items() if not check.advisory}
    unable = {name: s.view.run.name for s in sides for name in s.memo.get(_unable, partial(_unable, s))}
    unable = {} if deciding <= unable.keys() else {n: run for n, run in unable.items() if n in deciding}
    unlabelled: dict[str, set[str]] = {}
    for case, name in (pair for s in sides for pair in s.memo.get(_unlabelled, partial(_unlabelled, s))):
        unlabelled.setdefault(case, set()).add(name)
    ungradable = {case for case, names in unlabelled.items() if deciding <= names | unable.keys()}
    cases = sides[0].scorecard.case_ids if unable else unlabelled
    left_out = {case: {*unable, *unlabelled.get(case, ())} for case in cases if case not in ungradable}
    if left_out:
        sides = [_without_checks(side, left_out) for side in sides]

    not_run = [_not_run(side, is_baseline=not place) for place, side in enumerate(sides)]
    excused = np.array([case in ungradable for case in sides[0].scorecard.case_ids], bool)
    for side, rows in zip(sides, not_run, strict=True):
        excused |= side.scorecard.overall.per_case(~rows) == 0
    pairs = zip(sides, not_run, strict=True)
    return CommonGround(
        list(sides), unable, [~rows & ~excused[s.scorecard.overall.case_index] for s, rows in pairs]
    )


def _without_checks(side: Analysis, left_out: dict[str, set[str]]) -> Analysis:
    """Returns an analysis in which the checks that `left_out` names for a case do not apply to it."""

    def without(graded: Graded, names: set[str]) -> Graded:
        grades = graded.grades | dict.fromkeys(names, NOT_APPLICABLE)
        deciding = (g.outcome for name, g in grades.items() if not side.settings.checks[name].advisory)
        return replace(graded, outcome=Outcome.decisive(deciding), grades=grades)

    grades = [without(g, left_out[g.case_id]) if g.case_id in left_out else g for g in side.all_grades]
    return Analysis(side.view, side.ask, given={"grades": grades})


def _unlabelled(side: Analysis) -> list[tuple[str, str]]:
    return [
        (g.case_id, name) for g in side.grades for name, one in g.grades.items() if one.kind == UNLABELLED
    ]


def _unable(side: Analysis) -> list[str]:
    return [name for name in side.settings.checks if _could_not_grade(side, name)]


def _could_not_grade(side: Analysis, check: str) -> bool:
    """Whether it graded none of the run's answers, or was never put to many of them."""
    answered = (
        graded.grades[check] for row, graded in zip(side.view.rows, side.grades, strict=True) if row.answered
    )
    due = [g for g in answered if g.outcome is not Outcome.NOT_APPLICABLE and g.kind != UNLABELLED]
    ungraded = [grade for grade in due if grade.outcome is Outcome.UNGRADED]
    unasked = sum(grade.kind == UNASKED for grade in ungraded)
    return bool(ungraded) and (len(ungraded) == len(due) or unasked > _MOST_UNASKED * len(due))


def _not_run(side: Analysis, is_baseline: bool) -> Flags:
    """The rows that nobody asked for, as under a limit.

    A gap in a later run's file of outputs may be a lost failure. One in the baseline's is a case added since.
    """
    variant, rows = side.settings.variants.get(side.view.run.variant), side.view.rows
    gaps: set[str] = set()
    if isinstance(variant, RecordedVariant) and not is_baseline and not all(row.result for row in rows):
        gaps = {row.case.id for row in rows} - recorded_cases(side.suite, variant)
    return np.array([row.result is None and row.case.id not in gaps for row in rows], bool)


class CaseShares:
    def __init__(self, ground: CommonGround, paired: Flags) -> None:
        self.paired = paired
        sheets = [side.scorecard.overall for side in ground.sides]
        unknown = [
            sheet.per_case(sheet.ungraded & rows) for sheet, rows in zip(sheets, ground.doubtful, strict=True)
        ]
        known = [sheet.per_case(~sheet.ungraded) for sheet in sheets]
        self._unknown = [u / np.maximum(u + k, 1) for u, k in zip(unknown, known, strict=True)]
        self.doubtful: Flags = unknown[0] + unknown[1] > 0
        """The cases with a repeat that could have gone either way."""

    def change(
        self, of: Callable[[Numbers, Numbers], Change], a: Numbers, b: Numbers, among: Flags | bool = True
    ) -> Change:
        """`a` and `b` have every case's share among its graded repeats."""
        paired, either = self.paired & among, (self.paired | self.doubtful) & among
        change = of(a[paired], b[paired])
        if not (self.doubtful & among).any():
            return change
        least = [np.nan_to_num(share) * (1 - u) for share, u in zip((a, b), self._unknown, strict=True)]
        most = [share + u for share, u in zip(least, self._unknown, strict=True)]
        return change.spanning(of(most[0][either], least[1][either]), of(least[0][either], most[1][either]))
