"""Keeps an output file from replacing what a suite is made of."""

from collections.abc import Sequence
from pathlib import Path

from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.store import annotations
from eval_pipeline.suite import suite_file
from eval_pipeline.suite.suite_file import SuiteFile

_BASELINE = "baseline.jsonl"


def refuse_overwriting(suite: SuiteFile, paths: Sequence[Path]) -> None:
    """Raises `BadInput` for a folder, a path given twice, and the suite's data, code or prompts."""
    systems = [path for variant in suite.settings.variants.values() for path in variant.files(suite.folder)]
    names = [suite_file.FILE, annotations.FILE, _BASELINE, suite.settings.cases.file]
    own = {path.resolve() for path in (*(suite.folder / name for name in names), *systems)}
    targets = [path.resolve() for path in paths]
    problems = []
    for index, (path, target) in enumerate(zip(paths, targets, strict=True)):
        if target in own:
            problems.append(Problem("this is one of the suite's own files. Name another.", str(path)))
        elif target.is_dir():
            problems.append(Problem("this is a folder. Name a file.", str(path)))
        elif target in targets[:index]:
            problems.append(Problem("this is named twice. Give each format a file of its own.", str(path)))
    if problems:
        raise BadInput(*problems)
