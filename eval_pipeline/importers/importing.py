"""Writes a suite around another tool's log or traces."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from eval_pipeline.importers.draft import SuiteDraft, draft_suite, score_checks
from eval_pipeline.importers.feedback import pass_marks, rate, with_found_feedback
from eval_pipeline.importers.flat import TableOptions
from eval_pipeline.importers.notes import notes_on
from eval_pipeline.importers.reading import assemble, read_source, trace_files
from eval_pipeline.importers.recording import (
    ATIF,
    CHAT,
    FLAT,
    INSPECT,
    PRODUCTION,
    SWE_AGENT,
    TAU2,
    LoggedTrace,
    field_at,
)
from eval_pipeline.importers.source import Source
from eval_pipeline.labels.draft_names import RATING
from eval_pipeline.records.problems import BadInput, Problem, suggest
from eval_pipeline.records.result import StepKind
from eval_pipeline.records.values import counted
from eval_pipeline.runtime.secrets import MASK
from eval_pipeline.store.storable import storable
from eval_pipeline.suite.follow import FieldNames, Follow
from eval_pipeline.suite.quoting import inline
from eval_pipeline.suite.suite_file import FILE

_FILES_TRIED = 20
_MASKED = f"replaced what looks like a secret with {MASK}."
_encode = json.JSONEncoder(ensure_ascii=False).encode

LABELS = "labels.jsonl"
_NO_LABEL = {"answered": {"type": "expect", "that": "output is not null and stop = 'done'"}}
_OF_TOOLS = {"tools_worked": {"type": "no_tool_errors"}, "no_loops": {"type": "no_repeats"}}
_MODES = """\
# Why results fail. Until there are modes, failures are ranked by what went wrong.
# Read some with `eval-pipeline review`, and name the causes there or here.
# modes:
#   ignored the policy: {harm: 3, about: Did what its instructions forbid.}
"""


@dataclass(frozen=True)
class Imported:
    """What was written. Tokens are None when the source states none."""

    formats: list[str]
    cases: int
    results: int
    variants: list[str]
    repeats: int
    tool_calls: int
    input_tokens: int | None
    output_tokens: int | None
    scores: list[str]
    notes: list[str]


def import_suite(
    path: Path,
    target: Path,
    fields: FieldNames,
    pass_at: float | None = None,
    options: TableOptions | None = None,
) -> Imported:
    """Imports a file or a folder. Raises `BadInput` with every problem, and then writes nothing."""
    _refuse_taken(target)
    files = (
        {file.relative_to(path).as_posix(): file for file in trace_files(path, fields)}
        if path.is_dir()
        else {path.name: path}
    )
    sources = [read_source(file, name, fields, options) for name, file in files.items()]
    whole = Source(path.name)
    assemble((span for source in sources for span in source.spans), whole)
    sources.append(whole)
    if problems := [problem for source in sources for problem in source.problems]:
        raise BadInput(*_grouped(problems))
    recordings = [recording for source in sources for recording in source.recordings]
    notes = list(dict.fromkeys(note for source in sources for note in source.notes))
    formats = list(dict.fromkeys(source.format for source in sources if source.format))
    if sources[0].is_index and not path.is_dir():
        raise BadInput(Problem("this file only lists the logs beside it. Import its folder.", path.name))
    if not recordings:
        why = "".join(f" Note: {note}" for note in notes)
        raise BadInput(
            Problem(f"it holds nothing to import.{why} Name a .json, .jsonl or .eval file.", path.name)
        )
    takes_flags = {
        CHAT,
        TAU2,
        FLAT,
        ATIF,
        SWE_AGENT,
        *(() if fields.names_a_layout else (*PRODUCTION, INSPECT)),
    }
    if fields != FieldNames() and not takes_flags & set(formats):
        raise BadInput(
            f"{path.name} is read as {formats[0]}, whose fields are known. Leave out the field flags."
        )
    _require_feedback_fields(recordings, fields, path.name)
    fields = with_found_feedback(recordings, fields, pass_at, notes)
    recordings = [rate(recording, fields) for recording in recordings]

    draft = draft_suite(recordings, pass_marks(recordings, fields, pass_at, notes))
    draft.notes[:0] = notes
    with _writing(target):
        for name, results in draft.results.items():
            rows = (
                {"id": recording.id, "repeat": repeat} | recording.ending() for repeat, recording in results
            )
            _write(target / results_file(name), _safe_lines(rows, draft.notes))
        _write(target / LABELS, _safe_lines(draft.cases, draft.notes))
        _write(target / FILE, [imported_suite(draft, path.name, formats != [FLAT])])
    answers = [recording.answer for results in draft.results.values() for _, recording in results]
    usage = [one for answer in answers for one in answer.usage]
    return Imported(
        formats=formats,
        cases=len(draft.cases),
        results=len(answers),
        variants=list(draft.results),
        repeats=draft.repeats,
        tool_calls=sum(step.kind is StepKind.TOOL for answer in answers for step in answer.trace or ()),
        input_tokens=sum(one.all_input_tokens for one in usage) if usage else None,
        output_tokens=sum(one.output_tokens for one in usage) if usage else None,
        scores=list(draft.checks),
        notes=draft.notes,
    )


def _require_feedback_fields(recordings: Sequence[LoggedTrace], fields: FieldNames, origin: str) -> None:
    """Raises `BadInput` for a score or a comment that no record has a field for. An empty one will do."""
    scored = dict.fromkeys(score.name for recording in recordings for score in recording.scores)
    known = scored | dict.fromkeys(name for recording in recordings for name in recording.labels)
    for name in filter(None, [*fields.scores, fields.comment]):
        is_known = any(found == name or found.startswith(f"{name}.") for found in known)
        if not is_known and all(field_at(recording.labels, name) is None for recording in recordings):
            raise BadInput(Problem(f'there is no field "{name}". {suggest(name, known)}', origin))


def follow_folder(folder: Path, target: Path, fields: FieldNames, pass_at: float | None = None) -> list[str]:
    """Writes a suite that follows the folder, which may be empty as yet. Returns notes."""
    _refuse_taken(target)
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder. --follow needs the folder that traces are written to.")
    sources = [read_source(file, file.name, fields) for file in trace_files(folder, fields)[-_FILES_TRIED:]]
    traces = Source(folder.name)
    assemble((span for source in sources for span in source.spans), traces)
    recordings = [recording for source in (*sources, traces) for recording in source.recordings]
    notes: list[str] = []
    fields = next((source.fields for source in sources if source.fields), fields)
    fields = with_found_feedback(recordings, fields, pass_at, notes)
    recordings = [rate(recording, fields) for recording in recordings]
    for name in fields.scores if pass_at is None and not fields.good else ():
        if name.rpartition(".")[2] in RATING and not any(r.has_score(name) for r in recordings):
            raise BadInput(
                f"No trace has {name} yet to show its scale. Give the lowest that passes with --pass-at."
            )
    checks = score_checks(recordings, notes, pass_marks(recordings, fields, pass_at, notes))
    notes += notes_on(recordings) if recordings else ()
    try:
        where = Path(os.path.relpath(folder.resolve(), target.resolve()))
    except ValueError:
        where = folder.resolve()
    with _writing(target):
        _write(
            target / FILE, [following_suite(Follow(folder=where.as_posix(), **fields.model_dump()), checks)]
        )
    return notes + [str(problem) for source in sources for problem in _grouped(source.problems)]


def _grouped(problems: Sequence[Problem]) -> list[Problem]:
    """A mistake that every record has, such as a wrong flag, is told once."""
    alike = defaultdict(list)
    for problem in problems:
        alike[problem.message].append(problem)
    return [
        problem
        for message, same in alike.items()
        for problem in (
            same
            if len(same) <= 5
            else [replace(same[0], message=f"{message} ({counted(len(same), 'record')} are so.)")]
        )
    ]


def _refuse_taken(target: Path) -> None:
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise BadInput(f"{target} exists and is not an empty folder. Name a new one.")


def _safe_lines(rows: Iterable[dict[str, Any]], notes: list[str]) -> Iterator[str]:
    """Yields each row as a line of JSON without its secrets, and notes once that there were some."""
    for row in rows:
        line = _encode(storable(row))
        if MASK in line and _MASKED not in notes and line.count(MASK) > _encode(row).count(MASK):
            notes.append(_MASKED)
        yield f"{line}\n"


def _write(path: Path, texts: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        file.writelines(texts)


@contextmanager
def _writing(target: Path) -> Iterator[None]:
    """Leaves no half of a suite behind."""
    try:
        yield
    except BaseException:
        shutil.rmtree(target / "results", ignore_errors=True)
        for name in (LABELS, FILE):
            (target / name).unlink(missing_ok=True)
        raise


def results_file(variant: str) -> str:
    return f"results/{variant}.jsonl"


def imported_suite(draft: SuiteDraft, origin: str, has_tools: bool) -> str:
    variants = [
        f"  {inline(name)}: {inline({'type': 'recorded', 'file': results_file(name)})}"
        for name in draft.results
    ]
    return "\n".join(
        [
            f"# Imported from {inline(origin)}. `eval-pipeline run` grades and ranks it, and calls no model.",
            *(f"# Note: {' '.join(filter(str.isprintable, note.split()))}" for note in draft.notes),
            "",
            "cases:",
            f"  file: {LABELS}  # a row for each case; add your own labels as further fields",
            f"  input: {inline(draft.inputs)}  # what a variant sees",
            "",
            "# A row for each result, with its trace, usage and scores. Add a live variant to compare.",
            "variants:",
            *variants,
            "",
            "run:",
            f"  repeats: {draft.repeats}  # every case has at least this many",
            *[f"  must_pass: {draft.must_pass}  # as the source counts a case"] * bool(draft.must_pass),
            "",
            *_checks(draft.checks, has_tools),
            *_evidence(draft.expected_calls),
            "# regressions: ../my_suite  # the labelled suite that right answers are added to",
            "",
            _MODES,
        ]
    )


def following_suite(follow: Follow, checks: dict[str, dict[str, Any]]) -> str:
    given = follow.model_dump(exclude_defaults=True)
    return "\n".join(
        [
            "# Each day's traces are one run. `eval-pipeline run` grades what is new, and so does the sensor",
            "# under `eval-pipeline ui`.",
            "follow:",
            *(f"  {key}: {inline(given[key])}" for key in sorted(given, key=lambda key: key != "folder")),
            "  # sample: 0.1  # grade a stable tenth of the traces",
            "  # timezone: Europe/Berlin  # where a day begins; UTC by default",
            "  # buy: true  # let the sensor pay for judges and triage, up to run.max_cost a day",
            "  # regressions: ../my_suite  # the labelled suite that review adds cases to",
            "",
            *_checks(
                {name: check | {"optional": True} for name, check in checks.items()}, not follow.is_flat
            ),
            _MODES,
        ]
    )


def _evidence(expected_calls: str | None) -> list[str]:
    if expected_calls is None:
        return []
    return [
        "# Each failure's calls are compared with these.",
        "evidence:",
        f"  expected_calls: {inline(expected_calls)}",
        '  # read_only: ["get_*", "search_*"]  # the tools that change nothing, if not as guessed',
        "",
    ]


def _checks(scores: dict[str, dict[str, Any]], has_tools: bool) -> list[str]:
    lines = ["checks:"]
    if scores:
        lines.append("  # The source's own scores. Add `threshold:` to move the pass mark.")
        lines += [f"  {inline(name)}: {inline(check)}" for name, check in scores.items()]
    scores_decide = any(not check.get("advisory") for check in scores.values())
    advisory = {"advisory": True} if scores_decide else {}
    lines.append(
        "  # These need no label." + (" Advisory checks report, but decide no result." if advisory else "")
    )
    checks = _NO_LABEL | _OF_TOOLS if has_tools else _NO_LABEL
    lines += [f"  {name}: {inline(check | advisory)}" for name, check in checks.items() if name not in scores]
    return [*lines, ""]
