import datetime

import openpyxl
import pytest

from eval_pipeline.records.problems import BadInput
from eval_pipeline.tables.options import ReadOptions
from eval_pipeline.tables.read import read_table


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, grid in sheets.items():
        sheet = book.create_sheet(title)
        for cells in grid:
            sheet.append(cells)
    return book


@pytest.fixture
def read(tmp_path):
    def read(book, expect=(), **options):
        book.save(tmp_path / "labels.xlsx")
        return read_table(tmp_path / "labels.xlsx", ReadOptions(**options), expect=expect)

    return read


def test_cells_read_as_a_person_sees_them(read):
    cells = [1.0, 0.1 + 0.2, True, datetime.datetime(2024, 1, 2), datetime.datetime(2024, 1, 2, 3, 4), "007"]
    row = read(workbook(a=[list("abcdef"), cells])).rows[0]
    assert list(row.values()) == ["1", "0.3", "true", "2024-01-02", "2024-01-02 03:04:00", "007"]


def test_several_sheets_need_a_choice_unless_only_one_fits(read):
    book = workbook(Notes=[["read me"]], Train=[["text"], ["a"]], Test=[["text", "label"], ["b", "x"]])
    with pytest.raises(BadInput, match='several sheets could hold the table: "Train", "Test"'):
        read(book, ["text"])
    assert read(book, sheet="train").rows == read(book, sheet=2).rows == [{"text": "a"}]
    table = read(book, ["text", "label"])
    assert table.rows == [{"text": "b", "label": "x"}]
    assert table.notes[0].startswith('read the sheet "Test"')
    with pytest.raises(BadInput, match='Did you mean "Train"'):
        read(book, sheet="Trian")


def test_empty_and_hidden_sheets_are_passed_over(read):
    book = workbook(a=[["text"], ["a"]], b=[], c=[["text"], ["c"]])
    book["c"].sheet_state = "hidden"
    assert read(book).rows == [{"text": "a"}]


def test_errors_and_uncomputed_formulas_do_not_pass_as_empty_cells(read):
    table = read(workbook(a=[["id", "label"], [1, "#N/A"], [2, "=A2"]]))
    assert [row["label"] for row in table.rows] == ["#N/A", None]
    assert "error in 1 cell, from B2" in table.notes[0]
    assert "1 formula with no saved value as empty, from B3" in table.notes[1]


def test_a_merged_label_goes_to_each_of_its_rows(read):
    book = workbook(a=[["text", "label"], ["a", "spam"], ["b", None], ["c", None]])
    book["a"].merge_cells("B2:B3")
    table = read(book)
    assert [row["label"] for row in table.rows] == ["spam", "spam", None]
    assert "merged cells" in table.notes[0]


def test_a_stray_cell_in_the_far_corner_is_refused_before_it_fills_memory(read):
    book = workbook(a=[["text"], ["a"]])
    book["a"]["ZZ1000000"] = "x"
    with pytest.raises(BadInput, match="1,000,000 rows × 702 columns, past the limit"):
        read(book)


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (7, "000", "007"),
        (2134, "00000", "02134"),
        (123456, "000", "123456"),
        (21341234, "00000\\-0000", "02134-1234"),
        (501, "[<=99999]00000;00000-0000", "00501"),
        (21341234, "[<=99999]00000;00000-0000", "02134-1234"),
        (42, '"ORD-"0000', "ORD-0042"),
        ("7", "000", "7"),
        (2.5, "000", "2.5"),
        (3, "0.000", "3"),
        (1250, '"$"#,##0.00', "1250"),
        (1, "00%", "1"),
    ],
)
def test_a_code_keeps_the_zeros_that_it_is_shown_with(read, value, number_format, text):
    book = workbook(a=[["plain", "code"], [7, value]])
    book["a"]["B2"].number_format = number_format
    assert read(book).rows == [{"plain": "7", "code": text}]
