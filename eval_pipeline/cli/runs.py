"""`eval-pipeline runs`."""

from pathlib import Path

import click

from eval_pipeline.cli.output import console, json_option, print_json, show, suite_argument
from eval_pipeline.cli.repeated_flags import warn_of_repeat
from eval_pipeline.history.pruning import DEFAULT_KEEP, prune
from eval_pipeline.history.summaries import history_of
from eval_pipeline.pipeline.ownership import own_runs
from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.records.values import counted
from eval_pipeline.report.history_terminal import RUNS_WITH_MODES, print_history
from eval_pipeline.report.holdout import HOLDOUT_RATE
from eval_pipeline.report.terminal import table
from eval_pipeline.store.database import open_store
from eval_pipeline.store.home import home
from eval_pipeline.suite.suite_file import SuiteFile, read_suite_file


@click.command()
@suite_argument
@click.option("--metric", "metrics", multiple=True, help="Show this, not pass_rate. May be repeated.")
@click.option("--variant", "only", multiple=True, help="Only this variant's runs. May be repeated.")
@click.option("--prune", "pruning", is_flag=True, help="Remove old runs that nothing needs.")
@click.option(
    "--keep",
    type=click.IntRange(1),
    metavar="N",
    help=f"With --prune: keep each variant's N latest runs. By default {DEFAULT_KEEP}.",
)
@click.option(
    "--older-than", type=click.FloatRange(0), metavar="DAYS", help="With --prune: keep younger runs."
)
@click.option("--dry-run", is_flag=True, help="With --prune: only say what would be removed.")
@json_option
def command(
    suite: Path,
    metrics: tuple[str, ...],
    only: tuple[str, ...],
    pruning: bool,
    keep: int | None,
    older_than: float | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """List SUITE's runs, newest first, with their model, prompt, metrics, modes, cost and what changed."""
    file, store = read_suite_file(suite), open_store()
    runs = own_runs(store, file)
    variants = dict.fromkeys([*file.settings.variants, *(run.variant for run in runs)])
    if wrong := [name for name in only if name not in variants]:
        raise BadInput(*(f'{file.name} has no variant "{name}". {suggest(name, variants)}' for name in wrong))
    if pruning:
        # A script that repeats the flag must not come to remove more than it always has.
        if len(only) > 1:
            warn_of_repeat("with --prune, --variant", len(only))
        _prune(file, only[-1] if only else None, keep or DEFAULT_KEEP, older_than or 0, dry_run, as_json)
        return
    if keep or dry_run or older_than is not None:
        raise BadInput("--keep, --older-than and --dry-run say how to prune. Add --prune.")
    runs = [run for run in runs if not only or run.variant in only]
    history = history_of(store, file, runs, with_modes=None if as_json else RUNS_WITH_MODES)
    known = dict.fromkeys(name for point in history.points for name in point.metrics)
    if unknown := [name for name in metrics if known and name not in known]:
        raise BadInput(*(f'No run has a metric "{name}". {suggest(name, known)}' for name in unknown))
    if as_json:
        print_json([point.to_json() for point in reversed(history.points)])
    elif history.points:
        print_history(history, metrics or ["pass_rate", *known.keys() & {HOLDOUT_RATE}], console())
    else:
        show(f"{' or '.join(only) or file.name} has no runs yet. Make one with `eval-pipeline run`.")


def _prune(
    file: SuiteFile, variant: str | None, keep: int, days: float, dry_run: bool, as_json: bool
) -> None:
    fates = prune(open_store(), file, keep=keep, older_than_days=days, variant=variant, dry_run=dry_run)
    removed = [fate for fate in fates if not fate.kept_because]
    if removed and not dry_run and (home() / "dagster").is_dir():
        from eval_pipeline.defs.pruning import remove_dagster_runs

        remove_dagster_runs([fate.run for fate in removed], [fate.run for fate in fates if fate.kept_because])
    if as_json:
        print_json(
            {
                "dry_run": dry_run,
                "removed": [{"run": fate.run.name, "results": fate.results} for fate in removed],
                "kept": [{"run": f.run.name, "because": f.kept_because} for f in fates if f.kept_because],
            }
        )
        return
    verb = "would remove" if dry_run else "removed"
    rows = [
        [fate.run.name, "kept" if fate.kept_because else verb, "; ".join(fate.kept_because)] for fate in fates
    ]
    if rows:
        console().print(table(["", "", ""], rows))
    results = counted(sum(fate.results for fate in removed), "result")
    kept = len(fates) - len(removed)
    show(
        f"{verb.capitalize()} {counted(len(removed), 'run')} with {results}, and kept {kept:,}. "
        "Judges' verdicts, proposals and annotations stay."
    )
