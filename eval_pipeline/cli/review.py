"""`eval-pipeline review`."""

from pathlib import Path

import click

from eval_pipeline.cli.output import author_option, run_option, show, suite_argument
from eval_pipeline.records.problems import BadInput
from eval_pipeline.review.server import serve
from eval_pipeline.review.suites import Suites
from eval_pipeline.store.annotations import default_author
from eval_pipeline.suite.addresses import REVIEW_PORT


@click.command()
@suite_argument
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=REVIEW_PORT,
    show_default=True,
    help="0 picks a free one.",
)
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs --token.")
@click.option(
    "--token",
    envvar="EVAL_PIPELINE_REVIEW_TOKEN",
    show_envvar=True,
    help="A secret that every visitor must bring, of 16 characters or more.",
)
@run_option
@author_option
@click.option(
    "--dagster",
    metavar="URL",
    envvar="EVAL_PIPELINE_DAGSTER_URL",
    show_envvar=True,
    help="The address of your Dagster UI, for links to it.",
)
def command(
    suite: Path,
    port: int,
    host: str,
    token: str | None,
    run: str | None,
    author: str | None,
    dagster: str | None,
) -> None:
    """Read the failures of SUITE, name their modes and confirm the ranking, in a browser.

    SUITE may be a folder of suites.
    """
    if dagster and not dagster.startswith(("http://", "https://")):
        raise BadInput(f'--dagster takes an address that starts with http:// or https://, not "{dagster}".')
    serve(Suites(suite, dagster), host, port, token, run, author or default_author(), show)
