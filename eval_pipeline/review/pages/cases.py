"""Reading cases: lists, the queue, and one case."""

import json
from dataclasses import asdict, replace
from typing import Any

from eval_pipeline.follow import regression_cases
from eval_pipeline.pipeline.deciding import Seen
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import counted
from eval_pipeline.review import browsing, deciding
from eval_pipeline.review.answering import new_case, save_answers
from eval_pipeline.review.browsing import Filter, ReviewedResult, place_of, reviewed_at
from eval_pipeline.review.open_suite import Review
from eval_pipeline.review.pages.evidence import argument_rows
from eval_pipeline.review.visit import ActionResult, Page, Visit, whole_number

GROUP_SIZE = 100
SKIPS_KEPT = 60
_TO_DECIDE = ("undecided", "sample")


def case_link(visit: Visit, index: int, within: Filter | None = None, **query: Any) -> str:
    row = visit.review.view.rows[index]
    repeat = row.repeat + 1 if len(visit.review.places[row.case.id]) > 1 else None
    return visit.link("/case", within, id=row.case.id, repeat=repeat, **query)


def list_page(visit: Visit) -> Page:
    review, wanted = visit.review, visit.filter
    rows = browsing.select(review, wanted)
    shown, number, pages = visit.page_of(rows)
    facts = {
        "wanted": wanted,
        "lists": browsing.LISTS,
        "total": len(rows),
        "number": number,
        "pages": pages,
        "reviewed_results": [
            (reviewed_at(review, index), case_link(visit, index, wanted)) for index in shown
        ],
        "acceptable": len(browsing.acceptable(review, rows)),
        "offers_regression": regression_cases.offers_regression(visit.opened.file),
        "sample": browsing.sample_progress(review) if wanted.show == "sample" else None,
    }
    return Page("cases", facts)


def next_case(visit: Visit) -> str:
    wanted = visit.filter if visit["show"] in _TO_DECIDE else replace(visit.filter, show="undecided")
    review, skipped = visit.review, set(visit.all("skip"))
    index = visit.take(
        lambda: browsing.next_to_decide(review, wanted, skipped, visit.taken),
        lambda i: review.view.rows[i].case.id,
    )
    return (
        visit.link("/ranking") if index is None else case_link(visit, index, wanted, skip=visit.all("skip"))
    )


def case_page(visit: Visit) -> Page:
    review, wanted, index = visit.review, visit.filter, _place(visit)
    reviewed, rows = reviewed_at(review, index), browsing.select(review, wanted)
    if not visit["show"] and index not in rows:
        wanted = replace(wanted, show="all")
        rows = browsing.select(review, wanted)
    case_id, skipped = reviewed.row.case.id, visit.all("skip")
    visit.opened.open_cases.take(visit.person, case_id)
    queued, total = wanted.show in _TO_DECIDE, len(rows)
    if queued:
        rows = [i for i in rows if i == index or review.view.rows[i].case.id not in visit.taken]
    at = rows.index(index) if index in rows else None
    in_queue = visit.link("/next", wanted, skip=skipped) if queued else None
    if not queued:
        following = case_link(visit, rows[at + 1], wanted) if at is not None and rows[at + 1 :] else None
    elif at is None:
        following = in_queue
    else:
        skipping = [*skipped, case_id][-SKIPS_KEPT:]
        more = any(review.view.rows[i].case.id not in skipping for i in rows)
        following = visit.link("/next", wanted, skip=skipping) if more else None
    notes, seen = browsing.notes_on(review, case_id), Seen.of(review, index)
    here = (review.decisions.on(seen.key) or reviewed.decision).notes
    mine = next((n for n in here[::-1] if n.author == visit.author and deciding.is_only_a_note(n)), None)
    differences = review.evidence.differences_of(reviewed.row.key)
    shown = review.shown(reviewed.finding, skipped if wanted == Filter("undecided") else (), visit.taken)
    facts = {
        "reviewed": reviewed,
        "differences": [(difference, argument_rows(difference)) for difference in differences],
        "shown": shown,
        "shown_json": json.dumps(asdict(shown)),
        "seen": seen,
        "steps": trace_of(review, reviewed),
        "repeats": [
            (reviewed_at(review, i), case_link(visit, i, wanted)) for i in review.places[case_id].values()
        ],
        "list": (browsing.LISTS[wanted.show], visit.link("/cases", wanted), at, total),
        "left": _left(review, wanted) if wanted.show == "undecided" else None,
        "previous": case_link(visit, rows[at - 1], wanted, skip=skipped) if at else None,
        "following": following,
        "then": in_queue or following,
        "mine": mine,
        "notes": [(note, note in here) for note in notes if note != mine],
        "agent_proposals": review.decisions.proposals.get(reviewed.row.output_key, []),
        "reworded": {said.id: said for said in review.decisions.active if said.case_id == case_id},
        "offers_regression": regression_cases.offers_regression(visit.opened.file),
    }
    return Page("case", facts)


def _left(review: Review, wanted: Filter) -> str:
    """What the queue still holds. It offers one result of a case at a time, so it counts them all here."""
    undecided = (
        i for i in browsing.select(review, replace(wanted, show="failures")) if review.findings[i].undecided
    )
    keys = {review.view.rows[index].output_key for index in undecided}
    cases = len({key[0] for key in keys})
    return f"{counted(len(keys), 'result')} of " * (len(keys) > cases) + f"{counted(cases, 'case')} left"


def trace_of(review: Review, reviewed: ReviewedResult) -> list[Any] | None:
    result = reviewed.row.result
    trace = review.view.traces([result.id]).get(result.id) if result else None
    return None if trace is None else browsing.marked_steps(trace)


def group_page(visit: Visit) -> Page:
    review, wanted = visit.review, visit.filter
    rows = browsing.acceptable(review, browsing.select(review, wanted))
    reviewed_results = [
        (reviewed_at(review, index), case_link(visit, index, wanted)) for index in rows[:GROUP_SIZE]
    ]
    reviewed_results.sort(key=lambda shown: shown[0].proposed or "")
    return Page("group", {"wanted": wanted, "reviewed_results": reviewed_results, "total": len(rows)})


def ticked_rows(visit: Visit) -> dict[str, int]:
    """The row of each ticked box. Raises `BadInput` if one has another output than the page showed."""
    rows = {}
    for n in visit.all("ticked"):
        rows[n] = place_of(visit.review, visit[f"id.{n}"], whole_number(visit[f"repeat.{n}"]))
        result = visit.review.view.rows[rows[n]].answered
        if (
            not result
            or result.output_hash != visit[f"output_hash.{n}"]
            or visit[f"trace_hash.{n}"] not in ("", result.trace_hash)
        ):
            raise BadInput(f"Case {visit[f'id.{n}']} has been run again. Reload the page.")
    return rows


def regression_page(visit: Visit) -> Page:
    index = _place(visit)
    reviewed = reviewed_at(visit.review, index)
    form = regression_cases.regression_form(visit.opened.file, reviewed.row.case)
    return Page("regression", {"reviewed": reviewed, "form": form, "back": case_link(visit, index)})


def add_regression(visit: Visit) -> ActionResult:
    case, file = new_case(visit.review, _place(visit), visit.prefixed("cell.")), visit.opened.file
    with visit.opened.undoer.recording(regression_cases.regression_file(file)) as undo:
        saved = save_answers(file, [case])
    [added] = saved.added
    where = f"{'Added to' if added.new else 'It was already in'} {added.file}"
    return ActionResult(" ".join([f"{where}, as case {added.case_id}.", *saved.notes]), undo=undo)


def _place(visit: Visit) -> int:
    repeat = visit.number("repeat")
    return place_of(visit.review, visit["id"], None if repeat is None else repeat - 1)
