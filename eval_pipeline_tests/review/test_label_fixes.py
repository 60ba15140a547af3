import csv
from dataclasses import replace

import openpyxl
import pytest

from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.records.problems import BadInput
from eval_pipeline.review import label_fixes
from eval_pipeline.review.relabelling import Relabelling
from eval_pipeline.store.annotations import append_annotations
from eval_pipeline_tests.benchmarks import mmlu_redux
from eval_pipeline_tests.support.reviewing import (
    MODES,
    SETTINGS,
    give,
    inbox,
    lines,
    reviewed,
    served,
)


def fix(opened, case_id, label, reason="the sender is real"):
    return label_fixes.fix_label(
        opened.suite, opened.review().view.run, case_id, {"label": label}, reason, "ann"
    )


def test_blind_labels_give_agreement_and_kappa_with_the_file_and_between_people(project):
    opened = inbox(project, run=False)
    project.labels(
        [(n, f"text {n}", "spam" if n <= 10 else "ham", "") for n in range(1, 21)],
        ("id", "text", "label", "topic"),
    )
    relabelling = Relabelling(opened.suite, "label")
    assert relabelling.choices == ["ham", "spam"]
    for case in relabelling.sample:
        relabelling.record(case.id, "SPAM" if int(case.id) <= 8 else "ham", "ann")
        relabelling.record(case.id, "spam" if int(case.id) <= 12 else "ham", "bob")
    found = [
        (a.one, a.other, a.agreed, a.n, round(a.kappa.value, 4))
        for a in relabelling.agreements(lines(opened))
    ]
    # Between the two, chance alone agrees on 0.4 × 0.6 + 0.6 × 0.4 = 0.48, and (0.8 − 0.48) / 0.52 = 0.6154.
    assert found == [("ann", None, 18, 20, 0.8), ("bob", None, 18, 20, 0.8), ("ann", "bob", 16, 20, 0.6154)]
    assert relabelling.left_for("ann", lines(opened)) == []
    assert len(relabelling.left_for("cy", lines(opened))) == 20
    with pytest.raises(BadInput, match='Did you mean "spam"'):
        relabelling.record("1", "spma", "ann")


def test_a_fix_needs_a_reason_changes_the_file_and_regrades_the_run(project):
    opened = inbox(project)
    give(opened, 1, label_wrong=True)
    with pytest.raises(BadInput, match="needs a reason"):
        fix(opened, "1", "ham", " ")
    (said,) = fix(opened, "1", "ham")
    assert (said.author, said.note, said.details) == (
        "ann",
        "the sender is real",
        {"column": "label", "from": "spam", "to": "ham"},
    )
    assert opened.suite.cases[0].row["label"] == "ham"
    assert (reviewed(opened, 1).outcome, reviewed(opened, 1).decision.label_wrong) == ("passed", False)
    assert Analysis.of_run(opened.file).metrics["pass_rate"].hits == 26


def test_a_fix_of_a_workbook_is_recorded_and_pending_until_the_cell_changes(project):
    opened = inbox(project, SETTINGS.replace("labels.csv", "labels.xlsx") + MODES, run=False)
    book = openpyxl.Workbook()
    for row in csv.reader((project.folder / "labels.csv").read_text(encoding="utf-8").splitlines()):
        book.active.append(row)
    book.save(project.folder / "labels.xlsx")
    project.run()
    (said,) = fix(opened, "1", "ham")
    assert label_fixes.is_pending(said, {case.id: case for case in opened.suite.cases})
    book.active["C2"] = "ham"
    book.save(project.folder / "labels.xlsx")
    assert not label_fixes.is_pending(said, {case.id: case for case in opened.suite.cases})


@pytest.mark.slow
def test_the_more_models_agree_against_a_label_of_mmlu_redux_the_more_often_it_is_flawed(
    shared_data, tmp_path
):
    found = mmlu_redux.precision(shared_data / "mmlu-redux" / "all.csv", tmp_path / "mmlu", (5,))
    # docs/statistics.md quotes these.
    assert list(found.items()) == [((5, 5), (89, 218)), ((4, 5), (25, 151)), ((3, 5), (35, 270))]


@pytest.mark.parametrize("how", ["in the app", "by hand", "in the app, after release 1's decision"])
def test_a_mode_lapses_once_a_fixed_label_lets_its_case_pass(project, how):
    opened = inbox(project)
    for case in (1, 2, 13):
        said = give(opened, case, "parcel scam missed")
        if "release 1" in how:
            append_annotations(opened.folder, replace(said, saw=None, details=None))
    if how == "by hand":
        project.edit("labels.csv", "refby,spam", "refby,ham")
        project.run()
    else:
        fix(opened, "1", "ham")
    fix(opened, "2", "junk")
    assert opened.review().ranking.rows[0].cases == ["2", "13"]


def test_a_fix_regrades_every_run_and_so_does_an_edit_by_hand(project):
    opened = inbox(project)
    project.run(fresh=True)
    fix(opened, "1", "ham")
    assert [Analysis.of_run(opened.file, run).metrics["pass_rate"].hits for run in ("mine-1", "mine-2")] == [
        26,
        26,
    ]
    with served(opened) as site:
        assert "pass_rate 70.3% 70.3%" in site.get("/compare").text
        project.edit("labels.csv", "back refcx,spam", "back refcx,ham")
        assert "pass_rate 73.0% 73.0%" in site.get("/compare").text


def test_a_stale_form_overwrites_no_other_fix(project):
    opened = inbox(project)
    with served(opened) as site:
        form = site.get("/fix", id="1").form("fix") | {"cell.label": "junk", "reason": "mine"}
        fix(opened, "1", "ham")
        assert 'just made its label "ham"' in site.post("fix", form).json["problems"][0]
    assert opened.suite.cases[0].row["label"] == "ham"


def test_a_mode_lapses_while_an_edited_check_lets_its_case_pass(project):
    opened = inbox(project)
    for case in (1, 6, 13):
        give(opened, case, "parcel scam missed")
    strict, loose = "expected: label}", "expected: label, when: \"topic != 'parcel'\"}"
    for old, new, cases in ((strict, loose, {"6", "13"}), (loose, strict, {"1", "6", "13"})):
        project.edit("suite.yaml", old, new)
        project.run()
        assert {one.case_id for one in opened.review().confirmed_modes if one.confirmed} == cases
