"""Removes old runs, but never one that a baseline, an annotation or a process needs."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from eval_pipeline.history.summaries import history_of, newest_first
from eval_pipeline.labels.source import source_of
from eval_pipeline.pipeline.ownership import refuse_if_taken
from eval_pipeline.records.annotation import Annotation
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.recording import REPLAYED_FOR_SECONDS
from eval_pipeline.records.run import Run
from eval_pipeline.report.history import line_of
from eval_pipeline.store.annotations import read_annotations
from eval_pipeline.store.batches import load_batches
from eval_pipeline.store.database import Store
from eval_pipeline.store.leases import leases_of
from eval_pipeline.store.removal import count_results, give_back_space, remove_runs
from eval_pipeline.store.results import last_result_id, load_results
from eval_pipeline.store.runs import list_runs, runs_of
from eval_pipeline.store.summaries import forget_summary
from eval_pipeline.suite.suite_file import SuiteFile
from eval_pipeline.triage.decisions import Decisions

DEFAULT_KEEP = 5
_STARTING_SECONDS = 60
_BETWEEN_STEPS_SECONDS = 600


@dataclass(frozen=True)
class Fate:
    run: Run
    results: int
    kept_because: list[str]
    """Why the run is kept. Empty for a run that is removed."""


def prune(
    store: Store,
    suite: SuiteFile,
    *,
    keep: int = DEFAULT_KEEP,
    older_than_days: float = 0,
    variant: str | None = None,
    dry_run: bool = False,
) -> list[Fate]:
    """What became of each run of the suite, or of `variant`; newest first."""
    annotations, unreadable = read_annotations(suite.folder)
    if unreadable:
        raise BadInput(*unreadable, "Nothing was pruned, since such a line may need a run.")
    baselines = list(_baselines(store, suite)) if source_of(suite).labelled else []
    with store.writing(suite.name) as connection:
        runs = newest_first(suite, list_runs(connection, suite.name))
        refuse_if_taken(suite, runs)
        waiting = {batch.run for batch in load_batches(connection, suite.name) if batch.slots}
        reasons: dict[str, list[str]] = {run.id: [] for run in runs}
        for run_id, why in (*_recent(runs, keep, older_than_days), *baselines):
            reasons.get(run_id, []).append(why)
        for run in runs:
            reasons[run.id] += ["in progress"] * _in_progress(connection, run)
            reasons[run.id] += ["in progress: a batch is not collected yet"] * (run.id in waiting)
            reasons[run.id] += ["of another variant"] * (variant not in (None, run.variant))
        _keep_annotated(connection, runs, Decisions(annotations).standing, reasons)
        fates = [Fate(run, count_results(connection, run.id), reasons[run.id]) for run in runs]
        doomed = [] if dry_run else [run for run in runs if not reasons[run.id]]
        trials = list_runs(connection, suite.name, trials=True)
        since = time.time() - max(older_than_days * 86_400, REPLAYED_FOR_SECONDS)
        old = [run for run in trials if run.used < since and variant in (None, run.variant) and not dry_run]
        kept = [*(run for run in runs if reasons[run.id]), *(run for run in trials if run not in old)]
        remove_runs(connection, [*doomed, *old], kept)
    for run in doomed:
        forget_summary(run.id)
    source_of(suite).forget(suite, [run.name for run in doomed])
    if doomed:
        give_back_space(store)
    return [fate for fate in fates if variant in (None, fate.run.variant)]


def _recent(runs: Sequence[Run], keep: int, days: float) -> Iterator[tuple[str, str]]:
    lines = defaultdict(list)
    for run in runs:
        lines[line_of(run)].append(run)
        if days and time.time() - run.used < days * 86400:
            yield run.id, f"used in the last {days:g} days"
    for name, line in lines.items():
        newest, last_used = line[:keep], max(line, key=lambda run: run.used)
        for run in newest:
            yield run.id, f"the latest of {name}" if keep == 1 else f"among the {keep} latest of {name}"
        if last_used not in newest:
            yield last_used.id, f"the run of {name} that was continued last"


def _baselines(store: Store, suite: SuiteFile) -> Iterator[tuple[str, str]]:
    """A few trial runs on a handful of cases must not push out the run that others are compared with."""
    runs = [run for run in runs_of(store, suite.name) if not run.stub]
    first = next(iter(suite.settings.variants), None)
    runs = [run for run in runs if line_of(run) == first]
    if full := next(
        (run for run in runs if not history_of(store, suite, [run], with_modes=0).points[0].cases.missing),
        None,
    ):
        yield full.id, f"the baseline: the latest full run of {first}"


def _in_progress(connection: sa.Connection, run: Run) -> bool:
    """Grading holds no lease, so a living process that has just made calls for the run is still on it."""
    leases, now = leases_of(connection, run.id), time.time()
    if not leases:
        return now - run.used < _STARTING_SECONDS
    return any(
        lease.alive
        or (
            now - lease.beat < _BETWEEN_STEPS_SECONDS
            and json.loads(lease.process)[1] != os.getpid()
            and replace(lease, open=True).alive
        )
        for lease in leases
    )


def _keep_annotated(
    connection: sa.Connection,
    runs: Sequence[Run],
    annotations: Sequence[Annotation],
    reasons: dict[str, list[str]],
) -> None:
    """Keeps the runs that annotations name and, as a colleague's names differ, one with each output."""
    outputs = [output for annotation in annotations for output in annotation.outputs]
    named = {name for name, _ in outputs}
    for run in runs:
        reasons[run.id] += ["an annotation was made on it"] * (run.name in named)
    unseen = {key for _, key in outputs if key[2]}
    cases = {annotation.case_id for annotation in annotations}
    for run in sorted(runs, key=lambda run: not reasons[run.id]):
        if not unseen:
            return
        results = load_results(connection, run.id, last_result_id(connection, run.id)).latest.values()
        annotated = (r for r in results if r.case_id in cases)
        held = unseen & {
            (r.case_id, r.input_hash, r.output_hash, t) for r in annotated for t in (r.trace_hash, None)
        }
        if held and not reasons[run.id]:
            reasons[run.id].append("an annotation is about one of its outputs")
        unseen -= held
