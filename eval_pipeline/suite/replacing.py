"""Replaces a user's file in one step, unless somebody else has changed it."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eval_pipeline.records.problems import BadInput, Problem


@contextmanager
def replacement(path: Path, before: bytes) -> Iterator[Path]:
    """A scratch file to fill. It takes the place of `path` if that still holds `before`."""
    real = path.resolve()
    try:
        # Replacing a file needs no right to write to it, so ask for that first.
        real.open("ab").close()
        with tempfile.TemporaryDirectory(prefix=".editing-", dir=real.parent) as folder:
            scratch = Path(folder) / path.name
            yield scratch
            shutil.copymode(real, scratch)
            if real.read_bytes() != before:
                raise BadInput(Problem("it was changed just now, and was left alone. Try again.", path.name))
            scratch.replace(real)
    except OSError as error:
        message = f"cannot be written: {error.strerror}. Nothing was changed."
        raise BadInput(Problem(message, path.name)) from None
