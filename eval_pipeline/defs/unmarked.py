"""What we need of Dagster that has no `@public` mark and no public equal. `pyproject.toml` caps Dagster's
version for the sake of this file."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import dagster as dg

NO_COMPUTE_LOGS = {
    "module": "dagster._core.storage.noop_compute_log_manager",
    "class": "NoOpComputeLogManager",
}
"""The setting of dagster.yaml under which a step's standard streams are left alone."""
DAEMON_MODULE = "dagster._daemon"
"""What the `dagster-daemon` command runs, whose script need not be on the PATH."""


def fail_run(instance: dg.DagsterInstance, run: dg.DagsterRun, why: str) -> None:
    instance.report_run_failed(run, f"{why} The results that had arrived are kept.")


def cancel_run(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    instance.report_run_canceled(run)


def tag_run(instance: dg.DagsterInstance, run_id: str, tag: str, value: str) -> None:
    instance.add_run_tags(run_id, {tag: value})


def tag_step(context: dg.AssetExecutionContext, tags: Mapping[str, str]) -> None:
    """Changes the step's own copy of its run, from which Dagster reads the partitions that it covers."""
    cast(dict[str, str], context.run.tags).update(tags)


def run_events(
    instance: dg.DagsterInstance, run_id: str, *kinds: dg.DagsterEventType
) -> list[dg.DagsterEvent]:
    return [entry.get_dagster_event() for entry in instance.all_logs(run_id, of_type=set(kinds))]


def step_errors(events: Sequence[dg.DagsterEvent]) -> list[tuple[str, str, dict[str, Any]]]:
    """Of each step that failed: the kind of error, its message, and the metadata of a `dg.Failure`.

    The kind is `interrupt`, `failure` or `crash`, whose metadata has the traceback.
    """
    found = []
    for data in (event.step_failure_data for event in events if event.is_step_failure):
        if failure := data.user_failure_data:
            found.append(
                ("failure", failure.description or "", {k: v.value for k, v in failure.metadata.items()})
            )
        elif data.error is None or "Interrupt" in (data.error.cls_name or ""):
            found.append(("interrupt", "It was stopped.", {}))
        else:
            found.append(
                (
                    "crash",
                    (data.error.cause or data.error).message.strip(),
                    {"traceback": data.error.to_string()},
                )
            )
    return found


def celery_of(instance: dg.DagsterInstance) -> Any:
    """The Celery app that launches the instance's runs, or None."""
    try:
        return getattr(instance.run_launcher, "celery", None)
    except Exception:
        # The launcher is loaded on first use, and user code, as on Dagster+, may have no way to load it.
        return None


def job_has_op(context: dg.AssetExecutionContext, op: str) -> bool:
    return context.job_def.has_node(op)


def job_assets(context: dg.AssetExecutionContext) -> set[dg.AssetKey]:
    return set(context.job_def.asset_layer.executable_asset_keys)


def backfill_assets(instance: dg.DagsterInstance, backfill_id: str) -> list[dg.AssetKey]:
    """Empty for a backfill of a whole job."""
    backfill = instance.get_backfill(backfill_id)
    return list(backfill.asset_selection or ()) if backfill else []


def loading_run(context: dg.InputContext) -> tuple[dg.DagsterInstance, str]:
    """The instance and the id of the Dagster run that loads an input, which is empty outside any run."""
    try:
        return context.instance, context.step_context.run_id
    except dg.DagsterInvariantViolationError:
        return context.instance, ""
