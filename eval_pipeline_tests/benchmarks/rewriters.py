"""How often `improve` gives each verdict with scripted rewriters, on a loopback model that varies.

python -m eval_pipeline_tests.benchmarks.rewriters [TRIALS]
"""

import json
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest.mock import patch

from eval_pipeline_tests.support import rewriting
from eval_pipeline_tests.support.model_server import ModelServer
from eval_pipeline_tests.support.projects import Project


def verdicts(rewriter, trials, folder):
    """Each trial has 150 cases, of which a fifth pass or fail as a coin would under each prompt."""
    found = Counter()
    for seed in range(trials):
        project = Project(folder / f"{rewriter.__name__}_{seed}")
        home = {"EVAL_PIPELINE_HOME": str(project.folder / "store"), "EVAL_PIPELINE_DB": ""}
        with (
            ModelServer(rewriting.script(rewriter, 0.2, seed)) as server,
            patch.dict(os.environ, server.env | home),
        ):
            project.configure(checks={"team": {"type": "label", "expected": "label"}})
            rewriting.set_up(project, 150)
            said = json.loads(project.cli("improve", *rewriting.WITH, "--concurrency", 16, "--json").stdout)
        found[said["verdict"]] += 1
        found["won the search"] += said["prompt"] is not None
    return found


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 100
    with tempfile.TemporaryDirectory() as folder:
        for rewriter, count in (
            (rewriting.useless, trials),
            (rewriting.useful, trials // 5),
            (rewriting.memorising, trials // 5),
        ):
            print(rewriter.__name__, count, dict(verdicts(rewriter, count, Path(folder))), flush=True)
