"""The `recorded` variant."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from eval_pipeline.models.prices import Prices
from eval_pipeline.records.faults import CallError, NoAnswer
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.result import Answer
from eval_pipeline.tables.cells import as_bool, as_ids, as_int, as_json, as_number
from eval_pipeline.tables.options import ReadOptions
from eval_pipeline.tables.read import read_table
from eval_pipeline.tables.table import Table
from eval_pipeline.variants.variant import Call, Caller, Setting, Variant

_ABOUT_THE_CALL = ("trace", "usage", "turns", "stop", "fallback", "steps", "seconds")


class RecordedVariant(ReadOptions, Variant):
    """Replays outputs from a file. Beside `output`, a row may have `trace`, `usage`, `turns`, `stop`,
    `fallback`, `steps`, `seconds` and `error`. A case with no row stays missing."""

    type: Literal["recorded"]
    file: str
    """Its path from the suite's folder."""
    id: str = "id"
    """The column of case ids."""
    output: str = "output"
    """The column of outputs. In a file without it, the other columns are the output's fields."""
    repeat: str = "repeat"
    """The column that tells a case's repeats apart. They are taken in its order."""

    replays: ClassVar[bool] = True

    def problems(self, folder: Path, inputs: list[str]) -> list[tuple[str, str]]:
        try:
            self.endings(folder)
        except BadInput as bad:
            return [("file", str(problem)) for problem in bad.problems]
        return []

    def files(self, folder: Path) -> list[Path]:
        return [folder / self.file]

    def worst_case(self, call: Call, folder: Path, prices: Prices) -> float | None:
        return 0.0

    @asynccontextmanager
    async def open(self, setting: Setting) -> AsyncIterator[Caller]:
        endings = self.endings(setting.folder)

        async def call(call: Call) -> Answer:
            repeats = endings.get(call.case_id, [])
            if call.repeat >= len(repeats):
                raise NoAnswer
            if isinstance(ending := repeats[call.repeat], CallError):
                raise ending
            priced = [setting.prices.priced(usage) for usage in ending.usage]
            for usage in priced:
                setting.purse.settle(0.0, usage)
            return replace(ending, usage=priced)

        yield call

    def endings(self, folder: Path) -> dict[str, list[Answer | CallError]]:
        """Each case's repeats, in order. Raises `BadInput`."""
        expect = [self.id, self.output, self.repeat, "error", *_ABOUT_THE_CALL]
        table = read_table(folder / self.file, self, name=self.file, expect=expect)
        needed = [
            self.id,
            *(getattr(self, key) for key in ("output", "repeat") if key in self.model_fields_set),
        ]
        if absent := [name for name in needed if name not in table.columns]:
            columns = ", ".join(table.columns)
            raise BadInput(
                *(Problem(f'has no column "{name}". It has: {columns}.', self.file) for name in absent)
            )
        found: dict[str, dict[int, Answer | CallError]] = {}
        problems = []
        for case_id, row, line in zip(
            as_ids(row[self.id] for row in table.rows)[0], table.rows, table.lines, strict=True
        ):
            try:
                repeat = 0 if row.get(self.repeat) is None else as_int(row[self.repeat])
                if not case_id or repeat in found.setdefault(case_id, {}):
                    raise ValueError(
                        f'the id "{case_id}" is empty or used before. For repeats, add a column `repeat`.'
                    )
                found[case_id][repeat] = self._ending(row, table)
            except ValueError as error:
                problems.append(Problem(str(error), self.file, line))
        if problems:
            raise BadInput(*problems)
        return {case_id: [repeats[n] for n in sorted(repeats)] for case_id, repeats in found.items()}

    def _ending(self, row: dict[str, Any], table: Table) -> Answer | CallError:
        if self.output not in row:
            return Answer({name: value for name, value in row.items() if name not in (self.id, self.repeat)})
        if row.get("error"):
            return CallError(str(row["error"]))
        readers = {
            "stop": str,
            "fallback": as_bool,
            "steps": as_int,
            "seconds": lambda cell: as_number(cell, table.decimal_comma),
        }
        parts = {n: readers.get(n, as_json)(row[n]) for n in _ABOUT_THE_CALL if row.get(n) is not None}  # type: ignore[operator]
        if isinstance(parts.get("usage"), dict):
            parts["usage"] = [parts["usage"]]
        try:
            return Answer.from_json({**parts, "output": row[self.output]})
        except (TypeError, KeyError, ValueError, AttributeError) as error:
            raise ValueError(f"the trace, usage or stop is not in the documented shape ({error}).") from None
