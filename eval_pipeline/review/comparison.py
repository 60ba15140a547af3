"""Two runs side by side."""

from dataclasses import dataclass

from eval_pipeline.report.comparison import Comparison
from eval_pipeline.review.cases import trace_of
from eval_pipeline.review.visit import Page, Visit
from eval_pipeline.workflow.browsing import entry_at, place_of
from eval_pipeline.workflow.comparing import CompareOptions, compare
from eval_pipeline.workflow.desk import Review
from eval_pipeline.workflow.lineup import baseline_for

_MOST_LISTED = 50


@dataclass(frozen=True)
class _Sides:
    a: Review
    b: Review
    comparison: Comparison

    @property
    def changed(self) -> dict[str, list[str]]:
        c = self.comparison
        return {
            "Broken": c.broken,
            "Fixed": c.fixed,
            "Fails more often": c.worsened,
            "Fails less often": c.improved,
        }


def comparison_page(visit: Visit) -> Page:
    if (sides := _sides(visit)) is None:
        return Page("compare", {"comparison": None})
    listed = {
        title: (
            len(ids),
            [[entry_at(side, place_of(side, i)) for side in (sides.a, sides.b)] for i in ids[:_MOST_LISTED]],
        )
        for title, ids in sides.changed.items()
        if ids
    }
    modes = [(name, mode.change) for name, mode in sides.comparison.modes.items()]
    return Page("compare", {"comparison": sides.comparison, "listed": listed, "mode_changes": modes})


def pair_page(visit: Visit) -> Page | str:
    if (sides := _sides(visit)) is None:
        return visit.link("/compare")
    changed = {case_id: title for title, ids in sides.changed.items() for case_id in ids}
    order, case_id = list(changed), visit["id"]
    at = order.index(case_id) if case_id in changed else None
    entries = [(side, entry_at(side, place_of(side, case_id))) for side in (sides.a, sides.b)]
    facts = {
        "comparison": sides.comparison,
        "change": changed.get(case_id, "Unchanged"),
        "sides": [(side.view.run, entry, trace_of(side, entry)) for side, entry in entries],
        "previous": order[at - 1] if at else None,
        "following": order[at + 1] if at is not None and order[at + 1 :] else None,
    }
    return Page("pair", facts)


def _sides(visit: Visit) -> _Sides | None:
    """The open run against the run `a`, by default its baseline, or else any other."""
    desk, review = visit.desk, visit.review
    b = review.view.run
    others = (run for run in desk.runs() if run.id != b.id and not run.stub)
    a = desk.run_named(visit["a"]) if visit["a"] else baseline_for(desk.file, b) or next(others, None)
    if a is None:
        return None

    before, after, options = desk.regraded(a), desk.regraded(b), CompareOptions(visit["target"] or None)
    return desk.kept(
        "comparison", (before, after, options), lambda: _Sides(before, after, compare(before, after, options))
    )
