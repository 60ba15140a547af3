"""Takes back an act whole: its annotations, and its changes to suite.yaml or a labelled file."""

import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from eval_pipeline.records.annotation import Act, Annotation
from eval_pipeline.records.files import replacing_unless_changed
from eval_pipeline.records.problems import BadInput
from eval_pipeline.store.annotations import appending, editing, read_annotations
from eval_pipeline.suite.suite_file import FILE, read_suite_file
from eval_pipeline.triage.decisions import Decisions

_EDIT = "edit-"
_MOST_KEPT_BYTES = 200 << 20
_OF_A_FILE = (Act.RENAME, Act.LABEL_FIX)


@dataclass
class FileEdit:
    """What one act did to one file. None stands for no file."""

    path: Path
    before: bytes | None
    after: bytes | None = None
    on_undo: Callable[[], None] | None = None
    modes_before: Collection[str] | None = None
    id: str = field(default_factory=lambda: _EDIT + uuid.uuid4().hex)


class Undoer:
    """Remembers the edits of one suite's files while the app runs."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._edits: dict[str, FileEdit] = {}

    @contextmanager
    def recording(self, path: Path, on_undo: Callable[[], None] | None = None) -> Iterator[list[str]]:
        """Gives a list, which afterwards holds the ids by which all that was done meanwhile is undone."""
        with editing(self._folder):
            known, ids = {said.id for said in read_annotations(self._folder)[0]}, list[str]()
            modes = read_suite_file(self._folder).settings.modes if path == self._folder / FILE else None
            edit = FileEdit(path, _content(path), on_undo=on_undo, modes_before=modes)
            yield ids
            ids += [said.id for said in read_annotations(self._folder)[0] if said.id not in known]
            edit.after = _content(path)
            if edit.after != edit.before:
                self._edits[edit.id] = edit
                ids.append(edit.id)
            while sum(2 * len(one.after or b"") for one in self._edits.values()) > _MOST_KEPT_BYTES:
                del self._edits[next(iter(self._edits))]

    def undo(self, ids: Collection[str], author: str) -> list[Annotation]:
        """Returns the annotations that it took back. Raises `BadInput`, and changes nothing, if it cannot."""
        wanted = set(ids)
        with appending(self._folder) as append:
            edits = [self._edit(key) for key in ids if key.startswith(_EDIT)]
            everything = read_annotations(self._folder)[0]
            wanted -= {said.replaces for said in everything if said.act is Act.UNDO}
            undone = [
                said
                for said in everything
                if said.id in wanted
                and said.act is not Act.UNDO
                and (edits or said.act not in _OF_A_FILE or (said.details or {}).get("pending"))
            ]
            undos = [Annotation(author, Act.UNDO, said.case_id, replaces=said.id) for said in undone]
            for edit in edits:
                self._refuse_losing(edit, [*everything, *undos])
            append(*undos)
            for edit in edits:
                _restore(edit)
                del self._edits[edit.id]
        for edit in edits:
            if edit.on_undo:
                edit.on_undo()
        return undone

    def _edit(self, key: str) -> FileEdit:
        if key not in self._edits:
            raise BadInput(
                "That edit of a file was made before the app last started. Change it back by hand."
            )
        return self._edits[key]

    def _refuse_losing(self, edit: FileEdit, annotations: Sequence[Annotation]) -> None:
        if _content(edit.path) != edit.after:
            raise BadInput(
                f"{edit.path.name} has been changed since, and that would be lost. Nothing was undone."
            )
        if edit.modes_before is not None:
            going = read_suite_file(self._folder).settings.modes.keys() - set(edit.modes_before)
            given = Decisions(annotations, edit.modes_before).cases_by_mode()
            if used := sorted(going & given.keys()):
                raise BadInput(
                    f'"{used[0]}" has been given to other cases since, so nothing was undone. '
                    "Rename or merge it under Modes."
                )


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _restore(edit: FileEdit) -> None:
    if edit.before is None:
        edit.path.unlink()
    else:
        with replacing_unless_changed(edit.path, edit.after or b"") as scratch:
            scratch.write_bytes(edit.before)
