"""`eval-pipeline pack`."""

from dataclasses import replace
from pathlib import Path

import click

from eval_pipeline.cli.output import holdout_option, json_option, print_json, show, suite_argument
from eval_pipeline.export.packing import packed, write_run_file
from eval_pipeline.pipeline.choosing import find_run
from eval_pipeline.pipeline.view import CasePart, RunView
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import counted
from eval_pipeline.store.database import open_store
from eval_pipeline.suite.suite_file import read_suite_file, slug


@click.command()
@suite_argument
@click.argument("run", required=False)
@click.option("--out", type=click.Path(path_type=Path, dir_okay=False), help="By default RUN.jsonl.gz.")
@holdout_option
@json_option
def command(suite: Path, run: str | None, out: Path | None, with_holdout: bool, as_json: bool) -> None:
    """Write all of RUN to one file, for `unpack` on another machine.

    It holds the cases, every result and trace, verdicts, proposals, and the variant's source.
    """
    store, today = open_store(), read_suite_file(suite)
    view = RunView.stored(store, today, find_run(store, today, run))
    if view.hidden and not with_holdout:
        raise BadInput(
            "A packed run is whole, so it holds the holdout's cases and results. Add --with-holdout."
        )
    file = packed(replace(view, part=CasePart.ALL))
    out = out or Path(f"{slug(file.run.name)}.jsonl.gz")
    size = write_run_file(file, view.traces, out)
    if as_json:
        print_json({"run": file.run.name, "file": str(out), "results": len(file.results), "bytes": size})
    else:
        show(
            f"Packed {file.run.name} to {out}: {counted(len(file.results), 'result')}, {size / 1000:,.1f} kB."
        )
