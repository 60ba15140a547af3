"""The user's app, where eval-pipeline is not installed or has none of its dependencies."""

import os
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from eval_pipeline import evaluate

ROOT = Path(__file__).parents[2]
APP = """
from evals import meter, trace

@trace.tool
def look(word):
    return "spam"

def answer(text):
    trace.event("asked", name=text)
    trace.usage("some-model", 10, output_tokens=2, usd=0.01)
    return look(text)
"""


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    venv.create(folder := tmp_path_factory.mktemp("bare"), symlinks=sys.platform != "win32")
    return folder / ("Scripts" if sys.platform == "win32" else "bin") / "python"


def in_production(python, code, folder, **env):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | env
    done = subprocess.run([python, "-c", code], cwd=folder, env=env, capture_output=True, text=True)
    return (done.stdout + done.stderr).strip()


def test_the_documented_file_runs_without_us_and_reports_in_an_evaluation(bare, project):
    page = (ROOT / "docs" / "variants.md").read_text(encoding="utf-8")
    project.write("evals.py", re.search(r"### In production.*?```python\n(.*?)```", page, re.DOTALL)[1])
    project.write("agent.py", APP)
    assert "ModuleNotFoundError" in in_production(bare, "import eval_pipeline", project.folder)
    used = "import agent; print(agent.answer('hi'), agent.meter('client'))"
    assert in_production(bare, used, project.folder) == "spam client"
    project.configure(
        variants={"mine": {"type": "python", "function": "agent.py:answer", "python": str(bare)}}
    )
    results = evaluate(project.folder, limit=1).to_pandas()
    assert (list(results["tools"]), list(results["cost"])) == ([["look"]], [0.01])


def test_the_package_alone_gives_the_three_names(bare, tmp_path):
    code = "from eval_pipeline import RepeatGuard, meter, trace\nprint(RepeatGuard(0).refusal('look')[:7])"
    assert in_production(bare, code, tmp_path, PYTHONPATH=str(ROOT)) == "Refused"
