"""How many of the suspect labels of MMLU-Redux are really flawed, by the number of models that agree.

python -m eval_pipeline_tests.benchmarks.mmlu_redux all.csv    # from github.com/aryopg/mmlu-redux (CC BY 4.0)
"""

import csv
import os
import sys
import tempfile
from pathlib import Path

from eval_pipeline.pipeline.suspects import suspect_labels
from eval_pipeline_tests.support.projects import Project

MODELS = slice(4, 18)


def precision(file, folder, sizes):
    """By (a, n): of the labels against which a of the first n models agree, how many are flawed, and of how
    many."""
    with file.open(encoding="utf-8", newline="") as opened:
        rows = list(csv.DictReader(opened))
    models, project = list(rows[0])[MODELS][: max(sizes)], Project(folder)
    variants = {f"m{n}": {"type": "recorded", "file": f"m{n}.csv"} for n in range(len(models))}
    checks = {"answer": {"type": "label", "expected": "label"}}
    project.configure(cases={"file": "labels.csv", "input": ["text"]}, variants=variants, checks=checks)
    project.labels((i, row["question"], "ABCD"[int(row["groundtruth_answer"])]) for i, row in enumerate(rows))
    for name, model in zip(variants, models, strict=True):
        project.labels([(i, row[model]) for i, row in enumerate(rows)], ("id", "output"), f"{name}.csv")
    views = [project.analyse(name).view for name in variants]
    found = {}
    for n in sizes:
        for suspect in suspect_labels(views[0], [view.run for view in views[:n]]):
            flawed, flags = found.get(key := (len(suspect.variants), n), (0, 0))
            found[key] = flawed + (rows[int(suspect.case.id)]["error_type"] != "ok"), flags + 1
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["EVAL_PIPELINE_HOME"] = scratch
        for (agree, n), (flawed, flags) in precision(
            Path(sys.argv[1]), Path(scratch) / "mmlu", (2, 5, 14)
        ).items():
            print(f"{agree} of {n} agree: {flawed} of {flags} flawed, {flawed / flags:.0%}")
