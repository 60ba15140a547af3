"""Writes what a user asked for, whole or not at all."""

import uuid
from collections.abc import Mapping
from pathlib import Path

from eval_pipeline.records.problems import BadInput, Problem


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Makes the folders, and replaces each file at once. Raises `BadInput` for those that it could not."""
    problems = []
    for path, content in contents.items():
        try:
            _write(path, content.encode(errors="replace") if isinstance(content, str) else content)
        except OSError as error:
            problems.append(Problem(f"cannot be written: {error.strerror}. Name another file.", str(path)))
    if problems:
        raise BadInput(*problems)


def _write(path: Path, content: bytes) -> None:
    if path.exists() and not path.is_file():
        # A pipe or a device cannot be replaced.
        path.write_bytes(content)
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.write_bytes(content)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
