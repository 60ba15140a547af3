import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from eval_pipeline.records.annotation import Act, Annotation
from eval_pipeline.records.problems import BadInput
from eval_pipeline.store.annotations import FILE, append_annotations, read_annotations
from eval_pipeline.triage.decisions import Decisions


def said(case_id, **parts):
    return Annotation("ann", case_id=case_id, input_hash="in", output_hash="out", **parts)


def test_writers_at_the_same_time_lose_nothing(tmp_path):
    notes = [said(str(n), note=f"line\nbreak \u2028 {'x' * 9000}") for n in range(12)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda note: append_annotations(tmp_path, note), notes))
    assert read_annotations(tmp_path) == (sorted(notes, key=lambda note: (note.time, note.id)), [])


def test_a_line_cut_short_holds_up_no_other(tmp_path):
    append_annotations(tmp_path, first := said("1", note="a"))
    with (tmp_path / FILE).open("a", encoding="utf-8") as file:
        file.write('=======\n{"format": 1, "auth')
    append_annotations(tmp_path, second := said("2", note="b"))
    found, problems = read_annotations(tmp_path)
    assert found == [first, second]
    assert [problem.line for problem in problems] == [3]


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / FILE).write_text('{"format": 2}\n', encoding="utf-8")
    with pytest.raises(BadInput, match="line 1: format 2 is from a newer"):
        read_annotations(tmp_path)


def test_two_branches_merge_with_nothing_lost_and_follow_a_rename(tmp_path):
    def git(*arguments):
        who = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
        subprocess.run(["git", *who, *arguments], cwd=tmp_path, check=True, capture_output=True)

    def commit(*annotations):
        append_annotations(tmp_path, *annotations)
        git("add", ".")
        git("commit", "-m", "more")

    git("init", "-b", "main")
    commit(said("1", modes=["old"]))
    git("branch", "other")
    commit(Annotation("ann", Act.RENAME, details={"from": "old", "to": "new"}), said("2", note="on main"))
    git("checkout", "other")
    commit(said("2", modes=["old"], note="on the branch"))
    git("merge", "main", "-m", "merge")

    found, problems = read_annotations(tmp_path)
    decisions = Decisions(found, ["new"])
    assert (len(found), problems) == (4, [])
    assert [decisions.on((case, "in", "out", None)).modes for case in "12"] == [["new"], ["new"]]
    assert [note.note for note in decisions.on(("2", "in", "out", None)).notes] == [
        "on main",
        "on the branch",
    ]
    assert Decisions(found, ["new", "old"]).on(("2", "in", "out", None)).modes == ["old"]
