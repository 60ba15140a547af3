"""`eval-pipeline ui`."""

from pathlib import Path

import click

from eval_pipeline.cli.output import say


@click.command()
@click.argument("folder", type=click.Path(path_type=Path), default="data", envvar="EVAL_PIPELINE_SUITES")
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="Dagster has no login: take care.")
def command(folder: Path, port: int, host: str) -> None:
    """Start Dagster's UI and daemon over the suites in FOLDER (EVAL_PIPELINE_SUITES, or else data)."""
    from eval_pipeline.defs.serve import serve

    raise SystemExit(3 if serve(folder, host, port, say) else 0)
