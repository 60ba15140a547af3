"""The skill for coding agents is valid, is written safely, and goes as it says."""

import re
import shlex
from pathlib import Path

from ruamel.yaml import YAML

from eval_pipeline.cli import main
from eval_pipeline.cli.skill import SKILL
from eval_pipeline_tests.support.logs import cli, read_csv, write_csv
from eval_pipeline_tests.test_docs import wrong_commands

TEXT = SKILL.read_text(encoding="utf-8")
APP = """\
def route(text):
    return "billing" if "refund" in text else "shipping"
"""


def test_the_skill_meets_the_agent_skills_specification():
    before, front, body = TEXT.split("---\n", 2)
    fields = YAML(typ="safe").load(front)
    assert (before, set(fields)) == ("", {"name", "description", "license", "compatibility"})
    assert fields["name"] == SKILL.parent.name
    assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", fields["name"])
    assert 0 < len(fields["description"]) <= 1024 and len(fields["compatibility"]) <= 500
    assert len(body.splitlines()) < 150 and len(body) < 7000


def test_its_verbs_and_flags_exist_and_it_only_ever_proposes():
    assert wrong_commands(TEXT) == []
    verbs = [main.get_command(None, verb) for verb in main.list_commands(None)]
    flags = {flag for verb in verbs for option in verb.params for flag in option.opts}
    assert set(re.findall(r"--[a-z][a-z-]+", TEXT)) <= flags
    assert ["--propose" in line for line in TEXT.splitlines() if "eval-pipeline annotate" in line] == [True]


def test_it_is_written_where_agents_look_and_writing_it_again_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("skill").output == "Wrote .agents/skills/eval-pipeline/SKILL.md.\n"
    assert Path(".agents/skills/eval-pipeline/SKILL.md").read_text(encoding="utf-8") == TEXT
    again = cli("skill")
    assert (again.exit_code, "up to date" in again.output) == (0, True)


def test_another_file_is_replaced_only_under_force(tmp_path):
    (path := tmp_path / "SKILL.md").write_text("mine")
    refused = cli("skill", tmp_path)
    assert (refused.exit_code, "--force" in refused.stderr, path.read_text()) == (2, True, "mine")
    assert "unless its folder is called eval-pipeline" in cli("skill", tmp_path, "--force").stderr
    assert path.read_text(encoding="utf-8") == TEXT
    assert cli("skill", path).exit_code == 2


def test_its_commands_go_from_a_repository_with_no_suite_to_a_proven_fix(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(".git").mkdir()
    Path("app.py").write_text(APP)
    settings, printed = Path("evals/suite.yaml"), {}
    for language, body in re.findall(r"```(\w+)\n(.*?)```", TEXT, re.DOTALL):
        if language == "csv":
            tickets = ["Refund order {}!,billing", "refund {} please,billing", "Parcel {} is late,shipping"]
            rows = (
                f"{n},{tickets[0 if n % 2 == 0 else 1 + n % 3 % 2].format(n)},model\n" for n in range(2, 61)
            )
            Path("cases.csv").write_text(body + "".join(rows))
        elif language == "python":
            Path("evals/agent.py").write_text(body)
        elif language == "yaml":
            place = {"holdout": r"(?<=^cases:\n)", "app": r"^  starter:.*\n", "modes": r"\Z"}
            edited, n = re.subn(place[body.split(":")[0].strip()], body, settings.read_text(), flags=re.M)
            assert n == 1
            settings.write_text(edited)
        for line in body.splitlines() if language == "sh" else ():
            _, verb, *arguments = shlex.split(line)
            if verb == "check":
                assert "a model made the label of 60 cases" in cli(verb, *arguments).output
                labels = Path("evals/cases.csv")
                write_csv(labels, [row | {"labelled_by": "Ana"} for row in read_csv(labels)])
            if verb == "verify":
                Path("app.py").write_text(APP.replace("in text", "in text.lower()"))
            result = cli(verb, *arguments)
            assert result.exit_code == 0, result.output
            printed[verb] = result.output

    assert "a model made" not in printed["check"]
    assert "Fix this first" in printed["run"]
    assert "app.py" in printed["brief"]
    assert "Saved as a proposal" in printed["annotate"]
    assert re.search("Better: .* holds on the holdout", printed["verify"])
    assert max(map(len, printed.values())) <= 12_000
