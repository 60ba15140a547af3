"""Files over `limits.LARGE_BYTES`, which is lowered here, are imported and replayed a record at a time."""

import json
import tracemalloc
from dataclasses import replace

import pytest

from eval_pipeline.grading.engine import grade_rows
from eval_pipeline.importers import chat
from eval_pipeline.importers.importing import import_suite
from eval_pipeline.importers.reading import json_records
from eval_pipeline.importers.source import Source
from eval_pipeline.labels.load import load_for_grading, load_suite
from eval_pipeline.records.problems import BadInput
from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline.suite.follow import FieldNames
from eval_pipeline.tables import limits
from eval_pipeline.tables.json_records import RecordPlace
from eval_pipeline.variants.file_hashes import content_hashed, text_hash


@pytest.fixture
def all_is_large(monkeypatch):
    monkeypatch.setattr(limits, "LARGE_BYTES", 1000)


def row(number, length=2000, **cells):
    trace = [{"kind": "tool", "name": f"tool_{number}", "output": "é" * length}]
    return {"id": number, "output": "spam", "trace": trace} | cells


def record(project, **variants):
    for name, rows in variants.items():
        project.write(f"{name}.jsonl", "\n".join(json.dumps(one, ensure_ascii=False) for one in rows))
    project.configure(variants={name: {"type": "recorded", "file": f"{name}.jsonl"} for name in variants})


def test_each_case_is_replayed_with_its_own_trace(project, all_is_large):
    project.cases(3)
    record(project, old=[row(3), row(1, error="timed out"), row(2, length=1)])
    view = project.analyse().view
    results = [one.result for one in view.rows]
    traces = view.traces([result.id for result in results])
    assert [(r.error, traces[r.id][0].name, len(traces[r.id][0].output)) for r in results] == [
        ("timed out", "tool_1", 2000),
        (None, "tool_2", 1),
        (None, "tool_3", 2000),
    ]


def test_loading_a_suite_keeps_no_traces_in_memory(project, all_is_large):
    project.cases(100)
    record(project, old=[row(n, length=50_000) for n in range(1, 101)])
    load_suite(project.folder)
    tracemalloc.start()
    load_suite(project.folder)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (project.folder / "old.jsonl").stat().st_size / 4


def test_a_bad_trace_or_cell_is_reported_with_its_line(project, all_is_large):
    project.cases(3)
    record(project, old=[row(1), row(2, trace=[{"kind": "odd", "name": "x" * 2000}]), row(3, steps="many")])
    with pytest.raises(BadInput) as raised:
        load_suite(project.folder)
    found = [(problem.line, problem.message[:8]) for problem in raised.value.problems]
    assert found == [(2, "the trac"), (3, "in steps")]
    assert len(load_for_grading(project.folder).cases) == 3


def test_a_report_is_out_of_date_once_the_file_has_changed(project, all_is_large):
    project.cases(2)
    record(project, old=[row(1), row(2)])
    project.run()
    assert not project.json("report").get("out_of_date")
    record(project, old=[row(1), row(2, output="ham")])
    assert project.json("report")["out_of_date"] == ["old.jsonl changed"]


def test_a_gap_in_a_large_file_is_compared_as_in_a_small_one(project, monkeypatch):
    project.cases(4)
    record(project, old=list(map(row, (1, 2, 3, 4))), new=list(map(row, (1, 2, 3))))
    project.run("old")
    project.run("new")
    small = project.cli("compare", "old", "new", "--gate")
    monkeypatch.setattr(limits, "LARGE_BYTES", 1000)
    large = project.cli("compare", "old", "new", "--gate")
    assert (large.exit_code, large.stdout) == (3, small.stdout)


@pytest.mark.parametrize("end", [b"\r\nrest\r", b"\r\r\n", b"\rx", b"\r\n\0"])
def test_a_large_file_has_the_hash_of_its_content(end, tmp_path, all_is_large):
    content = b"a\r\n".ljust(limits.MIB - 1, b"x") + end
    (tmp_path / "file").write_bytes(content)
    assert text_hash(tmp_path / "file") == (content_hashed(content)[0], None)


@pytest.mark.parametrize("as_array", [False, True])
def test_a_large_log_is_imported_as_a_small_one_is(as_array, tmp_path, monkeypatch):
    said = [{"role": "user", "content": "Où?"}, {"role": "assistant", "content": "Bearer abcdefgh12345678x"}]
    chats = [{"id": n, "reward": n % 2, "messages": said} for n in range(250)]
    log = tmp_path / "log.json"
    log.write_text(json.dumps(chats) if as_array else "\n".join(map(json.dumps, chats)))

    def imported(folder):
        summary = import_suite(log, folder, FieldNames())
        return summary, {path.name: path.read_bytes() for path in folder.rglob("*.*")}

    small = imported(tmp_path / "small")
    monkeypatch.setattr(limits, "LARGE_BYTES", 1000)
    assert imported(tmp_path / "large") == small
    assert (small[0].cases, small[0].notes[-1]) == (250, "replaced what looks like a secret with [redacted].")


def grades_and_loads(analysis, rows):
    loaded = []
    context = replace(analysis.context, traces=lambda ids: loaded.extend(ids) or analysis.view.traces(ids))
    return grade_rows(rows, analysis.settings.checks, context), loaded


def test_checks_that_read_traces_share_one_load_of_each(project):
    project.cases(250)
    record(project, old=[row(n, length=1) for n in range(1, 251)])
    of_a_turn = {"type": "no_tool_errors", "turn": 1}
    project.configure(checks={"tools": of_a_turn, "again": of_a_turn})
    analysis = project.analyse()
    graded, loaded = grades_and_loads(analysis, analysis.view.rows)
    assert [one.outcome for one in graded] == ["passed"] * 250
    assert len(loaded) == 250


def test_an_imported_log_is_graded_from_only_the_traces_with_a_tool_s_error(project):
    def trace(value, **tool):
        score = {"name": "reward", "value": value, "reason": "It was\nrude. " * 100}
        return [{"kind": "tool", "name": "look", **tool}, {"kind": "event", "name": "score", "input": score}]

    project.cases(4)
    traces = [trace(1), trace(0), trace(1, error="down"), trace(1, may_have_failed=True)]
    record(project, old=[row(n, trace=steps) for n, steps in enumerate(traces, 1)])
    score = {"type": "recorded_score", "score": "reward"}
    project.configure(checks={"tools": {"type": "no_tool_errors"}, "reward": score})
    analysis = project.analyse()
    rows = analysis.view.rows
    graded, loaded = grades_and_loads(analysis, rows)
    assert [one.outcome for one in graded] == ["passed", "failed", "failed", "ungraded"]
    assert loaded == [rows[2].result.id, rows[3].result.id]

    in_format_1 = [replace(one, result=replace(one.result, scores=None, tool_errors=None)) for one in rows]
    assert grades_and_loads(analysis, in_format_1)[0] == graded
    seen_in_requests = replace(rows[3], result=replace(rows[3].result, requests=2, tool_errors=[]))
    assert grades_and_loads(analysis, [seen_in_requests])[0] == graded[3:]


@pytest.mark.parametrize("failing", [0, 1, 120])
def test_failures_are_printed_one_by_one_as_one_json_list(failing, project):
    project.labels([(n, "text", "ham" if n < failing else "spam") for n in range(121)])
    record(project, old=[row(n, length=1) for n in range(121)])
    project.run()
    printed = project.cli("failures", "--json").stdout
    assert printed == json.dumps(failures := json.loads(printed), indent=2) + "\n"
    assert [one["trace"][0]["name"] for one in failures] == [f"tool_{n}" for n in range(failing)]


def chats(*numbers):
    said = [{"role": "user", "content": "Where?"}, {"role": "assistant", "content": "Here. " * 50}]
    return "".join(json.dumps({"id": n, "reward": 1, "messages": said}) + "\n" for n in numbers)


@pytest.mark.parametrize("then", [chats(5, 6, 7, 8), "", None], ids=["rotated", "emptied", "moved"])
def test_a_log_that_is_replaced_while_it_is_read_is_refused(then, tmp_path, all_is_large):
    (log := tmp_path / "log.jsonl").write_text(chats(1, 2, 3, 4))
    records = json_records(log, source := Source("log.jsonl"))
    log.unlink() if then is None else log.write_text(then)
    with source.reading():
        chat.FORMAT.read(source, records, FieldNames())
    assert not source.recordings
    assert [one.message for one in source.problems] == ["the file changed while it was read. Try again."]


def test_a_log_that_grows_while_it_is_read_gives_what_it_held(tmp_path, all_is_large):
    (log := tmp_path / "log.jsonl").write_text(chats(1, 2, 3, 4))
    records = json_records(log, Source("log.jsonl"))
    log.write_text(chats(1, 2, 3, 4, 5))
    assert [record["id"] for _, record in records] == [1, 2, 3, 4]


def test_a_trace_is_never_replayed_from_an_edited_row(project, all_is_large, monkeypatch):
    project.cases(2)
    record(project, old=[row(1), row(2)])
    path, read = project.folder / "old.jsonl", RecordPlace.read

    def read_after_an_edit(place, file):
        path.write_bytes(path.read_bytes().replace(b"tool_1", b"tool_9"))
        return read(place, file)

    monkeypatch.setattr(RecordPlace, "read", read_after_an_edit)
    assert "old.jsonl changed after it was read" in project.cli("run").output


def test_an_input_called_trace_is_matched_in_any_letter_case(project, all_is_large):
    rows = [row(1), row(2)]
    cases = [{"Trace": one["trace"], "label": "spam"} for one in rows]
    project.write("cases.jsonl", "\n".join(map(json.dumps, cases)))
    record(project, old=[{"trace": one["trace"], "output": "spam"} for one in rows])
    project.configure(cases={"file": "cases.jsonl", "input": ["Trace"]})
    assert [one.result and one.result.output for one in project.analyse().view.rows] == ["spam", "spam"]


@pytest.mark.parametrize("large_bytes", [1000, limits.LARGE_BYTES])
def test_the_app_notices_that_a_recorded_file_is_back(project, large_bytes, monkeypatch):
    monkeypatch.setattr(limits, "LARGE_BYTES", large_bytes)
    project.cases(2)
    record(project, old=[row(1), row(2)])
    project.run()
    opened, path = OpenSuite(project.folder), project.folder / "old.jsonl"
    moved = path.rename(project.folder / "moved")
    assert "no longer loads" in opened.review().view.out_of_date[0]
    moved.rename(path)
    assert opened.review().view.out_of_date == ()
    path.rename(moved)
    assert "no longer loads" in opened.review().view.out_of_date[0]
