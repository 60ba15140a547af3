"""Writes small suites, their store and a report in today's formats, for later versions to open.

python -m eval_pipeline_tests.store.new_fixture
"""

import contextlib
import json
import os
import shutil
import sqlite3
import tempfile
from pathlib import Path
from unittest import mock

from eval_pipeline.labels.load import load_suite
from eval_pipeline.pipeline.audit import record_audit
from eval_pipeline.pipeline.deciding import annotate
from eval_pipeline.review.label_fixes import fix_label
from eval_pipeline.review.naming import edit_mode
from eval_pipeline.review.relabelling import Relabelling
from eval_pipeline.review.undoing import Undoer
from eval_pipeline.store.schema import FORMAT
from eval_pipeline_tests.store import chat_fixture, fixes_fixture
from eval_pipeline_tests.support.model_server import ModelServer, Say
from eval_pipeline_tests.support.projects import Project

SUITE = """\
cases: {file: labels.csv, input: [text]}
variants:
  claude:
    type: anthropic
    model: claude-haiku-4-5
    prompt: "{{ text }}"
    max_tokens: 50
    tools: ["tools.py:look"]
checks:
  verdict: {type: label, got: output, expected: label}
  polite: {type: judge, model: claude-haiku-4-5, rubric: It is polite., advisory: true}
modes:
  hasty: {harm: 3, about: Calls a message spam without reading it.}
  fooled by a link: {harm: 1, about: Takes any link for spam.}
"""
TOOLS = '''\
def look(word: str):
    """Looks a word up."""
    return f"{word} is unknown"
'''


def script(request):
    """Looks a word up and says spam, but refuses case 9. As the judge, it fails case 2."""
    if request.schema:
        return Say(value={"reason": "Read.", "verdict": "fail" if "message 2" in request.prompt else "pass"})
    if request.prompt == "message 9":
        return Say("too long", status=400)
    return Say("spam") if request.tool_results else Say(tools=[("look", {"word": "prize"})])


def use(project):
    project.write("suite.yaml", SUITE)
    project.write("tools.py", TOOLS)
    project.cases(10)
    project.run(limit=3)
    analysis = project.analyse(fresh=True)
    _ = analysis.proposed_modes
    annotate(analysis, "2", ["hasty"], "No leyó el mensaje.", step=1, author="ada")
    annotate(analysis, "4", ["hasty"], author="ada")
    annotate(analysis, "6", ["fooled by a link"], author="ben")
    (slip,) = annotate(analysis, "8", ["fooled by a link"], author="ben")
    Undoer(project.folder).undo([slip.id], "ben")
    record_audit(analysis, "polite", "1", False, "Curt.", "ada")
    Relabelling(load_suite(project.folder), "label").record("3", "spam", "ben")
    edit_mode(project.folder, "hasty", {"name": "hasty"}, {"name": "did not read"}, "ada")
    fix_label(
        load_suite(project.folder), analysis.view.run, "10", {"label": "spam"}, "It sells pills.", "ada"
    )


def main():
    target = Path(__file__).with_name("formats") / FORMAT
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch, ModelServer(script) as server:
        os.environ.update(server.env, EVAL_PIPELINE_HOME=scratch, EVAL_PIPELINE_DB="")
        project = Project(Path(scratch) / "inbox")
        with mock.patch("eval_pipeline.store.leases._machine", return_value="a laptop"):
            use(project)
            server.script = chat_fixture.script
            chat_fixture.use(Project(Path(scratch) / "chat"))
            for name, use_suite in fixes_fixture.SUITES.items():
                use_suite(Project(Path(scratch) / name), server)
        report = project.json("report")
        kept = {key: report[key] for key in ("run", "cases", "failure_types", "ranking", "metrics", "cost")}
        (target / "report.json").write_text(json.dumps(kept, indent=1) + "\n", encoding="utf-8")
        left_out = shutil.ignore_patterns("__pycache__", ".*", "suite.schema.json")
        for name in ("inbox", "chat", "intake", *fixes_fixture.SUITES):
            shutil.copytree(Path(scratch) / name, target / name, ignore=left_out)
        with contextlib.closing(sqlite3.connect(Path(scratch) / "store.db")) as connection:
            connection.execute("UPDATE runs SET details = replace(details, ?, '/suites')", [scratch])
            # The server's port and the libraries' versions are others whenever this is opened.
            unwatched = json.dumps({"value": None, "error": None})
            connection.execute("UPDATE replies SET body = ? WHERE topic LIKE 'surroundings %'", [unwatched])
            connection.commit()
            connection.execute("VACUUM INTO ?", [str(target / "store.db")])
    with contextlib.closing(sqlite3.connect(target / "store.db")) as connection:
        connection.execute("PRAGMA journal_mode = WAL")


if __name__ == "__main__":
    main()
