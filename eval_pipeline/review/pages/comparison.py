"""Two runs side by side."""

from eval_pipeline.report import comparison_phrases
from eval_pipeline.report.comparison_document import moved_rows
from eval_pipeline.review.browsing import place_of, reviewed_at
from eval_pipeline.review.pages.cases import trace_of
from eval_pipeline.review.pages.preference import preference_cards
from eval_pipeline.review.side_by_side import Sides, side_by_side
from eval_pipeline.review.visit import Page, Visit

_MOST_LISTED = 50


def comparison_page(visit: Visit) -> Page:
    if (sides := _sides(visit)) is None:
        return Page("compare", {"comparison": None})
    listed = {
        title: (
            len(ids),
            [
                [reviewed_at(side, place_of(side, i)) for side in (sides.a, sides.b)]
                for i in ids[:_MOST_LISTED]
            ],
        )
        for title, ids in sides.changed.items()
        if ids
    }
    comparison = sides.with_todays_modes
    modes = [
        (name, mode.change)
        for name, mode in comparison.modes.items()
        if mode.change.a or mode.change.b or name == comparison.target
    ]
    leading = dict([comparison_phrases.leading(comparison), ("pass_rate", comparison.metrics["pass_rate"])])
    moved = {name: change for name, change in leading.items() if change.delta}
    moved |= {name: change for name, change, _ in moved_rows(comparison)}
    facts = {"comparison": comparison, "listed": listed, "mode_changes": modes}
    facts["moved"] = moved
    return Page("compare", facts | {"preferences": preference_cards(visit, sides.a, sides.b)})


def pair_page(visit: Visit) -> Page | str:
    if (sides := _sides(visit)) is None:
        return visit.link("/compare")
    changed = {case_id: title for title, ids in sides.changed.items() for case_id in ids}
    order, case_id = list(changed), visit["id"]
    at = order.index(case_id) if case_id in changed else None
    reviewed_results = [(side, reviewed_at(side, place_of(side, case_id))) for side in (sides.a, sides.b)]
    facts = {
        "comparison": sides.comparison,
        "change": changed.get(case_id, "Unchanged"),
        "sides": [(side.view.run, reviewed, trace_of(side, reviewed)) for side, reviewed in reviewed_results],
        "previous": order[at - 1] if at else None,
        "following": order[at + 1] if at is not None and order[at + 1 :] else None,
    }
    return Page("pair", facts)


def _sides(visit: Visit) -> Sides | None:
    return side_by_side(visit.opened, visit.review.view.run, visit["a"] or None, visit["target"] or None)
