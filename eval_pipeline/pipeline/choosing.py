"""Which run a start belongs to, and which run a name means."""

import re
import time
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import sqlalchemy as sa

from eval_pipeline.labels.source import source_of
from eval_pipeline.pipeline.finishing import Start
from eval_pipeline.pipeline.ownership import git, own_runs, refuse_if_taken
from eval_pipeline.pipeline.systems import TodaysSystem
from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.records.run import Run
from eval_pipeline.report.phrases import some
from eval_pipeline.store.database import Store
from eval_pipeline.store.runs import list_runs, load_snapshot, save_run, save_snapshot
from eval_pipeline.suite.schedule import is_night
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import SuiteFile
from eval_pipeline.variants.fingerprint import Fingerprint


@dataclass(frozen=True)
class Choice:
    run: Run
    new: bool
    why: str
    fingerprint: str
    """What this start's results are stored under. It is the run's own, unless the run is mixed."""


def choose_run(
    runs: Sequence[Run], variant: str, system: TodaysSystem, start: Start, fill: Run | None = None
) -> Choice:
    """Stores nothing. `fill` is a run to continue whatever its fingerprint, as a backfill does."""
    suite, options = start.suite, start.options
    refuse_if_taken(suite, runs)
    changes = system.changes_since
    if required := source_of(suite).run_name(suite):
        options, fill = replace(options, name=required), None
    # A variant that was only renamed keeps its runs.
    own = [
        run
        for run in runs
        if run.variant == variant or (run.variant not in suite.settings.variants and not changes(run))
    ]
    parent = max(own, key=lambda run: run.used, default=None)

    if named := next((run for run in runs if run.name == options.name or (fill and run.id == fill.id)), None):
        if options.fresh and not start.continues_command(named):
            raise BadInput(
                f"A run named {named.name} exists. Leave out --fresh to continue it, or pick another --name."
            )
        if named not in own:
            raise BadInput(f"The run {named.name} is of the variant {named.variant}. Pick another --name.")
        if not (since := ", ".join(changes(named))):
            return Choice(named, False, "same fingerprint", named.fingerprint)
        if not (options.mix or fill):
            remedy = "Pick another --name, or add --mix to put both systems' results in it."
            raise BadInput(f"The run {named.name} has another fingerprint ({since}). {remedy}")
        return Choice(named, False, f"mixed: {since}", system.label([named, *own]))
    same = next((run for run in own if not changes(run)), None)
    why = "--fresh" if options.fresh else "a new name" if parent else f"the first of {variant}"
    if same and options.name is None:
        if options.fresh:
            if start.continues_command(same):
                return Choice(same, False, "the same --fresh, which was cut short", same.fingerprint)
        elif start.must_ask_again(same):
            why = f"{start.unwatched(same)} since {same.name}"
        else:
            return Choice(same, False, "same fingerprint", same.fingerprint)

    now = max([time.time(), *(run.created + 1e-3 for run in runs)])
    run = Run(
        id=uuid.uuid4().hex,
        suite=suite.name,
        name=options.name or next_name(variant, runs),
        variant=variant,
        fingerprint=system.label(own),
        snapshot="",
        repeats=suite.settings.run.repeats,
        created=now,
        used=now,
        model=options.model,
        stub=suite.settings.variants[variant].type == "stub",
        parent=parent.name if parent else None,
        changes=changes(parent) if parent else [],
        draws_anew=options.fresh or is_night(variant, options.name or ""),
    )
    if parent and run.changes:
        why = f"{some(run.changes, 8)} since {parent.name}"
    return Choice(run, True, why, run.fingerprint)


def record_start(
    connection: sa.Connection,
    suite: Suite,
    choice: Choice,
    variant: str,
    fingerprint: Fingerprint,
    repeats: int,
) -> Run:
    """Stores the run with today's labels and system."""
    run = choice.run
    system = save_snapshot(connection, suite.name, asdict(fingerprint.redacted()))
    systems = {**run.systems, choice.fingerprint: system}
    run = replace(run, variant=variant, systems=systems, repeats=repeats, used=max(time.time(), run.created))
    run = replace(run, hashes=run.hashes | {choice.fingerprint: fingerprint.hash}, folder=str(suite.folder))
    if choice.new:
        run = replace(run, git_commit=_git_commit(suite.folder))
        run = replace(run, changes=run.changes + _grading_changes(connection, suite, run.parent))
    return record_labels(connection, suite, run)


def record_labels(connection: sa.Connection, suite: Suite, run: Run) -> Run:
    """Stores the run with today's labels and checks as its latest snapshot, unless they are another run's."""
    if source_of(suite).run_name(suite) not in (None, run.name):
        return run
    snapshot = save_snapshot(connection, suite.name, suite.snapshot())
    run = replace(run, snapshot=snapshot, snapshots=list(dict.fromkeys([*run.snapshots, snapshot])))
    save_run(connection, run)
    return run


def find_run(store: Store, suite: SuiteFile, name: str | None = None) -> Run:
    """The run of that name, or that variant's latest, or with no name the suite's latest."""
    runs = own_runs(store, suite)
    found = [run for run in runs if run.name == name] or [run for run in runs if name in (None, run.variant)]
    if found:
        return latest(found)
    if name is None or name in suite.settings.variants or not runs:
        which = f" --variant {name}" if name in suite.settings.variants else ""
        remedy = f"Make one with `eval-pipeline run SUITE{which}`."
        if suite.settings.cases.asset and not source_of(suite).stamp(suite):
            remedy = (
                f"In your Dagster project, materialize {suite.settings.cases.origin}, then launch its job."
            )
        raise BadInput(f"{suite.name} has no run{f' of {name}' if name else ''} in {store.name}. {remedy}")
    raise BadInput(f'{suite.name} has no run "{name}". {suggest(name, [run.name for run in runs])}')


def latest(runs: Sequence[Run]) -> Run:
    """The one that was started or continued last."""
    return max(runs, key=lambda run: run.used)


def next_name(variant: str, runs: Sequence[Run]) -> str:
    """Counts on from the highest number in use, so that a pruned run's name is not used again."""
    numbered = (re.fullmatch(rf"{re.escape(variant)}-([0-9]+)", run.name) for run in runs)
    return f"{variant}-{max((int(match[1]) for match in numbered if match), default=0) + 1}"


def _grading_changes(connection: sa.Connection, suite: Suite, parent: str | None) -> list[str]:
    earlier = next((run for run in list_runs(connection, suite.name) if run.name == parent), None)
    if earlier is None:
        return []
    before = Suite.from_snapshot(suite.folder, load_snapshot(connection, earlier.snapshot))
    same = {
        "labels": [(c.id, c.row) for c in before.cases] == [(c.id, c.row) for c in suite.cases],
        "checks": before.settings.checks == suite.settings.checks,
    }
    return [f"{what} changed" for what, unchanged in same.items() if not unchanged]


def _git_commit(folder: Path) -> str | None:
    commit = git(folder, "rev-parse", "HEAD")
    return commit and commit + ("-dirty" if git(folder, "status", "--porcelain", "-uno") else "")
