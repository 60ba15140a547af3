"""A user's file as text, as JSON or as YAML. Each function raises `BadInput`, and calls the file `name`."""

import io
import re
from dataclasses import dataclass
from itertools import filterfalse, islice
from pathlib import Path, PureWindowsPath
from typing import Any

import chardet

from eval_pipeline.records.problems import BadInput, Problem, warn_once
from eval_pipeline.records.values import excerpt
from eval_pipeline.tables import limits
from eval_pipeline.tables.json_text import JsonText
from eval_pipeline.tables.yaml_text import AsWritten, KeyPath, parse_yaml

_FENCED = re.compile(r"(\s*)```\w*[ \t]*(\r?\n.*\n)```\s*", re.DOTALL)
_UNICODE = ("utf-8", "utf-16", "utf-16-le", "utf-16-be")
# The detector takes a file in an encoding that it is not offered for one that it is.
_ENCODINGS = (
    *_UNICODE,
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258))),
    *("mac-roman", "koi8-r", "gb18030", "big5hkscs", "euc_jis_2004"),
)
_ICONV = {"mac-roman": "macintosh", "euc_jis_2004": "euc-jp"}
_USUAL = "cp1252"
_SURE = 0.2
"""The confidence from which the detector is believed."""
_TIE = 0.95
"""Short of that, a file is cp1252 if that scores at least this share of the best score."""
_SAMPLE_LINES = 10_000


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


def read_document(
    path: Path, name: str, encoding: str | None = None, *, has_options: bool = False
) -> TextFile:
    """Decodes with `encoding`, or else with the one that is detected. Line ends stay as they are.

    An error advises `encoding` only for a file that `has_options`.
    """
    limits.check_size(path, name)
    data = path.read_bytes()
    codec, is_sure = (encoding, True) if encoding else _detected(data)
    try:
        content = data.decode(codec)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(codec, "replace").count("\n") + 1
        fault = f"the byte 0x{data[error.start]:02X} is not {encoding or codec.upper()}."
        raise BadInput(Problem(f"{fault} {_remedy(_USUAL, has_options)}", name, line)) from None
    if encoding or codec in _UNICODE:
        return TextFile(content, codec, [])
    if not is_sure and content != data.decode(_USUAL, "replace"):
        line, text = next((n, text) for n, text in enumerate(data.splitlines(), 1) if not text.isascii())
        readings = " and ".join(f'"{_around_accent(text, one)}" in {one}' for one in (codec, _USUAL))
        message = f"the file is not UTF-8, and its encoding is unclear. This line reads {readings}."
        raise BadInput(Problem(f"{message} {_remedy(codec, has_options)}", name, line))
    codec = codec if is_sure else _USUAL
    note = f'the file is not UTF-8, and was read as {codec}, as in "{_around_accent(data, codec)}".'
    return TextFile(content, codec, [f"{note} If that is wrong, save it as UTF-8."])


def _detected(data: bytes) -> tuple[str, bool]:
    """Returns the likeliest encoding, and whether to believe it."""
    # Lines of plain English say nothing of the encoding, and would outvote the rest. UTF-16 has none.
    telling = islice(filterfalse(bytes.isascii, io.BytesIO(data.replace(b"\r", b"\n"))), _SAMPLE_LINES)
    # A terminal's escape codes would make a short text look like binary data.
    sample = data if b"\0" in data else b"".join(telling).replace(b"\x1b", b"")
    ranked = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=len(sample) + 1,
        include_encodings=_ENCODINGS,
        no_match_encoding="utf-8",
        compat_names=False,
    )
    codec, confidence = ranked[0]["encoding"] or "utf-8", ranked[0]["confidence"]
    if codec in _UNICODE or data.isascii():
        return codec if codec in _UNICODE else "utf-8", True
    if confidence < _SURE and any(
        r["encoding"] == _USUAL and r["confidence"] >= _TIE * confidence for r in ranked
    ):
        return _USUAL, True
    return codec, confidence >= _SURE


def _around_accent(data: bytes, codec: str) -> str:
    """The first few words that are not ASCII."""
    text = data.decode(codec, "replace")
    at = found.start() if (found := re.search(r"[^\0-\x7f]", text)) else 0
    return text[max(at - 10, text.rfind("\n", 0, at) + 1) : at + 20].splitlines()[0].replace("\x1b", "")


def _remedy(codec: str, has_options: bool) -> str:
    if has_options:
        return (
            f"Save it as UTF-8, or name the right one beside `file` in suite.yaml, as in encoding: {codec}."
        )
    command = f"iconv -f {_ICONV.get(codec, codec)} -t utf-8"
    return f'Save it as UTF-8 (in Excel, "CSV UTF-8"), or convert it from the right one, as with {command}.'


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


def load_yaml(
    path: Path, name: str | None = None, as_written: AsWritten | None = None
) -> tuple[Any, dict[KeyPath, int]]:
    """A YAML file's plain data (None if it is empty), and the line of every key path. Keys are text."""
    name = name or path.name
    limits.check_size(path, name, limits.YAML_BYTES)
    parsed = parse_yaml(unfenced(read_text(path, name)), name, as_written)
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
