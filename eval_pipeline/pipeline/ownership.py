"""Keeps two suites of one name from sharing their runs."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Run
from eval_pipeline.store.database import Store
from eval_pipeline.store.runs import runs_of
from eval_pipeline.suite.suite_file import SuiteFile, read_suite_file


def own_runs(store: Store, suite: SuiteFile) -> list[Run]:
    """Newest first. Raises `BadInput` if they are another folder's."""
    refuse_if_taken(suite, runs := runs_of(store, suite.name))
    return runs


def refuse_if_taken(suite: SuiteFile, runs: Sequence[Run]) -> None:
    """The name is the folder's that last ran under it, until that suite is moved, deleted or renamed."""
    last = max((run for run in runs if run.folder), key=lambda run: run.used, default=None)
    if last is None or (owner := Path(last.folder or "").resolve()) in (suite.folder, suite.own_folder):
        return
    try:
        if read_suite_file(owner).name != suite.name:
            return
    except BadInput:
        if not (owner / "suite.yaml").is_file():
            return
    # Another worktree of the repository holds the same suite.
    place = ("rev-parse", "--path-format=absolute", "--git-common-dir", "--show-prefix")
    if (here := git(suite.folder, *place)) is None or here != git(owner, *place):
        message = (
            f'the runs of "{suite.name}" in this store are those of the suite in {owner}. '
            "Give one of the two another `name:`, or another EVAL_PIPELINE_HOME."
        )
        raise BadInput(suite.problem(message, "name"))


def git(folder: Path, *arguments: str) -> str | None:
    """What it prints. None outside a repository, or without git."""
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.decode(errors="replace").strip()
