"""Every write of a user's files is whole or not at all. A limit on file size stands in for a full disk."""

import resource
from contextlib import contextmanager

import pytest

from eval_pipeline.labels.draft import draft_suite
from eval_pipeline.labels.survey import survey
from eval_pipeline.records.annotation import Annotation
from eval_pipeline.records.files import replacing_unless_changed, write_files, write_together
from eval_pipeline.records.problems import BadInput
from eval_pipeline.review import naming
from eval_pipeline.review.label_fixes import fix_label
from eval_pipeline.review.sheet_import import import_sheet
from eval_pipeline.store.annotations import append_annotations
from eval_pipeline.suite.examples import copy_example
from eval_pipeline.triage.modes import Mode
from eval_pipeline_tests.support.reviewing import MODES, PARCEL, PRIZE, SETTINGS, give, inbox

ROOM = 5000


@contextmanager
def failing_with_no_change(folder):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

    before, limits = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(BadInput, match="cannot be written: File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents() == before


@pytest.mark.parametrize("first", [True, False], ids=["a new file", "one with decisions"])
def test_a_sheet_that_does_not_fit_is_not_saved_in_part(project, first):
    opened = inbox(project)
    if not first:
        give(opened, 1, PARCEL)
    sheet = project.write("own.csv", "case,notes\n" + "".join(f"{n},note {n}\n" for n in range(1, 38)))
    review = opened.review()
    _ = review.findings
    with failing_with_no_change(opened.folder):
        import_sheet(review, sheet, "ann")
    assert len(import_sheet(review, sheet, "ann").saved) == 37


@pytest.mark.parametrize("full", ["annotations.jsonl", "the other file"])
def test_an_act_on_two_files_changes_both_or_neither(project, full):
    padding = "x" * ROOM
    opened = inbox(project, SETTINGS + MODES + f"# {padding}\n" * (full != "annotations.jsonl"))
    folder, run = opened.folder, opened.review().view.run
    with opened.undoer.recording(folder / "suite.yaml") as renaming:
        naming.edit_mode(folder, PRIZE, {"name": PRIZE}, {"name": "prizes"}, "ann")
    if full == "annotations.jsonl":
        append_annotations(folder, Annotation("ann", case_id="1", note=padding))
    else:
        project.edit("labels.csv", "refbx,ham", f"{padding},ham")
    review, suite = opened.review(), opened.suite
    _ = review.findings
    for act in (
        lambda: naming.edit_mode(folder, PARCEL, {"name": PARCEL}, {"name": "fees"}, "ann"),
        lambda: naming.merge_modes(folder, PARCEL, "prizes", "ann"),
        lambda: naming.split_mode(review, PARCEL, "fees", Mode(), [0], "ann"),
        lambda: fix_label(suite, run, "1", {"label": "ham"}, "It is real.", "ann"),
        lambda: opened.undoer.undo(renaming, "ann"),
    ):
        with failing_with_no_change(folder):
            act()
    opened.undoer.undo(renaming, "ann")
    assert PRIZE in opened.file.settings.modes


def test_no_half_of_a_new_suite_or_file_is_left(project):
    folder, long = project.folder, "x" * 2 * ROOM
    new = folder / "evals" / "new"

    def add_a_file():
        with replacing_unless_changed(folder / "regressions.jsonl", b"") as scratch:
            scratch.write_text(long)

    for write in (
        lambda: copy_example("scam_checker", new),
        lambda: draft_suite(folder / "labels.csv", new, *survey(folder / "labels.csv", {})),
        lambda: write_together(folder, {"labels.csv": "fits", "results/a.jsonl": long}),
        lambda: write_files({folder / "labels.csv": long, new / "pack.jsonl": long}),
        add_a_file,
    ):
        with failing_with_no_change(folder):
            write()
