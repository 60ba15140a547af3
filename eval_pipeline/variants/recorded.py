"""The `recorded` variant."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import PrivateAttr

from eval_pipeline.models.prices import Prices
from eval_pipeline.records.case import Case
from eval_pipeline.records.files import stamp
from eval_pipeline.records.problems import BadInput, CallError, Fatal, NoAnswer, Problem, suggest
from eval_pipeline.records.result import Answer, Step
from eval_pipeline.records.values import as_text, excerpt
from eval_pipeline.tables.cells import as_bool, as_ids, as_int, as_json, as_number, fold
from eval_pipeline.tables.json_records import RecordPlace
from eval_pipeline.tables.options import ReadOptions
from eval_pipeline.tables.read import read_table
from eval_pipeline.tables.table import Table, use_decimal_points
from eval_pipeline.variants.charges import counted_answer
from eval_pipeline.variants.variant import Call, Caller, Setting, Variant

_ABOUT_THE_CALL = ("trace", "usage", "turns", "stop", "fallback", "steps", "seconds")
_NO_ERROR = ("", "false", "0", "none", "null")
"""What a script writes to a CSV for a call that had no error."""
_MALFORMED = (TypeError, KeyError, ValueError, AttributeError)


@dataclass(frozen=True, slots=True)
class _RowInFile:
    """A row of a large file, without its trace, which is read again when the row is replayed."""

    cells: dict[str, Any]
    decimal_comma: bool


_Ending = Answer | CallError | _RowInFile
Endings = dict[str, list[_Ending]]
"""The recorded ends of each case's repeats, in order."""


class RecordedVariant(ReadOptions, Variant):
    """Replays outputs from a file. Beside `output`, a row may have `trace`, `usage`, `turns`, `stop`,
    `fallback`, `steps`, `seconds` and `error`. A case with no row stays missing."""

    type: Literal["recorded"]
    file: str
    """The file's path from the suite's folder."""
    id: str = "id"
    """The column of case ids. In a file without one, rows are matched to cases by the input columns."""
    output: str = "output"
    """The column of outputs. In a file without it, the other columns are the output's fields."""
    repeat: str = "repeat"
    """The column that tells a case's repeats apart. They are taken in its order."""

    is_recorded: ClassVar[bool] = True
    _endings: Endings | None = PrivateAttr(default=None)

    _stamp: tuple[int, ...] = PrivateAttr(default=())

    def files(self, folder: Path) -> list[Path]:
        return [folder / self.file]

    def worst_case(self, call: Call, folder: Path, prices: Prices) -> float | None:
        return 0.0

    @asynccontextmanager
    async def open(self, setting: Setting) -> AsyncIterator[Caller]:
        path = setting.folder / self.file
        changed = f"{self.file} changed after it was read. Run again."
        if self._stamp and self._stamp != stamp(path):
            raise Fatal(changed)
        endings = self.endings(setting.folder)

        async def call(call: Call) -> Answer:
            repeats = endings.get(call.case_id, [])
            if call.repeat >= len(repeats):
                raise NoAnswer
            if isinstance(ending := repeats[call.repeat], _RowInFile):
                try:
                    trace = ending.cells["trace"].read(path)["trace"]
                except ValueError:
                    raise Fatal(changed) from None
                ending = self._ending(ending.cells | {"trace": trace}, ending.decimal_comma)
            if not isinstance(ending, CallError):
                return counted_answer(setting, ending)
            raise CallError(ending.cause, partial=ending.partial and counted_answer(setting, ending.partial))

        yield call

    @property
    def is_matched(self) -> bool:
        return self._endings is not None

    def held_repeats(self, folder: Path, cases: Sequence[Case]) -> dict[str, int]:
        """How many repeats the file holds of each case that it has. Empty if it has no case twice."""
        endings = self.endings(folder)
        held = {case.id: len(endings[case.id]) for case in cases if case.id in endings}
        return held if max(held.values(), default=0) > 1 else {}

    def endings(self, folder: Path) -> Endings:
        """What the file holds: as it was matched to the cases, or else by its ids. Raises `BadInput`."""
        if self._endings is not None:
            return self._endings
        table = self.read(folder, self)
        self._require(table, [self.id])
        return self._collect(table, [[text] for text in as_ids(row[self.id] for row in table.rows)[0]], ())

    def read(self, folder: Path, options: ReadOptions, also: Sequence[str] = ()) -> Table:
        """The file. `also` holds further columns whose spelling the suite knows. Raises `BadInput`."""
        expect = [*also, self.id, self.output, self.repeat, "error", *_ABOUT_THE_CALL]
        has_traces = "trace" not in map(fold, (*also, self.id, self.output, self.repeat))

        def keep(row: Any, place: RecordPlace) -> Any:
            """Swaps the trace for the row's place. A bad trace stays, to be reported with its line."""
            if has_traces and isinstance(row, dict) and self.output in row:
                with suppress(*_MALFORMED):
                    if isinstance(row["trace"], list) and list(map(Step.from_json, row["trace"])):
                        return row | {"trace": place}
            return row

        table = read_table(folder / self.file, options, name=self.file, expect=expect, keep=keep)
        self._require(
            table, [getattr(self, key) for key in ("output", "repeat") if key in self.model_fields_set]
        )
        return table

    def matched(
        self,
        table: Table,
        cases_of_rows: Sequence[Sequence[str]],
        keys: Sequence[str],
        stamped: tuple[int, ...],
    ) -> Self:
        """A copy that replays each row for the given case ids. The `keys` are no part of an answer.

        `stamped` is the file's stamp from before it was read.
        """
        copy = self.model_copy()
        copy._stamp = stamped
        copy._endings = self._collect(table, cases_of_rows, keys)
        return copy

    def _require(self, table: Table, names: Sequence[str]) -> None:
        problems = [
            Problem(
                f'there is no column "{n}". {suggest(n, table.columns)}', self.file, table.header_line or 1
            )
            for n in names
            if n not in table.columns
        ]
        if problems:
            raise BadInput(*problems)

    def _collect(self, table: Table, cases_of_rows: Sequence[Sequence[str]], keys: Sequence[str]) -> Endings:
        found: dict[str, dict[int, tuple[int, _Ending]]] = {}
        problems = []
        left_out = {self.id, self.repeat, *keys} - {self.output}
        use_decimal_points(table, set(table.columns) - left_out - set(_ABOUT_THE_CALL))
        for case_ids, row, line in zip(cases_of_rows, table.rows, table.lines, strict=True):
            try:
                repeat = 0 if row.get(self.repeat) is None else as_int(row[self.repeat])
                ending = self._kept(
                    {name: row[name] for name in row if name not in left_out}, table.decimal_comma
                )
                for case_id in case_ids:
                    if not case_id:
                        raise ValueError("the id is empty. Give every row the id of its case.")
                    first = found.setdefault(case_id, {}).setdefault(repeat, (line, ending))
                    if first[1] is not ending:
                        raise ValueError(
                            f'duplicate id "{excerpt(case_id, 50)}": that case has a row on line {first[0]}. '
                            "Remove one, or tell them apart in a column `repeat`."
                        )
            except ValueError as error:
                problems.append(Problem(str(error), self.file, line))
        if problems:
            raise BadInput(*problems)
        return {case_id: [repeats[n][1] for n in sorted(repeats)] for case_id, repeats in found.items()}

    def _kept(self, row: dict[str, Any], decimal_comma: bool) -> _Ending:
        """Raises `ValueError` for a bad cell, whether or not the row's trace was left in the file."""
        if not isinstance(row.get("trace"), RecordPlace):
            return self._ending(row, decimal_comma)
        self._ending(row | {"trace": None}, decimal_comma)
        return _RowInFile(row, decimal_comma)

    def _ending(self, row: dict[str, Any], decimal_comma: bool) -> Answer | CallError:
        if self.output not in row:
            return Answer(row)
        readers: dict[str, Callable[[Any], Any]] = {
            "stop": str,
            "fallback": as_bool,
            "steps": as_int,
            "seconds": lambda cell: as_number(cell, decimal_comma),
        }
        parts = {}
        for name in _ABOUT_THE_CALL:
            try:
                if name != self.output and row.get(name) is not None:
                    parts[name] = readers.get(name, as_json)(row[name])
            except ValueError as error:
                raise ValueError(
                    f"in {name}, {error} If the column means something else, rename it."
                ) from None
        if isinstance(parts.get("usage"), dict):
            parts["usage"] = [parts["usage"]]
        try:
            answer = Answer.from_json({**parts, "output": row[self.output]})
        except _MALFORMED as error:
            raise ValueError(f"the trace, usage or stop is not in the documented shape ({error}).") from None
        cause = as_text(row.get("error") or None)
        return answer if cause.lower() in _NO_ERROR else CallError(cause, partial=answer if parts else None)
