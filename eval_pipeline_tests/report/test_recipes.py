"""Runs what docs/ci.md and docs/reports.md tell a user to run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from eval_pipeline_tests.support.projects import Project

ROOT = Path(__file__).parents[2]
RIGHT = 'return "spam" if int(text.split()[1]) % 2 else "ham"'


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.S)


def shell(script, folder, **variables):
    if not shutil.which("bash"):
        pytest.skip("needs bash")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | {name: str(value) for name, value in variables.items()}
    command = ["bash", "-e", "-c", script]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)


@pytest.fixture
def support(project, tmp_path):
    support = Project(shutil.copytree(project.folder, tmp_path / "evals" / "support"))
    support.cases(30)
    support.agent(RIGHT)
    return support


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "codes", "words"),
    [
        (RIGHT + " # tidied", [0, 0], "No worse: nothing broke"),
        ('return "spam"', [1, 0], "pass_rate: worse"),
        ('if text == "message 3": return "ham"\n' + RIGHT, [1, 0], "1 case broke"),
        ('if text == "message 3": raise TimeoutError\n' + RIGHT, [3, 0], "Errored, 1"),
    ],
)
def test_the_workflow_gates_a_change_and_leaves_its_files(support, tmp_path, change, codes, words):
    support.run()
    support.cli("pin")
    support.agent(change)
    job = YAML(typ="safe").load(blocks("ci.md", "yaml")[0])["jobs"]["evals"]
    runner = {"EVAL_PIPELINE_HOME": tmp_path / "runner", "GITHUB_STEP_SUMMARY": tmp_path / "summary.md"}
    steps = [step for step in job["steps"] if "run" in step and step["name"] != "Install"]
    ended = [shell(step["run"], tmp_path, **job["env"], **runner) for step in steps]
    assert [step.returncode for step in ended] == codes, [step.stderr for step in ended]
    assert words in (tmp_path / "summary.md").read_text(encoding="utf-8")
    artifact = tmp_path / job["steps"][-1]["with"]["path"]
    assert sorted(path.name for path in artifact.iterdir()) == [
        "junit.xml",
        "report.html",
        "run.jsonl.gz",
        "verdict.md",
    ]
    assert support.cli("unpack", artifact / "run.jsonl.gz").exit_code == 0


@pytest.mark.slow
@pytest.mark.parametrize(("body", "summary"), [(RIGHT, "3 passed"), ('return "spam"', "2 failed, 1 passed")])
def test_the_pytest_recipe_passes_and_fails_with_the_system(support, tmp_path, body, summary):
    support.configure(gates=["pass_rate >= 0.9"])
    support.agent(body)
    (tmp_path / "test_evals.py").write_text(blocks("ci.md", "python")[0], encoding="utf-8")
    assert summary in shell("pytest -q test_evals.py", tmp_path).stdout
    assert len(support.calls) == 30


@pytest.mark.slow
def test_the_manuals_commands_run(tmp_path):
    shutil.copytree(ROOT / "data" / "scam_checker", tmp_path / "data" / "scam_checker")
    ended = shell("".join(blocks("reports.md", "sh")), tmp_path)
    assert ended.returncode == 0, ended.stderr
    assert {"report.html", "report.md", "junit.xml", "results.csv"} <= {
        path.name for path in tmp_path.iterdir()
    }
