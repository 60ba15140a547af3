"""`eval-pipeline export`."""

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
from eval_pipeline.export.destinations import refuse_overwriting
from eval_pipeline.export.exporting import export_columns, suspect_columns
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.view import CasePart
from eval_pipeline.records.files import write_files
from eval_pipeline.records.values import counted
from eval_pipeline.suite.suite_file import read_suite_file
from eval_pipeline.tables.write import table_bytes


@click.command()
@suite_argument
@click.argument("run", required=False)
@click.option("--out", required=True, type=Path, metavar="FILE", help="A .csv, .jsonl or .parquet file.")
@click.option(
    "--suspects", is_flag=True, help="Write a row for each label that most variants contradict, instead."
)
@holdout_option
@json_option
def command(
    suite: Path, run: str | None, out: Path, suspects: bool, with_holdout: bool, as_json: bool
) -> None:
    """Write a row for each result of RUN, with its case, output, grades and mode. Nothing is called."""
    file = read_suite_file(suite)
    refuse_overwriting(file, [out])
    analysis = Analysis.of_run(file, run).of_part(CasePart.exported(with_holdout))
    warn_if_out_of_date(analysis.view.out_of_date)
    columns = suspect_columns(analysis.view) if suspects else export_columns(analysis)
    write_files({out: table_bytes(columns, out)})
    name, rows = analysis.view.run.name, len(columns["case_id"])
    missing = 0 if suspects else len(analysis.view.rows) - rows
    if hidden := len(analysis.view.hidden):
        say(f"The holdout, {counted(hidden, 'case')}, is left out. --with-holdout exports it.")
    if as_json:
        print_json({"run": name, "out": str(out), "rows": rows, "missing": missing, "columns": list(columns)})
    elif suspects:
        show(f"Wrote {counted(rows, 'suspect label')} to {out}.")
    else:
        left_out = f" The {missing:,} still missing have no row." if missing else ""
        show(f"Wrote {counted(rows, 'result')} of {name} to {out}.{left_out}")
