"""`eval-pipeline check`."""

from pathlib import Path

import click

from eval_pipeline.cli.output import json_option, print_json, say, show, suite_argument
from eval_pipeline.labels.hygiene import doubts
from eval_pipeline.labels.load import load_suite
from eval_pipeline.pipeline.model_notes import model_warnings, rejected_settings
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.store.annotations import read_annotations

_MOST_CLASSES = 200


@click.command()
@suite_argument
@json_option
def command(suite: Path, as_json: bool) -> None:
    """Validate SUITE's suite.yaml, labels and annotations, and count its classes. Nothing is called.

    It warns of near-duplicates, conflicting labels, labels made by a model, and personal data or secrets.
    """
    loaded = load_suite(suite)
    if problems := rejected_settings(loaded, loaded.settings.variants) + read_annotations(loaded.folder)[1]:
        raise BadInput(*problems)
    counts, doubtful = loaded.class_counts(), doubts(loaded)
    of_models = list(model_warnings(loaded))
    if as_json:
        summary = {"ok": True, "suite": loaded.name, "cases": len(loaded.cases), "classes": counts}
        print_json(
            {**summary, "notes": loaded.notes + of_models, "warnings": [vars(doubt) for doubt in doubtful]}
        )
        return
    for note in loaded.notes:
        say(note)
    for warning in of_models:
        say(f"Warning: {warning}", "yellow")
    for doubt in doubtful:
        say(f"Warning: {loaded.settings.cases.origin}: {doubt.message}", "yellow")
    show(f"{loaded.name} is valid: {counted(len(loaded.cases), 'case')}", "bold")
    for column, classes in counts.items():
        listed = [f"{excerpt(name, 60)} {n}" for name, n in list(classes.items())[:_MOST_CLASSES]]
        more = f", and {len(classes) - len(listed):,} more" if len(classes) > len(listed) else ""
        show(f"{column}: {', '.join(listed)}{more}")
