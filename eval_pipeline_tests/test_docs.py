"""The manual's links, commands and code are true."""

import re
import shlex
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from eval_pipeline.cli import VERBS, main
from eval_pipeline_tests.replayed import replay

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("data/**/README.md"))]
BLOCK = re.compile(r"([^\n]*)\n\n```(\w+)\n(.*?)```", re.DOTALL)


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere_and_commands_take_their_flags(path):
    text = path.read_text(encoding="utf-8")
    for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", text):
        target = path.parent / file if file else path
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), anchor
    for verb, rest in re.findall(r"(?:^|\$ |`)eval-pipeline ([a-z]+) ([^`\n#|]*)", text, re.MULTILINE):
        if verb in VERBS:
            flags = {flag for p in main.get_command(click.Context(main), verb).params for flag in p.opts}
            assert set(re.findall(r"--[a-z-]+", rest)) <= flags | {"--help"}, verb


def test_the_readme_lists_every_page_and_the_cli_page_every_verb_and_key(project):
    assert [
        path.name for path in ROOT.glob("docs/*.md") if f"docs/{path.name}" not in page("README.md")
    ] == []
    replay(project, [("a", "b")])
    assert [
        name for name in [*VERBS, *project.run().to_json()] if f"`{name}" not in page("docs/cli.md")
    ] == []


def test_the_architecture_page_s_check_and_variant_are_valid():
    defined = {}
    for _, language, code in BLOCK.findall(page("docs/architecture.md")):
        if language == "python":
            exec(code, defined)
    assert defined["Short"](type="short", words=3).expressions() == {"got": "output"}
    assert defined["Echo"](type="echo").timeout == 300


@pytest.mark.slow
def test_the_tutorial_goes_as_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for lead, language, body in BLOCK.findall(page("docs/tutorial.md")):
        if language != "console":
            with Path(re.findall(r"`(.+?)`", lead)[-1]).open("a" if language == "yaml" else "w") as file:
                file.write(body)
            continue
        for command, *shown in (step.splitlines() for step in body.split("$ eval-pipeline ")[1:]):
            result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
            assert result.exit_code == 0, result.output
            assert [line for line in shown if line not in result.output] == [], result.output
    comparison = CliRunner().invoke(main, ["compare", "routing", "before", "after", "--json"]).stdout
    assert re.search(r'"pass_rate": \{\s*"a": 0.55,\s*"b": 0.9,[^}]*"verdict": "better"', comparison)
