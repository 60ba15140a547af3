"""A flat log: a table with a row for each answer that the system gave."""

import shlex
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from eval_pipeline.importers.chat import TIMES, stated_setup
from eval_pipeline.importers.recording import FLAT, LoggedTrace, field_at, moment, parsed, without
from eval_pipeline.importers.source import Source
from eval_pipeline.labels.draft_guess import input_flags
from eval_pipeline.labels.log_columns import LogColumns
from eval_pipeline.records.problems import BadInput, Problem, suggest
from eval_pipeline.records.result import Answer, Step, StepKind
from eval_pipeline.records.values import as_text, digest, excerpt, unwrapped
from eval_pipeline.suite.follow import FieldNames
from eval_pipeline.tables import sqlite
from eval_pipeline.tables.cells import as_ids
from eval_pipeline.tables.headers import name_key
from eval_pipeline.tables.options import ReadOptions
from eval_pipeline.tables.read import read_table
from eval_pipeline.tables.table import Table

_IDS = ("id", "request_id", "message_id", "response_id", "trace_id", "log_id", "uuid")
_USUAL = ("question", "prompt", "input", "answer", "response", "output", "feedback", "rating")


@dataclass(frozen=True)
class TableOptions:
    """How to read a flat log's file."""

    read: ReadOptions = field(default_factory=ReadOptions)
    table: str | None = None
    """The table or view of a SQLite database."""


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(sqlite.SIGNATURE)) == sqlite.SIGNATURE


def read_log_table(path: Path, name: str, fields: FieldNames, options: TableOptions) -> Table:
    """Raises `BadInput`."""
    expect = expected_columns(fields)
    if is_database(path):
        return sqlite.read_sqlite(path, name, options.table, expect or _USUAL)
    if options.table:
        raise BadInput(Problem("this is no SQLite database. Leave out --table.", name))
    return read_table(path, options.read, name=name, expect=expect)


def expected_columns(fields: FieldNames) -> list[str]:
    named = _named(fields)
    return [*named, *(path.partition(".")[0] for path in named)]


def looks_like_a_log(table: Table) -> bool:
    found = LogColumns.of(table)
    return bool(found.outputs and found.feedback)


def read_rows(source: Source, table: Table, fields: FieldNames) -> None:
    """Adds a recording for each row, whose other columns are its labels. Raises `BadInput`."""
    source.format = FLAT
    source.notes += table.notes
    fields = source.fields = _with_guesses(table, fields, source.notes)
    _require_columns(table, fields)
    id_column = fields.id or _id_column(table, source.notes)
    time_column = fields.time or _like(TIMES, table)
    ids = as_ids(field_at(row, id_column) for row in table.rows)[0] if id_column else _hashes(table)
    output_column = fields.output or ""
    taken = [*fields.inputs, output_column, *filter(None, [id_column, fields.repeat])]

    def read(numbered: tuple[str, dict[str, Any]]) -> LoggedTrace:
        case_id, row = numbered
        if not case_id:
            raise ValueError(f'"{id_column}" is empty. Give every row an id, or leave out --id.')
        time = moment(field_at(row, time_column)) if time_column else None
        if fields.time and time is None:
            raise ValueError(f'"{fields.time}" is not a time. Write it as in 2026-03-01T09:30:00Z.')
        inputs, output = {name: field_at(row, name) for name in fields.inputs}, field_at(row, output_column)
        said = {"user": unwrapped(inputs), "assistant": output}
        trace = [Step(StepKind.MESSAGE, role, output=as_text(v)) for role, v in said.items() if v is not None]
        repeat = as_text(field_at(row, fields.repeat)) if fields.repeat else ""
        labels, answer = without(row, taken), Answer(output, trace)
        setup = stated_setup(labels, fields)
        return LoggedTrace(case_id, inputs, answer, labels=labels, repeat=repeat, setup=setup, time=time)

    source.take(zip(table.lines, zip(ids, table.rows, strict=True), strict=True), read)


def _named(fields: FieldNames) -> list[str]:
    names = [*fields.inputs, fields.output, *fields.scores, fields.comment, fields.id, fields.repeat]
    return [name for name in (*names, fields.time) if name]


def _with_guesses(table: Table, fields: FieldNames, notes: list[str]) -> FieldNames:
    """Takes the input and the output from the columns' names, where one column fits each."""
    if fields.inputs and fields.output:
        return fields
    found = LogColumns.of(table)
    inputs = fields.inputs or [column for column in found.inputs if column != fields.output]
    outputs = [fields.output] if fields.output else [c for c in found.outputs if c not in inputs]
    for flag, what, given, columns in (
        ("--input", "what the system was asked", fields.inputs, inputs),
        ("--output", "the system's answers", fields.output, outputs),
    ):
        if not given and len(columns) != 1:
            among = excerpt(", ".join(columns or table.columns), 300)
            raise BadInput(Problem(f"name the column of {what} with {flag}, from: {among}.", table.name))
    notes.append(f"read as with {input_flags(inputs)} --output {shlex.quote(outputs[0])}.")
    return fields.model_copy(update={"inputs": inputs, "output": outputs[0]})


def _require_columns(table: Table, fields: FieldNames) -> None:
    """Also parses the cells that a dotted name leads into, which may be JSON text."""
    if fields.output in (*fields.inputs, *fields.scores):
        raise BadInput(f'"{fields.output}" is named both by --output and by another flag. Name one for each.')
    problems = []
    for name in _named(fields):
        column = name if name in table.columns else name.partition(".")[0]
        if column != name and column in table.columns:
            for row in table.rows:
                row[column] = parsed(row[column])
        if column not in table.columns:
            # JSON leaves out the feedback of a row that has none, and another file may have some.
            is_optional = name in (*fields.scores, fields.comment)
            problems += [f'there is no column "{name}". {suggest(name, table.columns)}'] * (not is_optional)
        elif name in (*fields.inputs, fields.output) and all(field_at(r, name) is None for r in table.rows):
            problems.append(f'"{name}" is empty in every row. Name another column.')
    if problems:
        raise BadInput(*(Problem(message, table.name, table.header_line) for message in problems))


def _like(names: tuple[str, ...], table: Table) -> str | None:
    columns = {name_key(column): column for column in table.columns}
    return next((columns[key] for key in map(name_key, names) if key in columns), None)


def _id_column(table: Table, notes: list[str]) -> str | None:
    if (column := _like(_IDS, table)) is None:
        return None
    ids = as_ids(row[column] for row in table.rows)[0]
    if all(ids) and len(set(ids)) == len(ids):
        return column
    notes.append(f'"{column}" has repeats or gaps, so a hash of its row names each case.')
    return None


def _hashes(table: Table) -> list[str]:
    """Equal rows are separate cases, and are numbered."""
    seen, ids = Counter[str](), []
    for row in table.rows:
        name = digest({column: cell for column, cell in row.items() if cell is not None})[:12]
        seen[name] += 1
        ids.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return ids
