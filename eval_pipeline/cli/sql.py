"""`eval-pipeline sql`."""

from itertools import islice
from pathlib import Path
from typing import Any

import click

from eval_pipeline.cli.output import console, holdout_option, json_option, print_json, show, suite_argument
from eval_pipeline.export.destinations import refuse_overwriting
from eval_pipeline.export.querying import answer
from eval_pipeline.export.sql_tables import SqlTables
from eval_pipeline.history.summaries import history_of
from eval_pipeline.pipeline.choosing import find_run
from eval_pipeline.pipeline.ownership import own_runs
from eval_pipeline.pipeline.view import CasePart
from eval_pipeline.records.files import write_files
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.report.terminal import table
from eval_pipeline.store.database import open_store
from eval_pipeline.suite.suite_file import read_suite_file
from eval_pipeline.tables.write import as_records, table_bytes

_MOST_ROWS = 500


@click.command()
@suite_argument
@click.argument("query")
@click.option("--run", "names", multiple=True, metavar="RUN", help="Only this run. May be repeated.")
@click.option("--out", type=Path, metavar="FILE", help="Write the rows to a .csv, .jsonl or .parquet file.")
@holdout_option
@json_option
def command(
    suite: Path, query: str, names: tuple[str, ...], out: Path | None, with_holdout: bool, as_json: bool
) -> None:
    """Answer QUERY, in DuckDB's SQL, from the tables cases, runs, results, grades, failures and annotations.

    They hold every run, and join on `run`, `case_id` and `repeat`. `describe TABLE` lists its columns.
    """
    file, store = read_suite_file(suite), open_store()
    if out:
        refuse_overwriting(file, [out])
    runs = own_runs(store, file)
    if wanted := {find_run(store, file, name).id for name in names}:
        runs = [run for run in runs if run.id in wanted]
    tables = SqlTables(
        store, file, runs, lambda: history_of(store, file, runs), CasePart.exported(with_holdout)
    )
    columns = answer(query, tables.builders)
    rows = len(next(iter(columns.values())))
    if out:
        write_files({out: table_bytes(columns, out)})
    if as_json:
        print_json({"out": str(out), "rows": rows} if out else as_records(columns))
    elif out:
        show(f"Wrote {counted(rows, 'row')} to {out}.")
    else:
        _print(columns, rows)


def _print(columns: dict[str, list[Any]], rows: int) -> None:
    shown = islice(zip(*columns.values(), strict=True), _MOST_ROWS)
    cells = [["NULL" if value is None else excerpt(value, 300) for value in row] for row in shown]
    numeric = [n for n, values in enumerate(columns.values()) if {int, float} & set(map(type, values))]
    console().print(table(list(columns), cells, numeric))
    if rows > _MOST_ROWS:
        show(f"The first {_MOST_ROWS} of {rows:,} rows. --json and --out give them all.", "dim")
    elif rows != 1:
        show(counted(rows, "row"), "dim")
