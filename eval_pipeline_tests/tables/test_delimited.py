import pytest
from pydantic import ValidationError

from eval_pipeline.records.problems import BadInput
from eval_pipeline.tables import limits
from eval_pipeline.tables.options import ReadOptions
from eval_pipeline.tables.read import read_table


@pytest.fixture
def read(tmp_path):
    def read(text, file="labels.csv", expect=(), **options):
        (tmp_path / file).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / file, ReadOptions(**options), expect=expect)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "a;b\nx, y;z\n",
        "a\tb\nx, y\tz\n",
        "a|b\nx, y|z\n",
        "sep=~\na~b\nx, y~z\n",
        '"a","b"\n"x, y","z"',
        'a, b\n"x, y", "z"\n',
    ],
)
def test_the_delimiter_is_found(read, text):
    assert read(text).rows == [{"a": "x, y", "b": "z"}]


def test_a_row_knows_its_line(read):
    assert read('sep=,\na,b\n1,"x\ny\nz"\n\n2,w\n').lines == [3, 7]


def test_one_column_is_not_split(read):
    assert read('text\n"a, b"\nc; d\ne\n').rows == [{"text": "a, b"}, {"text": "c; d"}, {"text": "e"}]


def test_an_unnamed_index_column_is_not_a_title(read):
    assert read(",text\n0,a\n1,b\n").rows[0] == {"column_1": "0", "text": "a"}


def test_every_ragged_row_is_reported(read):
    with pytest.raises(BadInput) as caught:
        read("a,b\n1,2\n3\n4,5\n6,7,8\n9,10,\n")
    assert [(p.line, p.message[:21]) for p in caught.value.problems] == [
        (3, "this row has 1 cell, "),
        (5, "this row has 3 cells,"),
    ]


def test_a_short_header_is_not_taken_for_a_title(read):
    with pytest.raises(BadInput, match="line 2: this row has 3 cells, but the header has 2"):
        read("a,b\n1,2,3\n4,5,6\n")


def test_spilled_text_can_be_joined(read):
    assert read("a,b\n1,x, y,z\n2,w\n", unnamed="join").rows[0] == {"a": "1", "b": "x, y,z"}


def test_a_stray_quote_never_swallows_rows_in_silence(read):
    with pytest.raises(BadInput, match="line 2: a quote opens in this row and never closes"):
        read('a,b\n1,"x\n2,y\n')
    with pytest.raises(BadInput, match="line 2: text follows a closing quote on line 3"):
        read('a,b\n1,"x\n2,y "z"\n')
    assert "line 2 holds what looks like more rows" in read('a,b\n1,"x\n2,y"\n').notes[0]
    assert read('a,b\n1,"x\n2,y\n', quoting=False).rows[0]["b"] == '"x'


def test_tab_separated_quotes_are_judged_by_the_whole_file(read):
    def texts(text, **options):
        return [row["b"] for row in read("a\tb\n" + text, "labels.tsv", **options).rows]

    assert texts('1\t"x ""y"""\n2\t"p\nq"\n') == ['x "y"', "p\nq"]
    assert texts('1\t"x" y\n2\t"z"\n') == ['"x" y', '"z"']
    assert texts('1\tx "y"\n2\t"z"\n') == ['x "y"', '"z"']
    with pytest.raises(BadInput, match=r"line 2: .*quoting: true"):
        texts('1\t"x\n2\ty"\n')
    assert texts('1\t"x\n2\ty"\n', quoting=True) == ["x\n2\ty"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\nx;1,5\n", True),
        ("a;b\nx;1.234,5\n", True),
        ("a;b\nx;1.5\n", False),
        ("a\tb\nx\t1,5\n", True),
        ("a\tb\nx\t1,500\n", False),
        ('a,b\nx,"1,500"\n', False),
    ],
)
def test_the_numbers_tell_whether_a_comma_is_decimal(read, text, expected):
    assert read(text).decimal_comma is expected
    assert read(text, decimal_comma=not expected).decimal_comma is not expected


def test_an_unclear_encoding_is_refused_until_it_is_named(read):
    data = "a,b\n1,Привет\n".encode("cp1251")
    with pytest.raises(BadInput, match=r'line 2: .* reads "1,Привет" in cp1251 and .* encoding: cp1251'):
        read(data)
    named = read(data, encoding="cp1251")
    assert (named.rows[0]["b"], named.notes) == ("Привет", [])
    with pytest.raises(BadInput, match="line 2: the byte 0xCF is not utf-8"):
        read(data, encoding="utf-8")


def test_a_long_cell_is_read_up_to_the_limit(read):
    assert len(read("a,b\n1," + "x" * 200_000).rows[0]["b"]) == 200_000
    with pytest.raises(BadInput, match="line 2: a value is longer than the limit"):
        read("a,b\n1," + "x" * (limits.CELL_CHARACTERS + 1), delimiter=",")


@pytest.mark.parametrize("options", [{"delimiter": ";;"}, {"encoding": "klingon"}, {"encoding": "zip"}])
def test_unusable_options_are_refused(options):
    with pytest.raises(ValidationError):
        ReadOptions(**options)


def test_group_names_above_the_header_are_skipped(read):
    assert read("Case,,Labels,\nid,text,a,b\n1,x,y,z\n").columns == ["id", "text", "a", "b"]


def test_a_markdown_table_is_refused_and_never_read_with_its_rule_as_a_case(read):
    with pytest.raises(BadInput, match="this is a Markdown table"):
        read("| a | b |\n|:---|---|\n| 1 | x y |\n", "labels.md")


def test_files_joined_end_to_end_are_read_as_one(read):
    assert read('\ufeff"a","b"\n1,x\n' * 2).rows == [{"a": "1", "b": "x"}] * 2


def test_a_csv_that_excel_saved_as_one_column_is_explained(read):
    with pytest.raises(BadInput, match="line 1: each row is one cell"):
        read('"a,b"\n"1,x"\n', expect=["a", "b"])
