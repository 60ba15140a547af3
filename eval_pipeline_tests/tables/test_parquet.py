"""Parquet's types arrive as the values that were written."""

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eval_pipeline.tables.read import read_table


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ([0.1, None], pa.list_(pa.float32())),
        ([0.1, 0.7], pa.list_(pa.float32(), 2)),
        ({"scores": [0.1], "n": 1}, pa.struct({"scores": pa.list_(pa.float32()), "n": pa.int8()})),
        ({"a": 0.1}, pa.map_(pa.string(), pa.float32())),
    ],
)
def test_a_float32_keeps_its_digits_at_any_depth(tmp_path, value, kind):
    pq.write_table(pa.table({"cell": pa.array([value], kind)}), tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet").rows == [{"cell": value}]


def test_variants_and_intervals(tmp_path):
    path = tmp_path / "cases [1].parquet"
    cells = "n, {'a': n, 'b': ['x']}::VARIANT AS v, to_seconds(n) AS took, [INTERVAL 1 DAY] AS waits"
    duckdb.connect().sql(f"COPY (SELECT {cells} FROM range(100) AS r(n)) TO '{path}'")
    assert read_table(path).rows == [
        {"n": n, "v": {"a": n, "b": ["x"]}, "took": n, "waits": [86400]} for n in range(100)
    ]
