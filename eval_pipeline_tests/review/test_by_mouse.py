"""The app as somebody uses it who has no keyboard shortcuts and no manual."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline.review.relabelling import Relabelling
from eval_pipeline_tests.support.live_dagster import Ui, eventually
from eval_pipeline_tests.support.reviewing import (
    MODES,
    PARCEL,
    PRIZE,
    SETTINGS,
    Keyboard,
    counts,
    give,
    inbox,
    lines,
    notes,
    record,
    reviewed,
    served,
)

pytestmark = pytest.mark.slow
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
TRACE = [{"kind": "tool", "name": name, "input": {}, "output": "long " * 300} for name in "abc"]


def test_a_newcomer_reaches_the_report_and_confirms_a_failure_in_four_clicks(tmp_path, browser, model_server):
    data = shutil.copytree(
        Path(__file__).parents[2] / "data",
        tmp_path / "data",
        ignore=shutil.ignore_patterns("annotations.jsonl"),
    )
    # Not on the usual port, where a link would be right by chance.
    with Ui(data, tmp_path, flags=["--review-port", "0"]) as ui:
        printed = ui.log.read_text(encoding="utf-8")
        tab = Keyboard(browser, re.search(r"http://\S+", printed)[0])
        card = "[data-name=scam_checker]"
        tab.click("Run rules, free", card)
        tab.page.locator(card).get_by_text("Read the report").click()
        expect(tab.page.locator("main")).to_contain_text("Fix this first")
        tab.click("Review the failures")
        case = tab.case
        tab.page.locator("#decide button[name=mode]").first.click()
        tab.wait()
        assert reviewed(OpenSuite(data / "scam_checker"), case).finding.decided

        eventually(lambda: any(run["status"] == "SUCCESS" for run in ui.runs()) and ui.idle())
        tab.page.get_by_role("link", name="Dagster").click()
        expect(tab.page.locator("a[href*='/ranking?suite=scam_checker']").first).to_be_visible(
            timeout=120_000
        )
        tab.page.goto(tab.page.url.split("?")[0].replace("/report", "/failures"))
        tab.page.goto(tab.page.get_by_role("link", name="Review this case").first.get_attribute("href"))
        tab.wait()
        assert tab.case and tab.page.locator("#decide").is_visible()
        tab.click("All suites")
        tab.page.locator(card).get_by_text("Run it in Dagster").first.click()
        expect(tab.page.get_by_role("button", name="Materialize all")).to_be_visible(timeout=120_000)
        assert tab.page.url.split("?")[0].endswith("/jobs/scam_checker")
        eventually(ui.idle)
    assert model_server.requests == []


def test_two_fresh_browsers_are_two_people(project, chromium):
    opened = inbox(project)
    with served(opened) as site, chromium.new_context() as one, chromium.new_context(**PHONE) as other:
        ann, bob = Keyboard(one, f"{site.url}/next"), Keyboard(other, f"{site.url}/next")
        assert ann.case != bob.case
        for tab, text in ((ann, "first"), (bob, "second")):
            tab.page.goto(f"{site.url}/case?id=1")
            tab.wait()
            tab.page.fill("#note", text)
            tab.page.wait_for_selector("#saved:text-is('saved')")
        assert notes(opened, 1) == ["first", "second"]
        assert [said.author[:6] for said in lines(opened)] == ["tester", "Guest "]

        bob.click("Give your name")
        bob.page.fill("[name=author]", "Bob")
        bob.click("Save")
        ann.click(PARCEL, ".choices")
        bob.click(PRIZE, ".choices")
        assert bob.case == "1" and f"tester: {PARCEL} Keep this Bob: {PRIZE} Keep this" in bob.text("#clash")
        bob.click("Keep this", "#clash p:last-child")
    assert (reviewed(opened, 1).decision.modes, opened.review().clashing) == ([PRIZE], [])


def test_undo_takes_back_a_split_a_note_and_an_import_in_turn(project, browser):
    opened = inbox(project)
    sheet = project.write("own.csv", "case,notes\n6,from the sheet\n")
    with served(opened) as site:
        tab = Keyboard(browser, f"{site.url}/case?id=1")
        tab.click(PARCEL, ".choices")
        before = counts(opened)
        tab.click("Modes", "header")
        tab.click("Split")
        tab.page.fill("[name=name]", "customs")
        tab.page.check("[name=ticked]")
        tab.click("Move the ticked")
        assert counts(opened)[0][0] == "customs"
        tab.click("Undo")
        assert (counts(opened), list(opened.file.settings.modes)) == (before, [PARCEL, PRIZE])

        tab.page.goto(f"{site.url}/case?id=2")
        tab.wait()
        tab.page.fill("#note", "a slip")
        tab.click("Undo")
        assert (notes(opened, 2), counts(opened)) == ([], before)

        tab.click("Ranking", "header")
        for undone in (True, False):
            tab.click("Import")
            tab.page.set_input_files("[type=file]", sheet)
            tab.click("Import", "#import")
            assert notes(opened, 6) == ["from the sheet"]
            if undone:
                tab.click("Undo")
                assert notes(opened, 6) == []


def test_a_click_anywhere_on_a_step_marks_it_in_that_repeat_alone_and_folds_nothing(project, browser):
    opened = inbox(project, SETTINGS + "run: {repeats: 2}\n" + MODES, run=False)
    rows = [
        json.loads(line) for line in (project.folder / "mine.jsonl").read_text(encoding="utf-8").splitlines()
    ]
    both = [row | {"repeat": n, "trace": TRACE[:: 1 - 2 * n]} for row in rows for n in (0, 1)]
    project.write("mine.jsonl", "\n".join(map(json.dumps, both)))
    project.run()
    with served(opened) as site:
        tab = Keyboard(browser, f"{site.url}/case?id=1&repeat=1")
        tab.click("Unfold all")
        tab.click("Point at the first wrong step")
        tab.page.locator("#step-2 .text").last.click()
        tab.wait()
        assert (
            "first went wrong here" in tab.text("#step-2") and tab.page.locator(".folded.open").count() == 3
        )
        tab.click("2", ".repeats")
        assert "first went wrong here" not in tab.text()

        tab.click("Queue", "header")
        left = [tab.text("#left")]
        for _ in range(3):
            tab.click(PRIZE, ".choices")
            left.append(tab.text("#left"))
    assert left == [f"{n} results of 12 cases left" for n in (24, 23, 22, 21)]


def test_a_slow_double_click_decides_one_case(project, browser):
    opened = inbox(project)
    with served(opened) as site:
        browser.clock.install(time=0)
        browser.clock.pause_at(3600)
        tab = Keyboard(browser, f"{site.url}/case?id=1")
        for wait, decided in ((0, 1), (600, 1), (500, 2)):
            browser.clock.run_for(wait)
            box = tab.page.locator(".choices button").first.bounding_box()
            tab.page.mouse.click(box["x"] + 50, box["y"] + 10)
            tab.wait()
            assert len(lines(opened)) == decided


def test_drafts_keep_their_edits_and_a_harm_is_explained_and_can_become_a_number(project, browser):
    opened = inbox(project, SETTINGS)
    with served(opened) as site:
        tab = Keyboard(browser, site.url)
        tab.click("Draft modes")
        for field, text in (("name.1", "trusts"), ("harm.1", "high"), ("name.2", "fears"), ("harm.2", "low")):
            tab.page.fill(f"[name='{field}']", text)
        tab.click("Cases", "header")
        tab.click("Modes", "header")
        tab.click("Back to the drafts")
        tab.click("Accept the ticked")
        assert {name: mode.harm for name, mode in opened.file.settings.modes.items()} == {
            "trusts": "high",
            "fears": "low",
        }

        tab.click("Modes", "header")
        tab.click("Edit")
        assert "weigh 1, 3 and 9" in tab.text("dialog[open]")
        tab.page.fill("dialog[open] [name='now.harm']", "50")
        tab.click("Save", "dialog[open]")
    assert [mode.harm for mode in opened.file.settings.modes.values()] == [50, 1]


def test_compare_goes_from_older_to_newer_and_the_header_keeps_the_run(project, browser):
    opened = inbox(project)
    record(project, "mine.jsonl", {n: {"output": "spam"} for n in range(1, 9)})
    project.run()
    with served(opened) as site:
        tab = Keyboard(browser, f"{site.url}/cases?run=mine-1")
        tab.click("inbox", "header")
        assert "Run mine-1" in tab.text("header")
        tab.click("Compare", "header")
        assert [tab.page.input_value(f".filters [name={n}]") for n in ("a", "run")] == ["mine-1", "mine-2"]
        assert "8 fixed, 0 broken" in tab.text()


def test_the_page_that_starts_blind_relabelling_shows_no_sampled_case(project, browser):
    record(project, "other.jsonl")
    opened = inbox(
        project, SETTINGS.replace("checks:", "  other: {type: recorded, file: other.jsonl}\nchecks:")
    )
    project.run("other")
    sample, suspects = (
        {case.id for case in Relabelling(opened.suite, "label").sample},
        set(map(str, range(1, 13))),
    )
    with served(opened) as site:
        tab = Keyboard(browser, f"{site.url}/labels")
        listed = tab.page.locator("#suspects [data-row]")
        assert set(listed.all_inner_texts()) == suspects - sample != suspects
        tab.click("Show the labels anyway")
        assert set(listed.all_inner_texts()) == suspects


def test_one_click_copies_the_brief(project, browser):
    opened = inbox(project)
    give(opened, 1, PARCEL)
    browser.grant_permissions(["clipboard-read", "clipboard-write"])
    with served(opened) as site:
        tab = Keyboard(browser, site.url)
        tab.click("Copy its brief")
        expect(tab.page.locator("#toast")).to_contain_text("Copied")
        copied = tab.page.evaluate("navigator.clipboard.readText()")
    assert copied == project.cli("brief", "--mode", PARCEL).stdout


PAGES = [
    *(
        "/suites",
        "/ranking",
        "/next",
        "/case?id=1",
        "/case?id=13",
        "/cases",
        "/group",
        "/regression?id=1",
        "/modes",
    ),
    *("/drafts", f"/split?mode={PARCEL}", "/labels", "/fix?id=1", "/relabel", "/audit", "/audit?results=1"),
    *("/compare", "/pair?id=2", "/team", "/second", "/nowhere"),
]
# Text that leaves its cell or the screen, and controls that are too small for a finger.
FAULTS = """() => [
  ...(document.documentElement.scrollWidth > innerWidth + 1 || innerWidth > screen.width ? ["the page"] : []),
  ...[...document.querySelectorAll("td, .card")]
    .filter((e) => e.scrollWidth > e.clientWidth + 1).map((e) => e.innerText),
  ...[...document.querySelectorAll(".button, button:not(.link, .unfold, .number)")]
    .filter((e) => innerWidth < 500 && e.offsetHeight && e.offsetHeight < 36).map((e) => e.innerText),
]"""


def test_every_page_fits_says_what_to_do_next_and_lets_each_dialog_be_left(project, chromium):
    """With SCREENSHOTS set to a folder, it leaves a picture of each there."""
    judge = "  polite: {type: recorded_judge, verdict: \"topic <> 'bank'\", rubric: Is it kind?}\n"
    more = "".join(f"  mode {n}: {{}}\n" for n in range(8))
    opened = inbox(
        project, SETTINGS + judge + "gates: [pass_rate >= 0.9]\n" + MODES + more, {1: {"trace": TRACE}}
    )
    record(project, "mine.jsonl", {1: {"trace": TRACE}, 2: {"output": "spam"}, 14: {"output": "spam"}})
    project.run()
    give(opened, 1, PARCEL, note="It trusts any courier.")
    give(opened, 3, PARCEL)
    with served(opened, dagster="http://127.0.0.1:9", starts_runs=True) as site:
        site.post(
            "decide",
            site.get("/case", id="1").form("decide") | {"saw": "", "mode": PRIZE},
            {"cookie": "review_author=bob"},
        )
        site.post("draft", {})
        pictures = os.environ.get("SCREENSHOTS")
        for size, scheme in (
            (s, c) for s in (390, 1280) for c in (["light", "dark"] if pictures else ["light"])
        ):
            device = PHONE if size == 390 else {"viewport": {"width": size, "height": 800}}
            with chromium.new_context(color_scheme=scheme, **device) as context:
                tab = Keyboard(context, site.url)
                for number, path in enumerate(PAGES):
                    tab.page.goto(site.url + path)
                    tab.wait()
                    if pictures:
                        tab.page.screenshot(
                            path=f"{pictures}/{size}-{scheme}-{number:02}.png", full_page=True
                        )
                    assert tab.page.evaluate(FAULTS) == [], (path, size)
                    assert tab.page.locator(".lead:visible").count() == 1, path
                    assert not re.search(r"%\.\w", tab.text()), path
                    keys = tab.page.locator(
                        "main kbd:not(.keys-only *, td *, .repeats *)"
                    ).all_text_contents()
                    assert len(keys) == len(set(keys)), path
                    openers = tab.page.locator(
                        "main [data-open]:visible" if number != 1 else "[data-open]:visible"
                    )
                    for opener in openers.all()[:6] if size == 390 else ():
                        opener.click()
                        tab.click(re.compile("Cancel|Close"), "dialog[open]")
                        assert not tab.page.locator("dialog[open]").count()
