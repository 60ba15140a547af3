"""The ranking, and the vocabulary of modes."""

from collections import Counter

from starlette.responses import PlainTextResponse, Response

from eval_pipeline.export.briefing import brief_of
from eval_pipeline.grading.rows import result_frame
from eval_pipeline.pipeline.reporting import case_counts
from eval_pipeline.pipeline.spending import Listener
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import counted
from eval_pipeline.report.brief_markdown import brief_markdown
from eval_pipeline.report.report_document import details, fields_table
from eval_pipeline.review import browsing, drafting, naming
from eval_pipeline.review.browsing import Filter, place_of, reviewed_at
from eval_pipeline.review.open_suite import Review
from eval_pipeline.review.pages import paid
from eval_pipeline.review.pages.cases import case_link, ticked_rows
from eval_pipeline.review.paid_work import PaidWork
from eval_pipeline.review.visit import ActionResult, Page, Visit, edits_suite_file
from eval_pipeline.triage.modes import Mode

_MOST_DISPUTES = 50
_MOST_TO_SPLIT = 200


def ranking_page(visit: Visit) -> Page:
    review = visit.review
    differing = browsing.check_disputes(review)
    facts = {
        "ranking": review.ranking,
        "headline": review.headline,
        "evidence": review.evidence,
        "details": details(review.evidence),
        "fields": fields_table(review.evidence),
        "counts": case_counts(review.view),
        "sample": browsing.sample_progress(review),
        "noted": len(browsing.select(review, Filter("noted"))),
        "uncounted": _uncounted_modes(review),
        "disputed": len(differing),
        "disputes": [
            (d, reviewed_at(review, index), case_link(visit, index))
            for d in differing[:_MOST_DISPUTES]
            for index in [place_of(review, d.case_id, d.repeat)]
        ],
    }
    return Page("ranking", facts)


def _uncounted_modes(review: Review) -> dict[str, int]:
    """Returns each mode that has no row in the ranking, with the number of cases that it is suggested for."""
    ranked = {row.mode for row in review.ranking.rows}
    suggested = {(f.proposal.mode, f.case_id) for f in review.confirmed_modes if f.proposal and f.undecided}
    cases = Counter(mode for mode, _ in suggested)
    return {name: cases[name] for name in review.settings.modes if name not in ranked}


def brief_page(visit: Visit) -> Response:
    brief = brief_of(visit.review, visit["mode"] or None, visit.opened.folder)
    return PlainTextResponse(brief_markdown(brief), headers={"cache-control": "no-store"})


def modes_page(visit: Visit) -> Page:
    review = visit.review
    drafted = visit.opened.drafted.get(review.drafts_key)
    waiting = drafted and any(draft.name not in review.settings.modes for draft in drafted.drafts)
    return Page("modes", {"ranked": {row.mode: row for row in review.ranking.rows}, "has_drafts": waiting})


def draft(visit: Visit) -> ActionResult:
    review, use_model = visit.review, visit["by"] == "model"

    def work(listener: Listener | None = None) -> str:
        visit.opened.drafted[review.drafts_key] = drafted = drafting.draft_modes(review, use_model, listener)
        return f"Drafted {counted(len(drafted.drafts), 'mode')}."

    if not use_model:
        return ActionResult(work(), visit.link("/drafts"))
    title = f"Drafting modes with {drafting.triage_model(review)}"
    return paid.start(visit, PaidWork(title, work, back=visit.link("/modes"), then=visit.link("/drafts")))


def drafts_page(visit: Visit) -> Page | str:
    review = visit.review
    if (drafted := visit.opened.drafted.get(review.drafts_key)) is None:
        return visit.link("/modes")
    drafts = [
        (d, drafting.draft_harm(d, review)) for d in drafted.drafts if d.name not in review.settings.modes
    ]
    return Page("drafts", {"drafted": drafted, "drafts": drafts})


def propose(visit: Visit) -> ActionResult:
    review, ranking = visit.review, visit.link("/ranking")

    def work(listener: Listener) -> str:
        covered = drafting.buy_proposals(review, listener)
        return f"The triage model has proposed for {counted(covered, 'failure')}."

    title = f"Asking {drafting.triage_model(review)} for proposals"
    return paid.start(visit, PaidWork(title, work, back=ranking, then=ranking))


@edits_suite_file
def add(visit: Visit) -> ActionResult:
    modes = [(visit[f"name.{n}"], _mode(visit, f".{n}")) for n in visit.all("ticked")]
    return ActionResult(
        f"Added {counted(len(naming.add_modes(visit.opened.folder, modes)), 'mode')} to suite.yaml."
    )


@edits_suite_file
def edit(visit: Visit) -> ActionResult:
    was, now = visit.prefixed("was."), visit.prefixed("now.")
    if (when := now.get("when", "").strip()) and when != was.get("when"):
        try:
            result_frame([], [], visit.review.suite.columns).paths(when)
        except ValueError as error:
            raise BadInput(f"In the condition, {error}") from None
    if now.get("about", "").strip() and not was.get("about"):
        was["about"] = _withheld_about(visit, visit["was.name"])
    naming.edit_mode(visit.opened.folder, visit["was.name"], was, now, visit.author)
    return ActionResult(f"Saved {now.get('name') or visit['was.name']} in suite.yaml.")


def _withheld_about(visit: Visit, name: str) -> str:
    """Returns the mode's definition if the form left it out for quoting a held-out case."""
    written, shown = visit.opened.file.settings.modes.get(name), visit.review.settings.modes.get(name)
    return written.about if written and shown and not shown.about else ""


@edits_suite_file
def merge(visit: Visit) -> ActionResult:
    naming.merge_modes(visit.opened.folder, visit["mode"], visit["into"], visit.author)
    return ActionResult(f"Merged {visit['mode']} into {visit['into']}, with its decisions.")


@edits_suite_file
def remove(visit: Visit) -> ActionResult:
    naming.remove_mode(visit.opened.folder, visit["mode"])
    return ActionResult(f"Removed {visit['mode']}.")


def split_page(visit: Visit) -> Page:
    review, wanted = visit.review, Filter(mode=visit["mode"])
    naming.refuse_splitting_coded(wanted.mode, review.settings.modes.get(wanted.mode, Mode()))
    rows = sorted(browsing.select(review, wanted), key=lambda index: not review.findings[index].decided)
    reviewed_results = [
        (reviewed_at(review, index), case_link(visit, index, wanted)) for index in rows[:_MOST_TO_SPLIT]
    ]
    mode = review.settings.modes.get(wanted.mode, Mode())
    return Page(
        "split", {"name": wanted.mode, "mode": mode, "reviewed_results": reviewed_results, "total": len(rows)}
    )


@edits_suite_file
def split(visit: Visit) -> ActionResult:
    rows = list(ticked_rows(visit).values())
    naming.split_mode(visit.review, visit["mode"], visit["name"], _mode(visit), rows, visit.author)
    cases = {visit.review.view.rows[index].case.id for index in rows}
    return ActionResult(f"Moved {counted(len(cases), 'case')} to {visit['name']}.")


def _mode(visit: Visit, suffix: str = "") -> Mode:
    return Mode.model_validate(
        {
            "harm": naming.read_harm(visit[f"harm{suffix}"]),
            "about": visit[f"about{suffix}"].strip(),
            "examples": list(filter(None, map(str.strip, visit[f"examples{suffix}"].splitlines()))),
            "groups": visit.all(f"group{suffix}"),
        }
    )
