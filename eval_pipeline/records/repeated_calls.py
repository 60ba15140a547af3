"""Which tool calls only repeat an earlier one."""

import re
from collections import Counter
from collections.abc import Sequence

from eval_pipeline.records.result import Step
from eval_pipeline.records.values import canonical

_EDITS = re.compile(
    r"(^|[_.-])((multi|notebook)?edit(or)?|write(file)?|patch|replace|insert|create_file|sed"
    r"|bash|shell|terminal|exec(ute)?_command|run_command)($|[_.-])",
    re.IGNORECASE,
)
"""The names of tools that change files, or run a command that may."""


def repeated_calls(calls: Sequence[Step]) -> dict[str, int]:
    """Returns, for each tool, how often it was called with one input, if more than once.

    A new edit starts the count again, so running a test after each edit is no repeat.
    """
    seen: set[tuple[str, str]] = set()
    times = Counter[tuple[str, str]]()
    most: dict[str, int] = {}
    for step in calls if len(calls) > 1 else ():
        call = (step.name, canonical(step.input))
        if call not in seen and _EDITS.search(step.name):
            times.clear()
        seen.add(call)
        times[call] += 1
        if times[call] > most.get(step.name, 1):
            most[step.name] = times[call]
    return most
