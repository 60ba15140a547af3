"""The fixture's further suites: a verified change, a search for a prompt, a mode's judge, and logs."""

from eval_pipeline_tests.support import mode_judging, rewriting
from eval_pipeline_tests.support.logs import read_csv, write_csv
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.projects import Project
from eval_pipeline_tests.support.traces import chat, lines

AGENT_SUITE = """\
cases: {file: labels.csv, input: [text]}
variants:
  mine: {type: python, function: "agent.py:answer"}
checks:
  verdict: {type: label, expected: label}
modes:
  too trusting: {harm: 2}
"""
AGENT = '''\
import os

import httpx

SYSTEM = "Is it spam?"
LOOK = {"name": "look", "description": "Looks a word up.", "input_schema": {"type": "object"}}


def answer(text):
    """A recording is kept under its address, which by way of a proxy is the same at any port."""
    body = {"model": "claude-haiku-4-5", "max_tokens": 20, "system": SYSTEM, "tools": [LOOK]}
    body["messages"] = [{"role": "user", "content": text}]
    with httpx.Client(proxy=os.environ["ANTHROPIC_BASE_URL"], trust_env=False) as client:
        headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"]}
        reply = client.post("http://models.test/v1/messages", json=body, headers=headers)
    return reply.json()["content"][0]["text"]
'''


def verify_a_change(project, server):
    """The second prompt breaks case 3, for which an agent proposes a mode. The third run only replays."""

    def script(request):
        n = int(request.prompt.split()[-1])
        return Say("spam" if n % 2 and (n != 3 or "kind" not in request.system) else "ham")

    server.script = script
    project.write("suite.yaml", AGENT_SUITE)
    project.write("agent.py", AGENT)
    project.cases(6)
    project.run()
    project.edit("agent.py", "Is it spam?", "Be kind. Is it spam?")
    project.run()
    project.edit("agent.py", "import os\n", '"""Tells spam from ham."""\n\nimport os\n')
    project.json("verify", "--against", "mine-1", "--expect", "no-worse", exit_code=1)
    project.json(
        "annotate", 3, "--mode", "too trusting", "--note", "Too kind.", "--propose", "--author", "bot"
    )
    project.json("pin", "mine-1", "--out", project.folder / "pinned.jsonl")
    project.json("pack", "mine-3", "--out", project.folder / "packed.jsonl.gz")


def improve_a_prompt(project, server):
    server.script = rewriting.script(rewriting.useful)
    project.configure(checks={"verdict": {"type": "label", "expected": "label"}})
    rewriting.set_up(project)
    project.run()
    project.json("improve", *rewriting.WITH)


def draft_a_judge(project, server):
    server.script = mode_judging.judging()
    mode_judging.decided(project)
    project.json("judge", mode_judging.RUDE, "--model", mode_judging.MODEL)


def answer_a_log(project, server):
    """Follows a folder, which is then emptied, and gives the one failure its right answer."""
    project.configure(follow="traces", checks={"helps": {"type": "expect", "that": "output != 'No.'"}})
    day = {"timestamp": "2026-03-02T12:00:00Z"}
    project.write("traces/day.jsonl", lines(chat(1, **day), chat(2, "Can I return it?", "No.", **day)))
    project.json("run")
    (project.folder / "traces" / "day.jsonl").unlink()
    sheet = project.folder.with_name("answers.csv")
    project.cli("annotations", "--export", sheet, "--pick", "failures")
    write_csv(sheet, [row | {"expected": "Yes."} for row in read_csv(sheet)])
    project.cli("annotations", "--import", sheet)
    regressions = Project(project.folder / "regressions")
    regressions.write("agent.py", 'def answer(**inputs):\n    return "Yes."\n')
    regressions.run()


def pin_recorded_scores(project, server):
    scores = [{"name": "reward", "value": 1}, {"name": "reward", "value": 0, "reason": "Wrong refund."}]
    traces = ([{"kind": "event", "name": "score", "input": score}] for score in scores)
    project.write(
        "log.jsonl", lines(*({"id": n, "output": "Done.", "trace": t} for n, t in enumerate(traces, 1)))
    )
    project.configure(
        cases={"file": "labels.csv", "input": ["text"]},
        variants={"logged": {"type": "recorded", "file": "log.jsonl"}},
        checks={"reward": {"type": "recorded_score", "score": "reward"}},
    )
    project.cases(2)
    project.json("run")
    project.json("pin", "--out", project.folder / "pinned.jsonl")


SUITES = {
    "agent": verify_a_change,
    "router": improve_a_prompt,
    "judged": draft_a_judge,
    "live": answer_a_log,
    "scored": pin_recorded_scores,
}
