"""Matches the rows of each recorded variant's file to a suite's cases."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from eval_pipeline.labels.read import id_column_of
from eval_pipeline.labels.spelling import fields_in_expressions
from eval_pipeline.records.files import stamp
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import as_text, canonical, counted, excerpt
from eval_pipeline.suite.suite import Suite
from eval_pipeline.tables.cells import as_bool, as_date, as_ids, as_json, as_number
from eval_pipeline.tables.limits import is_large
from eval_pipeline.tables.options import ReadOptions
from eval_pipeline.tables.table import Table
from eval_pipeline.variants.recorded import RecordedVariant


def with_recordings(suite: Suite, large_too: bool = True) -> tuple[Suite, list[Problem]]:
    """The suite with its recorded variants ready to replay and their notes added, and their problems."""
    variants, notes = dict(suite.settings.variants), list(suite.notes)
    problems: list[Problem] = []
    for name, variant in suite.settings.variants.items():
        if isinstance(variant, RecordedVariant) and (large_too or not is_large(suite.folder / variant.file)):
            try:
                variants[name], said = _match(suite, variant)
                notes += [f"{variant.file}: {note}" for note in said]
            except BadInput as bad:
                problems += bad.problems
    return replace(suite.with_settings(variants=variants), notes=list(dict.fromkeys(notes))), list(
        dict.fromkeys(problems)
    )


def recorded_cases(suite: Suite, variant: RecordedVariant) -> set[str]:
    """Returns the ids of the cases that the variant's file has a row for. Raises `BadInput`."""
    return set((variant if variant.is_matched else _match(suite, variant)[0]).endings(suite.folder))


def _match(suite: Suite, variant: RecordedVariant) -> tuple[RecordedVariant, list[str]]:
    cases = suite.settings.cases
    own_options = variant.model_fields_set & ReadOptions.model_fields.keys()
    shared = (suite.folder / variant.file).resolve() == (
        suite.folder / cases.file
    ).resolve() and not own_options
    named_id = "id" in variant.model_fields_set
    also = [*cases.input, id_column_of(cases) or "id", *fields_in_expressions(suite.settings)]
    stamped = stamp(suite.folder / variant.file)
    table = variant.read(
        suite.folder, cases if shared else variant, [*suite.columns, *also] if shared else also
    )
    if shared and len(table.rows) == len(set(table.lines)) == len(suite.cases):
        id_at = {case.line: case.id for case in suite.cases}
        return variant.matched(table, [[id_at[line]] for line in table.lines], cases.input, stamped), []
    notes = [] if shared else list(table.notes)
    column = variant.id if named_id or variant.id in table.columns else id_column_of(cases)
    by_inputs = bool(cases.input) and set(cases.input) <= set(table.columns) and not named_id
    if column in table.columns and (id_column_of(cases) in suite.columns or not by_inputs):
        ids, mended = as_ids(row[column] for row in table.rows)
        matches, keys = [[text] for text in ids], [column]
        notes += mended
    elif by_inputs:
        matches, keys = _by_inputs(suite, table, variant.repeat, notes), cases.input
    else:
        inputs = f", or the input columns ({', '.join(cases.input)})" if cases.input and not named_id else ""
        has = excerpt(", ".join(table.columns), 200)
        message = f'there is no column "{variant.id}". Add the ids of the cases{inputs}. It has: {has}.'
        raise BadInput(Problem(message, table.name, table.header_line or 1))
    return variant.matched(table, matches, keys, stamped), notes + _unmatched(suite, table, matches)


def _by_inputs(suite: Suite, table: Table, repeat: str, notes: list[str]) -> list[list[str]]:
    """Matches rows to cases by their inputs.

    One row serves every case with its inputs. Several go to those cases in the order of the two files.
    """
    cases: dict[str, list[str]] = defaultdict(list)
    for case in sorted(suite.cases, key=lambda case: case.line):
        cases[_input_key(suite, case.row, False)].append(case.id)
    rows: dict[tuple[str, str], list[int]] = defaultdict(list)
    for at, row in enumerate(table.rows):
        rows[_input_key(suite, row, table.decimal_comma), as_text(row.get(repeat))].append(at)
    matches: list[list[str]] = [[] for _ in table.rows]
    in_order = []
    for (key, _), positions in rows.items():
        ids = cases.get(key, [])
        for number, at in enumerate(positions):
            matches[at] = ids if len(positions) == 1 else ids[min(number, len(ids) - 1) :][:1]
        if len(ids) > 1 and any(table.rows[at] != table.rows[positions[0]] for at in positions):
            in_order.append(table.lines[positions[0]])
    if in_order:
        notes.append(
            f"rows with equal inputs, from line {in_order[0]}, were matched to cases in their order."
        )
    return matches


def _input_key(suite: Suite, row: dict[str, Any], decimal_comma: bool) -> str:
    """Equal for a case's typed inputs and for the cells that they could have been read from."""
    cases, values = suite.settings.cases, []
    for name in cases.input:
        value: Any = as_text(row.get(name)).replace("\r\n", "\n").strip()
        try:
            match cases.columns[name].type if name in cases.columns else "text":
                case "bool":
                    value = as_bool(value)
                case "int" | "number":
                    value = as_number(value, decimal_comma)
                case "date":
                    value = as_date(value, cases.day_first)
                case _ if value.startswith(("[", "{")):
                    value = as_json(value)
        except ValueError:
            pass
        values.append(value)
    return canonical(values)


def _unmatched(suite: Suite, table: Table, matches: list[list[str]]) -> list[str]:
    cases = suite.cases
    known = {case.id for case in cases}
    strays = [at for at, ids in enumerate(matches) if known.isdisjoint(ids)]
    recorded = {case_id for ids in matches for case_id in ids}
    missing = [case.id for case in cases if case.id not in recorded]
    notes = []
    if strays:
        first = matches[strays[0]]
        what = f'the id "{excerpt(first[0], 40)}"' if first else "inputs"
        line = table.lines[strays[0]]
        notes.append(f"left out {counted(len(strays), 'row')} with no case, from {what} on line {line}.")
    if missing:
        named = [f', such as "{excerpt(one, 40)}"' for one in missing if one not in suite.holdout]
        notes.append(
            f"there is no row for {counted(len(missing), 'case')}{named[0] if named else ' of the holdout'}."
        )
    return notes
