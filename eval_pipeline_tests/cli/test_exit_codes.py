"""Every verb against one rule: 0 is complete and passed, 1 failed, 2 bad input, and 3 anything left open."""

import pytest
from click.testing import CliRunner

from eval_pipeline.cli import VERBS, main
from eval_pipeline_tests.support.model_server import Say

pytestmark = pytest.mark.slow

RIGHT = 'return "spam" if int(text.split()[1]) % 2 else "ham"'
JUDGE = {"type": "judge", "model": "claude-haiku-4-5", "rubric": "It is right."}


def passing(project, server):
    pass


def failing(project, server):
    project.agent('return "spam"')


def errored(project, server):
    project.agent(f'assert text != "message 3"\n{RIGHT}')


def unlabelled(project, server):
    project.edit("labels.csv", "message 3,spam", "message 3,")


def without_checks(project, server):
    project.configure(checks={}, gates=[])


def never_applying(project, server):
    project.configure(
        checks={"verdict": {"type": "label", "expected": "label", "when": "text = ''"}}, gates=[]
    )


def judge_fails(project, server, **more):
    verdict = '{"reason": "It is.", "verdict": "pass"}'
    server.script = lambda request: Say("I cannot say." if "message 3" in request.prompt else verdict)
    project.configure(checks={"verdict": {"type": "label", "expected": "label"}, "judge": JUDGE | more})


def advisory_judge_fails(project, server):
    judge_fails(project, server, advisory=True)


def capped(project, server):
    judge_fails(project, server)
    project.configure(run={"max_cost": 0})


def labels_edited(project):
    project.labels([(i, f"message {i}", "ham" if i % 2 else "spam") for i in range(1, 11)])


def case_added(project):
    project.cases(11)


def agent_edited(project):
    project.agent('return "ham"')


def agent_mended(project):
    project.agent(RIGHT + "  # mended")


def agent_gone(project):
    (project.folder / "agent.py").unlink()


def variant_gone(project):
    project.configure(variants={"other": {"type": "python", "function": "agent.py:answer"}})


def inputs_edited(project):
    project.labels([(i, f"letter {i}", "spam" if i % 2 else "ham") for i in range(1, 11)])


# How the suite is set up and what is edited after its run; then the codes of `run`, `run --gate`, and after
# the edit of `report --gate`, and of `compare --gate` and `verify --expect no-worse` against a run
# that passed.
STATES = [
    (passing, None, 0, 0, 0, 0, 0),
    (failing, None, 0, 1, 1, 1, 1),
    (errored, None, 3, 3, 3, 3, 3),
    (unlabelled, None, 3, 3, 3, 3, 3),
    (without_checks, None, 3, 3, 3, 3, 3),
    (never_applying, None, 3, 3, 3, 3, 3),
    (judge_fails, None, 3, 3, 3, 3, 3),
    (advisory_judge_fails, None, 3, 3, 3, 3, 3),
    (capped, None, 3, 3, 3, 3, 3),
    (passing, labels_edited, 0, 0, 1, 0, 0),
    (passing, case_added, 0, 0, 3, 3, 0),
    (passing, agent_edited, 0, 0, 3, 3, 1),
    (failing, agent_mended, 0, 1, 3, 3, 0),
    (passing, agent_gone, 0, 0, 3, 2, 2),
    (passing, variant_gone, 0, 0, 3, 3, 0),
    (passing, inputs_edited, 0, 0, 3, 3, 3),
]

SHOWS = {
    "runs": [],
    "report": [],
    "failures": [],
    "export": ["--out", "out.csv"],
    "pack": ["--out", "out.jsonl.gz"],
    "annotations": ["--export", "notes.csv"],
    "annotate": ["1", "--note", "Read it."],
}
"""The verbs that only show, copy or record, and so exit 0 whatever a run holds."""

BAD_INPUT = {
    **{verb: ["nowhere", *flags] for verb, flags in SHOWS.items()},
    **{verb: ["nowhere"] for verb in ("check", "run", "brief", "audit", "review", "compare", "pin", "ui")},
    "verify": ["nowhere"],
    "improve": ["nowhere", "--with", "a-model"],
    "init": ["new", "--from", "nowhere.csv"],
    "import": ["nowhere.json", "new"],
    "judge": ["nowhere", "a mode"],
    "unpack": ["nowhere", "run.jsonl.gz"],
    "sql": ["nowhere", "select 1"],
    "scrub": ["nowhere", "--out", "clean.csv"],
    "schema": ["one too many"],
    "skill": ["one", "too many"],
}


@pytest.mark.parametrize(("set_up", "edit", "run", "gated", "report", "compare", "verify"), STATES)
def test_an_exit_code_says_what_the_words_say(
    project, model_server, monkeypatch, tmp_path, set_up, edit, run, gated, report, compare, verify
):
    monkeypatch.chdir(tmp_path)
    project.agent(RIGHT)
    project.configure(gates=["pass_rate >= 0.8"])
    project.run(name="before")
    set_up(project, model_server)

    said = project.json("run", "--name", "after", "--gate", exit_code=gated)
    assert bool(said["incomplete"]) == (run == 3)
    assert project.run(name="after").exit_code() == run
    if edit:
        edit(project)
    shown = project.cli("report", "after", "--gate")
    assert shown.exit_code == report, shown.output
    assert ("out of date" in shown.stdout) == (edit not in (None, labels_edited, case_added))
    assert project.cli("compare", "before", "mine", "--gate").exit_code == compare
    assert {verb: project.cli(verb, *flags).exit_code for verb, flags in SHOWS.items()} == dict.fromkeys(
        SHOWS, 0
    )
    verified = project.cli("verify", "--against", "before", "--expect", "no-worse")
    assert verified.exit_code == verify, verified.output


def test_every_verb_exits_2_on_bad_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    codes = {verb: CliRunner().invoke(main, [verb, *BAD_INPUT[verb]]).exit_code for verb in VERBS}
    assert codes == dict.fromkeys(VERBS, 2)


def test_no_verb_shows_an_old_score_as_todays(project):
    project.configure(gates=["pass_rate >= 0.4"])
    project.run()
    project.labels([(i, f"message {i}", "ham" if i < 10 else "spam") for i in range(1, 11)])
    assert project.json("report")["metrics"]["pass_rate"]["value"] == 0.1
    assert project.json("runs")[0]["metrics"]["pass_rate"]["value"] == 0.1
    assert len(project.json("failures")) == len(project.json("sql", "select * from failures")) == 9

    project.cases(10)
    project.agent(RIGHT)
    report = project.json("report")
    assert report["out_of_date"] == ["agent.py changed"]
    assert [gate["status"] for gate in report["gates"]] == ["incomplete"]
    for verb in ("report", "failures", "brief", "pin"):
        said = project.cli(verb).output
        assert "out of date: agent.py changed" in said.replace("\\", "") and "Fix this first" not in said
    assert len(project.calls) == 10


def test_a_verb_takes_the_short_flag_for_help():
    result = CliRunner().invoke(main, ["schema", "-h"])
    assert (result.exit_code, "JSON Schema" in result.output) == (0, True)
