"""How a fingerprint names and hashes a file."""

import hashlib
import io
import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path, PurePosixPath

from dotenv import dotenv_values

from eval_pipeline.records.files import stamp
from eval_pipeline.records.values import digest
from eval_pipeline.runtime.secrets import lasting_value
from eval_pipeline.tables.limits import MIB, is_large

_CODE = {
    *(
        ".py",
        ".js",
        ".mjs",
        ".cjs",
        ".jsx",
        ".ts",
        ".mts",
        ".cts",
        ".tsx",
        ".sh",
        ".bash",
        ".rb",
        ".php",
        ".pl",
        ".lua",
    ),
    *(".r", ".jl", ".go", ".rs", ".java", ".kt", ".scala", ".cs", ".swift", ".ex", ".exs", ".dart", ".ps1"),
}


def is_code(path: Path) -> bool:
    return path.suffix.lower() in _CODE


def is_env_file(path: Path) -> bool:
    return path.name.startswith(".env") or path.suffix == ".env"


def is_path(name: str) -> bool:
    """Whether a name in a fingerprint is a file's, and not that of code that was given to `Suite`."""
    return name not in ("the function", "the simulated user") and not name.startswith(
        ("the tool ", "the module ")
    )


def name_from(folder: Path, path: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def lasting_name(name: str) -> str:
    """What stays of a name when the suite moves away from files that are outside it."""
    parts = PurePosixPath(name).parts
    return name if parts[0] != ".." else parts[-1] if name.endswith(".py") else "/".join(parts[-2:])


def text_hash(path: Path) -> tuple[str, bytes | None]:
    """The hash, which line ends do not change; and the content, unless it is binary or large."""
    if is_large(path):
        return _large_text_hash(path, stamp(path), path.stat().st_ctime_ns), None
    return content_hashed(path.read_bytes())


@lru_cache(maxsize=64)
def _large_text_hash(path: Path, *version: object) -> str:
    """The hash that `content_hashed` would give, from a piece of the file at a time."""
    found, carried = hashlib.sha256(), b""
    with path.open("rb") as file:
        while piece := file.read(MIB):
            if b"\0" in piece:
                file.seek(0)
                return hashlib.file_digest(file, "sha256").hexdigest()[:24]
            piece, carried = carried + piece.removesuffix(b"\r"), b"\r" * piece.endswith(b"\r")
            found.update(piece.replace(b"\r\n", b"\n") if b"\r" in piece else piece)
    found.update(carried)
    return found.hexdigest()[:24]


def content_hashed(content: bytes) -> tuple[str, bytes | None]:
    text = None if b"\0" in content else content.replace(b"\r\n", b"\n")
    return hashlib.sha256(content if text is None else text).hexdigest()[:24], text


def is_ignored(name: str, patterns: Iterable[str]) -> bool:
    """A folder stands for all that is in it."""
    stems = (PurePosixPath(pattern).as_posix() for pattern in patterns)
    return any(fnmatchcase(name, stem) or fnmatchcase(name, f"{stem}/*") for stem in stems)


def content_hash(path: Path) -> str:
    """Returns the hash of a file's bytes, of the names in a folder, or of a `.env` without its secrets.

    Empty if it cannot be read.
    """
    try:
        if path.is_dir():
            return digest(sorted(name for name in os.listdir(path) if not name.startswith((".", "__"))))  # noqa: PTH208
        if path.name.startswith("*."):
            return digest(sorted(match.name for match in path.parent.glob(path.name)))
        if is_env_file(path):
            values = dotenv_values(stream=io.StringIO(path.read_text("utf-8", "replace")), interpolate=False)
            lasting = {name: kept for name, value in values.items() if (kept := lasting_value(name, value))}
            return digest(lasting) if lasting else ""
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]
    except OSError:
        return ""
