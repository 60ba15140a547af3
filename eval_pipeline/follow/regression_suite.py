"""Drafts the labelled suite around a log's own file of regression cases."""

import shlex
from pathlib import Path

from eval_pipeline.follow.regression_cases import LABEL, OWN_FILE, target_folder
from eval_pipeline.labels.draft_checks import checks_for
from eval_pipeline.labels.draft_guess import Guess
from eval_pipeline.labels.draft_text import STARTER, starter_text, suite_text
from eval_pipeline.labels.draft_values import classes_of
from eval_pipeline.records.files import write_together
from eval_pipeline.suite.json_schema import with_schema
from eval_pipeline.suite.quoting import inline
from eval_pipeline.suite.suite_file import FILE, REGRESSIONS, SuiteFile
from eval_pipeline.tables.read import read_table


def draft_regression_suite(suite: SuiteFile) -> list[str]:
    """Writes the suite if there are cases and no suite for them yet. Returns what to tell the user."""
    folder, path = suite.folder / REGRESSIONS, suite.folder / OWN_FILE
    if target_folder(suite) or not path.is_file():
        return []
    inputs = suite.settings.cases.input
    table = read_table(path, expect=[LABEL, *inputs])
    answers = [row.get(LABEL) for row in table.rows]
    checks = checks_for(LABEL, answers, bool(classes_of(answers)))
    # With no classes the label gets no vocabulary, so that a later case may have a new one.
    guess = Guess("id", inputs, LABEL, {}, False, [], [], [], [], {})
    text = suite_text(f"../{OWN_FILE}", {}, table, guess, checks)
    name = inline(f"{suite.name}_{REGRESSIONS}")
    texts = with_schema(text.replace("\ncases:\n", f"\nname: {name}\n\ncases:\n", 1))
    starter = {} if (folder / STARTER).exists() else {STARTER: starter_text(guess)}
    write_together(folder, texts | starter)
    shown = str(folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder)
    return [
        f"Wrote a suite for them in {shown}. Its check, which you can change in {FILE}, is {checks.summary}.",
        *checks.notes,
        f"Make its {STARTER} call your app. Then: eval-pipeline run {shlex.quote(shown)}",
    ]
