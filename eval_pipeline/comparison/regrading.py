"""Finds a run to compare, in the store or in a file, and reads it on today's labels and checks."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from eval_pipeline.export.run_files import FileView, analysis_of_file
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.choosing import find_run
from eval_pipeline.pipeline.today import marked
from eval_pipeline.pipeline.view import RunView, Scope
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.run import Run
from eval_pipeline.store.database import open_store
from eval_pipeline.suite.suite import Suite


def regraded(suite: Suite, run: Run | str | None, cases: Sequence[str] | None = None) -> Analysis:
    """A run on today's labels and checks; a name is read as on the command line.

    One that is no run's or variant's may be a pinned or packed file, here or in the suite's folder.
    """
    store = open_store()
    try:
        found = run if isinstance(run, Run) else find_run(store, suite, run)
    except BadInput:
        if not isinstance(run, str) or run in suite.settings.variants:
            raise
        if path := next((path for path in (Path(run), suite.folder / run) if os.path.isfile(path)), None):  # noqa: PTH113
            return analysis_of_file(suite, path, cases)
        if Path(run).suffix in (".jsonl", ".json", ".gz"):
            raise BadInput(
                Problem("there is no such file. `eval-pipeline pin` writes a baseline.", run)
            ) from None
        raise
    scope = replace(Scope.whole(store, found), cases=None if cases is None else tuple(cases))
    return Analysis(RunView.on(store, suite, scope))


def as_of_today(side: Analysis) -> Analysis:
    """Marks a stored run if its system has changed since."""
    return side if isinstance(side.view, FileView) else replace(side, view=marked(side.view))
