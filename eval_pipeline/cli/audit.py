"""`eval-pipeline audit`."""

from dataclasses import asdict
from pathlib import Path

import click

from eval_pipeline.cli.output import author_option, json_option, print_json, run_option, show, suite_argument
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.audit import audit_queue, audits, judge_named, record_audit
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import as_text
from eval_pipeline.report.phrases import audit_lines, audit_title
from eval_pipeline.suite.suite_file import read_suite_file


@click.command()
@suite_argument
@click.argument("case", required=False)
@click.argument(
    "verdict",
    required=False,
    type=click.Choice(["pass", "fail"], case_sensitive=False),
    metavar="[pass|fail]",
)
@run_option
@click.option("--check", help="The judge, if the suite has several.")
@click.option("--note", help="Why you decided so.")
@author_option
@json_option
def command(
    suite: Path,
    case: str | None,
    verdict: str | None,
    run: str | None,
    check: str | None,
    note: str | None,
    author: str | None,
    as_json: bool,
) -> None:
    """Show the next result in a judge's audit queue. With CASE and a verdict, record that first."""
    analysis = Analysis.of_run(read_suite_file(suite), run)
    name = judge_named(analysis, check)
    if case is not None:
        if verdict is None:
            raise BadInput(f"Give your verdict on case {case} too: pass or fail.")
        record_audit(analysis, name, case, verdict == "pass", note, author)
        analysis = Analysis(analysis.view, shared=analysis.shared)
    queue = audit_queue(analysis, name)
    waiting = [item for item in queue if item.passed is None]
    if as_json:
        print_json({"check": name, "left": len(waiting), "queue": [asdict(item) for item in queue]})
    elif waiting:
        item = waiting[0]
        show(f"{name}, {len(waiting):,} of {len(queue):,} left: case {item.case_id}", "bold")
        for part, value in {"rubric": item.criterion, **item.material}.items():
            show(f"\n{part.replace('_', ' ').capitalize()}", "bold")
            show(as_text(value))
        show(
            f"\nTo record your verdict, add to this command: {item.case_id} pass, or {item.case_id} fail",
            "dim",
        )
    else:
        audit = audits(analysis)[name]
        show(audit_title(name, audit), "bold")
        show("\n".join(audit_lines(audit)))
