"""Giving the right answers to many logged results at once."""

import shlex
from dataclasses import asdict, replace

from starlette.responses import Response

from eval_pipeline.follow.regression_cases import (
    regression_file,
    regression_form,
    require_a_log,
    target_folder,
)
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.review import browsing
from eval_pipeline.review.answer_sheet import export_answers
from eval_pipeline.review.answering import given_values, new_case, result_mark, save_answers
from eval_pipeline.review.browsing import place_of, reviewed_at
from eval_pipeline.review.pages.cases import case_link
from eval_pipeline.review.picking import pick
from eval_pipeline.review.visit import ActionResult, Page, Visit, whole_number

PAGE_SIZE = 10


def answers_page(visit: Visit) -> Page:
    review, number = visit.review, max(visit.number("page") or 1, 1)
    rows = _picked(visit, number * PAGE_SIZE + 1)[(number - 1) * PAGE_SIZE :]
    shown = [
        (reviewed_at(review, index), result_mark(review.view.rows[index]), case_link(visit, index))
        for index in rows[:PAGE_SIZE]
    ]
    facts = {
        "wanted": visit.filter,
        "filters": asdict(visit.filter),
        "suite_folder": shlex.quote(str(folder.resolve()))
        if (folder := target_folder(visit.opened.file))
        else None,
        "lists": browsing.LISTS,
        "shown": shown,
        "form": regression_form(visit.opened.file, review.view.all_rows[0].case),
        "number": number,
        "more": len(rows) > PAGE_SIZE,
    }
    return Page("answers", facts)


def download(visit: Visit) -> Response:
    content, _ = export_answers(visit.review, _picked(visit, visit.number("sample")))
    headers = {"content-disposition": 'attachment; filename="answers.csv"', "cache-control": "no-store"}
    return Response(content, headers=headers, media_type="text/csv")


def save(visit: Visit) -> ActionResult:
    review, file, cases = visit.review, visit.opened.file, []
    require_a_log(file)
    form = regression_form(file, review.view.all_rows[0].case)
    for n in visit.all("row"):
        index = place_of(review, visit[f"id.{n}"], whole_number(visit[f"repeat.{n}"]))
        row, where = review.view.rows[index], Problem("", f"Case {visit[f'id.{n}']}")
        if result_mark(row) != visit[f"mark.{n}"]:
            raise BadInput(f"Case {row.case.id} has changed. Reload the page.")
        try:
            values = given_values(form, row, visit.prefixed(f"cell.{n}."), bool(visit[f"right.{n}"]))
        except BadInput as bad:
            raise BadInput(*(replace(problem, file=where.file) for problem in bad.problems)) from None
        cases += [new_case(review, index, values, where)] if values else []
    if not cases:
        raise BadInput("No case has an answer yet. Fill one in, or tick that its output is right.")
    with visit.opened.undoer.recording(regression_file(file)) as undo:
        saved = save_answers(file, cases, len(visit.all("row")) - len(cases))
    return ActionResult(str(saved), undo=undo)


def _picked(visit: Visit, size: int | None) -> list[int]:
    require_a_log(visit.opened.file)
    return pick(visit.review, browsing.select(visit.review, visit.filter), size)
