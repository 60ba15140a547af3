"""`eval-pipeline annotate`."""

from dataclasses import asdict
from pathlib import Path

import click

from eval_pipeline.cli.output import (
    author_option,
    first_lines,
    json_option,
    print_json,
    run_option,
    say,
    show,
    suite_argument,
)
from eval_pipeline.pipeline.agent_proposals import propose, uncounted
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.deciding import annotate, overruled
from eval_pipeline.records.values import excerpt
from eval_pipeline.report.phrases import some
from eval_pipeline.suite.suite_file import read_suite_file


@click.command()
@suite_argument
@click.argument("case", nargs=-1, required=True)
@run_option
@click.option(
    "--mode", "modes", multiple=True, help="Why it failed. May be repeated. It flags a passed case."
)
@click.option("--note", help="What you saw.")
@click.option("--step", type=click.IntRange(min=1), help="The first step of the trace that went wrong.")
@click.option("--label-wrong", is_flag=True, help="The label is at fault, so the case leaves the ranking.")
@click.option(
    "--propose",
    "as_proposal",
    is_flag=True,
    help="The choice is a model's or a coding agent's. It counts as proposed until a person decides.",
)
@author_option
@json_option
def command(
    suite: Path,
    case: tuple[str, ...],
    run: str | None,
    modes: tuple[str, ...],
    note: str | None,
    step: int | None,
    label_wrong: bool,
    as_proposal: bool,
    author: str | None,
    as_json: bool,
) -> None:
    """Record your decision about each CASE in the suite's annotations.jsonl."""
    analysis = Analysis.of_run(read_suite_file(suite), run)
    record, remarks = (propose, uncounted) if as_proposal else (annotate, overruled)
    saved = record(analysis, case, modes, note, label_wrong=label_wrong, step=step, author=author)
    for sentence in first_lines(remarks(analysis, saved), 9_000, "like these"):
        say(sentence)
    if as_json:
        print_json([asdict(annotation) for annotation in saved])
    else:
        ids = list(dict.fromkeys(said.case_id or "" for said in saved))
        cases = f"case{'s' * (len(ids) > 1)} {some(list(map(excerpt, ids)))} of run {saved[0].run}"
        show(f"Saved{' as a proposal' * as_proposal} for {cases}, in annotations.jsonl.")
