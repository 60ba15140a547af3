"""Changes one key of a YAML text, and keeps every comment.

Only the lines of the innermost entry that holds the key go through ruamel's round trip, so the rest of the
text stays as it is. Each function raises `YAMLError` if those lines refer to an anchor outside them.
"""

import io
import json
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.nodes import MappingNode
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString
from ruamel.yaml.tokens import CommentToken

from eval_pipeline.suite.quoting import inline


def set_key(text: str, path: list[str], value: Any) -> str:
    """Gives the key at `path` this JSON value, adding it and its parents if need be."""

    def change(holder: CommentedMap) -> None:
        holder[_styled(_key_in(holder, path[-1]))] = _styled(value)

    text, lost = _edit(text, path, change)
    return _with_comments(text, path, lost)


def rename_key(text: str, path: list[str], name: str) -> str:
    """Leaves the text as it is if the key is not written there, as when it comes from an anchor."""
    node = _yaml().compose(text)
    for part in path:
        if (pair := _pair(node, part)) is None:
            return text
        key, node = pair
    written = json.dumps(name, ensure_ascii=False) if key.style == '"' else inline(name)
    return text[: key.start_mark.index] + written + text[key.end_mark.index :]


def remove_key(text: str, path: list[str], remark: str = "", heir: list[str] | None = None) -> str:
    """Removes a key. Its comments, each followed by `remark`, go above the key `heir`, or to the end.

    With a `remark`, those include the comments just above the key.
    """

    def change(holder: CommentedMap) -> None:
        holder.pop(_key_in(holder, path[-1]), None)

    lines, entry = _lines(text), _entry(text, path)
    if entry.path == path:
        first = entry.start
        while remark and lines[first - 1].startswith(" " * entry.column + "#"):
            first -= 1
        lost = list(_comments("".join(lines[first : entry.end])))
        text = "".join(lines[:first] + lines[entry.end :])
    else:
        text, lost = _edit(text, path, change)
    return _with_comments(text, heir or path, [f"{comment} {remark}" for comment in lost])


@dataclass(frozen=True)
class _Entry:
    """The lines of a key with its value, or the place for them. A key in `{}` has no lines of its own."""

    path: list[str]
    start: int
    end: int
    column: int


def _entry(text: str, path: list[str]) -> _Entry:
    """Returns the innermost entry on the path. It is the whole text if that is one flow mapping."""
    lines = _lines(text)
    node = _yaml().compose(text := "".join(lines))
    entry = _Entry([], 0, len(lines), 0)

    def line_of(mark: Any) -> int:
        return text.count("\n", 0, mark.index)

    for name in path:
        # An alias gives the node of its anchor, which is further up.
        if not isinstance(node, MappingNode) or node.flow_style or line_of(node.start_mark) < entry.start:
            break
        starts, pair = [line_of(key.start_mark) for key, _ in node.value], _pair(node, name)
        column = node.value[0][0].start_mark.column
        start = line_of(pair[0].start_mark) if pair else starts[-1]
        end = min([entry.end, line_of(node.end_mark), *(other for other in starts if other > start)])
        while re.match(rf" {{0,{column}}}#|\s*$", lines[end - 1]):
            end -= 1
        entry = _Entry([*entry.path, name], start if pair else end, end, column)
        node = pair and pair[1]
    return entry


def _edit(text: str, path: list[str], change: Callable[[CommentedMap], None]) -> tuple[str, list[str]]:
    """Calls `change` on the mapping that holds the key. Returns the text, and the comments that it lost."""
    lines, entry = _lines(text), _entry(text, path)
    own = re.sub(rf"(?m)^ {{0,{entry.column}}}", "", "".join(lines[entry.start : entry.end]))
    root = _yaml().load(own) or CommentedMap()
    inner = path[max(len(entry.path) - 1, 0) :]
    if entry.path and root:
        # The entry's own key, as ruamel has read it: `true` is no text there.
        inner = [str(next(iter(root))), *inner[1:]]
    change(_holder(root, inner))
    with suppress(ValueError):
        json.loads(text)
        return json.dumps(root, indent=2, ensure_ascii=False) + "\n", []

    _yaml().dump(root, dumped := io.StringIO())
    lost = Counter(_comments(own)) - Counter(_comments(dumped.getvalue()))
    gap = "\n" if len(entry.path) == 1 and not own else ""
    lines[entry.start : entry.end] = [gap, textwrap.indent(dumped.getvalue(), " " * entry.column)]
    return "".join(lines), list(lost.elements())


def _with_comments(text: str, path: list[str], comments: list[str]) -> str:
    """Writes the comments above the key, or where it would go."""
    lines, entry = _lines(text), _entry(text, path)
    lines[entry.start : entry.start] = [f"{' ' * entry.column}{one.strip()}\n" for one in comments]
    return "".join(lines)


def _lines(text: str) -> list[str]:
    """Each ends in a line feed, and no other character ends one."""
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")]


def _pair(node: Any, name: str) -> tuple[Any, Any] | None:
    """Returns the nodes of a key and of its value."""
    pairs = node.value if isinstance(node, MappingNode) else ()
    return next((pair for pair in pairs if pair[0].value == name), None)


def _holder(root: CommentedMap, path: list[str]) -> CommentedMap:
    """Returns the mapping in which the path ends, which is made if it is absent or empty."""
    for name in path[:-1]:
        if not root.get(key := _key_in(root, name)):
            root[key] = CommentedMap()
        root = root[key]
    return root


def _key_in(holder: CommentedMap, name: str) -> Any:
    """suite.yaml's keys are all text, but ruamel reads the key 404 as a number."""
    return next((key for key in holder if str(key) == name), name)


def _styled(value: Any) -> Any:
    """Makes text of several lines a block, and quotes text that could be read as anything else."""
    if isinstance(value, dict):
        return {_styled(key): _styled(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_styled, value))
    if not isinstance(value, str) or inline(value) == value:
        return value
    is_block = (
        "\n" in value and value.removesuffix("\n") == value.strip() and value.replace("\n", "").isprintable()
    )
    return LiteralScalarString(value) if is_block else DoubleQuotedScalarString(value)


def _comments(text: str) -> Iterator[str]:
    def found_in(attached: Any) -> Iterator[str]:
        if isinstance(attached, list):
            for one in attached:
                yield from found_in(one)
        elif attached:
            lines = (attached.value if isinstance(attached, CommentToken) else attached).splitlines()
            yield from filter(None, map(str.strip, lines))

    for token in _yaml().scan(text):
        yield from found_in(token.comment)


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 10**6
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml
