"""`eval-pipeline report`."""

from pathlib import Path

import click

from eval_pipeline.cli.output import console, json_option, print_json, suite_argument
from eval_pipeline.report.terminal import print_report
from eval_pipeline.suite.suite_file import read_suite_file
from eval_pipeline.workflow.analysis import Analysis
from eval_pipeline.workflow.reporting import build_report


@click.command()
@suite_argument
@click.argument("run", required=False)
@click.option("--gate", is_flag=True, help="Exit as `run --gate` would.")
@json_option
def command(suite: Path, run: str | None, gate: bool, as_json: bool) -> None:
    """Show the report of RUN, with today's decisions. Nothing is called.

    RUN is a run's name, or a variant's name for its latest run. By default it is the suite's latest.
    """
    report = build_report(Analysis.of_run(read_suite_file(suite), run))
    if as_json:
        print_json(report.to_json())
    else:
        print_report(report, console())
    if gate:
        raise SystemExit(report.exit_code(gate=True))
