"""Tells the user of a value that a verb would otherwise drop in silence."""

from collections import Counter

import click


def warn_of_repeats(command: click.Command, arguments: list[str], parent: click.Context) -> None:
    """The last value still counts, since a script may add a flag to override an earlier one."""
    context = click.Context(command, parent, resilient_parsing=True)
    _, _, given = command.make_parser(context).parse_args(list(arguments))
    for option, times in Counter(given).items():
        if times > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            warn_of_repeat(option.opts[0], times)


def warn_of_repeat(flag: str, times: int) -> None:
    """The values are not shown, since one may be a secret."""
    click.echo(
        f"Warning: {flag} takes one value, and was given {times} times. Only the last is used.", err=True
    )
