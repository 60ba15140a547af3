"""`eval-pipeline check`."""

from pathlib import Path

import click

from eval_pipeline.cli.output import json_option, print_json, say, show, suite_argument
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import counted
from eval_pipeline.store.annotations import read_annotations
from eval_pipeline.suite.load import load_suite


@click.command()
@suite_argument
@json_option
def command(suite: Path, as_json: bool) -> None:
    """Validate SUITE's suite.yaml, labels and annotations, and count its classes. Nothing is called."""
    loaded = load_suite(suite)
    if problems := read_annotations(loaded.folder)[1]:
        raise BadInput(*problems)
    counts = loaded.class_counts()
    if as_json:
        print_json(
            {
                "ok": True,
                "suite": loaded.name,
                "cases": len(loaded.cases),
                "classes": counts,
                "notes": loaded.notes,
            }
        )
        return
    for note in loaded.notes:
        say(f"{loaded.settings.cases.file}: {note}")
    show(f"{loaded.name} is valid: {counted(len(loaded.cases), 'case')}", "bold")
    for column, classes in counts.items():
        show(f"{column}: " + ", ".join(f"{name} {n}" for name, n in classes.items()))
