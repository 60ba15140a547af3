"""A user's file as text, as JSON or as YAML. Each function raises `BadInput`, and calls the file `name`."""

import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import chardet

from eval_pipeline.records.problems import BadInput, Problem, warn_once
from eval_pipeline.records.values import excerpt
from eval_pipeline.tables import limits
from eval_pipeline.tables.json_text import JsonText
from eval_pipeline.tables.yaml_text import KeyPath, parse_yaml

_FENCED = re.compile(r"(\s*)```\w*[ \t]*(\r?\n.*\n)```\s*", re.DOTALL)
# Offered cp1250 or cp1251 too, the detector takes a short file in cp1252 for those, such as "Café, £5".
_ENCODINGS = ("ascii", "utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_REMEDY = "Save it as UTF-8, or name its encoding in suite.yaml, as in encoding: cp1251."


@dataclass(frozen=True)
class TextFile:
    content: str
    """The text, with its byte order marks, so that encoding it gives the file's bytes again."""
    encoding: str
    notes: list[str]

    @property
    def text(self) -> str:
        # Files that were joined end to end have a byte order mark where each began.
        return self.content.lstrip("\ufeff").replace("\n\ufeff", "\n")


def read_document(path: Path, name: str, encoding: str | None = None) -> TextFile:
    """Decodes with `encoding`, or else with the one that is detected. Line ends stay as they are."""
    limits.check_size(path, name)
    data = path.read_bytes()
    codec = encoding or _detected(data)
    try:
        content = data.decode(codec)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(codec, "replace").count("\n") + 1
        what = encoding or codec.upper()
        raise BadInput(
            Problem(f"the byte 0x{data[error.start]:02X} is not {what}. {_REMEDY}", name, line)
        ) from None
    note = "the file is not UTF-8, and was read as cp1252. If accents look wrong, save it as UTF-8."
    return TextFile(content, codec, [note] if codec == "cp1252" and not encoding else [])


def _detected(data: bytes) -> str:
    found = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        include_encodings=_ENCODINGS,
        no_match_encoding="utf-8",
        compat_names=False,
    )["encoding"]
    # What is typed into an ASCII file later must fit it too.
    return "utf-8" if found in (None, "ascii") or (found == "cp1252" and data.isascii()) else str(found)


def read_text(path: Path, name: str | None = None) -> str:
    """The file's text. A note on its encoding is logged."""
    document = read_document(path, name or path.name)
    for note in document.notes:
        warn_once(f"{name or path.name}: {note}")
    return document.text


def unfenced(text: str) -> str:
    """The text without the code fence that a copy from a chat leaves around it. Lines keep their numbers."""
    return fenced[1] + fenced[2] if (fenced := _FENCED.fullmatch(text)) else text


def json_text(text: str) -> JsonText:
    """JSON whose lines can be counted, whatever ends them."""
    return JsonText(text if "\n" in text else text.replace("\r", "\n"))


def load_yaml(path: Path, name: str | None = None) -> tuple[Any, dict[KeyPath, int]]:
    """A YAML file's plain data (None if it is empty), and the line of every key path. Keys are text."""
    name = name or path.name
    limits.check_size(path, name, limits.YAML_BYTES)
    parsed = parse_yaml(unfenced(read_text(path, name)), name)
    documents = [document for document in parsed if document[0] is not None]
    if len(documents) > 1:
        message = "a second YAML document starts here. Delete the --- above it."
        raise BadInput(Problem(message, name, documents[1][1][()]))
    return documents[0] if documents else (None, {(): 1})


def inside(folder: Path, relative: str) -> Path:
    """The resolved path of `relative` under `folder`, which need not exist. Either slash separates folders.

    Raises ValueError if it leads outside the folder, by `..`, an absolute path or a symbolic link.
    """
    shown = excerpt(relative)
    if PureWindowsPath(relative).anchor:
        raise ValueError(f'"{shown}" is an absolute path. Give a path inside {folder}, relative to it.')
    try:
        root = folder.resolve()
        path = (root / relative.replace("\\", "/")).resolve()
    except (OSError, RuntimeError, ValueError):
        raise ValueError(f'"{shown}" is not a usable path. Name a file inside {folder}.') from None
    if not path.is_relative_to(root):
        raise ValueError(f'"{shown}" leads outside {folder}. Copy the file into that folder.')
    return path
