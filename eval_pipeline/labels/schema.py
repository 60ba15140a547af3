"""Holds the labels against what suite.yaml declares: columns, ids and rules."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from eval_pipeline.records.problems import Problem, suggest
from eval_pipeline.records.values import as_text, counted, excerpt
from eval_pipeline.suite.settings import Column

Texts = Sequence[str | None]
Complaints = Iterator[tuple[int | None, str]]
"""Each with its line, unless it is about the whole column."""


def schema_problems(
    file: str,
    lines: Sequence[int],
    columns: Mapping[str, Column],
    cells: Mapping[str, Sequence[Any]],
    ids: tuple[str, Sequence[str]] | None,
    rules: Mapping[str, tuple[str, Sequence[bool | None]]],
) -> list[Problem]:
    """Validates typed cells, the id column (its name and values) and each rule's (text and) value by row."""
    problems = []
    for name, column in columns.items():
        texts = [None if cell is None else as_text(cell) for cell in cells[name]]
        problems += [Problem(said, file, line, name) for line, said in _of_column(column, texts, lines)]
    if ids:
        texts = [text or None for text in ids[1]]
        found = [*_empty(texts, lines, "Give every row an id."), *_duplicates(texts, lines, "duplicate id")]
        problems += [Problem(said, file, line, ids[0]) for line, said in found]
    for rule, (text, holds) in rules.items():
        for line, value in zip(lines, holds, strict=True):
            if value is not True:
                why = f"{text} is {'NULL' if value is None else 'false'}"
                problems.append(
                    Problem(f'the rule "{rule}" is broken: {why}. Mend the row, or the rule.', file, line)
                )
    return problems


def _of_column(column: Column, texts: Texts, lines: Sequence[int]) -> Complaints:
    if not column.optional:
        yield from _empty(texts, lines, "Fill it in, or declare the column `optional: true`.")
    if column.unique:
        yield from _duplicates(texts, lines, "duplicate")
    known = dict.fromkeys(map(as_text, column.values or ()))
    for line, text in zip(lines, texts, strict=True) if known else ():
        if text is not None and text not in known:
            yield line, f'"{excerpt(text, 50)}" is not one of its values. {suggest(text, known)}'
    counts = Counter(text for text in texts if text is not None)
    for value in known or (["true", "false"] if column.type == "bool" else counts):
        if counts[value] < (column.min_per_value or 0):
            needs = f"and needs {column.min_per_value}. Add cases, or lower min_per_value."
            yield None, f'"{value}" has {counted(counts[value], "case")}, {needs}'


def _empty(texts: Texts, lines: Sequence[int], remedy: str) -> Complaints:
    return (
        (line, f"the cell is empty. {remedy}")
        for line, text in zip(lines, texts, strict=True)
        if text is None
    )


def _duplicates(texts: Texts, lines: Sequence[int], what: str) -> Complaints:
    first: dict[str, int] = {}
    for row, text in enumerate(texts):
        if text is not None and (earlier := first.setdefault(text, row)) != row:
            said = f'{what} "{excerpt(text, 50)}", already on line {lines[earlier]}'
            yield lines[row], f"{said}. Change or remove one of them."
