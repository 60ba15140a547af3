"""`eval-pipeline verify`."""

from contextlib import closing
from pathlib import Path
from typing import Any

import click

from eval_pipeline.cli.output import (
    concurrency_option,
    console,
    json_option,
    print_json,
    say_notes,
    suite_argument,
)
from eval_pipeline.cli.progress import TerminalListener
from eval_pipeline.comparison.verification.judging import VerifyOptions
from eval_pipeline.comparison.verification.verifying import verify_fix
from eval_pipeline.export.destinations import refuse_overwriting
from eval_pipeline.labels.load import load_suite
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.records.files import write_files
from eval_pipeline.report.markdown import document_markdown
from eval_pipeline.report.terminal import print_short_document
from eval_pipeline.report.verification import Expectation
from eval_pipeline.report.verification_document import verification_document
from eval_pipeline.store.full_disk import stopping_at_a_full_disk


@click.command()
@suite_argument
@click.option("--variant", help="The variant to run; by default the first.")
@click.option(
    "--against",
    metavar="RUN",
    help="A run, a variant or a pinned file. By default the variant's previous run.",
)
@click.option("--mode", help="The row of the ranking that the fix aimed at. By default the one to fix first.")
@click.option(
    "--expect",
    type=click.Choice([str(one) for one in Expectation]),
    default=str(Expectation.BETTER),
    help="What must be shown. By default better.",
)
@click.option(
    "--max-broken",
    type=click.IntRange(0),
    metavar="N",
    help="How many cases may break. By default none under no-worse, and any number under better.",
)
@click.option("--gate", is_flag=True, help="The suite's gates must pass too.")
@click.option("--finish", is_flag=True, help="Run every case, even once the change is clearly worse.")
@click.option("--model", help="Run the variant on this model.")
@click.option(
    "--fresh", is_flag=True, help="Start a new run even if nothing has changed, and replay nothing."
)
@concurrency_option
@click.option("--max-cost", type=float, metavar="USD", help="The cap on the run and its rechecks.")
@click.option(
    "--markdown", type=click.Path(path_type=Path, dir_okay=False), help="Also write the verdict to this file."
)
@json_option
def command(
    suite: Path,
    variant: str | None,
    against: str | None,
    mode: str | None,
    expect: str,
    max_broken: int | None,
    gate: bool,
    finish: bool,
    markdown: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Run today's system, and give one verdict on it against an earlier run.

    A case that seems broken is asked again, to tell a break from chance. It exits 0 if what you expect is
    shown, 1 if the system is worse or its gain did not carry over to the holdout, and 3 if it cannot tell.
    """
    options, run_options = (
        VerifyOptions(Expectation(expect), mode, max_broken, gate, finish),
        RunOptions(**flags),
    )
    loaded = load_suite(suite)
    refuse_overwriting(loaded, [markdown] if markdown else [])
    say_notes(loaded.notes)
    with closing(TerminalListener()) as listener, stopping_at_a_full_disk():
        verification = verify_fix(loaded, variant, against, options, run_options, listener)
    document = verification_document(verification)
    if as_json:
        print_json(verification.to_json())
    else:
        print_short_document(document, console())
    if markdown:
        write_files({markdown: document_markdown(document)})
    raise SystemExit(verification.exit_code())
