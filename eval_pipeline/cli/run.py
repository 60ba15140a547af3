"""`eval-pipeline run`."""

import shlex
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from eval_pipeline.cli.output import (
    concurrency_option,
    console,
    first_lines,
    json_option,
    print_json,
    say,
    say_notes,
    show,
)
from eval_pipeline.cli.progress import TerminalListener
from eval_pipeline.follow.following import suites_to_grade
from eval_pipeline.labels.load import load_suites
from eval_pipeline.pipeline.dry_run import forecast
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.sweep import Combination, RunGroup, StartRun, Sweep
from eval_pipeline.records.problems import BadInput
from eval_pipeline.report.cost import Cost
from eval_pipeline.report.forecast import Forecast, at_most, joint_bound
from eval_pipeline.report.phrases import cost_line
from eval_pipeline.report.report import FORMAT, Report, worst_exit_code
from eval_pipeline.report.report_document import report_document, short_report_document
from eval_pipeline.report.sweep import NotRun, SweepReport, SweptRun, cap_sentence
from eval_pipeline.report.sweep_terminal import print_sweep, print_sweep_forecast
from eval_pipeline.report.terminal import print_document, print_short_document
from eval_pipeline.store.full_disk import stopping_at_a_full_disk
from eval_pipeline.suite.suite import Suite


@click.command()
@click.argument("suites", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="SUITE...")
@click.option(
    "--variant", "variants", multiple=True, help="The variant to run; by default the first. May be repeated."
)
@click.option(
    "--model", "models", multiple=True, help="Run it on this model, as a run of its own. May be repeated."
)
@click.option("--case", "cases", multiple=True, metavar="ID", help="Only this case. May be repeated.")
@click.option("--limit", type=int, help="Only a stable sample of this many cases.")
@click.option("--repeats", type=int, help="Run each case this often, topping the run up.")
@concurrency_option
@click.option("--workers", type=click.IntRange(1), metavar="N", help="Spread the calls over N workers.")
@click.option("--name", help="Continue the run of this name, or start one.")
@click.option(
    "--fresh", is_flag=True, help="Start a new run even if nothing has changed, and replay nothing."
)
@click.option("--redo", is_flag=True, help="Call the selected cases again.")
@click.option("--mix", is_flag=True, help="Continue the named run although the system has changed.")
@click.option("--dry-run", is_flag=True, help="Call nothing, and print the most that the run could cost.")
@click.option("--probe", is_flag=True, help="In a dry run, run your function up to its first model request.")
@click.option(
    "--max-cost",
    type=float,
    metavar="USD",
    help="One cap for all the runs of this command, over all resumes.",
)
@click.option("--batch", is_flag=True, help="Use Message Batches, at half price.")
@click.option("--allow-stub", is_flag=True, help="Run a stub variant.")
@click.option("--gate", is_flag=True, help="Exit 1 if a gate fails, and 3 if one cannot be decided.")
@click.option("--all", "everything", is_flag=True, help="Print the whole report.")
@json_option
def command(
    suites: tuple[Path, ...],
    variants: tuple[str, ...],
    models: tuple[str, ...],
    dry_run: bool,
    probe: bool,
    workers: int | None,
    gate: bool,
    everything: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Run each SUITE through to its report. Finished cases are never called again.

    Several --variant or --model flags make a sweep: every combination is a run, and they share one cap.
    """
    variants, models = tuple(dict.fromkeys(variants)), tuple(dict.fromkeys(models))
    options = RunOptions(**flags)
    if probe and not dry_run:
        raise BadInput("--probe is part of a dry run. Add --dry-run.")
    loaded = load_suites(suites)
    start = partial(_start, workers=workers)
    if len(variants) > 1 or len(models) > 1:
        sweep = Sweep(loaded, variants, models, options)
        for one in sweep.combinations:
            _refuse_bad_start(one.suite, one.variant, one.options, gate)
        if dry_run:
            forecast_sweep(sweep, probe, as_json)
            return
        _refuse_bad_names(loaded)
        outcome = run_sweep(sweep, start)
        for suite in loaded:
            _say_notes(suite, everything)
        if as_json:
            print_json(outcome.to_json())
        else:
            given = {path.resolve(): path for path in suites}
            show_sweep(outcome, {s.name: given.get(s.folder, s.folder) for s in loaded}, everything)
        raise SystemExit(outcome.exit_code(gate))

    variant, options = next(iter(variants), None), replace(options, model=next(iter(models), None))
    for suite in loaded:
        _refuse_bad_start(suite, variant, options, gate)
    if dry_run:
        days = [day for suite in loaded for day in suites_to_grade(suite, options)]
        _show_forecasts([forecast(day, variant, options, probe) for day in days], as_json)
        return
    group = RunGroup([Combination(one, one.variant(variant)[0], options) for one in loaded], options.max_cost)
    if options.max_cost is not None and len(loaded) > 1:
        say(cap_sentence(options.max_cost))
    reports, not_run = [], []
    for one in group.combinations:
        if isinstance(report := group.start(one, start), NotRun):
            not_run.append(report)
            say(f"{report.suite} was not run. {report.why} Raise --max-cost, and run again to go on.")
            continue
        reports.append(report)
        _say_notes(one.suite, everything)
        if not as_json:
            _print_report(report, everything)
    _conclude(reports, not_run, options.max_cost, as_json)
    codes = [report.exit_code(gate) for report in reports]
    raise SystemExit(worst_exit_code([*codes, 3 if not_run else 0]))


def _refuse_bad_start(suite: Suite, variant: str | None, options: RunOptions, gate: bool) -> None:
    options.select(suite)
    if options.variant(suite, variant)[1].type == "stub" and gate:
        raise BadInput("A stub's run enters no gate. Leave out --gate, or run a real variant.")


def _refuse_bad_names(suites: list[Suite]) -> None:
    from eval_pipeline.defs.names import naming_problems

    if problems := naming_problems(suites):
        raise BadInput(*problems.values())


def _start(suite: Suite, variant: str | None, options: RunOptions, workers: int | None) -> Report:
    from eval_pipeline.defs.launch import launch

    with closing(TerminalListener()) as listener, stopping_at_a_full_disk():
        if workers:
            from eval_pipeline.defs.cluster.spread import spread

            return spread(suite, variant, options, listener, workers)
        return launch(suite, variant, options, listener)


def _say_notes(suite: Suite, everything: bool) -> None:
    from eval_pipeline.defs.launch import bucket_notice

    if everything and (notice := bucket_notice(suite)):
        say(notice)
    say_notes(suite.notes)


def _print_report(report: Report, everything: bool) -> None:
    if everything:
        print_document(report_document(report), console())
    else:
        print_short_document(short_report_document(report), console())
    show("")


def _show_forecasts(forecasts: list[Forecast], as_json: bool) -> None:
    total = joint_bound(forecasts)
    if as_json and len(forecasts) == 1:
        print_json(forecasts[0].to_json())
    elif as_json:
        together = {"to_run": sum(one.to_run for one in forecasts), "max_usd": total}
        print_json(
            {"format": FORMAT, "dry_run": True, **together, "suites": [f.to_json() for f in forecasts]}
        )
    else:
        lines = (first_lines(one.lines(), 9_000, "lines, which --json has") for one in forecasts)
        show("\n\n".join(map("\n".join, lines)))
        if len(forecasts) > 1:
            show(f"\nAll {len(forecasts)} suites: {at_most(total)}", "bold")


def _conclude(reports: list[Report], not_run: list[NotRun], cap: float | None, as_json: bool) -> None:
    total = Cost.together([report.cost for report in reports])
    is_alone = len(reports) == 1 and not not_run
    if as_json and is_alone:
        print_json(reports[0].to_json())
    elif as_json:
        outcomes = {"reports": [r.to_json() for r in reports], "not_run": [asdict(one) for one in not_run]}
        cost = total if cap is None else replace(total, cap=cap)
        print_json({"format": FORMAT, **outcomes, "cost": cost.to_json()})
    elif not is_alone:
        show(f"All {len(reports) + len(not_run)} suites: {cost_line(total)}", "bold")


def forecast_sweep(sweep: Sweep, probe: bool, as_json: bool) -> None:
    found = sweep.forecast(probe)
    if as_json:
        print_json(found.to_json())
    else:
        print_sweep_forecast(found, console())


def run_sweep(sweep: Sweep, start: StartRun) -> SweepReport:
    """Runs the combinations one after another. An interrupt ends them all."""
    combinations = sweep.combinations
    outcomes: list[SweptRun | NotRun] = []
    say(f"A sweep of {len(combinations)} runs. {cap_sentence(sweep.cap)}")
    for number, one in enumerate(combinations, 1):
        say(f"{number} of {len(combinations)}: {one}", "bold")
        try:
            outcomes.append(sweep.run(one, start))
        except KeyboardInterrupt:
            say(f"The sweep stops in run {number} of {len(combinations)}, and starts no other.")
            raise
    return sweep.report(outcomes)


def show_sweep(outcome: SweepReport, folders: dict[str, Path], everything: bool) -> None:
    """`folders` has each suite's folder as the user gave it, by the suite's name."""
    for one in outcome.runs if everything else ():
        _print_report(one.report, everything)
    print_sweep(outcome, console())
    show("")
    for suite, folder in folders.items():
        runs = [one.report.run for one in outcome.runs if one.report.run.suite == suite]
        if len(names := [run.name for run in runs if not run.stub]) > 1:
            show(f"Next: eval-pipeline compare {shlex.join([str(folder), *names])}")
    if not everything:
        show("--all prints each run's whole report.", "dim")
