"""annotations.jsonl: appended to, never rewritten, and read in order of time so that any merge works."""

import getpass
import hashlib
import json
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import asdict
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import TypeAdapter

from eval_pipeline.records.annotation import Act, Annotation
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.store.home import home

FILE = "annotations.jsonl"
FORMAT = 1
_MERGE_RULE = f"{FILE} merge=union"
_CONFLICT_MARKERS = (b"<<<<<<<", b"=======", b">>>>>>>", b"|||||||")
_CHOICE = ("modes", "note", "step", "label_wrong")


def read_annotations(folder: Path) -> tuple[list[Annotation], list[Problem]]:
    """All that was said, oldest first; and the lines that cannot be read, which hold up no others."""
    path = folder / FILE
    found: dict[str, Annotation] = {}
    problems = []
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        # A merge without the union rule leaves markers around lines that are all good.
        if not line.strip() or line.startswith(_CONFLICT_MARKERS):
            continue
        try:
            annotation = _parse(line)
            found[annotation.id] = annotation
        except _NewerFormat as newer:
            message = f"format {newer} is from a newer eval-pipeline. Upgrade it."
            raise BadInput(Problem(message, FILE, number)) from None
        except (ValueError, KeyError, TypeError):
            problems.append(
                Problem("this is not an annotation, and is left out. Mend or delete it.", FILE, number)
            )
    return sorted(found.values(), key=lambda annotation: (annotation.time, annotation.id)), problems


def append_annotations(folder: Path, *annotations: Annotation) -> None:
    """Returns once they are all on disk. Raises `BadInput` with none saved."""
    with appending(folder) as append:
        append(*annotations)


@contextmanager
def appending(folder: Path) -> Iterator[Callable[..., None]]:
    """Gives a function that appends annotations, which are taken out again if the block fails.

    An act that also changes another file appends first and replaces that file last, so it is saved in both or
    in neither.
    """
    path, saved = folder / FILE, list[Annotation]()

    def append(*annotations: Annotation) -> None:
        try:
            if lines := "".join(json.dumps(_record(a), ensure_ascii=False) + "\n" for a in annotations):
                stack.enter_context(_cutting_back(path))
                _append(path, lines)
        except OSError as error:
            raise BadInput(
                Problem(f"cannot be written: {error.strerror}. Nothing was saved.", FILE)
            ) from None
        saved.extend(annotations)

    with editing(folder):
        with ExitStack() as stack:
            yield append
        rules = folder / ".gitattributes"
        with suppress(OSError), _cutting_back(rules):
            if saved and (not rules.exists() or _MERGE_RULE.encode() not in rules.read_bytes()):
                _append(rules, _MERGE_RULE + "\n")


@contextmanager
def editing(folder: Path) -> Iterator[None]:
    """Holds off other threads and processes that write what people decide about this suite. It nests."""
    with _lock(home() / "locks" / hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]):
        yield


@cache
def default_author() -> str:
    """`EVAL_PIPELINE_AUTHOR`, else git's user name, else the login name."""
    if author := os.environ.get("EVAL_PIPELINE_AUTHOR"):
        return author
    try:
        name = subprocess.run(["git", "config", "user.name"], capture_output=True, check=False).stdout
        return name.decode(errors="replace").strip() or getpass.getuser()
    except (OSError, KeyError):
        return os.environ.get("USER") or os.environ.get("USERNAME") or "unknown"


class _NewerFormat(Exception):
    pass


def _record(annotation: Annotation) -> dict[str, Any]:
    """Returns an annotation as its line holds it.

    A proposal is written as a decision that says nothing, with the choice in `details`. Release 2 reads the
    same file, and would take a choice in the usual fields for a person's, and a new act for a broken line.
    """
    record = {"format": FORMAT} | {k: v for k, v in asdict(annotation).items() if v is not None}
    if annotation.act is Act.PROPOSE:
        choice = {name: record.pop(name) for name in _CHOICE if name in record}
        record |= {"act": Act.DECISION, "details": {"proposal": choice}}
    return record


# The review app reads the file again after every decision.
@lru_cache(maxsize=1 << 16)
def _parse(line: bytes) -> Annotation:
    data = json.loads(line)
    if data["format"] > FORMAT:
        raise _NewerFormat(data["format"])
    match data:
        case {"act": Act.DECISION, "details": {"proposal": dict(choice)}}:
            data |= {"act": Act.PROPOSE, "details": None} | {name: choice.get(name) for name in _CHOICE}
    return _adapter().validate_python({**data, "id": data["id"], "time": data["time"]})


@cache
def _lock(path: Path) -> AbstractContextManager[object]:
    return FileLock(path)


@cache
def _adapter() -> TypeAdapter[Annotation]:
    return TypeAdapter(Annotation)


@contextmanager
def _cutting_back(path: Path) -> Iterator[None]:
    """If the block fails, removes what it appended to the file. That takes no disk space."""
    length = path.stat().st_size if path.exists() else None
    try:
        yield
    except BaseException:
        with suppress(OSError):
            path.unlink() if length is None else os.truncate(path, length)
        raise


def _append(path: Path, text: str) -> None:
    with path.open("a+b") as file:
        if file.seek(0, os.SEEK_END):
            # An editor, or a write that was cut short, may have left the last line open.
            file.seek(-1, os.SEEK_END)
            text = text if file.read(1) == b"\n" else "\n" + text
        file.write(text.encode(errors="backslashreplace"))
        file.flush()
        os.fsync(file.fileno())
