import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eval_pipeline.tables.cells import (
    as_bool,
    as_date,
    as_id,
    as_ids,
    as_int,
    as_json,
    as_number,
    day_order,
    fold,
)


def test_an_id_is_trimmed_text():
    assert [as_id(value) for value in (" a ", 7, 7.0, "007", 1.5)] == ["a", "7", "7", "007", "1.5"]


@pytest.mark.parametrize(
    ("values", "ids", "notes"),
    [
        (["1.0", "2.0", "x"], ["1", "2", "x"], 1),
        ([1.0, 2.0], ["1", "2"], 1),
        (["1.0", "1.1"], ["1.0", "1.1"], 0),
        ([1.0, 1.1], ["1.0", "1.1"], 0),
        (["1.0", "1"], ["1.0", "1"], 0),
        (["007", None, [1]], ["007", "", ""], 0),
        (["1.23457E+15"], ["1.23457E+15"], 1),
    ],
)
def test_ids_are_mended_only_when_that_is_safe(values, ids, notes):
    assert (as_ids(values)[0], len(as_ids(values)[1])) == (ids, notes)


def test_yes_and_no():
    assert all(as_bool(value) for value in (True, "TRUE", " yes", "1", 1, 1.0))
    assert not any(as_bool(value) for value in (False, "False", "N", "0", 0))


@pytest.mark.parametrize(
    ("text", "decimal_comma"),
    [
        *[(text, False) for text in ("1234.5", "1,234.5", "1.2345E+03", "１２３４.５", "1'234.5")],
        *[(text, True) for text in ("1234,5", "1.234,5", "1\u00a0234,5", "1234.5", 1234.5)],
    ],
)
def test_numbers_as_people_write_them(text, decimal_comma):
    assert as_number(text, decimal_comma) == 1234.5


@settings(derandomize=True, database=None, max_examples=50)
@given(st.integers(-(2**63) + 1, 2**63 - 1), st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_lose_no_digit(whole, number):
    assert as_int(str(whole), False) == as_int(f"{whole:,}.0", False) == whole
    assert as_number(repr(number), False) == as_number(repr(number).replace(".", ","), True) == number


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-31",
        "2024/1/31",
        "31/01/2024",
        "1/31/2024",
        "31.01.2024",
        "31 Jan 2024",
        "January 31, 2024",
        "45322",
        "2024-01-31T00:00:00",
    ],
)
def test_dates_that_can_be_read_one_way(text):
    assert as_date(text, None) == "2024-01-31"


def test_a_column_or_an_option_settles_the_order_of_day_and_month():
    assert (as_date("01/02/2024", True), as_date("01/02/2024", False)) == ("2024-02-01", "2024-01-02")
    assert day_order(["01/02/2024", None, "13/02/2024"]) is True
    assert day_order(["01/02/2024", "2/13/2024"]) is False
    assert day_order(["01/02/2024"]) is None


def test_json_cells():
    assert as_json(' ["a", 1] ') == as_json(["a", 1]) == ["a", 1]


def test_labels_fold():
    assert fold(" Not\u00a0 SCAM ") == "not scam"
    assert fold("Cafe\u0301") == fold("café") != fold("cafe")


@pytest.mark.parametrize(
    ("convert", "value", "message"),
    [
        (as_bool, "maybe", r'^"maybe" is not a yes/no value\. Use true or false\.$'),
        (as_id, " ", "the id is empty"),
        (as_int, "1.5", "not a whole number"),
        (as_int, "1e30", "too large"),
        (as_number, "1,5", "has a decimal comma"),
        *[(as_number, value, "is not a number") for value in ("NaN", "inf", "1e999", "5 kg", "1_0", True)],
        (as_date, "01/02/2024", "could have the day or the month first"),
        (as_date, "2024-02-30", "is not a date"),
        (as_json, "[a]", "is not JSON"),
        (as_json, "[1] 2", "is not JSON"),
    ],
)
def test_a_cell_that_does_not_fit_says_how_to_mend_it(convert, value, message):
    with pytest.raises(ValueError, match=message):
        convert(value)


def test_folding_keeps_an_exponent_apart_and_drops_what_is_invisible():
    assert [fold(text) for text in ("10²³", "m²", "Sp\u200bam\ufeff")] == ["10^23", "m2", "spam"]
