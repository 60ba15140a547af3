"""`eval-pipeline compare`."""

import math
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from eval_pipeline.cli.output import console, json_option, max_broken_option, print_json, say, suite_argument
from eval_pipeline.cli.progress import TerminalListener
from eval_pipeline.comparison.comparing import CompareOptions, compare
from eval_pipeline.comparison.lineup import chosen_runs, line_up, side_by_side
from eval_pipeline.comparison.preference.options import PreferOptions
from eval_pipeline.export.destinations import refuse_overwriting
from eval_pipeline.labels.load import load_for_grading
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.records.files import write_files
from eval_pipeline.records.problems import BadInput
from eval_pipeline.report.comparison import Comparison, Lineup
from eval_pipeline.report.comparison_document import Detail, comparison_document, lineup_document
from eval_pipeline.report.document import Document
from eval_pipeline.report.html import comparison_html, lineup_html
from eval_pipeline.report.markdown import document_markdown
from eval_pipeline.report.terminal import print_document

_FILE = click.Path(path_type=Path, dir_okay=False)


@click.command()
@suite_argument
@click.argument("runs", nargs=-1, metavar="[A B ...]")
@click.option("--target", metavar="MODE", help="Lead with the mode that the fix aimed at.")
@click.option(
    "--gate", is_flag=True, help="Exit 1 if a gated metric is worse, and 3 if one cannot be judged."
)
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="NAME",
    help="A metric or mode to gate, in place of pass_rate. Repeat it, or use * as in 'verdict.recall.*'.",
)
@click.option(
    "--margin", type=float, default=0.0, help="The loss that the gate tolerates: 0.02 is 2 points of a rate."
)
@max_broken_option
@click.option(
    "--prefer", metavar="RUBRIC", help="Have a judge choose between the two runs' outputs, in both orders."
)
@click.option("--model", help="The judge of --prefer. By default the triage model.")
@click.option("--provider", type=click.Choice(["anthropic", "openai"]), help="The API that --model speaks.")
@click.option("--base-url", metavar="URL", help="The server of --model.")
@click.option(
    "--max-cost", type=float, metavar="USD", help="The cap on that judge for these runs, over all resumes."
)
@click.option("--dry-run", is_flag=True, help="Call nothing, and print the most that --prefer could cost.")
@click.option("--all", "everything", is_flag=True, help="List every number, case and changed line.")
@click.option("--markdown", type=_FILE, help="Also write the comparison to this file, as Markdown.")
@click.option("--html", type=_FILE, help="Also write it as one HTML page.")
@json_option
def command(
    suite: Path,
    runs: tuple[str, ...],
    target: str | None,
    gate: bool,
    metrics: tuple[str, ...],
    margin: float,
    max_broken: int | None,
    everything: bool,
    markdown: Path | None,
    html: Path | None,
    as_json: bool,
    **preferring: Any,
) -> None:
    """Compare B with A, case by case, on today's labels and checks. Only --prefer calls a model.

    Each is a run's name, a variant's name for its latest run, or a file from `pin` or `pack`. Three or
    more give one table. One alone is compared with the first variant's latest run, or with its own
    variant's run before it. With none, the latest run of each variant and model is compared.
    """
    if not 0 <= margin < math.inf:
        raise BadInput("--margin must be 0 or more: it is the loss to tolerate, such as 0.02.")
    asked = PreferOptions(**preferring)
    loaded = load_for_grading(suite)
    refuse_overwriting(loaded, [path for path in (markdown, html) if path])
    gate = gate or max_broken is not None
    sides, options = chosen_runs(loaded, runs), CompareOptions(target, metrics, margin, max_broken=max_broken)
    if asked.prefer is not None and len(sides) > 2:
        names = ", ".join(side.view.run.name for side in sides)
        raise BadInput(f"--prefer chooses between two runs. Name two of {names}.")
    outcome = compare(sides[0], sides[1], options) if len(sides) == 2 else line_up(sides, options)
    if isinstance(outcome, Comparison):
        with closing(TerminalListener()) as listener:
            outcome = asked.added_to(outcome, sides[0], sides[1], listener)
    _write(outcome, sides, markdown, html)
    show_gate = gate or bool(metrics or margin)
    if as_json:
        print_json(outcome.to_json())
    else:
        _print(outcome, Detail.ALL if everything else Detail.SHORT, show_gate)
    if show_gate and not gate:
        say("Without --gate, the gate does not set the exit code.")
    raise SystemExit(outcome.exit_code(gate))


def _document(outcome: Comparison | Lineup, detail: Detail, gate: bool = False) -> Document:
    if isinstance(outcome, Comparison):
        return comparison_document(outcome, detail, gate)
    return lineup_document(outcome, detail, gate)


def _print(outcome: Comparison | Lineup, detail: Detail, gate: bool) -> None:
    print_document(_document(outcome, detail, gate), console())
    if isinstance(outcome, Lineup) and detail is Detail.ALL:
        for comparison in outcome.comparisons:
            console().print()
            print_document(comparison_document(comparison, detail), console())


def _write(
    outcome: Comparison | Lineup, sides: list[Analysis], markdown: Path | None, html: Path | None
) -> None:
    files = {}
    if markdown:
        files[markdown] = document_markdown(_document(outcome, Detail.MAIN))
    if html and isinstance(outcome, Comparison):
        files[html] = comparison_html(outcome, side_by_side(sides, [outcome]))
    elif html and isinstance(outcome, Lineup):
        files[html] = lineup_html(outcome)
    write_files(files)
    for path in files:
        say(f"Wrote {path}")
