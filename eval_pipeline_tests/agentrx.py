"""AgentRx's failed retail runs as a suite, with the root causes that its human annotators gave them.

`python -m eval_pipeline_tests.agentrx FOLDER` prints the free proposer's leave-one-out agreement with them.
FOLDER holds tau_dataset_failed.json and tau_ground_truth.json, from github.com/microsoft/AgentRx (MIT).
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from click.testing import CliRunner

from eval_pipeline.cli import main
from eval_pipeline.triage.modes import Mode
from eval_pipeline.workflow.reviewing.desk import Desk
from eval_pipeline.workflow.reviewing.naming import add_modes
from eval_pipeline_tests.projects import Project


def decided(data, folder, with_notes=False):
    """Each mode has only its name, and the same harm. A note is the annotator's summary of the failure."""
    flags = ["--id", "task_id", "--messages", "traj", "--score", "reward"]
    imported = CliRunner().invoke(
        main, ["import", str(data / "tau_dataset_failed.json"), str(folder), *flags]
    )
    assert imported.exit_code == 0, imported.output
    rows = []
    for truth in json.loads((data / "tau_ground_truth.json").read_text(encoding="utf-8")):
        (root,) = (f for f in truth["failures"] if f["failure_id"] == truth["root_cause"]["failure_id"])
        rows.append((truth["trajectory_id"], root["failure_category"], truth["failure_summary"] * with_notes))
    project = Project(folder)
    project.run()
    add_modes(folder, [(name, Mode(harm=1)) for name in sorted({mode for _, mode, _ in rows})])
    project.labels(rows, ("case", "mode", "note"), "causes.csv")
    entered = project.cli("annotations", "--import", folder / "causes.csv")
    assert entered.exit_code == 0, entered.output
    return Desk(folder).review().ranking


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["EVAL_PIPELINE_HOME"] = scratch
        for name in ("plain", "noted"):
            ranking = decided(Path(sys.argv[1]), Path(scratch) / name, name == "noted")
            print(f"{name}: {ranking.agreed} of {ranking.agreed + ranking.disagreed}")
        print(f"majority guess: {ranking.rows[0].count}; settled: {ranking.settled}")
        print(*(f"{row.mode}: {row.count}, first {row.chance_first:.0%}" for row in ranking.rows), sep="\n")
