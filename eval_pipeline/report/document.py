"""What a report or a comparison says: headings, tables and notes, as plain text.

`report_document` and `comparison_document` choose all of it. The terminal, Markdown, HTML, notebooks and
Dagster's metadata only format it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Self

from eval_pipeline.records.values import abridged

COMMAND = re.compile(r"`(eval-pipeline [\w -]+)`")
"""A command of ours. Any other backtick may be a user's, and stays text."""


class Tone(StrEnum):
    """How a text is to strike the reader. Each renderer has its own colours for these."""

    PLAIN = "plain"
    QUIET = "quiet"
    LEADING = "leading"
    GOOD = "good"
    BAD = "bad"
    UNSURE = "unsure"

    @classmethod
    def of_state(cls, state: str | None) -> "Tone":
        """Returns the tone of a gate's status, a result's outcome, a verdict or an audit's status."""
        if state in ("pass", "passed", "better", "audited"):
            return cls.GOOD
        if state in ("fail", "failed", "worse", "errored"):
            return cls.BAD
        return cls.PLAIN if state in (None, "", "unclear", "no verdict", "n/a") else cls.UNSURE


@dataclass(frozen=True)
class Note:
    """A line of text. A page sets each `COMMAND` in it as code."""

    text: str
    tone: Tone = Tone.PLAIN
    strong: bool = False


@dataclass(frozen=True)
class Bar:
    """A small picture of a row's numbers. Each position is from 0 to 1."""

    label: str
    band: tuple[float, float] | None
    dot: float | None = None
    mark: float | None = None
    """Where a line crosses it, such as a gate's bound."""
    solid: float | None = None
    """Makes it a column in a bar chart, which is solid up to here."""


@dataclass(frozen=True)
class TextRow:
    """One row of a table. Only a page has room for anything but its cells."""

    cells: list[str]
    caption: str = ""
    """Explains the first cell."""
    bar: Bar | None = None
    mode: str | None = None
    """The mode whose failures the row leads to."""


@dataclass(frozen=True)
class TextTable:
    title: str
    headers: list[str]
    rows: list[TextRow]
    numeric: Sequence[int] = ()
    """The columns that are aligned right."""
    state: int | None = None
    """The column that holds a word for `Tone.of_state`."""
    rest: list[TextRow] = field(default_factory=list)
    """Further rows, which a page folds away and the other renderers only count."""
    scale: Sequence[str] = ("0%", "50%", "100%")
    """The labels above its bars."""

    def first(self, most: int) -> Self:
        """Returns the table with all but that many rows moved to `rest`."""
        return replace(self, rows=self.rows[:most], rest=self.rows[most:] + self.rest)

    def without(self, *headers: str) -> Self:
        """Returns the table without these columns."""
        kept = [index for index, header in enumerate(self.headers) if header not in headers]

        def narrowed(rows: list[TextRow]) -> list[TextRow]:
            return [replace(row, cells=[row.cells[index] for index in kept]) for row in rows]

        return replace(
            self,
            headers=[self.headers[index] for index in kept],
            rows=narrowed(self.rows),
            rest=narrowed(self.rest),
            numeric=[kept.index(index) for index in self.numeric if index in kept],
            state=kept.index(self.state) if self.state in kept else None,
        )


@dataclass(frozen=True)
class Diff:
    """Lines of a unified diff."""

    title: str
    lines: list[str]


Block = Note | TextTable | Diff


@dataclass(frozen=True)
class Section:
    name: str
    """Stays the same whatever the title says. It is the anchor in a page, and the label in Dagster."""
    title: str
    blocks: Sequence[Block]
    tone: Tone = Tone.PLAIN
    folded: bool = False
    """Whether the section matters less, and is shown closed where that can be done."""


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    sections: list[Section]

    @classmethod
    def of(cls, title: str, subtitle: str, *sections: Section | None) -> Self:
        """Leaves out each section that is None, or has neither a title nor a block."""
        return cls(title, subtitle, [one for one in sections if one and (one.title or one.blocks)])

    def abridged(self, width: int, most: int) -> "Document":
        """Returns it with lines of at most `width` characters, and at most `most` rows in a table.

        A section keeps twice as many blocks, and its last, which may say what to do next.
        """
        sections = []
        for section in self.sections:
            blocks = [_abridged(block, width, most) for block in section.blocks]
            if (more := len(blocks) - 2 * most - 1) > 1:
                blocks[2 * most : -1] = [Note(f"and {more:,} more", Tone.QUIET)]
            sections.append(replace(section, title=abridged(section.title, width), blocks=blocks))
        return Document(abridged(self.title, width), self.subtitle, sections)


def _abridged(block: Block, width: int, most: int) -> Block:
    match block:
        case Note():
            return replace(block, text=abridged(block.text, width))
        case Diff():
            return replace(block, lines=[abridged(line, width) for line in block.lines[:most]])
        case TextTable():
            rows = [replace(row, cells=[abridged(c, width // 4) for c in row.cells]) for row in block.rows]
            return replace(block, rows=rows).first(most)


def notes(lines: Sequence[str | None], tone: Tone = Tone.PLAIN) -> list[Note]:
    """Returns a note for each line that is not empty."""
    return [Note(line, tone) for line in lines if line]
