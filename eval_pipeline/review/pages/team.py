"""Several people: where they disagree, how well they agree, and blind second opinions."""

from collections import Counter
from dataclasses import replace

from eval_pipeline.pipeline.deciding import Seen
from eval_pipeline.records.annotation import Act, Annotation
from eval_pipeline.records.problems import BadInput
from eval_pipeline.review import browsing
from eval_pipeline.review.browsing import Filter, reviewed_at
from eval_pipeline.review.pages.cases import SKIPS_KEPT, case_link, trace_of
from eval_pipeline.review.pages.evidence import argument_rows
from eval_pipeline.review.people import tidy_name
from eval_pipeline.review.visit import ActionResult, Page, Visit
from eval_pipeline.store.annotations import append_annotations, read_annotations
from eval_pipeline.triage.agreement import people_agreement
from eval_pipeline.triage.decisions import topics_of

_MOST_LISTED = 100


def team_page(visit: Visit) -> Page:
    review = visit.review
    decided = {(said.author, said.case_id) for said in review.decisions.active if topics_of(said)}
    rows = (
        review.view.rows[i] for _, case_id in decided for i in review.places.get(case_id or "", {}).values()
    )
    here = {review.decisions.key_of(row.output_key) for row in rows}
    facts = {
        "clashing": [
            (reviewed_at(review, index), case_link(visit, index, Filter("clashing")))
            for index in review.clashing[:_MOST_LISTED]
        ],
        "elsewhere": [
            d.clashes[0] for key, d in review.decisions.by_output.items() if d.clashes and key not in here
        ][:_MOST_LISTED],
        "agreements": people_agreement(review.decisions),
        "people": Counter(author for author, _ in decided).most_common(),
        "offered": len(browsing.for_a_second_opinion(review, visit.author)),
    }
    return Page("team", facts)


def second_opinion_page(visit: Visit) -> Page | str:
    """Shows a failure without any decision, note or proposal."""
    review = visit.review
    skipped, offered = visit.all("skip"), browsing.for_a_second_opinion(review, visit.author)
    if not (rows := [index for index in offered if review.view.rows[index].case.id not in skipped]):
        return visit.link("/team")
    reviewed = reviewed_at(review, rows[0])
    differences = review.evidence.differences_of(reviewed.row.key)
    facts = {
        "reviewed": reviewed,
        "seen": replace(Seen.of(review, rows[0]), saw=()),
        "steps": trace_of(review, reviewed),
        "differences": [(difference, argument_rows(difference)) for difference in differences],
        "left": len(rows),
        "skip": visit.link("/second", skip=[*skipped, reviewed.row.case.id][-SKIPS_KEPT:]),
    }
    return Page("second", facts)


def give_name(visit: Visit) -> ActionResult:
    """What a guest has said so far is theirs under their name too. The browser keeps the name itself."""
    if not (name := tidy_name(visit["author"])):
        raise BadInput("The name is empty. Type your name.")
    if visit.person.is_guest and any(
        said.author == visit.author for said in read_annotations(visit.opened.folder)[0]
    ):
        append_annotations(visit.opened.folder, Annotation(name, Act.NAME, details={"was": visit.author}))
    return ActionResult(f"What you say is now signed {name}.")
