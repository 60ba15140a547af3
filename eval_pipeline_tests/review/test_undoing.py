import pytest

from eval_pipeline_tests.support.reviewing import (
    PARCEL,
    PRIZE,
    Visitor,
    counts,
    give,
    inbox,
    reviewed,
    served,
)


def split(ann):
    page = ann.get("/split", mode=PARCEL)
    return page.form("split-mode") | {"name": "customs", "ticked": "1"}


ACTS = {
    "add-modes": lambda ann: {"ticked": "1", "name.1": "curt", "harm.1": "high"},
    "edit-mode": lambda ann: {"was.name": PARCEL, "now.name": "fees", "was.harm": "3", "now.harm": "7"},
    "merge-mode": lambda ann: {"mode": PARCEL, "into": PRIZE},
    "remove-mode": lambda ann: {"mode": PRIZE},
    "split-mode": split,
    "decide": lambda ann: ann.get("/case", id="3").form("decide") | {"typed": "a new one"},
    "fix": lambda ann: {"id": "1", "was.label": "spam", "cell.label": "ham", "reason": "It is real."},
    "regression": lambda ann: {"id": "1", "cell.expected": "spam"},
    "note": lambda ann: (
        ann.get("/case", id="3").form("noting") | {"text": "x", "draft": "a" * 16, "version": "1"}
    ),
}


def state(opened):
    files = {
        p.name: p.read_bytes()
        for p in opened.folder.iterdir()
        if p.is_file() and p.name != "annotations.jsonl"
    }
    review = opened.review()
    return (
        files,
        counts(opened),
        review.metrics["pass_rate"].hits,
        [said.id for said in review.decisions.active],
    )


def test_undo_takes_back_each_act_whole_and_nothing_else(project):
    opened = inbox(project)
    give(opened, 1, PARCEL)
    give(opened, 2, PARCEL)
    before = state(opened)
    with served(opened) as site:
        ann = Visitor(site, "ann")
        for action, fields in ACTS.items():
            done = ann.post(action, fields(ann))
            assert state(opened) != before, action
            ann.post("undo", {"ids": done["undo"]})
            assert state(opened) == before, action


@pytest.mark.parametrize("since", ["an edit", "a decision", "a restart"])
def test_undo_refuses_rather_than_lose_what_happened_since(project, since):
    opened = inbox(project)
    with served(opened) as site, served(opened) as restarted:
        done = site.post("add-modes", {"ticked": "1", "name.1": "curt"}).json
        if since == "an edit":
            project.edit("suite.yaml", "harm: 2", "harm: 4")
        elif since == "a decision":
            give(opened, 1, "curt", author="bob")
        before = state(opened)
        refused = (restarted if since == "a restart" else site).post("undo", {"ids": done["undo"]})
    assert (refused.status, state(opened)) == (400, before)
    assert reviewed(opened, 1).decision.modes == (["curt"] if since == "a decision" else [])
