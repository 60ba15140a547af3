"""The Dagster instance of `ui`, or of a cluster."""

import os
from pathlib import Path

import dagster as dg
from filelock import FileLock

from eval_pipeline.store.home import home

_SETTINGS = """\
telemetry: {enabled: false}
nux: {enabled: false}
python_logs: {python_log_level: INFO}
run_queue: {dequeue_interval_seconds: 2}
run_monitoring: {enabled: true, start_timeout_seconds: 600, poll_interval_seconds: 60}
"""


def dagster_home() -> Path:
    """`DAGSTER_HOME`, or else a folder of ours, set up on first use."""
    if own := os.environ.get("DAGSTER_HOME"):
        return Path(own).expanduser().resolve()
    folder = home() / "dagster"
    if not (folder / "dagster.yaml").exists():
        folder.mkdir(exist_ok=True)
        (folder / "dagster.yaml").write_text(_SETTINGS, encoding="utf-8")
    return folder


def open_instance() -> dg.DagsterInstance:
    # Two processes that create one instance's tables at once both fail.
    with FileLock(home() / "locks" / "dagster"):
        folder = dagster_home()
        folder.mkdir(parents=True, exist_ok=True)
        return dg.DagsterInstance.local_temp(str(folder))
