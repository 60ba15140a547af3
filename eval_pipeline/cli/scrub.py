"""`eval-pipeline scrub`."""

from pathlib import Path
from typing import Any

import click

from eval_pipeline.cli.output import json_option, print_json, say, show
from eval_pipeline.cli.read_options import advising_set, set_option
from eval_pipeline.labels.private_data import REGIONS
from eval_pipeline.labels.scrub import scrub
from eval_pipeline.records.values import counted


@click.command()
@click.argument("source", type=click.Path(path_type=Path), metavar="SUITE_OR_FILE")
@click.option(
    "--out", type=click.Path(path_type=Path), help="The copy. Default: NAME.scrubbed.EXT beside the file."
)
@click.option(
    "--region",
    "regions",
    multiple=True,
    metavar="CODE",
    help=f"A country whose local phone numbers to find, such as DE, besides {', '.join(REGIONS)}.",
)
@set_option
@json_option
def command(
    source: Path, out: Path | None, regions: tuple[str, ...], options: dict[str, Any], as_json: bool
) -> None:
    """Copy a labelled file with [EMAIL], [PHONE], [CARD] and [KEY] in place of personal data and secrets."""
    import phonenumbers

    regions = tuple(map(str.upper, regions))
    if unknown := [region for region in regions if region not in phonenumbers.SUPPORTED_REGIONS]:
        raise click.BadParameter(f'"{unknown[0]}" is not a country code such as DE.', param_hint="--region")
    with advising_set():
        copy = scrub(source, out, (*regions, *REGIONS), options)
    replaced = {f"[{kind.name}]": count for kind, count in copy.replaced.items()}
    if as_json:
        print_json({"file": str(copy.path), "rows": copy.rows, "replaced": replaced, "notes": copy.notes})
        return
    for note in copy.notes:
        say(note)
    listed = ", ".join(f"{count:,} {mark}" for mark, count in replaced.items()) or "nothing to replace"
    show(f"Wrote {counted(copy.rows, 'row')} to {copy.path}, with {listed}.")
    show("Names and addresses are not found. Read the copy before you share it.")
