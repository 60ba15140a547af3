import csv
import json

import pytest

from eval_pipeline.pipeline import suspects
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.reporting import build_report
from eval_pipeline.pipeline.suspects import suspects_of
from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline_tests.support.reviewing import SETTINGS, inbox, record, served

MARKUP = "<b>law</b>"


def quiz(project, variants="abc", **cases):
    """All variants answer y where the label is x: in cases 1 to 110, on law, and in 111 to 115, on art."""
    rows = [
        (n, f"item {n}", MARKUP if n <= 110 else "art", "x", "y" if n <= 115 else "x") for n in range(1, 201)
    ]
    project.labels(rows, ("id", "text", "topic", "label", "said"))
    project.configure(
        cases={"file": "labels.csv", "input": ["text"], "slices": ["topic"], **cases},
        variants={name: {"type": "recorded", "file": "labels.csv", "output": "said"} for name in variants},
        checks={"answer": {"type": "label", "expected": "label"}},
    )
    return [project.analyse(name) for name in variants][-1]


def listed(reply):
    links = (attributes.get("href", "") for _, attributes in reply.tags)
    return [int(link.rpartition("id=")[2]) for link in links if link.startswith("/fix")]


def test_a_label_is_suspect_only_when_most_variants_give_the_same_other_answer(project):
    other = {n: {"output": "spam"} for n in range(2, 8)} | {8: {"output": "junk"}, 9: {"error": "down"}}
    record(project, "other.jsonl", other | {1: {"output": "HAM", "seconds": 2}})
    settings = SETTINGS.replace("checks:", "  other: {type: recorded, file: other.jsonl}\nchecks:")
    view = inbox(project, settings).review().view
    assert suspects_of(view) == []
    project.run("other")
    found = suspects_of(view)
    assert [suspect.case.id for suspect in found] == ["1", "10", "11", "12"]
    assert (found[0].label, found[0].answer.lower(), found[0].answered) == ("spam", "ham", 2)
    assert found[0].variants == ["mine-1", "other-1"]


def test_a_variant_whose_repeats_differ_does_not_agree(project):
    project.labels([(1, "steady", "x"), (2, "unsteady", "x")])
    project.agent(
        "return 'x' if Path('calls.log').read_text().count('unsteady') == 4 == len(text) / 2 else 'y'"
    )
    project.configure(
        cases={"file": "labels.csv", "input": ["text"]},
        variants={name: {"type": "python", "function": "agent.py:answer"} for name in "ab"},
        checks={"answer": {"type": "label", "expected": "label"}},
        run={"concurrency": 1, "repeats": 2},
    )
    project.analyse("a")
    assert [suspect.case.id for suspect in suspects_of(project.analyse("b").view)] == ["1"]


def test_a_suite_with_one_system_reads_no_further_results(project, monkeypatch):
    monkeypatch.setattr(suspects, "distinct_answers", None)
    quiz(project, "a")
    assert project.json("report")["suspect_labels"] is None


def test_every_form_of_the_report_counts_the_suspects_by_slice(project):
    quiz(project)
    assert project.json("report")["suspect_labels"] == {
        "count": 115,
        "runs": ["a-1", "b-1", "c-1"],
        "cases": [str(n) for n in range(1, 116)],
        "most_agreeing": 3,
        "slices": [
            {"name": f"topic = {MARKUP}", "suspects": 110, "cases": 110},
            {"name": "topic = art", "suspects": 5, "cases": 90},
        ],
    }
    printed, page = project.cli("report").stdout, project.cli("report", "--html", "-").stdout
    for text in (printed, page):
        assert "In 115 cases most of 3 variants gave the same answer" in text
        assert "5 of 90" in text
    assert MARKUP not in page
    short = project.cli("run", "--variant", "c").stdout
    assert (
        f"115 cases most of 3 variants agree on another answer, 110 of them where topic = {MARKUP}" in short
    )


def test_what_only_two_variants_agree_on_is_a_doubt_and_stays_off_the_short_report(project):
    quiz(project, "ab")
    assert "uspect" not in project.cli("run", "--variant", "b").stdout
    assert "these labels may well be right" in project.cli("run", "--variant", "b", "--all").stdout


def test_export_writes_every_suspect_with_its_case(project, tmp_path):
    quiz(project)
    out = tmp_path / "suspects.csv"
    assert "Wrote 115 suspect labels" in project.cli("export", "--suspects", "--out", out).stdout
    rows = list(csv.DictReader(out.read_text(encoding="utf-8-sig").splitlines()))
    assert len(rows) == 115
    assert rows[-1] == {
        **{"case_id": "115", "id": "115", "text": "item 115", "topic": "art", "label": "x", "said": "y"},
        **{"check": "answer", "suspect_label": "x", "agreed_answer": "y"},
        **{"agreeing": "3", "answered": "3", "agreeing_runs": "a-1; b-1; c-1"},
    }


@pytest.mark.parametrize("name", ["none.csv", "none.parquet", "none.jsonl"])
def test_export_of_no_suspects_is_an_empty_table(project, tmp_path, name):
    quiz(project, "a")
    assert project.json("export", "--suspects", "--out", tmp_path / name)["rows"] == 0


def test_the_page_reaches_every_suspect_by_page_and_by_slice(project):
    quiz(project)
    with served(OpenSuite(project.folder)) as site:
        pages = [site.get("/labels", unblind=1, page=n) for n in (1, 2, 3)]
        art = site.get("/labels", unblind=1, slice="topic = art")
        blind = site.get("/labels", page=3)
    assert [case for page in pages for case in listed(page)] == list(range(1, 116))
    assert f"topic = {MARKUP}: 110 of 110 topic = art: 5 of 90" in pages[0].text
    assert any(a.get("href", "").endswith("unblind=1&page=2#suspects") for _, a in pages[0].tags)
    assert listed(art) == [111, 112, 113, 114, 115]
    assert "5 of 115 labels" in art.text
    assert "left out of the lists below" in blind.text


def test_a_held_out_case_is_never_a_shown_suspect(project, tmp_path):
    quiz(project, holdout="topic = 'art'")
    summary = project.json("report")["suspect_labels"]
    assert (summary["count"], len(summary["slices"])) == (110, 1)
    project.cli("export", "--suspects", "--out", tmp_path / "suspects.json")
    assert {row["topic"] for row in json.loads((tmp_path / "suspects.json").read_text())} == {MARKUP}
    with served(OpenSuite(project.folder)) as site:
        assert listed(site.get("/labels", unblind=1, page=3)) == list(range(101, 111))


def test_the_leads_and_the_report_share_one_search_for_suspects(project, monkeypatch):
    view, searches, search = quiz(project).view, [], suspects.distinct_answers
    monkeypatch.setattr(suspects, "distinct_answers", lambda *given: searches.append(1) or search(*given))
    assert len(build_report(Analysis(view)).suspect_labels.cases) == 115
    assert len(searches) == 1
