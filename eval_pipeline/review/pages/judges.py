"""Making a judge of a mode. The address holds the draft, so only measuring it pays."""

from dataclasses import replace
from typing import Any

from eval_pipeline.pipeline.judge_drafting import JudgeDraft, JudgeOptions, NoJudgeModel, draft_judge
from eval_pipeline.pipeline.judge_measuring import accept_judge, measure_judge
from eval_pipeline.pipeline.spending import Listener, SpendingLimits
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import counted
from eval_pipeline.review.visit import ActionResult, Page, Visit, edits_suite_file

_LONGEST_ADDRESS = 30_000


def judge_page(visit: Visit) -> Page:
    facts: dict[str, Any] = {"mode": visit["mode"], "measured": None, "problems": [], "has_judge": False}
    try:
        draft = _draft(visit)
    except NoJudgeModel:
        return Page("judge", facts)
    except BadInput as bad:
        return Page("judge", facts | {"problems": [problem.message for problem in bad.problems]})
    measured = measure_judge(visit.review, visit.opened.file, draft)
    return Page("judge", facts | {"measured": measured, "has_judge": draft.replaces is not None})


def act(visit: Visit) -> ActionResult:
    """Measures or accepts a judge.

    Both buttons send the one form, so that a rubric cannot be edited and then accepted unmeasured.
    """
    return _accept(visit) if visit["act"] == "accept" else _measure(visit)


def _measure(visit: Visit) -> ActionResult:
    review, draft = visit.review, _draft(visit)
    asked = {"model": draft.check.model, "rubric": draft.check.rubric, "redraft": visit["redraft"]}
    if len(address := visit.link("/judge", None, mode=draft.mode, **asked)) > _LONGEST_ADDRESS:
        raise BadInput("That rubric is too long for this page. Shorten it, or use `eval-pipeline judge`.")
    limits = SpendingLimits.of(review.suite, None, None, Listener())
    measured = measure_judge(review, visit.opened.file, draft, limits)
    if not measured.verdicts:
        raise BadInput(*measured.warnings)
    done = f"Measured on {counted(len(measured.verdicts), 'case')}."
    return ActionResult(f"{done} {measured.stopped}".strip(), address)


@edits_suite_file
def _accept(visit: Visit) -> ActionResult:
    draft = _draft(visit)
    measured = measure_judge(visit.review, visit.opened.file, draft)
    if visit["shown"] != measured.version:
        raise BadInput("The judge or the decisions have changed since these rates. Measure it again first.")
    accept_judge(visit.review, draft, measured, visit.author)
    return ActionResult(f"{draft.name} counts {draft.mode} from the next run on.", visit.link("/modes"))


def _draft(visit: Visit) -> JudgeDraft:
    options = JudgeOptions(visit["model"].strip() or None, redraft=bool(visit["redraft"]))
    if "rubric" in visit.given:
        options = replace(options, rubric=visit["rubric"])
    return draft_judge(visit.review, visit.opened.file, visit["mode"], options)
