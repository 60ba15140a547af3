"""What makes a variant the same system from one run to the next."""

import glob
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from eval_pipeline.records.run import Run
from eval_pipeline.records.values import digest
from eval_pipeline.runtime.secrets import (
    MASK,
    concealed,
    conceals,
    redact_source,
    register_settings,
    without_secrets,
)
from eval_pipeline.store.runs import load_snapshot
from eval_pipeline.variants.file_hashes import content_hashed, is_ignored, lasting_name, name_from, text_hash
from eval_pipeline.variants.sources import source_files, written_code
from eval_pipeline.variants.turn_taking import user_of
from eval_pipeline.variants.variant import Variant

_KEPT_BYTES = 200_000


@dataclass(frozen=True)
class Fingerprint:
    """A variant's settings and files. Settings at their defaults are left out, so new keys change nothing."""

    settings: dict[str, Any]
    files: dict[str, str]
    """Each file's hash, by its path from the suite's folder. Code that was given to `Suite` has no lasting
    path, and goes by a name such as `the function`."""
    texts: dict[str, str]
    """The text of the smaller files, to show what changed."""

    @classmethod
    def of(cls, variant: Variant, folder: Path) -> "Fingerprint":
        left_out: dict[str, Any] = {}
        for key, _, inner in (name.partition(".") for name in variant.outside_fingerprint | variant.secret):
            left_out[key] = {inner, *left_out.get(key, ())} if inner else True
        given = variant.model_dump(mode="json", exclude=left_out, exclude_defaults=True)
        register_settings(given)
        settings = without_secrets(given)
        hashed: dict[str, tuple[str, bytes | None]] = {}
        paths = set(variant.files(folder))
        for reference in variant.functions():
            if code := written_code(folder, reference):
                function = reference.rpartition(":")[2]
                settings = _renamed(settings, reference, function)
                paths -= set(source_files(folder, reference))
                title = f"the tool {function}" if "tools" in settings else "the function"
                if (user := user_of(variant)) and reference == user.function:
                    title = "the simulated user"
                hashed |= {
                    f"the module {n}" if n else title: content_hashed(text) for n, text in code.items()
                }
        hashed |= {name_from(folder, p): text_hash(p) for p in sorted({*paths, *watched(variant, folder)})}
        files, texts = {}, {}
        for name, (files_hash, text) in hashed.items():
            if not is_ignored(name.removeprefix("the module "), variant.ignore):
                files[name] = files_hash
                if text is not None and len(text) <= _KEPT_BYTES:
                    texts[name] = text.decode(errors="replace")
        return cls(settings, files, texts)

    @classmethod
    def of_run(cls, connection: sa.Connection, run: Run) -> "Fingerprint":
        return cls(**load_snapshot(connection, run.systems[run.fingerprint])).redacted()

    def redacted(self) -> "Fingerprint":
        """Returns the copy that may be stored and shown. Its `hash` may differ."""
        texts = {name: redact_source(text) for name, text in self.texts.items()}
        return replace(self, settings=concealed(self.settings), texts=texts)

    @cached_property
    def hash(self) -> str:
        return digest([self.settings, self._lasting])

    def without(self, ignored: Iterable[str]) -> "Fingerprint":
        return replace(
            self, files={name: h for name, h in self.files.items() if not is_ignored(name, ignored)}
        )

    def changes_since(self, earlier: "Fingerprint") -> list[str]:
        """Such as `agent.py changed` and `model changed`. Empty if they are one system."""
        files = {} if earlier._lasting == self._lasting else changes(earlier.files, self.files)
        return [
            *changes(earlier.settings, _masked_like(self.settings, earlier.settings)).values(),
            *files.values(),
        ]

    @property
    def _lasting(self) -> list[tuple[str, str]]:
        return sorted((lasting_name(name), hash) for name, hash in self.files.items())


def watched(variant: Variant, folder: Path) -> list[Path]:
    """The files that the variant's `watch` globs match; a folder stands for all in it but hidden ones."""
    matches = [match for pattern in variant.watch for match in matching(folder, pattern)]
    files = [file for match in matches for file in (matching(match, "**") if match.is_dir() else [match])]
    return [file for file in files if file.is_file() and "__pycache__" not in file.parts]


def matching(folder: Path, pattern: str) -> list[Path]:
    return [folder / match for match in glob.glob(pattern, root_dir=folder, recursive=True)]  # noqa: PTH207


def changes(before: dict[str, Any], after: dict[str, Any]) -> dict[str, str]:
    return {
        name: f"{name} {'added' if name not in before else 'changed' if name in after else 'removed'}"
        for name in {**before, **after}
        if before.get(name) != after.get(name)
    }


def _renamed(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict):
        return {key: _renamed(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_renamed(item, old, new) for item in value]
    return new if value == old else value


def _masked_like(value: Any, stored: Any) -> Any:
    """Masks `value` where `stored` was. What format 1 masked with no hash is taken to be unchanged."""
    if isinstance(value, dict) and isinstance(stored, dict):
        return {key: _masked_like(item, stored.get(key)) for key, item in value.items()}
    if isinstance(value, list) and isinstance(stored, list) and len(value) == len(stored):
        return list(map(_masked_like, value, stored))
    return stored if conceals(stored, value) or (stored == MASK and isinstance(value, str)) else value
