"""Tells whether a file is a log of a system's answers or a file of right answers.

A folder, a database, traces and another tool's results are logs. So is a table with users' feedback, and so
are transcripts with a score, a model, a time or usage, unless a field has a name such as `expected`.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eval_pipeline.importers import flat
from eval_pipeline.importers.inspect_log import read_archive
from eval_pipeline.importers.reading import (
    TABLE_SUFFIXES,
    format_of,
    is_index,
    json_records,
    telling_values,
    transcripts_in,
)
from eval_pipeline.importers.recording import CHAT, LoggedTrace
from eval_pipeline.importers.source import NumberedRecord, Source
from eval_pipeline.labels import draft_names as names
from eval_pipeline.labels.draft_guess import guess_columns, listing
from eval_pipeline.labels.log_columns import LogColumns, is_called_label, is_called_right, speaker_columns
from eval_pipeline.labels.survey import survey
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.suite.follow import FieldNames
from eval_pipeline.tables import limits
from eval_pipeline.tables.table import Table

_RECORDS_TRIED = 200


@dataclass(frozen=True)
class Log:
    """The file is for `import_suite` to read."""

    could_be_labels: bool = False


@dataclass(frozen=True)
class LabelledFile:
    """The file holds labelled cases, and has been read with `options`."""

    table: Table
    options: dict[str, Any]
    log_flags: str | None = None
    """The flags with which `import` reads it, or None if it cannot be a log."""


def log_or_labels(path: Path, options: dict[str, Any], names_inputs: bool) -> Log | LabelledFile:
    """Returns what the file or folder is. Raises `BadInput` if it is unreadable, or neither fits.

    Read options and named inputs describe a table, so with either it is no transcript or trace.
    """
    if path.is_dir():
        return Log()
    limits.check_size(path, path.name)
    if flat.is_database(path) or _is_inspect_archive(path):
        return Log()
    if options or names_inputs:
        return _of_table(*survey(path, options))
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return _of_json(path) or _of_table(*survey(path, options))
    table, options = survey(path, options)
    return _of_records(path, transcripts_in(table, FieldNames())) or _of_table(table, options)


def _is_inspect_archive(path: Path) -> bool:
    with path.open("rb") as file, suppress(BadInput):
        return path.suffix.lower() == ".eval" or (
            file.read(2) == b"PK" and bool(read_archive(path, path.name))
        )
    return False


def _of_json(path: Path) -> Log | LabelledFile | None:
    source = Source(path.name)
    records: Sequence[NumberedRecord] = []
    with source.reading():
        records = json_records(path, source, warns=False)
    return _of_records(path, records)


def _of_records(path: Path, records: Sequence[NumberedRecord]) -> Log | LabelledFile | None:
    """Returns None unless the file's records are in one of the formats of logs."""
    source, values = Source(path.name), telling_values(records, FieldNames())
    if values and is_index(values[0]):
        return Log()
    if not values or (found := format_of(values, FieldNames())) is None:
        return None
    rows = [value for value in values[:_RECORDS_TRIED] if isinstance(value, dict)]
    has_label = any(is_called_label(key) and cell is not None for row in rows for key, cell in row.items())
    if found.name != CHAT:
        return LabelledFile(*survey(path, {}), log_flags="") if has_label else Log()

    # A conversation may be a case's input as well as a record of what the system did.
    with source.reading():
        found.read(source, records[:_RECORDS_TRIED], FieldNames())
    transcripts = source.recordings
    if transcripts and not any(_has_reply(one) or one.error for one in transcripts):
        return None
    if not has_label and any(map(_tells_of_a_call, transcripts)):
        return Log(could_be_labels=bool(rows))
    try:
        table, options = survey(path, {})
        if not has_label and not _is_further_field(guess_columns(table).label, transcripts):
            return Log(could_be_labels=True)
    except BadInput:
        return Log()
    return LabelledFile(table, options, log_flags="")


def _has_reply(transcript: LoggedTrace) -> bool:
    return any(step.name not in ("user", "system") for step in transcript.answer.trace or ())


def _tells_of_a_call(transcript: LoggedTrace) -> bool:
    """Whether it has what only a log has: a score, feedback, a model, a time, a repeat or usage."""
    answer = transcript.answer
    stated = (transcript.scores, transcript.setup, transcript.time, transcript.repeat, transcript.error)
    is_rated = any(field in names.FEEDBACK for field in transcript.labels)
    return is_rated or any((*stated, answer.usage, answer.seconds))


def _is_further_field(column: str, transcripts: Sequence[LoggedTrace]) -> bool:
    """Whether the column is no part of the transcripts themselves, as `role` and `response` are."""
    if not transcripts:
        return column not in names.LOGGED_SCORE and column not in names.LOGGED_CALL
    return any(column in transcript.labels for transcript in transcripts)


def _refuse_a_message_a_row(table: Table) -> None:
    speakers, label = speaker_columns(table), None
    with suppress(BadInput):
        label = guess_columns(table).label if speakers else None
    if label in speakers and not is_called_label(label):
        raise BadInput(
            Problem(f"{label} says who spoke, so this may be a log with a row for each message.", table.name),
            "To read it as conversations, save it as JSON Lines with the fields role and content.",
            "If a column holds the right answers, name it with --label.",
        )


def _of_table(table: Table, options: dict[str, Any]) -> Log | LabelledFile:
    _refuse_a_message_a_row(table)
    log = LogColumns.of(table)
    filled = [column for column in table.columns if any(row[column] is not None for row in table.rows)]
    if not log.feedback or any(map(is_called_right, filled)):
        return LabelledFile(table, options, log.flags() if log.is_possible else None)
    if log.outputs and not any(map(is_called_label, set(filled) - set(log.outputs))):
        return Log(could_be_labels=True)
    raise BadInput(
        Problem(f"{listing(log.feedback)} looks like users' feedback, so this may be a log.", table.name),
        f"To rank the failures of the answers in it, add {log.flags()}",
        "If a column holds the right answers, name it with --label.",
    )
