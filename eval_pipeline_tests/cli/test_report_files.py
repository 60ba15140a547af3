import pytest


def test_the_files_are_written_before_the_gate_goes_red(project, tmp_path):
    project.labels([(i, f"message {i}", "spam") for i in range(20)])
    project.run()
    project.cli("pin")
    project.agent('return "ham"')
    project.run()
    assert project.cli("report", "--gate").exit_code == 0
    files = ["--html", tmp_path / "a.html", "--markdown", tmp_path / "new" / "a.md"]
    report = project.json("report", "--against", "baseline.jsonl", "--gate", *files, exit_code=1)
    assert report["comparison"]["metrics"]["pass_rate"]["verdict"] == "worse"
    assert "**worse**" in (tmp_path / "new" / "a.md").read_text(encoding="utf-8")
    assert "pass_rate: worse" in project.cli("report", "--against", "mine-1").stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--html", "labels.csv"], "one of the suite's own files"),
        (["--junit", "annotations.jsonl"], "one of the suite's own files"),
        (["--markdown", "agent.py"], "one of the suite's own files"),
        (["--html", "."], "is a folder"),
        (["--html", "a", "--junit", "a"], "named twice"),
        (["--html", "agent.py/a.html"], "cannot be written"),
        (["--html", "a", "--against", "mine-9"], 'no run "mine-9"'),
        (["--markdown", "-", "--json"], "only JSON"),
    ],
)
def test_a_bad_destination_changes_no_file(project, monkeypatch, arguments, words):
    project.run()
    monkeypatch.chdir(project.folder)
    before = {path: path.read_bytes() for path in project.folder.iterdir() if path.is_file()}
    result = project.cli("report", *arguments)
    assert result.exit_code == 2 and words in result.stderr
    assert {path: path.read_bytes() for path in project.folder.iterdir() if path.is_file()} == before


def test_compare_does_not_write_over_the_labels(project):
    result = project.cli("compare", "--markdown", project.folder / "labels.csv")
    assert result.exit_code == 2 and "one of the suite's own files" in result.stderr
