"""Cases that are a DataFrame or a list of dicts, validated as a labelled file is."""

import copy
import re
from dataclasses import replace

from eval_pipeline.labels.read import Labels, expected_columns, labels_in
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.suite.suite_file import SuiteFile
from eval_pipeline.tables.in_memory import MemoryRows
from eval_pipeline.tables.objects import objects_table


def labels_of(given: MemoryRows, suite: SuiteFile) -> Labels:
    """The cases of these rows, as a JSON Lines file of them would give.

    Problems name a row, and no line. Raises `BadInput` only if this is no table at all.
    """
    settings = suite.settings.cases

    def placed(problem: Problem) -> Problem:
        if problem.file != given.name:
            return problem
        message = re.sub(
            r"already on line (\d+)\.", lambda n: f"already in {place(int(n[1]))}.", problem.message
        )
        is_of_row = problem.line and not message.startswith("there is no column")
        where = f"{given.name}, {place(problem.line or 0)}" if is_of_row else given.name
        return Problem(message, where, column=problem.column)

    def place(line: int) -> str:
        return given.places[line - 1]

    items = list(enumerate(copy.deepcopy(given.rows), 1))
    try:
        table = objects_table(items, given.name, expected_columns(suite), list(given.notes))
    except BadInput as bad:
        raise BadInput(*map(placed, bad.problems)) from None
    if given.index and "id" not in settings.model_fields_set:
        suite = suite.with_settings(cases=settings.model_copy(update={"id": given.index}))
    labels = labels_in(replace(table, decimal_comma=bool(settings.decimal_comma)), suite)
    return replace(labels, problems=list(map(placed, labels.problems)))
