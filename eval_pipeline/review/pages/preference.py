"""Auditing a judge's preference: a person picks between two outputs, blind. Nothing here pays."""

from typing import Any

from eval_pipeline.comparison.preference.choices import PreferenceRequest, StoredChoices
from eval_pipeline.comparison.preference.counting import preference_of
from eval_pipeline.comparison.preference.judge import PreferenceJudge
from eval_pipeline.comparison.preference.picks import BlindPair, pick, pick_queue, picks_by_pair
from eval_pipeline.comparison.preference.stored import requests_between
from eval_pipeline.records.problems import BadInput
from eval_pipeline.report.preference_phrases import preference_text
from eval_pipeline.review.open_suite import OpenSuite, Review
from eval_pipeline.review.visit import ActionResult, Page, Visit
from eval_pipeline.store.annotations import append_annotations
from eval_pipeline.store.database import open_store
from eval_pipeline.store.preferences import load_requests


def preference_cards(visit: Visit, a: Review, b: Review) -> list[dict[str, Any]]:
    """Returns a card for each preference that was asked for between the two runs, newest first."""
    cards = []
    for key, request in requests_between(a.view, b.view).items():
        _, choices, queue = _opened(visit.opened, a, b, key, request.judge)
        found = preference_of(request, choices, b.decisions.active)
        cards.append(
            {
                "text": preference_text(found),
                "noted": [one for one in found.picks if one.note],
                "left": len(_unpicked(queue, b)),
                "link": visit.link("/prefer", run=None, of=key),
            }
        )
    return cards


def prefer_page(visit: Visit) -> Page:
    """Shows a pair blind: the address names no run, and `render` gives the page no frame that does."""
    request, _, queue, review = _asked_for(visit)
    left = _unpicked(queue, review)

    def free() -> BlindPair | None:
        return min(left, key=lambda blind: blind.pair.case.id in visit.taken, default=None)

    blind = visit.take(free, lambda blind: blind.pair.case.id)
    facts = {"blind": blind, "rubric": request.judge.rubric, "left": len(left), "size": len(queue)}
    return Page("prefer", facts)


def results_page(visit: Visit) -> str:
    request = _asked_for(visit)[0]
    return visit.link("/compare", run=request.b.run.name, a=request.a.run.name) + "#preferences"


def prefer(visit: Visit) -> ActionResult:
    request, choices, _, _ = _asked_for(visit)
    # The queue may have moved to another repeat of the case since the page was loaded.
    judged = (BlindPair.of(request.judge.rubric, pair) for pair, verdict in choices.judged if verdict.choices)
    if (blind := next((one for one in judged if one.key == visit["pair"]), None)) is None:
        raise BadInput("These outputs have changed since the page was loaded. Reload it.")
    sides = {"left": blind.left, "right": blind.right, "tie": None}
    if visit["choice"] not in sides:
        raise BadInput("The choice is left, right or tie.")
    said = pick(request, blind, sides[visit["choice"]], visit.author, visit["note"])
    append_annotations(visit.opened.folder, said)
    return ActionResult(f"Your pick: {visit['choice']}.", undo=[said.id])


def _requests(opened: OpenSuite) -> dict[str, dict[str, Any]]:
    with open_store().reading() as connection:
        return load_requests(connection, opened.name)


def _asked_for(visit: Visit) -> tuple[PreferenceRequest, StoredChoices, list[BlindPair], Review]:
    opened = visit.opened
    asked = _requests(opened).get(visit["of"])
    runs = [run for run in opened.runs() if asked and run.id in asked["runs"]]
    if asked is None or len(runs) != 2:
        raise BadInput("There is no such preference, or one of its runs is gone. Open it from Compare.")
    a, b = (opened.review(run.name) for run in sorted(runs, key=lambda run: run.created))
    return *_opened(opened, a, b, visit["of"], PreferenceJudge.model_validate(asked["judge"])), b


def _opened(
    opened: OpenSuite, a: Review, b: Review, key: str, judge: PreferenceJudge
) -> tuple[PreferenceRequest, StoredChoices, list[BlindPair]]:
    def load() -> tuple[PreferenceRequest, StoredChoices, list[BlindPair]]:
        request = PreferenceRequest(a.view, b.view, judge)
        choices = request.stored()
        return request, choices, pick_queue(request.judge.rubric, choices)

    return opened.kept(("preference", key), (a.shared, b.shared), load)


def _unpicked(queue: list[BlindPair], review: Review) -> list[BlindPair]:
    picked = picks_by_pair(review.decisions.active)
    return [blind for blind in queue if blind.key not in picked]
