"""How large a user's file may be. Past a limit it is refused before it can exhaust memory."""

import stat
from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from eval_pipeline.records.problems import BadInput, Problem

MIB = 1024 * 1024

FILE_BYTES = 1024 * MIB
LARGE_BYTES = 4 * MIB
"""Past this, a JSON file is read a record at a time, and a recorded file only when it is needed."""
UNPACKED_BYTES = 1024 * MIB
"""The most that a zip, an xlsx or a Parquet file may unpack to."""
ZIP_MEMBERS = 1_000_000
CELL_CHARACTERS = 16_000_000
LINE_CHARACTERS = 64_000_000
"""The longest line of a CSV or TSV file."""
COLUMNS = 10_000
CELLS = 50_000_000
"""Rows × columns, empty cells included."""
DEPTH = 100
YAML_BYTES = 32 * MIB
YAML_ALIASED_VALUES = 1_000_000
"""How many values the aliases of one file may stand for."""

LONG_CELL = (
    f"a value is longer than the limit of {CELL_CHARACTERS:,} characters. "
    "Keep it in a file of its own, and name that file here."
)
TOO_DEEP = f"values are nested deeper than the limit of {DEPTH} levels. Flatten them."


def check_size(path: Path, name: str, limit: int = FILE_BYTES) -> None:
    """Raises BadInput unless `path` is a readable, ordinary file of at most `limit` bytes."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
            raise BadInput(Problem(f"this is {kind}. Name a file.", name))
        path.open("rb").close()
    except FileNotFoundError:
        raise BadInput(Problem(f"there is no such file. Check the path: {path}", name)) from None
    except OSError as error:
        message = f"the file cannot be read ({error.strerror}). Check its permissions, and close it in Excel."
        raise BadInput(Problem(message, name)) from None
    if status.st_size > limit:
        raise too_large("the file is", status.st_size, limit, name)


def is_large(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > LARGE_BYTES


def check_shape(rows: int, columns: int, name: str) -> None:
    """Raises BadInput if a table of this shape is past the limits."""
    if columns > COLUMNS:
        message = f"there are {columns:,} columns, and the limit is {COLUMNS:,}. Delete those not in use."
        raise BadInput(Problem(message, name))
    if rows * columns > CELLS:
        message = (
            f"the table reaches {rows:,} rows × {columns:,} columns, past the limit of {CELLS:,} cells. "
            "Delete any stray cell far from the table, or split the file."
        )
        raise BadInput(Problem(message, name))


def check_json_values(text: str, name: str) -> None:
    """Raises BadInput if JSON holds more values than a table may have cells. It parses nothing."""
    if count_unquoted(text, (",", "\n{"), CELLS, backslashes=True) > CELLS:
        raise BadInput(Problem(f"the file holds more than the limit of {CELLS:,} values. Split it.", name))


def count_unquoted(text: str, marks: Sequence[str], most: int, backslashes: bool = False) -> int:
    """Counts the marks outside double quotes, just well enough to tell whether there are more than `most`."""
    if len(text) <= most or sum(map(text.count, marks)) <= most:
        return 0
    count, quotes, carried = 0, 0, ""
    for start in range(0, len(text), MIB):
        piece = carried + text[start : start + MIB]
        if backslashes:
            piece = piece.replace("\\\\", "").replace('\\"', "")
            carried = "\\" * piece.endswith("\\")
        parts = piece.split('"')
        count += sum(map("".join(parts[quotes % 2 :: 2]).count, marks))
        quotes += len(parts) - 1
        if count > most:
            break
    return count


def too_large(what: str, size: int, limit: int, name: str) -> BadInput:
    """The refusal of a file whose size, packed or unpacked, is past a limit."""
    message = f"{what} {-(-size // MIB):,} MiB, and the limit is {limit // MIB:,} MiB. Split it."
    return BadInput(Problem(message, name))


def checked_zip(path: Path, name: str | None = None) -> ZipFile:
    """The open archive, if it unpacks within the limits. ZipFile never reads past a member's stated size."""
    name = name or path.name
    check_size(path, name)
    try:
        archive = ZipFile(path)
    except (BadZipFile, NotImplementedError, ValueError, OSError):
        message = "the file is damaged or cut short: it is not a whole zip archive. Save or copy it again."
        raise BadInput(Problem(message, name)) from None
    members = archive.infolist()
    unpacked = sum(member.file_size for member in members)
    if unpacked > UNPACKED_BYTES:
        refusal = too_large("the file unpacks to", unpacked, UNPACKED_BYTES, name)
    elif len(members) > ZIP_MEMBERS:
        refusal = BadInput(Problem(f"it holds more than the limit of {ZIP_MEMBERS:,} files. Split it.", name))
    elif any(member.flag_bits & 1 for member in members):
        refusal = BadInput(Problem("the file has a password. Save a copy without one.", name))
    else:
        return archive
    archive.close()
    raise refusal
