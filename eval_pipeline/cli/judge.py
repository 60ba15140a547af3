"""`eval-pipeline judge`."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import click

from eval_pipeline.cli.output import author_option, json_option, print_json, show, suite_argument
from eval_pipeline.cli.progress import TerminalListener
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.judge_drafting import JudgeOptions, draft_judge
from eval_pipeline.pipeline.judge_measuring import accept_judge, measure_judge
from eval_pipeline.pipeline.spending import SpendingLimits
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.report.mode_judge import JudgeMeasurement
from eval_pipeline.report.phrases import number, some
from eval_pipeline.store.annotations import default_author
from eval_pipeline.suite.suite_file import read_suite_file

_MOST_DIFFERING = 20


@click.command()
@suite_argument
@click.argument("mode")
@click.option(
    "--run", help="The run whose cap pays. By default the suite's latest. Any run's decisions count."
)
@click.option("--model", help="The judge's model. By default the triage model.")
@click.option("--provider", type=click.Choice(["anthropic", "openai"]), help="The API that --model speaks.")
@click.option("--rubric", metavar="TEXT", help="Your own words, in place of the drafted rubric.")
@click.option("--redraft", is_flag=True, help="Draft the rubric and examples anew, from today's decisions.")
@click.option("--max-cost", type=float, metavar="USD", help="The cap on the run, with what it has spent.")
@click.option("--dry-run", is_flag=True, help="Show the draft and the most that measuring it can cost.")
@click.option("--accept", is_flag=True, help="Add the judge to suite.yaml, tied to the mode.")
@author_option
@json_option
def command(
    suite: Path,
    mode: str,
    run: str | None,
    model: str | None,
    provider: str | None,
    rubric: str | None,
    redraft: bool,
    max_cost: float | None,
    dry_run: bool,
    accept: bool,
    author: str | None,
    as_json: bool,
) -> None:
    """Draft a judge that finds MODE from people's decisions, and measure it on others of them."""
    if dry_run and accept:
        raise BadInput("A dry run changes nothing. Leave out --dry-run or --accept.")
    if max_cost is not None and max_cost < 0:
        raise BadInput("--max-cost must be a number of dollars from 0 up.")
    file = read_suite_file(suite)
    analysis = Analysis.of_run(file, run)
    draft = draft_judge(analysis, file, mode, JudgeOptions(model, provider, rubric, redraft))
    with closing(TerminalListener()) as listener:
        limits = None if dry_run else SpendingLimits.of(analysis.suite, max_cost, None, listener)
        measured = measure_judge(analysis, file, draft, limits)
    if accept and measured.verdicts and not measured.stopped:
        accept_judge(analysis, draft, measured, author or default_author())
        measured = replace(measured, accepted=True)
    print_json(measured.to_json()) if as_json else _print(measured, dry_run)
    if not dry_run and not measured.is_complete:
        raise SystemExit(3)


def _print(measured: JudgeMeasurement, dry_run: bool) -> None:
    check, differing = measured.check, measured.differing
    show(f'A judge of "{measured.mode}": {check.model}{", shown the trace" * check.show_trace}', "bold")
    show("\n".join(f"  {line}" for line in check.rubric.splitlines()))
    taught = some([example.case for example in check.examples if example.case], 10)
    show(
        f"\nIt has {counted(len(check.examples), 'example')}{f' (from the cases {taught})' * bool(taught)}. "
        f"{len(measured.results):,} other decided cases measure it."
    )
    if measured.verdicts:
        show("\nAgainst people's decisions, with 95% intervals", "bold")
        for title, rate, counts in measured.rate_lines:
            value, low, high = (number(end, "rate") for end in (rate.value, rate.low, rate.high))
            show(f"{title} {value} ({low} to {high}). {counts}")
        show(measured.conclusion, "bold")
    if differing:
        show(f"\nIt differs on {counted(len(differing), 'case')}", "bold")
    for one, grade in differing[:_MOST_DIFFERING]:
        show(f"Case {one.row.case.id} of {one.run}: {'missed' if one.has_mode else 'a false alarm'}")
        show(f"  People: {excerpt(one.reason, 200)}\n  Judge:  {excerpt(grade.reason, 200)}")
    if differing[_MOST_DIFFERING:]:
        show(f"and {len(differing) - _MOST_DIFFERING:,} more, which --json lists.")
    show("")
    if dry_run or measured.to_buy.calls:
        show(measured.cost_to_measure)
    show(measured.cost_a_run)
    for warning in measured.warnings:
        show(f"Warning: {warning}", "yellow")
    if measured.accepted:
        show(f"It is the advisory check {measured.name} in suite.yaml, and counts the mode in every `run`.")
        show("Commit annotations.jsonl too: it holds the measurement.")
        if measured.to_buy.calls and not dry_run:
            show("The measurement is incomplete. To get the verdicts that it lacks, run this again.")
    elif measured.to_buy.calls:
        show(f"Nothing was changed. To measure it, run this {'without --dry-run' if dry_run else 'again'}.")
    else:
        show("Nothing was changed. To keep this judge and these rates, add --accept. To reword it, --rubric.")
