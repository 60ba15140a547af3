"""`eval-pipeline failures`."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click
from rich.console import Group

from eval_pipeline.cli.output import (
    console,
    json_option,
    print_json_list,
    show,
    suite_argument,
    warn_if_out_of_date,
)
from eval_pipeline.grading.rows import traces_in_turn
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.report.terminal import heading, printed_length, table, text
from eval_pipeline.suite.suite_file import read_suite_file
from eval_pipeline.triage.decisions import in_words
from eval_pipeline.triage.failures import Failure
from eval_pipeline.triage.findings import Finding
from eval_pipeline.triage.modes import UNCLASSIFIED
from eval_pipeline.triage.proposals import BY_SIMILARITY, BY_TYPE, agent_name

_PAGE_LINES, _PAGE_CHARACTERS = 80, 10_000
_MOST_ABRIDGED_FACTS = 8


@click.command()
@suite_argument
@click.argument("run", required=False)
@click.option("--mode", help="Only the failures with this mode or type.")
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help="Show the first N. By default a page of them, or all under --json.",
)
@json_option
def command(suite: Path, run: str | None, mode: str | None, limit: int | None, as_json: bool) -> None:
    """Show the failures of RUN, each with its input, labels, output, reasons and mode. Nothing is called."""
    analysis = Analysis.of_run(read_suite_file(suite), run)
    pairs = [(f, analysis.finding_of(f)) for f in analysis.failures + analysis.flagged]
    if mode is not None:
        known = {*analysis.settings.modes, *(name for f, found in pairs for name in (f.type, *found.modes))}
        if mode not in known:
            raise BadInput(f'There is no mode or failure type "{mode}". {suggest(mode, sorted(known))}')
        pairs = [(f, found) for f, found in pairs if mode in (f.type, *found.modes)]
    warn_if_out_of_date(analysis.view.out_of_date)
    if as_json:
        print_json_list(_as_json(analysis, pairs[:limit]))
        return
    out, lines, characters, shown = console(), 0, 0, 0
    out.print(text(f"{counted(len(pairs), 'failure')} in run {analysis.view.run.name}", "bold"))
    for failure, finding in pairs[:limit]:
        entry = _entry(analysis, failure, finding)
        if limit is None:
            if printed_length(entry, out) > _PAGE_CHARACTERS:
                entry = _entry(analysis, failure, finding, is_abridged=True)
            lines += len(out.render_lines(entry))
            characters += printed_length(entry, out)
            if shown and (lines > _PAGE_LINES or characters > _PAGE_CHARACTERS):
                break
        out.print(entry)
        shown += 1
    if more := len(pairs) - shown:
        narrower = "" if mode else ", and --mode picks one mode or type"
        show(f"\n{more:,} more. --limit {len(pairs)} shows all{narrower}.", "bold")


def _as_json(analysis: Analysis, pairs: list[tuple[Failure, Finding]]) -> Iterator[dict[str, object]]:
    traces = traces_in_turn([failure.result_id for failure, _ in pairs], analysis.view.traces)
    for (failure, finding), trace in zip(pairs, traces, strict=True):
        differences = [asdict(one) for one in analysis.evidence.differences_of(failure.key)]
        yield {
            **asdict(finding),
            **asdict(failure),
            "modes": finding.modes,
            "difference": next(iter(differences), None),
            "differences": differences,
            "trace": None if trace is None else [step.to_json() for step in trace],
        }


def _entry(analysis: Analysis, failure: Failure, finding: Finding, is_abridged: bool = False) -> Group:
    repeat = f", repeat {failure.repeat + 1}" if analysis.view.scope.repeats > 1 else ""
    rows: list[list[object]] = []
    for group in _facts(analysis, failure, finding):
        facts = [(name, value) for name, value in group if value not in (None, "")]
        kept, width = (facts[:_MOST_ABRIDGED_FACTS], 90) if is_abridged else (facts, 600)
        rows += [[text(excerpt(name, 45), "dim"), excerpt(value, width)] for name, value in kept]
        if more := len(facts) - len(kept):
            rows.append(["", text(f"and {more:,} more, which --limit shows", "dim")])
    title = f"Case {excerpt(failure.case_id, 200)}{repeat}: {excerpt(failure.type, 200)}"
    return Group(heading(title), table(["", ""], rows))


def _facts(analysis: Analysis, failure: Failure, finding: Finding) -> list[list[tuple[str, object]]]:
    """Returns what is shown of a failure, as names and values, in groups of one kind."""
    remarks = (said for said in analysis.decisions.proposals.get(failure.output_key, ()) if not said.modes)
    differences = analysis.evidence.differences_of(failure.key)
    return [
        list(failure.inputs.items()),
        [(name, value) for name, value in failure.labels.items() if name != "id"],
        [("output", failure.output), ("tools", ", ".join(failure.tools or ()))],
        [(f"failed {check}", reason) for check, reason in failure.reasons.items()],
        [("difference", f"{one} (from {one.reference})") for one in differences],
        [("mode", "the label is wrong" if finding.label_wrong else ", ".join(finding.confirmed))],
        _proposal_facts(finding),
        [("note", note) for note in finding.notes],
        [
            (f"from {agent_name(said.author)}", ": ".join(filter(None, [in_words(said), said.note])))
            for said in remarks
        ],
    ]


def _proposal_facts(finding: Finding) -> list[tuple[str, object]]:
    if not (finding.undecided and (proposal := finding.proposal)):
        return []
    if proposal.mode == UNCLASSIFIED and proposal.proposer in (BY_SIMILARITY, BY_TYPE):
        return []
    kind = "proposed" if proposal.mode in finding.proposed else "suggested"
    step = f"{proposal.step}: {proposal.quotation}" if proposal.step and proposal.quotation else proposal.step
    return [
        (kind, f"{', '.join(proposal.modes)} (by {proposal.proposer}: {proposal.reason})"),
        ("first wrong step", step),
    ]
