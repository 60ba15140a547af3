"""The manual's links, commands and code are true."""

import re
import shlex
import warnings
from dataclasses import replace
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from eval_pipeline.cli import VERBS, main
from eval_pipeline.labels.load import load_suite
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.calling import call_variant
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.spending import Listener
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.store.database import open_store
from eval_pipeline_tests.support.replayed import replay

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
    assert wrong_commands(text) == []


def wrong_commands(text):
    """The verbs and flags in the text that do not exist."""
    code = "\n".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
    wrong = []
    for verb, rest in re.findall(r"(?:^|[ /`])eval-pipeline +([a-z][\w-]*)([^`\n#|]*)", code, re.MULTILINE):
        command = verb in VERBS and main.get_command(click.Context(main), verb)
        flags = {"--help", *(flag for p in command.params for flag in p.opts)} if command else set()
        wrong += [word for word in (verb, *re.findall(r"--[a-z-]+", rest)) if word not in {*VERBS, *flags}]
    return wrong


def test_a_misspelt_verb_or_flag_is_caught():
    assert wrong_commands("`eval-pipeline rnu` or\n```sh\neval-pipeline run x --gaet --json\n```") == [
        "rnu",
        "--gaet",
    ]


def test_the_readme_lists_every_page_and_the_cli_page_every_verb_and_key(project):
    assert [
        path.name for path in ROOT.glob("docs/*.md") if f"docs/{path.name}" not in page("README.md")
    ] == []
    replay(project, [("a", "b")])
    assert [
        name for name in [*VERBS, *project.run().to_json()] if f"`{name}" not in page("docs/cli.md")
    ] == []


def test_the_architecture_page_s_variant_answers_and_its_check_grades(project):
    defined = {}
    for _, language, code in BLOCK.findall(page("docs/architecture.md")):
        if language == "python":
            exec(code, defined)
    project.labels([(1, "two words", "a"), (2, "this has four words", "a")])
    suite = load_suite(project.folder)
    added = {
        "variants": {"echo": defined["Echo"](type="echo")},
        "checks": {"short": defined["Short"](type="short", got="output.text", words=3)},
    }
    suite = replace(suite, settings=suite.settings.model_copy(update=added))
    with warnings.catch_warnings(action="ignore"):
        scope = call_variant(open_store(), suite, "echo", RunOptions(), Listener())
    [failure] = Analysis(RunView.on(open_store(), suite, scope)).failures
    assert (failure.output, failure.reasons) == (
        {"text": "this has four words"},
        {"short": "4 words, over 3"},
    )


@pytest.mark.slow
def test_the_tutorial_goes_as_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for lead, language, body in BLOCK.findall(page("docs/tutorial.md")):
        if body.startswith("  holdout"):
            path = Path("routing/suite.yaml")
            path.write_text(re.sub(r"(?m)^cases:.*\n", rf"\g<0>{body}", path.read_text("utf-8")), "utf-8")
            continue
        if language != "console":
            with Path(re.findall(r"`(.+?)`", lead)[-1]).open("a" if language == "yaml" else "w") as file:
                file.write(body)
            continue
        for command, *shown in (step.splitlines() for step in body.split("$ eval-pipeline ")[1:]):
            result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
            assert result.exit_code == 0, result.output
            assert [line for line in shown if line not in result.output] == [], result.output


def test_the_files_that_the_architecture_page_names_exist():
    named = re.findall(r"`(\w+/(?:[\w/]+\.py)?)`", page("docs/architecture.md"))
    folders = [ROOT, *(ROOT / "eval_pipeline" / inner for inner in ("", "defs", "grading"))]
    assert len(named) > 40
    assert [name for name in named if not any((folder / name).exists() for folder in folders)] == []
