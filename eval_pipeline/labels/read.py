"""Turns the labelled file into cases, or into all that is wrong with it."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from eval_pipeline.expressions.frame import truth
from eval_pipeline.grading.rows import case_frame
from eval_pipeline.labels.draft_guess import lacks_header
from eval_pipeline.labels.schema import schema_problems
from eval_pipeline.labels.spelling import columns_in_expressions, unify_spellings
from eval_pipeline.records.case import Case
from eval_pipeline.records.problems import BadInput, Problem, suggest
from eval_pipeline.records.values import as_text, digest, excerpt
from eval_pipeline.suite.settings import Cases, Column
from eval_pipeline.suite.suite_file import SuiteFile
from eval_pipeline.tables import cells
from eval_pipeline.tables.documents import inside, read_text
from eval_pipeline.tables.read import read_table
from eval_pipeline.tables.table import Table, use_decimal_points
from eval_pipeline.variants.turn_taking import user_of

_DIGITS = re.compile(r"([0-9]{1,50})")


@dataclass(frozen=True)
class Labels:
    cases: list[Case]
    """In the order of their ids, so that the file's order bears on nothing."""
    columns: list[str]
    notes: list[str]
    """What the reader skipped or assumed."""
    problems: list[Problem]


def read_labels(suite: SuiteFile, draft: Path | None = None) -> Labels:
    """Reads the labelled file, or a `draft` of it. Raises `BadInput` only if that cannot be read as a table
    at all.
    """
    settings = suite.settings.cases
    path = draft or suite.folder / settings.file
    return labels_in(read_table(path, settings, name=settings.file, expect=expected_columns(suite)), suite)


def expected_columns(suite: SuiteFile) -> list[str]:
    """Returns the columns that the suite names, which help to read a table."""
    named, id_column = _named_columns(suite.settings.cases), id_column_of(suite.settings.cases)
    named += [name for name in suite.settings.user_columns if name not in named]
    return [*named, *columns_in_expressions(suite.settings, besides=named), *filter(None, [id_column])]


def _named_columns(settings: Cases) -> list[str]:
    return list(dict.fromkeys([*([settings.id] if settings.id else []), *settings.input, *settings.columns]))


def labels_in(table: Table, suite: SuiteFile) -> Labels:
    """Types and validates the table's cells, in place, and makes its rows cases."""
    settings = suite.settings.cases
    named, id_column = _named_columns(settings), id_column_of(settings)
    problems = [_absent(name, table, settings) for name in named if name not in table.columns]
    problems += _unknown_to_users(suite, table)
    if not table.rows:
        problems.append(Problem("there are no cases. Add a row for each.", table.name))
    ids: list[str] = []
    notes: list[str] = []
    if id_column in table.columns:
        ids, notes = cells.as_ids(row[id_column] for row in table.rows)
    use_decimal_points(table, set(table.columns) - {id_column, *settings.columns})
    notes += unify_spellings(table, suite.settings)

    declared = {
        name: _typed_values(column) for name, column in settings.columns.items() if name in table.columns
    }
    unreadable = [p for name, column in declared.items() for p in _convert(table, name, column, settings)]
    cases = _cases(table, suite, ids, problems)
    rules = {}
    frame = case_frame(cases, table.columns)
    for name, text in settings.rules.items():
        try:
            rules[name] = (text, [truth(value) for value in frame.evaluate(text)])
        except ValueError as error:
            problems.append(suite.problem(str(error), "cases", "rules", name))
    by_column = {name: [row[name] for row in table.rows] for name in declared}
    found = schema_problems(
        table.name, table.lines, declared, by_column, (id_column, ids) if ids else None, rules
    )
    # A cell that could not be read is empty by now, which is no second mistake.
    spoiled = {(p.line, column) for p in unreadable for column in (p.column, None)}
    problems += unreadable + [p for p in found if (p.line, p.column) not in spoiled]
    problems += _notes_behind(problems, table)
    problems.sort(key=lambda problem: (problem.file != table.name, problem.line or 0))
    return Labels(
        sorted(cases, key=lambda case: natural_order(case.id)), table.columns, table.notes + notes, problems
    )


def id_column_of(settings: Cases) -> str:
    """The column that holds the ids if the file has it. Empty under `id: null`, which asks for hashes."""
    return settings.id or ("" if "id" in settings.model_fields_set else "id")


def _absent(name: str, table: Table, settings: Cases) -> Problem:
    remedy = suggest(name, [excerpt(column, 40) for column in table.columns])
    if not settings.header and lacks_header(table):
        remedy = "The first row looks like data. Name the columns in order, as in header: [label, text]."
    return Problem(f'there is no column "{name}". {remedy}', table.name, table.header_line or 1)


def _unknown_to_users(suite: SuiteFile, table: Table) -> list[Problem]:
    users = {name: user for name, variant in suite.settings.variants.items() if (user := user_of(variant))}
    return [
        suite.problem(
            f'{table.name} has no column "{column}". {suggest(column, table.columns)}',
            "variants",
            name,
            "user",
            "prompt",
        )
        for name, user in users.items()
        for column in user.columns
        if column not in table.columns
    ]


def _notes_behind(problems: list[Problem], table: Table) -> list[Problem]:
    """The reader's notes about lines that have problems. A totals row explains its own empty cells."""
    lines = {problem.line for problem in problems if problem.file == table.name}
    about = [(note, int(line[1])) for note in table.notes if (line := re.match(r"line (\d+) ", note))]
    return [Problem(note.replace(f"line {n}", "this", 1), table.name, n) for note, n in about if n in lines]


def natural_order(case_id: str) -> tuple[list[Any], str]:
    """Sorts 2 before 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(_DIGITS.split(case_id))], case_id


def _reader(
    column: Column, decimal_comma: bool = False, day_first: bool | None = None
) -> Callable[[Any], Any]:
    readers: dict[str, Callable[[Any], Any]] = {
        "text": as_text,
        "bool": cells.as_bool,
        "int": lambda cell: cells.as_int(cell, decimal_comma),
        "number": lambda cell: cells.as_number(cell, decimal_comma),
        "date": lambda cell: cells.as_date(cell, day_first),
        "json": cells.as_json,
    }
    return readers[column.type]


def _typed_values(column: Column) -> Column:
    try:
        return column.model_copy(
            update={"values": column.values and list(map(_reader(column), column.values))}
        )
    except ValueError:
        return column


def _convert(table: Table, name: str, column: Column, settings: Cases) -> list[Problem]:
    day_first = settings.day_first
    if day_first is None and column.type == "date":
        day_first = cells.day_order(row[name] for row in table.rows)
    read = _reader(column, table.decimal_comma, day_first)
    spellings = {cells.fold(value): value for value in column.values or () if isinstance(value, str)}
    # A spreadsheet or pandas writes the class 1 as 1.0.
    spellings = {f"{key}.0": value for key, value in spellings.items() if key.isdigit()} | spellings
    problems = []
    for row, line in zip(table.rows, table.lines, strict=True):
        try:
            value = read(row[name]) if as_text(row[name]).strip() else None
        except ValueError as error:
            problems.append(Problem(str(error), table.name, line, name))
            value = None
        if spellings and isinstance(value, str) and value not in (column.values or ()):
            value = spellings.get(cells.fold(value), value)
        row[name] = value
    return problems


def _cases(table: Table, suite: SuiteFile, ids: Sequence[str], problems: list[Problem]) -> list[Case]:
    settings, folder = suite.settings.cases, suite.folder
    for_user = tuple(name for name in suite.settings.user_columns if name in table.columns)
    names = [name for name in (*settings.input, *for_user) if name in table.columns]
    columns = {name: settings.columns.get(name, Column()) for name in names}
    cases = []
    for index, (row, line) in enumerate(zip(table.rows, table.lines, strict=True)):
        inputs = {
            n: "" if row[n] is None and c.type == "text" and not c.file else row[n]
            for n, c in columns.items()
        }
        contents = {}
        for name, column in columns.items():
            if column.file and row[name] is not None:
                try:
                    inputs[name], contents[name] = _input_file(folder, row[name], column)
                except (ValueError, BadInput) as error:
                    problems.append(Problem(str(error), table.name, line, name))
        paths = tuple(name for name in contents if columns[name].file == "path")
        input_hash = digest([inputs, contents, *for_user])
        cases.append(Case(ids[index] if ids else "", row, inputs, input_hash, line, paths, for_user))
    return cases if ids else _named_by_inputs(cases)


def _input_file(folder: Path, cell: str, column: Column) -> tuple[str, str | None]:
    """What the variant gets, and the hash of a file that it gets by path."""
    path = inside(folder, cell.strip())
    if not path.is_file():
        raise ValueError(f"there is no file {cell}. Paths are relative to the suite's folder.")
    if column.file == "text":
        return read_text(path, cell).replace("\r\n", "\n"), None
    with path.open("rb") as file:
        return path.relative_to(folder).as_posix(), hashlib.file_digest(file, "sha256").hexdigest()


def _named_by_inputs(cases: list[Case]) -> list[Case]:
    alike = defaultdict(list)
    for index, case in enumerate(cases):
        alike[case.input_hash[:12]].append(index)
    for name, indexes in alike.items():
        if len(indexes) > 1:
            indexes.sort(key=lambda index: digest(cases[index].row))
        for number, index in enumerate(indexes, 1):
            cases[index] = replace(cases[index], id=name if number == 1 else f"{name}-{number}")
    return cases
