"""Dagster's runs of a variant: which are under way, and which only seem so after a kill."""

from contextlib import suppress
from pathlib import Path

import dagster as dg
from filelock import BaseFileLock, FileLock, Timeout

from eval_pipeline.defs.names import ALL_CASES_TAG, VariantNames
from eval_pipeline.defs.unmarked import fail_run
from eval_pipeline.store.home import home

_STATUS = dg.DagsterRunStatus
_UNFINISHED = [_STATUS.QUEUED, _STATUS.NOT_STARTED, _STATUS.STARTING, _STATUS.STARTED, _STATUS.CANCELING]
_held: dict[str, BaseFileLock] = {}


def unfinished_runs(instance: dg.DagsterInstance, names: VariantNames) -> list[dg.DagsterRun]:
    keys, jobs = set(names.from_on("results")), (names.group, names.retry_job)
    runs = (record.dagster_run for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED)))
    return [
        run
        for run in runs
        if run.job_name in jobs
        or run.tags.get(ALL_CASES_TAG) == names.prefix
        or keys.intersection(run.asset_selection or ())
        or names.op("results") in (run.step_keys_to_execute or ())
    ]


def record_process(run_id: str) -> None:
    """Notes that the Dagster run lives and dies with this process.

    It takes a lock that the system frees when the process ends, whatever the machine is called by then.
    """
    _processes().mkdir(exist_ok=True)
    _held.setdefault(run_id, _lock(run_id)).acquire()
    (_processes() / f"{run_id}.json").touch()


def fail_dead_runs(instance: dg.DagsterInstance) -> None:
    """Dagster leaves a killed run as started for good, and its partitions as in progress."""
    for path in _processes().glob("*.json"):
        with suppress(Timeout), _lock(path.stem).acquire(blocking=False):
            if (run := instance.get_run_by_id(path.stem)) and not run.is_finished:
                fail_run(instance, run, "Its process was killed.")
            path.unlink(missing_ok=True)
        if not path.exists():
            path.with_suffix(".lock").unlink(missing_ok=True)


def _lock(run_id: str) -> BaseFileLock:
    return FileLock(_processes() / f"{run_id}.lock", thread_local=False)


def _processes() -> Path:
    return home() / "processes"
