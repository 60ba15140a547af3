"""Making a judge of a mode in the app."""

import os

import pytest

from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline_tests.review.test_by_mouse import FAULTS, PHONE
from eval_pipeline_tests.support.mode_judging import CHECK, MODEL, RUDE, SETTINGS, decided, judging
from eval_pipeline_tests.support.reviewing import Keyboard, served

pytestmark = pytest.mark.slow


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
        tab.click("Measure, paid")
        asked = len(model_server.requests)
        tab.page.click("summary")
        look("measured")
        assert "It is better than chance" in tab.text("#conclusion")
        assert "3 missed rude: note on <3> judged 3" in tab.text("#differing td:has-text('3') >> xpath=..")
        assert "id=3" in tab.page.locator("#differing a").first.get_attribute("href")

        tab.page.fill("[name=rubric]", "Fail it if it is <b>rude</b>.\nPass the rest.")
        tab.click("Accept")
        assert "Measure it again first" in tab.text("#toast")
        tab.click("Measure again")
        tab.click("Accept")
        assert opened.file.settings.checks[CHECK].rubric == "Fail it if it is <b>rude</b>.\nPass the rest."
        assert (opened.file.settings.modes[RUDE].check, len(model_server.requests)) == (CHECK, 2 * asked)
        assert "has given no verdict in this run" in tab.text()
        tab.click("Undo")
        assert (project.folder / "suite.yaml").read_bytes() == before
        assert not [said for said in opened.review().decisions.active if said.act == "judge"]

        tab.click("Accept")
        project.run()
        tab.page.goto(f"{site.url}/modes")
        tab.wait()
        look("modes")
        assert "is corrected for the errors of its judge" in tab.text()
        tab.click("Its judge")
        assert "accepted" in tab.text(".heading") and "unchanged costs nothing" in tab.text()
