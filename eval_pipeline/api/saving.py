"""Writes a suite that was made in Python as a folder, and remembers where."""

import io
import json
import logging
import os
import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from eval_pipeline.api.arguments import CASES_FILE
from eval_pipeline.api.functions.describing import Description, GivenFunction
from eval_pipeline.api.functions.draft import ModuleDraft
from eval_pipeline.api.functions.texts import text_expression
from eval_pipeline.labels.load import load_suite
from eval_pipeline.pipeline.systems import TodaysSystem
from eval_pipeline.records.files import write_files, write_together
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import digest, texts_in
from eval_pipeline.runtime.secrets import MASK, redact, without_secrets
from eval_pipeline.store import annotations
from eval_pipeline.store.database import open_store
from eval_pipeline.store.home import home
from eval_pipeline.store.replies import load_files, reads_topic
from eval_pipeline.store.runs import list_runs
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import FILE, read_suite_file
from eval_pipeline.tables.in_memory import MemoryRows
from eval_pipeline.variants.file_hashes import content_hash, name_from
from eval_pipeline.variants.fingerprint import Fingerprint, matching, watched
from eval_pipeline.variants.sources import source_files
from eval_pipeline.variants.system_files import files_read

Functions = list[tuple[GivenFunction, Description]]
_OPENS = re.compile(r"\bopen\(|\.read_\w+\(")
_log = logging.getLogger("eval_pipeline")


def saved_folder(name: str, base: Path) -> Path:
    """The folder with the annotations of the suite of this name: where it was last saved, if it is there."""
    for folder in (Path(_record(name).get("folder", base)), base):
        try:
            if read_suite_file(folder).name == name:
                return folder
        except BadInput:
            if folder != base and (folder / FILE).is_file():
                return folder
    return _record_path(name).with_suffix("")


def save(
    suite: Suite,
    data: dict[str, Any],
    functions: Functions,
    rows: MemoryRows | None,
    target: Path,
    overwrite: bool,
    incomplete: bool,
) -> None:
    """Raises `BadInput` before it writes anything. What the user must know goes to the log, as warnings."""
    lacking = [
        Problem(f"cannot write {what}.", ".".join(map(str, function.path[:2])))
        for function, described in functions
        for what in dict.fromkeys([*described.unwritable, *map(", ".join, described.unknown)])
    ]
    if problems := list(_unwritable_settings(data, ())):
        raise BadInput(*problems, *lacking)
    if lacking and not incomplete:
        remedy = (
            "Nothing was saved. Make these inside the function, or in a module that it imports. "
            "Or pass incomplete=True, and fill them in afterwards."
        )
        raise BadInput(*lacking, remedy)
    contents = {
        function.file: _encoded(function.reference(described).source) for function, described in functions
    }
    if rows:
        contents[CASES_FILE] = _encoded("".join(json.dumps(r, ensure_ascii=False) + "\n" for r in rows.rows))
    contents[FILE] = _yaml(data)
    copied = needed_files(suite, data, target, besides=contents)
    contents |= {name: (suite.folder / name).read_bytes() for name in copied}
    if not overwrite:
        _refuse_overwriting(suite.name, contents, target)
    notes = _try_out(suite, contents, target)
    earlier = suite.own_folder
    said = earlier / annotations.FILE
    moved = {annotations.FILE: said} if said.is_file() and not (target / annotations.FILE).exists() else {}
    write_together(target, {**contents, **moved})
    hashes = {name: content_hash(target / name) for name in contents}
    write_files({_record_path(suite.name): json.dumps({"folder": str(target), "files": hashes})})

    notes += [f"{problem} Fill it in before that function is called." for problem in lacking]
    if copied:
        notes.append(f"The saved suite reads its own copies of: {', '.join(copied[:20])}.")
    if target != suite.folder and not copied and any(_OPENS.search(one.text) for _, one in functions):
        notes.append("A file that a function opens is copied only once a run has read it. None was copied.")
    needed = {variable for _, described in functions for variable in described.variables}
    if unset := sorted(needed - set(os.environ)):
        notes.append(f"No secret was saved. Before the saved suite makes a call, set {', '.join(unset)}.")
    if earlier != target and (earlier / FILE).is_file():
        notes.append(f"The suite in {earlier} has the same name, and only one can have the runs. Delete it.")
    for note in notes:
        _log.warning(note)


def _unwritable_settings(value: Any, path: tuple[str, ...]) -> Iterator[Problem]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _unwritable_settings(item, (*path, key) if isinstance(key, str) else path)
    elif isinstance(value, str):
        is_header = "headers" in path and text_expression(ModuleDraft(), value, path[-1]) != repr(value)
        if "${" not in value and (is_header or MASK in redact(without_secrets(value, path[-1]))):
            remedy = "Read it from an environment variable: ${NAME} in an http variant, or `api_key_env`."
            yield Problem(f"cannot write what looks like a secret. {remedy}", ".".join(path))
    elif not isinstance(value, int | float | None):
        yield Problem(f"cannot write a value of the type {type(value).__name__}.", ".".join(path))


def _refuse_overwriting(name: str, contents: dict[str, bytes], target: Path) -> None:
    record = _record(name)
    ours = record["files"] if record.get("folder") == str(target) else {}
    taken = [
        Problem("it exists, and is not as an earlier save left it.", str(path))
        for file, content in contents.items()
        if (path := target / file).exists()
        and content_hash(path) != ours.get(file)
        and not (path.is_file() and path.read_bytes() == content)
    ]
    if taken:
        raise BadInput(*taken, "Nothing was saved. Name another folder, or pass overwrite=True.")


def _try_out(suite: Suite, contents: dict[str, bytes], target: Path) -> list[str]:
    """Loads a copy beside the target, and says what would be paid for again."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        in_place = target == suite.folder
        with tempfile.TemporaryDirectory(
            prefix=".saving-", dir=None if in_place else target.parent
        ) as scratch:
            write_files({Path(scratch, name): content for name, content in contents.items()})
            # In its own folder every path means what it did.
            saved = suite if in_place else load_suite(Path(scratch))
            changes = {
                name: Fingerprint.of(saved.settings.variants[name], saved.folder).changes_since(
                    Fingerprint.of(variant, suite.folder)
                )
                for name, variant in suite.settings.variants.items()
            }
    except OSError as error:
        raise BadInput(Problem(f"cannot be written: {error.strerror}.", str(target))) from None
    except BadInput as bad:
        remedy = f"Nothing was saved, since it would not load from {target}. Save it in {suite.folder}."
        raise BadInput(*bad.problems, remedy) from None
    return [
        f"The saved variant {name} will start a new run: {', '.join(changed)}."
        for name, changed in changes.items()
        if changed
    ]


def _yaml(data: dict[str, Any]) -> bytes:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 110
    yaml.dump(json.loads(json.dumps({key: value for key, value in data.items() if value != {}})), text)
    return _encoded(text.getvalue())


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _record(name: str) -> dict[str, Any]:
    """The `folder` that the suite was last saved in, and the hashes of the `files` written there."""
    with suppress(OSError, ValueError):
        return dict(json.loads(_record_path(name).read_bytes()))
    return {}


def _record_path(name: str) -> Path:
    return home() / "saved" / f"{digest(name)}.json"


def needed_files(suite: Suite, data: dict[str, Any], target: Path, besides: Collection[str]) -> list[str]:
    """Returns the files to copy to `target`, by their paths.

    A module that a given function imports stays where it is.
    """
    folder, settings = suite.folder, suite.settings
    paths = set(_read_by_runs(suite))
    for text in texts_in([data["cases"]["file"], data["variants"], data["checks"]]):
        if (file := text.rpartition(":")[0]).endswith(".py"):
            paths.update([] if file in besides else source_files(folder, text))
        elif not Path(text).is_absolute():
            paths.add(folder / text)
    for variant in settings.variants.values():
        paths.update(watched(variant, folder))
    for check in settings.checks.values():
        paths.update(path for glob in getattr(check, "watch", ()) for path in matching(folder, glob))
    of_files = [name for name, column in settings.cases.columns.items() if column.file]
    paths.update(
        folder / case.row[name].strip() for case in suite.cases for name in of_files if case.row[name]
    )
    # Not `Path.is_file`, which raises for a prompt that is too long to be a file's name.
    names = {name_from(folder, path) for path in paths if os.path.isfile(path)}  # noqa: PTH113
    # A hidden file, such as .env, may hold secrets. This leaves out the files above the folder too.
    inside = (name for name in names if not any(part.startswith(".") for part in Path(name).parts))
    secret = {getattr(variant, "env_file", None) for variant in settings.variants.values()}
    return [] if target == folder else sorted(set(inside) - set(besides) - secret)


def _read_by_runs(suite: Suite) -> Iterator[Path]:
    with open_store().reading() as connection:
        runs = list_runs(connection, suite.name)
        for variant in suite.settings.variants.values():
            system = TodaysSystem(connection, suite, variant)
            for run in (run for run in runs if not system.changes_since(run)):
                reads = load_files(connection, suite.name, reads_topic(run.id, run.fingerprint))
                yield from (suite.folder / name for name in files_read(reads) if not name.endswith(".py"))
