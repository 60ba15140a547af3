"""A sweep in a terminal: a row for each run, and one cost line."""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import Console

from eval_pipeline.grading.metrics.gates import GateStatus
from eval_pipeline.records.run import Halt
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.report import phrases
from eval_pipeline.report.forecast import at_most, joint_bound, total_phrase
from eval_pipeline.report.history_terminal import done_cell, metric_cell
from eval_pipeline.report.phrases import audit_title
from eval_pipeline.report.report import Report
from eval_pipeline.report.sweep import SweepForecast, SweepReport, cap_sentence
from eval_pipeline.report.system_names import system_columns
from eval_pipeline.report.terminal import heading, table, text


def print_sweep_forecast(sweep: SweepForecast, console: Console) -> None:
    forecasts, (headers, cells) = sweep.forecasts, system_columns(sweep.systems)
    names = _names([(one.suite, one.run) for one in forecasts])
    rows = [
        [name + " (new)" * one.new_run, *system, f"{one.done:,}", f"{one.to_run:,}", at_most(one.max_usd)]
        for name, one, system in zip(names, forecasts, cells, strict=True)
    ]
    console.print(text(f"Dry run of a sweep of {counted(len(rows), 'run')}", "bold"))
    console.print(table(["Run", *headers, "Done", "To run", "Cost"], rows, _after(headers, 1, 2)))
    notes = [[f"{part.name}: {part.note}" for part in one.parts if part.note] for one in forecasts]
    spent = f" {phrases.dollars(sweep.spent_usd)} is spent." if sweep.spent_usd else ""
    lines = [
        *_by_runs(names, notes),
        f"{total_phrase(joint_bound(forecasts), sweep.known_usd)}. {cap_sentence(sweep.cap)}{spent}",
        "It may stop at its cap. Real cost is usually far below the bound; --limit shows it."
        * sweep.may_reach_cap,
    ]
    console.print(text("\n" + "\n".join(filter(None, lines))), soft_wrap=True)


def print_sweep(sweep: SweepReport, console: Console) -> None:
    reports, (headers, cells) = (
        [one.report for one in sweep.runs],
        system_columns([r.system for r in sweep.runs]),
    )
    names = _names([(report.run.suite, report.run.name) for report in reports])
    rows = [
        [
            name + " (stub)" * report.run.stub,
            *system,
            done_cell(report.cases),
            metric_cell(None if report.run.stub else report.metrics["pass_rate"]),
            "unknown" if report.cost.usd is None else phrases.dollars(report.cost.usd),
        ]
        for name, report, system in zip(names, reports, cells, strict=True)
    ]
    console.print(text(f"A sweep of {counted(len(rows) + len(sweep.not_run), 'run')}", "bold"))
    if rows:
        columns = ["Run", *headers, "Done", "pass_rate (95% interval)", "Cost"]
        console.print(table(columns, rows, _after(headers, 1, 3)))
        console.print(text(f"In all: {phrases.cost_line(sweep.cost)}", "bold"), soft_wrap=True)
        headlines = _by_runs(
            names, [[report.headline.title, *phrases.holdout_lines(report)] for report in reports]
        )
        console.print(heading("\n".join(headlines), ""), soft_wrap=True)
    problems = _by_runs(names, [list(_problems(report)) for report in reports])
    for one in sweep.not_run:
        model = f", model {one.model}" if one.model else ""
        problems.append(f"No report of {one.suite}, variant {one.variant}{model}: {one.why}")
    if sweep.reached_cap:
        problems.append(
            f"Calls stopped at the cap. {cap_sentence(sweep.cap)} Raise it, and run again to go on."
        )
    if problems:
        console.print(heading("\n".join(problems), "yellow"), soft_wrap=True)


def _problems(report: Report) -> Iterator[str]:
    if report.headline.warning:
        yield report.headline.warning
    if report.errors:
        cause = excerpt(report.errors[0].cause, 120)
        yield f"{counted(report.cases.errored, 'case')} errored, such as: {cause}"
    for purpose, stop in report.stopped.items():
        if stop.why is not Halt.CAP:
            yield phrases.stop_line(purpose, stop)
    yield from phrases.unfinished_lines(report)
    for status, words in ((GateStatus.FAIL, "failed"), (GateStatus.INCOMPLETE, "cannot be decided")):
        if gates := [gate.gate for gate in report.gates if gate.status is status]:
            yield f"{counted(len(gates), 'gate')} {words}: {phrases.some(gates, 3)}"
    yield from (audit_title(check, audit) for check, audit in report.judges.items())
    if warnings := len(report.warnings) - bool(report.headline.warning):
        yield f"{counted(warnings, 'warning')}, which --all shows."


def _by_runs(names: list[str], remarks: list[list[str]]) -> list[str]:
    """Lists each remark once, after the runs that it is about."""
    runs = defaultdict(list)
    for name, own in zip(names, remarks, strict=True):
        for remark in own:
            runs[remark].append(name)
    return [
        f"{'Every run' if len(of) == len(names) > 1 else ', '.join(of)}: {remark}"
        for remark, of in runs.items()
    ]


def _names(runs: list[tuple[str, str]]) -> list[str]:
    several = len({suite for suite, _ in runs}) > 1
    return [f"{suite}/{run}" if several else run for suite, run in runs]


def _after(headers: list[str], *columns: int) -> list[int]:
    return [len(headers) + column for column in columns]
