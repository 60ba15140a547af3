"""Two runs on the screen: the app's Compare, and the HTML report."""

import pytest

from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline_tests.support.preferring import by_stars, paired, preference
from eval_pipeline_tests.support.reviewing import Keyboard, inbox, record, served

OPENING = "Thank you for writing to us about this message, which we have read with the greatest care. " * 3


@pytest.mark.slow
def test_the_html_report_has_each_preference_and_its_audit(project, model_server, browser, tmp_path):
    model_server.script = by_stars
    paired(project, [("plain", "starred*")] * 8)
    preference(project)
    with served(OpenSuite(project.folder)) as site:
        tab = Keyboard(browser, f"{site.url}/compare")
        tab.press("p")
        tab.press("1" if "starred" in tab.text("#left") else "2")
    preference(project, "--prefer", "The kinder answer")
    for verb, *runs in (("report", "heron", "--against", "sparrow"), ("compare", "sparrow", "heron")):
        project.cli(verb, *runs, "--html", tmp_path / f"{verb}.html")
        tab.page.goto((tmp_path / f"{verb}.html").as_uri())
        kinder, clearer = tab.text("#comparison").split("The clearer answer")
        assert "The kinder answer" in kinder and "Nobody has audited" in kinder
        assert "The judge prefers heron-1: it wins 8, ties 0 and loses 0" in clearer
        assert "People agree with the judge in 1 of 1 blind pick" in clearer
    assert len(model_server.requests) == 32


def test_a_preference_is_shown_with_its_own_two_runs_and_travels_in_a_pack(project, model_server, tmp_path):
    model_server.script = by_stars
    paired(project, [("plain", "starred*")] * 3)
    assert preference(project)["wins"] == 3
    assert project.json("compare", "heron", "sparrow")["preference"]["losses"] == 3
    assert project.json("compare", "heron", "heron")["preference"] is None
    assert preference(project, "--prefer", "The kinder answer")["rubric"] == "The kinder answer"
    for run in ("sparrow", "heron"):
        project.cli("pack", run, "--out", tmp_path / f"{run}.jsonl")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVAL_PIPELINE_HOME", str(tmp_path / "elsewhere"))
        got = project.json("compare", tmp_path / "sparrow.jsonl", tmp_path / "heron.jsonl")
    assert [one["wins"] for one in (got["preference"], *got["other_preferences"])] == [3, 3]


@pytest.mark.slow
def test_on_a_phone_what_moved_comes_first_and_excerpts_show_where_outputs_differ(project, chromium):
    settings = {
        "cases": {"file": "labels.csv", "input": ["text"], "slices": ["id"]},
        "variants": {"mine": {"type": "recorded", "file": "mine.jsonl"}},
        "checks": {"polite": {"type": "contains", "value": "gladly"}},
    }
    inbox(project, "{}", run=False)
    project.configure(**settings)
    for ends in (("never", "gladly"), ("gladly", "never")):
        answers = {n: {"output": f"{OPENING}We will {end} help."} for n, end in enumerate(ends, 1)}
        record(project, "mine.jsonl", answers | {3: {"output": ends[0]}})
        project.run()
    with (
        served(OpenSuite(project.folder)) as site,
        chromium.new_context(viewport={"width": 390, "height": 800}) as phone,
    ):
        tab = Keyboard(phone, f"{site.url}/compare")
        assert tab.page.locator("#moved td:first-child").all_inner_texts() == ["pass_rate"]
        broken, fixed = (
            row.split("We will ")[1:] for row in tab.page.locator(".cases tbody").all_inner_texts()
        )
        assert [[end.split()[0] for end in row] for row in (broken, fixed)] == [
            ["gladly", "never"],
            ["never", "gladly"],
        ]
        assert tab.page.evaluate("document.documentElement.scrollHeight") < 2400
        assert "pass_rate by" not in tab.text() and "seconds.p50" not in tab.text()
        tab.page.click("#numbers summary")
        assert tab.page.locator("#numbers tbody tr:visible").count() > 20


def test_a_long_changed_line_is_cut_around_the_change(project):
    for end in ("never", "gladly"):
        project.agent(f'return "{OPENING}We will {end} help."')
        project.run()
    removed, added = (
        line for line in project.cli("compare", "mine").stdout.splitlines() if "We will" in line
    )
    assert "never help" in removed and "gladly help" in added
