"""`eval-pipeline init`."""

import shlex
import sys
from pathlib import Path
from typing import Any

import click

from eval_pipeline.cli.output import first_lines, say, show
from eval_pipeline.cli.read_options import advising_set, set_option
from eval_pipeline.labels.draft import draft_suite
from eval_pipeline.labels.draft_text import STARTER
from eval_pipeline.records.values import excerpt
from eval_pipeline.suite.examples import DEFAULT_EXAMPLE, copy_example, examples


@click.command()
@click.argument("folder", type=click.Path(path_type=Path), metavar="DIR")
@click.option(
    "--example", metavar="NAME", help=f"One of: {', '.join(examples())}. Default: {DEFAULT_EXAMPLE}."
)
@click.option("--from", "source", type=click.Path(path_type=Path), metavar="FILE", help="Your labelled file.")
@click.option("--label", metavar="COLUMN", help="The column of right answers, in place of a guess.")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="COLUMN",
    help="A column that the system gets, in place of a guess. Repeat it for each.",
)
@set_option
def command(
    folder: Path,
    example: str | None,
    source: Path | None,
    label: str | None,
    inputs: tuple[str, ...],
    options: dict[str, Any],
) -> None:
    """Write a suite into DIR: an example, or a draft around your labelled file. Nothing is overwritten."""
    if source and example:
        raise click.UsageError("Give --example or --from, not both.")
    run = f"eval-pipeline run {shlex.quote(str(folder))}"
    if source is None:
        if label or inputs or options:
            remedy = "Leave them out with --example" if example else "Name it with --from"
            raise click.UsageError(f"--label, --input and --set describe a file. {remedy}.")
        copy_example(example or DEFAULT_EXAMPLE, folder)
        show(f"Wrote the example {example or DEFAULT_EXAMPLE}. Next: {run}")
        return
    with advising_set():
        account = draft_suite(source, folder, options, label, inputs, _ask if _has_terminal() else None)
    for line in first_lines(account, 9_000, "remarks"):
        show(line)
    show(f"Wrote {folder / 'suite.yaml'}: mend any wrong guess there.")
    show(f"{folder / STARTER} gives one answer to every case until you make it call your app.")
    show(f"Next: {run}", "bold")


def _has_terminal() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def _ask(question: str, columns: dict[str, str], fewest: int, most: int) -> list[str]:
    by_number = {str(number): column for number, column in enumerate(columns, 1)}
    say(question, "bold")
    for number, column in by_number.items():
        say(f"  {number:>2}  {column}: {excerpt(columns[column], 60)}")

    def read(reply: str) -> list[str]:
        numbers = dict.fromkeys(reply.replace(",", " ").split())
        if not (numbers.keys() <= by_number.keys() and fewest <= len(numbers) <= most):
            raise click.UsageError(f"Give {'a number' if most == 1 else 'numbers'} from 1 to {len(columns)}.")
        return [by_number[number] for number in numbers]

    prompt = ("Its number" if most == 1 else "Their numbers") + ("" if fewest else ", or Enter for none")
    chosen: list[str] = click.prompt(prompt, default="", show_default=False, value_proc=read, err=True)
    return chosen
