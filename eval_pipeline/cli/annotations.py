"""`eval-pipeline annotations`."""

from dataclasses import asdict
from pathlib import Path

import click

from eval_pipeline.cli.output import json_option, print_json, show, suite_argument
from eval_pipeline.export.destinations import refuse_overwriting
from eval_pipeline.records.files import write_files
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import counted
from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline.review.sheet_export import export_sheet
from eval_pipeline.review.sheet_import import import_sheet
from eval_pipeline.store.annotations import default_author

_FILE = click.Path(path_type=Path)


@click.command()
@suite_argument
@click.option("--export", "target", type=_FILE, metavar="FILE", help="Write them to this CSV file.")
@click.option(
    "--import", "source", type=_FILE, metavar="FILE", help="Record what is new in this CSV or xlsx."
)
@click.option("--run", help="The run whose failures are listed. By default the suite's latest.")
@click.option(
    "--author", help="Who filled the sheet in. By default EVAL_PIPELINE_AUTHOR, or git's user name."
)
@json_option
def command(
    suite: Path, target: Path | None, source: Path | None, run: str | None, author: str | None, as_json: bool
) -> None:
    """Move the notes and decisions of SUITE to a spreadsheet, or back."""
    if (target is None) == (source is None):
        raise BadInput("Give either --export FILE or --import FILE.")
    review = OpenSuite(suite).review(run)
    if source:
        imported = import_sheet(review, source, author or default_author())
        print_json(asdict(imported)) if as_json else show(str(imported))
    elif target:
        refuse_overwriting(review.suite, [target])
        if target.suffix.lower() != ".csv":
            raise BadInput(f"The export is CSV, which any spreadsheet opens. Name it {target.stem}.csv.")
        content, rows = export_sheet(review)
        write_files({target: content})
        wrote = f"Wrote {counted(rows, 'row')} to {target}."
        print_json({"file": str(target), "rows": rows}) if as_json else show(wrote)
