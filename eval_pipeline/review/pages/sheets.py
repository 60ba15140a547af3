"""The spreadsheet of notes and decisions going down, and that or one of right answers coming up."""

import base64
import tempfile
from pathlib import Path

from starlette.responses import Response

from eval_pipeline.follow.regression_cases import regression_file
from eval_pipeline.records.problems import BadInput
from eval_pipeline.review.answer_sheet import import_answers, read_answer_sheet
from eval_pipeline.review.people import tidy_name
from eval_pipeline.review.sheet_export import export_sheet
from eval_pipeline.review.sheet_import import import_sheet
from eval_pipeline.review.visit import ActionResult, Visit


def download(visit: Visit) -> Response:
    headers = {"content-disposition": 'attachment; filename="annotations.csv"', "cache-control": "no-store"}
    return Response(export_sheet(visit.review)[0], headers=headers, media_type="text/csv")


def upload(visit: Visit) -> ActionResult:
    try:
        content = base64.b64decode(visit["file"], validate=True)
    except ValueError:
        raise BadInput("The file did not arrive whole. Pick it again.") from None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "sheet"
        path.write_bytes(content)
        name = visit["file.name"] or "the file"
        if answers := read_answer_sheet(path, name):
            with visit.opened.undoer.recording(regression_file(visit.opened.file)) as undo:
                saved = import_answers(visit.opened, answers)
            return ActionResult(str(saved), undo=undo)
        imported = import_sheet(visit.review, path, tidy_name(visit["by"]) or visit.author, name)
    return ActionResult(
        str(imported),
        go=visit.link("/team") if imported.clashes else None,
        undo=[said.id for said in imported.saved],
    )
