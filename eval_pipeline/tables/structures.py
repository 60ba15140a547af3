"""The code blocks of a text, and the list or object that it may hold."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from eval_pipeline.runtime.call_log import plain
from eval_pipeline.tables.python_text import parse_printed

# Tildes with no language also underline headings, so they open a block only at the start of the text.
_BLOCK = re.compile(
    r"^(?P<indent>[ \t]*(?:(?:[-*+]|\d+[.)])[ \t]+)?)(?:[^\n`]{1,200}: ?(?=```\w+\s*$))?"
    r"(?P<fence>`{3,}+|~{3,}+(?=\w)|\A~{3,}+)(?P<language>[^\n`]*)\n(?P<code>.*?)"
    r"(?:(?P<close>^[ \t]*(?P=fence)[`~]*[ \t\r]*$)|\Z)",
    re.S | re.M,
)
_ONE_LINE = re.compile(r"\s*```(?:json)?([^\n`]+)```\s*")

Structure = list[Any] | dict[str, Any]

# With no quotes in it, (1, 2) or {1, 2} is as likely a point, an interval or a set in mathematics.
_PRINTED = re.compile(r"""\s*(?:\[|(?:np\.)?array\(|(?:frozen)?set\(|\([^'"]*['"]|\{[^'":]*['":])""")


@dataclass(frozen=True)
class CodeBlock:
    written: str
    """The text between the fences."""
    language: str = ""
    indent: int = 0
    """The indent of the opening fence, as under an item of a list."""
    is_whole_text: bool = True

    @property
    def code(self) -> str:
        return re.sub(rf"(?m)^[ \t]{{0,{self.indent}}}", "", self.written)


def code_blocks(text: str) -> list[CodeBlock]:
    """A block with no closing line counts if it names its language or begins the text."""
    if "```" not in text and "~~~" not in text:
        return []
    if line := _ONE_LINE.fullmatch(text):
        return [CodeBlock(line[1])]
    blocks, start, end = [], len(text) - len(text.lstrip()), len(text.rstrip())
    for match in _BLOCK.finditer(text):
        code, language, first = match["code"], match["language"].strip(), match.start("fence") == start
        if not match["close"]:
            if not (language.isalnum() or first):
                continue
            code = code.partition(match["fence"])[0]
        blocks.append(CodeBlock(code, language.lower(), len(match["indent"]), first and match.end() >= end))
    return blocks


def unwrapped_code(text: str) -> str:
    """The code, if the text is one code block and nothing else. Otherwise the text."""
    blocks = code_blocks(text)
    return blocks[0].code if blocks and blocks[0].is_whole_text else text


def as_structure(text: str) -> Structure | None:
    """The list or object that the whole text is: in JSON or as Python prints it, bare or in a code block."""
    text = unwrapped_code(text)
    if text.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            value: Structure = plain(json.loads(text))
            return value
    if _PRINTED.match(text):
        with suppress(ValueError):
            return parse_printed(text)
    return None


def structure_in(text: str) -> Structure | None:
    """Like `as_structure`, but prose may surround the code block. None if two blocks hold different ones."""
    if (whole := as_structure(text)) is not None:
        return whole
    found = [value for block in code_blocks(text) if (value := as_structure(block.code)) is not None]
    return found[0] if found and all(value == found[0] for value in found) else None
