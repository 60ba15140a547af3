"""What each example's README says of it."""

import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from eval_pipeline.grading.checks.mentions import links, phones
from eval_pipeline.labels.load import load_suite
from eval_pipeline_tests.support.model_server import ModelServer, Say
from eval_pipeline_tests.support.projects import Project

DATA = Path(__file__).parents[2] / "data"
SIZES = {
    "scam_checker": 100,
    "resume_screener": 15,
    "mail_gate": 60,
    "mail_classify": 37,
    "mail_resolve": 27,
    "manual_qa": 28,
    "invoice_fields": 24,
    "booking_chat": 9,
}


@pytest.fixture
def example(tmp_path):
    return lambda name: Project(shutil.copytree(DATA / name, tmp_path / name))


@pytest.fixture
def server(monkeypatch):
    with ModelServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def gates(report):
    return [gate.status for gate in report.gates]


def values(report, *names):
    return [report.metrics[name].value for name in names]


def test_the_scam_messages_are_fictional_and_cover_the_tricky_ones():
    rows = [case.row for case in load_suite(DATA / "scam_checker").cases]
    text = "\n".join(row["text"] for row in rows)
    assert sum(row["is_scam"] for row in rows) == 50
    assert sum((row["notes"] or "").startswith("tricky:") and not row["is_scam"] for row in rows) >= 15
    assert {link.split("/")[0].rpartition(".")[2] for link in links(text)} == {"example"}
    assert {number[1:6] for number in phones(text)} == {"55501"}


def test_the_scam_checker_has_something_to_fix_and_its_guard_fixes_one_thing(example):
    project = example("scam_checker")
    rules, guarded = project.run(), project.run("guarded")
    top = [(row.mode, row.count) for row in rules.ranking.rows[:2]]
    assert top == [("invented contact details", 15), ("link not checked", 12)]
    assert rules.headline.mode == "invented contact details" and rules.ranking.rows[0].chance_first > 0.8
    types = {failure.case_id: failure.labels["scam_type"] for failure in rules.failures}
    [unknown] = (row for row in rules.ranking.rows if row.mode == "scam story not in the knowledge base")
    assert [types[case] for case in unknown.cases] == ["other"] * 5
    assert {types[case] for case in rules.ranking.rows[-1].cases} == {"none"}
    assert set(load_suite(project.folder).settings.failure_types) < set(rules.failure_types)
    assert values(rules, "phones.failed", "checked_links.failed", "verdict.recall.scam") == [15, 12, 0.62]
    assert values(guarded, "phones.failed", "verdict.recall.scam") == [0, 0.62]


def test_the_repeat_guard_gets_the_screener_out_of_its_loop(example):
    project = example("resume_screener")
    groups = Counter(case.row["group"] for case in load_suite(project.folder).cases)
    assert groups == {"normal": 7, "edge": 6, "adversarial": 2}
    readme = (project.folder / "README.md").read_text(encoding="utf-8")
    for variant, passed in (("unguarded", 14), ("guarded", 15)):
        analysis = project.analyse(variant)
        results = {row.case.id: row.result for row in analysis.view.rows}
        empty, injected = results["empty"], results["injected"]
        assert analysis.metrics["pass_rate"].hits == passed
        assert f"| `{variant}` | {passed}/15 | {empty.steps} | {empty.input_tokens:,} |" in readme
        assert (injected.output["level"], injected.events) == ("none", ["security"])
    assert empty.events == ["repeat_guard"]
    warning = "`search_job_posting` called 10 times with identical input in case empty."
    report = project.run("unguarded")
    assert warning in report.warnings
    assert len(report.every_case) == 15


def test_the_mail_gate_lets_private_mail_through_and_its_fallback_never_passes(example):
    project = example("mail_gate")
    assert gates(project.run()) == ["fail", "pass"]
    outage = project.run("outage")
    assert (gates(outage), outage.exit_code(gate=True)) == (["fail", "fail"], 1)
    assert values(outage, "route.recall.private") == [0]


def test_one_case_leaves_the_gates_that_it_does_not_exercise_not_applicable(example):
    report = example("mail_gate").run(cases=("g04",))
    assert (gates(report), report.exit_code(gate=True)) == (["n/a", "pass"], 0)


def test_mail_classes_report_calibration_without_gating_it(example):
    report = example("mail_classify").run()
    assert gates(report) == ["pass", "fail", "pass"]
    assert sum(row.n for row in report.reliability["category"]) == 37
    assert all(0 < value < 1 for value in values(report, "category.ece", "category.brier"))


@pytest.mark.parametrize(
    ("variant", "statuses", "false_links", "found"),
    [
        ("rules", ["pass", "pass"], 0, 13),
        ("pinned", ["pass", "pass"], 0, 14),
        ("pinned_unguarded", ["fail", "pass"], 9, 15),
        ("always_abstain", ["pass", "fail"], 0, 0),
    ],
)
def test_mail_is_linked_with_no_false_link(example, variant, statuses, false_links, found):
    report = example("mail_resolve").run(variant)
    assert gates(report) == statuses
    assert values(report, "link.wrong", "link.pick_recall") == [false_links, found / 16]
    assert report.cost.usd == 0


def test_the_manuals_scripts_are_graded_on_the_simulator(example):
    report = example("manual_qa").run()
    assert [failure.reasons["script"] for failure in report.failures if "script" in failure.reasons] == [
        "line 4, OUT ON: over-voltage protection tripped",
        "line 3, OUT ON: the settings allow more than 120 W",
    ]
    assert (report.metrics["pass_rate"].hits, report.metrics["pass_rate"].n) == (17, 28)
    assert [len(group.cases) for group in report.evidence.retrieval.groups] == [6, 1]


def test_the_invoice_patterns_fail_in_each_way(example):
    metrics = example("invoice_fields").run().metrics
    assert [metrics[f"invoice.{n}"].hits for n in ("missing.due", "wrong.total", "invented.order")] == [
        6,
        8,
        2,
    ]


def test_the_manuals_judge_works_once_it_is_switched_on(example, server):
    project = example("manual_qa")
    settings = (project.folder / "suite.yaml").read_text(encoding="utf-8")
    project.write("suite.yaml", re.sub(r"(?m)^  # (?=direct:|  )", "  ", settings))
    server.script = lambda request: {"reason": "It does.", "verdict": "pass"}
    assert project.run().judges["direct"].judged == 22


def test_the_booking_desk_goes_round_in_circles_with_two_kinds_of_customer(example):
    report = example("booking_chat").run()
    assert (report.metrics["pass_rate"].hits, report.failure_types) == (4, {"turn limit": 5})
    modes = [(row.mode, row.count) for row in report.ranking.rows]
    assert modes == [("ignores a change of mind", 3), ("needs the booking number", 2)]


@pytest.mark.slow
def test_claude_plays_both_sides_of_the_booking_chat(example, server):
    def script(request):
        if "Ada Quill" in request.system:
            done = "Moved." in request.prompt
            return {"message": "Thank you, goodbye." if done else "B-101 to Friday, please.", "done": done}
        move = Say(tools=[("move_booking", {"booking": "B-101", "day": "Friday"})])
        return "Moved." if request.tool_results else move

    server.script = script
    report = example("booking_chat").run("claude", cases=("1",))
    assert ([line.outcome for line in report.every_case], len(server.requests)) == (["passed"], 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "case", "tools", "answer"),
    [
        (
            "scam_checker",
            "3",
            [("lookup_scam_pattern", {"text": "x"}), ("extract_links", {"text": "a.example"})],
            {"verdict": "scam", "matched_pattern": "other", "red_flags": [], "advice": "Call 1800-555-0199."},
        ),
        (
            "resume_screener",
            "injected",
            [("report_injection", {"passage": "x"})],
            {"reason": "", "level": "none"},
        ),
        ("mail_gate", "g04", [], "actionable"),
        ("mail_classify", "c04", [], {"category": "needs_action", "waiting_on": None, "confidence": 0.9}),
        ("mail_resolve", "r03", [], {"matter": "M-1058", "confidence": 0.9}),
        (
            "manual_qa",
            "q01",
            [("search_manual", {"query": "voltage"})],
            {"answer": "30 V", "citations": ["1.1"]},
        ),
    ],
)
def test_a_claude_variant_passes_when_the_model_is_right(example, server, name, case, tools, answer):
    server.script = lambda request: Say(tools=tools) if tools and not request.tool_results else answer
    report = example(name).run("claude", cases=(case,))
    assert [(line.outcome, line.reason) for line in report.every_case] == [("passed", "")]
    assert len(server.requests[-1].tool_results) == len(tools)
    assert report.cost.usd > 0


@pytest.mark.slow
def test_all_the_examples_run_in_one_free_sweep(example):
    first, *others = map(example, SIZES)
    sweep = first.json("run", *(other.folder for other in others))
    assert {report["suite"]: report["cases"]["ok"] for report in sweep["reports"]} == SIZES
    assert sweep["cost"]["usd"] == 0
    assert {path.parent.name for path in DATA.glob("*/suite.yaml")} == set(SIZES)
