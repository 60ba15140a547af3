"""Dagster's runs of a variant: which are under way, and which only seem so after a kill."""

from pathlib import Path

import dagster as dg

from eval_pipeline.defs.names import ALL_CASES_TAG, VariantNames
from eval_pipeline.defs.unmarked import fail_run
from eval_pipeline.records.files import replacing
from eval_pipeline.records.run import Purpose
from eval_pipeline.store.home import home
from eval_pipeline.store.leases import Lease, this_process

_STATUS = dg.DagsterRunStatus
_UNFINISHED = [_STATUS.QUEUED, _STATUS.NOT_STARTED, _STATUS.STARTING, _STATUS.STARTED, _STATUS.CANCELING]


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
    """Notes that the Dagster run lives and dies with this process."""
    with replacing(_processes() / f"{run_id}.json") as scratch:
        scratch.write_text(this_process(), encoding="utf-8")


def fail_dead_runs(instance: dg.DagsterInstance) -> None:
    """Dagster leaves a killed run as started for good, and its partitions as in progress."""
    for path in _processes().glob("*.json"):
        try:
            process = path.read_text(encoding="utf-8")
        except FileNotFoundError:
            continue
        alive = Lease("", "", Purpose.VARIANT, process=process).alive
        run = instance.get_run_by_id(path.stem)
        if run and not run.is_finished and not alive:
            fail_run(instance, run, "Its process was killed.")
        if not alive or (run and run.is_finished):
            path.unlink(missing_ok=True)


def _processes() -> Path:
    return home() / "processes"
