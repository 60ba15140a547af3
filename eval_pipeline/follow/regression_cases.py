"""Turns logged results into labelled regression cases."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from eval_pipeline.grading.checks.recordings import RecordedScore
from eval_pipeline.labels.appending import append_rows
from eval_pipeline.labels.read import id_column_of, read_labels
from eval_pipeline.records.case import Case
from eval_pipeline.records.problems import BadInput, Problem, suggest
from eval_pipeline.records.values import as_text, digest
from eval_pipeline.store.home import home
from eval_pipeline.store.storable import storable
from eval_pipeline.suite.settings import Cases, Column, SuiteSettings
from eval_pipeline.suite.suite_file import FILE, REGRESSIONS, SuiteFile, read_suite_file
from eval_pipeline.tables.read import read_table
from eval_pipeline.tables.table import Table

OWN_FILE, LABEL = "regressions.jsonl", "expected"
"""Where cases go if the suite names no other, and the column of their right answers."""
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
    open_fields: list[FormField]
    """The fields that no logged case supplies."""

    @property
    def label(self) -> str | None:
        """The one field that holds the right answer, if it is plain which that is."""
        required = [field for field in self.open_fields if field.required] or self.open_fields
        return required[0].name if len(required) == 1 else None


@dataclass(frozen=True)
class NewCase:
    """A logged case, with the values that a person gave it."""

    case: Case
    values: Mapping[str, str]
    run: str = ""
    modes: Sequence[str] = ()
    note: str = ""
    where: Problem | None = None
    """Where the values were typed, for errors. By default those name the labelled file."""


@dataclass(frozen=True)
class Added:
    file: str
    case_id: str
    new: bool
    """False if the file had these inputs already."""
    differs: bool = False
    """Whether it had them with another answer, which stays."""


def offers_regression(suite: SuiteFile) -> bool:
    """Whether the suite is a log: its results were all made elsewhere, or were scored there."""
    settings = suite.settings
    return (
        all(variant.is_recorded for variant in settings.variants.values())
        or any(isinstance(check, RecordedScore) for check in settings.checks.values())
        or bool(settings.regressions)
    )


def require_a_log(suite: SuiteFile) -> None:
    if not offers_regression(suite):
        raise BadInput(
            f"{suite.name} is no imported or followed log. Its right answers belong in its labelled file."
        )


def target_folder(suite: SuiteFile) -> Path | None:
    """The folder of the labelled suite that cases are added to. None until there is one."""
    follow, own = suite.settings.follow, suite.folder / REGRESSIONS
    if named := (follow and follow.regressions) or suite.settings.regressions:
        return suite.folder / named
    return own if (own / FILE).is_file() else None


def regression_file(suite: SuiteFile) -> Path:
    target = _target(suite)
    return (target.folder / target.settings.cases.file).resolve()


def regression_form(suite: SuiteFile, case: Case) -> Form:
    """Raises `BadInput` if the labelled file cannot be read."""
    target = _target(suite)
    settings, table = target.settings.cases, _table(target)
    inputs = _inputs(settings, case)
    fields = []
    for name in _asked(settings, table):
        column = settings.columns.get(name, Column(optional=True))
        choices = column.values or ([True, False] if column.type == "bool" else [])
        required = name in _required(settings)
        fields.append(FormField(name, as_text(inputs.get(name)), list(map(as_text, choices)), required))
    return Form(table.name, fields, [field for field in fields if field.name not in inputs])


def new_input_test(suite: SuiteFile) -> Callable[[Case], bool]:
    """Returns a test of whether a case's inputs are neither in the labelled file nor tested before."""
    target = _target(suite)
    settings = target.settings.cases
    seen = {_texts(row, settings.input) for row in _table(target).rows}

    def is_new(case: Case) -> bool:
        inputs = _inputs(settings, case)
        key = _texts(storable(inputs), settings.input) if inputs else (case.input_hash,)
        if key in seen or not any(key):
            return False
        seen.add(key)
        return True

    return is_new


def add_regressions(suite: SuiteFile, cases: Sequence[NewCase]) -> list[Added]:
    """Appends each case whose inputs the labelled file lacks. After a `BadInput` the file is as it was."""
    target = _target(suite)
    settings, path = target.settings.cases, regression_file(suite)
    with FileLock(home() / f"labels-{digest(str(path))}.lock"):
        table = _table(target)
        asked, id_column = _asked(settings, table), id_column_of(settings)
        by_input = {_texts(row, settings.input or asked): row for row in reversed(table.rows)}
        ids = {as_text(row.get(id_column)) for row in table.rows}
        added, rows, sources, problems = [], [], [], list[Problem]()
        for new in cases:
            try:
                row = _row(suite.name, settings, table, new)
            except BadInput as bad:
                problems += [_located(problem, new, table) for problem in bad.problems]
                continue
            earlier = by_input.setdefault(_texts(row, settings.input or asked), row)
            if earlier is not row:
                typed = [name for name in new.values if new.values[name].strip()]
                differs = _texts(earlier, typed) != _texts(row, typed)
                added.append(
                    Added(table.name, as_text(earlier.get(id_column)) or new.case.id, False, differs)
                )
                continue
            case_id = new.case.id
            if id_column in table.columns:
                if case_id in ids:
                    case_id = f"{case_id}-{digest([row[name] for name in asked])[:6]}"
                row[id_column] = case_id
                ids.add(case_id)
            added.append(Added(table.name, case_id, new=True))
            rows.append(row)
            sources.append(new)
        if problems:
            raise BadInput(*problems)
        if rows:
            append_rows(path, settings, table, rows, partial(_validate, target, table, sources))
    return added


def _row(origin: str, settings: Cases, table: Table, new: NewCase) -> dict[str, Any]:
    """The case as a row of the labelled file, without its id. Raises `BadInput`."""
    asked = _asked(settings, table)
    if unknown := [name for name in new.values if name not in table.columns]:
        raise BadInput(*(f'no column "{name}". {suggest(name, asked)}' for name in unknown))
    about = {"source": f"{origin} {new.run} {new.case.id}", "mode": ", ".join(new.modes), "note": new.note}
    inputs = _inputs(settings, new.case)
    # A browser sends every line break of a form as CRLF.
    typed = {name: text.replace("\r\n", "\n") for name, text in new.values.items()}
    given = {name: text for name, text in about.items() if name not in asked} | inputs
    given |= {name: text for name, text in typed.items() if text != as_text(inputs.get(name))}
    row = {name: storable(given.get(name)) for name in table.columns}
    if empty := [name for name in _required(settings) if not as_text(row[name]).strip()]:
        raise BadInput(*(Problem("it is empty. Fill it in.", column=name) for name in empty))
    return row


def _texts(row: Mapping[str, Any], names: Sequence[str]) -> tuple[str, ...]:
    return tuple(as_text(row.get(name)).replace("\r\n", "\n").strip() for name in names)


def _located(problem: Problem, new: NewCase | None, table: Table) -> Problem:
    where = (new and new.where) or Problem("", table.name)
    return replace(problem, file=where.file, line=where.line)


def _target(suite: SuiteFile) -> SuiteFile:
    folder, label = target_folder(suite), {LABEL: Column()}
    if folder is None:
        cases = Cases(file=OWN_FILE, input=suite.settings.cases.input, columns=label)
        return SuiteFile(suite.folder, SuiteSettings(cases=cases))
    target = read_suite_file(folder)
    cases = target.settings.cases
    if target.settings.follow or cases.asset:
        key = ["regressions"] if suite.settings.regressions else ["follow", "regressions"]
        raise BadInput(suite.problem("this suite has no labelled file. Name one that has.", *key))
    if cases.file == f"../{OWN_FILE}":
        return target.with_settings(cases=cases.model_copy(update={"columns": label | cases.columns}))
    return target


def _table(target: SuiteFile) -> Table:
    """The labelled file, with every column that its suite names."""
    settings = target.settings.cases
    path, named = target.folder / settings.file, [*settings.input, *settings.columns]
    if path.name == OWN_FILE and _is_blank(path):
        return Table(OWN_FILE, list(dict.fromkeys(["id", *named, *_FILLED_IN])), [], [])
    table = read_table(path, settings, expect=[*named, settings.id or "id"])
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
    return {name: known[name] for name in settings.input if name in known}


def _validate(
    target: SuiteFile, table: Table, added: Sequence[NewCase], draft: Path, lines: Sequence[int]
) -> None:
    """Raises `BadInput` with the problems that the draft has and the labelled file has not."""
    cases = target.settings.cases
    before = [] if _is_blank(target.folder / cases.file) else read_labels(target).problems
    after = read_labels(target, draft).problems
    known = {(p.line, p.column) for p in before}
    if new := [p for p in after if (p.line, p.column) not in known]:
        on_line: dict[int | None, NewCase] = dict(zip(lines, added, strict=True))
        raise BadInput(*(_located(p, on_line.get(p.line), table) for p in new))
