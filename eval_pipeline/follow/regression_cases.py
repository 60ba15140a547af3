"""Turns a production failure into a labelled regression case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from eval_pipeline.labels.appending import append_row
from eval_pipeline.labels.read import id_column_of, read_labels
from eval_pipeline.records.case import Case
from eval_pipeline.records.problems import BadInput, Problem, suggest
from eval_pipeline.records.values import as_text, digest
from eval_pipeline.store.home import home
from eval_pipeline.store.storable import storable
from eval_pipeline.suite.settings import Cases, Column, SuiteSettings
from eval_pipeline.suite.suite_file import SuiteFile, read_suite_file
from eval_pipeline.tables.read import read_table
from eval_pipeline.tables.table import Table

OWN_FILE = "regressions.jsonl"
_FILLED_IN = ("source", "mode", "note")


@dataclass(frozen=True)
class FormField:
    name: str
    value: str
    """What the failure itself supplies."""
    choices: list[str]
    required: bool


@dataclass(frozen=True)
class Form:
    """What a person is asked, and the file that it goes to."""

    file: str
    fields: list[FormField]


@dataclass(frozen=True)
class Added:
    file: str
    case_id: str
    new: bool
    """False if the file had these inputs already."""


def offers_regression(suite: SuiteFile) -> bool:
    """Whether the suite's results were all made elsewhere."""
    return all(variant.is_recorded for variant in suite.settings.variants.values())


def regression_file(suite: SuiteFile, case: Case) -> Path:
    target = _target(suite, case)
    return target.folder / target.settings.cases.file


def regression_form(suite: SuiteFile, case: Case) -> Form:
    """Raises `BadInput` if the labelled file cannot be read."""
    target = _target(suite, case)
    settings, table = target.settings.cases, _table(target)
    inputs = _inputs(settings, case)
    fields = []
    for name in _asked(settings, table):
        column = settings.columns.get(name, Column(optional=True))
        choices = column.values or ([True, False] if column.type == "bool" else [])
        required = name in _required(settings)
        fields.append(FormField(name, as_text(inputs.get(name)), list(map(as_text, choices)), required))
    return Form(table.name, fields)


def add_regression(
    suite: SuiteFile,
    case: Case,
    values: Mapping[str, str],
    *,
    run: str = "",
    modes: Sequence[str] = (),
    note: str = "",
) -> Added:
    """Appends the case, with the form's values, once. If it raises `BadInput`, the file is as it was."""
    target = _target(suite, case)
    settings, path = target.settings.cases, regression_file(suite, case)
    with FileLock(home() / f"labels-{digest(str(path.resolve()))}.lock"):
        table = _table(target)
        asked, id_column = _asked(settings, table), id_column_of(settings)
        if unknown := [name for name in values if name not in table.columns]:
            raise BadInput(*(Problem(f'no column "{n}". {suggest(n, asked)}', table.name) for n in unknown))
        about = {"source": f"{suite.name} {run} {case.id}", "mode": ", ".join(modes), "note": note}
        inputs = _inputs(settings, case)
        # A browser sends every line break of a form as CRLF.
        typed = {name: text.replace("\r\n", "\n") for name, text in values.items()}
        given = {name: text for name, text in about.items() if name not in asked} | inputs
        given |= {name: text for name, text in typed.items() if text != as_text(inputs.get(name))}
        row = {name: storable(given.get(name)) for name in table.columns}
        if empty := [name for name in _required(settings) if not as_text(row[name]).strip()]:
            raise BadInput(*(Problem("it is empty. Fill it in.", table.name, column=name) for name in empty))
        for earlier in table.rows:
            if all(as_text(earlier.get(name)) == as_text(row[name]) for name in settings.input or asked):
                return Added(table.name, as_text(earlier.get(id_column)) or case.id, new=False)
        case_id = case.id
        if id_column in table.columns:
            if any(as_text(earlier[id_column]) == case_id for earlier in table.rows):
                case_id = f"{case.id}-{digest([row[name] for name in asked])[:6]}"
            row[id_column] = case_id
        append_row(path, settings, table, row, lambda draft: _validate(target, draft))
    return Added(table.name, case_id, new=True)


def _target(suite: SuiteFile, case: Case) -> SuiteFile:
    follow = suite.settings.follow
    if follow and follow.regressions:
        target = read_suite_file(suite.folder / follow.regressions)
        if target.settings.follow or target.settings.cases.asset:
            message = "this suite has no labelled file. Name one that has."
            raise BadInput(suite.problem(message, "follow", "regressions"))
        return target
    cases = Cases(file=OWN_FILE, input=list(case.inputs), columns={"expected": Column()})
    return SuiteFile(suite.folder, SuiteSettings(cases=cases))


def _table(target: SuiteFile) -> Table:
    """The labelled file, with every column that its suite names."""
    settings = target.settings.cases
    path, named = target.folder / settings.file, [*settings.input, *settings.columns]
    if settings.file == OWN_FILE and _is_blank(path):
        return Table(OWN_FILE, list(dict.fromkeys(["id", *named, *_FILLED_IN])), [], [])
    table = read_table(path, settings, name=settings.file, expect=[*named, settings.id or "id"])
    return replace(table, columns=list(dict.fromkeys([*table.columns, *named])))


def _is_blank(path: Path) -> bool:
    return not (path.exists() and path.stat().st_size)


def _asked(settings: Cases, table: Table) -> list[str]:
    named = [*settings.input, *settings.columns]
    return [c for c in table.columns if c != id_column_of(settings) and (c in named or c not in _FILLED_IN)]


def _required(settings: Cases) -> list[str]:
    """The declared columns that are not optional, and a lone input."""
    declared = [name for name, column in settings.columns.items() if not column.optional]
    names = [*(settings.input if len(settings.input) == 1 else ()), *declared]
    return [name for name in dict.fromkeys(names) if name != id_column_of(settings)]


def _inputs(settings: Cases, case: Case) -> dict[str, Any]:
    """Maps inputs to the target's: by name, by the keys of the one input, or one to one."""
    known = dict(case.inputs)
    if len(known) == 1:
        (only,) = known.values()
        lone = dict.fromkeys(settings.input, only) if len(settings.input) == 1 else {}
        known = lone | known | (only if isinstance(only, dict) else {})
    return {name: known.get(name) for name in settings.input}


def _validate(target: SuiteFile, draft: Path) -> None:
    """Raises `BadInput` with the problems that the draft has and the labelled file has not."""
    cases = target.settings.cases
    before = [] if _is_blank(target.folder / cases.file) else read_labels(target).problems
    after = read_labels(target, draft).problems
    known = {(p.line, p.column) for p in before}
    if new := [p for p in after if (p.line, p.column) not in known]:
        raise BadInput(*(replace(p, file=cases.file, line=None) for p in new))
