"""`eval-pipeline import`."""

import math
import shlex
from collections import Counter
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import click

from eval_pipeline.cli.output import json_option, print_json, say, show
from eval_pipeline.cli.read_options import advising_set, set_option
from eval_pipeline.importers.flat import TableOptions
from eval_pipeline.importers.importing import Imported, follow_folder, import_suite
from eval_pipeline.importers.recording import FLAT
from eval_pipeline.records.values import counted
from eval_pipeline.suite.follow import FieldNames
from eval_pipeline.tables.options import ReadOptions
from eval_pipeline.tables.ratings import rating_key


def log_options(hidden: bool) -> list[click.Option]:
    """The flags that only a log takes. `hidden` leaves all but the usual two out of the help."""

    def option(*names: str, metavar: str = "FIELD", hidden: bool = hidden, **settings: Any) -> click.Option:
        return click.Option(names, metavar=metavar, hidden=hidden, **settings)

    repeated = partial(option, multiple=True)
    return [
        option("--output", hidden=False, help="What a flat log's system answered."),
        repeated(
            "--score", "scores", hidden=False, help="A log's score, or users' feedback. May be repeated."
        ),
        option("--id", help="The id of a transcript or a row."),
        option("--repeat", help="What tells the repeats of one id apart."),
        option("--messages", help="The list of messages."),
        option("--comment", help="Users' own words, which become a failure's reason."),
        option("--pass-at", type=float, metavar="N", help="The lowest score that passes."),
        repeated("--good", metavar="VALUE", help="A score that passes. May be repeated."),
        repeated("--bad", metavar="VALUE", help="A score that fails. May be repeated."),
        repeated("--unrated", metavar="VALUE", help="A score that does neither. May be repeated."),
        option("--table", metavar="NAME", help="The table or view of a SQLite database."),
        option("--time", help="When a transcript or a row was made, for --follow."),
        option("--follow", is_flag=True, help="FILE is a folder that keeps filling: grade it day by day."),
    ]


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("folder", type=click.Path(path_type=Path), metavar="DIR")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="FIELD",
    help="What a flat log's system was asked. May be repeated.",
)
@set_option
@json_option
def command(file: Path, folder: Path, as_json: bool, **flags: Any) -> None:
    """Write a suite into DIR around FILE, or a folder of such files: a flat log in a table or in SQLite, chat
    transcripts, agents' trajectories, OTLP traces, or what Inspect, promptfoo, tau2-bench or Langfuse wrote.
    `init DIR --from FILE` does the same. A dot in a FIELD leads into an object, as in info.reward."""
    import_log(file, folder, as_json, **flags)
    if not as_json:
        show_next(folder)


command.params += log_options(hidden=False)


def show_next(folder: Path) -> None:
    show(f"Next: eval-pipeline run {shlex.quote(str(folder))}", "bold")


def import_log(
    file: Path,
    folder: Path,
    as_json: bool,
    *,
    follow: bool,
    pass_at: float | None,
    table: str | None,
    options: dict[str, Any],
    **named: Any,
) -> None:
    """Writes the suite, and prints what was read."""
    fields = FieldNames(**named)
    reading = TableOptions(ReadOptions(**options), table) if options or table else None
    if pass_at is not None and not math.isfinite(pass_at):
        raise click.BadParameter("give a number, such as 4.", param_hint="--pass-at")
    told = Counter(map(rating_key, [*fields.good, *fields.bad, *fields.unrated]))
    if twice := [word for word, times in told.items() if times > 1]:
        raise click.UsageError(f'"{twice[0]}" is named twice. Give it one of --good, --bad and --unrated.')
    if follow and reading:
        raise click.UsageError("--set and --table describe one file. Leave them out with --follow.")
    if follow:
        notes = follow_folder(file, folder, fields, pass_at)
        data, summary = {"follows": str(file), "notes": notes}, f"Wrote a suite that follows {file}."
    else:
        with advising_set():
            imported = import_suite(file, folder, fields, pass_at, reading)
        notes, data, summary = imported.notes, asdict(imported), _summary(imported)
    if as_json:
        print_json({"suite": str(folder), **data})
        return
    show(summary)
    for note in notes:
        say(f"Note: {note}")


def _summary(imported: Imported) -> str:
    parts = [counted(imported.cases, "case"), counted(imported.results, "result")]
    if imported.formats != [FLAT]:
        parts.append(counted(imported.tool_calls, "tool call"))
    if imported.input_tokens is not None:
        parts.append(f"{imported.input_tokens:,} tokens in and {imported.output_tokens:,} out")
    return (
        f"Imported {' and '.join(imported.formats)}: {', '.join(parts)}.\n"
        f"Variants: {', '.join(imported.variants)}. Scores: {', '.join(imported.scores) or 'none'}."
    )
