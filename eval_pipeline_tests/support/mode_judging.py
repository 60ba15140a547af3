"""A suite whose people have decided enough for a judge, and a model that judges it."""

import hashlib
import json
import re

from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.deciding import outputs_of
from eval_pipeline.store.annotations import append_annotations
from eval_pipeline.suite.suite_file import read_suite_file
from eval_pipeline_tests.support.model_server import Say

MODEL, RUDE, CHECK = "claude-haiku-4-5", "rude", "not_rude"
SETTINGS = """\
# Replies to customers.
cases: {file: labels.csv, input: [text]}
variants:
  mine: {type: recorded, file: mine.jsonl}
checks:
  right: {type: expect, that: "output not like '%wrong%'"}  # the only one
modes:
  # Seen in May.
  rude: {harm: 1, about: It insults the customer.}
  late: {harm: 1}
"""


def is_example(case_id):
    """The split, written out again: it must never change."""
    text = json.dumps(["judge", str(case_id)], separators=(",", ":"))
    return int(hashlib.sha256(text.encode()).hexdigest()[:24], 16) % 4 == 0


def record(project, version="a", trace=False, repeats=1):
    """Cases 1 to 60 fail, and the odd ones of them are rude. Cases 61 to 100 pass."""
    project.labels([(n, f"question <{n}>") for n in range(1, 101)], ("id", "text"))
    rows = [
        {"id": n, "repeat": repeat, "output": f"reply <{n}> {version}{' wrong' * (n <= 60)}"}
        | (
            {"trace": [{"kind": "tool", "name": "look", "input": {"b": n, "a": 1}, "output": "x"}]}
            if trace
            else {}
        )
        for n in range(1, 101)
        for repeat in range(repeats)
    ]
    project.write("mine.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def decide(project, decisions):
    """`decisions` has the fields of each case's decision."""
    analysis = Analysis.of_run(read_suite_file(project.folder))
    said = [
        outputs_of(analysis, str(n))[0].decision("ann", analysis.settings.modes, **fields)
        for n, fields in decisions.items()
    ]
    append_annotations(project.folder, *said)


def as_it_is(cases):
    return {
        n: {"note": f"note on <{n}>", "modes": [RUDE if n % 2 else "late"]} if n <= 60 else {"flagged": False}
        for n in cases
    }


def decided(project, settings=SETTINGS, **recording):
    project.write("suite.yaml", settings)
    record(project, **recording)
    project.run()
    decide(project, as_it_is([*range(1, 41), *range(61, 76)]))


def case_in(request):
    return int(re.search(r"<(\d+)>", request.prompt)[1])


def judging(finds=lambda n: (n <= 60 and n % 2 and n != 3) or n in (2, 44, 90)):
    def script(request):
        n = case_in(request)
        if "You diagnose" in request.system:
            return Say(value={"mode": RUDE if n % 2 or n == 42 else "late"})
        return Say(value={"reason": f"judged {n}", "verdict": "fail" if finds(n) else "pass"})

    return script
