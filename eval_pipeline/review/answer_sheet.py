"""A spreadsheet of logged results, in which a person fills in the right answers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from eval_pipeline.follow.regression_cases import Form, NewCase, regression_form
from eval_pipeline.records.grade import Outcome
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import as_text, unwrapped
from eval_pipeline.review.answering import (
    SavedAnswers,
    given_values,
    input_mark,
    new_case,
    replies_in,
    result_mark,
    save_answers,
)
from eval_pipeline.review.open_suite import OpenSuite, Review
from eval_pipeline.review.sheet_import import cell_text
from eval_pipeline.tables.cells import as_bool, fold
from eval_pipeline.tables.read import read_table
from eval_pipeline.tables.table import Table
from eval_pipeline.tables.write import table_bytes

_SHOWN = ("case", "logged_input", "logged_output", "logged_verdict")
_IS_RIGHT, _KEY = "output_is_right", "key"
_CELL_CHARACTERS = 30_000
"""A little less than Excel can hold."""


def read_answer_sheet(path: Path, name: str | None = None) -> Table | None:
    """The file's table, or None if there is no file or it is another kind of sheet. Raises `BadInput`."""
    if not (path.is_file() and path.stat().st_size):
        return None
    table = read_table(path, name=name, expect=[*_SHOWN, _IS_RIGHT, _KEY, "modes", "notes"])
    return table if {*_SHOWN[1:], _IS_RIGHT} & {*table.columns} else None


def export_answers(review: Review, rows: Sequence[int], earlier: Table | None = None) -> tuple[bytes, int]:
    """Returns a CSV file with the `earlier` sheet's rows as they are, and how many rows it adds to them."""
    kept = earlier.rows if earlier else []
    listed = {as_text(row.get(_KEY)).partition(".")[0] for row in kept}
    new = [_shown(review, index) for index in rows if input_mark(review.view.rows[index]) not in listed]
    form = regression_form(review.suite, review.view.all_rows[0].case)
    asked = [field.name for field in form.open_fields] + [_IS_RIGHT] * bool(form.label)
    names = dict.fromkeys([*(earlier.columns if earlier else ()), *_SHOWN, *asked, _KEY])
    columns = {name: [row.get(name) for row in (*kept, *new)] for name in names}
    return table_bytes(columns, Path("sheet.csv")), len(new)


def import_answers(opened: OpenSuite, table: Table) -> SavedAnswers:
    """Adds each row that has an answer. Raises `BadInput` with all the sheet's problems, and adds none."""
    if _KEY not in table.columns:
        raise BadInput(Problem(f"the column `{_KEY}` is gone. Export the sheet again.", table.name))

    @cache
    def of_run(run: str) -> tuple[Review, dict[str, int], Form]:
        review = opened.review(run)
        places = {result_mark(row): index for index, row in enumerate(review.view.rows)}
        return review, places, regression_form(review.suite, review.view.all_rows[0].case)

    def read(row: dict[str, Any], where: Problem) -> NewCase | None:
        typed = {name: cell_text(cell) for name, cell in row.items() if name not in (*_SHOWN, _KEY)}
        if not any(typed.values()):
            return None
        mark, _, run = cell_text(row[_KEY]).partition("/")
        if not run:
            raise BadInput(Problem("it is empty or was changed. Export the row again.", column=_KEY))
        review, places, form = of_run(run)
        if absent := [f.name for f in form.open_fields if f.required and f.name not in typed]:
            raise BadInput(f'there is no column "{absent[0]}". Give it that name again.')
        if mark not in places:
            raise BadInput(f"the run {run} no longer shows this result. Delete the row, and export again.")
        values = given_values(form, review.view.rows[places[mark]], typed, _is_yes(typed.get(_IS_RIGHT, "")))
        return new_case(review, places[mark], values, where) if values else None

    cases, problems = [], list[Problem]()
    for row, line in zip(table.rows, table.lines, strict=True):
        try:
            cases.append(read(row, Problem("", table.name, line)))
        except BadInput as bad:
            problems += [p if p.file else replace(p, file=table.name, line=line) for p in bad.problems]
    try:
        if problems:
            raise BadInput(*dict.fromkeys(problems))
        saved = save_answers(opened.file, [case for case in cases if case], cases.count(None))
    except BadInput as bad:
        raise BadInput(*bad.problems, "Nothing was saved.") from None
    return replace(saved, notes=[*(f"{table.name}: {note}" for note in table.notes), *saved.notes])


def _shown(review: Review, index: int) -> dict[str, str]:
    row, grades = review.view.rows[index], review.grades[index].grades.values()
    reasons = "; ".join(grade.reason for grade in grades if grade.outcome is Outcome.FAILED)
    outcome = review.row_index.outcomes[index].replace(Outcome.NOT_APPLICABLE, "unrated")
    output = as_text(row.result and row.result.output)
    if (replies := replies_in(row)) > 1:
        output = f"[The last of {replies} replies] {output}"
    cells = (
        row.case.id,
        unwrapped(row.case.inputs),
        output,
        f"failed: {reasons}" if reasons and outcome == "failed" else outcome,
    )
    shown = {name: as_text(cell)[:_CELL_CHARACTERS] for name, cell in zip(_SHOWN, cells, strict=True)}
    return shown | {_KEY: f"{result_mark(row)}/{review.view.run.name}"}


def _is_yes(text: str) -> bool:
    try:
        return bool(text) and (fold(text) in ("x", "✓") or as_bool(text))
    except ValueError:
        raise BadInput(
            Problem(f'"{text}" is not yes or no. Write yes, or leave it empty.', column=_IS_RIGHT)
        ) from None
