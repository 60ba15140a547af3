import pytest

from eval_pipeline.records.problems import BadInput
from eval_pipeline.tables.documents import json_text, load_yaml, read_document, read_text


def json_documents(path):
    source = json_text(read_text(path))
    return [(source.line(offset), value) for offset, value in source.documents(path.name)]


@pytest.fixture
def file(tmp_path):
    def file(text):
        (tmp_path / "f").write_text(text, encoding="utf-8")
        return tmp_path / "f"

    return file


def test_json_documents_come_with_their_lines(file):
    assert json_documents(file("\n[1,\n2]")) == [(2, [1, 2])]
    assert json_documents(file('{"a": "x\u2028y"}\n\n{"a": NaN}\n')) == [
        (1, {"a": "x\u2028y"}),
        (3, {"a": None}),
    ]


def test_every_bad_json_line_is_reported(file):
    with pytest.raises(BadInput) as caught:
        json_documents(file('{"a": 1\n{"a": 2}\n{\'a\': 3}\n{"a": 4, "a": 5}\n{"a": "cut'))
    assert [(problem.line, problem.message[:18]) for problem in caught.value.problems] == [
        (1, "the JSON is cut sh"),
        (3, "JSON needs straigh"),
        (4, 'the key "a" occurs'),
        (5, "the JSON is cut sh"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"a": 1},\n]', "line [12]: .*trailing comma"),
        ("// mine\n[1]", "line 1: JSON cannot have comments"),
        ('[{"a": 1},\n{"a": 1, "a": 2}]', 'line 2: the key "a" occurs twice'),
        ("[" * 150 + "]" * 150, "nested deeper than the limit"),
        ("[" * 100_000, "nested deeper than the limit"),
        ('[{"a": 1, "a": 2},\n{"a": ', 'line 1: the key "a" occurs twice'),
        ("[" + "9" * 5000 + "]", "too many digits"),
    ],
    ids=range(7),
)
def test_bad_json_is_explained(file, text, message):
    with pytest.raises(BadInput, match=message):
        json_documents(file(text))


def test_yaml_retypes_only_what_json_would(file):
    text = "[007, no, on, NA, None, 2024-01-02, 1:30, 0x1F, 1_000, +6591234567, .nan, '1', !!str 2]"
    assert load_yaml(file(text))[0] == [
        *("007", "no", "on", "NA", "None", "2024-01-02", "1:30", "0x1F", "1_000", "+6591234567", ".nan"),
        *("1", "2"),
    ]
    assert load_yaml(file("{1: 2, b: -0.5, c: 1e-3, true: false, e: ~, f: }"))[0] == {
        "1": 2,
        "b": -0.5,
        "c": 0.001,
        "true": False,
        "e": None,
        "f": None,
    }


def test_yaml_gives_the_line_of_every_key_and_merges_aliases(file):
    data, lines = load_yaml(file("a: &base\n  x: 1\n  y: [2]\nb:\n  <<: *base\n  x: 3\nc:\n  - *base\n"))
    assert data == {"a": {"x": 1, "y": [2]}, "b": {"x": 3, "y": [2]}, "c": [{"x": 1, "y": [2]}]}
    assert [lines[path] for path in [("a",), ("a", "y", 0), ("b", "y"), ("b", "x"), ("c", 0, "x")]] == [
        *(1, 3, 5, 6, 8)
    ]


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3\n", 'line 3: the key "a" is already on line 1'),
        (BOMB, "aliases expand past the limit"),
        ("a: &a [*a]", "no finished &a"),
        ("- " * 500 + "x", "nested deeper than the limit"),
        ("[" * 200, "nested deeper than the limit"),
        ("a: !!python/object:pathlib.Path {}", "the tag .* is not read"),
        ("a:\n\tb: 1", "line 2: this line is indented with a tab"),
        ("a: 1\nb:\u00a02\nc: 3", "line 2: this line has a no-break space"),
        ("a: 1\nprompt: {{ text }}", "line 2: a key must be plain text"),
        ("a: 1\nb: c: d", "line 2: this is not YAML"),
        ("a: 1\nb: \x00", "line 2: YAML cannot hold the control character"),
        ("a: 1\n---\nb: 2", "line 3: a second YAML document"),
    ],
    ids=range(12),
)
def test_bad_yaml_is_explained(file, text, message):
    with pytest.raises(BadInput, match=message):
        load_yaml(file(text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("text", ["a,b\r\n1,2\r\n", "id,text\n1,£5", "id,text\n1,It’s “late” – señor…\n"])
def test_text_is_read_whatever_it_was_saved_as_and_only_cp1252_says_so(tmp_path, caplog, text, encoding):
    (path := tmp_path / "f").write_bytes(data := text.encode(encoding))
    document = read_document(path, "f")
    assert (read_text(path, str(path)), document.content.encode(document.encoding)) == (text, data)
    assert ("read as cp1252" in caplog.text) is (encoding == "cp1252" and not text.isascii())


def test_an_even_number_of_bytes_is_not_taken_for_utf16(tmp_path):
    (path := tmp_path / "f").write_bytes(b"Resume of Jane Doe\0 page 2\n\n")
    assert read_text(path) == "Resume of Jane Doe\0 page 2\n\n"
    path.write_bytes("a\n“quoted”".encode() + b"\xe9!")
    with pytest.raises(BadInput, match="line 2: the file is not UTF-8"):
        read_text(path)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_is_believed_however_little_of_the_text_is_latin(tmp_path, encoding):
    (path := tmp_path / "labels.csv").write_bytes(
        ("\ufeff" + (text := "退款" * 2000 + "\n")).encode(encoding)
    )
    assert read_text(path) == text


@pytest.mark.parametrize("text", ["page one\x0cpage two", '<meta charset="windows-1252">', "\x1b[31mred"])
def test_any_ascii_file_is_utf8(tmp_path, text):
    (path := tmp_path / "labels.csv").write_text(f"id,text\n1,{text}\n", encoding="ascii")
    assert (read_document(path, "labels.csv").encoding, read_document(path, "labels.csv").notes) == (
        "utf-8",
        [],
    )


ENGLISH = "id,text\n" + "1,Where is my parcel? It was due on Monday.\n" * 300


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Здравствуйте, я хочу вернуть товар, потому что он сломан"),
        ("koi8_r", "Здравствуйте, я хочу вернуть товар, потому что он сломан"),
        ("shift_jis", "返金してください。荷物はどこですか"),
        ("gbk", "我想退货，因为商品已经损坏了，请尽快处理"),
        ("cp1252", "\x1b[31mred\x1b[0m café"),
        ("cp1252", "José"),
        ("cp1252", "Café, £5"),
    ],
)
@pytest.mark.parametrize("above", ["id,text\n", ENGLISH], ids=["alone", "among English"])
def test_an_encoding_that_is_clear_is_detected(tmp_path, encoding, text, above):
    (path := tmp_path / "f").write_bytes(f"{above}2,{text}\n".encode(encoding))
    assert read_text(path) == f"{above}2,{text}\n"


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("mac_roman", "Colis égaré"), ("gbk", "请退款"), ("cp1250", "Łódź"), ("cp1252", "Ü r naïve – “so”…")],
)
@pytest.mark.parametrize("above", ["id,text\n", ENGLISH], ids=["alone", "among English"])
def test_an_unclear_file_that_takes_no_options_must_be_converted(tmp_path, encoding, text, above):
    (path := tmp_path / "f").write_bytes(f"{above}2,{text}\n".encode(encoding))
    with pytest.raises(BadInput, match=r"encoding is unclear.*Save it as UTF-8.*iconv -f") as refusal:
        read_text(path)
    assert "suite.yaml" not in str(refusal.value)
