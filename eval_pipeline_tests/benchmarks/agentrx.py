"""AgentRx's failed retail runs as a suite, with the root causes that its human annotators gave them.

    python -m eval_pipeline_tests.benchmarks.agentrx FOLDER             # the figures of docs/statistics.md
    python -m eval_pipeline_tests.benchmarks.agentrx FOLDER --model M   # scores a model, in 29 paid calls

FOLDER holds tau_dataset_failed.json and tau_ground_truth.json, from github.com/microsoft/AgentRx (MIT).
"""

import json
import os
import random
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import click
from click.testing import CliRunner

from eval_pipeline.cli import main
from eval_pipeline.importers.messages import Conversation
from eval_pipeline.pipeline.deciding import Seen
from eval_pipeline.records.values import digest
from eval_pipeline.report.phrases import cost_line
from eval_pipeline.review.deciding import decide
from eval_pipeline.review.naming import add_modes
from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline.stats.rates import wilson
from eval_pipeline.triage import sampling
from eval_pipeline.triage.modes import UNCLASSIFIED, Mode
from eval_pipeline_tests.support.projects import Project

CATEGORIES = {
    "Instruction Adherence Failure": "The agent skips or breaks a step that its policy requires.",
    "Intent Not Supported": "The user asks for something that no tool can do.",
    "Intent Plan Misalignment": "The agent misreads the user's goal or limits, and plans the wrong actions.",
    "Invalid Invocation": "A tool is called with arguments that are malformed or missing.",
    "Misinterpretation of Tool Output": "The agent draws a wrong conclusion from what a tool returned.",
    "System Failure": "The run breaks off for a reason outside the agent and the user.",
    "Underspecified User Intent": "The user leaves out or misstates something that the task needs.",
}


@dataclass(frozen=True)
class Cause:
    mode: str
    summary: str
    message: dict
    """The one that the annotators blamed."""
    steps: range
    """What that message became in the trace."""


def causes(data):
    runs = json.loads((data / "tau_dataset_failed.json").read_text(encoding="utf-8"))
    messages = {run["task_id"]: run["traj"] for run in runs}
    found = {}
    for truth in json.loads((data / "tau_ground_truth.json").read_text(encoding="utf-8")):
        (root,) = (f for f in truth["failures"] if f["failure_id"] == truth["root_cause"]["failure_id"])
        upto = [m for m in messages[truth["trajectory_id"]] if m["index"] <= root["step_number"]]
        before, after = (len(Conversation.of(said).steps) for said in (upto[:-1], upto))
        steps = range(before + 1, after + 1)
        found[str(truth["trajectory_id"])] = Cause(
            root["failure_category"], truth["failure_summary"], upto[-1], steps
        )
    return found


def imported(data, folder, triage=None):
    """With the seven categories as modes of one harm."""
    done = CliRunner().invoke(main, ["import", str(data / "tau_dataset_failed.json"), str(folder)])
    assert done.exit_code == 0, done.output
    add_modes(folder, [(name, Mode(harm=1, about=about)) for name, about in CATEGORIES.items()])
    if triage:
        with (folder / "suite.yaml").open("a", encoding="utf-8") as file:
            file.write(f"\ntriage: {json.dumps(triage)}\n")
    return Project(folder)


def word_matches(project, truth, with_notes=False, with_steps=False):
    """Enters every cause, and counts those that word matching suggests from the other 28."""
    (project.folder / "annotations.jsonl").unlink(missing_ok=True)
    rows = [
        (case, c.mode, c.summary * with_notes, c.steps[0] if with_steps else "") for case, c in truth.items()
    ]
    project.labels(rows, ("case", "mode", "note", "step"), "causes.csv")
    entered = project.cli("annotations", "--import", project.folder / "causes.csv")
    assert entered.exit_code == 0, entered.output
    return sum(p.mode == truth[p.case_id].mode for p in OpenSuite(project.folder).review().proposed_modes)


def miscounted(project, truth, draws, after=(10, 20)):
    """The mean share of the failures that the ranking has under the wrong mode, after so many of the queue.

    It is half the sum of the differences between the estimated and the true counts.
    """
    opened, true_counts, wrong = OpenSuite(project.folder), Counter(c.mode for c in truth.values()), Counter()
    for draw in range(draws):
        (project.folder / "annotations.jsonl").unlink(missing_ok=True)
        salt = random.Random(draw).random()
        with patch.object(sampling, "digest", lambda value, salt=salt: digest([salt, value])):
            opened = OpenSuite(project.folder)
            for decided in range(1, max(after) + 1):
                review = opened.review()
                row, finding = review.view.rows[review.waiting[0]], review.queue.waiting[0]
                seen = Seen.of(review, review.waiting[0])
                decide(opened.file, seen, "ann", modes=[truth[row.case.id].mode], shown=review.shown(finding))
                if decided in after:
                    rows = (row for row in opened.review().ranking.rows if row.mode != UNCLASSIFIED)
                    counts = Counter({row.mode: row.estimate.value for row in rows})
                    apart = sum(abs(counts[mode] - true_counts[mode]) for mode in CATEGORIES)
                    wrong[decided] += apart / 2 / len(truth) / draws
    return wrong


def model_scores(project, truth):
    """How many of the causes, and of the steps, the triage model names."""
    analysis = project.analyse()
    proposals = [p for p in analysis.proposed_modes if p.proposer == analysis.settings.triage.model]
    return {
        "answered": len(proposals),
        "right cause": sum(p.mode == truth[p.case_id].mode for p in proposals),
        "right step": sum(p.step in truth[p.case_id].steps for p in proposals),
        "quoted words that are not there": sum(p.misquoted for p in proposals),
        "shortened": sum(p.shortened for p in proposals),
    }


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--model", help="The triage model to score.")
@click.option("--provider", type=click.Choice(["anthropic", "openai"]))
@click.option("--base-url")
@click.option("--max-tokens", type=int)
@click.option("--draws", default=300, help="Random orders of the queue to average over.")
def command(folder, draws, **triage):
    truth, triage = causes(folder), {key: value for key, value in triage.items() if value}
    click.echo(f"majority guess: {max(Counter(c.mode for c in truth.values()).values())} of {len(truth)}")
    if triage:
        # In the usual store, so that a second try pays for nothing again.
        with tempfile.TemporaryDirectory() as scratch:
            project = imported(folder, Path(scratch) / "agentrx", triage)
            for name, n in model_scores(project, truth).items():
                share = wilson(n, len(truth))
                click.echo(f"{name}: {n} of {len(truth)} ({share.low:.0%} to {share.high:.0%})")
            report = project.run()
            click.echo(
                "\n".join([cost_line(report.cost), *(stop.message for stop in report.stopped.values())])
            )
        return
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, EVAL_PIPELINE_HOME=scratch):
        project = imported(folder, Path(scratch) / "agentrx")
        project.run()
        for name, given in {"alone": (), "with the step": (False, True), "with a summary": (True,)}.items():
            click.echo(f"word matching {name}: {word_matches(project, truth, *given)}")
        for decided, share in miscounted(project, truth, draws).items():
            click.echo(f"under the wrong mode after {decided} decisions: {share:.1%}")


if __name__ == "__main__":
    command()
