"""What an agent chooses under `annotate --propose` is never a person's decision."""

import json

import pytest

from eval_pipeline.review.naming import merge_modes
from eval_pipeline.review.sheet_export import export_sheet
from eval_pipeline_tests.support.logs import read_csv
from eval_pipeline_tests.support.reviewing import (
    MODES,
    PARCEL,
    PRIZE,
    SETTINGS,
    Visitor,
    counts,
    give,
    inbox,
    notes,
    reviewed,
    served,
)


def propose(project, *arguments, exit_code=0):
    result = project.cli("annotate", *arguments, "--propose")
    assert result.exit_code == exit_code, result.output
    return result.output


def rows(project, query):
    return [tuple(row.values()) for row in project.json("sql", query)]


def test_a_proposed_mode_counts_as_proposed_and_the_case_stays_undecided(project):
    opened = inbox(project)
    queue = [finding.key for finding in opened.review().queue.waiting]
    assert "as a proposal" in propose(project, 1, 2, 3, "--mode", PARCEL, "--note", "a fee")

    assert counts(opened) == [(PARCEL, 0, 3), ("unclassified", 0, 9)]
    report, review = project.json("report"), opened.review()
    assert (report["provisional"], report["proposer"]) == (True, "an agent")
    assert ([finding.key for finding in review.queue.waiting], review.queue.drawn) == (queue, 0)
    assert (review.proposers.examples, review.decisions.by_output, review.decisions.active) == ([], {}, [])
    assert notes(opened, 1) == []
    brief = project.cli("brief", "--mode", PARCEL).stdout
    assert "only proposed, by an agent: a fee" in brief
    assert "People's notes" not in brief


def test_proposals_for_every_failure_settle_nothing(project):
    opened = inbox(project)
    propose(project, *range(1, 13), "--mode", PARCEL, "--mode", PRIZE)
    assert counts(opened) == [(PARCEL, 0, 12), (PRIZE, 0, 12)]
    assert (opened.review().ranking.settled, opened.review().ranking.undecided) == (False, 12)


def test_exports_name_the_agent_and_give_it_no_note(project, tmp_path):
    opened = inbox(project)
    propose(project, 1, "--mode", PARCEL, "--note", "a fee", "--author", "Ana")
    query = "select mode, confirmed, proposer, notes from failures where case_id = '1'"
    assert rows(project, query) == [(PARCEL, False, "the agent Ana", [])]
    assert rows(project, "select act, mode, standing from annotations") == [("propose", PARCEL, True)]
    (tmp_path / "sheet.csv").write_bytes(export_sheet(opened.review())[0])
    first = read_csv(tmp_path / "sheet.csv")[0]
    assert [first[name] for name in ("proposed", "modes", "notes", "author")] == [PARCEL, "", "", ""]


def test_a_doubted_label_stays_in_the_ranking_until_a_person_agrees(project):
    opened = inbox(project)
    propose(project, 1, "--label-wrong", "--note", "couriers do ask for fees")
    assert counts(opened) == [("unclassified", 0, 12)]
    assert "An agent proposes that the label is wrong in 1 case (1)" in project.cli("report").stdout
    assert "the label is wrong: couriers do ask for fees" in project.cli("failures").stdout
    give(opened, 1, label_wrong=True)
    assert counts(opened) == [("unclassified", 0, 11)]
    assert "An agent proposes" not in project.cli("report").stdout


def test_a_person_confirms_or_overrules_in_the_app_and_that_makes_the_track_record(project):
    opened = inbox(project)
    propose(project, 1, 6, "--mode", PARCEL, "--note", "a fee")
    with served(opened) as site:
        ann = Visitor(site, "ann")
        for case, mode in ((1, PARCEL), (6, PRIZE)):
            page = ann.get("/case", id=case)
            assert f"Confirm {PARCEL} Proposed by an agent: a fee" in page.text
            ann.post("decide", page.form("decide") | {"mode": mode})
        assert "an agent" not in ann.get("/team").text
    assert counts(opened)[:2] == [(PARCEL, 1, 0), (PRIZE, 1, 0)]
    [record] = opened.review().track_records
    assert (record.proposer, record.agreed, record.decisions) == ("an agent", 1, 2)
    assert opened.review().clashing == []


def test_an_agent_neither_overrules_a_person_nor_gains_by_repeating_them(project):
    opened = inbox(project)
    give(opened, 1, PARCEL)
    give(opened, 2, PARCEL)
    assert "does not count for 1: a person has decided" in propose(project, 1, "--mode", PRIZE)
    propose(project, 2, "--mode", PARCEL)
    assert counts(opened)[0] == (PARCEL, 2, 0)
    assert (opened.review().track_records, opened.review().clashing) == ([], [])


def test_an_agent_that_people_keep_overruling_stops_counting(project):
    opened = inbox(project)
    propose(project, *range(1, 13), "--mode", PRIZE)
    for case in range(1, 11):
        give(opened, case, PARCEL)
    assert counts(opened) == [(PARCEL, 10, 0), ("unclassified", 0, 2)]
    assert "no better than a guess" in propose(project, 11, "--mode", PRIZE)


def test_the_latest_proposal_counts_follows_a_merge_and_shows_in_the_list_of_runs(project):
    opened = inbox(project)
    assert PRIZE not in project.json("runs")[0]["modes"]
    propose(project, 1, "--mode", PARCEL)
    propose(project, 1, "--mode", PRIZE)
    assert PRIZE in project.json("runs")[0]["modes"]
    merge_modes(opened.folder, PRIZE, PARCEL, "ann")
    assert reviewed(opened, 1).finding.proposed == [PARCEL]


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ((1, 13, "--mode", PARCEL), "only a person may flag"),
        ((1, "--mode", "parcle", "--note", "a fee"), "There is no mode"),
        ((1, "--mode", "coded"), "cannot be proposed"),
        ((1, "--step", 3), "There is no step 3"),
        ((1,), "nothing to propose"),
    ],
)
def test_what_cannot_be_proposed_saves_nothing(project, arguments, why):
    inbox(project, SETTINGS + MODES + "  coded: {when: \"topic = 'bank'\"}\n")
    assert why in propose(project, *arguments, exit_code=2)
    assert not (project.folder / "annotations.jsonl").exists()


def test_to_a_reader_that_knows_no_proposals_the_line_decides_nothing(project):
    opened = inbox(project)
    propose(project, 1, "--mode", PARCEL, "--note", "a fee", "--label-wrong")
    path = project.folder / "annotations.jsonl"
    line = json.loads(path.read_text())
    assert (line["format"], line["act"]) == (1, "decision")
    assert line.pop("details") == {"proposal": {"modes": [PARCEL], "note": "a fee", "label_wrong": True}}
    path.write_text(json.dumps(line) + "\n")
    assert (reviewed(opened, 1).decision.verdict, notes(opened, 1)) == (None, [])
    assert counts(opened) == [("unclassified", 0, 12)]
