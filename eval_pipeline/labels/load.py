"""Loads a suite, and finds everything that is wrong with it before any call is made."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from eval_pipeline.labels.read import Labels
from eval_pipeline.labels.recordings import with_recordings
from eval_pipeline.labels.source import source_of
from eval_pipeline.labels.validation import (
    expression_problems,
    holdout_problems,
    metric_problems,
    setting_notes,
    setting_problems,
)
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.suite.held_out_text import without_held_out_text
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import FILE, SuiteFile, read_suite_file, slug


def load_suite(folder: Path | str, day: str | None = None) -> Suite:
    """Raises `BadInput` with all the problems of suite.yaml, the labels and the variants at once.

    A suite that follows a folder has the cases of `day`, or of its latest day.
    """
    file = read_suite_file(folder)
    return with_cases(source_of(file).for_run(file, day), source_of(file).read)


def load_for_grading(folder: Path | str, day: str | None = None) -> Suite:
    """Like `load_suite`, for a caller that calls no variant. A large recorded file is not read."""
    file = read_suite_file(folder)
    return with_cases(source_of(file).for_run(file, day), source_of(file).read, replays=False)


def with_cases(file: SuiteFile, read: Callable[[SuiteFile], Labels], replays: bool = True) -> Suite:
    """The suite of these settings, with the cases that `read` gives. Raises `BadInput` with all problems."""
    problems = setting_problems(file)
    pins: dict[str, Any] = {}
    for name, check in file.settings.checks.items():
        try:
            pins[name] = check.pin(file.folder)
        except BadInput as bad:
            problems += [p if p.file else file.problem(p.message, "checks", name) for p in bad.problems]
    try:
        labels = read(file)
    except BadInput as bad:
        raise BadInput(*problems, *bad.problems) from None
    suite = Suite(
        file.folder,
        file.settings,
        file.lines,
        file.saved_in,
        cases=labels.cases,
        columns=labels.columns,
        pins=pins,
        notes=[f"{file.settings.cases.origin}: {note}" for note in labels.notes],
    )
    suite, of_recordings = with_recordings(suite, large_too=replays)
    # A bad id in the labels would otherwise be reported again for each recorded file.
    problems += [] if labels.problems else of_recordings
    in_expressions = list(expression_problems(suite))
    problems += in_expressions or ([] if labels.problems else list(metric_problems(suite)))
    problems += [] if labels.problems else holdout_problems(suite)
    if problems or labels.problems:
        raise BadInput(*sorted(problems, key=lambda problem: problem.line or 0), *labels.problems)
    return without_held_out_text(replace(suite, notes=[*suite.notes, *setting_notes(suite)]))


def load_suites(folders: Sequence[Path]) -> list[Suite]:
    """Raises `BadInput` with the problems of all of them, each under its suite's folder."""
    if len(folders) == 1:
        return [load_suite(folders[0])]
    suites: dict[str, Suite] = {}
    problems = []
    for folder in folders:
        try:
            suite = load_suite(folder)
        except BadInput as bad:
            problems += [replace(p, file=p.file and str(folder / p.file)) for p in bad.problems]
            continue
        if (other := suites.setdefault(slug(suite.name), suite)).folder != suite.folder:
            problems.append(
                Problem(f"{other.folder} has the same name. Give one a `name:`.", str(folder / FILE))
            )
    if problems:
        raise BadInput(*problems)
    return list(suites.values())
