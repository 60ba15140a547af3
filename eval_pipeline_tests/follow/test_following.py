import json
import os
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from eval_pipeline import evaluate
from eval_pipeline.cli import main
from eval_pipeline.follow.following import close_day, due_days, grade_days
from eval_pipeline.follow.intake import take_in
from eval_pipeline.labels.load import load_suite
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.buying import buy_verdicts
from eval_pipeline.pipeline.calling import call_variant
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.reporting import build_report
from eval_pipeline.pipeline.spending import SpendingLimits
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import digest
from eval_pipeline.store.database import open_store
from eval_pipeline.store.followed_traces import FORMAT, Taken, open_intake
from eval_pipeline.suite.suite_file import read_suite_file
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.paid_projects import MODEL, at_length, billed
from eval_pipeline_tests.support.projects import Heard, Project, wait_until
from eval_pipeline_tests.support.traces import SAMPLES, chat, export, inspect_log, lines, model_span, span

MONDAY, TUESDAY = "2026-03-02", "2026-03-03"


@pytest.fixture
def live(tmp_path):
    project = Project(tmp_path / "live")
    project.configure(follow="traces", checks={"answered": {"type": "expect", "that": "output is not null"}})
    (project.folder / "traces").mkdir()
    return project


def on(day, case_id, **fields):
    return chat(case_id, timestamp=f"{day}T12:00:00Z", **fields)


def grade(project, **flags):
    """The report of each day that was run, by the run's name. What was said is in `project.said`."""
    heard, reports, options = Heard(), {}, RunOptions(**flags)
    project.said = heard.lines

    def run(suite, own):
        scope = call_variant(open_store(), suite, None, own, heard)
        limits = SpendingLimits.of(suite, own.max_cost, own.concurrency, heard)
        close_day(suite, report := build_report(buy_verdicts(RunView.on(open_store(), suite, scope), limits)))
        return reports.setdefault(report.run.name, report)

    project.last = grade_days(load_suite(project.folder), options, heard, run)
    return reports


def totals(reports):
    return {day: (report.cases.total, report.cases.reused) for day, report in reports.items()}


def test_each_day_is_a_run_and_a_late_trace_joins_its_day(live):
    live.write("traces/a.jsonl", lines(on(MONDAY, 1), on(MONDAY, 2, answer=""), on(TUESDAY, 3)))
    reports = grade(live)
    assert totals(reports) == {MONDAY: (2, 0), TUESDAY: (1, 0)}
    assert [report.failure_types for report in reports.values()] == [{"answered": 1}, {}]
    assert totals(grade(live)) == {TUESDAY: (1, 1)}

    (live.folder / "traces/a.jsonl").unlink()
    live.write("traces/late/b.json", json.dumps(on(MONDAY, 4)))
    reports = grade(live)
    assert totals(reports) == {MONDAY: (3, 2), TUESDAY: (1, 1)}
    assert not reports[MONDAY].run.mixed
    assert build_report(Analysis.of_run(read_suite_file(live.folder), MONDAY)).cases.ok == 3
    assert totals(grade(live, name=MONDAY)) == {MONDAY: (3, 3)}


def test_a_repeated_file_counts_once_and_a_reused_id_twice(live):
    for name in ("a", "copy"):
        live.write(f"traces/{name}.jsonl", lines(on(MONDAY, 1), on(MONDAY, None), on(MONDAY, None)))
    live.write("traces/d.jsonl", lines(on(MONDAY, 1, question="Another matter"), on(TUESDAY, 1)))
    assert totals(grade(live)) == {MONDAY: (4, 0), TUESDAY: (1, 0)}


def test_a_conversation_that_went_on_replaces_its_start(live):
    whole = on(MONDAY, 1, usage={"input_tokens": 30})
    start = whole | {"messages": whole["messages"][:1], "usage": {"input_tokens": 10}}
    live.write("traces/a.json", lines(start))
    assert grade(live)[MONDAY].failure_types == {"answered": 1}
    live.write("traces/b.json", lines(whole))
    live.write("traces/c.json", lines(start))
    data = grade(live)[MONDAY].to_json()
    assert (data["cases"]["total"], data["failure_types"], data["cost"]["input_tokens"]) == (1, {}, 30)


def test_half_written_files_wait_and_hold_nothing_up(live):
    whole = {
        "a.jsonl": (
            lines(on(MONDAY, 1)) + json.dumps(on(MONDAY, 2, answer="é"), ensure_ascii=False)
        ).encode(),
        "b.json": json.dumps([on(MONDAY, 3)], indent=1).encode(),
        "c.eval": (SAMPLES / "inspect_shop.eval").read_bytes(),
    }
    for name, data in whole.items():
        cut = data.index("é".encode()) + 1 if name == "a.jsonl" else len(data) // 2
        (live.folder / "traces" / name).write_bytes(data[:cut])
    live.write("traces/d.json.tmp", lines(on(MONDAY, 9)))
    assert totals(grade(live)) == {MONDAY: (1, 0)}
    assert [line.split()[3].rstrip(",:") for line in live.said if line.startswith("Not read")] == list(whole)
    assert live.last.exit_code() == 0
    for name, data in whole.items():
        (live.folder / "traces" / name).write_bytes(data)
    assert list(totals(grade(live)).values()) == [(3, 1), (4, 0)]
    assert not [line for line in live.said if line.startswith("Not read")]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (lines({"turns": "in a new format"}), 3),
        ("{broken\n" + lines(on(MONDAY, 2)), 3),
        (lines(on(MONDAY, 2), {"messages": 7}) + '{"id": 3, "mess', 3),
        (lines(on(MONDAY, 2)) + '{"id": 3, "mess', 0),
        ("", 0),
    ],
    ids=["another format", "a broken line", "a bad record and half a line", "half a line", "empty"],
)
def test_traces_that_cannot_be_read_leave_the_run_incomplete_until_they_are_gone(live, text, code):
    live.write("traces/a.jsonl", lines(on(MONDAY, 1)))
    unread = live.write("traces/b.jsonl", text)
    result = live.cli("run")
    assert (result.exit_code, "not every trace could be read. b.jsonl" in result.stdout) == (code, bool(code))
    unread.unlink()
    assert live.json("run")["cost"]["cap_enforced"]


def test_spans_wait_for_their_root_but_not_for_ever(live):
    tomorrow = datetime.fromtimestamp(time.time() + 86400, UTC).date().isoformat()
    orphan = model_span("7", "lost", 0, 1, 5, trace="b2", at=MONDAY)
    live.write("traces/a.json", lines(export(model_span("2", "1", 1, 2, 10, at=tomorrow), orphan)))
    assert totals(grade(live)) == {MONDAY: (1, 0)}
    assert "Waiting up to an hour for the root span of 1 trace." in live.said
    live.write("traces/b.json", lines(export(span("1", None, 0, 9, at=tomorrow))))
    assert grade(live)[tomorrow].to_json()["cost"]["input_tokens"] == 10
    live.write("traces/c.json", lines(export(model_span("3", "1", 3, 4, 20, at=tomorrow))))
    data = grade(live)[tomorrow].to_json()
    assert (data["cases"]["total"], data["cost"]["input_tokens"]) == (1, 30)


def test_a_sample_is_stable_and_a_larger_one_adds_to_it(live):
    def taken(share):
        live.configure(follow={"folder": "traces", "sample": share}, name=f"share {share}")
        take_in(read_suite_file(live.folder))
        return {case.id for case in load_suite(live.folder).cases}

    live.write("traces/a.jsonl", lines(*(on(MONDAY, n) for n in range(400))))
    tenth, half = taken(0.1), taken(0.5)
    assert 25 <= len(tenth) <= 55 and 170 <= len(half) <= 230 and tenth < half


def test_the_day_follows_the_time_zone_or_else_the_file(live):
    live.configure(follow={"folder": "traces", "timezone": "Asia/Singapore"})
    path = live.write("traces/a.jsonl", lines(chat(1, timestamp=f"{MONDAY}T20:00:00Z"), chat(2)))
    os.utime(path, (noon := datetime.fromisoformat(f"{MONDAY}T04:00:00Z").timestamp(), noon))
    take_in(suite := read_suite_file(live.folder))
    assert {day: list(ids) for day, ids in due_days(suite).items()} == {MONDAY: ["2"], TUESDAY: ["1"]}


def test_a_link_out_of_the_folder_is_not_followed(live, tmp_path):
    (tmp_path / "private.jsonl").write_text(lines(on(MONDAY, 1)))
    (live.folder / "traces/link.jsonl").symlink_to(tmp_path / "private.jsonl")
    with pytest.raises(BadInput, match="no trace to grade yet"):
        grade(live)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"follow": "nowhere"}, "follow.folder: there is no folder nowhere"),
        ({"follow": {"folder": "traces", "sample": 10}}, "follow.sample: it must be less than or equal to 1"),
        ({"variants": {"mine": {"type": "stub"}}}, "variants: `follow` supplies the cases"),
        (
            {"checks": {"verdict": {"type": "label", "expected": "label"}}},
            r"checks.verdict.expected: .*label",
        ),
    ],
)
def test_mistakes_in_suite_yaml(live, sections, message):
    live.configure(**sections)
    with pytest.raises(BadInput, match=message):
        load_suite(live.folder)


@pytest.mark.parametrize("how", ["once", "following", "following before any rating"])
def test_traces_that_nobody_rated_neither_pass_nor_fail(tmp_path, how):
    project, logs = Project(tmp_path / "watch"), Project(tmp_path / "logs")
    traces = lines(*(on(MONDAY, n, liked={0: False, 1: False, 2: True}.get(n)) for n in range(10)))
    logs.write("a.jsonl", lines(on(MONDAY, 9)) if "before" in how else traces)
    flags = ["--score", "liked", *["--follow"] * (how != "once")]
    assert CliRunner().invoke(main, ["import", str(logs.folder), str(project.folder), *flags]).exit_code == 0
    logs.write("a.jsonl", traces)
    report = project.run() if how == "once" else grade(project)[MONDAY]
    rate = report.metrics["pass_rate"]
    assert (report.failure_types, rate.hits, rate.n, report.exit_code()) == ({"liked": 2}, 1, 3, 0)


@pytest.fixture
def judged(live, model_server):
    """Three days, of four, four and one traces, and a judge."""
    model_server.script = lambda request: at_length(request, value={"reason": "Fine.", "verdict": "pass"})
    live.configure(checks={"helps": {"type": "judge", "model": MODEL, "rubric": "It helps."}})
    days = [MONDAY] * 4 + [TUESDAY] * 4 + ["2026-03-04"]
    live.write("traces/a.jsonl", lines(*(on(day, n, question=f"Is {n} odd?") for n, day in enumerate(days))))
    return live


def test_the_days_share_one_cap_and_those_that_it_stopped_are_finished_later(judged, model_server):
    grade(judged, name="2026-03-04")
    each = billed(model_server)
    grade(judged, max_cost=5.9 * each)
    assert len(model_server.requests) > 4 and billed(model_server) <= 6.9 * each
    assert "Calls stopped at the cap in 1 day" in judged.said[-1]
    assert (judged.last.ungraded, judged.last.exit_code()) == (0, 3)
    assert [TUESDAY in reason for reason in judged.last.incomplete] == [True]

    assert list(grade(judged)) == [TUESDAY, "2026-03-04"]
    assert (len(model_server.requests), judged.last.exit_code()) == (9, 0)
    assert list(grade(judged)) == ["2026-03-04"]


def test_a_gate_that_fails_on_an_earlier_day_fails_the_command(live):
    live.configure(gates=["pass_rate >= 0.9"])
    live.write("traces/a.jsonl", lines(on(MONDAY, 1, answer=""), on(TUESDAY, 2)))
    grade(live)
    assert (live.last.exit_code(), live.last.exit_code(gate=True)) == (0, 1)


def test_a_day_of_which_only_some_traces_were_graded_stays_due(live):
    live.write("traces/a.jsonl", lines(on(MONDAY, 1), on(MONDAY, 2), on(TUESDAY, 3)))
    grade(live, limit=1)
    assert list(due_days(load_suite(live.folder))) == [MONDAY]


@pytest.mark.slow
def test_a_day_whose_judging_was_killed_is_finished_by_the_next_run(judged, model_server):
    model_server.script = lambda _: Say(value={"reason": "Fine.", "verdict": "pass"}, delay=0.5)
    process = judged.start("run", "--concurrency", 1)
    wait_until(lambda: len(model_server.requests) >= 2)
    process.kill(), process.communicate()
    assert evaluate(judged.folder, max_cost=0).exit_code() == 3
    assert evaluate(judged.folder).exit_code() == 0
    assert judged.json("report", MONDAY)["metrics"]["pass_rate"]["n"] == 4
    assert len(model_server.requests) <= 10 and not due_days(load_suite(judged.folder))


@pytest.mark.slow
def test_run_on_the_command_line(live):
    assert live.cli("check").exit_code == 0
    live.write("traces/a.jsonl", lines(on(MONDAY, 1, answer=""), on(TUESDAY, 2), on(TUESDAY, 3)))
    assert (live.json("run")["run"], live.json("report")["cases"]["ok"]) == (TUESDAY, 2)
    assert live.json("report", MONDAY)["ranking"][0]["cases"] == ["1"]


def kept_days(project):
    with open_intake(project.folder.name) as intake:
        return [day for day in (MONDAY, TUESDAY) if intake.cases(day)]


def test_pruning_a_day_removes_its_traces_for_good(live):
    live.write("traces/a.jsonl", lines(on(MONDAY, 1), on(TUESDAY, 2)))
    grade(live)
    assert live.json("runs", "--prune", "--keep", 1)["removed"] == [{"run": MONDAY, "results": 1}]
    live.write("traces/a.jsonl", lines(on(MONDAY, 1), on(TUESDAY, 2), on(TUESDAY, 3)))
    assert (totals(grade(live)), kept_days(live)) == ({TUESDAY: (2, 1)}, [TUESDAY])


def test_traces_of_format_1_open_and_those_of_a_later_format_are_refused(live, home):
    live.write("traces/a.jsonl", lines(on(MONDAY, 1)))
    grade(live)
    [path] = home.glob("*/*.db")
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("drop table pruned; pragma user_version = 0")
        live.write("traces/b.jsonl", lines(on(MONDAY, 2)))
        assert totals(grade(live)) == {MONDAY: (2, 1)}
        connection.execute(f"pragma user_version = {FORMAT + 1}")
    with pytest.raises(BadInput, match="from a newer eval-pipeline"):
        grade(live)


def test_a_pruned_trace_with_no_time_does_not_return_when_its_file_grows(live):
    old = live.write("traces/a.jsonl", lines(chat(1), chat(2)))
    os.utime(old, (1e9, 1e9))
    live.write("traces/b.jsonl", lines(on(MONDAY, 9)))
    grade(live)
    live.json("runs", "--prune", "--keep", 1)
    live.write("traces/a.jsonl", lines(chat(1), chat(2), chat(3)))
    assert [report.cases.total for report in grade(live).values()] == [1]


@pytest.mark.parametrize("order", [1, -1])
def test_a_retried_inspect_log_replaces_what_it_retried(live, order):
    for number, path in enumerate(sorted((SAMPLES / "inspect_set").iterdir())[::order]):
        (live.folder / "traces" / f"{number}{path.suffix}").write_bytes(path.read_bytes())
    (report,) = grade(live).values()
    assert (report.cases.total, report.cases.errored, report["cost"]["input_tokens"]) == (6, 0, 360)
    assert report.headline.text.startswith("Nothing grades correctness")


@pytest.mark.parametrize(
    ("record", "key"),
    [
        (inspect_log("C"), ["1", "1", "gpt-4o", "t", f"{MONDAY}T12:00:00 A"]),
        (
            {"timestamp": "x", "simulations": [on(MONDAY, 1, task_id="a", trial=0, reward_info=None)]},
            ["1", "0", "recorded", "", ""],
        ),
        (on(MONDAY, 1, task_id="a", trial=0), ["1", "0", "recorded", "", ""]),
    ],
)
def test_a_trace_that_release_1_took_in_is_not_taken_again(live, record, key):
    record = json.loads(json.dumps(record).replace('"assistant",', '"assistant", "reasoning": "Hm.",'))
    trace = [{"kind": "message", "name": m["role"], "output": m["content"]} for m in chat(1)["messages"]]
    cells = {"input": "q", "time": f"{MONDAY}T12:00:00+00:00", "file": "a.json", "metadata": {}}
    with open_intake("live") as intake, intake.writing():
        intake.put(Taken(MONDAY, "1", digest(key), cells, {"output": "On its way.", "trace": trace}))
    live.write("traces/a.json", json.dumps(record))
    assert totals(grade(live)) == {MONDAY: (1, 0)}


def test_an_unread_usage_count_is_named_once(live):
    for name in "ab":
        odd = model_span("1", None, 0, 1, 5, trace=name, gen_ai__usage__odd_tokens=3)
        live.write(f"traces/{name}.json", json.dumps(export(odd)))
    grade(live)
    assert sum("gen_ai.usage.odd_tokens" in line for line in live.said) == 1


def test_a_session_with_one_message_a_line_counts_once_as_it_grows(live):
    said = [
        {"type": m["role"], "sessionId": "s1", "timestamp": f"{MONDAY}T12:00:00Z", "message": m}
        for m in chat(1)["messages"]
    ]
    live.write("traces/a.jsonl", lines(said[0]))
    take_in(read_suite_file(live.folder))
    live.write("traces/a.jsonl", lines(*said))
    assert totals(grade(live)) == {MONDAY: (1, 0)}
