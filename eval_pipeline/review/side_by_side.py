"""A comparison that stays open while people decide."""

from dataclasses import dataclass, replace
from functools import cached_property

from eval_pipeline.comparison.common_checks import CaseShares, common_ground
from eval_pipeline.comparison.comparing import CompareOptions, compare, unpaired_cases
from eval_pipeline.comparison.lineup import baseline_for
from eval_pipeline.comparison.mode_changes import mode_changes
from eval_pipeline.grading.metrics.pairing import Pairing
from eval_pipeline.records.run import Run
from eval_pipeline.report.comparison import Comparison
from eval_pipeline.review.open_suite import OpenSuite, Review


@dataclass(frozen=True)
class Sides:
    a: Review
    b: Review
    comparison: Comparison
    """The comparison, whose modes are as they were when it was first made."""

    @property
    def changed(self) -> dict[str, list[str]]:
        """Case ids, by how they changed."""
        c = self.comparison
        return {
            "Broken": c.broken,
            "Fixed": c.fixed,
            "Fails more often": c.worsened,
            "Fails less often": c.improved,
        }

    @cached_property
    def with_todays_modes(self) -> Comparison:
        """Decisions other than audits bear on nothing else in it, so nothing else is computed again."""
        ground = common_ground([self.a, self.b])
        a, b = ground.sides
        cases, pairing = CaseShares(ground, unpaired_cases(a, b)[1]), Pairing(ground.doubtful)
        modes = mode_changes(a, b, cases, pairing, self.comparison.target, lambda _: CompareOptions.level)
        return replace(self.comparison, modes=modes)


def side_by_side(
    opened: OpenSuite, run: Run, against: str | None = None, target: str | None = None
) -> Sides | None:
    """`run` against the run so named. None if there is no other.

    By default the other is its baseline, or else the newest, and the older of the two is the first.
    """
    others = (other for other in opened.runs() if other.id != run.id and not other.stub)
    first = opened.run_named(against) if against else baseline_for(opened.file, run) or next(others, None)
    if first is None:
        return None
    if not against and first.created > run.created:
        first, run = run, first
    a, b = opened.review(first.name), opened.review(run.name)
    state = (a.shared, b.shared, b.view.out_of_date, target, target in b.settings.modes, a.decisions.audited)
    comparison = opened.kept("comparison", state, lambda: compare(a, b, CompareOptions(target)))
    return opened.kept("sides", (a, b, state), lambda: Sides(a, b, comparison))
