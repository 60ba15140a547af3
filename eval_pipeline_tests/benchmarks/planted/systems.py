"""A system with a known cause of failure or with none, and the suite that is made from it."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass

from eval_pipeline_tests.benchmarks.planted.tasks import Task
from eval_pipeline_tests.support.projects import Project


@dataclass(frozen=True)
class System:
    name: str
    family: str
    sentence: str
    task: Callable[[random.Random], Task]
    fault: Callable[[dict, dict, random.Random], dict | None] | None = None
    """Takes a case and its passing result. Returns the failing result where the cause strikes, else None.
    It may spoil the case's label instead, and return the result as it is."""
    share: float = 0
    """The cause's share of the failures. With no cause, the share of the cases that fail."""
    peers: int = 0
    """How many other models are recorded. Each makes as many ordinary errors, on cases of its own."""

    def write(self, folder, seed):
        """Writes the suite. Returns its project, the ids that the cause fails, and all the ids that fail.

        Ordinary errors fall on a uniform sample of the cases that the cause spares.
        """
        rng = random.Random(f"{self.name} {seed}")
        task = self.task(rng)
        cases = {case["id"]: case for case in task.cases}
        right = {id: task.right(case) for id, case in cases.items()}
        struck = {id: self.fault(cases[id], right[id], rng) for id in cases} if self.fault else {}
        cause = {id: result for id, result in struck.items() if result}
        spared = [id for id in cases if id not in cause]
        errors = round(len(cause) / self.share - len(cause) if self.fault else len(cases) * self.share)

        def slips():
            return {id: task.slip(cases[id]) for id in rng.sample(spared, errors)}

        failing = cause | slips()
        variants = {"current": failing} | {f"model_{n + 1}": slips() for n in range(self.peers)}
        project = Project(folder)
        project.write("labels.jsonl", "\n".join(map(json.dumps, task.cases)))
        for name, wrong in variants.items():
            rows = [{"id": id, **result} for id, result in (right | wrong).items()]
            project.write(f"{name}.jsonl", "\n".join(map(json.dumps, rows)))
        project.configure(
            cases={"file": "labels.jsonl", "input": task.input, "slices": task.slices},
            variants={name: {"type": "recorded", "file": f"{name}.jsonl"} for name in variants},
            **task.settings,
        )
        return project, set(cause), set(failing)


def planted(name, family, task, share, peers=0):
    """Makes a system of a `fault` function, whose docstring states the cause."""
    return lambda fault: System(name, family, fault.__doc__, task, fault, share, peers)


def plain(name, family, task, failing, peers=0):
    return System(name, family, "Ordinary errors only.", task, None, failing, peers)
