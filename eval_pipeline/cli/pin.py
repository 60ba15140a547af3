"""`eval-pipeline pin`."""

from pathlib import Path

import click

from eval_pipeline.cli.output import (
    holdout_option,
    json_option,
    print_json,
    say,
    show,
    suite_argument,
    warn_if_out_of_date,
)
from eval_pipeline.comparison.regrading import regraded
from eval_pipeline.export.packing import pinned, write_run_file
from eval_pipeline.labels.load import load_for_grading
from eval_pipeline.pipeline.today import marked
from eval_pipeline.pipeline.view import CasePart
from eval_pipeline.records.values import counted


@click.command()
@suite_argument
@click.argument("run", required=False)
@click.option(
    "--out", type=click.Path(path_type=Path, dir_okay=False), help="By default SUITE/baseline.jsonl."
)
@holdout_option
@json_option
def command(suite: Path, run: str | None, out: Path | None, with_holdout: bool, as_json: bool) -> None:
    """Write RUN's outputs to a small file to commit, so that `compare` needs no stored baseline.

    RUN is a run's name, or a variant's name for its latest run. By default it is the suite's latest.
    """
    analysis = regraded(load_for_grading(suite), run).of_part(CasePart.exported(with_holdout))
    out = out or (suite.parent if suite.is_file() else suite) / "baseline.jsonl"
    size = write_run_file(pinned(analysis.view), analysis.view.traces, out)
    name, cases, total = analysis.view.run.name, analysis.view.answered_cases, len(analysis.places)
    warn_if_out_of_date(marked(analysis.view).out_of_date)
    if cases < total:
        say(f"{name} has no result for {counted(total - cases, 'case')}, which cannot be compared.")
    if analysis.view.hidden:
        say("The holdout is left out, so it cannot be compared with this file. --with-holdout keeps it.")
    if as_json:
        print_json({"run": name, "file": str(out), "cases": cases, "bytes": size})
    else:
        show(f"Pinned {name} to {out}: {counted(cases, 'case')}, {size / 1000:,.1f} kB.")
