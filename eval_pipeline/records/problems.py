"""Errors: those that a user can mend, and those that stop a call or a run."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache

from eval_pipeline.records.result import Answer


@dataclass(frozen=True)
class Problem:
    """One thing wrong with the input: `message` says what, and how to fix it; the rest says where."""

    message: str
    file: str | None = None
    line: int | None = None
    column: str | None = None

    def __str__(self) -> str:
        where = [self.file, f"line {self.line}" if self.line else None, self.column]
        prefix = ", ".join(part for part in where if part)
        return f"{prefix}: {self.message}" if prefix else self.message


class BadInput(Exception):
    """Everything that is wrong with the input, at once. It is shown without a traceback, and exits 2."""

    def __init__(self, *problems: Problem | str) -> None:
        self.problems = [Problem(p) if isinstance(p, str) else p for p in problems]
        super().__init__(*self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


@cache
def warn_once(line: str) -> None:
    logging.getLogger("eval_pipeline").warning(line)


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choice, or else lists them."""
    known = list(choices)
    if close := get_close_matches(word, known, n=1):
        return f'Did you mean "{close[0]}"?'
    if not known:
        return "There are none."
    return f"Use one of: {', '.join(known[:12])}{', …' if len(known) > 12 else ''}."


class CallError(Exception):
    """One call failed. It is stored as an error, and tried again on resume."""

    def __init__(self, cause: str, detail: str | None = None, partial: Answer | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        """One line, the same for every call that failed this way."""
        self.detail = detail
        self.partial = partial
        """The trace and usage up to the fault."""


class Fatal(Exception):
    """No call can succeed (a wrong key, an unknown model), so the run stops. The message gives the remedy."""


class CapReached(Exception):
    """The next call's worst case does not fit under the run's `max_cost`."""


class RunStopped(CapReached):
    """The run was stopped while this call was under way, so its next request is not sent."""

    def __init__(self) -> None:
        super().__init__("The run was stopped.")


class StoreFault(Fatal):
    """The store cannot be read or written, as when the disk is full."""


class NoAnswer(Exception):
    """A file of outputs has nothing for this case, which therefore stays missing."""


class CallAgain(NoAnswer):
    """The user's code gave up on a request that our own load may have held up, so its answer is void."""
