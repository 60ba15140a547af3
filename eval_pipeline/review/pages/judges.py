"""Making a judge of a mode. Only measuring it pays."""

from dataclasses import replace
from typing import Any

from eval_pipeline.pipeline.judge_drafting import JudgeDraft, JudgeOptions, NoJudgeModel, draft_judge
from eval_pipeline.pipeline.judge_measuring import accept_judge, measure_judge
from eval_pipeline.pipeline.spending import Listener, SpendingLimits
from eval_pipeline.records.grade import UNASKED
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import counted
from eval_pipeline.report.phrases import cases_of
from eval_pipeline.review.open_suite import Review
from eval_pipeline.review.pages import paid
from eval_pipeline.review.paid_work import PaidWork
from eval_pipeline.review.visit import ActionResult, Page, Visit, edits_suite_file


def judge_page(visit: Visit) -> Page:
    facts: dict[str, Any] = {"mode": visit["mode"], "measured": None, "problems": [], "has_judge": False}
    try:
        draft = _draft(visit)
    except NoJudgeModel:
        return Page("judge", facts)
    except BadInput as bad:
        return Page("judge", facts | {"problems": [problem.message for problem in bad.problems]})
    measured = measure_judge(visit.review, visit.opened.file, draft)
    facts |= {"measured": measured, "has_judge": draft.replaces is not None}
    return Page("judge", facts | {"count": _count(visit.review, draft)})


def _count(review: Review, draft: JudgeDraft) -> str | None:
    """Returns the mode's number of cases, once its accepted judge has been asked about the whole run."""
    if draft.replaces is None or draft.name not in review.settings.checks:
        return None
    if any(graded.grades[draft.name].kind == UNASKED for graded in review.grades):
        return None
    return next((cases_of(row) for row in review.ranking.rows if row.mode == draft.mode), "0")


def act(visit: Visit) -> ActionResult:
    """Measures or accepts a judge.

    Both buttons send the one form, so that a rubric cannot be edited and then accepted unmeasured.
    """
    return _accept(visit) if visit["act"] == "accept" else _measure(visit)


def _measure(visit: Visit) -> ActionResult:
    review, file, draft = visit.review, visit.opened.file, _draft(visit)

    def work(listener: Listener) -> str:
        measured = measure_judge(review, file, draft, SpendingLimits.of(review.suite, None, None, listener))
        if not measured.verdicts:
            raise BadInput(*measured.warnings)
        return f"Measured on {counted(len(measured.verdicts), 'case')}. {measured.stopped}".strip()

    page = visit.link("/judge", None, mode=draft.mode, measured=1)
    return paid.start(visit, PaidWork(f"Measuring the judge of “{draft.mode}”", work, back=page, then=page))


@edits_suite_file
def _accept(visit: Visit) -> ActionResult:
    draft = _draft(visit)
    measured = measure_judge(visit.review, visit.opened.file, draft)
    if visit["shown"] != measured.version:
        raise BadInput("The judge or the decisions have changed since these rates. Measure it again first.")
    accept_judge(visit.review, draft, measured, visit.author)
    return ActionResult(f"{draft.name} counts {draft.mode} from the next run on.", visit.link("/modes"))


def _draft(visit: Visit) -> JudgeDraft:
    model = visit["model"].strip() or None
    options = JudgeOptions(model, redraft=bool(visit["redraft"]), measured=bool(visit["measured"]))
    if "rubric" in visit.given:
        options = replace(options, rubric=visit["rubric"])
    return draft_judge(visit.review, visit.opened.file, visit["mode"], options)
