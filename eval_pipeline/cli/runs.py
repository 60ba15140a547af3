"""`eval-pipeline runs`."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import click

from eval_pipeline.cli.output import console, json_option, print_json, show, suite_argument
from eval_pipeline.report.report_json import run_json
from eval_pipeline.report.terminal_parts import table
from eval_pipeline.store.database import open_store
from eval_pipeline.store.runs import list_runs
from eval_pipeline.suite.suite_file import read_suite_file
from eval_pipeline.workflow.reporting import case_counts
from eval_pipeline.workflow.view import RunView, Scope


@click.command()
@suite_argument
@json_option
def command(suite: Path, as_json: bool) -> None:
    """List SUITE's runs, newest first."""
    file, store = read_suite_file(suite), open_store()
    with store.reading() as connection:
        runs = list_runs(connection, file.name)
    counts = [case_counts(RunView.stored(store, file, Scope.whole(store, run))) for run in runs]
    if as_json:
        print_json([{**run_json(run), "cases": asdict(n)} for run, n in zip(runs, counts, strict=True)])
    elif not runs:
        show(f"{file.name} has no runs yet. Make one with `eval-pipeline run`.")
    else:
        rows = [
            [
                run.name + " (stub)" * run.stub + " (mixed)" * run.mixed,
                run.variant,
                f"{datetime.fromtimestamp(run.created):%Y-%m-%d %H:%M}",
                f"{n.ok}/{n.total}",
                n.errored,
                ", ".join(run.changes),
            ]
            for run, n in zip(runs, counts, strict=True)
        ]
        console().print(
            table(["Run", "Variant", "Started", "Done", "Errored", "Since its parent"], rows, [3, 4])
        )
