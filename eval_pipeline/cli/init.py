"""`eval-pipeline init`."""

import shlex
import sys
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from eval_pipeline.cli.import_ import import_log, log_options, show_next
from eval_pipeline.cli.output import first_lines, say, show
from eval_pipeline.cli.read_options import advising_set, set_option
from eval_pipeline.importers.log_or_labels import LabelledFile, Log, log_or_labels
from eval_pipeline.labels.draft import draft_suite
from eval_pipeline.labels.draft_text import STARTER
from eval_pipeline.labels.survey import survey
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import excerpt
from eval_pipeline.suite.examples import DEFAULT_EXAMPLE, copy_example, examples


@click.command()
@click.argument("folder", type=click.Path(path_type=Path), metavar="DIR")
@click.option(
    "--example", metavar="NAME", help=f"One of: {', '.join(examples())}. Default: {DEFAULT_EXAMPLE}."
)
@click.option(
    "--from",
    "source",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Your labelled file, your log, or a folder of logs.",
)
@click.option("--label", metavar="COLUMN", help="The column of right answers, in place of a guess.")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="COLUMN",
    help="A column that the system gets, in place of a guess. Repeat it for each.",
)
@set_option
def command(
    folder: Path,
    example: str | None,
    source: Path | None,
    label: str | None,
    inputs: tuple[str, ...],
    options: dict[str, Any],
    **of_a_log: Any,
) -> None:
    """Write a suite into DIR, around your labelled file or your logs, or copy an example. Nothing is
    overwritten. --label says that the file is labelled. --output, --score and the other flags that `import`
    takes for a log's fields say that it is a log."""
    if source and example:
        raise click.UsageError("Give --example or --from, not both.")
    log_flags = [o.opts[0] for o in _LOG_OPTIONS if _is_given(o)]
    if source is None:
        if label or inputs or options or log_flags:
            remedy = "Leave them out with --example" if example else "Name it with --from"
            flags = ", ".join([*log_flags, "--label", "--input"])
            raise click.UsageError(f"{flags} and --set describe a file. {remedy}.")
        copy_example(example or DEFAULT_EXAMPLE, folder)
        run = f"eval-pipeline run {shlex.quote(str(folder))}"
        show(f"Wrote the example {example or DEFAULT_EXAMPLE}. Next: {run}")
        return
    if label and log_flags:
        raise click.UsageError(
            f"--label is for a labelled file, and {log_flags[0]} for a log. Give only one."
        )
    with advising_set():
        if label:
            found: Log | LabelledFile = LabelledFile(*survey(source, options))
        else:
            found = Log() if log_flags else log_or_labels(source, options, bool(inputs))
    if isinstance(found, LabelledFile):
        _draft(source, folder, found, label, inputs)
    else:
        _import(source, folder, found, inputs=inputs, options=options, **of_a_log)
    show_next(folder)


_LOG_OPTIONS = log_options(hidden=True)
command.params += _LOG_OPTIONS


def _is_given(option: click.Option) -> bool:
    return click.get_current_context().get_parameter_source(option.name or "") != ParameterSource.DEFAULT


def _draft(
    source: Path, folder: Path, labels: LabelledFile, label: str | None, inputs: tuple[str, ...]
) -> None:
    other = f"eval-pipeline import {shlex.quote(str(source))} NEW_DIR {labels.log_flags}".strip()
    as_a_log = f"If it is a log of your system's own answers, use: {other}"
    could_be_a_log = labels.log_flags is not None
    try:
        with advising_set():
            ask = _ask if _has_terminal() else None
            account = draft_suite(source, folder, labels.table, labels.options, label, inputs, ask)
    except BadInput as bad:
        raise BadInput(*bad.problems, *[as_a_log] * could_be_a_log) from None
    for line in first_lines(account, 9_000, "remarks"):
        show(line)
    show(f"Wrote {folder / 'suite.yaml'}: mend any wrong guess there.")
    show(f"{folder / STARTER} gives one answer to every case until you make it call your app.")
    if could_be_a_log:
        say(f"Warning: {source.name} was read as a labelled file. {as_a_log}", "yellow")


def _import(source: Path, folder: Path, log: Log, **flags: Any) -> None:
    as_labels = "If it holds the right answers, run this again with --label COLUMN"
    try:
        import_log(source, folder, as_json=False, **flags)
    except BadInput as bad:
        advice = f"{source.name} looks like a log. {as_labels}."
        raise BadInput(*bad.problems, *[advice] * log.could_be_labels) from None
    if log.could_be_labels:
        say(f"Note: {source.name} was read as a log of your system's answers. {as_labels} and a new folder.")


def _has_terminal() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def _ask(question: str, columns: dict[str, str], fewest: int, most: int) -> list[str]:
    by_number = {str(number): column for number, column in enumerate(columns, 1)}
    say(question, "bold")
    for number, column in by_number.items():
        say(f"  {number:>2}  {column}: {excerpt(columns[column], 60)}")

    def read(reply: str) -> list[str]:
        numbers = dict.fromkeys(reply.replace(",", " ").split())
        if not (numbers.keys() <= by_number.keys() and fewest <= len(numbers) <= most):
            raise click.UsageError(f"Give {'a number' if most == 1 else 'numbers'} from 1 to {len(columns)}.")
        return [by_number[number] for number in numbers]

    prompt = ("Its number" if most == 1 else "Their numbers") + ("" if fewest else ", or Enter for none")
    chosen: list[str] = click.prompt(prompt, default="", show_default=False, value_proc=read, err=True)
    return chosen
