"""People audit a judge's preference, blind."""

import re

import pytest

from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline.store.annotations import read_annotations
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.preferring import by_stars, paired, preference, record, share
from eval_pipeline_tests.support.reviewing import Keyboard, Visitor, served


@pytest.fixture
def site(project, model_server):
    """The judge prefers the newer output in cases 1 to 8, and flips in 9. Those of 10 are identical."""
    model_server.script = by_stars
    paired(project, [("plain", "<i>starred*")] * 8 + [("plain", "other"), ("plain", "plain")])
    preference(project)
    with served(OpenSuite(project.folder)) as site:
        yield site
    assert len(model_server.requests) == 18


def blind_address(visitor):
    return next(
        a["href"] for _, a in visitor.get("/compare").tags if a.get("href", "").startswith("/prefer?")
    )


def pick(visitor, page, output=None, **fields):
    """Picks the side that shows `output`, or a tie."""
    side = output and ("left" if output in re.search(r"Left (.*?) Right", page.text)[1] else "right")
    return side, visitor.post("prefer", page.form("prefer") | {"choice": side or "tie", **fields})


def test_picks_are_blind_and_give_the_agreement_whichever_run_is_first(project, site):
    ann, sides = Visitor(site, "ann"), []
    address = blind_address(ann)
    for n in range(9):
        page = ann.get(address)
        assert not re.search("sparrow|heron|reads better|<i>", address + page.body.decode())
        assert f"{n + 1} of 9" in page.text and "The clearer answer" in page.text
        if "message 1" in page.text:
            pick(ann, page, "plain", note="Shorter is clearer.")
        else:
            sides.append(pick(ann, page, "starred" if "starred" in page.text else None)[0])
    assert set(sides) == {"left", "right", None}
    assert "No pair is left" in ann.get(address).text

    for runs in (("sparrow", "heron"), ("heron", "sparrow")):
        found = preference(project, runs=runs)
        assert (share(found["agreement"]), share(found["agreement_without_ties"])) == ((8, 9), (7, 8))
    results = site.get(
        site.get(address.replace("/prefer", "/preferred")).headers["location"].split("#")[0]
    ).text
    assert "People agree with the judge in 8 of 9 blind picks: 88.9% (56.5% to 98.0%)" in results
    assert "7 for heron-1, 1 for sparrow-1, 1 tied" in results and "Shorter is clearer." in results
    assert project.json("report", "heron")["warnings"] == project.json("report", "sparrow")["warnings"]


def test_a_pick_is_tied_to_both_outputs_which_pruning_keeps(project, site):
    ann = Visitor(site, "ann")
    page = ann.get(address := blind_address(ann))
    assert site.post("prefer", page.form("prefer") | {"choice": "both"}).status == 400
    assert site.post("prefer", page.form("prefer") | {"choice": "tie", "pair": "gone"}).status == 400
    assert site.get("/prefer", of="nothing").status == 400
    ann.post("undo", {"ids": pick(ann, page)[1]["undo"]})
    assert preference(project)["picks"] == []
    pick(ann, ann.get(address), "plain")
    assert [(one["author"], one["person"]) for one in preference(project)["picks"]] == [("ann", "a")]

    for name in ("sparrow", "heron"):
        for output in ("second", "third"):
            record(project, name, [output] * 10)
    assert preference(project, "--dry-run")["picks"] == []
    assert project.cli("runs", "--prune", "--keep", 1).exit_code == 0
    assert project.cli("report", "heron-2").exit_code == 2
    assert len(preference(project, runs=("sparrow-1", "heron-1"))["picks"]) == 1


@pytest.mark.slow
def test_picking_by_keys(project, site, browser):
    tab = Keyboard(browser, f"{site.url}/compare")
    tab.press("p")
    left = tab.text("#left")
    tab.wait()
    tab.press("n")
    tab.type("12 t")
    tab.press("Escape", "1", "2", "t")
    assert tab.text("#progress") == "4 of 9"
    tab.press("u")
    assert tab.text("#progress") == "3 of 9"
    first = read_annotations(project.folder)[0][0]
    [picked] = (one for one in preference(project)["picks"] if one["case_id"] == first.case_id)
    assert (picked["note"], picked["person"]) == ("12 t", "a" if "plain" in left else "b")
    tab.click("Results so far")
    assert "of 2 blind picks" in tab.text("#preferences")


def test_a_conversation_is_shown_turn_by_turn(project, model_server):
    model_server.script = by_stars
    paired(project, [tuple({"output": "Bye", "turns": [reply, "Bye"]} for reply in ("What?", "Hello*"))])
    preference(project)
    with served(OpenSuite(project.folder)) as site:
        text = site.get(blind_address(site)).text
    assert "assistant What? assistant Bye" in text and "assistant Hello* assistant Bye" in text


def test_a_pick_is_kept_when_an_earlier_repeat_was_judged_meanwhile(project, model_server):
    model_server.script = lambda r: Say("no", status=400) if "early" in r.prompt else by_stars(r)
    paired(project, [(["plain"] * 2, ["early*", "late*"])], repeats=2)
    preference(project, exit_code=3)
    with served(OpenSuite(project.folder)) as site:
        page = site.get(blind_address(site))
        model_server.script = by_stars
        preference(project)
        assert pick(site, page, "late")[1].status == 200
    assert [one["person"] for one in preference(project)["picks"]] == ["b"]
