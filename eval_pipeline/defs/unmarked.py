"""All that we need of Dagster for which it has no public form. Nothing here changes how Dagster behaves.

A later Dagster may take any of it away. That must never cost money: `selection.allowance_of` lets a launch
pay only if all that it asks here has been answered.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import dagster as dg

DAEMON_MODULE = "dagster._daemon"
"""What the `dagster-daemon` command runs, whose script need not be on the PATH."""

# Tags that Dagster's UI and daemon put on a run. We set only the first two, to launch a range as they do.
RANGE_START_TAG = "dagster/asset_partition_range_start"
RANGE_END_TAG = "dagster/asset_partition_range_end"
PARTITION_TAG = "dagster/partition"
RUN_KEY_TAG = "dagster/run_key"
AUTOMATION_TAGS = ("dagster/schedule_name", "dagster/sensor_name")
BACKFILL_TAGS = ("dagster/backfill", "dagster/root_backfill_id")
FROM_FAILURE_TAGS = ("dagster/is_resume_retry", "dagster/is_asset_resume_retry")
CELERY_TASK_TAG = "dagster-celery/task_id"
_RECENT_TICKS = 30


@dataclass(frozen=True)
class StepError:
    """Why a step failed."""

    kind: Literal["failure", "interrupt", "crash"]
    message: str
    metadata: dict[str, Any]
    """A `dg.Failure`'s metadata, or a crash's `traceback`."""


def fail_run(instance: dg.DagsterInstance, run: dg.DagsterRun, why: str) -> None:
    instance.report_run_failed(run, f"{why} The results that had arrived are kept.")


def cancel_run(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    instance.report_run_canceled(run)


def tag_run(instance: dg.DagsterInstance, run_id: str, tag: str, value: str) -> None:
    """Adds one of our own tags to a run that has begun."""
    instance.add_run_tags(run_id, {tag: value})


def run_events(
    instance: dg.DagsterInstance, run_id: str, *kinds: dg.DagsterEventType
) -> list[dg.DagsterEvent]:
    return [entry.get_dagster_event() for entry in instance.all_logs(run_id, of_type=set(kinds))]


def planned_assets(instance: dg.DagsterInstance, run: dg.DagsterRun) -> set[dg.AssetKey]:
    planned = run_events(instance, run.run_id, dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED)
    return {event.asset_key for event in planned if event.asset_key}


def step_errors(events: Sequence[dg.DagsterEvent]) -> list[StepError]:
    errors = []
    for data in (event.step_failure_data for event in events if event.is_step_failure):
        if failure := data.user_failure_data:
            metadata = {name: entry.value for name, entry in failure.metadata.items()}
            errors.append(StepError("failure", failure.description or "", metadata))
        elif data.error is None or "Interrupt" in (data.error.cls_name or ""):
            errors.append(StepError("interrupt", "It was stopped.", {}))
        else:
            message = (data.error.cause or data.error).message.strip()
            errors.append(StepError("crash", message, {"traceback": data.error.to_string()}))
    return errors


def run_errors(events: Sequence[dg.DagsterEvent]) -> list[str]:
    """Returns the messages of the errors outside any step, such as the launcher's or a resource's."""
    errors = (getattr(event.event_specific_data, "error", None) for event in events)
    return [_first_cause(error) for error in errors if error]


def schedule_state(instance: dg.DagsterInstance, name: str) -> tuple[bool, dict[float, str]]:
    """Returns whether a schedule is switched on, and the errors of its recent ticks by their time."""
    state = next((state for state in instance.all_instigator_state() if state.instigator_name == name), None)
    if state is None:
        return True, {}
    ticks = instance.get_ticks(state.instigator_origin_id, state.selector_id, limit=_RECENT_TICKS)
    return state.is_running, {tick.timestamp: _first_cause(tick.error) for tick in ticks if tick.error}


def _first_cause(error: Any) -> str:
    return _first_cause(error.cause) if error.cause else str(error.message).strip()


def celery_of(instance: dg.DagsterInstance) -> Any:
    """Returns the Celery app that launches the instance's runs, or None."""
    try:
        return getattr(instance.run_launcher, "celery", None)
    except Exception:
        # The launcher is loaded on first use, and user code, as on Dagster+, may have no way to load it.
        return None


def job_assets(context: dg.OpExecutionContext) -> set[dg.AssetKey]:
    """Returns the assets that the step's Dagster run is to materialize."""
    return set(context.job_def.asset_layer.executable_asset_keys)


def backfill_assets(instance: dg.DagsterInstance, backfill_id: str) -> list[dg.AssetKey]:
    """Returns the assets that a backfill selected, or none for a backfill of a whole job.

    Raises `LookupError` if Dagster knows no such backfill.
    """
    if (backfill := instance.get_backfill(backfill_id)) is None:
        raise LookupError(f"there is no backfill {backfill_id}")
    return list(backfill.asset_selection or ())


@cache
def graph_job_name() -> str:
    """Asks Dagster what it calls the job that runs a selection from the asset graph."""
    example = dg.asset(name="example")(lambda: None)
    return dg.Definitions([example]).resolve_implicit_global_asset_job_def().name
