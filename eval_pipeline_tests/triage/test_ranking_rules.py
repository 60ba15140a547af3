"""What counts in the ranking."""

import pytest

from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.replayed import With, replay
from eval_pipeline_tests.support.reviewing import served

MODES = {"parcel": {"harm": 1, "about": "A parcel."}, "prize": {"harm": 1, "about": "A prize."}}
TRIAGE = {"model": "claude-haiku-4-5"}


def rows(report):
    return {
        row["mode"]: (row["confirmed"], row["proposed"], row["estimate"]["value"])
        for row in report["ranking"]
    }


def follow_the_queue(site, n, mode_of, query=""):
    for _ in range(n):
        page = site.get(site.get(f"/next?{query}").headers["location"])
        form = {a["name"]: a["value"] for tag, a in page.tags if tag == "input" and a.get("type") == "hidden"}
        assert "drawn at random" in page.text
        assert site.post("decide", form | {"mode": mode_of(int(form["id"]))}).status == 200


def last_of_the_queue(project, n):
    return [finding.case_id for finding in OpenSuite(project.folder).review().queue.waiting[-n:]]


def test_hand_picked_decisions_count_only_for_themselves(project):
    replay(project, [("a", "b")] * 60, modes=MODES)
    project.run()
    project.decide("parcel", *last_of_the_queue(project, 7))
    report = project.json("report")
    assert rows(report) == {"parcel": (7, 0, 7), "unclassified": (0, 53, 53)}
    assert report["ranking"][0]["estimate"] == {"value": 7, "low": 7, "high": 60, "method": "bounds"}
    assert (report["unexplained"], report["headline"]["mode"]) == (53, None)
    assert report["headline"]["text"].startswith("Most failures are unexplained: 53 of 60 failing cases.")
    assert {name: len(ids) for name, ids in report["triage"]["unexplained_groups"].items()} == {
        "verdict: a taken for b": 53
    }


def test_the_queues_decisions_stand_for_the_rest_and_overturn_hand_picked_ones(project):
    replay(project, [("a", "b")] * 160 + [("b", "a")] * 40, modes={"x": {}, "y": {}})
    project.run()
    project.decide("y", *[case for case in last_of_the_queue(project, 120) if int(case) > 160][:20])
    with served(OpenSuite(project.folder)) as site:
        follow_the_queue(site, 15, lambda case: "x" if case <= 160 else "y")
    report = project.json("report")
    x, y = report["ranking"][:2]
    assert (x["mode"], x["confirmed"], y["confirmed"], report["triage"]["drawn"]) == ("x", 12, 23, 15)
    assert x["estimate"]["low"] <= 160 <= x["estimate"]["high"] and x["estimate"]["value"] == pytest.approx(
        160, abs=10
    )
    assert report["headline"]["text"].startswith("Fix this first: x (about 1")

    assert project.run(fresh=True)["triage"]["drawn"] == 15
    replay(project, [("a", "b")] * 160 + [("b", "c")] * 40)
    assert project.run()["ranking"][0]["estimate"]["method"] == "bounds"


def test_picking_by_hand_after_a_sample_counts_no_case_twice(project):
    replay(project, [("a", "b")] * 100, modes={"x": {}, "y": {}})
    project.run()
    order = last_of_the_queue(project, 100)
    truth = {int(case): "xy"[n % 2] for n, case in enumerate(order)}
    with served(OpenSuite(project.folder)) as site:
        follow_the_queue(site, 20, truth.get)
    project.decide("x", *order[40::2])
    found = rows(project.json("report"))
    assert (found["x"], found["y"]) == ((40, 0, 50), (10, 0, 50))


def test_a_sample_does_not_stand_for_failures_that_came_after_it(project):
    replay(project, [("a", "b")] * 20 + [("a", "a")] * 80, modes={"x": {}, "y": {}})
    project.run()
    with served(OpenSuite(project.folder)) as site:
        follow_the_queue(site, 10, lambda _: "x")
    assert rows(project.json("report"))["x"] == (10, 0, 20)
    project.labels([(i, f"message {i}", "a" if i <= 20 else "b") for i in range(1, 101)])
    report = project.run()
    assert (rows(report)["x"], report["headline"]["mode"]) == ((10, 0, 10), None)


def test_a_filtered_queue_or_many_skips_is_picking_by_hand(project):
    replay(project, [("a", "b")] * 30, modes=MODES)
    project.run()
    order = last_of_the_queue(project, 30)
    with served(OpenSuite(project.folder)) as site:

        def is_drawn(query):
            return "drawn at random" in site.get(site.get(f"/next?{query}").headers["location"]).text

        assert is_drawn(f"skip={order[0]}")
        assert not is_drawn("&".join(f"skip={case}" for case in order[:3]))
        assert not is_drawn(f"q=message+{max(order[5:], key=int)}")
        follow_the_queue(site, 6, lambda _: "parcel", f"skip={order[0]}")
    assert project.json("report")["triage"]["drawn"] == 6


def test_a_when_confirms_failures_only_and_needs_no_review(project):
    modes = {"odd": {"when": "id::int % 2 = 1"}, "both": {"check": "verdict", "when": "output = 'c'"}}
    replay(project, [("a", "b"), ("a", "c"), ("a", "a"), ("a", "b")], modes=modes)
    report = project.run()
    assert rows(report) == {"both": (1, 0, 1), "odd": (1, 0, 1), "unclassified": (0, 1, 1)}
    assert report["triage"]["undecided"] == 1
    project.configure(modes={"odd": {"when": "lable = 'a'"}})
    assert 'Did you mean "label"?' in project.cli("check").stderr
    assert 'The `when` of the mode "odd" counts nothing' in project.json("report")["warnings"][-1]


def test_a_judges_verdict_is_only_proposed_and_stops_counting_when_people_mostly_overrule_it(project):
    checks = {"rude": {"type": "recorded_judge", "verdict": "output"}}
    replay(project, [("a", "fail")] * 30, checks=checks, modes=MODES | {"rude": {"check": "rude"}})
    report = project.run()
    assert (rows(report), report["provisional"]) == ({"rude": (0, 30, 30)}, True)
    cases = last_of_the_queue(project, 10)
    project.decide("rude", *cases[:4])
    project.decide("parcel", *cases[4:9])
    assert rows(project.json("report"))["rude"] == (4, 21, 25)
    project.decide("parcel", cases[9])
    assert rows(project.json("report")) == {
        "parcel": (6, 0, 6),
        "rude": (4, 0, 4),
        "unclassified": (0, 20, 20),
    }


@pytest.mark.parametrize("right", [True, False])
def test_a_model_counts_unless_it_is_no_better_than_the_majority_guess(project, model_server, right):
    def script(request):
        return Say(value={"mode": "prize" if right and "Output: c" in request.prompt else "parcel"})

    model_server.script = script
    replay(project, [("a", "b"), ("a", "c")] * 15, modes=MODES, triage=TRIAGE)
    project.run()
    for case in last_of_the_queue(project, 10):
        project.decide("parcel" if int(case) % 2 else "prize", case)
    report = project.json("report")
    assert report["unexplained"] == (0 if right else 20)
    assert ("does not count" in project.cli("report").stdout) is not right


def test_a_word_match_counts_once_it_has_beaten_the_majority_guess_and_agreement_is_history(project):
    replay(project, [("a", "parcel"), ("a", "prize")] * 20, modes=MODES)
    assert rows(project.run()) == {"unclassified": (0, 40, 40)}
    assert project.json("failures")[0]["proposal"]["mode"] == "parcel"
    cases = last_of_the_queue(project, 30)
    for mode, odd in (("parcel", 1), ("prize", 0)):
        project.decide(mode, *[case for case in cases if int(case) % 2 == odd][:5])
    report = project.json("report")
    assert (rows(report), report["proposer"]) == (
        {"parcel": (5, 15, 20), "prize": (5, 15, 20)},
        "text similarity",
    )
    assert "Close behind is" in report["headline"]["text"]

    project.configure(modes={"parcel": {"about": "prize prize"}, "prize": {"about": "parcel parcel"}})
    assert (project.json("report")["triage"]["agreed"], project.json("report")["triage"]["disagreed"]) == (
        10,
        0,
    )


def test_a_modes_examples_come_from_any_run(project):
    def failing(word):
        return With(output="b", trace=[{"kind": "message", "name": "assistant", "output": word}])

    replay(project, [("a", failing("zebra")), ("a", failing("quokka")), ("a", "a")], modes={"x": {}, "y": {}})
    project.run()
    for case, mode in ((1, "x"), (2, "y")):
        assert project.cli("annotate", case, "--mode", mode, "--step", 1).exit_code == 0
    replay(project, [("a", "a"), ("a", "a"), ("a", failing("quokka"))])
    project.run()
    assert project.cli("annotate", 3, "--step", 1).exit_code == 0
    [failure] = project.json("failures")
    assert failure["proposal"]["mode"] == "y" and "quokka" in failure["proposal"]["reason"]


def test_a_mode_is_gone_only_from_cases_that_pass_or_that_somebody_decided(project, model_server):
    model_server.script = lambda r: Say(
        value={"mode": "parcel" if "Output: b" in r.prompt else "unclassified"}
    )
    replay(project, [("a", "b")] * 6, modes=MODES, triage=TRIAGE)
    project.run(name="before")
    project.decide("parcel", 3)
    replay(project, [("a", "a")] * 2 + [("a", "c")] * 4)
    project.run(name="after")
    project.decide("prize", 3)
    parcel = project.json("compare", "before", "after")["modes"]["parcel"]
    assert (parcel["gone"], parcel["undecided"], parcel["b"], parcel["verdict"]) == (
        ["1", "2", "3"],
        ["4", "5", "6"],
        3,
        None,
    )


def test_a_when_is_not_gone_from_a_case_in_which_a_person_still_finds_it(project):
    replay(project, [("a", "b")] * 3, modes={"x": {"when": "output = 'b'"}})
    project.run(name="before")
    replay(project, [("a", "c")] * 3)
    project.run(name="after")
    project.decide("x", 2)
    change = project.json("compare", "before", "after")["modes"]["x"]
    assert (change["gone"], change["b"]) == (["1", "3"], 1)


def test_a_pinned_run_keeps_the_traces_that_a_when_reads(project):
    failed = With(output="b", trace=[{"kind": "tool", "name": "find", "error": "down"}])
    replay(project, [("a", failed)] * 3)
    project.run(name="one")
    bare, traced = project.folder / "bare.jsonl", project.folder / "traced.jsonl"
    assert project.cli("pin", "one", "--out", bare).exit_code == 0
    project.configure(modes={"x": {"when": "len(tool_errors) > 0"}})
    assert 'the mode "x" now reads them. Pin it again' in project.cli("compare", bare, "one").stderr
    assert project.cli("pin", "one", "--out", traced).exit_code == 0
    change = project.json("compare", traced, "one")["modes"]["x"]
    assert (change["a"], change["b"]) == (3, 3)


def test_the_headline_names_no_mode_while_more_is_ungraded_than_failed(project):
    replay(project, [("a", "b")] * 2 + [("", "a")] * 5, modes={"x": {"when": "true"}})
    report = project.run()
    assert report["headline"]["mode"] is None and not report["triage"]["settled"]
    assert report["headline"]["text"].startswith("Too much is ungraded to say what to fix first: 5 cases")
