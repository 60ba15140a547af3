"""`eval-pipeline improve`."""

from contextlib import closing
from pathlib import Path
from typing import Any

import click

from eval_pipeline.cli.output import concurrency_option, console, json_option, print_json, say, suite_argument
from eval_pipeline.cli.progress import TerminalListener
from eval_pipeline.improvement.improving import ROUNDS, ImproveOptions, Improver
from eval_pipeline.labels.load import load_suite
from eval_pipeline.models.concurrency import ConcurrencySetting
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.report.improvement import improvement_document
from eval_pipeline.report.terminal import print_document
from eval_pipeline.store.full_disk import stopping_at_a_full_disk


@click.command()
@suite_argument
@click.option("--variant", help="The variant to improve; by default the first.")
@click.option("--mode", help="The row of the ranking to aim at. By default the one to fix first.")
@click.option(
    "--with", "rewriter", metavar="MODEL", required=True, help="The model that rewrites the prompt."
)
@click.option(
    "--provider",
    type=click.Choice(["anthropic", "openai"]),
    help="That model's API. By default anthropic for Claude, and else openai.",
)
@click.option("--base-url", metavar="URL", help="That model's server.")
@click.option("--text", metavar="KEY", help="What to rewrite: system, prompt, or one of a function's args.")
@click.option(
    "--rounds", type=click.IntRange(1), default=ROUNDS, metavar="N", help="The most rewrites. By default 10."
)
@concurrency_option
@click.option(
    "--max-cost", type=float, metavar="USD", help="One cap for the search and its proof, over all resumes."
)
@click.option("--dry-run", is_flag=True, help="Show what it would do and may cost, and call nothing.")
@click.option("--apply", is_flag=True, help="Save the new prompt, if it is shown to be better.")
@json_option
def command(
    suite: Path,
    variant: str | None,
    concurrency: ConcurrencySetting | None,
    max_cost: float | None,
    dry_run: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Search for a better prompt, and verify the best on cases that the search never saw.

    It exits as `verify` does, and changes no file without --apply.
    """
    options, run_options = ImproveOptions(**flags), RunOptions(concurrency=concurrency, max_cost=max_cost)
    loaded = load_suite(suite)
    for note in loaded.notes:
        say(note)
    with closing(TerminalListener()) as listener, stopping_at_a_full_disk():
        improver = Improver(loaded, variant, options, run_options, listener)
        if dry_run:
            forecast = improver.forecast()
            keys, document, code = forecast.to_json, forecast.document(), 0
        else:
            found = improver.run()
            keys, document, code = found.to_json, improvement_document(found), found.exit_code()
    if as_json:
        print_json(keys())
    else:
        print_document(document, console())
    raise SystemExit(code)
