"""Passes each asset's table to the next as Parquet, with the scope that it was computed for."""

import dataclasses
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import dagster as dg
from pydantic import TypeAdapter
from pydantic_core import to_json

from eval_pipeline.store.home import home
from eval_pipeline.workflow.view import Scope

T = TypeVar("T")

_KEPT_FILES = 20
_SCALARS = (str, int, float, bool)


@dataclass(frozen=True)
class Stage:
    """An asset's value."""

    scope: Scope
    records: Callable[[], Sequence[Any]] = tuple
    """Dataclass instances going out, and dicts coming in. Read only when needed."""

    def read(self, kind: type[T]) -> list[T]:
        return TypeAdapter(list[kind]).validate_python(self.records())  # type: ignore[valid-type]


class StageFiles(dg.IOManager):
    """A file for each Dagster run, so that two runs at once never read each other's."""

    def handle_output(self, context: dg.OutputContext, obj: Stage | None) -> None:
        if obj is None:
            return
        import pyarrow as pa
        import pyarrow.parquet as pq

        records = obj.records()
        fields = dataclasses.fields(records[0]) if records else ()
        columns = {field.name: [getattr(record, field.name) for record in records] for field in fields}
        nested = [f.name for f in fields if not (isinstance(f.type, type) and issubclass(f.type, _SCALARS))]
        columns |= {name: [_json(value) for value in columns[name]] for name in nested}
        about = {
            "format": "1",
            "scope": json.dumps(dataclasses.asdict(obj.scope)),
            "json_columns": json.dumps(nested),
        }
        folder = _folder(context.asset_key)
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{context.run_id}.parquet"
        pq.write_table(pa.table(columns, metadata=about), path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)
        for old in _oldest_first(folder)[:-_KEPT_FILES]:
            old.unlink(missing_ok=True)
        context.add_output_metadata({"path": dg.MetadataValue.path(path)})

    def load_input(self, context: dg.InputContext) -> Stage:
        import pyarrow.parquet as pq

        folder = _folder(context.asset_key)
        path = folder / f"{context.step_context.run_id}.parquet"
        if not path.exists():
            if not (earlier := _oldest_first(folder)):
                raise dg.Failure(
                    f"{context.asset_key.to_user_string()} has no value yet. Materialize it first."
                )
            path = earlier[-1]
        about = pq.read_schema(path).metadata
        scope = TypeAdapter(Scope).validate_json(about[b"scope"])
        nested = json.loads(about[b"json_columns"])

        def records() -> list[dict[str, Any]]:
            return [
                row | {name: json.loads(row[name]) for name in nested}
                for row in pq.read_table(path).to_pylist()
            ]

        return Stage(scope, records)


def _json(value: Any) -> str:
    try:
        return to_json(value).decode()
    except ValueError:
        # Half of a surrogate pair, which only escaped JSON can hold.
        return json.dumps(value, default=dataclasses.asdict)


def _folder(key: dg.AssetKey) -> Path:
    return home().joinpath("assets", *key.path)


def _oldest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.parquet"), key=os.path.getmtime)
