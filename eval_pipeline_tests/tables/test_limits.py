import gzip
import json
import tracemalloc
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eval_pipeline.records.problems import BadInput
from eval_pipeline.store.run_file import read_run_file
from eval_pipeline.tables import limits
from eval_pipeline.tables.read import read_table


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(BadInput, match="the file is 1,025 MiB, and the limit is 1,024 MiB"):
        read_table(tmp_path / "a.csv")


def test_a_zip_is_judged_by_its_unpacked_size(tmp_path, monkeypatch):
    with ZipFile(tmp_path / "a.xlsx", "w", ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(2 * limits.MIB))
    with limits.checked_zip(tmp_path / "a.xlsx") as archive:
        assert archive.namelist() == ["zeros"]
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.MIB)
    with pytest.raises(BadInput, match="unpacks to 2 MiB"):
        read_table(tmp_path / "a.xlsx")


def test_a_folder_is_not_a_file(tmp_path):
    with pytest.raises(BadInput, match="this is a folder"):
        read_table(tmp_path)


def peak_of_refusal(path, message, read=read_table):
    """The most bytes that Python held on the way to refusing the file."""
    tracemalloc.start()
    try:
        with pytest.raises(BadInput, match=message):
            read(path)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "a,b\n" + "10,20\n" * 400_000),
        ("a.tsv", "a\tb\r" + '"10"\t20\r' * 400_000),
        ("a.jsonl", '{"a":1,"b":2}\n' * 400_000),
        ("a.json", "[" + "[1,2]," * 400_000 + "[1,2]]"),
    ],
    ids=["csv", "tsv", "jsonl", "json"],
)
def test_too_many_cells_are_refused_before_they_are_made(tmp_path, monkeypatch, name, text):
    monkeypatch.setattr(limits, "CELLS", 20_000)
    (path := tmp_path / name).write_bytes(text.encode())
    assert peak_of_refusal(path, "limit of 20,000") < 4 * len(text)


def test_commas_and_line_breaks_inside_texts_are_not_cells(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CELLS", 100)
    monkeypatch.setattr(limits, "MIB", 7)
    text = 'a\\", b,\n' * 500
    (tmp_path / "a.json").write_text(json.dumps([{"a": text}]), encoding="utf-8")
    (tmp_path / "a.csv").write_text('a\n"' + text.replace('"', '""') + '"\n', encoding="utf-8", newline="")
    assert read_table(tmp_path / "a.json").rows == read_table(tmp_path / "a.csv").rows == [{"a": text}]


@pytest.mark.parametrize("nested", [False, True])
def test_parquets_repeated_values_are_measured_without_being_unpacked(tmp_path, nested):
    texts = pa.DictionaryArray.from_arrays(pa.array([0] * 30_000, pa.int32()), ["lorem ipsum " * 10_000])
    column = (
        pa.ListArray.from_arrays([0, 30_000], pa.StructArray.from_arrays([texts], ["t"])) if nested else texts
    )
    pq.write_table(pa.table({"text": column}), path := tmp_path / "a.parquet", store_schema=False)
    assert peak_of_refusal(path, "unpacks to over 3,434 MiB") < 20 * limits.MIB


def test_a_workbooks_repeated_texts_count_for_each_cell(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.MIB)
    openpyxl.Workbook().save(tmp_path / "empty.xlsx")
    rows = "".join(f'<row r="{n}"><c r="A{n}" t="s"><v>0</v></c></row>' for n in range(1, 101))
    with ZipFile(tmp_path / "empty.xlsx") as empty, ZipFile(tmp_path / "a.xlsx", "w") as book:
        parts = {name: empty.read(name) for name in empty.namelist()} | {
            "xl/sharedStrings.xml": f"<sst><si><t>{'x' * 30_000}</t></si></sst>",
            "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{rows}</sheetData></worksheet>",
        }
        for name, content in parts.items():
            book.writestr(name, content)
    with pytest.raises(BadInput, match="unpacks to over"):
        read_table(tmp_path / "a.xlsx")


def test_a_gzip_file_that_is_no_run_is_not_unpacked(tmp_path):
    (path := tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(bytes(limits.MIB)) * 200)
    assert peak_of_refusal(path, "is not a run's file", read_run_file) < limits.MIB


def test_a_line_of_too_many_cells_is_refused_before_they_are_made(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CELLS", 20_000)
    monkeypatch.setattr(limits, "CELL_CHARACTERS", 100_000)
    (path := tmp_path / "a.csv").write_bytes(b"ab," * 1_000_000)
    assert peak_of_refusal(path, "a line is past the limit of 10,000 columns") < 12_000_000
