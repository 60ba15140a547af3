"""`eval-pipeline schema`."""

import click

from eval_pipeline.cli.output import json_option, print_json
from eval_pipeline.suite.json_schema import suite_schema


@click.command()
@json_option
def command(as_json: bool) -> None:
    """Print the JSON Schema of suite.yaml, for editors. `init` writes it as suite.schema.json."""
    print_json(suite_schema())
