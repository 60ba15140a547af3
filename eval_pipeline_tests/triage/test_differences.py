import json
from dataclasses import replace

import pytest

from eval_pipeline.comparison.comparing import CompareOptions, compare
from eval_pipeline.comparison.lineup import chosen_runs
from eval_pipeline.export.run_files import analysis_of_file
from eval_pipeline.labels.load import load_suite
from eval_pipeline.records.grade import Outcome
from eval_pipeline.triage.references import find_differences
from eval_pipeline.triage.tools import EvidenceSettings
from eval_pipeline_tests.support.projects import Project
from eval_pipeline_tests.support.replayed import With, replay

SCORE = {"reward": {"type": "score"}}


def did(score, *calls):
    steps = [{"kind": "tool", "name": name, "input": given, **dict(rest)} for name, given, *rest in calls]
    return With(output=score, trace=steps)


def expecting(project, *cases, **sections):
    """Each case is its expected calls, and its results."""
    pairs = [
        (json.dumps([{"name": n, "arguments": a} for n, a in calls]), results) for calls, results in cases
    ]
    replay(project, pairs, **{"checks": SCORE, "evidence": {"expected_calls": "label"}} | sections)


def firsts(project):
    return [
        f["difference"] and [f["difference"][k] for k in ("kind", "tool", "step", "arguments")]
        for f in project.json("failures")
    ]


def test_a_tool_that_the_check_ignores_is_no_difference(project):
    check = {"type": "expected_calls", "expected": "label", "ignore": ["submit_result"]}
    made = did(0, ("submit_result", {}), ("refund", {"order": 8}))
    expecting(project, ([("refund", {"order": 7})], made), checks={"calls": check})
    project.run()
    assert firsts(project) == [["arguments", "refund", 2, ["order"]]]


def test_an_unknown_key_of_an_expected_call_is_named_before_any_call(project):
    check = {"type": "expected_calls", "expected": "label"}
    replay(project, [("book", did(1)), ('[{"name": "book", "seat": 2}]', did(1))], checks={"calls": check})
    [note] = load_suite(project.folder).notes
    assert 'line 3, label: an expected call has the unknown key "seat"' in note


def test_each_kind_of_difference_is_a_row_of_the_ranking(project):
    refund = ("refund", {"order": 7, "items": ["a", "b"]})
    expecting(
        project,
        ([], did(0, ("get_order", {}), refund)),
        ([], did(0, refund)),
        ([refund], did(0, ("refund", {"order": 8, "items": ["b", "a"], "why": "asked"}))),
        ([refund], did(0, (*refund, ("error", "no such order")))),
        ([refund], did(0, refund)),
        ([], did(1, refund)),
    )
    report = project.run()
    assert firsts(project) == [
        ["extra", "refund", 2, []],
        ["extra", "refund", 1, []],
        ["arguments", "refund", 1, ["order"]],
        ["missing", "refund", 1, []],
        None,
    ]
    assert [(row["mode"], row["cases"]) for row in report["ranking"]] == [
        ("extra call to refund", ["1", "2"]),
        ("missing call to refund", ["4"]),
        ("wrong arguments to refund", ["3"]),
        ("unclassified", ["5"]),
    ]
    assert (report["differences"][0]["results"], report["differences"][0]["passed"]) == (2, 1)
    assert "taken to change nothing: get_order." in report["evidence_notes"][-1]


def test_a_check_that_names_the_failure_keeps_its_rows(project):
    expecting(project, ([], did("x", ("refund", {}))), checks={"said": {"type": "exact", "value": "y"}})
    report = project.run()
    assert report["ranking"][0]["mode"].startswith("said")
    assert report["differences"][0]["name"] == "extra call to refund"


def test_read_only_overrules_the_guess(project):
    expecting(project, ([], did(0, ("get_token", {}), ("ping", {}))))
    project.run()
    assert firsts(project) == [["extra", "ping", 2, []]]
    project.configure(evidence={"expected_calls": "label", "read_only": ["pi*"]})
    assert firsts(project) == [["extra", "get_token", 1, []]]


@pytest.mark.parametrize(
    ("tool", "changes"),
    [
        *(
            (t, False)
            for t in (
                "getUser",
                "web_search",
                "mcp__db__list_rows",
                "transfer_to_human_agents",
                "think",
                "slack_get_channels",
                "get_book",
                "db.query",
            )
        ),
        *(
            (t, True)
            for t in (
                "transfer_money",
                "check_in",
                "add_to_list",
                "get_or_create_user",
                "ship",
                "checkout",
                "execute_query",
                "stop_compute_instance",
                "drop_view",
                "issue_check",
                "shopping_list_add",
                "search_replace",
            )
        ),
    ],
)
def test_a_tool_is_read_only_if_its_name_says_so(tool, changes):
    assert EvidenceSettings().changes_state(tool) is changes


def test_an_argument_that_differs_between_two_passes_is_no_difference(project):
    def mail(score, to, body):
        return did(score, ("send", {"to": to, "body": body}))

    results = (mail(1, "ann", "Hi"), mail(1, "ann", "Hello"), mail(0, "bob", "Hey"), mail(0, "ann", "Dear"))
    replay(project, [("", results)], checks=SCORE, run={"repeats": 4})
    project.run()
    assert firsts(project) == [["arguments", "send", 1, ["to"]], None]


def test_an_argument_that_one_case_leaves_free_is_compared_in_the_others(project):
    def seats(*chosen):
        return "", tuple(did(int(n < 2), ("book", {"seat": seat})) for n, seat in enumerate(chosen))

    replay(project, [seats(1, 2, 3), seats(1, 1, 3), seats(1, 1, 3)], checks=SCORE, run={"repeats": 3})
    project.run()
    assert firsts(project) == [None, *[["arguments", "book", 1, ["seat"]]] * 2]


def test_the_tools_taken_as_read_only_are_named_when_they_hide_every_difference(project):
    expecting(project, ([("get_paid", {})], did(0, ("get_paid", {"n": 1}))))
    assert "taken to change nothing: get_paid." in project.run()["evidence_notes"][-1]


def test_a_difference_that_describes_few_of_the_failures_is_not_the_headline(project):
    expecting(project, *[([], did(0, ("refund", {})))] * 3, *[([], did(0))] * 7)
    headline = project.run()["headline"]
    assert headline["mode"] is None and headline["text"].startswith("Most failures are unexplained: 7 of 10")


def test_an_earlier_passing_run_is_the_reference_and_a_later_one_is_not(project):
    for name, result in [("zero", did(0)), ("good", did(1, ("book", {"n": 1}))), ("bad", did(0))]:
        replay(project, [("", result)], checks=SCORE)
        project.run(name=name)
    [failure] = project.json("failures", "bad")
    assert (failure["difference"]["kind"], failure["difference"]["reference"]) == (
        "missing",
        "the run good, where it passed",
    )
    assert project.json("failures", "zero")[0]["difference"] is None
    headline = project.json("report", "zero")["headline"]
    assert headline["mode"] is None and headline["text"].startswith("No cause is known yet")


def test_expected_calls_that_cannot_be_read_are_named(project):
    replay(
        project, [('[{"nom": 1}]', did(0, ("book", {})))], checks=SCORE, evidence={"expected_calls": "label"}
    )
    assert "label is not a list of calls in 1 case, such as 1" in project.run()["evidence_notes"][0]
    project.configure(evidence={"expected_calls": "lable"})
    assert 'Did you mean "label"?' in project.cli("check").stderr


@pytest.mark.parametrize(("field", "found"), [("expected_tools", True), ("actions", False), ("tags", False)])
def test_import_finds_expected_calls_but_not_a_copy_of_those_that_were_made(tmp_path, field, found):
    def record(n):
        call = {"id": "1", "function": {"name": "book", "arguments": "{}"}}
        messages = [{"role": "user", "content": "hi"}, {"role": "assistant", "tool_calls": [call]}]
        return {"id": n, "score": n, "messages": messages, field: ["book"] * (1 if field == "actions" else n)}

    log, project = tmp_path / "log.json", Project(tmp_path / "suite")
    log.write_text(json.dumps([record(0), record(1)]), encoding="utf-8")
    assert Project(log).cli("import", project.folder).exit_code == 0
    assert (
        f"expected_calls: {field}" in (project.folder / "suite.yaml").read_text(encoding="utf-8")
    ) is found


def test_tau_bench_ends_on_differences_and_passing_repeats_give_the_same(shared_data, tmp_path):
    project = Project(tmp_path / "airline")
    assert (
        Project(shared_data / "tau-bench" / "gpt-4o-airline.json").cli("import", project.folder).exit_code
        == 0
    )
    analysis = project.analyse()
    report = project.json("report")
    assert report["headline"]["mode"] == "extra call to cancel_reservation"
    sizes = {group["name"]: group["results"] for group in report["differences"]}
    assert sum(sizes.values()) == 112 and sorted(sizes.values())[-3:] == [15, 16, 21]
    assert [row["mode"] for row in report["ranking"]] == [
        *(r["mode"] for r in report["ranking"] if r["mode"] in sizes),
        "unclassified",
    ]
    assert report["patterns"] == []

    expected = firsts(project)
    project.edit("suite.yaml", "  expected_calls: info.task.actions\n", "")
    passes = {g.case_id for g in analysis.grades if g.outcome == "passed"}
    pairs = [
        (a, b)
        for f, a, b in zip(analysis.failures, expected, firsts(project), strict=True)
        if f.case_id in passes
    ]
    assert (len(pairs), sum((a and a[:3]) == (b and b[:3]) for a, b in pairs)) == (60, 57)

    # Each case's passes are called failures in turn, so that they are compared with the other passes.
    view = analysis.view
    for repeat in range(4):
        pairs = [(r, g) for r, g in zip(view.rows, analysis.grades, strict=True) if g.outcome == "passed"]
        graded = [replace(g, outcome=Outcome.FAILED) if g.repeat == repeat else g for _, g in pairs]
        found = find_differences(
            [r for r, _ in pairs], graded, EvidenceSettings(), {}, [], view.traces, lambda _: []
        )
        assert found.by_failure == {} and found.notes[0].startswith("0 of ")


REFUND, CANCEL = ("refund", {"order": 7}), ("cancel", {"order": 7})
RIGHT, EXTRA, MISSING = did(1, REFUND), did(0, REFUND, CANCEL), did(0)


@pytest.mark.parametrize(
    ("after", "cases_left"),
    [
        ([EXTRA, MISSING, MISSING, RIGHT], 3),
        ([MISSING, MISSING, MISSING, RIGHT], 3),
        ([EXTRA, RIGHT, RIGHT, RIGHT], 3),
        ([EXTRA, EXTRA, EXTRA, RIGHT], 3),
        ([RIGHT, MISSING, MISSING, RIGHT], 0),
        ([EXTRA, MISSING, MISSING, EXTRA], 6),
    ],
    ids=["the same", "fails otherwise", "another row is mended", "takes another's place", "mended", "grows"],
)
def test_with_repeats_a_row_moves_only_with_its_own_failures(project, after, cases_left):
    for results in ([EXTRA, MISSING, MISSING, RIGHT], after):
        expecting(project, *[([REFUND], tuple(results))] * 12)
        project.run(fresh=True)
    row = project.json("compare", "--target", "extra call to cancel")["modes"]["extra call to cancel"]
    assert (row["a"], row["b"]) == (3, cases_left)


def test_a_pin_without_traces_does_not_take_the_calls_that_it_lacks_for_missing(project):
    expecting(project, *[([REFUND], EXTRA)] * 6, *[([REFUND], RIGHT)] * 6)
    project.run()
    project.json("pin")
    pinned = analysis_of_file(load_suite(project.folder), project.folder / "baseline.jsonl")
    assert (pinned.view.file.has_traces, len(pinned.failures), pinned.evidence.differences) == (False, 6, [])


@pytest.mark.parametrize(("check", "is_pinned"), [("score", False), ("recorded_score", True)])
def test_a_pin_holds_a_recorded_score_only_if_a_check_reads_it(project, check, is_pinned):
    score = {"kind": "event", "name": "score", "input": {"name": "reward", "value": 0, "reason": "Private."}}
    reads = {"type": check} | ({"score": "reward"} if is_pinned else {})
    replay(project, [("[]", With(output=0, trace=[score]))], checks={"reward": reads})
    project.run()
    project.json("pin")
    assert (project.folder / "baseline.jsonl").read_text().count("Private.") == is_pinned


def test_a_row_that_is_mended_in_one_repeat_of_ten_is_gone_whatever_the_rounding(project):
    for first in (EXTRA, RIGHT):
        expecting(project, *[([REFUND], (first, MISSING, MISSING, *[RIGHT] * 7))] * 12)
        project.run()
    runs = chosen_runs(load_suite(project.folder), [])
    row = compare(*runs, CompareOptions("extra call to cancel")).modes["extra call to cancel"]
    assert (row.change.b, len(row.gone)) == (0, 12)
