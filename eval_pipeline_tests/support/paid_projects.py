"""Suites that call the loopback model server, and what that server billed."""

import multiprocessing
import os
from collections import Counter

from eval_pipeline.cli import main
from eval_pipeline_tests.support.model_server import Say

MODEL = "claude-haiku-4-5"
VERDICT = {"type": "label", "got": "output", "expected": "label"}
TOOLS = '''
def look(word: str):
    """Looks a word up."""
    return word * 500
'''


def use_claude(project, cases, **keys):
    project.cases(cases)
    project.write("tools.py", TOOLS)
    variant = {"type": "anthropic", "model": MODEL, "prompt": "{{ text }}", "max_tokens": 200, **keys}
    project.configure(variants={"claude": variant}, checks={"verdict": VERDICT}, run={"partitions": 2})


def start_warm(project, *arguments):
    """The real `run` in a process of its own, forked from one that has paid for the slow imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["anthropic", "eval_pipeline.defs.launch", __name__])
    process = context.Process(target=_run, args=(dict(os.environ), [str(project.folder), *arguments]))
    process.start()
    return process


def _run(environment, arguments):
    os.environ.clear()
    os.environ.update(environment)
    main(["run", *arguments])


def at_length(request, text="spam", **more):
    """Bills all of `max_tokens`, and a token for every byte of the request."""
    sent = len(str(request.body).encode())
    return Say(text, usage={"input_tokens": sent, "output_tokens": request.body["max_tokens"]}, **more)


def billed(server):
    """At $1 and $5 a million tokens, and half of that in a batch."""
    return sum(
        (request.usage["input_tokens"] + 5 * request.usage["output_tokens"])
        / (2e6 if request.api == "batch" else 1e6)
        for request in server.answered
    )


def times_answered(server):
    return Counter(request.prompt for request in server.answered)
