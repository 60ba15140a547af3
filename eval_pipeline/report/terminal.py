"""Formats documents, text and tables for a terminal."""

import re
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from eval_pipeline.report.document import Block, Diff, Document, Note, TextTable, Tone

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_STYLES = {
    Tone.PLAIN: "",
    Tone.QUIET: "dim",
    Tone.LEADING: "magenta",
    Tone.GOOD: "green",
    Tone.BAD: "red",
    Tone.UNSURE: "yellow",
}
_CONTINUING = ("ranking", "more")
"""The sections that follow the one before them with no empty line."""
_MOST_OF_A_SHORT_DOCUMENT = 7_000
"""In characters. With a command's notes and progress, that stays under 12,000."""
_ABRIDGEMENTS = ((600, 10), (400, 5), (240, 3), (120, 2))
"""The width of a line and the rows of a table, as they are tried in turn."""


def print_document(document: Document, console: Console) -> None:
    for part in _parts(document):
        console.print(part, soft_wrap=isinstance(part, Text))


def print_short_document(document: Document, console: Console) -> None:
    """Prints a document, which is abridged if it would be too long for a coding agent to read whole."""
    shown = document
    for width, most in _ABRIDGEMENTS:
        if printed_length(Group(*_parts(shown)), console) <= _MOST_OF_A_SHORT_DOCUMENT:
            break
        shown = document.abridged(width, most)
    print_document(shown, console)
    if shown is not document:
        console.print(text("This is abridged. --json has all of it.", "dim"))


def printed_length(printed: RenderableType, console: Console) -> int:
    return sum(len(segment.text) for segment in console.render(printed))


def _parts(document: Document) -> list[Text | Table]:
    parts: list[Text | Table] = [text(document.title, "bold")]
    if document.subtitle:
        parts.append(text(document.subtitle))
    for section in document.sections:
        if section.title:
            parts.append(heading(section.title, f"bold {_STYLES[section.tone]}"))
        elif section.name not in _CONTINUING and not getattr(section.blocks[0], "title", ""):
            parts.append(text(""))
        parts += [part for block in section.blocks for part in _formatted(block)]
    return parts


def _formatted(block: Block) -> Iterator[Text | Table]:
    match block:
        case Note():
            yield text(block.text, f"bold {_STYLES[block.tone]}" if block.strong else _STYLES[block.tone])
        case Diff():
            yield text(block.title)
            yield from (
                text(f"  {line}", {"+": "green", "-": "red"}.get(line[:1], "dim")) for line in block.lines
            )
        case TextTable():
            if block.title:
                yield heading(block.title)
            rows = [
                [
                    text(c, _STYLES[Tone.of_state(c)] if n == block.state else "")
                    for n, c in enumerate(row.cells)
                ]
                for row in block.rows
            ]
            yield table(block.headers, rows, block.numeric)
            if block.rest:
                yield text(f"and {len(block.rest):,} more", "dim")


def text(value: object, style: str = "") -> Text:
    """Users' text stays text: it is neither markup nor a terminal's control codes."""
    return Text(_CONTROLS.sub("\ufffd", str(value).replace("\r\n", "\n")), style)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], right: Iterable[int] = ()) -> Table:
    """A plain table, with the columns numbered in `right` aligned right."""
    grid = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, show_header=any(headers)
    )
    numeric = set(right)
    for index, header in enumerate(headers):
        grid.add_column(text(header), justify="right" if index in numeric else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else text(cell) for cell in row))
    return grid


def heading(title: str, style: str = "bold") -> Text:
    return text(f"\n{title}", style)
