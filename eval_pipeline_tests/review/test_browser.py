import json

import pytest
from playwright.sync_api import expect

from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline_tests.support.in_dagster import deployed
from eval_pipeline_tests.support.projects import wait_until
from eval_pipeline_tests.support.replayed import With, replay
from eval_pipeline_tests.support.reviewing import (
    PARCEL,
    PRIZE,
    SETTINGS,
    Keyboard,
    counts,
    inbox,
    lines,
    notes,
    reviewed,
    served,
)

pytestmark = pytest.mark.slow


def ranking_shown(tab):
    rows = tab.page.eval_on_selector_all(
        "#ranking tbody tr",
        "rows => rows.map(r => [r.querySelector('a'), ...[...r.cells].slice(1, 5)].map(c => c.textContent))",
    )
    return [(mode, *map(int, numbers)) for mode, *numbers in rows]


def test_from_no_modes_to_a_confirmed_ranking_by_keyboard_alone(project, browser):
    opened = inbox(project, SETTINGS)
    with served(opened) as site:
        tab = Keyboard(browser, site.url)
        assert "The suite has no modes yet" in tab.text()
        tab.press("q")
        for _ in range(4):
            tab.press("n")
            tab.type("Trusts couriers" if int(tab.case) <= 8 else "Fears banks")
            tab.press("Escape", "j")

        tab.press("d")
        assert "4 modes drafted by grouping notes and evidence" in tab.text()
        for harm in "12":
            tab.press("j", "h")
            tab.type(harm)
            tab.press("Escape")
        tab.press("j", "Space", "j", "Space", "a")
        assert list(opened.file.settings.modes) == ["Trusts couriers", "Fears banks"]
        tab.press("g", "m", "n")
        tab.type("likes prizes")
        tab.press("Tab")
        tab.type("3")
        tab.press("Enter", "g", "q")

        first = tab.case
        tab.press("x")
        assert tab.case != first and reviewed(opened, first).decision.label_wrong
        tab.press("u")
        assert tab.case == first and not reviewed(opened, first).decision.label_wrong
        for _ in range(12):
            tab.press("1" if int(tab.case) <= 4 else "3" if int(tab.case) <= 8 else "2")
        assert "Fix this first likes prizes not settled confirmed" in tab.text()
        shown = ranking_shown(tab)

    assert shown == [
        ("likes prizes", 4, 4, 3, 12),
        ("Fears banks", 4, 4, 2, 8),
        ("Trusts couriers", 4, 4, 1, 4),
    ]
    assert (project.folder / "suite.yaml").read_text(encoding="utf-8").startswith(SETTINGS)

    with project.start("run") as run:
        assert run.wait() == 0, run.stderr.read()
    with deployed(project) as dagster:
        dagster.tick()
        event = dagster.instance.get_latest_materialization_event(dagster.names().key("ranking"))
    metadata = event.asset_materialization.metadata
    rows = [record.data for record in metadata["ranking table"].records]
    columns = "Mode", "Cases", "Confirmed", "Harm", "Priority"
    assert [[row[name] for name in columns] for row in rows] == [list(map(str, row)) for row in shown]
    with served(opened) as site:
        link = metadata["review app"].url.removeprefix("http://127.0.0.1:8765")
        assert "Fix this first likes prizes" in site.get(link).text


def test_a_note_survives_leaving_closing_a_second_tab_and_a_stopped_server(project, browser):
    opened = inbox(project)
    with served(opened) as site:
        # Timers stand still, so only leaving can save these.
        browser.clock.install(time=0)
        browser.clock.pause_at(3600)
        left, right = (Keyboard(browser, f"{site.url}/case?id=1") for _ in range(2))
        for tab, text in ((left, "from the left tab, a1x"), (right, "from the right tab")):
            tab.press("n")
            tab.type(text)
        left.page.goto("about:blank")
        right.page.close()
        tab = Keyboard(browser, f"{site.url}/case?id=2")
        wait_until(lambda: sorted(notes(opened, 1)) == ["from the left tab, a1x", "from the right tab"])
        assert len(lines(opened)) == 2

    tab.press("n")
    tab.type("while it was down")
    tab.press("Escape")
    tab.page.wait_for_selector("#saved:has-text('not saved yet')")
    tab.page.close()
    with served(opened, port=site.port):
        tab = Keyboard(browser, f"{site.url}/case?id=2")
        tab.page.wait_for_selector("body[data-ready] #note:has-text('while it was down')")
        tab.press("n")
        tab.type(", and after")
        browser.clock.run_for(1000)
        wait_until(lambda: notes(opened, 2) == ["while it was down, and after"])


def test_a_note_begun_while_the_next_case_loads_goes_to_that_case(project, browser):
    opened = inbox(project)
    with served(opened) as site:
        tab, held = Keyboard(browser, f"{site.url}/case?id=1"), []
        tab.page.route("**/api/decide", lambda route: held.append(route))
        tab.type("ana tax")
        wait_until(lambda: tab.page.evaluate("true") and held)[0].continue_()
        tab.wait()
        tab.type(" again")
        tab.press("Control+Enter")
    assert (tab.case, notes(opened, 2), len(opened.review().waiting)) == ("3", ["a tax again"], 11)


def test_several_modes_steps_groups_passed_cases_and_mode_edits_by_keyboard(project, browser):
    trace = [{"kind": "tool", "name": name, "input": {}, "output": "long " * 300} for name in "abc"]
    opened = inbox(project, answers={1: {"trace": trace}})
    with served(opened) as site:
        tab = Keyboard(browser, f"{site.url}/case?id=1")
        tab.press("+", "1", "2", "s", "j", "Enter", "e")
        assert (tab.case, reviewed(opened, 1).decision.modes, reviewed(opened, 1).decision.step) == (
            "1",
            [PARCEL, PRIZE],
            2,
        )
        assert tab.page.locator(".folded.open").count() == 3

        tab.press("/")
        tab.type("lottery")
        with tab.page.expect_navigation():
            tab.press("Enter")
        tab.wait()
        tab.press("A", "j", "Space", "a")
        assert [reviewed(opened, n).decision.modes for n in (6, 7, 8)] == [[], [PRIZE], [PRIZE]]

        tab.press("g", "r", "p")
        right = tab.case
        tab.press("a")
        wrong = tab.case
        tab.press("m")
        tab.type("too curt")
        tab.press("Enter")
        assert (reviewed(opened, right).decision.flagged, reviewed(opened, wrong).finding.confirmed) == (
            False,
            ["too curt"],
        )

        tab.press("g", "m", "j", "e")
        tab.type("fees")
        tab.press("Enter", "j", "j", "j", "m", "f", "Enter", "j", "j", "s")
        assert list(opened.file.settings.modes) == ["fees", PRIZE]
        tab.type("lottery")
        tab.press("Escape", "j", "j", "Space", "a")
        confirmed = {mode: n for mode, n, _ in counts(opened) if n}
        assert confirmed == {"fees": 2, PRIZE: 2, "lottery": 1}

        tab.page.goto(f"{site.url}/case?id=9")
        tab.wait()
        tab.press("r")
        tab.type("ham")
        tab.press("Control+Enter")
        added = json.loads((project.folder / "regressions.jsonl").read_text(encoding="utf-8"))
        assert (tab.case, added["id"], added["expected"]) == ("9", "9", "ham")
        tab.press("c")
        tab.type("spam")
        tab.press("Tab")
        tab.type("it is forged")
        tab.press("Enter")

        tab.press("b")
        for _ in range(20):
            tab.press("1" if any(word in tab.text(".reading section") for word in ("lunch", "Mum")) else "2")
        assert "label: ham → spam it is forged" in tab.text("#fixes")
        assert "tester and the file" in tab.text(".agreement")


def test_a_case_opens_on_its_difference_or_on_the_step_that_the_model_quotes(project, browser, model_server):
    chat = [{"kind": "message", "name": "user", "output": f"turn {n}. " + "word " * 200} for n in range(30)]
    call = {
        "kind": "tool",
        "name": "refund",
        "input": {"items": ["a", "<b>"], "order": 7},
        "output": "x " * 500,
    }
    expected = json.dumps([{"name": "refund", "arguments": {"order": 7, "items": ["c", "a"]}}])
    replay(project, [(expected, With(output="b", trace=[*chat, call]))], evidence={"expected_calls": "label"})
    project.run()
    with served(OpenSuite(project.folder)) as site:
        tab = Keyboard(browser, f"{site.url}/case?id=1")
        expect(tab.page.locator("#difference")).to_be_in_viewport()
        assert tab.page.locator("#difference mark").all_inner_texts() == ["c", "<b>"]
        assert (
            tab.page.locator(".folded.open").count() == tab.page.locator("#step-31 .folded.open").count() == 1
        )
        tab.press("t")
        expect(tab.page.locator("#step-31")).to_be_in_viewport()

        model_server.script = lambda _: {"mode": "misread", "step": 20, "quotation": "turn 19."}
        project.configure(modes={"misread": {}}, triage={"model": "claude-haiku-4-5"})
        project.run()
        tab = Keyboard(browser, f"{site.url}/case?id=1")
        expect(tab.page.locator("#step-20 .folded.open")).to_be_in_viewport()


def test_one_key_makes_a_pattern_a_slice_or_a_mode(project, browser):
    replay(project, [("a", "b" if n % 3 == 0 else "a") for n in range(30)])
    project.labels([(n + 1, f"{'urgent' if n % 3 == 0 else 'casual'} mail {n}", "a") for n in range(30)])
    project.run()
    when = "has_word(text, 'urgent') and label = 'a'"
    with served(opened := OpenSuite(project.folder)) as site:
        tab = Keyboard(browser, site.url)
        tab.press("j", "j", "s")
        tab.press("j", "j", "m")
        assert "Fix this first text has the word 'urgent'" in tab.text() and "It is a slice" in tab.text()
    assert (opened.file.settings.cases.slices, counts(opened)[0][1:]) == ([when], (10, 0))
    assert project.json("report")["slices"][when]["true"]["pass_rate"]["value"] == 0
