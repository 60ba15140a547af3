"""The app on an agent's imported runs, which have repeats, long traces and long names."""

import json

import pytest

from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline_tests.support.reviewing import Keyboard, give, inbox, served

pytestmark = pytest.mark.slow
EXTRA, WRONG = "extra call to cancel_reservation", "wrong arguments to update_reservation_flights_and_seats"


@pytest.fixture
def airline(project):
    """Cases 1 to 3 fail by `EXTRA` and 4 and 5 by `WRONG`, at step 25 of 30 and in each of four repeats."""

    def trace(case, repeat):
        steps = [
            {"kind": "message", "name": "user", "output": f"Turn {n}\nof try\n{repeat}"} for n in range(30)
        ]
        steps[24] = {"kind": "tool", "name": (EXTRA if case < 4 else WRONG).split()[-1], "input": {"id": "B"}}
        return [*steps, {"kind": "event", "name": "score", "input": {"name": "reward", "value": 0}}]

    wanted = [{"name": WRONG.split()[-1], "arguments": {"id": "A"}}]
    cases = [{"id": n, "text": f"request {n}", "calls": wanted * (n > 3)} for n in range(1, 6)]
    results = [
        {"id": n, "repeat": r, "output": "Done.", "trace": trace(n, r)} for n in range(1, 6) for r in range(4)
    ]
    for name, rows in (("labels.jsonl", cases), ("mine.jsonl", results)):
        project.write(name, "\n".join(map(json.dumps, rows)))
    project.write(
        "suite.yaml",
        """\
        cases: {file: labels.jsonl, input: [text]}
        variants: {mine: {type: recorded, file: mine.jsonl}}
        run: {repeats: 4}
        checks: {reward: {type: recorded_score, score: reward}}
        evidence: {expected_calls: calls}
        """,
    )
    assert project.run().ranking.failing == 5
    with served(OpenSuite(project.folder)) as site:
        yield site


def ranked(tab):
    """Each row's mode and cases."""
    rows = tab.page.locator("#ranking tbody tr").all()
    return [(row.locator("[data-row]").inner_text(), row.locator("td").nth(1).inner_text()) for row in rows]


def test_one_click_makes_a_difference_a_mode_which_keeps_its_cases_when_renamed(airline, browser):
    tab = Keyboard(browser, f"{airline.url}/ranking")
    tab.click("Make a mode", "#ranking")
    assert ranked(tab) == [(EXTRA, "3"), ("unclassified", "2")]
    tab.click("Make a mode")
    tab.click("Modes", "header")
    tab.click("Edit")
    tab.page.fill("dialog[open] [name='now.name']", "too eager")
    tab.click("Save", "dialog[open]")
    tab.click("Ranking", "header")
    assert ranked(tab) == [("too eager", "3"), (WRONG, "2")]
    assert "Make a mode" not in tab.text() and "provisional" in tab.text("#state")


def test_notes_count_once_and_the_drafts_keep_each_group_and_are_ranked_when_accepted(airline, browser):
    tab = Keyboard(browser, airline.url)
    for case in (1, 2, 4):
        tab.page.goto(f"{airline.url}/case?id={case}&repeat=2")
        tab.wait()
        tab.page.fill("#note", "Never asks first")
        tab.click("Ranking", "header")
    assert "3 noted" in tab.text(".tiles")
    tab.page.click(".tiles a[href*=noted]")
    tab.page.wait_for_selector(".cases")
    assert tab.page.locator(".cases tbody td:first-child").all_inner_texts() == ["1 #2", "2 #2", "4 #2"]

    tab.click("Modes", "header")
    tab.click("Draft modes")
    names = [box.input_value() for box in tab.page.locator("[name^='name.']").all()]
    assert names == ["Never asks first", EXTRA, WRONG]
    tab.page.fill("[name='name.2']", "too eager")
    tab.click("Accept the ticked")
    tab.click("Ranking", "header")
    assert ranked(tab) == [("too eager", "3"), (WRONG, "2")]
    assert "Never asks first (suggested for" in tab.text("#uncounted")
    browser.grant_permissions(["clipboard-read", "clipboard-write"])
    tab.click("Copy the brief")
    tab.page.wait_for_selector("#toast:has-text('Copied')")
    assert "too eager" in tab.page.evaluate("navigator.clipboard.readText()").splitlines()[0]


def test_pointing_at_a_step_leaves_the_page_where_it_is(airline, browser):
    tab = Keyboard(browser, f"{airline.url}/case?id=1")
    tab.click("at step 25")
    step = tab.page.locator("#step-25")
    before = step.bounding_box()["y"]
    tab.click("Point at the first wrong step")
    assert step.bounding_box()["y"] == pytest.approx(before, abs=1)
    tab.press("Enter")
    assert "first went wrong here" in tab.text("#step-25")


def test_long_names_fit_on_a_phone(airline, chromium):
    with chromium.new_context(viewport={"width": 390, "height": 800}) as phone:
        tab = Keyboard(phone, airline.url)
        for path in ("/ranking", "/case?id=4", "/cases", "/report"):
            tab.page.goto(airline.url + path)
            assert WRONG in tab.text() or path == "/cases"
            assert tab.page.evaluate("document.documentElement.scrollWidth") == 390, path


def test_the_headline_is_the_first_row_also_when_the_second_is_likelier_to_be_first(project, browser):
    opened = inbox(project)
    project.edit("suite.yaml", "harm: 3", "harm: 1.3")
    project.edit("suite.yaml", "harm: 2", "harm: 9")
    for case in range(1, 9):
        give(opened, case, "parcel scam missed" if case < 8 else "prize scam missed")
    first, second = opened.review().ranking.rows[:2]
    assert first.chance_first < second.chance_first
    with served(opened) as site:
        tab = Keyboard(browser, f"{site.url}/ranking")
        assert tab.text("#first") == ranked(tab)[0][0] == "parcel scam missed"
        assert "Close behind is prize scam missed" in tab.text("#advice")
        tab.page.goto(f"{site.url}/report")
        assert tab.text(".hero h2") == "parcel scam missed"
    assert project.json("brief")["mode"] == project.json("report")["headline"]["mode"] == "parcel scam missed"


def test_no_page_says_what_to_fix_first_once_the_system_has_changed(project, browser):
    project.run()
    project.agent('return "ham"')
    with served(OpenSuite(project.folder)) as site:
        tab = Keyboard(browser, site.url)
        for path in ("/ranking", "/report"):
            tab.page.goto(site.url + path)
            assert tab.text(".hero").startswith("This run is out of date: agent.py changed")
            assert "fix this first" not in tab.text().lower()
