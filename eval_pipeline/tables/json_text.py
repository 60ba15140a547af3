"""JSON text as plain values, within the limits, and where in the text each value is."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from sys import intern
from typing import Any

from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import excerpt
from eval_pipeline.tables import limits

_SPACE = re.compile(r"\s*")
_PUNCTUATION = re.compile(r"[\s,:]*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_SKIMMER = json.JSONDecoder(strict=False)
_MOST_PROBLEMS = 100


class _Refused(ValueError):
    """Well-formed JSON that cannot be taken."""


class JsonText:
    """One JSON document or several, one after another. `notes` says what had to be mended."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.notes: list[str] = []
        self._offset, self._line = 0, 1
        # A method of this object would make a reference cycle, which keeps the text until it is collected.
        number = partial(_number, self.notes)
        self._decoder = json.JSONDecoder(
            object_pairs_hook=_object, parse_constant=number, parse_float=number, strict=False
        )

    def documents(self, name: str) -> list[tuple[int, Any]]:
        """The offset and value of each document. Raises BadInput with every line that is not JSON."""
        found = []
        problems: list[Problem] = []
        start = _skip(_SPACE, self.text, 0)
        while start < len(self.text) and len(problems) < _MOST_PROBLEMS:
            try:
                value, end = self.decode(start)
                found.append((start, value))
            except ValueError as error:
                problems.append(self._problem(error, start, name))
                # Only in JSON Lines is there a place to take up reading again.
                end = self.text.find("\n{", start) if self.text[start] != "[" else -1
                if end < 0:
                    break
            start = _skip(_SPACE, self.text, end)
        if problems:
            raise BadInput(*problems)
        return found

    def decode(self, start: int) -> tuple[Any, int]:
        """The value that begins at an offset, and the offset of its end."""
        try:
            value, end = self._decoder.raw_decode(self.text, start)
        except RecursionError:
            raise _Refused(limits.TOO_DEEP) from None
        brackets = self.text.count("[", start, end) + self.text.count("{", start, end)
        if brackets > limits.DEPTH or end - start > limits.CELL_CHARACTERS:
            _check_limits(value)
        if _SURROGATE_ESCAPE.search(self.text, start, end):
            mended, halves = _SURROGATE.subn("\ufffd", json.dumps(value, ensure_ascii=False))
            if halves:
                _note(self.notes, "half of a character, such as a cut-off emoji, was read as \ufffd.")
                value = json.loads(mended)
        return value, end

    def children(self, start: int) -> Iterator[int]:
        """The offsets of the values in the array or object that begins at an offset."""
        keyed = self.text[start] == "{"
        at = _skip(_SPACE, self.text, start + 1)
        while self.text[at] not in "]}":
            if keyed:
                at = _skip(_PUNCTUATION, self.text, _SKIMMER.raw_decode(self.text, at)[1])
            yield at
            at = _skip(_PUNCTUATION, self.text, _SKIMMER.raw_decode(self.text, at)[1])

    def line(self, offset: int) -> int:
        """The line of an offset. Quick when offsets are asked for in order."""
        if offset < self._offset:
            self._offset, self._line = 0, 1
        self._line += self.text.count("\n", self._offset, offset)
        self._offset = offset
        return self._line

    def _problem(self, error: ValueError, start: int, name: str) -> Problem:
        if isinstance(error, json.JSONDecodeError):
            cut_at_line_end = self.text[error.pos - 1 : error.pos + 1] == "\n{" and self.text[start] == "{"
            at = start if cut_at_line_end else error.pos
            return Problem(_syntax_message(error, cut_at_line_end), name, self.line(at))
        if not isinstance(error, _Refused):
            return Problem("a number has too many digits. Put it in quotes.", name, self.line(start))
        if self.text[start] == "[":
            for at in self.children(start):
                try:
                    self.decode(at)
                except ValueError:
                    return Problem(str(error), name, self.line(at))
        return Problem(str(error), name, self.line(start))


def parse_value(text: str) -> Any:
    """The one JSON value in a text. Raises ValueError."""
    value, end = JsonText(text).decode(_skip(_SPACE, text, 0))
    if text[end:].strip():
        raise json.JSONDecodeError("Extra data", text, end)
    return value


def _number(notes: list[str], text: str) -> float | None:
    if math.isfinite(number := float(text)):
        return number
    _note(notes, f"{excerpt(text, 20)} is not a number that JSON can hold, and was read as empty.")
    return None


def _note(notes: list[str], note: str) -> None:
    if note not in notes and len(notes) < 5:
        notes.append(note)


def _skip(pattern: re.Pattern[str], text: str, start: int) -> int:
    return match.end() if (match := pattern.match(text, start)) else start


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # The decoder shares equal keys only within one document, and JSON Lines has one for each row.
    value = {intern(key): item for key, item in pairs}
    if len(value) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise _Refused(f'the key "{excerpt(key)}" occurs twice in one object. Rename or delete one.')
    return value


def _check_limits(value: Any) -> None:
    level = [value]
    for _ in range(limits.DEPTH + 1):
        below: list[Any] = []
        for item in level:
            if isinstance(item, str):
                if len(item) > limits.CELL_CHARACTERS:
                    raise _Refused(limits.LONG_CELL)
            elif isinstance(item, dict | list):
                below.extend(item.values() if isinstance(item, dict) else item)
        if not (level := below):
            return
    raise _Refused(limits.TOO_DEEP)


def _syntax_message(error: json.JSONDecodeError, cut_at_line_end: bool) -> str:
    rest = error.doc[error.pos : error.pos + 40].lstrip()
    before = error.doc[max(0, error.pos - 200) : error.pos].rstrip()
    if not rest or cut_at_line_end or error.msg.startswith("Unterminated"):
        return "the JSON is cut short here. Close its quotes and brackets, or copy the file again."
    if rest.startswith(("//", "/*", "#")):
        return "JSON cannot have comments. Delete this one."
    if "trailing comma" in error.msg or (before.endswith(",") and rest[0] in "]}") or rest[0] == ",":
        return "JSON cannot have a comma after the last item. Delete the trailing comma."
    shown = excerpt(rest.splitlines()[0], 30)
    if rest[0] in "'“‘":
        return f'JSON needs straight double quotes at {shown}. Use " for keys and texts.'
    return f"this is not JSON: {error.msg.lower()} at character {error.colno}, before {shown}. Mend it there."
