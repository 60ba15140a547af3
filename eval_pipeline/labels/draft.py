"""Writes a working suite around a user's labelled file."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from eval_pipeline.labels.draft_checks import DraftChecks, checks_for
from eval_pipeline.labels.draft_guess import ChooseColumns, Guess, guess_columns, input_flags, listing
from eval_pipeline.labels.draft_promptfoo import assertion_checks, is_assertion
from eval_pipeline.labels.draft_text import STARTER, starter_text, suite_text
from eval_pipeline.labels.draft_values import filled
from eval_pipeline.labels.spelling import lookalike_notes
from eval_pipeline.records.files import write_together
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import as_text, counted, excerpt
from eval_pipeline.suite.json_schema import with_schema
from eval_pipeline.suite.suite_file import FILE
from eval_pipeline.tables.cells import fold
from eval_pipeline.tables.options import ReadOptions
from eval_pipeline.tables.read import inner_rows_advice
from eval_pipeline.tables.table import Table

_CLASSES_SHOWN = 6


def draft_suite(
    source: Path,
    folder: Path,
    table: Table,
    options: dict[str, Any],
    label: str | None = None,
    inputs: Sequence[str] = (),
    ask: ChooseColumns | None = None,
) -> list[str]:
    """Writes the suite with a copy of the file, and returns what it guessed, for the user.

    `table` and `options` are what `survey` found in the file. Raises BadInput, with nothing written, if the
    label is in doubt or anything would be overwritten.
    """
    if not table.rows:
        raise BadInput(Problem("there are no cases. Add a row for each.", table.name))
    if source.resolve().is_relative_to(folder.resolve()):
        file, copied = source.resolve().relative_to(folder.resolve()).as_posix(), []
    else:
        file = f"labels-{source.name}" if source.name in (FILE, STARTER) else source.name
        copied = [file]
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"{folder} is a file. Name a folder for the suite.")
    if taken := [name for name in (FILE, STARTER, *copied) if (folder / name).exists()]:
        raise BadInput(f"{folder} already has {' and '.join(taken)}. Name a new folder.")
    try:
        guess = guess_columns(table, label, inputs, ask)
        if not label:
            _require_variety(table, guess)
    except BadInput as bad:
        advice = inner_rows_advice(source, ReadOptions(**options), len(table.rows))
        raise BadInput(*bad.problems, *[advice] * bool(advice)) from None
    checks = _checks(table, guess)
    texts = with_schema(suite_text(file, options, table, guess, checks)) | {STARTER: starter_text(guess)}
    write_together(folder, {**texts, **dict.fromkeys(copied, source)})
    return [*_account(table, options, guess, checks), *_doubts(guess), *checks.notes]


def _require_variety(table: Table, guess: Guess) -> None:
    """Raises `BadInput` for one case or one class, which is how a misread file often looks."""
    labels = {fold(as_text(value)) for value in filled([row[guess.label] for row in table.rows])}
    if len(table.rows) == 1:
        doubt = f"the file reads as one case, with the label {guess.label}"
    elif len(labels) == 1 and not is_assertion(guess.label):
        doubt = f'every {guess.label} is "{excerpt(labels.pop(), 40)}", so it may not be the label'
    else:
        return
    remedy = f"If that is right, pass --label {shlex.quote(guess.label)}. If not, name another column."
    raise BadInput(Problem(f"{doubt}. {remedy}", table.name))


def _checks(table: Table, guess: Guess) -> DraftChecks:
    values = {column: [row[column] for row in table.rows] for column in table.columns}
    if is_assertion(guess.label):
        return assertion_checks(values)
    return checks_for(guess.label, values[guess.label], bool(guess.classes))


def _account(table: Table, options: dict[str, Any], guess: Guess, checks: DraftChecks) -> list[str]:
    counts = [f"{excerpt(name, 40)} {n:,}" for name, n in list(guess.classes.items())[:_CLASSES_SHOWN]]
    more = ", …" if len(guess.classes) > len(counts) else ""
    classes = f" ({len(guess.classes)} classes: {', '.join(counts)}{more})" if counts else ""
    labels = list(filter(is_assertion, table.columns)) if is_assertion(guess.label) else [guess.label]
    used = {guess.id, *labels, *guess.inputs, *guess.predictions, *guess.slices, *guess.giveaways}
    unfit = ' ("id" has repeats or gaps)' if "id" in map(fold, table.columns) else ""
    guesses = {
        "header": ", ".join(options.get("header", ())),
        "id": guess.id or f"none{unfit}, so a hash of the inputs",
        "input": ", ".join(guess.inputs),
        "label": ", ".join(labels) + classes,
        "check": checks.summary,
        "predictions": listing(guess.predictions) or "none",
        "slices": ", ".join(guess.slices),
        "not used": listing([column for column in table.columns if column not in used]),
    }
    return [
        *(f"{table.name}: {note}" for note in table.notes),
        f"Read {counted(len(table.rows), 'case')} from {table.name}, and guessed:",
        *(f"  {part:<12} {columns}" for part, columns in guesses.items() if columns),
    ]


def _doubts(guess: Guess) -> list[str]:
    lines = [f"Warning: {note}" for note in lookalike_notes(guess.label, guess.classes)]
    if guess.other_labels:
        lines.append(
            f"The label could also be {listing(guess.other_labels)}. If so, draft anew with --label."
        )
    withheld: dict[str, list[str]] = {}
    for column, why in guess.giveaways.items():
        if column in guess.inputs:
            lines.append(f"Warning: the input {column} may give the answer away ({why}).")
        else:
            withheld.setdefault(why, []).append(column)
    if withheld:
        reasons = "; ".join(f"{listing(columns)} ({why})" for why, columns in withheld.items())
        lines.append(f"Not an input, as it may give the answer away: {reasons}.")
    if guess.doubtful:
        lines.append(f"Not an input, as it is in doubt: {listing(guess.doubtful)}.")
    if withheld or guess.doubtful:
        flags = input_flags([*guess.inputs, "COLUMN"])
        lines.append(f"If the system needs one of these, draft into a new folder with {flags}.")
    return lines
