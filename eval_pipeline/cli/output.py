"""What the verbs share: data goes to stdout, and everything else to stderr."""

import json
import sys
from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import click
from rich.console import Console

from eval_pipeline.records.values import abridged
from eval_pipeline.report.terminal import text
from eval_pipeline.triage.headline import out_of_date_line


def _remember_json(context: click.Context, _: click.Parameter, value: bool) -> bool:
    context.meta["json"] = value
    return value


suite_argument = click.argument("suite", type=click.Path(path_type=Path))
run_option = click.option("--run", help="The run to work on. By default the suite's latest.")
author_option = click.option(
    "--author", help="Who signs the annotations. By default EVAL_PIPELINE_AUTHOR, or git's user name."
)
concurrency_option = click.option(
    "--concurrency",
    metavar="N|auto",
    callback=lambda context, flag, text: int(text) if text and text.isdecimal() else text,
    help="Calls in flight at once. By default run.concurrency, or else auto.",
)
json_option = click.option(
    "--json", "as_json", is_flag=True, is_eager=True, callback=_remember_json, help="Print only JSON."
)
holdout_option = click.option(
    "--with-holdout", is_flag=True, help="Include the holdout's cases. Once read, they no longer test a fix."
)
max_broken_option = click.option(
    "--max-broken",
    type=click.IntRange(0),
    metavar="N",
    help="Exit 1 if more than N cases that passed now fail, besides known flaky ones. Implies --gate.",
)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with 1, which means a failed gate."""
        raise BrokenPipeError


def console(stderr: bool = False) -> Console:
    # In a log or a pipe, a table cut to 80 columns would only be harder to search.
    wide = None if (sys.stderr if stderr else sys.stdout).isatty() else 140
    return _Console(stderr=stderr, width=wide, highlight=False, markup=False, emoji=False)


def say(line: str, style: str = "") -> None:
    console(stderr=True).print(text(line, style), soft_wrap=True)


def show(line: str, style: str = "") -> None:
    console().print(text(line, style), soft_wrap=True)


def first_lines(lines: Sequence[str], most: int, rest: str) -> list[str]:
    """Returns the lines that fit in about `most` characters, and a count of the others.

    `rest` says what those are, as in "and 3 more warnings".
    """
    kept = [abridged(line, most // 2) for line in lines]
    fitting = sum(total <= most for total in accumulate(len(line) + 1 for line in kept))
    return kept if fitting == len(kept) else [*kept[:fitting], f"and {len(kept) - fitting:,} more {rest}."]


def say_notes(notes: Sequence[str]) -> None:
    """Says what was assumed or skipped in reading a suite."""
    for line in first_lines(notes, 1_500, "notes, all of which `check --json` lists"):
        say(line)


def print_json(value: Any) -> None:
    click.echo(_indented_json(value))


def print_json_list(items: Iterable[Any]) -> None:
    """Prints what `print_json` would of their list, without holding it all."""
    before = "["
    for item in items:
        click.echo(before + _indented_json([item])[1:-2], nl=False)
        before = ","
    click.echo("[]" if before == "[" else "\n]")


def _indented_json(value: Any) -> str:
    return json.dumps(value, indent=2, allow_nan=False)


def warn_if_out_of_date(changes: Sequence[str]) -> None:
    if changes:
        say(f"{out_of_date_line(changes)}.", "yellow")
