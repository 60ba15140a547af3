"""Inspect with its default log, and no display."""

import sys

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import exact
from inspect_ai.solver import generate

cases, concurrency = map(int, sys.argv[1:])
samples = [Sample(input=f"message {n}", target="ok" if n % 10 else "no") for n in range(cases)]
[log] = eval(
    Task(dataset=samples, solver=generate(), scorer=exact()),
    model="anthropic/claude-haiku-4-5",
    max_tokens=50,
    max_connections=concurrency or None,
    fail_on_error=False,
    display="none",
)
print(log.results.completed_samples)
