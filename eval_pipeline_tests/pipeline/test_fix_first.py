"""From failures to the ranking."""

import pytest

from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.replayed import With, replay

MODES = {
    "invented contact details": {"harm": 3, "about": "A phone number that nobody gave."},
    "genuine bank message not trusted": {"harm": 2, "about": "A real bank alert taken for a scam."},
    "skipped pattern tool": {"harm": 1, "about": "Never looked anything up."},
}


def ranked(report):
    return [(row["mode"], row["confirmed"], row["proposed"], row["priority"]) for row in report["ranking"]]


def test_priority_is_count_times_harm_and_a_tie_goes_to_the_larger_count(project):
    replay(project, [("a", "b"), ("a", "b"), ("a", "a"), ("a", "a"), ("a", "a"), ("a", "b")], modes=MODES)
    assert project.run()["provisional"]
    project.decide("invented contact details", 4)
    project.decide("skipped pattern tool", 1, 2)
    project.decide("genuine bank message not trusted", 6)
    report = project.json("report")
    assert ranked(report) == [
        ("invented contact details", 1, 0, 3),
        ("skipped pattern tool", 2, 0, 2),
        ("genuine bank message not trusted", 1, 0, 2),
    ]
    assert (report["provisional"], report["ranking"][0]["cases"]) == (False, ["4"])


def test_named_harms_weigh_1_3_and_9_and_no_harm_the_middle(project):
    counts = {"low": 10, "medium": 4, "high": 2, "unweighed": 1}
    checks = {name: {"type": "expect", "that": f"output <> '{name}'"} for name in counts}
    modes = {name: {"check": name} | ({} if name == "unweighed" else {"harm": name}) for name in counts}
    replay(project, [("a", name) for name, n in counts.items() for _ in range(n)], checks=checks, modes=modes)
    rows = project.run().ranking.rows
    assert [(r.mode, r.priority, r.harm_assumed) for r in rows] == [
        ("high", 18, False),
        ("medium", 12, False),
        ("low", 10, False),
        ("unweighed", 3, True),
    ]


def test_an_advisory_check_counts_its_mode_by_distinct_cases_with_no_review(project):
    lazy = With(output="a", trace=[])
    checks = {"looked": {"type": "tool_called", "tool": "look_up", "advisory": True}}
    replay(
        project,
        [("a", (lazy, lazy))],
        checks=checks,
        modes={"lazy": {"harm": 2, "check": "looked"}},
        run={"repeats": 2},
    )
    report = project.run()
    assert (ranked(report), report["provisional"], report.failures) == ([("lazy", 1, 0, 2)], False, [])


def test_with_no_modes_types_are_ranked_and_the_report_says_how_to_add_some(project):
    replay(project, [("a", "b"), ("a", "b"), ("b", "a")])
    assert [row.mode for row in project.run().ranking.rows] == [
        "verdict: a taken for b",
        "verdict: b taken for a",
    ]
    assert "name the causes with `eval-pipeline review`" in project.cli("report").stdout


def test_a_word_match_is_only_a_suggestion(project):
    replay(project, [("real bank alert", "scam"), ("zebra", "yak"), ("gnu", "yak")], modes=MODES)
    report = project.run()
    assert (ranked(report), report["proposer"]) == ([("unclassified", 0, 3, 6)], None)
    suggested = [failure["proposal"]["mode"] for failure in project.json("failures")]
    assert suggested == ["genuine bank message not trusted", "unclassified", "unclassified"]


def test_the_triage_model_is_paid_once_a_failure_and_a_person_overrules_it(project, model_server):
    def script(request):
        mode = "made up" if "message 2" in request.prompt else "skipped pattern tool"
        return Say(value={"reason": "no tool was called", "mode": mode})

    model_server.script = script
    replay(project, [("a", "b")] * 3 + [("a", "a")], modes=MODES, triage={"model": "claude-haiku-4-5"})
    report = project.run()
    assert ranked(report) == [("skipped pattern tool", 0, 2, 2), ("unclassified", 0, 1, 2)]
    assert report["proposer"] == "claude-haiku-4-5"
    assert report["cost"]["by_purpose"]["triage"]["calls"] == 3
    assert project.json("failures")[0]["proposal"]["reason"] == "no tool was called"

    project.decide("invented contact details", 1)
    project.configure(modes=MODES | {"skipped pattern tool": MODES["skipped pattern tool"] | {"harm": 2}})
    assert ranked(project.run(fresh=True))[:2] == [
        ("invented contact details", 1, 0, 3),
        ("skipped pattern tool", 0, 1, 2),
    ]
    assert len(model_server.requests) == 3


def test_no_model_is_called_unless_the_suite_names_one(project, model_server):
    replay(project, [("a", "b")], modes=MODES)
    project.run()
    assert model_server.requests == []


@pytest.mark.parametrize(("output", "confirmed"), [("b", 1), ("c", 0)])
def test_a_decision_carries_over_only_to_the_same_output(project, output, confirmed):
    replay(project, [("a", "b"), ("a", "a")], modes=MODES)
    project.run()
    project.decide("skipped pattern tool", 1)
    replay(project, [("a", output), ("a", "A")])
    assert ranked(project.run()) == [("skipped pattern tool", confirmed, 1 - confirmed, 1)]


def test_a_note_survives_a_misspelt_mode(project):
    replay(project, [("a", "b")], modes=MODES)
    project.run()
    result = project.cli("annotate", 1, "--mode", "skiped pattern tool", "--note", "[red]odd[/]")
    assert result.exit_code == 2
    assert 'Did you mean "skipped pattern tool"?' in result.stderr
    assert "[red]odd[/]" in project.cli("failures").stdout
