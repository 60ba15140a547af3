"""A table as CSV, JSON Lines or Parquet."""

import csv
import io
import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import as_text

Columns = Mapping[str, Sequence[Any]]

_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\u200b\ufeff]*[=+\-@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def format_of(path: Path) -> Callable[[Columns], bytes]:
    """The writer for the file's extension. Raises `BadInput`."""
    writers = {".csv": as_csv, ".jsonl": as_json_lines, ".ndjson": as_json_lines, ".parquet": as_parquet}
    if path.suffix.lower() not in writers:
        raise BadInput(Problem("its extension names the format. Use .csv, .jsonl or .parquet.", str(path)))
    return writers[path.suffix.lower()]


def inert(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def as_csv(columns: Columns) -> bytes:
    """UTF-8 with a byte order mark, without which Excel garbles all but ASCII."""

    def cell(value: Any) -> Any:
        return value if type(value) in (int, float) else inert(as_text(value))

    text = io.StringIO(newline="")
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(inert, columns))
    writer.writerows(map(cell, row) for row in zip(*columns.values(), strict=True))
    return text.getvalue().encode("utf-8-sig", errors="replace")


def as_json_lines(columns: Columns) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in as_records(columns)).encode()


def as_records(columns: Columns) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def as_parquet(columns: Columns) -> bytes:
    import pyarrow.parquet as pq

    from eval_pipeline.report.columns import arrow_table

    file = io.BytesIO()
    pq.write_table(arrow_table(columns), file)
    return file.getvalue()
