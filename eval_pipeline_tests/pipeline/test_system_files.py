"""A stored answer is from the system that its run names, whatever happens to that system's files."""

import os
import sys

import pytest

from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.paid_projects import MODEL
from eval_pipeline_tests.support.projects import Project

READERS = {
    "at import": 'import pickle\nMODEL = pickle.loads(Path("data/model.bin").read_bytes())\n',
    "by joblib": 'import joblib\nMODEL = joblib.load(Path(__file__).with_name("data") / "model.bin")\n',
}


def train(project, answer):
    import pickle

    (project.folder / "data").mkdir(exist_ok=True)
    (project.folder / "data/model.bin").write_bytes(pickle.dumps(answer))


def outputs(analysis):
    return {row.answered.output for row in analysis.view.rows if row.answered}


@pytest.mark.parametrize("reader", READERS)
def test_retraining_starts_a_new_run_and_going_back_continues_the_old(project, reader):
    project.write(
        "agent.py", f"from pathlib import Path\n{READERS[reader]}def answer(text):\n    return MODEL"
    )
    found = []
    for answer in ("spam", "spam", "ham", "spam"):
        train(project, answer)
        analysis = project.analyse(concurrency=1)
        found.append((analysis.view.run.name, analysis.view.scope.reused, analysis.view.run.changes))
        assert outputs(analysis) == {answer}
    changed = ["data/model.bin changed"]
    assert found == [("mine-1", 0, []), ("mine-1", 10, []), ("mine-2", 0, changed), ("mine-1", 10, [])]
    assert "data/model.bin changed" in project.cli("runs").stdout


def test_a_file_added_to_a_folder_that_it_lists_starts_a_new_run(project):
    project.write("kb/a.txt", "a")
    project.agent('return str(len(list(Path("kb").glob("*.txt"))))')
    project.run()
    project.write("kb/b.txt", "b")
    assert outputs(project.analyse()) == {"2"}


@pytest.mark.parametrize(
    "body",
    [
        'Path("cache.txt").write_text(Path("cache.txt").read_text() + "x")',
        'import sqlite3; db = sqlite3.connect("cache.db"); db.execute("create table if not exists t (x)"); '
        'db.execute("insert into t values (1)"); db.commit()',
        'import sqlite3; db = globals().setdefault("db", sqlite3.connect("cache.db", isolation_level=None)); '
        'db.execute("pragma journal_mode = wal"); db.execute("create table if not exists t (x)"); '
        'db.execute("insert into t values (1)")',
        'import atexit; old = Path("cache.txt").read_text(); '
        'atexit.register(Path("cache.txt").write_text, old + "x")',
        'Path("cache.txt").read_text(); os.system("echo x >> cache.txt")',
    ],
)
def test_a_file_that_it_writes_too_is_not_watched(project, body):
    project.write("cache.txt", "")
    project.agent(f'{body}\nreturn "spam"')
    reports = [project.run(limit=4, concurrency=1), project.run(concurrency=1), project.run()]
    assert [(report.run.name, report.cases.reused) for report in reports] == [
        ("mine-1", n) for n in (0, 4, 10)
    ]


@pytest.mark.parametrize(
    "also",
    [
        'os.system("true")',
        'import shutil, tempfile\nwith tempfile.TemporaryDirectory() as d: shutil.copy("model.txt", d)',
    ],
)
def test_a_command_or_a_scratch_copy_leaves_a_read_file_watched(project, also):
    project.agent(f'{also}\nreturn Path("model.txt").read_text()')
    for answer in ("one", "two", "three"):
        project.write("model.txt", answer)
        assert outputs(project.analyse(limit=2)) == {answer}


def test_a_file_that_was_missing_or_that_another_variant_wrote_is_watched(project):
    project.agent('try:\n    return Path("model.txt").read_text()\nexcept OSError:\n    return "untrained"')
    project.write("train.py", 'def train(text):\n    return open("model.txt", "w").write("trained")')
    functions = {"mine": "agent.py:answer", "trainer": "train.py:train"}
    project.configure(variants={name: {"type": "python", "function": f} for name, f in functions.items()})
    assert outputs(project.analyse(limit=2)) == {"untrained"}
    project.run("trainer", limit=1)
    assert outputs(project.analyse(limit=2)) == {"trained"}


def test_reading_the_suite_file_and_moving_away_from_a_read_file_keep_the_run(project, tmp_path):
    (tmp_path / "prompt.txt").write_text("spam")
    project.agent(
        f'Path("suite.yaml").read_text()\nreturn Path({str(tmp_path / "prompt.txt")!r}).read_text()'
    )
    project.run()
    project.configure(run={"max_cost": 9})
    (tmp_path / "tests").mkdir()
    assert Project(project.folder.rename(tmp_path / "tests" / "inbox")).run().cases.reused == 10


def test_a_model_is_not_told_that_its_tools_file_has_changed(project, model_server):
    def script(request):
        if request.number == 3:
            project.write("kb.txt", "after")
        return Say(request.tool_results[0]) if request.tool_results else Say(tools=[("look", {})])

    model_server.script = script
    project.write("kb.txt", "before")
    project.write("tools.py", 'def look():\n    return open("kb.txt").read()')
    project.configure(variants={"mine": {"type": "anthropic", "model": MODEL, "tools": ["tools.py:look"]}})
    assert (outputs(project.analyse(concurrency=1)), len(model_server.requests)) == ({"before"}, 3)


def test_an_ignored_file_is_not_watched(project):
    project.write("today.txt", "Monday")
    project.agent('return Path("today.txt").read_text()')
    project.run()
    project.write("today.txt", "Tuesday")
    project.configure(
        variants={"mine": {"type": "python", "function": "agent.py:answer", "ignore": ["*.txt"]}}
    )
    assert project.run().cases.reused == 10


def test_a_watched_file_that_moves_and_an_argument_named_like_a_secret_each_start_a_run(project):
    def configure(token):
        variant = {"type": "python", "function": "agent.py:answer", "watch": ["kb"]}
        project.configure(variants={"mine": variant | {"args": {"fallback_token": token}}})

    project.write("agent.py", "def answer(text, fallback_token):\n    return fallback_token")
    moved = project.write("kb/spam/lunch.txt", "lunch")
    configure("UNKNOWN")
    assert outputs(project.analyse()) == {"UNKNOWN"}
    moved.parent.rename(moved.parent.with_name("ham"))
    assert project.run().run.name == "mine-2"
    configure("NONE")
    assert outputs(project.analyse()) == {"NONE"}


PROGRAM = """
import sys, urllib.request
from pathlib import Path
def answer(text=None):
    said = Path("said.txt").read_text()
    urllib.request.urlopen("URL").read()
    return said
if __name__ == "__main__":
    print(answer())
"""
KINDS = {
    "python": {"type": "python", "function": "agent.py:answer"},
    "python, watched": {"type": "python", "function": "agent.py:answer", "watch": ["said.txt"]},
    "command": {"type": "command", "command": [sys.executable, "agent.py"], "watch": ["said.txt"]},
    "http": {"type": "http", "url": "URL", "watch": ["said.txt"]},
    "anthropic": {"type": "anthropic", "model": MODEL, "system_file": "said.txt", "watch": ["said.txt"]},
}


@pytest.mark.parametrize(("kind", "at"), [*((kind, 4) for kind in KINDS), ("python", 1)])
def test_a_file_that_changes_midway_stops_the_run_and_none_of_its_answers_is_kept(
    project, model_server, kind, at
):
    def script(request):
        if request.number == at:
            project.write("said.txt", "after")
        return Say((project.folder / "said.txt").read_text())

    model_server.script = script
    project.write("said.txt", "before")
    project.write("agent.py", PROGRAM.replace("URL", f"{model_server.url}/ask"))
    url = {"url": f"{model_server.url}/ask"} if kind == "http" else {}
    project.configure(variants={"mine": KINDS[kind] | url})
    first = project.analyse(concurrency=1)
    assert (outputs(first), len(model_server.requests) <= 4) == ({"before"} if at > 1 else set(), True)
    assert "said.txt changed" in project.cli("report").output
    second = project.analyse()
    assert (second.view.run.name == "mine-2", outputs(second)) == (at > 1, {"after"})


def test_a_module_that_is_imported_late_and_edited_meanwhile_gives_no_answer(project):
    project.write("late.py", 'ANSWER = "before"')
    edit = 'Path("late.py").write_text("ANSWER = \'after\'")'
    project.agent(
        f'if text == "message 3":\n    {edit}\n    import late\n    return late.ANSWER\nreturn "before"'
    )
    assert outputs(project.analyse(concurrency=1)) == {"before"}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork on this system")
def test_a_child_that_returns_from_a_fork_answers_no_case(project):
    project.agent('if text == "message 3":\n    os.fork()\ntime.sleep(0.02)\nreturn text')
    rows = project.analyse(concurrency=1).view.rows
    assert [row.answered.output for row in rows] == [row.case.inputs["text"] for row in rows]
