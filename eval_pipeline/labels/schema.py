"""Validates the labels with pandera, against what suite.yaml declares: columns, ids and rules."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from eval_pipeline.records.problems import Problem, suggest
from eval_pipeline.records.record_table import TEXT
from eval_pipeline.records.values import as_text, counted, excerpt
from eval_pipeline.suite.settings import Column

if TYPE_CHECKING:
    import pandera.pandas as pa

Rules = Mapping[str, tuple[str, Sequence[bool | None]]]
"""Each rule's expression, and its value in each row, by its name."""

# The names of a frame's columns begin with their role, so that no name of the user's can clash with another.
_CELLS, _IDS, _RULE = "column ", "ids in ", "rule "
_EMPTY, _DUPLICATE, _UNKNOWN, _TOO_FEW = "not_nullable", "field_uniqueness", "values", "min_per_value"


def labels_schema(columns: Mapping[str, Column], id_column: str | None, rules: Rules) -> "pa.DataFrameSchema":
    """Returns the schema of a frame that has each typed cell as text, the ids, and each rule's values."""
    import pandera.pandas as pa

    declared = {}
    for name, column in columns.items():
        checks = [pa.Check.isin(_values(column), error=_UNKNOWN)] if column.values else []
        if column.min_per_value:
            checks.append(
                pa.Check(lambda cells, c=column: not _rare_values(c, cells.dropna()), error=_TOO_FEW)
            )
        declared[_CELLS + name] = pa.Column(
            TEXT, checks, nullable=column.optional, unique=column.unique, report_duplicates="exclude_first"
        )
    if id_column:
        declared[_IDS + id_column] = pa.Column(TEXT, unique=True, report_duplicates="exclude_first")
    declared |= {_RULE + name: pa.Column(bool, pa.Check.equal_to(True)) for name in rules}
    return pa.DataFrameSchema(declared)


def schema_problems(
    file: str,
    lines: Sequence[int],
    columns: Mapping[str, Column],
    cells: Mapping[str, Sequence[Any]],
    ids: tuple[str, Sequence[str]] | None,
    rules: Rules,
) -> list[Problem]:
    """Returns every problem of the labels at once, each with its line.

    Args:
        lines: The line of each row.
        cells: The typed cells of each declared column.
        ids: The name of the id column, and its values.
    """
    import pandas as pd
    import pandera.pandas as pa

    texts = {_CELLS + name: [None if c is None else as_text(c) for c in cells[name]] for name in columns}
    if ids:
        texts[_IDS + ids[0]] = [text or None for text in ids[1]]
    frame = pd.DataFrame(
        {name: pd.Series(values, dtype=TEXT) for name, values in texts.items()}
        | {
            _RULE + name: pd.Series([v is True for v in values], dtype=bool)
            for name, (_, values) in rules.items()
        }
    )
    try:
        labels_schema(columns, ids and ids[0], rules).validate(frame, lazy=True, inplace=True)
    except pa.errors.SchemaErrors as invalid:
        failures = invalid.failure_cases[["column", "check", "index"]].to_numpy().tolist()
    else:
        return []

    order = {name: place for place, name in enumerate(frame.columns)}
    first_rows = {name: {t: row for row, t in reversed(list(enumerate(own)))} for name, own in texts.items()}
    problems = []
    for label, check, row in sorted(failures, key=lambda failure: order[failure[0]]):
        if label.startswith(_RULE):
            name = label.removeprefix(_RULE)
            why = f"{rules[name][0]} is {'NULL' if rules[name][1][row] is None else 'false'}"
            problems.append(
                Problem(f'the rule "{name}" is broken: {why}. Mend the row, or the rule.', file, lines[row])
            )
            continue
        is_id = label.startswith(_IDS)
        name = label.removeprefix(_IDS if is_id else _CELLS)
        if check == _TOO_FEW:
            column = columns[name]
            for value, n in _rare_values(column, frame[label].dropna()).items():
                needs = f"and needs {column.min_per_value}. Add cases, or lower min_per_value."
                problems.append(Problem(f'"{value}" has {counted(n, "case")}, {needs}', file, None, name))
        elif check == _EMPTY:
            remedy = (
                "Give every row an id." if is_id else "Fill it in, or declare the column `optional: true`."
            )
            problems.append(Problem(f"the cell is empty. {remedy}", file, lines[row], name))
        # Empty cells are no duplicates of each other.
        elif (text := texts[label][row]) is not None:
            if check == _DUPLICATE:
                earlier = f"already on line {lines[first_rows[label][text]]}. Change or remove one of them."
                said = f'{"duplicate id" if is_id else "duplicate"} "{excerpt(text, 50)}", {earlier}'
            else:
                said = (
                    f'"{excerpt(text, 50)}" is not one of its values. {suggest(text, _values(columns[name]))}'
                )
            problems.append(Problem(said, file, lines[row], name))
    return problems


def _values(column: Column) -> list[str]:
    return list(dict.fromkeys(map(as_text, column.values or ())))


def _rare_values(column: Column, texts: Iterable[str]) -> dict[str, int]:
    """Returns the values that have fewer cases than `min_per_value`, each with its number of cases."""
    counts = Counter(texts)
    expected = _values(column) or (["true", "false"] if column.type == "bool" else counts)
    return {value: counts[value] for value in expected if counts[value] < (column.min_per_value or 0)}
