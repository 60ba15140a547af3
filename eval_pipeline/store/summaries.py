"""A cache of what was computed from each run. Deleting it loses nothing."""

import json
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from eval_pipeline.records.files import replacing
from eval_pipeline.store.home import home


def load_summary(run: str) -> dict[str, Any]:
    """Returns a run's stored summary. Empty if there is none that can be read."""
    try:
        return dict(json.loads(_path(run).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def save_summary(run: str, summary: dict[str, Any]) -> None:
    with suppress(OSError), replacing(_path(run)) as scratch:
        scratch.write_text(json.dumps(summary), encoding="utf-8")


def forget_summary(run: str) -> None:
    _path(run).unlink(missing_ok=True)


def _path(run: str) -> Path:
    return home() / "summaries" / f"{uuid.uuid5(uuid.NAMESPACE_OID, run).hex}.json"
