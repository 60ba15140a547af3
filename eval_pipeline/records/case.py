"""A labelled case."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Case:
    """One labelled row, with a stable id."""

    id: str
    row: dict[str, Any]
    """Every column, typed as suite.yaml declares. An empty cell is None."""
    inputs: dict[str, Any]
    """What a call is made from. A file column holds the file's text, or its path in the suite's folder."""
    input_hash: str
    """Covers the inputs and the bytes of the input files."""
    line: int = 0
    paths: tuple[str, ...] = field(default=())
    """The inputs that hold a path."""
    for_user: tuple[str, ...] = field(default=())
    """The inputs that only a simulated user sees. A variant sees the others."""
