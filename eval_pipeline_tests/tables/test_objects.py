import datetime
import decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eval_pipeline.records.problems import BadInput
from eval_pipeline.tables import limits
from eval_pipeline.tables.options import ReadOptions
from eval_pipeline.tables.read import read_table

ROWS = [{"id": "a", "n": 1}, {"id": "b", "n": 2}]


@pytest.fixture
def read(tmp_path):
    def read(text, kind="json", expect=(), **options):
        (tmp_path / f"labels.{kind}").write_text(text, encoding="utf-8")
        return read_table(tmp_path / f"labels.{kind}", ReadOptions(**options), expect=expect)

    return read


@pytest.mark.parametrize("kind", ["json", "yaml"])
@pytest.mark.parametrize(
    "text",
    [
        '[\n{"id": "a", "n": 1},\n{"n": 2, "id": "b"}]',
        '{"version": 1, "cases": [\n{"id": "a", "n": 1},\n{"id": "b", "n": 2}]}',
        '{\n"a": {"n": 1},\n"b": {"n": 2}}',
        '{"id": [\n"a",\n"b"], "n": [1, 2]}',
        '{"id": {\n"0": "a",\n"1": "b"}, "n": {"0": 1, "1": 2}}',
        '{"columns": ["id", "n"], "index": [0, 1], "data": [\n["a", 1],\n["b", 2]]}',
        '[\n{"id": "a", "n": 1},\n{"ID": "b", "N": 2}]',
    ],
)
def test_rows_are_found_in_the_usual_shapes(read, text, kind):
    table = read(text, kind)
    assert (table.rows, table.lines) == (ROWS, [2, 3])


def test_each_yaml_document_can_be_a_row(read):
    assert read("id: a\nn: 1\n---\nid: b\nn: 2\n---\n", "yaml").rows == ROWS


def test_one_json_line_is_one_row_whatever_it_holds(read):
    assert read('{"messages": [{"role": "user"}]}', "jsonl").rows == [{"messages": [{"role": "user"}]}]


def test_several_lists_need_a_choice(read):
    text = '{"train": [{"n": 1}], "test": [{"n": 2}]}'
    with pytest.raises(BadInput, match="several lists could hold the rows: train, test"):
        read(text)
    assert read(text, rows_key="test").rows == [{"n": 2}]
    with pytest.raises(BadInput, match='Did you mean "test"'):
        read(text, rows_key="tset")


def test_bare_lists_need_a_header(read):
    with pytest.raises(BadInput) as caught:
        read('["a", 1]\n["b", 2]', "jsonl")
    assert [problem.line for problem in caught.value.problems] == [1, 2]
    assert read('["a", 1]\n["b", 2]', "jsonl", header=["id", "n"]).rows == ROWS


def test_values_keep_their_types_and_absent_keys_are_empty(read):
    rows = read('{"a": [1, {"b": null}], "c": false}\n{"c": 0, "d": ""}', "jsonl").rows
    assert rows == [{"a": [1, {"b": None}], "c": False, "d": None}, {"a": None, "c": 0, "d": None}]


def test_what_json_cannot_hold_is_mended_aloud(read):
    table = read('{"a": NaN, "b": 1e999, "c": "cut \\ud83d", "d": "\\ud83d\\ude00"}', "jsonl")
    assert table.rows == [{"a": None, "b": None, "c": "cut \ufffd", "d": "😀"}]
    assert len(table.notes) == 3


def test_a_yaml_number_that_loses_a_zero_is_pointed_out(read):
    assert "3.10 on line 2 was read as the number 3.1" in read("- id: a\n  python: 3.10\n", "yaml").notes[0]


def test_parquet_values_become_json_values(tmp_path):
    columns = {
        "day": [datetime.date(2024, 1, 2)],
        "at": pa.array([1_704_164_645_000_000_001], pa.timestamp("ns")),
        "price": [decimal.Decimal("1.50")],
        "score": pa.array([0.1], pa.float32()),
        "gap": [float("nan")],
        "nested": [{"xs": [1.5, float("nan")]}],
        "map": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int64())),
        "label": pa.array(["spam"]).dictionary_encode(),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    assert list(read_table(tmp_path / "a.parquet").rows[0].values()) == [
        *("2024-01-02", "2024-01-02T03:04:05", 1.5, 0.1, None),
        *({"xs": [1.5, None]}, {"k": 1}, "spam"),
    ]


def test_binary_parquet_cells_are_refused_by_row_and_column(tmp_path):
    pq.write_table(pa.table({"image": [b"ok", b"\xff\xd8"]}), tmp_path / "a.parquet")
    with pytest.raises(BadInput, match="line 2, image: this is binary data"):
        read_table(tmp_path / "a.parquet")


def test_parquet_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.MIB)
    pq.write_table(pa.table({"text": ["x" * 10_000] * 200}), tmp_path / "a.parquet")
    with pytest.raises(BadInput, match="unpacks to over 2 MiB, and the limit is 1 MiB"):
        read_table(tmp_path / "a.parquet")


def test_yaml_text_cut_off_by_a_hash_is_pointed_out(read):
    assert (
        '"#12…" on line 2 was read as a comment'
        in read("- id: a\n  text: order #12 is late\n", "yaml").notes[0]
    )
    assert read("- id: a  # mine\n  text: |\n    Re: order #12\n", "yaml").notes == []


def test_ids_that_pandas_kept_as_an_index_are_read(tmp_path):
    import pandas as pd

    pd.DataFrame({"text": ["a", "b"]}, index=pd.RangeIndex(1, 3, name="id")).to_parquet(
        tmp_path / "a.parquet"
    )
    assert read_table(tmp_path / "a.parquet").rows == [{"id": 1, "text": "a"}, {"id": 2, "text": "b"}]
