"""Edits suite.yaml in place, and only if the file then says just what was meant."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml.error import YAMLError

from eval_pipeline.records.files import replacing_unless_changed
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.store.annotations import editing
from eval_pipeline.suite.settings import SuiteSettings
from eval_pipeline.suite.suite_file import FILE, read_suite_file
from eval_pipeline.tables.documents import read_document

_BY_HAND = "this change cannot be made safely, as when modes share an anchor. Make it by hand."


@dataclass
class SuiteFileEdit:
    text: str
    settings: SuiteSettings
    """The settings before the edit."""
    changed: dict[str, Any] = field(default_factory=dict)
    """The top-level settings that the edited text is to have instead."""


@contextmanager
def editing_suite_file(folder: Path) -> Iterator[SuiteFileEdit]:
    """Edits the file as it is now, and writes the whole edit or nothing. Raises `BadInput`."""
    with editing(folder):
        path = folder / FILE
        before, settings = path.read_bytes(), read_suite_file(folder).settings
        document = read_document(path, FILE)
        text = document.content.removeprefix("\ufeff")
        edit = SuiteFileEdit(text.replace("\r\n", "\n"), settings)
        try:
            yield edit
        except YAMLError:
            raise BadInput(Problem(_BY_HAND, FILE)) from None
        after = edit.text.replace("\n", "\r\n") if "\r\n" in text else edit.text
        with replacing_unless_changed(path, before) as scratch:
            scratch.write_bytes(
                (document.content.removesuffix(text) + after).encode(document.encoding, "replace")
            )
            try:
                written = read_suite_file(scratch.parent).settings
            except BadInput:
                written = None
            if written is None or dict(written) != dict(settings) | edit.changed:
                raise BadInput(Problem(_BY_HAND, FILE))
