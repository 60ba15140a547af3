"""Every format gives the same rows, however the file was saved."""

import csv
import io
import json
import subprocess
import sys
from collections import Counter

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from eval_pipeline.records.problems import BadInput
from eval_pipeline.tables.cells import as_ids
from eval_pipeline.tables.options import ReadOptions
from eval_pipeline.tables.read import read_table

HEADER = ["id", "text", "is_scam"]
BODY = [["1", 'Café, "dit-il"; £5', "no"], ["2", "None", "NA"], ["3", "007", "2024-01-02"]]
ROWS = [dict(zip(HEADER, cells, strict=True)) for cells in BODY]
TEXT_FORMATS = ["csv", "tsv", "json", "jsonl", "yaml"]
FORMATS = [*TEXT_FORMATS, "xlsx", "parquet"]
GRIDS = ["csv", "tsv", "xlsx"]
quick = settings(
    derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)


def save(folder, kind, grid):
    path = folder / f"labels.{kind}"
    objects = [dict(zip(grid[0], cells, strict=False)) for cells in grid[1:]]
    text = io.StringIO()
    if kind == "xlsx":
        book = openpyxl.Workbook()
        for cells in grid:
            book.active.append(cells)
        book.save(path)
        return path
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(objects), path)
        return path
    if kind in ("csv", "tsv"):
        csv.writer(text, delimiter="," if kind == "csv" else "\t").writerows(grid)
    elif kind == "yaml":
        YAML().dump(objects, text)
    elif kind == "json":
        json.dump(objects, text, ensure_ascii=False, indent=1)
    else:
        text.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in objects)
    path.write_bytes(text.getvalue().encode())
    return path


@pytest.mark.parametrize("kind", FORMATS)
def test_text_that_looks_like_something_else_stays_text(tmp_path, kind):
    table = read_table(save(tmp_path, kind, [HEADER, *BODY]))
    assert (table.columns, table.rows, table.notes) == (HEADER, ROWS, [])


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_needs_no_extension(tmp_path, kind):
    assert read_table(save(tmp_path, kind, [HEADER, *BODY]).rename(tmp_path / "labels")).rows == ROWS


@pytest.mark.parametrize("kind", TEXT_FORMATS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends_change_nothing(tmp_path, kind, encoding, line_end):
    path = save(tmp_path, kind, [HEADER, *BODY])
    clean = read_table(path)
    path.write_bytes(path.read_text(encoding="utf-8").replace("\n", line_end).encode(encoding))
    table = read_table(path)
    assert (table.rows, table.lines) == (ROWS, clean.lines)
    assert bool(table.notes) == (encoding == "cp1252")


@pytest.mark.parametrize("kind", TEXT_FORMATS)
def test_a_code_fence_is_not_data(tmp_path, kind):
    path = save(tmp_path, kind, [HEADER, *BODY])
    path.write_text(f"```{kind}\n{path.read_text(encoding='utf-8')}\n```\n", encoding="utf-8")
    assert read_table(path).rows == ROWS


@pytest.mark.parametrize("kind", FORMATS)
def test_headers_take_the_expected_spelling(tmp_path, kind):
    assert read_table(save(tmp_path, kind, [["ID", " Text ", "Is Scam"], *BODY]), expect=HEADER).rows == ROWS


@pytest.mark.parametrize("kind", FORMATS)
def test_empty_rows_are_not_rows(tmp_path, kind):
    grid = [HEADER, BODY[0], ["", " ", ""], *BODY[1:], ["", "", ""]]
    assert read_table(save(tmp_path, kind, grid)).rows == ROWS


@pytest.mark.parametrize("kind", FORMATS)
def test_ids_that_became_floats_are_mended(tmp_path, kind):
    table = read_table(save(tmp_path, kind, [HEADER, *([float(row[0]), *row[1:]] for row in BODY)]))
    assert as_ids(row["id"] for row in table.rows)[0] == ["1", "2", "3"]


@pytest.mark.parametrize("kind", FORMATS)
def test_two_columns_of_one_name_are_refused(tmp_path, kind):
    with pytest.raises(BadInput, match=r'line \d+: .* both named "[Tt]ext"'):
        read_table(save(tmp_path, kind, [["id", "text", "Text"], *BODY]), expect=["id", "text"])


@pytest.mark.parametrize("kind", GRIDS)
@pytest.mark.parametrize("expect", [HEADER, []])
@pytest.mark.parametrize(
    "above", [[["My labels"], []], [["My labels", "", ""]], [["Exported:", "today"], ["By:", "me"], []]]
)
def test_title_rows_are_skipped_aloud(tmp_path, kind, expect, above):
    table = read_table(save(tmp_path, kind, [*above, HEADER, *BODY]), expect=expect)
    assert (table.rows, table.lines[0]) == (ROWS, len(above) + 2)
    assert f"above the header on line {len(above) + 1}" in table.notes[0]


@pytest.mark.parametrize("kind", GRIDS)
def test_empty_unnamed_columns_are_not_columns(tmp_path, kind):
    table = read_table(save(tmp_path, kind, [["", *cells, "", ""] for cells in [HEADER, *BODY]]))
    assert (table.rows, table.notes) == (ROWS, [])


@pytest.mark.parametrize("kind", GRIDS)
def test_a_file_without_a_header_is_given_one(tmp_path, kind):
    assert read_table(save(tmp_path, kind, BODY), ReadOptions(header=HEADER)).rows == ROWS
    renamed = ReadOptions(header=HEADER, skip_lines=1)
    assert read_table(save(tmp_path, kind, [["a", "b", "c"], *BODY]), renamed).rows == ROWS


@pytest.mark.parametrize("kind", GRIDS)
def test_a_repeated_header_is_skipped_and_a_totals_row_is_pointed_out(tmp_path, kind):
    table = read_table(save(tmp_path, kind, [HEADER, BODY[0], HEADER, *BODY[1:], ["Total", "", "3"]]))
    assert table.rows[:3] == ROWS
    assert table.notes[0] == "skipped 1 repeat of the header, from line 3."
    assert table.notes[1].startswith("line 6 looks like a totals row")


@pytest.mark.parametrize("kind", FORMATS)
def test_absent_and_empty_files_are_named(tmp_path, kind):
    path = tmp_path / f"labels.{kind}"
    with pytest.raises(BadInput, match="mine: there is no such file"):
        read_table(path, name="mine")
    for content in (b"", b"\n \n")[: 1 if kind == "parquet" else 2]:
        path.write_bytes(content)
        with pytest.raises(BadInput, match="is empty"):
            read_table(path)


def test_an_old_excel_file_is_told_apart(tmp_path):
    (tmp_path / "labels.xls").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(100))
    with pytest.raises(BadInput, match="old Excel file"):
        read_table(tmp_path / "labels.xls")


CELLS = st.text(st.sampled_from('ab1 ,;|\t"\n\\é龙😀:#-'), min_size=1, max_size=12).filter(str.strip)


@pytest.mark.parametrize("kind", FORMATS)
@quick
@given(texts=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5))
def test_what_is_saved_is_read_back(tmp_path, kind, texts):
    body = [[str(number), *pair] for number, pair in enumerate(texts)]
    path = save(tmp_path, kind, [HEADER, *body])
    try:
        table = read_table(path, expect=HEADER)
    except BadInput as error:
        # Each line of a quoted cell can be a whole row, and then only the user can tell.
        assert (kind, "Set quoting: true" in str(error)) == ("tsv", True)
        table = read_table(path, ReadOptions(quoting=True), expect=HEADER)
    assert [[row[column] for column in HEADER] for row in table.rows] == body


@pytest.mark.parametrize("kind", FORMATS)
@quick
@given(at=st.floats(0, 1), junk=st.binary(max_size=4) | CELLS.map(str.encode), cut=st.integers(0, 40))
def test_a_damaged_file_gives_a_table_or_a_message(tmp_path, kind, at, junk, cut):
    path = save(tmp_path, kind, [HEADER, *BODY])
    data = path.read_bytes()
    place = int(at * len(data))
    path.write_bytes(data[:place] + junk + data[place + cut :])
    try:
        table = read_table(path)
    except BadInput as error:
        assert {problem.file for problem in error.problems} == {path.name}
    else:
        assert all(list(row) == table.columns for row in table.rows)
        assert len(table.lines) == len(json.loads(json.dumps(table.rows, allow_nan=False)))


def test_reading_does_not_import_pandas(tmp_path):
    paths = [str(save(tmp_path, kind, [HEADER, *BODY])) for kind in FORMATS]
    script = (
        "import sys, pathlib; from eval_pipeline.tables.read import read_table\n"
        "for path in sys.argv[1:]: read_table(pathlib.Path(path))\n"
        "print('pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, *paths], text=True).strip() == "False"


def test_csv_spectrum(shared_data):
    files = sorted((shared_data / "csv-spectrum" / "csvs").iterdir())
    assert len(files) == 11
    for path in files:
        expected = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_bytes())
        assert [{key: cell or "" for key, cell in row.items()} for row in read_table(path).rows] == expected


def test_sms_collection_loses_no_row_to_its_quotes(shared_data):
    rows = read_table(shared_data / "sms" / "SMSSpamCollection", ReadOptions(header=["label", "text"])).rows
    assert Counter(row["label"] for row in rows) == {"ham": 4827, "spam": 747}
    assert len({row["text"] for row in rows}) == 5171
    assert sum(row["text"].startswith('"') for row in rows) == 54


def test_sms_export_keeps_its_spilled_text(shared_data):
    path = shared_data / "sms" / "spam.csv"
    kept = read_table(path)
    assert Counter(row["v1"] for row in kept.rows) == {"ham": 4825, "spam": 747}
    assert [sum(row[f"column_{n}"] is not None for row in kept.rows) for n in (3, 4, 5)] == [50, 12, 6]
    assert "50 rows, from line 97" in kept.notes[1]
    joined = read_table(path, ReadOptions(unnamed="join"))
    assert joined.columns == ["v1", "v2"]
    assert sum(a["v2"] != b["v2"] for a, b in zip(kept.rows, joined.rows, strict=True)) == 50


def test_banking77(shared_data):
    rows = read_table(shared_data / "banking77" / "test.csv").rows
    assert list(Counter(row["category"] for row in rows).values()) == [40] * 77
    assert sum("\n" in row["text"] for row in rows) == 3
