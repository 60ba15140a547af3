"""A cluster's Celery workers, and the Dagster runs that died with one."""

import time
from typing import Any

import dagster as dg

from eval_pipeline.defs.unmarked import CELERY_TASK_TAG, celery_of, fail_run, tag_run
from eval_pipeline.store.leases import SILENT_SECONDS

_SILENT_TAG = "eval_pipeline/unheard_since"
_TAKEN = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
_ANSWER_SECONDS = 3


def any_worker(instance: dg.DagsterInstance) -> bool:
    return bool(celery_of(instance).control.ping(timeout=_ANSWER_SECONDS, limit=1))


def fail_lost_runs(instance: dg.DagsterInstance) -> None:
    """Celery goes on calling a task started when its whole worker is gone, and Dagster believes it."""
    if (celery := celery_of(instance)) is None:
        return
    for record in instance.get_run_records(dg.RunsFilter(statuses=_TAKEN)):
        run = record.dagster_run
        if CELERY_TASK_TAG in run.tags and _is_lost(instance, run, celery):
            now = instance.get_run_by_id(run.run_id)
            if now and not now.is_finished:
                fail_run(instance, now, "No worker has it now.")


def _is_lost(instance: dg.DagsterInstance, run: dg.DagsterRun, celery: Any) -> bool:
    task = celery.backend.get_task_meta(run.tags[CELERY_TASK_TAG], cache=False)
    if task["status"] == "REVOKED":
        # One that had started is still finishing its calls in flight, and will say when it has.
        return run.status is dg.DagsterRunStatus.STARTING
    if task["status"] != "STARTED":
        return bool(task["status"] == "FAILURE")
    worker = task["result"]["hostname"]
    answers = celery.control.inspect([worker], timeout=_ANSWER_SECONDS).query_task(run.tags[CELERY_TASK_TAG])
    answered, since = bool(answers and answers.get(worker)), run.tags.get(_SILENT_TAG)
    if answered == bool(since):
        tag_run(instance, run.run_id, _SILENT_TAG, "" if answered else str(time.time()))
    return not answered and bool(since) and time.time() - float(since or 0) > SILENT_SECONDS
