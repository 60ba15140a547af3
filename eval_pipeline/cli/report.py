"""`eval-pipeline report`."""

from pathlib import Path

import click

from eval_pipeline.cli.output import (
    console,
    json_option,
    max_broken_option,
    print_json,
    say,
    show,
    suite_argument,
)
from eval_pipeline.comparison.comparing import CompareOptions, compare_runs
from eval_pipeline.export.destinations import refuse_overwriting
from eval_pipeline.history.summaries import history_around
from eval_pipeline.labels.load import load_for_grading
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.reporting import build_report
from eval_pipeline.records.files import write_files
from eval_pipeline.records.problems import BadInput
from eval_pipeline.report.comparison import Comparison
from eval_pipeline.report.comparison_document import Detail, comparison_document
from eval_pipeline.report.html import report_html
from eval_pipeline.report.junit import report_junit
from eval_pipeline.report.markdown import document_markdown
from eval_pipeline.report.report import Report, worst_exit_code
from eval_pipeline.report.report_document import report_document
from eval_pipeline.report.terminal import print_document
from eval_pipeline.suite.suite_file import SuiteFile, read_suite_file

_STDOUT = Path("-")


@click.command()
@suite_argument
@click.argument("run", required=False)
@click.option("--against", metavar="RUN", help="Include the comparison with this run, or a pinned baseline.")
@click.option("--html", type=Path, metavar="FILE", help="Write one page that opens offline.")
@click.option("--markdown", type=Path, metavar="FILE", help="Write Markdown, for a pull request or a README.")
@click.option("--junit", type=Path, metavar="FILE", help="Write JUnit XML: a test for each case and gate.")
@click.option(
    "--gate", is_flag=True, help="Exit as `run --gate` would; with --against, also 1 if it is worse."
)
@max_broken_option
@click.option("--all", "everything", is_flag=True, help="With --against: print the whole comparison.")
@json_option
def command(
    suite: Path,
    run: str | None,
    against: str | None,
    gate: bool,
    max_broken: int | None,
    everything: bool,
    as_json: bool,
    **formats: Path | None,
) -> None:
    """Show the report of RUN, with today's decisions, or write it to files. Nothing is called.

    RUN is a run's name, or a variant's name for its latest run. By default it is the suite's latest.
    A FILE of - is standard output.
    """
    file, wanted = read_suite_file(suite), {name: path for name, path in formats.items() if path}
    if as_json and _STDOUT in wanted.values():
        raise BadInput("Under --json, standard output holds only JSON. Name a file in place of -.")
    if max_broken is not None and against is None:
        raise BadInput("--max-broken counts the cases that broke since another run. Name it with --against.")
    gate = gate or max_broken is not None
    refuse_overwriting(file, list(wanted.values()))
    analysis = Analysis.of_run(file, run)
    report = build_report(analysis)
    comparison = None
    if against is not None:
        options = CompareOptions(max_broken=max_broken)
        if analysis.view.out_of_date:
            # It may be on the labels that it was run with.
            comparison = compare_runs(load_for_grading(file.folder), against, report.run, options)
        else:
            comparison = compare_runs(analysis.suite, against, analysis, options)
    if wanted:
        _write(wanted, analysis, report, comparison, file)
    if as_json:
        print_json(report.to_json() | ({"comparison": comparison.to_json()} if comparison else {}))
    elif not wanted:
        _print(report, comparison, gate, everything)
    if gate:
        raise SystemExit(
            worst_exit_code([report.exit_code(gate), comparison.exit_code(gate) if comparison else 0])
        )


def _print(report: Report, comparison: Comparison | None, gate: bool, everything: bool) -> None:
    print_document(report_document(report), console())
    if comparison:
        show("")
        print_document(
            comparison_document(comparison, Detail.ALL if everything else Detail.SHORT, gate), console()
        )


def _write(
    wanted: dict[str, Path],
    analysis: Analysis,
    report: Report,
    comparison: Comparison | None,
    file: SuiteFile,
) -> None:
    texts = {}
    if "html" in wanted:
        history = history_around(analysis, file)
        texts[wanted["html"]] = report_html(report, analysis.view.traces, history, comparison)
    if "markdown" in wanted:
        compared = [comparison_document(comparison, Detail.MAIN)] if comparison else []
        texts[wanted["markdown"]] = document_markdown(report_document(report, with_failures=True), *compared)
    if "junit" in wanted:
        texts[wanted["junit"]] = report_junit(report, comparison)

    if _STDOUT in texts:
        click.echo(texts.pop(_STDOUT), nl=False)
    write_files(texts)
    for path in texts:
        say(f"Wrote the report of {report.run.name} to {path}.")
