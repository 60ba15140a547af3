"""Writing a file whole, or not at all, and telling when one has changed."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

from eval_pipeline.records.problems import BadInput, Problem


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file of the same name, which takes the place of `path` once it is filled."""
    real = path.resolve()
    real.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=real.parent) as folder:
        yield (scratch := Path(folder) / path.name)
        scratch.replace(real)


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Files that a user asked for. Raises `BadInput` for those that cannot be written."""
    problems = []
    for path, content in contents.items():
        try:
            # A pipe or a device cannot be replaced.
            with nullcontext(path) if path.exists() and not path.is_file() else replacing(path) as target:
                target.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
        except OSError as error:
            problems.append(Problem(f"cannot be written: {error.strerror}. Name another file.", str(path)))
    if problems:
        raise BadInput(*problems)


@contextmanager
def replacing_unless_changed(path: Path, before: bytes) -> Iterator[Path]:
    """Replaces a user's own file. Raises `BadInput` if it no longer holds `before`."""
    try:
        # Replacing a file needs no right to write to it, so ask for that first.
        path.open("ab").close()
        with replacing(path) as scratch:
            yield scratch
            shutil.copymode(path, scratch)
            if path.read_bytes() != before:
                raise BadInput(Problem("it was changed just now, and was left alone. Try again.", path.name))
    except OSError as error:
        message = f"cannot be written: {error.strerror}. Nothing was changed."
        raise BadInput(Problem(message, path.name)) from None


def stamp(path: Path) -> tuple[int, ...]:
    """Changes whenever the file does. Empty if there is none."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_size, status.st_ino


def names_in_folder(folder: Path) -> set[str]:
    """Empty if it cannot be listed."""
    try:
        return set(os.listdir(folder))  # noqa: PTH208
    except (OSError, ValueError):
        return set()
