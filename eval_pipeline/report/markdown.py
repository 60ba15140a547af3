"""Formats documents as GitHub's Markdown, in which users' text is never markup, a link or a mention."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby

from eval_pipeline.records.values import excerpt
from eval_pipeline.report.document import COMMAND, Block, Diff, Document, Note, Section, Tone

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e]")
_MARKUP = re.compile(
    r"[\\`*\[\]|~]|(?<![^\W_])_|_(?![^\W_])|^[-+#>]|(?:(?<=^\d)|(?<=^\d\d))[.)](?= )|\$(?!\d)"
)
_LINKS = re.compile(r"\S*(?:://|www\.|@[\w-]|#\d)\S*", re.IGNORECASE)
_MOST_NOTES = 20


class Written(str):
    """Text that is Markdown already."""


def document_markdown(*documents: Document) -> str:
    blocks = []
    for document in documents:
        blocks += [f"## {text(document.title)}", text(document.subtitle)]
        blocks += map(_section, document.sections)
    return paragraphs(blocks)


def _section(section: Section) -> str:
    """Notes that follow each other are one list."""
    blocks = []
    for are_notes, run in groupby(section.blocks, lambda block: isinstance(block, Note)):
        found = [_block(block) for block in run]
        if are_notes and len(found) > 1:
            more = [f"And {len(found) - _MOST_NOTES:,} more."] if len(found) > _MOST_NOTES else []
            found = ["\n".join(f"- {line}" for line in [*found[:_MOST_NOTES], *more])]
        blocks += found
    if section.folded:
        # Both are our own words, and so need no escaping as HTML.
        summary = section.title or section.name.capitalize()
        blocks = [f"<details><summary>{summary}</summary>", *blocks, "</details>"]
    elif section.title:
        blocks.insert(0, f"### {text(section.title)}")
    return paragraphs(blocks).rstrip()


def _block(block: Block) -> str:
    match block:
        case Note():
            return f"**{sentence(block.text)}**" if block.strong else sentence(block.text)
        case Diff():
            return fenced("\n".join([f"# {excerpt(block.title)}", *block.lines]), "diff")

    def cell(column: int, value: str) -> str:
        stands_out = column == block.state and value != "pass" and Tone.of_state(value) is not Tone.PLAIN
        return Written(f"**{text(value)}**") if stands_out else value

    rows = [[cell(*one) for one in enumerate(row.cells)] for row in block.rows]
    title = f"#### {text(block.title)}" if block.title else ""
    more = f"And {len(block.rest):,} more." if block.rest else ""
    return paragraphs([title, table(block.headers, rows, block.numeric), more]).rstrip()


def text(value: object, width: int = 600) -> Written:
    """Escapes text for one line. What GitHub would make a link or a mention is set as code."""
    if isinstance(value, Written):
        return value
    line = _CONTROLS.sub("\ufffd", excerpt(value, width))
    parts, position = [], 0
    for link in _LINKS.finditer(line):
        parts += [_escaped(line[position : link.start()]), _code(link[0])]
        position = link.end()
    return Written("".join([*parts, _escaped(line[position:])]))


def sentence(words: str) -> Written:
    """Escapes a sentence, and sets our commands in it as code."""
    first, *rest = COMMAND.split(words)
    pieces = [f"`{piece}`" if n % 2 else _padded(piece) for n, piece in enumerate([first, *rest])]
    return Written("".join(pieces))


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], right: Collection[int] = ()) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    def cell(value: object) -> str:
        # In a cell, a sign starts no list.
        return re.sub(r"^\\([-+])", r"\1", text(value, 160))

    rule = ["---:" if index in right else "---" for index in range(len(headers))]
    return "\n".join([line(map(cell, headers)), line(rule), *(line(map(cell, row)) for row in rows)])


def backticks(text: str, fewest: int = 3) -> str:
    """Returns a run of backticks that nothing in the text can close."""
    return "`" * max([fewest, *(len(ticks) + 1 for ticks in re.findall("`+", text))])


def fenced(body: str, language: str) -> str:
    fence = backticks(body)
    return "\n".join([fence + language, _CONTROLS.sub("\ufffd", body), fence])


def paragraphs(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def _escaped(words: str) -> str:
    words = re.sub(r"<(?!=? )", "&lt;", re.sub(r"&(?=#?\w+;)", "&amp;", words))
    return _MARKUP.sub(r"\\\g<0>", words)


def _code(word: str) -> str:
    # These would end the code or the table cell, or be HTML to a careless viewer. A URL may encode them.
    return "`" + re.sub(r"[`|<>\\]", lambda match: f"%{ord(match[0]):02X}", word) + "`"


def _padded(piece: str) -> str:
    return " " * piece.startswith(" ") + text(piece) + " " * (piece.endswith(" ") and bool(piece.strip()))
