"""`eval-pipeline init`."""

import shlex
from pathlib import Path

import click

from eval_pipeline.cli.output import show
from eval_pipeline.workflow.examples import DEFAULT_EXAMPLE, copy_example, examples


@click.command()
@click.argument("folder", type=click.Path(path_type=Path), metavar="DIR")
@click.option("--example", default=DEFAULT_EXAMPLE, metavar="NAME", help=f"One of: {', '.join(examples())}.")
def command(folder: Path, example: str) -> None:
    """Write a suite into DIR."""
    copy_example(example, folder)
    show(f"Wrote the example {example}. Next: eval-pipeline run {shlex.quote(str(folder))}")
