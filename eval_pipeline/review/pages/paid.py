"""The page on which people watch the work of a paid button, and stop it."""

from typing import Any

from eval_pipeline.records.problems import BadInput
from eval_pipeline.review.paid_work import PaidWork
from eval_pipeline.review.visit import ActionResult, Page, Visit


def start(visit: Visit, work: PaidWork) -> ActionResult:
    visit.opened.start(work)
    return ActionResult("", visit.link("/paid"))


def paid_page(visit: Visit) -> Page:
    return Page("paid", _facts(visit))


def progress_part(visit: Visit) -> Page:
    """The part of that page that its script fetches anew."""
    return Page("progress", _facts(visit))


def stop(visit: Visit) -> ActionResult:
    _work(visit).stop()
    return ActionResult("")


def _facts(visit: Visit) -> dict[str, Any]:
    work = _work(visit)
    ending = work.ending
    work.is_seen = ending is not None
    return {"work": work, "ending": ending}


def _work(visit: Visit) -> PaidWork:
    if visit.opened.paid_work is None:
        raise BadInput("Nothing that is paid for is under way. Answers that had arrived are kept.")
    return visit.opened.paid_work
