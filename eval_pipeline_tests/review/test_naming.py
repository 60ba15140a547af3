import pytest

from eval_pipeline.pipeline.reporting import build_report
from eval_pipeline.records.problems import BadInput
from eval_pipeline.review import drafting, naming
from eval_pipeline.review.browsing import place_of
from eval_pipeline.review.deciding import save_note
from eval_pipeline.triage.modes import Mode
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.reviewing import (
    MODES,
    PARCEL,
    PRIZE,
    SETTINGS,
    counts,
    give,
    inbox,
    reviewed,
    seen,
)

TRIAGE = "triage: {model: claude-haiku-4-5}\n"


def members(drafted):
    return [sorted(int(failure.case_id) for failure, _ in draft.members) for draft in drafted.drafts]


def test_decisions_follow_a_rename_and_a_merge(project):
    opened = inbox(project)
    give(opened, 1, PARCEL)
    give(opened, 6, PRIZE, PARCEL)
    naming.edit_mode(
        opened.folder, PARCEL, {"name": PARCEL, "harm": "3"}, {"name": "fees", "harm": "5"}, "ann"
    )
    edited = (SETTINGS + MODES).replace(f"{PARCEL}: {{harm: 3", "fees: {harm: 5")
    assert (opened.folder / "suite.yaml").read_text(encoding="utf-8") == edited
    assert reviewed(opened, 6).decision.modes == [PRIZE, "fees"]
    with pytest.raises(BadInput, match="was given to 2 cases"):
        naming.remove_mode(opened.folder, "fees")
    naming.merge_modes(opened.folder, "fees", PRIZE, "ann")
    assert counts(opened)[0][:2] == (PRIZE, 2)
    assert opened.file.settings.modes[PRIZE].examples == ["A courier wants a customs fee for a parcel."]


def test_a_stale_form_keeps_the_other_edit_or_is_refused(project):
    opened = inbox(project)
    form = {"name": PRIZE, "harm": "2", "about": "The winner must claim a lottery prize."}
    naming.edit_mode(opened.folder, PRIZE, form, form | {"harm": "7"}, "ann")
    naming.edit_mode(opened.folder, PRIZE, form, form | {"about": "Prizes."}, "bob")
    assert opened.file.settings.modes[PRIZE] == Mode(harm=7, about="Prizes.")
    with pytest.raises(BadInput, match='just made its harm "7"'):
        naming.edit_mode(opened.folder, PRIZE, form, form | {"harm": "1"}, "bob")
    for harm in ("-1", "nan", "inf", "awful"):
        with pytest.raises(BadInput, match="is not a harm"):
            naming.read_harm(harm)


def test_a_split_moves_the_ticked_cases(project):
    opened = inbox(project)
    give(opened, 1, PARCEL, PRIZE)
    give(opened, 2, PARCEL)
    rows = [place_of(opened.review(), case) for case in "13"]
    naming.split_mode(opened.review(), PARCEL, "customs", Mode(harm=1), rows, "ann")
    assert [reviewed(opened, n).decision.modes for n in (1, 2, 3)] == [
        [PRIZE, "customs"],
        [PARCEL],
        ["customs"],
    ]


def test_free_drafts_come_from_the_evidence_and_from_notes_where_there_are_any(project):
    opened = inbox(project, SETTINGS)
    drafted = drafting.draft_modes(opened.review())
    assert [d.name for d in drafted.drafts] == ["verdict: spam taken for ham", "verdict: ham taken for spam"]
    save_note(opened.folder, seen(opened, 2), "ann", "Trusts couriers. It never doubts a fee", "a", 1)
    save_note(opened.folder, seen(opened, 3), "ann", "trusted the courier", "b", 1)
    save_note(opened.folder, seen(opened, 7), "ann", "Believes in free money", "c", 1)
    drafted = drafting.draft_modes(opened.review())
    assert members(drafted) == [[2, 3], [7], [1, 2, 3, 4, 5, 6, 7, 8], [9, 10, 11, 12]]
    assert [draft.name for draft in drafted.drafts[:2]] == ["Trusts couriers", "Believes in free money"]
    assert [draft.group for draft in drafted.drafts[:3]] == [None, None, "verdict: spam taken for ham"]
    of_notes = drafted.drafts[:2]
    naming.add_modes(opened.folder, [(d.name, Mode(about=d.about, examples=d.examples)) for d in of_notes])
    assert reviewed(opened, 1).proposed == "Trusts couriers"


def test_the_triage_model_drafts_once_and_is_paid_from_the_run(project, model_server):
    modes = [
        {"name": "trusts couriers", "about": "Fees.", "harm": "high", "cases": [1, 1, 99, "x"]},
        {"name": "Unclassified"},
        "nonsense",
    ]
    model_server.script = lambda request: {"modes": modes}
    opened = inbox(project, SETTINGS + TRIAGE)
    save_note(opened.folder, seen(opened, 4), "ann", "never doubts a fee", "box", 1)
    first, second = drafting.draft_modes(opened.review()), drafting.draft_modes(opened.review())
    assert first == second
    assert (first.by, members(first), first.drafts[0].harm) == ("claude-haiku-4-5", [[4]], "high")
    assert len(model_server.requests) == 1 and "never doubts a fee" in model_server.requests[0].prompt
    assert build_report(opened.review()).cost.by_purpose["triage"].calls == 1

    naming.add_modes(opened.folder, [("trusts couriers", Mode())])
    model_server.script = lambda request: {"reason": "fees", "mode": "trusts couriers"}
    assert opened.review().lacks_model_proposals and len(model_server.requests) == 1
    assert drafting.buy_proposals(opened.review()) == drafting.buy_proposals(opened.review()) == 12
    assert (counts(opened), len(model_server.requests)) == ([("trusts couriers", 0, 12)], 13)


@pytest.mark.parametrize(
    ("settings", "reply", "why", "calls"),
    [
        ("", Say("no JSON here"), "its reply held no modes", 1),
        ("run: {max_cost: 0.001}\n", Say(), "cap", 0),
        ("", Say("bad key", status=401), "key", 2),
    ],
)
def test_free_drafts_stand_in_when_the_model_gives_nothing(
    project, model_server, settings, reply, why, calls
):
    model_server.script = lambda request: reply
    opened = inbox(project, SETTINGS + TRIAGE + settings)
    drafting.draft_modes(opened.review())
    drafted = drafting.draft_modes(opened.review())
    assert (drafted.by, len(drafted.drafts), len(model_server.requests)) == (drafting.BY_GROUPING, 2, calls)
    assert why in drafted.remark


@pytest.mark.parametrize("found_by", ["check: verdict", "when: topic = 'bank'"])
def test_a_mode_that_code_counts_is_not_split(project, found_by):
    opened = inbox(project, SETTINGS + MODES + f"  coded: {{{found_by}}}\n")
    before = counts(opened)
    with pytest.raises(BadInput, match="would go on counting"):
        naming.split_mode(opened.review(), "coded", "part", Mode(), [place_of(opened.review(), "9")], "ann")
    assert (counts(opened), "part" in opened.file.settings.modes) == (before, False)


def test_a_merged_modes_comments_go_with_it_and_say_whose_they_were(project):
    opened = inbox(project, SETTINGS + MODES + "  last: {}\n")
    naming.merge_modes(opened.folder, PARCEL, "last", "ann")
    whose = f'(of "{PARCEL}", now part of "last")'
    text = (opened.folder / "suite.yaml").read_text(encoding="utf-8")
    assert f"modes:\n  {PRIZE}:" in text
    assert f"  # The costly one. {whose}\n  # seen in May {whose}\n  last:" in text


def test_merging_two_drafts_saves_no_hint_as_an_example(project):
    opened = inbox(project, SETTINGS)
    first, second = drafting.draft_modes(opened.review()).drafts[:2]
    drafts = [Mode(about=one.about, examples=one.examples) for one in (first, second)]
    naming.add_modes(
        opened.folder, [("both", drafts[0]), ("both", drafts[1]), ("a", drafts[0]), ("b", drafts[1])]
    )
    naming.merge_modes(opened.folder, "b", "a", "ann")
    assert "rename it" in second.about
    assert [mode.examples for mode in opened.file.settings.modes.values()] == [
        first.examples + second.examples
    ] * 2


def test_merged_modes_keep_the_groups_of_both(project):
    opened = inbox(project, SETTINGS)
    missed, alarms = "verdict: spam taken for ham", "verdict: ham taken for spam"
    naming.add_modes(
        opened.folder, [("a", Mode()), ("b", Mode(groups=[missed])), ("b", Mode(groups=[alarms]))]
    )
    assert counts(opened) == [("b", 0, 12)]
    naming.merge_modes(opened.folder, "b", "a", "ann")
    assert counts(opened) == [("a", 0, 12)]
