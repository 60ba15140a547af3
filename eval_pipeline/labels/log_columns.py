"""Tells a log of a system's answers from a file of right answers, and finds the log's columns."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from eval_pipeline.labels import draft_names as names
from eval_pipeline.labels.draft_promptfoo import is_assertion
from eval_pipeline.labels.draft_values import filled
from eval_pipeline.tables.ratings import is_unrated, rating_key, stars_of, thumb_of, yes_or_no
from eval_pipeline.tables.table import Table

_CELLS_READ = 2000
_VERDICTS = {"pass", "passed", "fail", "failed"}
_ROLES = {"system", "developer", "user", "assistant", "tool"}


@dataclass(frozen=True)
class LogColumns:
    """The columns that may play each part in a log."""

    inputs: list[str]
    outputs: list[str]
    feedback: list[str]
    scores: list[str]
    """Grades of an answer that are not users' feedback."""
    of_the_call: list[str]
    """Such as the model, the time, the cost and users' own words."""

    @classmethod
    def of(cls, table: Table) -> "LogColumns":
        outputs = [column for column in table.columns if column in names.LOGGED_ANSWER]
        inputs = [c for c in table.columns if c in names.LOGGED_QUESTION and c not in outputs]
        feedback = [
            column
            for column in table.columns
            if is_feedback(column, [row[column] for row in table.rows])
            # Beside a product review, a rating is no verdict on an answer.
            and (outputs or column not in names.RATING)
        ]
        scores = [column for column in table.columns if column not in outputs and _is_score(column, table)]
        kinds = (names.LOGGED_CALL, names.EXPENSE, names.FEEDBACK)
        of_the_call = [column for column in table.columns if any(column in kind for kind in kinds)]
        return cls(inputs, outputs, feedback, scores, of_the_call)

    @property
    def is_possible(self) -> bool:
        """Whether answers stand beside something that a log would say of them."""
        return bool(self.outputs and (self.feedback or self.scores or self.of_the_call))

    def flags(self) -> str:
        """The flags that read the table as a log, with COLUMN where no one column fits."""
        parts = {"input": self.inputs, "output": self.outputs, "score": self.feedback or self.scores}
        return " ".join(
            f"--{flag} {shlex.quote(found[0]) if len(found) == 1 else 'COLUMN'}"
            for flag, found in parts.items()
            if found or flag != "score"
        )


def _keys(column: str, table: Table) -> set[str]:
    cells = (row[column] for row in table.rows[:_CELLS_READ] if row[column] is not None)
    return {key for key in map(rating_key, cells) if not is_unrated(key)}


def _is_score(column: str, table: Table) -> bool:
    """Whether the column is named as a grade, holds pass and fail, or says yes or no to a complaint."""
    if column in names.LOGGED_SCORE:
        return True
    keys = _keys(column, table)
    if column in names.COMPLAINT:
        return bool(keys) and all(key in ("0", "1") or yes_or_no(key) is not None for key in keys)
    return bool(keys) and keys <= _VERDICTS


def speaker_columns(table: Table) -> list[str]:
    """The columns that say who spoke, in a table with a row for each message."""
    return [column for column in table.columns if {"user", "assistant"} <= _keys(column, table) <= _ROLES]


def is_called_right(column: str) -> bool:
    """Whether the column's name says that it holds the right answers, as `expected` and `gold_label` do."""
    is_named = is_assertion(column) or any(column in kind for kind in names.LABELS[:2])
    return is_named and column not in names.FEEDBACK


def is_called_label(column: str) -> bool:
    """Whether the column has any usual name of a label, such as `expected`, `label` or `intent`."""
    kinds = (names.CALLED_LABEL, names.SOME_LABEL, names.CALLED_ANSWER, names.CALLED_CLASS)
    return is_called_right(column) or any(column in kind for kind in kinds)


def is_feedback(column: str, values: Sequence[Any]) -> bool:
    """Whether the column is named as feedback and holds no prose, or holds thumbs whatever its name."""
    cells = filled([value for value in values if value is not None][:_CELLS_READ])
    keys = {key for key in map(rating_key, cells) if not is_unrated(key)}
    if column not in names.FEEDBACK:
        return bool(keys) and all(
            thumb_of(k) is not None and k.startswith(("thumb", "👍", "👎")) for k in keys
        )
    if any(isinstance(cell, dict) or str(cell).startswith("{") for cell in cells):
        return True
    return all(len(key.split()) <= 3 or stars_of(key) for key in keys)
