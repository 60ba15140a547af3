"""Records what people typed into a spreadsheet, and replaces nothing that they had not seen."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from eval_pipeline.pipeline.deciding import Seen, check_step, outputs_of, shown_with, spelled
from eval_pipeline.records.annotation import Act, Annotation
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import as_text, counted, digest
from eval_pipeline.review.open_suite import Review
from eval_pipeline.review.sheet_export import COLUMNS, DECIDED, RowKey, case_mark, cells_of, mark, modes_cell
from eval_pipeline.store.annotations import append_annotations, editing, read_annotations
from eval_pipeline.tables.cells import as_bool, as_ids, as_int, fold
from eval_pipeline.tables.read import read_table
from eval_pipeline.tables.write import inert
from eval_pipeline.triage.decisions import Decision, Decisions, Shown, in_words

_ALSO_CALLED = {"case_id": "case", "id": "case", "mode": "modes", "note": "notes"}
_MOST_TOLD = 10

_PARAGRAPHS = re.compile(r"\n\s*\n")
_LOST = "?\ufffd"
_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")
"""A character that is two in UTF-16, such as an emoji, for which Excel writes two question marks."""


@dataclass(frozen=True)
class ImportedSheet:
    rows: int
    saved: list[Annotation]
    remarks: list[str]
    clashes: list[str]
    """A sentence for each row that differs from a decision that the sheet did not show."""

    def __str__(self) -> str:
        notes = sum(1 for said in self.saved if said.note)
        found = f"{counted(len(self.saved) - notes, 'decision')} and {counted(notes, 'note')}"
        read = f"Read {counted(self.rows, 'row')}, and saved {found if self.saved else 'nothing new'}."
        lines = [" ".join([read, *self.remarks]), *self.clashes[:_MOST_TOLD]]
        if self.clashes:
            lines.append(
                f"In {counted(len(self.clashes), 'row')} the sheet clashes with a decision that it did not "
                "show. That decision counts until you settle it, under Team in the app or with `annotate`."
            )
        return "\n".join(lines)


def import_sheet(review: Review, path: Path, author: str, name: str | None = None) -> ImportedSheet:
    """Records what is new in the sheet; or raises `BadInput` with all its problems, and records nothing."""
    if not path.is_file():
        raise BadInput(f"There is no file {path}.")
    table = read_table(path, name=name, expect=[*COLUMNS, *_ALSO_CALLED])
    names = {c: _ALSO_CALLED[c] if _ALSO_CALLED.get(c, c) not in table.columns else c for c in table.columns}
    if not {"case", "key"} & {*names.values()} or not {*DECIDED, "notes"} & {*names.values()}:
        message = (
            f"it needs a column `case`, and one of: {', '.join(DECIDED)}, notes. Export one to start from."
        )
        raise BadInput(Problem(message, table.name, 1))
    folder, problems, saved = review.suite.folder, list[Problem](), list[Annotation]()
    with editing(folder):
        reader = _SheetReader(review, author)
        for row, line in zip(table.rows, table.lines, strict=True):
            try:
                saved += reader.read({names[column]: cell for column, cell in row.items()})
            except BadInput as bad:
                problems += [Problem(p.message, table.name, line, p.column) for p in bad.problems]
        if problems:
            raise BadInput(*problems, "Nothing was saved.")
        append_annotations(folder, *saved)
        after = Decisions(read_annotations(folder)[0], review.settings.modes).by_output.values()
    clashes = [
        f"Case {said.case_id}: the sheet says {in_words(said)}; {first.author} decided {in_words(first)}."
        for decision in after
        for said in decision.clashes
        if _origin(said) in reader.edits
        for first in [decision.opposing(said)]
    ]
    remarks = [*(f"{table.name}: {note}" for note in table.notes), *reader.corrected[:_MOST_TOLD]]
    return ImportedSheet(len(table.rows), saved, remarks, clashes)


class _SheetReader:
    def __init__(self, review: Review, author: str) -> None:
        self._review, self._author = review, author
        self.edits: set[str] = set()
        """A hash of each row's edited cells, which its annotation keeps so that it is saved only once."""
        self.corrected: list[str] = []
        everything = [one for one in read_annotations(review.suite.folder)[0] if one.act is not Act.PROPOSE]
        self._decisions = Decisions(everything, review.settings.modes)
        # An import that was undone may be made again. What was undone in the app stays undone.
        undone = {said.replaces for said in everything if said.act is Act.UNDO}
        known = [said for said in everything if not (said.id in undone and _origin(said))]
        self._imported = set(map(_origin, known))
        self._annotated = {said.output_key[:3] for said in known}
        self._noted: dict[str | None, set[str]] = {}
        for said in known:
            self._noted.setdefault(said.case_id, set()).update(paragraphs(said.note or ""))
        ids = [*review.places, *filter(None, self._decisions.by_case)]
        self._ids = {case_mark(case_id): case_id for case_id in ids}
        self._given: dict[tuple[Seen, str], Any] = {}

    def read(self, row: Mapping[str, Any]) -> Iterator[Annotation]:
        outputs, key = self._outputs(row)
        author = (not key and as_text(row.get("author")).strip()) or self._author
        source = digest([author, str(key or outputs[0].case_id)])
        for seen in outputs:
            decision, edited = self._decisions.on(seen.key) or Decision(), self._edited(seen, row, key)
            self.edits.add(origin := digest([source, seen.key, edited]))
            now, backing = cells_of(decision), [said for each in decision.backing.values() for said in each]
            is_own = any(said.author == author for said in backing) and edited.items() <= now.items()
            if not edited or is_own or origin in self._imported:
                continue
            self._imported.add(origin)
            earlier = [said for said in decision.history if _source(said) == source]
            as_exported = key is not None and key.cells == {name: mark(value) for name, value in now.items()}
            shown = [
                one.id
                for one in decision.history
                if key and (mark(one.id) in key.annotations or (as_exported and one not in decision.clashes))
            ]
            fields: dict[str, Any] = {
                n: {"step": 0}.get(n, False) if v is None else v for n, v in edited.items()
            }
            said = replace(seen, saw=(*shown, *(one.id for one in earlier))).decision(
                author,
                self._review.settings.modes,
                self._shown(seen, row),
                details={"sheet": origin, "row": source},
                **fields,
            )
            if earlier and decision.after(earlier[-1]).differs(said):
                was = in_words(earlier[-1])
                self.corrected.append(
                    f"Case {seen.case_id}: this replaces what {author}'s sheet said before: {was}."
                )
            yield said
        yield from self._notes(outputs[0], paragraphs(cell_text(row.get("notes"))), key, author, source)

    def _edited(self, seen: Seen, row: Mapping[str, Any], key: RowKey | None) -> dict[str, Any]:
        """The cells that are not as they were exported; in a sheet of one's own, those that are filled in."""
        edited, problems = {}, []
        for name in (name for name in DECIDED if name in row):
            try:
                text = cell_text(row[name])
                text = self._with_lost_characters(seen, text) if name == "modes" else text
                value = cell_value(name, text, self._review.settings.modes)
                # A mode may have been renamed since, so its cell is also read without today's names.
                readings = [value, text.split("\n"), text.split("; ")] if name == "modes" else [value]
                as_exported = key is not None and key.cells[name] in map(mark, readings)
                is_lost = seen.key[:3] not in self._annotated
                if (value not in (None, []) and is_lost) if as_exported else (key or value not in (None, [])):
                    self._check(seen, name, value, as_exported)
                    edited[name] = value
            except (ValueError, BadInput) as error:
                problems.append(Problem(str(error), column=name))
        if problems:
            raise BadInput(*problems)
        return edited

    def _with_lost_characters(self, seen: Seen, cell: str) -> str:
        """Returns a cell of modes as it was exported, if only its encoding has changed it."""
        history = (self._decisions.on(seen.key) or Decision()).history
        return undamaged(cell, [modes_cell(said.modes) for said in history if said.modes])

    def _notes(
        self, seen: Seen, cell: list[str], key: RowKey | None, author: str, source: str
    ) -> Iterator[Annotation]:
        """A new paragraph corrects a note if it is much like a paragraph that its own author took out."""
        noted = self._noted.setdefault(seen.case_id, set())
        cell, known = [undamaged(text, noted) for text in cell], set(map(fold, noted))
        new, kept = [text for text in cell if fold(text) not in known], set(map(fold, cell))
        noted.update(cell)
        for note in (self._decisions.on(seen.key) or Decision()).notes if new else ():
            was_shown = _source(note) == source or (key and mark(note.id) in key.annotations)
            if note.author == author and was_shown:
                before = paragraphs(note.note or "")
                after = [text if fold(text) in kept else take_closest(text, new) for text in before]
                if after != before:
                    details = {"sheet": digest(after), "row": source, "rewords": note.id}
                    about = replace(seen, trace_hash=note.trace_hash)
                    yield about.annotation(author, note="\n\n".join(after), details=details)
        if new:
            yield seen.annotation(
                author, note="\n\n".join(new), details={"sheet": digest(new), "row": source}
            )

    def _shown(self, seen: Seen, row: Mapping[str, Any]) -> Shown | None:
        """The proposal, unless the sheet showed another. A sheet's rows are picked by hand."""
        shown = replace(shown_with(self._review, seen), drawn=False, skipped=())
        return shown if "proposed" not in row or cell_text(row["proposed"]) == shown.proposed else None

    def _outputs(self, row: Mapping[str, Any]) -> tuple[list[Seen], RowKey | None]:
        review, named = self._review, cell_text(row.get("case"))
        if not (text := as_text(row.get("key")).strip()):
            try:
                return outputs_of(
                    review, named if named in review.places or not named else as_ids([named])[0][0]
                ), None
            except BadInput as bad:
                raise BadInput(replace(bad.problems[0], column="case")) from None
        key = RowKey.read(text)
        case_id = (named if case_mark(named) == key.case else self._ids.get(key.case)) if key else None
        if key is None or case_id is None:
            raise BadInput(Problem("this is not the key of a case. Restore it, or empty it.", column="key"))
        seen = Seen(case_id, *key.hashes, cell_text(row.get("run")) or review.view.run.name)
        return [replace(seen, failed_on=key.failed_on)], key

    def _check(self, seen: Seen, name: str, value: Any, as_exported: bool) -> None:
        seen.decision(self._author, self._review.settings.modes, modes=value if name == "modes" else None)
        if name == "step" and value and not as_exported:
            check_step(self._review, seen, value)
        if self._given.setdefault((seen, name), value) != value:
            raise ValueError(
                f"an earlier row says otherwise of case {seen.case_id}. Part several modes by ;."
            )


def _origin(said: Annotation) -> Any:
    return (said.details or {}).get("sheet")


def _source(said: Annotation) -> Any:
    """The same for all that one person imports from one row, however often they correct it."""
    return (said.details or {}).get("row")


def cell_value(name: str, text: str, known: Collection[str]) -> Any:
    """`known` are the suite's modes. Raises `ValueError`."""
    if name == "modes":
        return spelled(
            [mode for line in text.split("\n") for mode in _modes_in(line.split(";"), known)], known
        )
    if not text:
        return None
    if name != "step":
        return as_bool(text) or (False if name == "flagged" else None)
    if (step := as_int(text)) < 1:
        raise ValueError("steps are numbered from 1.")
    return step


def _modes_in(parts: Sequence[str], known: Collection[str]) -> Iterator[str]:
    """Joins again the parts of a name that has a semicolon in it."""
    while parts:
        joined = ((n, spelled([";".join(parts[:n]).strip()], known)[0]) for n in range(len(parts), 1, -1))
        n, name = next((pair for pair in joined if pair[1] in known), (1, parts[0].strip()))
        parts = parts[n:]
        if name:
            yield name


def take_closest(text: str, candidates: list[str]) -> str:
    """Removes and returns the one that is much like the text. Without one, it returns the text.

    One that has question marks in place of the text's other characters is no correction of it.
    """
    whole = [one for one in candidates if text.isascii() or _lost(one) <= _lost(text)]
    found = get_close_matches(text, whole, 1, 0.6)
    return candidates.pop(candidates.index(found[0])) if found else text


def undamaged(text: str, originals: Collection[str]) -> str:
    """Returns the original that becomes this text when it is saved in a narrower encoding, or else the text.

    Such a save writes `?` for a character that it lacks, or a letter like it, as `l` for `ł`.
    """

    def becomes(original: str) -> bool:
        return any(
            len(form) == len(text) and all(map(_is_saved_as, form, text))
            for form in (original, _TWO_UNITS.sub(r"\g<0>\g<0>", original))
        )

    return text if text in originals else next(filter(becomes, sorted(originals)), text)


def _is_saved_as(was: str, now: str) -> bool:
    return was == now or (not was.isascii() and now in _LOST) or (was > "\xff" and now <= "\xff")


def _lost(text: str) -> int:
    return sum(map(text.count, _LOST))


def cell_text(cell: Any) -> str:
    """A cell's text, without the apostrophe that kept it from being a formula."""
    text = "; ".join(map(as_text, cell)) if isinstance(cell, list) else as_text(cell).replace("\r\n", "\n")
    return (text[1:] if text and inert(text[1:]) == text else text).strip()


def paragraphs(text: str) -> list[str]:
    return [part.strip() for part in _PARAGRAPHS.split(text) if part.strip()]
