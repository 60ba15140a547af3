import json

import pytest

from eval_pipeline.records.annotation import Annotation
from eval_pipeline.store.annotations import append_annotations
from eval_pipeline.triage.agreement import people_agreement
from eval_pipeline_tests.support.reviewing import (
    MODES,
    PARCEL,
    PRIZE,
    SETTINGS,
    Visitor,
    give,
    inbox,
    lines,
    record,
    reviewed,
    seen,
    served,
)


@pytest.fixture
def opened(project):
    return inbox(project)


@pytest.fixture
def team(opened):
    with served(opened) as site:
        yield Visitor(site, "ann"), Visitor(site, "bob")


def test_people_get_different_cases_which_all_count_as_drawn_at_random(opened, team):
    offered = []
    for _ in range(4):
        forms = [person.get("/next").form("decide") for person in team]
        offered += [form["id"][0] for form in forms]
        for person, form in reversed(list(zip(team, forms, strict=True))):
            person.post("decide", form | {"mode": PARCEL})
    assert len(set(offered)) == opened.review().ranking.drawn == 8


def test_the_last_case_is_offered_with_the_name_of_who_has_it(opened, team):
    for case in range(2, 13):
        give(opened, case, PRIZE)
    team[0].get("/next")
    assert "ann has this case open too" in team[1].get("/next").text


@pytest.mark.parametrize("choice", [{"mode": PRIZE}, {"act": "label_wrong"}, {"act": "clear"}])
def test_a_decision_made_without_seeing_another_is_a_disagreement_to_settle(opened, team, project, choice):
    ann, bob = team
    first, second = (person.get("/case", id="1").form("decide") for person in team)
    ann.post("decide", first | {"mode": PARCEL})
    told = bob.post("decide", second | choice)

    assert f"ann decided case 1 otherwise: {PARCEL}" in told["say"]
    assert reviewed(opened, 1).finding.confirmed == [PARCEL]
    assert any("People disagree on 1 case (1)" in text for text in project.json("report")["warnings"])
    assert "Settle 1 disagreement" in ann.get("/ranking").text

    bob.post("settle", bob.get(told["go"]).form("clash") | {"keep": told["undo"][0]})
    decision = reviewed(opened, 1).decision
    assert (decision.clashes, decision.label_wrong) == ([], choice.get("act") == "label_wrong")
    assert decision.modes == {"clear": [], "label_wrong": [PARCEL]}.get(choice.get("act"), [PRIZE])


def test_a_decision_that_was_on_the_screen_can_be_changed_and_the_command_line_says_so(opened, team, project):
    give(opened, 1, PARCEL)
    team[1].post("decide", team[1].get("/case", id="1").form("decide") | {"mode": PRIZE})
    assert (reviewed(opened, 1).decision.modes, opened.review().clashing) == ([PRIZE], [])
    assert (
        f"Who decided what ann, {lines(opened)[0].time[:10]}: {PARCEL}" in team[0].get("/case", id="1").text
    )
    assert people_agreement(opened.review().decisions) == []

    done = project.cli("annotate", "1", "2", "--mode", PARCEL)
    assert done.stderr == f"In case 1 this replaces what bob decided: {PRIZE}.\n"
    assert [reviewed(opened, case).decision.modes for case in (1, 2)] == [[PARCEL], [PARCEL]]
    assert project.cli("annotate", "3", "nope", "--mode", PARCEL).exit_code == 2
    assert reviewed(opened, 3).decision.modes == []


def test_blind_second_opinions_measure_agreement_and_settling_leaves_it_as_it_was(opened, team):
    ann, bob = team
    for case in range(1, 11):
        give(opened, case, PARCEL if case <= 5 else PRIZE, note="A HINT")
    for _ in range(10):
        page = bob.get("/second")
        assert not any(word in page.body.decode() for word in ("A HINT", "chose", "aria-pressed", "Confirm"))
        form = page.form("decide")
        bob.post("decide", form | {"mode": PARCEL if int(form["id"][0]) <= 3 else PRIZE})
    give(opened, 4, PRIZE)

    # Chance alone agrees on 0.5 × 0.3 + 0.5 × 0.7 = 0.5, and (0.8 − 0.5) / 0.5 = 0.6.
    [pair] = people_agreement(opened.review().decisions)
    assert (pair.one, pair.other, pair.agreed, pair.n, pair.kappa.value) == (
        "ann",
        "bob",
        8,
        10,
        pytest.approx(0.6),
    )
    text = ann.get("/team").text
    assert "ann and bob 8 of 10" in text and "Settle 1 disagreement" in text


def test_two_people_audit_different_cases_and_a_finished_audit_lists_the_differences(project):
    judge = "  polite: {type: recorded_judge, verdict: \"topic = 'lunch'\", reason: \"'too blunt'\"}\n"
    opened = inbox(project, SETTINGS + judge + MODES)
    with served(opened) as site:
        ann, bob = Visitor(site, "ann"), Visitor(site, "bob")
        first, second = ann.get("/audit").form("audit"), bob.get("/audit").form("audit")
        assert first["id"] != second["id"]
        ann.post("audit", first | {"verdict": "pass"})
        assert "Theirs counts" in bob.post("audit", first | {"verdict": "fail"})["say"]
        given = [int(first["id"][0])]
        while form := (page := ann.get("/audit")).form("audit"):
            ann.post("audit", form | {"verdict": "pass"})
            given.append(int(form["id"][0]))
    differing = sum(case <= 12 for case in given)
    assert f"Where people and the judge differ {differing} cases" in page.text
    assert page.text.count("too blunt") == differing > 0


def conversation(tool, prompt="Be kind.", tokens=5):
    return {
        "trace": [
            {"kind": "message", "name": "system", "output": prompt},
            {"kind": "model", "name": "haiku", "usage": {"input_tokens": tokens}},
            {"kind": "tool", "name": tool},
        ]
    }


def test_a_decision_is_about_one_trace_and_one_that_names_none_is_about_all(project):
    opened = inbox(project, answers={1: conversation("refund"), 2: conversation("refund")})
    give(opened, 1, PARCEL, step=3, note="refunded")
    old = seen(opened, 2)
    earlier = Annotation(
        "ann", case_id="2", input_hash=old.input_hash, output_hash=old.output_hash, modes=[PRIZE]
    )
    append_annotations(opened.folder, earlier)

    record(project, "mine.jsonl", {1: conversation("cancel"), 2: conversation("cancel")})
    project.run()
    other = reviewed(opened, 1)
    assert (other.decision.modes, other.decision.step, other.decision.notes, other.proposed) == (
        [],
        None,
        [],
        PARCEL,
    )
    assert reviewed(opened, 2).decision.modes == [PRIZE]
    give(opened, 2, PARCEL)
    assert opened.review().decisions.cases_by_mode()[PRIZE] == {"2"}

    record(project, "mine.jsonl", {1: conversation("refund", "Be brief.", 9), 2: conversation("refund")})
    project.run()
    assert [(d.modes, d.step) for n in (1, 2) for d in [reviewed(opened, n).decision]] == [
        ([PARCEL], 3),
        ([PRIZE], None),
    ]


def test_of_two_annotations_that_say_nothing_of_what_was_seen_the_later_wins(opened):
    case = seen(opened, 1)
    about = {"format": 1, "case_id": "1", "input_hash": case.input_hash, "output_hash": case.output_hash}
    said = [
        about | {"id": n, "time": n, "author": n, "modes": [mode]}
        for n, mode in (("a", PARCEL), ("b", PRIZE))
    ]
    (opened.folder / "annotations.jsonl").write_text("\n".join(map(json.dumps, said)), encoding="utf-8")
    assert (reviewed(opened, 1).decision.modes, opened.review().clashing) == ([PRIZE], [])


@pytest.mark.parametrize("modes", ["", MODES], ids=["before there are modes", "with modes"])
def test_skipping_leads_to_no_case_that_somebody_else_has_open_or_noted(project, modes):
    with served(inbox(project, SETTINGS + modes)) as site:
        people, read = [Visitor(site, "ann"), Visitor(site, "bob")], []
        pages = [person.get("/next") for person in people]
        for turn in range(8):
            person, page = people[turn % 2], pages[turn % 2]
            read.append(page.form("noting")["id"][0])
            person.post("note", page.form("noting") | {"text": "x", "draft": f"{turn:016}", "version": "1"})
            pages[turn % 2] = person.get(next(a["href"] for _, a in page.tags if a.get("data-key") == "j"))
            assert pages[0].form("noting")["id"] != pages[1].form("noting")["id"]
    assert modes or len(set(read)) == 8


def test_a_guest_who_gives_a_name_stays_one_person(opened):
    with served(opened) as site:
        for browser, case in (("first", "1"), ("second", "2")):
            site.post(
                "decide",
                site.get("/case", id=case).form("decide") | {"mode": PARCEL},
                {"cookie": f"review_browser={browser}"},
            )
        site.post("name", {"author": "Dana"}, {"cookie": "review_browser=second"})
        page = Visitor(site, "Dana").get("/second")
    assert reviewed(opened, 2).decision.author == "Dana" and "case 1 1 on offer" in page.text


def test_a_second_opinion_can_be_skipped_or_name_several_modes(opened, team):
    give(opened, 1, PARCEL, PRIZE)
    give(opened, 2, PARCEL, PRIZE)
    first = team[1].get("/second")
    second = team[1].get(next(a["href"] for _, a in first.tags if a.get("data-key") == "j")).form("decide")
    assert second["id"] != first.form("decide")["id"]
    team[1].post("decide", second | {"act": "ticked", "modes": [PRIZE, PARCEL]})
    assert people_agreement(opened.review().decisions)[0].agreed == 1


@pytest.mark.parametrize("how", ["undo", "undecided again"])
def test_a_decision_that_its_author_took_back_is_no_part_of_the_agreement(opened, team, how):
    bob = team[1]
    give(opened, 1, PARCEL)
    told = bob.post("decide", bob.get("/second").form("decide") | {"mode": PARCEL})
    assert people_agreement(opened.review().decisions)[0].n == 1
    if how == "undo":
        bob.post("undo", {"ids": told["undo"]})
    else:
        bob.post("decide", bob.get("/case", id="1").form("decide") | {"act": "clear"})
    assert people_agreement(opened.review().decisions) == []
