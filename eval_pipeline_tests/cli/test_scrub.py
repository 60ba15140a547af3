import pytest
from click.testing import CliRunner

from eval_pipeline.cli import main
from eval_pipeline.tables.read import read_table

ROWS = [
    ("ana@example.com", 'Call +65 9123 4567, or "mail"\nbo@example.com', "007"),
    ("cy@example.com", "Card 4111-1111-1111-1111, key sk-ant-" + "aB3" * 12, "no"),
]
CLEAN = [
    {"id": "[EMAIL]-1", "text": 'Call [PHONE], or "mail"\n[EMAIL]', "label": "007"},
    {"id": "[EMAIL]-2", "text": "Card [CARD], key [KEY]", "label": "no"},
]


def test_the_copy_passes_check_and_the_original_is_untouched(project):
    project.labels(ROWS)
    original = (project.folder / "labels.csv").read_bytes()
    assert project.json("scrub")["replaced"] == {"[EMAIL]": 3, "[PHONE]": 1, "[CARD]": 1, "[KEY]": 1}
    assert (project.folder / "labels.csv").read_bytes() == original
    project.configure(cases={"file": "labels.scrubbed.csv", "input": "text"})
    checked = project.json("check")
    assert (checked["cases"], checked["warnings"]) == (2, [])


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl", "yaml", "parquet"])
def test_a_bare_file_is_scrubbed_into_any_format(project, tmp_path, suffix):
    project.labels(ROWS)
    out = tmp_path / f"clean.{suffix}"
    assert (
        CliRunner().invoke(main, ["scrub", str(project.folder / "labels.csv"), "--out", str(out)]).exit_code
        == 0
    )
    assert read_table(out).rows == CLEAN


def test_nothing_is_overwritten(project):
    original = (project.folder / "labels.csv").read_bytes()
    result = project.cli("scrub", "--out", project.folder / "labels.csv")
    assert (result.exit_code, (project.folder / "labels.csv").read_bytes()) == (2, original)
    assert "this file exists" in result.stderr


def test_a_region_adds_its_local_numbers(project, tmp_path):
    project.labels([(1, "Ruf 030 901820 an", "ham")])
    assert project.json("scrub")["replaced"] == {}
    assert project.json("scrub", "--region", "de", "--out", tmp_path / "de.csv")["replaced"] == {"[PHONE]": 1}
    assert project.cli("scrub", "--region", "XX").exit_code == 2
