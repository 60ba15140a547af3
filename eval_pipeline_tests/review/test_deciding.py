import pytest

from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.records.problems import BadInput
from eval_pipeline.review import browsing
from eval_pipeline.review.browsing import Filter, place_of
from eval_pipeline.review.deciding import accept_proposals, save_note
from eval_pipeline_tests.support.reviewing import (
    MODES,
    PARCEL,
    PRIZE,
    SETTINGS,
    counts,
    give,
    inbox,
    lines,
    notes,
    record,
    reviewed,
    seen,
)


@pytest.fixture
def opened(project):
    return inbox(project)


def ids(opened, **wanted):
    review = opened.review()
    return [int(review.view.rows[index].case.id) for index in browsing.select(review, Filter(**wanted))]


def test_decisions_overrule_proposals_and_can_be_undone(opened):
    assert counts(opened) == [("unclassified", 0, 12)]
    assert [reviewed(opened, case).proposed for case in (1, 6, 9)] == [PARCEL, PRIZE, "unclassified"]
    first, second = give(opened, 1, PARCEL), give(opened, 1, PARCEL, PRIZE)
    give(opened, 2, label_wrong=True)
    assert [row[:2] for row in counts(opened)[:2]] in ([(PARCEL, 1), (PRIZE, 1)], [(PRIZE, 1), (PARCEL, 1)])
    assert opened.review().ranking.label_wrong == ["2"]
    assert opened.review().ranking == Analysis.of_run(opened.file).ranking
    assert opened.undoer.undo([second.id], "ann") == [second]
    assert opened.undoer.undo([second.id], "ann") == []
    assert reviewed(opened, 1).decision.modes == first.modes
    with pytest.raises(BadInput, match=f'Did you mean "{PRIZE}"'):
        give(opened, 1, "prize scam")


def test_a_decision_carries_to_the_same_output_and_otherwise_comes_back_as_a_proposal(opened, project):
    give(opened, 9, PRIZE)
    give(opened, 10, PRIZE)
    record(project, "mine.jsonl", {10: {"output": "junk"}})
    project.run()
    assert opened.review().view.run.name == "mine-2"
    assert reviewed(opened, 9).finding.confirmed == [PRIZE]
    again = reviewed(opened, 10).finding
    assert (again.undecided, again.proposal.mode, again.proposal.proposer) == (
        True,
        PRIZE,
        "an earlier decision",
    )


def test_confirmed_cases_and_notes_teach_the_proposer_but_never_about_themselves(opened):
    give(opened, 9, PRIZE, shown=opened.review().shown(reviewed(opened, 9).finding))
    assert reviewed(opened, 10).proposed == PRIZE
    assert reviewed(opened, 9).finding.proposal.mode == "unclassified"
    assert (opened.review().ranking.agreed, opened.review().ranking.disagreed) == (0, 1)
    opened.undoer.undo([lines(opened)[0].id], "ann")
    save_note(opened.folder, seen(opened, 11), "ann", "a courier wants a customs fee", "box", 1)
    assert reviewed(opened, 11).proposed == PARCEL


def test_accepting_a_group_leaves_what_somebody_decided_meanwhile(opened):
    shown = [(place_of(opened.review(), case), PARCEL) for case in "123"]
    give(opened, 2, PRIZE, author="bob")
    assert [said.case_id for said in accept_proposals(opened.review(), shown, "ann")] == ["1", "3"]
    assert reviewed(opened, 2).decision.modes == [PRIZE]


def test_a_flagged_case_of_the_passed_sample_joins_the_ranking(opened):
    sample = ids(opened, show="sample")
    assert len(set(sample)) == 20 and min(sample) >= 13 and sample != sorted(sample)
    give(opened, sample[0], flagged=False)
    give(opened, sample[1], flagged=True)
    review = opened.review()
    assert browsing.sample_progress(review) == browsing.SampleProgress(20, 2, 1)
    assert sum(row.count for row in review.ranking.rows) == 13
    assert ids(opened, type="flagged by a person") == [sample[1]]
    assert browsing.next_to_decide(review, Filter("sample")) == place_of(review, str(sample[2]))


def test_filters_and_search(opened):
    give(opened, 6, PRIZE)
    save_note(opened.folder, seen(opened, 20), "ann", "Too Curt", "box", 1)
    assert ids(opened) == ids(opened, show="all", check="verdict") == list(range(1, 13))
    assert ids(opened, type="verdict: ham taken for spam") == [9, 10, 11, 12]
    assert ids(opened, slice="topic = prize") == ids(opened, q="LOTTERY winner") == [6, 7, 8]
    assert ids(opened, show="undecided", mode="unclassified", slice="topic = prize") == [7, 8]
    assert ids(opened, show="decided") == [6]
    assert ids(opened, show="all", q="curt") == ids(opened, show="noted") == [20]
    queue = ids(opened, show="undecided")
    after_a_skip = browsing.next_to_decide(opened.review(), Filter("undecided"), {str(queue[0])})
    assert after_a_skip == place_of(opened.review(), str(queue[1]))


def test_a_mode_tied_to_a_check_is_counted_and_its_disputes_are_shown(project):
    checks = "  short: {type: expect, that: length(output) < 5}\n"
    answers = {1: {"output": "a parcel"}, 13: {"output": "ham   "}, 14: {"output": "ham   "}}
    opened = inbox(project, SETTINGS + checks + MODES + "  wordy: {harm: 1, check: short}\n", answers)
    assert ("wordy", 3, 0) in counts(opened)
    assert opened.review().ranking.new_mode is None
    assert not {13, 14} & set(ids(opened, show="undecided"))
    give(opened, 1, PARCEL)
    give(opened, 2, "wordy")
    give(opened, 13, PRIZE)
    assert [(d.case_id, d.check_found) for d in browsing.check_disputes(opened.review())] == [
        ("2", False),
        ("13", True),
    ]


def test_a_note_keeps_its_latest_version_however_the_versions_arrive(opened):
    case = seen(opened, 1)
    arrivals = [("one", 1), ("one two three", 3), ("one two", 2), ("one two three", 3), ("one two three ", 4)]
    saved = [save_note(opened.folder, case, "ann", text, "box", version) for text, version in arrivals]
    assert saved == [True, True, False, False, False]
    assert (notes(opened, 1), len(lines(opened))) == (["one two three"], 2)
    save_note(opened.folder, case, "ann", "", "box", 5)
    assert notes(opened, 1) == []


def test_two_tabs_that_reword_one_note_both_keep_their_text(opened):
    case = seen(opened, 1)
    save_note(opened.folder, case, "ann", "first", "box", 1)
    save_note(opened.folder, case, "ann", "first, left", "left", 1, "box-1")
    save_note(opened.folder, case, "ann", "first, right", "right", 1, "box-1")
    decision = give(opened, 1, PARCEL)
    save_note(opened.folder, case, "ann", "last", "other", 1, decision.id)
    assert notes(opened, 1) == ["first, left", "first, right", "last"]
    assert reviewed(opened, 1).decision.modes == [PARCEL]


def test_the_top_settles_only_once_decisions_back_a_clear_leader(opened, project):
    project.edit("suite.yaml", "harm: 3", "harm: 9")
    assert not opened.review().ranking.settled
    for case_id in range(1, 13):
        give(opened, case_id, PRIZE if case_id == 6 else PARCEL)
    ranking = opened.review().ranking
    assert (ranking.settled, ranking.provisional, ranking.new_mode) == (True, False, 1 / 12)
    assert (ranking.rows[0].rate.low, ranking.rows[0].rate.high) == pytest.approx((0.1749, 0.4578), abs=1e-4)
