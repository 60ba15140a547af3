"""Frees what pruned runs took in the home folder's Dagster instance. A user's own instance is left alone."""

import shutil
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import dagster as dg

from eval_pipeline.defs.names import RUN_TAG, variant_of
from eval_pipeline.defs.unmarked import planned_assets
from eval_pipeline.records.run import Run
from eval_pipeline.store.home import home
from eval_pipeline.suite.suite_file import slug


def remove_dagster_runs(removed: Sequence[Run], kept: Sequence[Run]) -> None:
    """Deletes the Dagster runs that served only the `removed` runs, with their events, logs and tables."""
    folder = home() / "dagster"
    with dg.DagsterInstance.local_temp(str(folder)) as instance:
        doomed = {run_id for run in removed for run_id in _serving_only(instance, run)}
        doomed -= {run_id for run in kept for run_id in run.dagster_runs}
        for run_id in doomed:
            instance.delete_run(run_id)
    # Dagster empties a deleted run's own database, and leaves that file and the run's logs.
    for path in [
        path for root in (folder, home() / "assets", home() / "processes") for path in root.rglob("*")
    ]:
        if path.name.split(".")[0] in doomed:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    for database in ("runs.db", "runs/index.db") if doomed else ():
        _shrink(folder / "history" / database)


def _serving_only(instance: dg.DagsterInstance, run: Run) -> list[str]:
    """Returns the ids of the run's finished Dagster runs, but for those that cover another variant too."""
    own = slug(run.suite), slug(run.variant)
    tagged = (
        record.dagster_run for record in instance.get_run_records(dg.RunsFilter(tags={RUN_TAG: run.name}))
    )
    return [
        found.run_id
        for found in (*filter(None, map(instance.get_run_by_id, run.dagster_runs)), *tagged)
        if found.is_finished
        and (variants := {variant_of(key) for key in planned_assets(instance, found)} - {None}) <= {own}
        # Another suite may have a run of the same name, whose retry job plans no asset.
        and (variants or found.run_id in run.dagster_runs)
    ]


def _shrink(database: Path) -> None:
    """Does nothing to a database that is busy, which uses the free space again."""
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(database)) as connection:
        connection.execute("VACUUM")
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
