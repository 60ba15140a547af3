"""`eval-pipeline import`."""

import math
import shlex
from collections import Counter
from dataclasses import asdict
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
@click.option("--output", metavar="FIELD", help="What a flat log's system answered.")
@click.option("--id", metavar="FIELD", help="The id of a transcript or a row.")
@click.option("--repeat", metavar="FIELD", help="What tells the repeats of one id apart.")
@click.option("--messages", metavar="FIELD", help="The list of messages.")
@click.option(
    "--score", "scores", multiple=True, metavar="FIELD", help="A score, or users' feedback. May be repeated."
)
@click.option("--comment", metavar="FIELD", help="Users' own words, which become a failure's reason.")
@click.option("--pass-at", type=float, metavar="N", help="The lowest score that passes.")
@click.option("--good", multiple=True, metavar="VALUE", help="A score that passes. May be repeated.")
@click.option("--bad", multiple=True, metavar="VALUE", help="A score that fails. May be repeated.")
@click.option("--unrated", multiple=True, metavar="VALUE", help="A score that does neither. May be repeated.")
@click.option("--table", metavar="NAME", help="The table or view of a SQLite database.")
@set_option
@click.option("--time", metavar="FIELD", help="When a transcript or a row was made, for --follow.")
@click.option("--follow", is_flag=True, help="FILE is a folder that keeps filling: grade it day by day.")
@json_option
def command(
    file: Path,
    folder: Path,
    follow: bool,
    pass_at: float | None,
    table: str | None,
    options: dict[str, Any],
    as_json: bool,
    **named: Any,
) -> None:
    """Write a suite into DIR around FILE, or a folder of such files: a flat log in a table or in SQLite, chat
    transcripts, agents' trajectories, OTLP traces, or what Inspect, promptfoo, tau2-bench or Langfuse wrote.
    A dot in a FIELD leads into an object, as in info.reward."""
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
    show(f"Next: eval-pipeline run {shlex.quote(str(folder))}")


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
