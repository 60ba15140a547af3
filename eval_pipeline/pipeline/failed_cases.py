"""The cases that a run was asked to call, and for which it has no answer."""

from eval_pipeline.grading.rows import Status
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.store.requested import load_requested


def cut_off_cases(view: RunView) -> set[str]:
    """Returns the cases that the run was asked to call, and of which a result is missing."""
    with view.store.reading() as connection:
        requested = load_requested(connection, view.run)
    missing = (row.case for row in view.all_rows if row.result is None)
    return {case.id for case in missing if (case.id, case.input_hash) in requested}


def failed_cases(view: RunView) -> set[str]:
    """Returns the cases that errored or were cut off."""
    return cut_off_cases(view) | {case for case, status in view.statuses.items() if status is Status.ERRORED}
