"""Changes one key of a YAML text, and leaves every other character as it was.

A round trip through a YAML library keeps comments, but lays the whole file out again.
"""

import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from eval_pipeline.suite.quoting import inline

_COMMENT = re.compile(r"(?:^|(?<=\s))#.*")


class BlockText(str):
    """Text that is written line by line, where YAML can keep it so."""


def set_key(text: str, path: list[str], value: Any) -> str:
    """Gives the key at `path` this JSON value, adding it and its parents if need be."""
    holder, key, old, rest = _walk(text, path)
    for name in reversed(rest):
        value = {name: value}
    if key is None or old is None:
        return _add(text, holder, value)
    start, end = text.index(":", key.end_mark.index) + 1, _end(text, key, old)
    if holder.flow_style:
        kept = "".join(f" {comment}\n{_indent(key)}  " for comment in _comments(text, start, end, old))
        return f"{text[:start]}{kept} {inline(value, bare=False)}{text[end:]}"
    line_end = _line_end(text, end)
    comments = _comments(text, start, end, old)
    first, *others = _block(value, _indent(key) + "  ").split("\n")
    lines = [first + text[end:line_end], *(f"{_indent(key)}  {comment}" for comment in comments), *others]
    return text[:start] + "\n".join(lines) + text[line_end:]


def rename_key(text: str, path: list[str], name: str) -> str:
    holder, key, _, rest = _walk(text, path)
    if key is None or rest:
        return text
    return (
        text[: key.start_mark.index] + inline(name, bare=not holder.flow_style) + text[key.end_mark.index :]
    )


def remove_key(text: str, path: list[str], remark: str = "", heir: list[str] | None = None) -> str:
    """Its comments stay where it was, or go above the key `heir`.

    A `remark` ends each of them, and those on the lines above it too, so that none reads as another key's.
    """
    holder, key, value, rest = _walk(text, path)
    if key is None or value is None or rest:
        return text
    start, end, ending = key.start_mark.index, _end(text, key, value), f" {remark}".rstrip()
    if holder.flow_style:
        kept = "".join(
            f" {c}{ending}\n{_indent(key)}" for c in _comments(text, key.end_mark.index, end, value)
        )
        if comma := re.compile(r"\s*,\s*").match(text, end):
            return text[:start] + kept + text[comma.end() :]
        return re.sub(r",\s*\Z", "", text[:start]) + kept + text[end:]
    start, end = start - key.start_mark.column, _line_end(text, end)
    comments, before = _comments(text, key.end_mark.index, end, value), text[:start].splitlines(True)
    while remark and before[-1].startswith(f"{_indent(key)}#"):
        comments.insert(0, before.pop().strip())
    start = len("".join(before))
    text = text[:start] + text[end + 1 :]
    if heir and (other := _walk(text, heir)[1]):
        start = other.start_mark.index - other.start_mark.column
    return text[:start] + "".join(f"{_indent(key)}{c}{ending}\n" for c in comments) + text[start:]


def _walk(text: str, path: list[str]) -> tuple[MappingNode, Node | None, Node | None, list[str]]:
    """The deepest mapping on the path, its key and value if it has the next one, and the keys beyond."""
    holder = YAML(typ="safe", pure=True).compose(text)
    for depth, name in enumerate(path):
        key, value = next(((k, v) for k, v in holder.value if k.value == name), (None, None))
        if key is None:
            return holder, None, None, path[depth:]
        if depth + 1 == len(path) or not (isinstance(value, MappingNode) and value.value):
            break
        holder = value
    return holder, key, value, path[depth + 1 :]


def _add(text: str, holder: MappingNode, entry: dict[str, Any]) -> str:
    key, value = holder.value[-1]
    end = _end(text, key, value)
    if holder.flow_style:
        own_line = key.start_mark.line > holder.start_mark.line
        gap = "\n" + _indent(key) if own_line else " "
        return f"{text[:end]},{gap}{inline(entry, bare=False)[1:-1]}{text[end:]}"
    end = _line_end(text, end)
    gap = "" if key.start_mark.column else "\n"
    return text[:end] + gap + _block(entry, _indent(key)) + (text[end:] or "\n")


def _end(text: str, key: Node, value: Node) -> int:
    """Where the value's own text ends. The parser's mark for a block lies past the comments that follow."""
    if value.start_mark.index < key.end_mark.index:
        return re.compile(r"\*[^\s,\]}]+").search(text, key.end_mark.index).end()  # type: ignore[union-attr]
    if isinstance(value, ScalarNode):
        if value.value == "" and not value.style:
            return text.index(":", key.end_mark.index) + 1
        return len(text[: value.end_mark.index].rstrip())
    if value.flow_style:  # type: ignore[attr-defined]
        return int(value.end_mark.index)
    return (
        _end(text, *value.value[-1]) if isinstance(value, MappingNode) else _end(text, key, value.value[-1])
    )


def _comments(text: str, start: int, end: int, value: Node) -> list[str]:
    masked, nodes = list(text[start:end]), [value]
    while nodes:
        node = nodes.pop()
        if isinstance(node, ScalarNode):
            first = node.start_mark.index
            first = _line_end(text, first) if node.style in ("|", ">") else first
            for index in range(max(first, start), min(node.end_mark.index, end)):
                masked[index - start] = "\n" if text[index] == "\n" else "x"
        else:
            nodes += [n for pair in node.value for n in pair] if isinstance(node, MappingNode) else node.value
    return _COMMENT.findall("".join(masked))


def _line_end(text: str, index: int) -> int:
    return found if (found := text.find("\n", index)) >= 0 else len(text)


def _indent(key: Node) -> str:
    return " " * int(key.start_mark.column)


def _block(value: Any, indent: str) -> str:
    """What follows a key's colon."""
    if isinstance(value, dict) and value:
        return "".join(f"\n{indent}{inline(k)}:{_block(v, indent + '  ')}" for k, v in value.items())
    if isinstance(value, list) and value and all(isinstance(item, dict) and item for item in value):
        return "".join(f"\n{indent}- {_block(item, indent + '  ').lstrip()}" for item in value)
    if isinstance(value, BlockText) and "\n" in value and value == value.strip():
        lines = value.split("\n")
        if all(line.isprintable() for line in lines):
            return " |-" + "".join(f"\n{indent}{line}" if line else "\n" for line in lines)
    if isinstance(value, list) and value:
        return "".join(f"\n{indent}- {inline(item)}" for item in value)
    return f" {inline(value)}"
