import json

import pytest

from eval_pipeline.records.problems import BadInput
from eval_pipeline.tables import limits
from eval_pipeline.tables.json_records import RecordsInFile, scan_records
from eval_pipeline.tables.read import read_table

ROWS = [{"id": n, "text": f"é🙂 ] }}, {'long ' * n}", "inner": {"list": [1.5, None]}} for n in range(30)]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]
REGULAR = {
    "lines": "\n".join(LINES),
    "lines from Windows": "\ufeff" + "\r\n\r\n".join(LINES) + "\r\n",
    "an array on one line": json.dumps(ROWS, ensure_ascii=False),
    "an indented array": json.dumps(ROWS, indent=2) + "\n",
    "what needs mending": "\n".join([*LINES, '{"id": NaN, "text": "\\ud83d"}']),
}
IRREGULAR = {
    "a line that is cut short": "\n".join([*LINES[:5], LINES[5][:20], *LINES[6:]]),
    "a trailing comma": f"[{','.join(LINES)},]",
    "an array that is not closed": f"[{','.join(LINES)}",
    "no comma": f"[{' '.join(LINES)}]",
    "a key twice": "\n".join([*LINES, '{"id": 1, "id": 2}']),
    "a number among the rows": "\n".join([*LINES, "12345"]),
    "rows under a key": json.dumps({"rows": ROWS}),
    "a code fence": f"```json\n{json.dumps(ROWS)}\n```",
    "bare carriage returns": "\r".join(LINES),
}


def table_or_problems(path):
    try:
        return read_table(path)
    except BadInput as bad:
        return list(bad.problems)


@pytest.mark.parametrize("shape", REGULAR | IRREGULAR)
def test_a_large_file_reads_as_a_small_one_does(shape, tmp_path, monkeypatch):
    path = tmp_path / "rows.json"
    path.write_bytes((REGULAR | IRREGULAR)[shape].encode())
    whole = table_or_problems(path)
    assert scan_records(path, lambda row, _: row) is None
    monkeypatch.setattr(limits, "LARGE_BYTES", 100)
    assert (scan_records(path, lambda row, _: row) is not None) == (shape in REGULAR)
    assert table_or_problems(path) == whole


@pytest.mark.parametrize("shape", REGULAR)
def test_a_record_is_read_again_from_its_place(shape, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LARGE_BYTES", 100)
    path = tmp_path / "rows.json"
    path.write_bytes(REGULAR[shape].encode())
    places, _ = scan_records(path, lambda _, place: place)
    assert [row for _, row in RecordsInFile(path, places)[:30]] == ROWS


def test_lines_that_are_lists_are_not_taken_for_one_array(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LARGE_BYTES", 16)
    path = tmp_path / "chats.jsonl"
    path.write_text('[{"a": 1}, {"a": 2}]\n[{"a": 3}]\n')
    assert scan_records(path, lambda row, place: (place.line, len(row))) == ([(1, 2), (2, 1)], [])


def test_a_large_file_in_another_encoding_is_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LARGE_BYTES", 100)
    path = tmp_path / "rows.jsonl"
    path.write_text("\n".join(LINES), encoding="utf-16")
    assert read_table(path).rows == ROWS
