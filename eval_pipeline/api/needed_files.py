"""The files that a suite needs from the folder in which its paths start."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from eval_pipeline.pipeline.systems import TodaysSystem
from eval_pipeline.store.database import open_store
from eval_pipeline.store.reads import load_files, reads_topic
from eval_pipeline.store.runs import list_runs
from eval_pipeline.suite.suite import Suite
from eval_pipeline.variants.file_hashes import name_from
from eval_pipeline.variants.fingerprint import matching, watched
from eval_pipeline.variants.sources import source_files


def needed_files(suite: Suite, data: dict[str, Any], target: Path, besides: Collection[str]) -> list[str]:
    """Those to copy to `target`, by their paths. A module that a given function imports stays where it is."""
    folder, settings = suite.folder, suite.settings
    paths = set(_read_by_runs(suite))
    for text in _texts([data["cases"]["file"], data["variants"], data["checks"]]):
        if (file := text.rpartition(":")[0]).endswith(".py"):
            paths.update([] if file in besides else source_files(folder, text))
        elif not Path(text).is_absolute():
            paths.add(folder / text)
    for variant in settings.variants.values():
        paths.update(watched(variant, folder))
    for check in settings.checks.values():
        paths.update(path for glob in getattr(check, "watch", ()) for path in matching(folder, glob))
    of_files = [name for name, column in settings.cases.columns.items() if column.file]
    paths.update(
        folder / case.row[name].strip() for case in suite.cases for name in of_files if case.row[name]
    )
    # Not `Path.is_file`, which raises for a prompt that is too long to be a file's name.
    names = {name_from(folder, path) for path in paths if os.path.isfile(path)}  # noqa: PTH113
    # A hidden file, such as .env, may hold secrets. This leaves out the files above the folder too.
    inside = (name for name in names if not any(part.startswith(".") for part in Path(name).parts))
    secret = {getattr(variant, "env_file", None) for variant in settings.variants.values()}
    return [] if target == folder else sorted(set(inside) - set(besides) - secret)


def _read_by_runs(suite: Suite) -> Iterator[Path]:
    with open_store().reading() as connection:
        runs = list_runs(connection, suite.name)
        for variant in suite.settings.variants.values():
            system = TodaysSystem(connection, suite, variant)
            for run in (run for run in runs if not system.changes_since(run)):
                reads = load_files(connection, suite.name, reads_topic(run.id, run.fingerprint))
                yield from (
                    suite.folder / name for name, read in reads.items() if read and not name.endswith(".py")
                )


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _texts(item)
