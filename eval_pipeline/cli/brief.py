"""`eval-pipeline brief`."""

from pathlib import Path

import click

from eval_pipeline.cli.output import json_option, print_json, suite_argument
from eval_pipeline.export.briefing import brief_of
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.report.brief import MOST_CHARACTERS
from eval_pipeline.report.brief_markdown import brief_markdown
from eval_pipeline.suite.suite_file import read_suite_file


@click.command()
@suite_argument
@click.argument("run", required=False)
@click.option("--mode", help="A row of the ranking. By default the one to fix first.")
@click.option(
    "--max-characters",
    type=click.IntRange(MOST_CHARACTERS),
    default=MOST_CHARACTERS,
    metavar="N",
    help="Allow a longer brief, for a long prompt or many tools.",
)
@json_option
def command(suite: Path, run: str | None, mode: str | None, max_characters: int, as_json: bool) -> None:
    """Print what an engineer or a coding agent needs to fix one mode of RUN.

    It is Markdown of at most 12,000 characters by default. Nothing is called.
    """
    folder = suite.parent if suite.is_file() else suite
    brief = brief_of(Analysis.of_run(read_suite_file(suite), run), mode, folder)
    markdown = brief_markdown(brief, max_characters)
    if as_json:
        print_json({"run": brief.run.name, "mode": brief.row.mode, "markdown": markdown})
    else:
        click.echo(markdown, nl=False)
