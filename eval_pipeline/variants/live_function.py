"""A function that exists only in this process, such as a notebook's."""

import ast
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

HEADER = "# Written by eval_pipeline.Suite."
"""The first line of a saved file. It makes that file the same system as the function that it came from."""


class LiveFunction(str):
    """A function that was given in Python.

    As text it is what a saved suite calls it, `variant_mine.py:answer`, so it fits wherever settings name a
    function.
    """

    value: Callable[..., Any]
    source: str
    """The text of that file: the function with all that it uses."""
    traces: bool
    """Whether the function imports the tracing API, so to report no step is to have called no tool."""

    def __new__(cls, reference: str, value: Callable[..., Any], source: str, traces: bool = False) -> Self:
        made = super().__new__(cls, reference)
        made.value, made.source, made.traces = value, source, traces
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is only the text, since the function may hold what cannot be copied."""
        return str, (str(self),)


def shown_name(reference: str) -> str:
    """What a message calls the function. A file that does not exist is left out."""
    return reference.rpartition(":")[2] if isinstance(reference, LiveFunction) else reference


def written_source(folder: Path, reference: str) -> str | None:
    """The code of a function that was given to `Suite`, without comments or layout. None for any other."""
    try:
        if isinstance(reference, LiveFunction):
            return ast.unparse(ast.parse(reference.source))
        content = (folder / reference.rpartition(":")[0]).read_bytes()
        return ast.unparse(ast.parse(content)) if content.startswith(HEADER.encode()) else None
    except (OSError, SyntaxError, ValueError):
        return None
