"""`eval-pipeline failures`."""

from dataclasses import asdict
from pathlib import Path

import click

from eval_pipeline.cli.output import console, json_option, print_json, suite_argument, warn_if_out_of_date
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.report.terminal import heading, table, text
from eval_pipeline.suite.suite_file import read_suite_file
from eval_pipeline.triage.differences import Difference
from eval_pipeline.triage.failures import Failure
from eval_pipeline.triage.findings import Finding
from eval_pipeline.triage.modes import UNCLASSIFIED
from eval_pipeline.triage.proposals import BY_SIMILARITY, BY_TYPE


@click.command()
@suite_argument
@click.argument("run", required=False)
@click.option("--mode", help="Only the failures with this mode or type.")
@json_option
def command(suite: Path, run: str | None, mode: str | None, as_json: bool) -> None:
    """Show the failures of RUN, each with its input, labels, output, reasons and mode. Nothing is called."""
    analysis = Analysis.of_run(read_suite_file(suite), run)
    pairs = [(f, analysis.finding_of(f)) for f in analysis.failures + analysis.flagged]
    if mode is not None:
        known = {*analysis.settings.modes, *(name for f, found in pairs for name in (f.type, *found.modes))}
        if mode not in known:
            raise BadInput(f'There is no mode or failure type "{mode}". {suggest(mode, sorted(known))}')
        pairs = [(f, found) for f, found in pairs if mode in (f.type, *found.modes)]
    warn_if_out_of_date(analysis.view.out_of_date)
    differences = {
        key: row.differences for key, row in analysis.evidence.by_failure.items() if row.differences
    }

    def first(failure: Failure) -> dict[str, object] | None:
        return asdict(differences[failure.key][0]) if failure.key in differences else None

    if as_json:
        traces = analysis.view.traces([failure.result_id for failure, _ in pairs])
        steps = {result_id: [step.to_json() for step in trace] for result_id, trace in traces.items()}
        print_json(
            [
                {
                    **asdict(found),
                    **asdict(f),
                    "modes": found.modes,
                    "difference": first(f),
                    "differences": [asdict(one) for one in differences.get(f.key, ())],
                    "trace": steps.get(f.result_id),
                }
                for f, found in pairs
            ]
        )
        return
    out = console()
    out.print(text(f"{counted(len(pairs), 'failure')} in run {analysis.view.run.name}", "bold"))
    for failure, finding in pairs:
        repeat = f", repeat {failure.repeat + 1}" if analysis.view.scope.repeats > 1 else ""
        out.print(heading(f"Case {failure.case_id}{repeat}: {failure.type}"))
        out.print(
            table(
                ["", ""],
                [
                    [text(name, "dim"), excerpt(value, 600)]
                    for name, value in _facts(failure, finding, differences.get(failure.key, []))
                    if value not in (None, "")
                ],
            )
        )


def _facts(failure: Failure, finding: Finding, differences: list[Difference]) -> list[tuple[str, object]]:
    proposal = finding.proposal if finding.undecided else None
    if proposal and proposal.mode == UNCLASSIFIED and proposal.proposer in (BY_SIMILARITY, BY_TYPE):
        proposal = None
    counts = proposal and proposal.mode in finding.proposed
    return [
        *failure.inputs.items(),
        *((name, value) for name, value in failure.labels.items() if name != "id"),
        ("output", failure.output),
        ("tools", ", ".join(failure.tools or ())),
        *((f"failed {check}", reason) for check, reason in failure.reasons.items()),
        *(("difference", f"{one} (from {one.reference})") for one in differences),
        ("mode", "the label is wrong" if finding.label_wrong else ", ".join(finding.confirmed)),
        (
            "proposed" if counts else "suggested",
            proposal and f"{proposal.mode} (by {proposal.proposer}: {proposal.reason})",
        ),
        ("first wrong step", proposal and proposal.step and f"{proposal.step}: {proposal.quotation}"),
        *(("note", note) for note in finding.notes),
    ]
