"""A table as the bytes of a file."""

import csv
import io
import json
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from ruamel.yaml import YAML

from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import as_text
from eval_pipeline.tables.arrow import arrow_table
from eval_pipeline.tables.table import Columns

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".parquet")
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\u200b\ufeff]*[=+\-@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def table_bytes(columns: Columns, path: Path, exact: bool = False, delimiter: str = ",") -> bytes:
    """Encodes the table in the format of the path's extension. Raises `BadInput`.

    An `exact` copy reads back the same. In any other, no cell is a formula and each column has one type.
    """
    suffix, text = path.suffix.lower(), io.StringIO(newline="")
    if suffix not in SUFFIXES:
        raise BadInput(
            Problem(f"its extension names the format. Use one of: {', '.join(SUFFIXES)}.", str(path))
        )
    if suffix == ".parquet":
        return _parquet(columns, path, exact)
    if suffix in (".csv", ".tsv"):
        quoting: Any = csv.QUOTE_MINIMAL if exact else csv.QUOTE_NONNUMERIC
        writer = csv.writer(text, delimiter="\t" if suffix == ".tsv" else delimiter, quoting=quoting)
        rows = [columns, *zip(*columns.values(), strict=True)]
        writer.writerows(map(as_text if exact else _inert_cell, row) for row in rows)
        # Without a byte order mark, Excel garbles all but ASCII.
        return text.getvalue().encode("utf-8" if exact else "utf-8-sig", errors="replace")
    if suffix in (".yaml", ".yml"):
        YAML().dump(as_records(columns), text)
    elif suffix == ".json":
        text.write(json.dumps(as_records(columns), ensure_ascii=not exact, indent=2) + "\n")
    else:
        text.writelines(json.dumps(row, ensure_ascii=not exact) + "\n" for row in as_records(columns))
    return text.getvalue().encode(errors="backslashreplace")


def as_records(columns: Columns) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def inert(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def _inert_cell(value: Any) -> Any:
    return value if type(value) in (int, float) else inert(as_text(value))


def _parquet(columns: Columns, path: Path, exact: bool) -> bytes:
    file = io.BytesIO()
    try:
        pq.write_table(pa.table(columns) if exact else arrow_table(columns), file)
    except (pa.ArrowException, OverflowError):
        message = (
            "a column has values of several types, which Parquet cannot hold. Name a .jsonl file with --out."
        )
        raise BadInput(Problem(message, str(path))) from None
    return file.getvalue()
