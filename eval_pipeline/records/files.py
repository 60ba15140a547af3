"""Writing a file whole, or not at all, and telling when one has changed."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from eval_pipeline.records.problems import BadInput, Problem


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file of the same name, which takes the place of `path` once it is filled."""
    real = path.resolve()
    new_folders = [folder for folder in real.parents if not folder.exists()]
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=real.parent) as folder:
            yield (scratch := Path(folder) / path.name)
            scratch.replace(real)
    except BaseException:
        for new in new_folders:
            with suppress(OSError):
                new.rmdir()
        raise


def write_files(contents: Mapping[Path, str | bytes | Iterator[bytes]]) -> None:
    """Files that a user asked for. Raises `BadInput` for those that cannot be written."""
    problems = []
    for path, content in contents.items():
        try:
            # A pipe or a device cannot be replaced.
            with nullcontext(path) if path.exists() and not path.is_file() else replacing(path) as target:
                _fill(target, content)
        except OSError as error:
            problems.append(Problem(f"cannot be written: {error.strerror}. Name another file.", str(path)))
    if problems:
        raise BadInput(*problems)


def write_together(folder: Path, contents: Mapping[str, str | bytes | Path]) -> None:
    """Writes all of a folder's files, by their names in it, or raises `BadInput` with none written.

    A `Path` is a file to copy.
    """
    try:
        with ExitStack() as stack:
            for name, content in contents.items():
                _fill(stack.enter_context(replacing(folder / name)), content)
    except OSError as error:
        message = f"cannot be written: {error.strerror}. Nothing was saved."
        raise BadInput(Problem(message, str(folder))) from None


def _fill(path: Path, content: str | bytes | Path | Iterator[bytes]) -> None:
    if isinstance(content, Path):
        shutil.copyfile(content, path)
    elif isinstance(content, Iterator):
        with path.open("wb") as file:
            file.writelines(content)
    else:
        path.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


@contextmanager
def replacing_unless_changed(path: Path, before: bytes) -> Iterator[Path]:
    """Replaces a user's own file. Raises `BadInput` if it no longer holds `before`."""
    try:
        if path.exists():
            # Replacing a file needs no right to write to it, so ask for that first.
            path.open("ab").close()
        with replacing(path) as scratch:
            yield scratch
            if path.exists():
                shutil.copymode(path, scratch)
            if (path.read_bytes() if path.exists() else b"") != before:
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
