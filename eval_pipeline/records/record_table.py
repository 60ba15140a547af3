"""A DataFrame with a row for each record, and the pandera schema that the record's fields declare."""

import dataclasses
import json
import operator
import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, Final, Generic, Literal, TypeVar

from pydantic import TypeAdapter

if TYPE_CHECKING:
    import pandas as pd
    import pandera.pandas as pa

R = TypeVar("R")

# Arrow's strings cannot hold half of a surrogate pair, and a model's output can.
TEXT: Final = "string[python]"
_DTYPES = {bool: "boolean", int: "Int64", float: "float64", str: TEXT}
_SUMMARY = "summary"


@dataclass(frozen=True)
class TableColumn:
    """One field of a record, as a column."""

    path: tuple[str, ...]
    """The attributes that lead from a record to its cell."""
    annotation: Any
    """The field's type, without None."""
    nullable: bool

    @cached_property
    def dtype(self) -> str:
        """`object` for a column of JSON values, such as lists, or counts among rates."""
        kind = str if typing.get_origin(self.annotation) is Literal else self.annotation
        parents = kind.__mro__ if isinstance(kind, type) else ()
        return next((_DTYPES[parent] for parent in parents if parent in _DTYPES), "object")

    @property
    def choices(self) -> list[str] | None:
        """The values that an enum or a `Literal` allows."""
        if typing.get_origin(self.annotation) is Literal:
            return list(typing.get_args(self.annotation))
        if isinstance(self.annotation, type) and issubclass(self.annotation, Enum):
            return [member.value for member in self.annotation]
        return None

    def cells(self, records: Sequence[Any]) -> list[Any]:
        """Returns each record's value as plain JSON."""
        values = list(records)
        for name in self.path:
            values = [None if value is None else getattr(value, name) for value in values]
        if self.choices:
            return [None if value is None else str(value) for value in values]
        return self._adapter.dump_python(values, warnings=False) if self._adapter else values

    def values(self, column: "pd.Series[Any]") -> list[Any]:
        """Returns the field's values, from the cells of a DataFrame."""
        cells = cells_of(column)
        return self._adapter.validate_python(cells) if self._adapter else cells

    @cached_property
    def _adapter(self) -> "TypeAdapter[list[Any]] | None":
        """Converts a field that JSON has no form for. Most fields need none."""
        kind = self.annotation
        return None if _is_json(kind) else TypeAdapter(list[kind | None])  # type: ignore[valid-type]


class RecordTable(Generic[R]):
    """Converts records to a validated DataFrame and back. Each field of the dataclass is a column.

    Args:
        record: The dataclass of one row.
        key: The columns that tell the rows apart.
        spread: Fields that hold a dataclass whose own fields become columns. Its `id` is named after the
            field, as in `case_id`. Where two have a field of one name, they share the column.
        summary: The type of what is known of the table as a whole, which is kept in its `attrs`.
    """

    def __init__(
        self, record: type[R], key: Sequence[str], spread: Sequence[str] = (), summary: Any = None
    ) -> None:
        self._record, self._key, self._spread, self._summary = record, list(key), spread, summary
        self.columns: dict[str, TableColumn] = {}
        for name, column in self._columns_of(record, (), nullable=False):
            self.columns.setdefault(name, column)

    @cached_property
    def schema(self) -> "pa.DataFrameSchema":
        import pandera.pandas as pa

        columns = {
            name: pa.Column(c.dtype, pa.Check.isin(c.choices) if c.choices else None, nullable=c.nullable)
            for name, c in self.columns.items()
        }
        return pa.DataFrameSchema(columns, unique=self._key or None, name=self._record.__name__)

    def cells(self, records: Sequence[R]) -> dict[str, list[Any]]:
        """Returns each column as a list of JSON values."""
        return {name: column.cells(records) for name, column in self.columns.items()}

    def frame(self, records: Sequence[R], summary: Any = None) -> "pd.DataFrame":
        """Returns the records as a DataFrame that fits the schema."""
        import pandas as pd

        cells = self.cells(records)
        frame = pd.DataFrame({n: pd.Series(cells[n], dtype=c.dtype) for n, c in self.columns.items()})
        self.schema.validate(frame, inplace=True)
        if self._summary:
            # As text, since pandas copies `attrs` deeply at every operation.
            plain = self._summary_adapter.dump_python(summary, warnings=False)
            frame.attrs[_SUMMARY] = json.dumps(plain)
        return frame

    def records(self, frame: "pd.DataFrame") -> list[R]:
        """Returns a record for each row."""
        values = {name: column.values(frame[name]) for name, column in self.columns.items()}
        return self._build(self._record, "", values)

    def summary(self, frame: "pd.DataFrame") -> Any:
        return self._summary_adapter.validate_python(json.loads(frame.attrs[_SUMMARY]))

    @cached_property
    def _summary_adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self._summary)

    def _columns_of(
        self, record: type, path: tuple[str, ...], nullable: bool
    ) -> Iterator[tuple[str, TableColumn]]:
        for field in dataclasses.fields(record):
            annotation, optional = without_none(field.type)
            if field.name in self._spread and dataclasses.is_dataclass(annotation):
                yield from self._columns_of(annotation, (*path, field.name), nullable or optional)  # type: ignore[arg-type]
            else:
                name = _column_name(path[-1] if path else "", field.name)
                yield name, TableColumn((*path, field.name), annotation, nullable or optional)

    def _build(self, record: Any, held_in: str, values: Mapping[str, list[Any]]) -> list[Any]:
        """A spread record is None where its first column is empty."""
        arguments = []
        for field in dataclasses.fields(record):
            annotation, optional = without_none(field.type)
            if field.name in self._spread and dataclasses.is_dataclass(annotation):
                inner = self._build(annotation, field.name, values)
                first = dataclasses.fields(annotation)[0].name
                arguments.append([None if optional and getattr(x, first) is None else x for x in inner])
            else:
                arguments.append(values[_column_name(held_in, field.name)])
        return list(map(record, *arguments))


def cells_of(column: "pd.Series[Any]") -> list[Any]:
    """Returns the cells as Python's own values, with None for an empty one."""
    if column.dtype == object:
        return column.tolist()
    return column.astype(object).where(column.notna(), None).tolist()


def without_none(annotation: Any) -> tuple[Any, bool]:
    """Returns the type without None, and whether None is allowed."""
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    if is_union and types.NoneType in (options := typing.get_args(annotation)):
        return reduce(operator.or_, (option for option in options if option is not types.NoneType)), True
    return annotation, annotation is Any


def _column_name(held_in: str, field: str) -> str:
    return f"{held_in}_id" if held_in and field == "id" else field


def _is_json(annotation: Any) -> bool:
    if typing.get_origin(annotation) in (list, dict, types.UnionType):
        return all(map(_is_json, typing.get_args(annotation)))
    return annotation in (Any, *_DTYPES)
