"""Several people: where they disagree, how well they agree, and blind second opinions."""

from collections import Counter
from dataclasses import replace

from eval_pipeline.pipeline.deciding import Seen
from eval_pipeline.review import browsing
from eval_pipeline.review.browsing import Filter, reviewed_at
from eval_pipeline.review.pages.cases import case_link, trace_of
from eval_pipeline.review.pages.evidence import argument_rows
from eval_pipeline.review.visit import Page, Visit
from eval_pipeline.triage.agreement import people_agreement
from eval_pipeline.triage.decision import topics_of

_MOST_LISTED = 100


def team_page(visit: Visit) -> Page:
    review = visit.review
    decided = {(said.author, said.case_id) for said in review.decisions.standing if topics_of(said)}
    here = {id(review.decision_at(index)) for index in review.clashing}
    facts = {
        "clashing": [
            (reviewed_at(review, index), case_link(visit, index, Filter("clashing")))
            for index in review.clashing[:_MOST_LISTED]
        ],
        "elsewhere": [
            d.clashes[0] for d in review.decisions.by_output.values() if d.clashes and id(d) not in here
        ][:_MOST_LISTED],
        "agreements": people_agreement(review.decisions),
        "people": Counter(author for author, _ in decided).most_common(),
        "offered": len(browsing.for_a_second_opinion(review, visit.author)),
    }
    return Page("team", facts)


def second_opinion_page(visit: Visit) -> Page | str:
    """It holds no decision, note or proposal."""
    review = visit.review
    if not (rows := browsing.for_a_second_opinion(review, visit.author)):
        return visit.link("/team")
    reviewed = reviewed_at(review, rows[0])
    differences = review.differences.by_failure.get(reviewed.row.key, [])
    facts = {
        "reviewed": reviewed,
        "seen": replace(Seen.of(review, rows[0]), saw=()),
        "steps": trace_of(review, reviewed),
        "differences": [(difference, argument_rows(difference)) for difference in differences],
        "left": len(rows),
    }
    return Page("second", facts)
