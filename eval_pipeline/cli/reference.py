"""docs/cli.md, from the commands' own help: `python -m eval_pipeline.cli.reference`."""

import inspect
from collections import Counter
from pathlib import Path

import click

from eval_pipeline.cli import VERBS, main

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"

_INTRODUCTION = """\
<!-- Generated from the commands' help by `python -m eval_pipeline.cli.reference`. Edit that. -->
# Command line

Every verb of `eval-pipeline`, with its flags. `SUITE` is a suite's folder. `RUN` is a run's name, or a
variant's name for its latest run, and by default the suite's latest. [Scripting](scripting.md) has the exit
codes, the environment variables and the JSON."""
_SAID_ABOVE = (
    " RUN is a run's name, or a variant's name for its latest run. By default it is the suite's latest."
)
_SHARED_FROM = 3
"""A flag that this many verbs describe in the same words is described once."""


def reference() -> str:
    """The page."""
    contexts = [_context(verb) for verb in VERBS]
    flags = [_flags(context) for context in contexts]
    uses = Counter(item for items in flags for item in items.values())
    shared = [item for item, count in uses.items() if count >= _SHARED_FROM]
    parts = [
        _INTRODUCTION,
        "These flags mean the same in every verb whose usage line has them:",
        "\n".join(shared),
    ]
    for context, items in zip(contexts, flags, strict=True):
        verb, command = context.info_name, context.command
        arguments = [piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
        own = [item for item in items.values() if item not in shared]
        named = [f"[{flag}]" for flag, item in items.items() if item in shared]
        parts += [
            f"## {verb}",
            f"`{' '.join([f'eval-pipeline {verb}', *arguments, *named])}`",
            " ".join(inspect.cleandoc(command.help or "").split()).replace(_SAID_ABOVE, ""),
            "\n".join(own),
        ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _context(verb: str) -> click.Context:
    command = main.get_command(click.Context(main), verb)
    assert command is not None
    return click.Context(command, info_name=verb)


def _flags(context: click.Context) -> dict[str, str]:
    """The list item that describes each flag, by the flag."""
    items = {}
    for option in context.command.params:
        if isinstance(option, click.Option) and not option.hidden:
            value = "" if option.is_flag else option.make_metavar(context).removesuffix(" RANGE")
            notes = [
                option.help or "",
                "It is required." if option.required else "",
                f"By default `{option.default}`." if option.show_default else "",
                f"`{option.envvar}` sets it too." if option.envvar else "",
            ]
            usage = f"{', '.join(option.opts)} {value}".strip()
            items[option.opts[0]] = f"- `{usage}`: {' '.join(note for note in notes if note)}"
    return items


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
