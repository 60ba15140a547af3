"""`eval-pipeline check`."""

from pathlib import Path

import click

from eval_pipeline.cli.output import (
    first_lines,
    json_option,
    print_json,
    say,
    say_notes,
    show,
    suite_argument,
)
from eval_pipeline.labels.hygiene import doubts
from eval_pipeline.labels.load import load_suite
from eval_pipeline.pipeline.model_notes import model_warnings, rejected_settings
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.store.annotations import read_annotations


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
    say_notes(loaded.notes)
    warnings = [f"{loaded.settings.cases.origin}: {doubt.message}" for doubt in doubtful] + of_models
    for line in first_lines([f"Warning: {one}" for one in warnings], 4_000, "warnings, which --json lists"):
        say(line, "yellow")
    show(f"{loaded.name} is valid: {counted(len(loaded.cases), 'case')}", "bold")
    columns = [f"{excerpt(column)}: {_listed(classes)}" for column, classes in counts.items()]
    for line in first_lines(columns, 6_000, "columns, which --json lists"):
        show(line)


def _listed(classes: dict[str, int]) -> str:
    counts = [f"{excerpt(name, 60)} {n}" for name, n in classes.items()]
    return ", ".join(first_lines(counts, 2_800, "classes"))
