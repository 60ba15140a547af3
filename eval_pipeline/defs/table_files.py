"""The IO manager of our assets, which keeps each table as a Parquet file."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

import dagster as dg
import pandas as pd

from eval_pipeline.defs.materializations import TableSource, computed_from, data_version, scope_in
from eval_pipeline.defs.resources import without_traceback
from eval_pipeline.export import frames
from eval_pipeline.labels.load import load_suite
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.tables import GRADES, TABLES, labels_table, records_of, table_of
from eval_pipeline.pipeline.view import CasePart, RunView, Scope
from eval_pipeline.records.files import replacing
from eval_pipeline.records.record_table import TEXT, cells_of
from eval_pipeline.store.database import open_store
from eval_pipeline.store.home import home
from eval_pipeline.suite.suite_file import read_suite_file

OWN_STEP = {"eval_pipeline/step": "true"}
"""The tags of our own steps, which get each table whole, with the rows of the holdout."""
_KEPT_FILES = 5


class AssetTable(pd.DataFrame):
    """What one of the user's assets gets for an input with no annotation."""

    def records(self) -> list[dict[Any, Any]]:
        """Returns a dict for each row, in which an empty cell is None."""
        return self.astype(object).where(self.notna(), None).to_dict("records")


def table_files(folder: Path) -> dg.IOManagerDefinition:
    @dg.io_manager(description="Keeps each asset's table as Parquet.")
    def manager(context: dg.InitResourceContext) -> TableFiles:
        assert context.instance
        return TableFiles(folder, context.instance, context.run.run_id if context.run else "")

    return manager


class TableFiles(dg.IOManager):
    """Writes a file for each Dagster run, so that two runs at once never read each other's.

    A table whose file is gone, or is on another machine, is computed again from the store.
    """

    def __init__(self, folder: Path, instance: dg.DagsterInstance, run_id: str) -> None:
        self._folder, self._instance, self._run_id = folder, instance, run_id
        self._written: dict[dg.AssetKey, pd.DataFrame] = {}
        self._analyses: dict[Scope, Analysis] = {}

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        if isinstance(obj, pd.DataFrame):
            self._written[context.asset_key] = obj
            write_table(path := table_path(context.asset_key, self._run_id), obj)
            _drop_old_files(path.parent)
            context.add_output_metadata({"path": dg.MetadataValue.path(path)})

    def load_input(self, context: dg.InputContext) -> pd.DataFrame | None:
        """Our steps get None for labels that their Dagster run has not read, and then read today's."""
        key, asset = context.asset_key, context.asset_key.path[-1]
        if asset not in TABLES:
            raise dg.Failure(f"{key.to_user_string()} is no table. Take one of: {', '.join(TABLES)}.")
        with without_traceback():
            if self._run_id and OWN_STEP.keys() <= context.op_def.tags.keys():
                return self._of_this_run(key) if asset == "labels" else self._table(key)
            if asset == "labels":
                suite = load_suite(self._folder)
                labels = labels_table(suite)
                return AssetTable(labels[~labels["id"].isin(suite.holdout)].reset_index(drop=True))
            kind = context.dagster_type.typing_type
            return self._for_user(asset, self._table(key), pd.DataFrame in (kind, *get_args(kind)))

    def _of_this_run(self, key: dg.AssetKey) -> pd.DataFrame | None:
        return self._written[key] if key in self._written else read_table_file(table_path(key, self._run_id))

    def _table(self, key: dg.AssetKey) -> pd.DataFrame:
        """Returns the table that this Dagster run wrote, or else the latest."""
        if (table := self._of_this_run(key)) is not None:
            return table
        recent = self._instance.fetch_materializations(key, limit=20).records
        if not (ours := [record for record in recent if computed_from(record.asset_materialization)]):
            raise dg.Failure(f"{key.to_user_string()} has no value yet. Materialize it first.")
        record = next((record for record in ours if record.run_id == self._run_id), ours[0])
        if (table := read_table_file(table_path(key, record.run_id))) is not None:
            return table

        asset, analysis = key.path[-1], self._analysis(scope_in(computed_from(record.asset_materialization)))
        if asset == "comparison":
            raise dg.Failure(
                f"The table of {key.to_user_string()} is not on this machine. Materialize it again."
            )
        version, holdout = data_version(asset, analysis, {}), sorted(analysis.suite.holdout)
        return TableSource(analysis.view.scope, version, "", holdout).attached_to(table_of(analysis, asset))

    def _for_user(self, asset: str, table: pd.DataFrame, annotated: bool) -> pd.DataFrame:
        """Leaves out the holdout. An input that is annotated gets the table as `to_pandas` gives it."""
        stored = self._analysis(TableSource.of(table).scope)
        if "case_id" in table:
            table = table[~table["case_id"].isin(stored.suite.holdout)]
        if "part" in table:
            table = table[table["part"] == CasePart.SHOWN]
        if annotated and asset == "grades":
            return frames.results_frame([(one.joined, one.graded) for one in GRADES.records(table)])
        if annotated and asset == "failures":
            return frames.failures_frame(records_of(asset, table), stored.ranking)
        if annotated and asset == "ranking":
            return frames.ranking_frame(records_of(asset, table))
        if annotated and asset == "metrics":
            return frames.metrics_frame(records_of(asset, table)[CasePart.SHOWN])
        shown = AssetTable(table.reset_index(drop=True))
        shown.attrs = {}
        return shown

    def _analysis(self, scope: Scope) -> Analysis:
        if scope not in self._analyses:
            self._analyses[scope] = Analysis(
                RunView.stored(open_store(), read_suite_file(self._folder), scope)
            )
        return self._analyses[scope]


def table_path(key: dg.AssetKey, run_id: str) -> Path:
    return home().joinpath("assets", *key.path, f"{run_id}.parquet")


def write_table(path: Path, table: pd.DataFrame) -> None:
    """A column of lists or dicts is written as JSON, and so is text that UTF-8 cannot hold."""
    as_json = [name for name, column in table.items() if not _fits_parquet(column)]
    encoded = table.assign(**{str(name): _json_cells(table[name]) for name in as_json})
    encoded.attrs = {**table.attrs, "json columns": {name: str(table[name].dtype) for name in as_json}}
    with replacing(path) as scratch, scratch.open("wb") as file:
        encoded.to_parquet(file, index=False)


def read_table_file(path: Path) -> pd.DataFrame | None:
    """Returns the table, or None if the file is absent or from a release that wrote another kind."""
    try:
        with path.open("rb") as file:
            table = pd.read_parquet(file)
    except FileNotFoundError:
        return None
    if (as_json := table.attrs.pop("json columns", None)) is None:
        return None
    for name, column in table.items():
        if name in as_json:
            cells = [json.loads(cell) for cell in column]
            table[name] = pd.Series(cells, dtype=object if as_json[name] == "object" else TEXT)
        elif pd.api.types.is_string_dtype(column.dtype):
            table[name] = column.astype(TEXT)
    return table


def _fits_parquet(column: "pd.Series[Any]") -> bool:
    if not isinstance(column.dtype, pd.StringDtype):
        return column.dtype != object
    try:
        "".join(column.dropna()).encode()
    except UnicodeError:
        return False
    return True


def _json_cells(column: "pd.Series[Any]") -> list[str]:
    return [json.dumps(cell) for cell in cells_of(column)]


def _drop_old_files(folder: Path) -> None:
    # Another run may be clearing the same folder.
    with suppress(FileNotFoundError):
        for old in sorted(folder.glob("*.parquet"), key=os.path.getmtime)[:-_KEPT_FILES]:
            old.unlink()
