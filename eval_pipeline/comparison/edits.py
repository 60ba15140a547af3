"""What differs between the systems behind two runs."""

import difflib
import json
from typing import Any

from eval_pipeline.export.run_files import FileView
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.report.comparison import Edit
from eval_pipeline.store.replies import load_files, reads_topic, surroundings_topic
from eval_pipeline.variants.fingerprint import Fingerprint, changes
from eval_pipeline.variants.surroundings import changed


def edits_between(a: RunView, b: RunView) -> list[Edit]:
    """Settings first, then files."""
    before, after = system_of(a), system_of(b)
    edits = [
        Edit(what, _diff(_setting(before.settings.get(name)), _setting(after.settings.get(name))))
        for name, what in changes(before.settings, after.settings).items()
    ]
    for name, what in changes(before.files, after.files).items():
        kept = name in before.texts and name in after.texts
        edits.append(Edit(what, _diff(before.texts[name], after.texts[name]) if kept else ""))
    with a.store.reading() as connection:
        reads, states = (
            [load_files(connection, run.suite, topic(run.id, run.fingerprint)) for run in (a.run, b.run)]
            for topic in (reads_topic, surroundings_topic)
        )
    first, second = (
        {name: read["hash"] for name, read in files.items() if read} | others
        for files, others in zip(reads, states, strict=True)
    )
    differing = (
        name
        for name, state in first.items()
        if None not in (state, second.get(name)) and state != second[name]
    )
    return edits + [Edit(changed(name), "") for name in differing]


def system_of(view: RunView) -> Fingerprint:
    """The variant's settings and files as they were for the run."""
    if isinstance(view, FileView):
        return view.system.redacted()
    with view.store.reading() as connection:
        return Fingerprint.of_run(connection, view.run)


def _setting(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    line = json.dumps(value, ensure_ascii=False)
    return line if len(line) <= 80 else json.dumps(value, ensure_ascii=False, indent=2)


def _diff(before: str, after: str) -> str:
    lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=2))[2:]
    one_line = max(before.count("\n"), after.count("\n")) == 0
    return "\n".join(lines[1:] if one_line else lines)
