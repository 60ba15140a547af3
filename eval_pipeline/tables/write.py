"""Writes a table in a form that reads back the same."""

import csv
import io
import json
from pathlib import Path

from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import as_text
from eval_pipeline.tables.table import Table

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml", ".parquet")


def write_table(table: Table, path: Path) -> None:
    """Writes a new file in the format of its extension, as UTF-8. Raises BadInput if it exists."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise BadInput(
            Problem(f"this format cannot be written. Use one of: {', '.join(SUFFIXES)}.", str(path))
        )
    content = _parquet(table, path) if suffix == ".parquet" else _text(table, suffix).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        raise BadInput(
            Problem("this file exists. Delete it, or name another with --out.", str(path))
        ) from None


def _text(table: Table, suffix: str) -> str:
    text = io.StringIO()
    if suffix in (".csv", ".tsv"):
        # Semicolons are what tells the reader that commas are decimal.
        writer = csv.writer(text, delimiter="\t" if suffix == ".tsv" else ";" if table.decimal_comma else ",")
        writer.writerow(table.columns)
        writer.writerows(map(as_text, row.values()) for row in table.rows)
    elif suffix == ".jsonl":
        text.writelines(as_text(row) + "\n" for row in table.rows)
    elif suffix == ".json":
        text.write(json.dumps(table.rows, ensure_ascii=False, indent=2) + "\n")
    else:
        from ruamel.yaml import YAML

        YAML().dump(table.rows, text)
    return text.getvalue()


def _parquet(table: Table, path: Path) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    content = io.BytesIO()
    try:
        pq.write_table(pa.Table.from_pylist(table.rows), content)
    except (pa.ArrowException, OverflowError):
        message = (
            "a column has values of several types, which Parquet cannot hold. Name a .jsonl file with --out."
        )
        raise BadInput(Problem(message, str(path))) from None
    return content.getvalue()
