"""Reads a file in whichever format it has."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from eval_pipeline.importers import (
    atif,
    chat,
    flat,
    inspect_log,
    langfuse,
    message_lines,
    otlp,
    promptfoo,
    swe_agent,
    tau2,
)
from eval_pipeline.importers.flat import TableOptions
from eval_pipeline.importers.inspect_log import read_archive
from eval_pipeline.importers.recording import (
    MALFORMED,
    OTLP,
    explained,
    parsed,
)
from eval_pipeline.importers.source import LogFormat, NumberedRecord, Source, Span
from eval_pipeline.importers.span_tree import SpanTree
from eval_pipeline.labels.log_columns import LogColumns
from eval_pipeline.records.problems import BadInput, Problem, suggest
from eval_pipeline.records.values import counted
from eval_pipeline.suite.follow import FieldNames
from eval_pipeline.tables import limits
from eval_pipeline.tables.cells import as_ids
from eval_pipeline.tables.documents import json_text, read_document, read_text, unfenced
from eval_pipeline.tables.headers import respell
from eval_pipeline.tables.json_records import RecordsInFile, scan_records
from eval_pipeline.tables.json_text import parse_value
from eval_pipeline.tables.objects import objects_table
from eval_pipeline.tables.options import ReadOptions
from eval_pipeline.tables.read import inner_rows_advice
from eval_pipeline.tables.table import Table

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".eval", ".traj")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".parquet", ".yaml", ".yml")
_OF_LABELS = "For a table of labels, use `init DIR --from FILE`."
_OF_A_TABLE = f"For a flat log, name its columns with --input, --output and --score. {_OF_LABELS}"
_SAMPLE = 200

FORMATS = (
    inspect_log.FORMAT,
    promptfoo.FORMAT,
    otlp.FORMAT,
    tau2.FORMAT,
    langfuse.FORMAT,
    atif.FORMAT,
    swe_agent.FORMAT,
    message_lines.FORMAT,
    chat.FORMAT,
)
"""The first that recognises a file reads it."""
_FORMATS = ", ".join(dict.fromkeys(one.name for one in FORMATS))


def trace_files(folder: Path, fields: FieldNames) -> list[Path]:
    """Hidden files and links that lead outside the folder are left out. Tables count for a flat log."""
    suffixes = (*_SUFFIXES, *TABLE_SUFFIXES) if fields.is_flat else _SUFFIXES
    root, found = folder.resolve(), []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [
            Path(parent, n) for n in names if n.lower().endswith(suffixes) and not n.startswith((".", "~$"))
        ]
    return sorted(p for p in found if not p.is_symlink() or Path(os.path.realpath(p)).is_relative_to(root))


def read_source(path: Path, name: str, fields: FieldNames, options: TableOptions | None = None) -> Source:
    """Never raises for what the file holds. Of JSON Lines, the whole lines are read."""
    source = Source(name)
    with source.reading():
        limits.check_size(path, name)
        with path.open("rb") as file:
            start = file.read(2)
        if start == b"\x1f\x8b":
            raise ValueError("this file is compressed with gzip. Unpack it first.")
        if fields.is_flat and path.suffix.lower() in (".jsonl", ".ndjson") and not options:
            if items := [(line or 1, value) for line, value in json_records(path, source)]:
                flat.read_rows(source, objects_table(items, name, flat.expected_columns(fields), []), fields)
        elif options or fields.is_flat or flat.is_database(path):
            source.is_half_written = not start
            _read_flat(source, path, fields, options or TableOptions())
        elif path.suffix.lower() in TABLE_SUFFIXES:
            _read_unnamed_table(source, path, fields)
        elif start == b"PK":
            source.is_half_written = not is_zipfile(path)
            _read(source, [(None, read_archive(path, name))], fields, path)
        else:
            _read(source, json_records(path, source), fields, path)
    return source


def _read_flat(source: Source, path: Path, fields: FieldNames, options: TableOptions) -> None:
    table = flat.read_log_table(path, source.name, fields, options)
    try:
        flat.read_rows(source, table, fields)
    except BadInput as bad:
        advice = "" if flat.is_database(path) else inner_rows_advice(path, options.read, len(table.rows))
        raise BadInput(*bad.problems, *[Problem(advice, source.name)] * bool(advice)) from None


def _read_unnamed_table(source: Source, path: Path, fields: FieldNames, remedy: str = "") -> None:
    """Reads a table that has feedback as a flat log. Without any, its answers may well be labels."""
    if not remedy:
        remedy = _OF_LABELS
        try:
            table = flat.read_log_table(path, source.name, fields, TableOptions())
        except BadInput:
            if path.suffix.lower() in TABLE_SUFFIXES:
                raise
        else:
            if transcripts := transcripts_in(table, fields):
                source.format = chat.FORMAT.name
                source.notes += table.notes
                chat.FORMAT.read(source, transcripts, fields)
                return
            if fields.scores or flat.looks_like_a_log(table):
                flat.read_rows(source, table, fields)
                return
            remedy = _OF_A_TABLE if table.columns[1:] else _OF_LABELS
            remedy = f"{inner_rows_advice(path, ReadOptions(), len(table.rows))} {remedy}".lstrip()
    raise ValueError(f"this is none of the formats that can be imported: {_FORMATS}. {remedy}")


def transcripts_in(table: Table, fields: FieldNames) -> list[NumberedRecord]:
    """Returns the rows if each holds a conversation, and no column seems to hold the answers."""
    if LogColumns.of(table).outputs and not fields.messages:
        return []
    given = filter(None, [fields.id, fields.repeat, fields.messages, fields.time, *fields.scores])
    names = respell(table.columns, [*given, *chat.FIELDS])
    # Two columns that differ only in spelling keep theirs.
    names = names if len(set(names)) == len(names) else table.columns

    def record(row: dict[str, Any]) -> dict[str, Any]:
        cells = (row[column] for column in table.columns)
        # Only lists and objects are parsed, since an id such as 1.10 must stay as it is written.
        values = (value if isinstance(value := parsed(cell), list | dict) else cell for cell in cells)
        return dict(zip(names, values, strict=True))

    if not chat.FORMAT.recognises(list(map(record, table.rows[:_SAMPLE])), fields):
        return []
    records = list(map(record, table.rows))
    for name in set(names).intersection([fields.id, *chat.IDS]):
        for one, mended in zip(records, as_ids(one[name] for one in records)[0], strict=True):
            one[name] = mended or one[name]
    return list(zip(table.lines, records, strict=True))


def assemble(spans: Iterable[Span], source: Source) -> None:
    """Adds a recording for each trace."""
    traces = defaultdict(list)
    for span in spans:
        traces[span.trace].append(span)
    left_out = Counter[str]()
    for trace, members in traces.items():
        try:
            tree = SpanTree(members)
            recording = tree.recording()
        except MALFORMED as error:
            source.problems.append(Problem(f"in the trace {trace}, {explained(error)}", source.name))
            continue
        if recording:
            source.recordings.append(replace(recording, format=OTLP, file=source.name))
        else:
            left_out["of a grader" if tree.has_grader else "with nothing of a model, a tool or an agent"] += 1
    source.notes += [f"left out {counted(n, 'trace')} {why}." for why, n in left_out.items()]


def json_records(path: Path, source: Source, *, warns: bool = True) -> Sequence[NumberedRecord]:
    """The file's documents, or the items of its one array. `warns` logs a guess at the encoding."""
    if scanned := scan_records(path, lambda _, place: place):
        source.notes += scanned[1]
        return RecordsInFile(path, scanned[0])
    try:
        text = json_text(
            unfenced(read_text(path, source.name) if warns else read_document(path, source.name).text)
        )
        documents = text.documents(source.name)
    except BadInput as bad:
        lines = _whole_lines(path)
        remedy = f" `import` reads {_FORMATS}. {_OF_A_TABLE}"
        foreign = not lines and path.suffix.lower() not in _SUFFIXES
        source.problems += [Problem(f"this is not JSON.{remedy}", source.name)] if foreign else bad.problems
        data = path.read_bytes()
        source.is_half_written = all((p.line or 0) > data.rstrip().count(b"\n") for p in bad.problems)
        return lines
    source.notes += text.notes
    if not documents:
        source.is_half_written = True
        raise ValueError("the file is empty. Export it again.")
    if len(documents) == 1 and isinstance(documents[0][1], list):
        documents = list(zip(text.children(documents[0][0]), documents[0][1], strict=True))
    return [(text.line(offset), value) for offset, value in documents]


def _whole_lines(path: Path) -> list[NumberedRecord]:
    found: list[NumberedRecord] = []
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.removeprefix(b"\xef\xbb\xbf").startswith((b"{", b"[")):
                with suppress(ValueError):
                    found.append((number, parse_value(line.decode("utf-8-sig"))))
    return found


def is_index(value: Any) -> bool:
    """Whether a file with this record only lists the logs beside it."""
    return inspect_log.is_index(value) or tau2.is_index(value)


def format_of(values: list[Any], fields: FieldNames) -> LogFormat | None:
    return next((one for one in FORMATS if one.recognises(values, fields)), None)


def telling_values(items: Sequence[NumberedRecord], fields: FieldNames) -> list[Any]:
    """Returns the values of all the records, or of a large file's first ones if those show its format."""
    if isinstance(items, RecordsInFile):
        sample = [value for _, value in items[:_SAMPLE]]
        if format_of(sample, fields):
            return sample
    return [value for _, value in items]


def _read(source: Source, items: Sequence[NumberedRecord], fields: FieldNames, path: Path) -> None:
    if not (values := telling_values(items, fields)):
        return
    if is_index(values[0]):
        source.is_index = True
    elif all(map(langfuse.is_empty_page, values)):
        source.notes.append(f"{source.name} is an empty page.")
    elif found := format_of(values, fields):
        source.format = found.name
        found.read(source, items, fields)
    elif fields.messages and isinstance(values[0], dict):
        raise ValueError(f'there is no field "{fields.messages}". {suggest(fields.messages, values[0])}')
    else:
        _read_unnamed_table(source, path, fields, chat.messages_remedy(values[0]))
