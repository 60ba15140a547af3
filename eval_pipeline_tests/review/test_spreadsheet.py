import csv
from dataclasses import replace

import openpyxl
import pytest

from eval_pipeline.review import naming
from eval_pipeline.review.deciding import decide, save_note
from eval_pipeline.review.label_fixes import fix_label
from eval_pipeline.store.annotations import append_annotations
from eval_pipeline.triage.agreement import people_agreement
from eval_pipeline.triage.modes import Mode
from eval_pipeline_tests.support.reviewing import (
    PARCEL,
    PRIZE,
    give,
    inbox,
    lines,
    notes,
    record,
    reviewed,
    seen,
)

FORMULA = '=HYPERLINK("http://example.com","x")'


@pytest.fixture
def opened(project):
    steps = [{"kind": "tool", "name": name} for name in "ab"]
    opened = inbox(project, answers={1: {"trace": steps}, 2: {"output": "@SUM(1)"}})
    give(opened, 1, PARCEL, PRIZE, step=2)
    give(opened, 3, label_wrong=True)
    give(opened, 20, flagged=False)
    save_note(opened.folder, seen(opened, 1), "ann", f"{FORMULA}\n\n- café", "box", 1)
    return opened


@pytest.fixture
def sheet(opened, project, tmp_path):
    assert project.cli("annotations", "--export", tmp_path / "sheet.csv").exit_code == 0
    return tmp_path / "sheet.csv"


def rows_of(sheet):
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        return {row["case"]: row for row in csv.DictReader(file)}


def test_no_cell_is_a_formula_and_an_untouched_sheet_changes_nothing(opened, project, sheet):
    rows, before = rows_of(sheet), lines(opened)
    assert rows["1"]["modes"] == f"{PARCEL}; {PRIZE}"
    assert (rows["1"]["notes"], rows["2"]["output"]) == (f"'{FORMULA}\n\n- café", "'@SUM(1)")
    assert not [cell for row in rows.values() for cell in row.values() if cell.startswith(tuple("=+-@"))]
    assert "saved nothing new" in project.cli("annotations", "--import", sheet).stdout
    assert lines(opened) == before


def test_the_sheet_restores_everything_even_about_an_earlier_run(opened, project, tmp_path):
    def state():
        decisions = opened.review().decisions.by_output.items()
        return {
            key: (d.modes, d.step, d.flagged, d.label_wrong, [n.note for n in d.notes])
            for key, d in decisions
        }

    record(project, "mine.jsonl", {1: {"output": "junk"}})
    project.run()
    before = state()
    project.cli("annotations", "--export", tmp_path / "all.csv")
    (opened.folder / "annotations.jsonl").unlink()
    assert project.cli("annotations", "--import", tmp_path / "all.csv").exit_code == 0
    assert state() == before and len(before) == 3


def test_edits_come_back_from_a_workbook_once_and_spare_newer_decisions(opened, project, sheet, tmp_path):
    rows = rows_of(sheet)
    rows["1"] |= {"modes": "", "notes": rows["1"]["notes"] + "\n\nand more"}
    rows["2"] |= {"modes": PRIZE.upper(), "case": "2.0"}
    book = openpyxl.Workbook()
    for row in [rows["1"].keys(), *(row.values() for row in rows.values())]:
        book.active.append(list(row))
    book.save(tmp_path / "edited.xlsx")
    give(opened, 3, PARCEL, author="bob")
    assert "2 decisions and 1 note" in project.cli("annotations", "--import", tmp_path / "edited.xlsx").stdout
    assert [reviewed(opened, n).decision.modes for n in (1, 2, 3)] == [[], [PRIZE], [PARCEL]]
    assert notes(opened, 1)[1:] == ["and more"]
    assert "nothing new" in project.cli("annotations", "--import", tmp_path / "edited.xlsx").stdout


def test_a_sheet_of_ones_own_needs_only_the_case_and_all_its_problems_come_at_once(opened, project):
    before = lines(opened)
    own = project.write(
        "own.csv", f"ID,Mode,Note,step\n4,{PARCEL},fee,\n99,,x,\n5,prize scam,,0\n4,{PRIZE},,\n"
    )
    refused = project.json("annotations", "--import", own, exit_code=2)["problems"]
    assert [(p["line"], p["column"]) for p in refused[:-1]] == [
        (3, "case"),
        (4, "modes"),
        (4, "step"),
        (5, "modes"),
    ]
    assert lines(opened) == before
    project.write("own.csv", f"ID,Mode,Note\n4,{PARCEL},fee\n1,,\n")
    assert project.cli("annotations", "--import", own).exit_code == 0
    assert (reviewed(opened, 4).decision.modes, notes(opened, 4)) == ([PARCEL], ["fee"])
    assert reviewed(opened, 1).decision.modes == [PARCEL, PRIZE]


def test_the_export_never_replaces_the_labels(opened, project):
    assert (
        "one of the suite's own files"
        in project.cli("annotations", "--export", opened.folder / "labels.csv").stderr
    )
    assert project.cli("annotations").exit_code == 2


def edit(sheet, case, encoding="utf-8", **cells):
    rows = rows_of(sheet)
    rows[case] |= cells
    with sheet.open("w", encoding=encoding, errors="replace", newline="") as file:
        writer = csv.DictWriter(file, list(rows[case]))
        writer.writeheader()
        writer.writerows(rows.values())


@pytest.mark.parametrize("who", ["bob", "tester"])
@pytest.mark.parametrize("parts_of_key", [10, 7], ids=["today's key", "release 1's key"])
def test_an_older_sheet_clashes_with_a_newer_decision_once(opened, project, sheet, who, parts_of_key):
    give(opened, 6, PRIZE, author=who)
    edit(sheet, "6", modes=PARCEL, key="/".join(rows_of(sheet)["6"]["key"].split("/")[:parts_of_key]))

    told = f"Case 6: the sheet says {PARCEL}; {who} decided {PRIZE}."
    assert told in project.cli("annotations", "--import", sheet).stdout
    before = lines(opened)
    again = project.cli("annotations", "--import", sheet).stdout
    assert told in again and "nothing new" in again
    assert (reviewed(opened, 6).decision.modes, lines(opened)) == ([PRIZE], before)

    give(opened, 6, PRIZE)
    assert "Case 6" not in project.cli("annotations", "--import", sheet).stdout
    assert (reviewed(opened, 6).decision.modes, reviewed(opened, 6).decision.clashes) == ([PRIZE], [])


def test_a_sheet_of_ones_own_replaces_no_decision(opened, project):
    own = project.write("own.csv", f"case,modes\n3,{PRIZE}\n")
    assert "ann decided the label is wrong" in project.cli("annotations", "--import", own).stdout
    assert reviewed(opened, 3).decision.label_wrong


def test_an_import_that_was_undone_can_be_made_again(opened, project, sheet):
    edit(sheet, "6", modes=PRIZE, notes="trusts winners")
    saved = project.json("annotations", "--import", sheet)["saved"]
    opened.undoer.undo([said["id"] for said in saved], "ann")
    assert (notes(opened, 6), reviewed(opened, 6).decision.modes) == ([], [])
    project.cli("annotations", "--import", sheet)
    assert (notes(opened, 6), reviewed(opened, 6).decision.modes) == (["trusts winners"], [PRIZE])


def test_a_corrected_note_replaces_only_the_wording_that_the_sheet_showed(opened, project, tmp_path):
    project.cli("annotate", "6", "--mode", PRIZE, "--note", "It trusts teh winner")
    save_note(opened.folder, seen(opened, 7), "tester", "It misses the code", "left", 1)
    save_note(opened.folder, seen(opened, 8), "tester", "It misses the code", "right", 1)
    project.cli("annotations", "--export", sheet := tmp_path / "sheet.csv")
    save_note(opened.folder, seen(opened, 7), "tester", "It misses the code, twice", "left", 2)
    edit(sheet, "6", notes="It trusts the winner")
    edit(sheet, "7", notes="It misses the prize code")
    edit(sheet, "8", notes="Something else altogether")

    for _ in range(2):
        project.cli("annotations", "--import", sheet)
        assert (notes(opened, 6), reviewed(opened, 6).decision.modes) == (["It trusts the winner"], [PRIZE])
        assert notes(opened, 7) == ["It misses the code, twice", "It misses the prize code"]
        assert notes(opened, 8) == ["It misses the code", "Something else altogether"]


def test_a_mode_may_have_a_semicolon_in_its_name(opened, project, tmp_path):
    odd = "rude; or curt"
    naming.add_modes(opened.folder, [(odd, Mode())])
    give(opened, 6, odd, PRIZE)
    project.cli("annotations", "--export", sheet := tmp_path / "sheet.csv")
    edit(sheet, "7", modes=f"{PRIZE}; {odd}")
    assert "1 decision and 0 notes" in project.cli("annotations", "--import", sheet).stdout
    assert reviewed(opened, 7).decision.modes == [PRIZE, odd]

    project.cli("annotations", "--export", sheet)
    naming.edit_mode(opened.folder, odd, {"name": odd}, {"name": "curt"}, "ann")
    assert "nothing new" in project.cli("annotations", "--import", sheet).stdout


def test_a_step_must_be_in_the_trace(opened, project, sheet):
    edit(sheet, "1", step="500")
    edit(sheet, "2", step="1")
    refused = project.cli("annotations", "--import", sheet).stderr
    assert "no step 500: case 1 has a trace of 2 steps" in refused and "case 2 has no trace" in refused
    assert "no step 3" in project.cli("annotate", "1", "--step", "3").stderr


def test_the_export_has_the_expected_label_and_the_reason(sheet):
    row = rows_of(sheet)["6"]
    assert (row["expected"], row["output"], row["reason"]) == (
        "spam",
        "ham",
        "verdict: got ham, expected spam",
    )


def test_two_peoples_copies_of_a_sheet_give_their_agreement(opened, project, sheet):
    for author, last in (("cy", PRIZE), ("di", PARCEL)):
        for case in "456":
            edit(sheet, case, modes=last if case == "6" else PARCEL)
        project.cli("annotations", "--import", sheet, "--author", author)
    [pair] = people_agreement(opened.review().decisions)
    assert (pair.one, pair.other, pair.agreed, pair.n) == ("cy", "di", 2, 3)
    give(opened, 4, PRIZE)
    assert "nothing new" in project.cli("annotations", "--import", sheet, "--author", "di").stdout


def test_a_corrected_sheet_replaces_what_it_said_before_and_says_so(opened, project, sheet):
    edit(sheet, "6", modes=PARCEL, notes="a custms fee")
    project.cli("annotations", "--import", sheet)
    edit(sheet, "6", modes=PRIZE, notes="a customs fee")
    assert f"tester's sheet said before: {PARCEL}" in project.cli("annotations", "--import", sheet).stdout
    decision = reviewed(opened, 6).decision
    assert (decision.modes, decision.clashes, notes(opened, 6)) == ([PRIZE], [], ["a customs fee"])


@pytest.mark.parametrize("how", ["an older sheet", "a split", "a step"])
def test_only_who_sees_both_sides_settles_a_disagreement(opened, project, tmp_path, how):
    project.cli("annotations", "--export", sheet := tmp_path / "sheet.csv")
    decide(opened.file, replace(seen(opened, 1), saw=()), "bob", modes=[PRIZE], step=1)
    if how == "an older sheet":
        edit(sheet, "1", modes=PARCEL, step="1")
        project.cli("annotations", "--import", sheet)
    elif how == "a split":
        naming.split_mode(opened.review(), PARCEL, "fees", Mode(), [0], "cy")
    else:
        give(opened, 1, step=1)
    assert [said.author for said in reviewed(opened, 1).decision.clashes] == ["bob"]


def test_a_sheets_mode_and_a_disagreement_lapse_with_the_label_that_failed(opened, project, sheet):
    give(opened, 4, PARCEL)
    decide(opened.file, replace(seen(opened, 4), saw=()), "bob", modes=[PRIZE])
    for case in "45":
        fix_label(opened.suite, opened.review().view.run, case, {"label": "ham"}, "It is real.", "ann")
    edit(sheet, "5", modes=PARCEL)
    project.cli("annotations", "--import", sheet)
    assert (opened.review().flagged, opened.review().clashing) == ([], [])


def signed_notes(opened, case):
    return [(note.author, note.note) for note in reviewed(opened, case).decision.notes]


def test_only_its_author_changes_a_note(opened, project, tmp_path):
    anns = ("ann", "It trusts the winner of the prize")
    save_note(opened.folder, seen(opened, 6), *anns, "left", 1)
    project.cli("annotations", "--export", sheet := tmp_path / "sheet.csv")
    for text in ("It trusts teh sender of the prize", "It trusts the sender of the prize"):
        edit(sheet, "6", notes=text)
        project.cli("annotations", "--import", sheet, "--author", "bob")
        assert signed_notes(opened, 6) == [anns, ("bob", text)]


def test_a_note_that_release_2_let_somebody_else_reword_is_back(opened):
    first = seen(opened, 6).annotation("ann", note="It trusts the winner")
    second = seen(opened, 6).annotation("bob", note="It trusts the sender", details={"rewords": first.id})
    append_annotations(opened.folder, first, second)
    assert notes(opened, 6) == [first.note, second.note]


@pytest.mark.parametrize("author", ["li", "bob"])
def test_characters_that_a_save_as_cp1252_loses_change_no_note_or_mode(opened, project, tmp_path, author):
    texts = {6: "模型", 7: "It ignores the word 中奖 in the café", 8: "Paweł says no 🙁"}
    naming.add_modes(opened.folder, [("漏报", Mode()), ("误报", Mode())])
    give(opened, 6, "误报", PRIZE)
    for case, text in texts.items():
        save_note(opened.folder, seen(opened, case), "li", text, f"note{case}", 1)
    project.cli("annotations", "--export", sheet := tmp_path / "sheet.csv")
    before, again = lines(opened), tmp_path / "again.csv"
    again.write_bytes(sheet.read_bytes())
    edit(sheet, "8", "cp1252", notes="Pawel says no ??")
    assert "nothing new" in project.cli("annotations", "--import", sheet, "--author", author).stdout
    assert lines(opened) == before

    edit(again, "7", "cp1252", notes=texts[7] + " text")
    project.cli("annotations", "--import", again, "--author", author)
    assert signed_notes(opened, 7) == [("li", texts[7]), (author, "It ignores the word ?? in the café text")]


def test_the_export_shows_both_sides_of_a_disagreement_and_a_changed_cell_settles_it(opened, project, sheet):
    give(opened, 6, PRIZE)
    decide(opened.file, replace(seen(opened, 6), saw=()), "bob", modes=[PARCEL])
    project.cli("annotations", "--export", sheet)
    rows = rows_of(sheet)
    assert (rows["6"]["disagreement"], rows["1"]["disagreement"]) == (f"ann: {PRIZE}\nbob: {PARCEL}", "")
    assert "nothing new" in project.cli("annotations", "--import", sheet).stdout
    edit(sheet, "6", modes=PARCEL)
    project.cli("annotations", "--import", sheet)
    assert (reviewed(opened, 6).decision.modes, reviewed(opened, 6).decision.clashes) == ([PARCEL], [])


def test_a_case_that_a_spreadsheet_wrote_as_a_decimal_is_that_case(opened, project, tmp_path):
    (tmp_path / "own.csv").write_text("case,notes\n2.0,too curt\n", encoding="utf-8")
    assert project.cli("annotations", "--import", tmp_path / "own.csv").exit_code == 0
    assert len(notes(opened, 2)) == 1
