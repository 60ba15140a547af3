"""Changes one key of a YAML text, through ruamel's round trip, and keeps every comment.

Only the top-level section that holds the key is laid out anew. Each function raises `YAMLError` for a
section that cannot be read alone, as when it refers to an anchor in another.
"""

import io
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString
from ruamel.yaml.tokens import CommentToken

from eval_pipeline.suite.quoting import inline


def set_key(text: str, path: list[str], value: Any) -> str:
    """Gives the key at `path` this JSON value, adding it and its parents if need be."""

    def change(holder: CommentedMap) -> None:
        holder[_styled(path[-1])] = _styled(value)

    return _edit(text, path, change, path[:2])


def rename_key(text: str, path: list[str], name: str) -> str:
    def change(holder: CommentedMap) -> None:
        old = _key_in(holder, path[-1])
        place, comments = list(holder).index(old), holder.ca.items.pop(old, None)
        holder.insert(place, _styled(name), holder.pop(old))
        if comments:
            holder.ca.items[name] = comments
            if beside := comments[2]:
                beside.column = max(0, beside.column + len(name) - len(str(old)))

    return _edit(text, path, change, [*path[:-1], name])


def remove_key(text: str, path: list[str], remark: str = "", heir: list[str] | None = None) -> str:
    """Removes a key. Its comments, each followed by `remark`, go above the key `heir` or to the end."""

    def change(holder: CommentedMap) -> None:
        del holder[_key_in(holder, path[-1])]

    # The comments above a key belong, for ruamel, to the value before it, and would pass for the next key's.
    lines, holder = text.splitlines(keepends=True), _holder(_yaml().load(text), path)
    line, column = holder.lc.key(_key_in(holder, path[-1]))
    first = line
    while remark and not holder.fa.flow_style() and lines[first - 1].startswith(" " * column + "#"):
        first -= 1
    above = [comment.strip() for comment in lines[first:line]]
    return _edit("".join(lines[:first] + lines[line:]), path, change, heir or path[:2], remark, above)


def _edit(
    text: str,
    path: list[str],
    change: Callable[[CommentedMap], None],
    heir: list[str],
    remark: str = "",
    removed: Sequence[str] = (),
) -> str:
    """Calls `change` on the mapping that holds the key.

    The comments that this loses, and the `removed` ones, are written above the key `heir` if there is one.
    """
    before, section, after = _split(text, path[0])
    root = _yaml().load(section) or CommentedMap()
    change(holder := _holder(root, path))
    if not holder:
        # ruamel would write the comments of an emptied mapping between its key and its {}.
        parent = _holder(root, path[:-1])
        parent.ca.items.pop(key := _key_in(parent, path[-2]), None)
        parent[key] = CommentedMap()
    with suppress(ValueError):
        json.loads(text)
        return json.dumps(root, indent=2, ensure_ascii=False) + "\n"

    _yaml().dump(root, dumped := io.StringIO())
    lines = (written := dumped.getvalue()).splitlines(keepends=True)
    lost = Counter(_comments(section)) - Counter(_comments(written))
    kept = [f"  {comment} {remark}".rstrip() + "\n" for comment in [*removed, *lost.elements()]]
    holder = _holder(_yaml().load(written), heir)
    place = holder.lc.key(key)[0] if (key := _key_in(holder, heir[-1])) in holder else len(lines)
    return "".join([before, *lines[:place], *kept, *lines[place:], after])


def _split(text: str, key: str) -> tuple[str, str, str]:
    """Returns the text before a top-level section, the section, and the text after it.

    The section is empty if there is none yet, and is all of a text that is one flow mapping.
    """
    root, lines = _yaml().load(text), text.splitlines(keepends=True)
    if root.fa.flow_style():
        return "", text, ""
    if key not in root:
        return text.rstrip("\n") + "\n\n", "", ""
    start = root.lc.key(key)[0]
    end = min((root.lc.key(other)[0] for other in root if root.lc.key(other)[0] > start), default=len(lines))
    while not lines[end - 1].strip() or lines[end - 1].startswith("#"):
        end -= 1
    return "".join(lines[:start]), "".join(lines[start:end]), "".join(lines[end:])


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
    is_block = "\n" in value and value == value.strip() and value.replace("\n", "").isprintable()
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
