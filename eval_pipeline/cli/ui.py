"""`eval-pipeline ui`."""

import os
import secrets
from pathlib import Path

import click

from eval_pipeline.cli.output import author_option, say
from eval_pipeline.records.problems import BadInput
from eval_pipeline.review.guard import is_loopback
from eval_pipeline.review.server import address_of, serving, with_query
from eval_pipeline.review.suites import Suites
from eval_pipeline.store.annotations import default_author
from eval_pipeline.suite.addresses import REVIEW_PORT, REVIEW_URL


@click.command()
@click.argument("folder", type=click.Path(path_type=Path), default="data", envvar="EVAL_PIPELINE_SUITES")
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True, help="Dagster's.")
@click.option(
    "--review-port",
    type=click.IntRange(0, 65535),
    help=f"The front page's and the review app's. By default {REVIEW_PORT}, or else a free one.",
)
@click.option("--host", default="127.0.0.1", show_default=True, help="The front page's and the review app's.")
@click.option(
    "--dagster-host",
    default="127.0.0.1",
    show_default=True,
    help="Dagster's. It has no login and takes no token, so whoever reaches it can start paid runs.",
)
@click.option(
    "--token",
    envvar="EVAL_PIPELINE_REVIEW_TOKEN",
    show_envvar=True,
    help="A secret that every visitor of the review app must bring. Beyond loopback one is made if need be.",
)
@author_option
def command(
    folder: Path,
    port: int,
    review_port: int | None,
    host: str,
    dagster_host: str,
    token: str | None,
    author: str | None,
) -> None:
    """Serve the suites in FOLDER (EVAL_PIPELINE_SUITES, or else data): a front page, the review app, and
    Dagster's UI and daemon."""
    from eval_pipeline.defs.serve import reserved, serve

    suites = Suites(folder, address_of(dagster_host, port), starts_runs=True)
    token = token or (None if is_loopback(host) else secrets.token_urlsafe(18))
    # The usual port of the app may be the one that was asked for Dagster.
    review_port = 0 if review_port is None and port == REVIEW_PORT else review_port
    if review_port == port:
        raise BadInput("--port and --review-port are the same. Pick two ports.")
    with (
        reserved(dagster_host, port),
        serving(suites, host, review_port, token, author or default_author()) as address,
    ):
        # The runs that the front page starts inherit this, and link back by it.
        os.environ[REVIEW_URL] = os.environ.get(REVIEW_URL) or address
        say(f"Open {with_query(address, token=token)}", "bold")
        say("That page lists your suites, with their reports and failures. Dagster is starting.")
        if is_loopback(dagster_host) and not is_loopback(host):
            say("Dagster has no login, so only this machine can reach it.")
        raise SystemExit(3 if serve(folder, dagster_host, port, os.environ[REVIEW_URL], say) else 0)
