"""Text and tables for a terminal."""

import re
from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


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
