"""docs/cli.md, from the commands themselves: `python -m eval_pipeline.cli.reference`."""

from pathlib import Path

import click

from eval_pipeline.cli import GROUPS, main

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"

_INTRODUCTION = """\
<!-- Generated from the commands by `python -m eval_pipeline.cli.reference`. Edit those. -->
# Command line

Every verb of `eval-pipeline`, with its flags. `eval-pipeline VERB --help` describes each flag. `SUITE` is a
suite's folder. `RUN` is a run's name, or a variant's name for its latest run, and by default the suite's
latest. [Scripting](scripting.md) has the exit codes, the environment variables and the JSON."""


def reference() -> str:
    """The page."""
    parts = [_INTRODUCTION]
    for title, verbs in GROUPS.items():
        rows = (_row(verb, summary) for verb, summary in verbs.items())
        parts += [f"## {title}", "\n".join(["| Verb | Does | Flags |", "|---|---|---|", *rows])]
    return "\n\n".join(parts) + "\n"


def _row(verb: str, summary: str) -> str:
    command = main.get_command(click.Context(main), verb)
    assert command is not None
    pieces = command.collect_usage_pieces(click.Context(command))
    usage = " ".join([verb, *(piece for piece in pieces if piece != "[OPTIONS]")]).replace("|", r"\|")
    options = (option for option in command.params if isinstance(option, click.Option) and not option.hidden)
    flags = " ".join(f"`{flag}`" for option in options for flag in option.opts)
    return f"| `{usage}` | {summary} | {flags} |"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
