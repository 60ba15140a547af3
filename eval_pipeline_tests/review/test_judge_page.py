"""Making a judge of a mode in the app."""

import os
import re

import pytest
from playwright.sync_api import expect

from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline_tests.review.test_by_mouse import FAULTS, PHONE
from eval_pipeline_tests.support.mode_judging import (
    CHECK,
    MODEL,
    RUDE,
    SETTINGS,
    as_it_is,
    case_in,
    decide,
    decided,
    is_example,
    judging,
    record,
)
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.reviewing import Keyboard, served

pytestmark = pytest.mark.slow


def measure(tab):
    tab.click("Measure", "form[data-post=judge]")
    tab.page.wait_for_url("**/judge?*measured=1*")
    tab.wait()


@pytest.mark.parametrize("width", [390, 1280])
def test_a_judge_is_measured_reworded_accepted_and_undone_by_mouse(project, chromium, model_server, width):
    """With SCREENSHOTS set to a folder, it leaves a picture of each state there."""
    model_server.script = judging()
    decided(project, SETTINGS + "  rare: {}\n", trace=True)
    opened, before = OpenSuite(project.folder), (project.folder / "suite.yaml").read_bytes()

    def look(name):
        if pictures := os.environ.get("SCREENSHOTS"):
            tab.page.screenshot(path=f"{pictures}/judge-{width}-{name}.png", full_page=True)
        assert tab.page.evaluate(FAULTS) == [] and tab.page.locator(".lead:visible").count() == 1, name

    device = PHONE if width == 390 else {"viewport": {"width": width, "height": 800}}
    with served(opened) as site, chromium.new_context(**device) as context:
        tab = Keyboard(context, f"{site.url}/judge?mode=rare")
        look("few")
        assert "decide about 7 more" in tab.text()
        tab.click("Back to the modes")
        tab.click("Make a judge, paid")
        look("model")
        with tab.page.expect_navigation():
            tab.page.get_by_text("Show the draft, free").click()
        tab.wait()
        look("draft")
        assert model_server.requests == [] and f"Measuring asks {MODEL}" in tab.text()
        measure(tab)
        asked = len(model_server.requests)
        tab.page.click("summary")
        look("measured")
        assert "It is better than chance" in tab.text("#conclusion")
        assert "3 missed rude: note on <3> judged 3" in tab.text("#differing td:has-text('3') >> xpath=..")
        assert "id=3" in tab.page.locator("#differing a").first.get_attribute("href")

        tab.page.fill("[name=rubric]", "Fail it if it is <b>rude</b>.\nPass the rest.")
        tab.click("Accept")
        assert "Measure it again first" in tab.text("#toast")
        measure(tab)
        tab.click("Accept")
        assert opened.file.settings.checks[CHECK].rubric == "Fail it if it is <b>rude</b>.\nPass the rest."
        assert (opened.file.settings.modes[RUDE].check, len(model_server.requests)) == (CHECK, 2 * asked)
        assert "is not corrected: its judge, not_rude, has not been asked about 58 results" in tab.text()
        tab.click("Undo")
        assert (project.folder / "suite.yaml").read_bytes() == before
        assert not [said for said in opened.review().decisions.active if said.act == "judge"]

        tab.click("Accept")
        tab.click("Its judge")
        assert "Run the suite" in tab.text(".lead") and not tab.page.locator("#count").count()
        project.run()
        tab.page.goto(f"{site.url}/modes")
        tab.wait()
        look("modes")
        assert "is corrected for the errors of its judge" in tab.text()
        tab.click("Its judge")
        look("counted")
        assert "accepted" in tab.text(".heading") and "unchanged costs nothing" in tab.text()
        count = round(project.json("report")["ranking"][0]["estimate"]["value"])
        assert str(count) in tab.text("#count .figure") and "Run the suite" not in tab.text()


def test_reading_passed_cases_after_measuring_buys_only_their_verdicts(project, browser, model_server):
    model_server.script = judging()
    project.write("suite.yaml", SETTINGS)
    record(project)
    project.run()
    decide(project, as_it_is(range(1, 41)))
    with served(OpenSuite(project.folder)) as site:
        tab = Keyboard(browser, f"{site.url}/judge?mode={RUDE}&model={MODEL}")
        measure(tab)
        assert "Read the random passed cases" in tab.text()
        model_server.requests.clear()
        decide(project, as_it_is(range(61, 81)))
        new = [n for n in range(61, 81) if not is_example(n)]
        tab.click("Modes", "header")
        tab.click("Make a judge")
        assert f"Measuring asks {MODEL} for {len(new)} " in tab.text()
        measure(tab)
        assert sorted(map(case_in, model_server.requests)) == new
        tab.click("Draft it anew")
        assert (
            f"Measuring asks {MODEL} for {len(new) + sum(not is_example(n) for n in range(1, 41))} "
            in tab.text()
        )


@pytest.mark.parametrize(
    ("path", "button", "result"),
    [
        (f"/judge?mode={RUDE}", "Measure", "Measured on"),
        ("/modes", "Draft modes with", "Drafted"),
        ("/ranking", "for proposals", "has proposed for 20 failures"),
    ],
)
def test_a_paid_button_shows_its_progress_and_the_error_and_can_be_stopped(
    project, browser, model_server, path, button, result
):
    decided(project)
    project.edit("suite.yaml", "modes:", f"triage: {{model: {MODEL}}}\nmodes:")
    model_server.script = lambda request: Say(
        "The server is on fire", status=500, headers={"retry-after": "600"}
    )
    with served(OpenSuite(project.folder)) as site:
        tab = Keyboard(browser, site.url + path)
        tab.click(button, "main")
        expect(tab.page.locator("#fault")).to_contain_text("The server is on fire", timeout=60_000)
        expect(tab.page.locator("#progress")).to_contain_text(re.compile(r"0 of \d+ calls? done"))
        assert tab.page.evaluate(FAULTS) == []
        if pictures := os.environ.get("SCREENSHOTS"):
            tab.page.screenshot(path=f"{pictures}/paid-{button[:3]}.png")

        tab.click("Back", "main")
        assert "is under way" in tab.text("#paid")
        tab.click(button, "main")
        assert "is still under way" in tab.text("#toast")
        tab.click("See its progress")
        tab.click("Stop", "main")
        expect(tab.page.locator(".lead")).to_have_text("It has ended.", timeout=30_000)
        tab.wait()
        assert tab.text("#progress").startswith("Stopped.")
        assert project.cli("report").exit_code == 0

        judge = judging()
        model_server.script = lambda r: {"modes": [{"name": "new"}]} if "You sort" in r.system else judge(r)
        tab.click("Back", "main")
        assert not tab.page.locator("#paid").count()
        tab.click(button, "main")
        expect(tab.page.locator("#toast")).to_contain_text(result, timeout=60_000)
        assert "/paid" not in tab.page.url
