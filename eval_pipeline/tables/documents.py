"""A user's file as text, as JSON or as YAML. Each function raises BadInput, and calls the file `name`."""

import codecs
import re
from pathlib import Path
from typing import Any

from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.tables import limits
from eval_pipeline.tables.json_text import JsonText
from eval_pipeline.tables.yaml_text import KeyPath, parse_yaml

_FENCED = re.compile(r"(\s*)```\w*[ \t]*(\r?\n.*\n)```\s*", re.DOTALL)
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_SAMPLE_BYTES = 1 << 20
_REMEDY = "Save it as UTF-8, or name its encoding in suite.yaml, as in encoding: cp1251."


def read_text(path: Path, name: str | None = None) -> str:
    """The text of a file in UTF-8, UTF-16 or cp1252, with its line ends as they are."""
    return decode_file(path, name or path.name)[0]


def decode_file(path: Path, name: str, encoding: str | None = None) -> tuple[str, list[str]]:
    """The text of a file, and a note if its encoding was a guess."""
    limits.check_size(path, name)
    data = path.read_bytes()
    stated = encoding or next((codec for mark, codec in _MARKS.items() if data.startswith(mark)), None)
    codec = stated or _find_encoding(data, name)
    try:
        # Files that were joined end to end have a byte-order mark where each began.
        text = data.decode(codec).lstrip("\ufeff").replace("\n\ufeff", "\n")
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(codec, "replace").count("\n") + 1
        message = f"the byte 0x{data[error.start]:02X} is not {codec}, as the rest of the file is. {_REMEDY}"
        raise BadInput(Problem(message, name, line)) from None
    if codec == "cp1252" and not stated:
        return text, ["the file is not UTF-8, and was read as cp1252. If accents look wrong, set encoding."]
    return text, []


def _find_encoding(data: bytes, name: str) -> str:
    sample = data[:_SAMPLE_BYTES]
    wide = sample.count(0) > 2 + len(sample) // 10
    if not wide:
        text = data.decode("utf-8", "replace")
        damaged = text.count("\ufffd") - data.count("\ufffd".encode())
        # A UTF-8 file with a stray byte would pass as cp1252, with every accent garbled.
        if not damaged or len(text) - len(text.encode("ascii", "ignore")) >= 2 * damaged:
            return "utf-8"
    from charset_normalizer import from_bytes

    allowed = ["utf_16_le", "utf_16_be"] if wide else ["cp1252"]
    best = from_bytes(data, cp_isolation=allowed, threshold=100, preemptive_behaviour=False).best()
    # Western text has accents here and there; other scripts, read as cp1252, are whole words of them.
    in_runs = sum(map(len, (run for run in re.findall(rb"[\x80-\xff]{4,}", sample) if len(set(run)) > 2)))
    if best is None or (not wide and in_runs * 2 > len(re.findall(rb"[\x80-\xff]", sample))):
        odd = re.search(rb"[\0\x81\x8d\x8f\x90\x9d]", data) or re.search(rb"[\x80-\xff]", data)
        line = data.count(b"\n", 0, odd.start()) + 1 if odd else None
        raise BadInput(Problem(f"this is not text in UTF-8, UTF-16 or cp1252. {_REMEDY}", name, line))
    return best.encoding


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
