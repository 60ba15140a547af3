import base64
import gzip
import json
import re
import shutil
from html.parser import HTMLParser

import pytest

from eval_pipeline.records.result import Step, StepKind
from eval_pipeline.report import html
from eval_pipeline.report.html_failures import Shortener

HOSTILE = "</script><img src=x onerror=alert(1)>\"'&"
TRACING = 'from eval_pipeline import trace\ntrace.tool_call("search", {"q": text}, "hit for " + text)\n'


class Page(HTMLParser):
    """The page's elements, and the words of each section."""

    def __init__(self, source):
        super().__init__()
        self.source, self.elements, self._words, self._section = source, [], {}, "top"
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        if tag == "section":
            self._section = dict(attrs).get("id", "top")

    def handle_data(self, data):
        if self.lasttag not in ("style", "script"):
            self._words.setdefault(self._section, []).append(data)

    def __getitem__(self, section):
        return " ".join(" ".join(self._words.get(section, ())).split())

    @property
    def packed(self):
        packs = re.findall(r'<script type="application/gzip">(.*?)</script>', self.source)
        return [entry for pack in packs for _, entry in json.loads(gzip.decompress(base64.b64decode(pack)))]


def page_of(project, *arguments):
    path = project.folder.parent / "out" / "report.html"
    result = project.cli("report", *arguments, "--html", path)
    assert result.exit_code == 0, result.output
    return Page(path.read_text(encoding="utf-8"))


def test_the_page_leads_with_what_to_fix_and_draws_each_interval(project):
    project.configure(
        cases={"file": "labels.csv", "input": ["text"], "slices": ["label"]},
        modes={"too eager": {"harm": 3, "check": "verdict", "about": "Calls ham spam."}},
        gates=["pass_rate >= 0.9"],
    )
    project.agent(TRACING + 'return "spam"')
    project.run()
    project.cli("annotate", "4", "--note", "it is only a greeting")
    page = page_of(project)
    assert "Fix this first too eager Calls ham spam. 5 cases" in page["top"]
    assert "Case 2 message 2 got spam, expected ham" in page["top"]
    assert "fail" in page["gates"] and "50.0% (5/10)" in page["gates"]
    assert "ham 0.0%" in page["slices"] and "spam 100.0%" in page["slices"]
    assert "ham spam ham 0 5 spam 0 5" in page["classes"]
    assert 'search {"q": "message 4"} hit for message 4' in page["failures"]
    assert "note it is only a greeting" in page["failures"]
    band = next(attrs for _, attrs in page.elements if attrs.get("class") == "band")
    assert (band["x"], band["width"]) == ("23.7%", "52.7%")
    assert next(attrs["x1"] for _, attrs in page.elements if attrs.get("class") == "mark") == "90.0%"


def test_users_text_stays_text_and_nothing_is_loaded(project):
    project.labels([(f"{HOSTILE}{i}", f"{HOSTILE} {i}", f"{HOSTILE}{i % 12}") for i in range(60)])
    project.configure(
        cases={"file": "labels.csv", "input": ["text"], "slices": ["label"]},
        modes={HOSTILE: {"about": HOSTILE, "check": "verdict"}},
    )
    project.agent("return 'none'")
    project.run(name="before")
    project.agent(
        f"# {HOSTILE}\n{TRACING}if text.endswith(' 7'): raise ValueError(text)\nreturn text + '\\0'"
    )
    project.run()
    page = page_of(project, "--against", "before")
    for section in ("top", "ranking", "errors", "comparison", "slices", "classes", "history", "failures"):
        assert HOSTILE in page[section], section
    elements = page.elements + Page("".join(page.packed)).elements
    assert len(page.packed) == 9
    assert not [tag for tag, attrs in elements if tag == "img" or "onerror" in attrs or "src" in attrs]
    assert {attrs["href"][0] for _, attrs in elements if "href" in attrs} == {"#", "d"}
    assert "\0" not in page.source


def test_against_shows_before_and_after_with_the_broken_cases_and_the_edit(project):
    project.cases(40)
    project.agent('return "spam" if int(text.split()[1]) % 2 else "ham"')
    project.run(name="before")
    project.agent('return "spam"')
    project.run(name="after")
    page = page_of(project, "--against", "before")
    assert "Against before -50.0 pts worse" in page["top"]
    assert "pass_rate 100.0% 50.0% -50.0 pts" in page["comparison"]
    assert "Broken, 20: 2 (" in page["comparison"]
    assert '+ return "spam"' in page["comparison"]


def test_three_runs_get_one_table(project, tmp_path):
    for name in "abc":
        project.run(name=name)
    project.cli("compare", "a", "b", "c", "--html", tmp_path / "all.html")
    page = Page((tmp_path / "all.html").read_text(encoding="utf-8"))
    assert re.findall(r"\b([abc]) 50.0%", page["lineup"]) == ["a", "b", "c"]
    assert "c against a" in page["comparison-2"]


def test_history_marks_changes_and_leaves_stubs_out(project):
    variants = {"mine": {"type": "python", "function": "agent.py:answer"}, "fake": {"type": "stub"}}
    project.configure(variants=variants)
    project.run()
    project.run("fake", allow_stub=True)
    project.agent('return "ham"')
    project.edit("labels.csv", "message 1,spam", "message 1,ham")
    project.run()
    page = page_of(project)
    assert "mine-2: agent.py changed, labels changed" in page["history"]
    assert "mine-1: 50% (23.7% to 76.3%)" in page["history"]
    assert "fake" not in page["history"]
    stub = page_of(project, "fake")
    assert "stub's run" in stub["top"] and not stub["history"]


def test_calibration_and_an_unaudited_judge_are_shown(project):
    project.labels([(i, f"m {i}", "spam", "pass") for i in range(10)], ("id", "text", "label", "grade"))
    project.configure(
        checks={
            "verdict": {"type": "label", "got": "output.v", "expected": "label", "confidence": "output.p"},
            "polite": {"type": "recorded_judge", "verdict": "grade", "rubric": "Polite?"},
        }
    )
    project.agent('return {"v": "ham" if text[-1] in "01" else "spam", "p": 0.95}')
    project.run()
    page = page_of(project)
    assert "90% to 100% 10 95.0% 80.0%" in page["calibration"]
    assert "The judge polite is unaudited" in page["judges"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('return "spam" if int(text.split()[1]) % 2 else "ham"', "could still be as low as 72.2%"),
        ('raise RuntimeError("down")', "Nothing to rank: no result was graded"),
    ],
)
def test_a_run_without_failures_claims_no_more_than_it_knows(project, body, words):
    project.agent(body)
    project.run(name="before")
    project.run(fresh=True)
    page = page_of(project, "--against", "before")
    assert words in page["top"] and not page["failures"]


def test_texts_are_cut_before_any_failure_is_left_out(project, monkeypatch):
    project.cases(300)
    project.agent("import random\nreturn random.Random(text).randbytes(1500).hex()")
    project.run()
    assert "cut in the middle" not in page_of(project)["failures"]
    monkeypatch.setattr(html, "MOST_BYTES", 450_000)
    page = page_of(project)
    assert len(page.packed) == 250 and "cut in the middle" in page["failures"]
    assert len(page.source.encode()) <= 450_000
    monkeypatch.setattr(html, "MOST_BYTES", 100)
    assert "Only the first 50 fit" in page_of(project)["failures"]


@pytest.mark.slow
def test_in_a_browser_5574_failures_with_traces_are_all_there_offline(project):
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    project.labels([(i, f"message {i} {HOSTILE}", "spam" if i % 2 else "ham") for i in range(1, 5575)])
    lost = {"lost spam": "label = 'spam'", "lost ham": "label = 'ham'"}
    project.configure(failure_types=lost, modes={name: {"when": when} for name, when in lost.items()})
    project.agent(
        """
        import random
        from eval_pipeline import trace
        for page in range(5):
            trace.tool_call("search", {"page": page}, random.Random(text + str(page)).randbytes(500).hex())
        return "neither"
        """
    )
    project.run()
    assert len(page_of(project).source.encode()) < 10_000_000
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, heard = browser.new_context(offline=True, viewport={"width": 380, "height": 800}).new_page(), []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: heard.append(what))
        page.goto((project.folder.parent / "out" / "report.html").as_uri())
        shown = expect(page.locator("#shown"))
        page.click("#more")
        shown.to_have_text("Showing 250 of 5,574.", timeout=60_000)
        page.click('a[data-tag="mode lost spam"]')
        shown.to_have_text("Showing 50 of 2,787.", timeout=60_000)
        page.fill("#words", "message 5573 </script>")
        shown.to_have_text("Showing 1 of 1.", timeout=60_000)
        page.click(".failure summary")
        assert page.locator(".failure li:visible").count() == 5
        assert HOSTILE in page.inner_text(".failure dl")
        assert page.evaluate("document.documentElement.scrollWidth") == 380
        assert heard == []


def test_a_shortened_trace_keeps_the_step_that_went_wrong():
    trace = [Step(StepKind.MESSAGE, "user") for _ in range(30)]
    shown = Shortener(100, 100, steps=4).trace(trace, marked=[None, 25])
    assert [n if step else f"{n} left out" for n, step in shown] == [
        1,
        2,
        "22 left out",
        25,
        "3 left out",
        29,
        30,
    ]
