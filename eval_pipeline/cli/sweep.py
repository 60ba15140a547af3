"""`eval-pipeline run` with several variants or models."""

import shlex
from pathlib import Path

from eval_pipeline.cli.output import console, print_json, say, show
from eval_pipeline.pipeline.sweep import StartRun, Sweep
from eval_pipeline.report.sweep import NotRun, SweepReport, SweptRun
from eval_pipeline.report.sweep_terminal import print_sweep, print_sweep_forecast
from eval_pipeline.report.terminal import print_report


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
    say(f"A sweep of {len(combinations)} runs. {sweep.caps}")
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
        print_report(one.report, console())
        show("")
    print_sweep(outcome, console())
    show("")
    for suite, folder in folders.items():
        runs = [one.report.run for one in outcome.runs if one.report.run.suite == suite]
        if len(names := [run.name for run in runs if not run.stub]) > 1:
            show(f"Next: eval-pipeline compare {shlex.join([str(folder), *names])}")
    if not everything:
        show("--all prints each run's whole report.", "dim")
