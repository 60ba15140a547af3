"""A copy of a labelled file without its personal data and secrets."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eval_pipeline.labels.private_data import Kind, scrubbed
from eval_pipeline.labels.spelling import columns_in_expressions
from eval_pipeline.labels.survey import survey
from eval_pipeline.records.files import write_files
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import as_text
from eval_pipeline.suite.suite_file import FILE, read_suite_file
from eval_pipeline.tables.headers import name_key
from eval_pipeline.tables.read import read_table
from eval_pipeline.tables.table import Table
from eval_pipeline.tables.write import SUFFIXES, table_bytes


@dataclass(frozen=True)
class Scrubbed:
    """What `scrub` wrote."""

    path: Path
    rows: int
    replaced: Counter[Kind]
    notes: list[str]


def scrub(source: Path, out: Path | None, regions: Sequence[str], options: dict[str, Any]) -> Scrubbed:
    """Copies a suite's labelled file, or the given file. The original is never changed. Raises BadInput."""
    notes, id_column = [], "id"
    if source.is_dir() or source.name == FILE:
        suite = read_suite_file(source)
        cases = suite.settings.cases
        if cases.asset:
            raise BadInput(f"The cases come from {cases.origin}. Export that to a file, and scrub the file.")
        id_column, source = cases.id or "id", suite.folder / cases.file
        named = [id_column, *cases.input, *cases.columns]
        expect = [*named, *columns_in_expressions(suite.settings, besides=named)]
        table = read_table(source, cases.model_copy(update=options), name=cases.file, expect=expect)
        if files := [name for name, column in cases.columns.items() if column.file]:
            notes.append(f"the files that {' and '.join(files)} names were not scrubbed.")
    else:
        table = survey(source, options)[0]
    replaced: Counter[Kind] = Counter()
    columns = list(scrubbed(dict.fromkeys(table.columns), replaced, regions))
    rows = [
        {
            new: scrubbed(row[old], replaced, regions, old)
            for old, new in zip(table.columns, columns, strict=True)
        }
        for row in table.rows
    ]
    _keep_ids_apart(table, rows, id_column)
    out = out or source.with_name(f"{source.stem}.scrubbed{_suffix(source, table)}")
    if out.exists():
        raise BadInput(Problem("this file exists. Delete it, or name another with --out.", str(out)))
    # Semicolons are what tells the reader that commas are decimal.
    cells, delimiter = (
        {name: [row[name] for row in rows] for name in columns},
        ";" if table.decimal_comma else ",",
    )
    write_files({out: table_bytes(cells, out, exact=True, delimiter=delimiter)})
    return Scrubbed(out, len(rows), replaced, [f"{table.name}: {note}" for note in table.notes + notes])


def _keep_ids_apart(table: Table, rows: list[dict[str, Any]], id_column: str) -> None:
    """Ids that were email addresses would all be [EMAIL], so each gets a number."""
    numbers: dict[str, int] = {}
    for column in (column for column in table.columns if name_key(column) == name_key(id_column)):
        for before, after in zip(table.rows, rows, strict=True):
            if after[column] != before[column]:
                after[column] = (
                    f"{after[column]}-{numbers.setdefault(as_text(before[column]), len(numbers) + 1)}"
                )


def _suffix(source: Path, table: Table) -> str:
    if source.suffix.lower() in SUFFIXES:
        return source.suffix
    all_text = all(cell is None or isinstance(cell, str) for row in table.rows for cell in row.values())
    return ".csv" if all_text else ".jsonl"
