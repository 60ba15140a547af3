"""The model and the prompt of a run, as a table names them."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

from eval_pipeline.records.values import digest
from eval_pipeline.variants.fingerprint import Fingerprint

_INLINE = ("system", "prompt")
_IN_FILES = ("system_file", "prompt_file")


@dataclass(frozen=True)
class SystemName:
    """A system's model and prompt. Each is None where the variant's settings do not tell."""

    model: str | None = None
    prompt: str | None = None
    """The prompt's files, or `inline`, and a short hash of its text: `prompt.md@3f2a1c`."""

    @classmethod
    def of(cls, system: Fingerprint) -> "SystemName":
        # A python variant is given its model and its prompt as arguments.
        args = system.settings.get("args")
        settings = (args if isinstance(args, dict) else {}) | system.settings
        model = settings.get("model")
        files = [name for key in _IN_FILES if isinstance(name := settings.get(key), str)]
        inline = [settings[key] for key in _INLINE if settings.get(key)]
        hashes = [system.files.get(posixpath.normpath(name)) for name in files]
        source = "+".join(map(posixpath.basename, files)) or "inline"
        # Without the hash of a file, two versions of it would look the same.
        version = f"@{digest([inline, hashes])[:6]}" if all(hashes) else ""
        return cls(model if isinstance(model, str) else None, source + version if files or inline else None)

    def __str__(self) -> str:
        return ", ".join(filter(None, [self.model, self.prompt]))


def system_columns(systems: Sequence[SystemName]) -> tuple[list[str], list[list[str]]]:
    """The headers, and each system's cells. A column is left out if no system has a value for it."""
    fields = [field for field in ("model", "prompt") if any(getattr(one, field) for one in systems)]
    cells = [[getattr(one, field) or "–" for field in fields] for one in systems]
    return [field.capitalize() for field in fields], cells
