"""Reads the cells that people type into a spreadsheet of decisions."""

import re
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from typing import Any

from eval_pipeline.pipeline.deciding import spelled
from eval_pipeline.records.values import as_text
from eval_pipeline.tables.cells import as_bool, as_int
from eval_pipeline.tables.write import inert

_PARAGRAPHS = re.compile(r"\n\s*\n")


def cell_value(name: str, text: str, known: Collection[str]) -> Any:
    """`known` are the suite's modes. Raises `ValueError`."""
    if name == "modes":
        return spelled(
            [mode for line in text.split("\n") for mode in _modes_in(line.split(";"), known)], known
        )
    if not text:
        return None
    if name != "step":
        return as_bool(text) or (False if name == "flagged" else None)
    if (step := as_int(text)) < 1:
        raise ValueError("steps are numbered from 1.")
    return step


def _modes_in(parts: Sequence[str], known: Collection[str]) -> Iterator[str]:
    """Joins again the parts of a name that has a semicolon in it."""
    while parts:
        joined = ((n, spelled([";".join(parts[:n]).strip()], known)[0]) for n in range(len(parts), 1, -1))
        n, name = next((pair for pair in joined if pair[1] in known), (1, parts[0].strip()))
        parts = parts[n:]
        if name:
            yield name


def take_closest(text: str, candidates: list[str]) -> str:
    """Removes and returns the one that is much like the text. Without one, it returns the text."""
    found = get_close_matches(text, candidates, 1, 0.6)
    return candidates.pop(candidates.index(found[0])) if found else text


def cell_text(cell: Any) -> str:
    """A cell's text, without the apostrophe that kept it from being a formula."""
    text = "; ".join(map(as_text, cell)) if isinstance(cell, list) else as_text(cell).replace("\r\n", "\n")
    return (text[1:] if text and inert(text[1:]) == text else text).strip()


def paragraphs(text: str) -> list[str]:
    return [part.strip() for part in _PARAGRAPHS.split(text) if part.strip()]
