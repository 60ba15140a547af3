"""Where machine state lives."""

import os
from pathlib import Path

from eval_pipeline.records.problems import BadInput


def home() -> Path:
    """`EVAL_PIPELINE_HOME`, created if need be, and ignored by git."""
    folder = Path(os.environ.get("EVAL_PIPELINE_HOME") or ".eval-pipeline").expanduser().resolve()
    try:
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / ".gitignore").write_text("*\n", encoding="utf-8")
    except OSError as error:
        raise BadInput(
            f"Cannot create {folder}: {error.strerror}. Set EVAL_PIPELINE_HOME elsewhere."
        ) from None
    return folder
