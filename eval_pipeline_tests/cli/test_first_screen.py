"""What `run` and `compare` print without --all."""

import io
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from rich.console import Console

from eval_pipeline.cli import main
from eval_pipeline.report.report_document import short_report_document
from eval_pipeline.report.terminal import print_document
from eval_pipeline_tests.support.compared import two_runs
from eval_pipeline_tests.support.projects import Project

DATA = Path(__file__).parents[2] / "data"


def short(report):
    """The text, and the lines that it takes at 100 columns."""
    print_document(short_report_document(report), Console(file=(file := io.StringIO()), width=100))
    lines = file.getvalue().splitlines()
    return file.getvalue(), sum(max(1, -(-len(line.rstrip()) // 100)) for line in lines)


def test_unclear_rows_wait_behind_all(project):
    two_runs(project, old=range(1, 25, 2), new=[])
    brief, whole = (project.cli("compare", *flags).stdout.splitlines() for flags in ([], ["--all"]))
    assert [line for line in brief if "unclear" in line] == [brief[-1]] and brief[-1].startswith(
        "--all shows"
    )
    assert any(line.startswith("verdict.recall.spam*") for line in brief)
    assert any(line.startswith("verdict.recall.ham") and "unclear" in line for line in whole)
    assert len(brief) <= 30 < len(whole)


def test_errors_open_gates_and_warnings_are_never_left_out(project):
    project.agent('assert text != "message 2", "down"\nreturn "spam"')
    project.configure(gates=["pass_rate >= 0.9", "pass_rate >= 0.1"])
    shown, _ = short(report := project.run())
    for words in ("1 case errored", "Gates: 1 of 2 pass", "pass_rate >= 0.9", "error_rate", *report.warnings):
        assert words in shown
    assert "pass_rate >= 0.1" not in shown


@pytest.mark.slow
def test_all_adds_the_lesser_metrics_and_the_notice_about_buckets(project):
    project.configure(run={"repeats": 3, "partitions": 2})
    brief, whole = (project.cli("run", *flags).output for flags in ([], ["--all"]))
    for words in ("pass^2", "pass@3", "hash buckets", "by class"):
        assert words in whole and words not in brief
    assert ("pass^3" in brief, brief.count("--all"), whole.count("--all")) == (True, 1, 0)


@pytest.mark.slow
def test_the_largest_example_and_tau_bench_fit_a_screen(tmp_path, shared_data):
    assert short(Project(shutil.copytree(DATA / "scam_checker", tmp_path / "scam")).run())[1] <= 30
    log = shared_data / "tau-bench" / "gpt-4o-airline.json"
    CliRunner().invoke(main, ["import", str(log), str(tmp_path / "tau")], catch_exceptions=False)
    shown, lines = short(Project(tmp_path / "tau").run())
    assert (lines <= 30, "Likewise 6 other tools." in shown, "evidence.read_only" in shown) == (True,) * 3
