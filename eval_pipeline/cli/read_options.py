"""`--set`, by which a verb that takes a bare file is told how to read it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click
from pydantic import ValidationError

from eval_pipeline.cli.repeated_flags import warn_of_repeat
from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.tables.options import ReadOptions


def _parse(_: click.Context, __: click.Parameter, pairs: Sequence[str]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise click.BadParameter(f'"{pair}" has no value. Write it as sheet=Test.')
        if key not in ReadOptions.model_fields:
            raise click.BadParameter(f'there is no option "{key}". {suggest(key, ReadOptions.model_fields)}')
        given[key] = [name.strip() for name in value.strip("[]").split(",")] if key == "header" else value
    for key, times in Counter(pair.partition("=")[0] for pair in pairs).items():
        if times > 1:
            warn_of_repeat(f"--set {key}", times)
    try:
        return ReadOptions(**given).model_dump(exclude_unset=True)
    except ValidationError as invalid:
        raise click.BadParameter("; ".join(f"{e['loc'][0]}: {e['msg']}" for e in invalid.errors())) from None


set_option = click.option(
    "--set",
    "options",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_parse,
    help="How to read the file, as in sheet=Test or header=label,text.",
)


@contextmanager
def advising_set() -> Iterator[None]:
    """Where an error names a key of suite.yaml, adds how to give that key without a suite."""
    try:
        yield
    except BadInput as bad:
        for key in ReadOptions.model_fields:
            if f" {key}: " in str(bad):
                raise BadInput(*bad.problems, f"On this command, give that as --set {key}=VALUE.") from None
        raise
