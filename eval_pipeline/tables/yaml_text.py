"""YAML text as plain JSON values, with the line of each.

Values are built from the parser's events, so that limits hold before anything large is made, and so that
only what JSON would call a number, a boolean or null becomes one: `007`, `no` and dates stay text.
"""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import excerpt
from eval_pipeline.tables import limits

KeyPath = tuple[str | int, ...]
AsWritten = Callable[[KeyPath], bool]
"""Says where a numeral such as `3.10` stays text, since the number would drop its last zero."""

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_FLOAT = re.compile(r"-?(?:(?:0|[1-9][0-9]*)?\.[0-9]+(?:[eE][+-]?[0-9]+)?|[1-9][eE][+-]?[0-9]{1,2})")
_STANDARD = "tag:yaml.org,2002:"
_TYPED_TAGS = {_STANDARD + tag for tag in ("int", "float", "bool", "null")}
_KNOWN_TAGS = {None, "!", *_TYPED_TAGS, *(_STANDARD + tag for tag in ("str", "seq", "map", "timestamp"))}


def parse_yaml(
    text: str, name: str, as_written: AsWritten | None = None
) -> list[tuple[Any, dict[KeyPath, int]]]:
    """Returns each document's data, and the line of every key path in it. Raises BadInput."""
    builder = _Builder(YAML(typ="safe", pure=True).parse(text), name, as_written)
    try:
        documents = list(builder.documents())
    except MarkedYAMLError as error:
        raise BadInput(*builder.problems, _syntax_problem(error, text, name)) from None
    except ReaderError as error:
        message = f"YAML cannot hold the control character U+{error.character:04X}. Delete it."
        raise BadInput(Problem(message, name, text.count("\n", 0, error.position) + 1)) from None
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        raise BadInput(Problem(f"this is not YAML: {excerpt(str(error))}.", name)) from None
    if builder.problems:
        raise BadInput(*builder.problems)
    return documents


class _Builder:
    def __init__(self, stream: Iterator[Any], name: str, as_written: AsWritten | None) -> None:
        self.stream, self.name, self.as_written = stream, name, as_written
        self.problems: list[Problem] = []
        self.lines: dict[KeyPath, int] = {}
        self.anchors: dict[str, tuple[Any, int]] = {}
        """Each anchor's value and size. A size counts values, and a long text as several."""
        self.size = self.aliased = 0

    def documents(self) -> Iterator[tuple[Any, dict[KeyPath, int]]]:
        for event in self.stream:
            if isinstance(event, events.DocumentStartEvent):
                self.lines = {}
                value = self.value(next(self.stream), ())
                yield self.expanded(value, (), 1) if self.aliased else value, self.lines

    def value(self, event: Any, path: KeyPath) -> Any:
        line = event.start_mark.line + 1
        self.lines.setdefault(path, line)
        if len(path) > limits.DEPTH:
            raise BadInput(Problem(limits.TOO_DEEP, self.name, line))
        if isinstance(event, events.AliasEvent):
            return self.alias(event.anchor, line)
        if event.tag not in _KNOWN_TAGS:
            self.refuse(f"the tag {event.tag} is not read. Delete it, or put the value in quotes.", line)
        value: Any
        before = self.size
        self.size += 1
        if isinstance(event, events.ScalarEvent):
            self.size += len(event.value) // 1000
            value = self.scalar(event, line)
            if type(value) is float and self.as_written and self.as_written(path):
                value = event.value if event.value.startswith(f"{value}0") else value
        elif isinstance(event, events.SequenceStartEvent):
            value = []
            while not isinstance(item := next(self.stream), events.SequenceEndEvent):
                value.append(self.value(item, (*path, len(value))))
        else:
            value = self.mapping(path)
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - before
        return value

    def scalar(self, event: Any, line: int) -> Any:
        text = event.value
        if len(text) > limits.CELL_CHARACTERS:
            self.refuse(limits.LONG_CELL, line)
        if event.tag in _TYPED_TAGS or (event.tag is None and not event.style):
            if text in _WORDS:
                return _WORDS[text]
            if _INTEGER.fullmatch(text):
                return int(text)
            if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
                return float(text)
        # JSON-style escapes write an emoji as two halves, which the parser leaves apart.
        return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def mapping(self, path: KeyPath) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := next(self.stream), events.MappingEndEvent):
            line = event.start_mark.line + 1
            if not isinstance(event, events.ScalarEvent):
                message = "a key must be plain text. Put a value that starts with { or [ in quotes."
                raise BadInput(*self.problems, Problem(message, self.name, line))
            key = event.value
            if key in own:
                first = self.lines[(*path, key)]
                self.refuse(f'the key "{key}" is already on line {first}. Rename or delete one.', line)
            self.lines[(*path, key)] = line
            value = self.value(next(self.stream), (*path, key))
            if key != "<<" or event.style:
                own[key] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if isinstance(source, dict):
                    merged = source | merged
                else:
                    self.refuse("<< merges only mappings. Give it an alias of one.", line)
        for key in merged.keys() - own.keys():
            self.lines[(*path, key)] = self.lines[(*path, "<<")]
        return merged | own if merged else own

    def alias(self, anchor: str, line: int) -> Any:
        if anchor not in self.anchors:
            self.refuse(
                f"no finished &{anchor} stands above *{anchor}. Put it in quotes if it is text.", line
            )
            return None
        value, size = self.anchors[anchor]
        self.size += size
        self.aliased += size
        if self.aliased > limits.YAML_ALIASED_VALUES:
            message = f"aliases expand past the limit of {limits.YAML_ALIASED_VALUES:,} values. Use fewer."
            raise BadInput(Problem(message, self.name, line))
        return value

    def expanded(self, value: Any, path: KeyPath, line: int) -> Any:
        """A copy in which aliases share nothing. What an alias brings in has that alias's line."""
        line = self.lines.setdefault(path, line)
        if len(path) > limits.DEPTH:
            raise BadInput(Problem(limits.TOO_DEEP, self.name, line))
        if isinstance(value, dict):
            return {key: self.expanded(item, (*path, key), line) for key, item in value.items()}
        if isinstance(value, list):
            return [self.expanded(item, (*path, at), line) for at, item in enumerate(value)]
        return value

    def refuse(self, message: str, line: int) -> None:
        self.problems.append(Problem(message, self.name, line))


def _syntax_problem(error: MarkedYAMLError, text: str, name: str) -> Problem:
    mark = error.problem_mark or error.context_mark
    lines = text.split("\n")
    nearby = range(max(0, mark.line - 1), min(mark.line + 1, len(lines)))
    for index in reversed(nearby):
        if re.match(r" *\t", lines[index]):
            return Problem("this line is indented with a tab. Use spaces.", name, index + 1)
        if re.match(r"[ -]*\u00a0|[^:]*:\u00a0", lines[index]):
            return Problem("this line has a no-break space. Type an ordinary space there.", name, index + 1)
    begun = error.context_mark.line if error.context_mark else mark.line
    context = f" ({error.context}, from line {begun + 1})" if error.context and begun != mark.line else ""
    message = (
        f"this is not YAML: {error.problem}{context}. "
        'Check the indentation, and put quotes around a text that has ": " or starts with a symbol.'
    )
    return Problem(message, name, mark.line + 1)
