"""The manual's links, commands and code are true."""

import re
import shlex
import shutil
import subprocess
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from eval_pipeline.cli import VERBS, main
from eval_pipeline.cli.reference import reference
from eval_pipeline.labels.load import load_suite
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.calling import call_variant
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.spending import Listener
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.store.database import open_store
from eval_pipeline_tests.support.logs import read_csv, write_csv
from eval_pipeline_tests.support.replayed import replay

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("data/**/README.md"))]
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


def test_the_pages_that_the_code_names_exist():
    sources = [*ROOT.glob("eval_pipeline*/**/*.py"), *ROOT.glob("deploy/*.*")]
    named = {name for path in sources for name in re.findall(r"docs/[a-z-]+\.md", path.read_text("utf-8"))}
    assert "docs/cluster.md" in named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_readme_lists_every_page():
    names = [path.name for path in ROOT.glob("docs/*.md")]
    assert [name for name in names if f"(docs/{name})" not in page("README.md")] == []


def test_the_command_line_page_is_current_and_has_every_flag():
    text = page("docs/cli.md")
    assert text == reference(), "Run: python -m eval_pipeline.cli.reference"
    for verb in VERBS:
        [entry] = re.findall(rf"^\| `{verb}\b.*", text, re.MULTILINE)
        options = main.get_command(click.Context(main), verb).params
        flags = [
            flag
            for option in options
            if isinstance(option, click.Option) and not option.hidden
            for flag in option.opts
        ]
        assert [flag for flag in flags if f"`{flag}`" not in entry] == [], verb


def test_the_scripting_page_has_every_key_of_the_report(project):
    replay(project, [("a", "b")])
    assert [key for key in project.run().to_json() if f"`{key}`" not in page("docs/scripting.md")] == []


def play(console):
    """Runs each `$ eval-pipeline` command, and gives the lines shown below it with what it printed."""
    for command, *shown in (step.splitlines() for step in console.split("$ eval-pipeline ")[1:]):
        result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        yield shown, result.output


@pytest.mark.slow
def test_the_readme_s_diagnosis_is_what_its_commands_print(shared_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    [console] = [body for _, language, body in BLOCK.findall(page("README.md")) if language == "console"]
    shutil.copy(shared_data / "tau-bench" / re.search(r"\$ curl .*/(.*)", console)[1], tmp_path)
    *_, (shown, output) = play(console)
    assert shown[0].startswith("Fix this first")
    assert [line.rstrip() for line in output.splitlines() if line.rstrip() in shown] == shown


@pytest.mark.slow
def test_the_scam_checker_s_ranking_and_comparison_are_as_the_pages_show(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    shutil.copytree(ROOT / "data" / "scam_checker", tmp_path / "data" / "scam_checker")
    _, (_, _, commands), (_, _, compared), *_ = BLOCK.findall(page("docs/comparing.md"))
    [ranked] = [body for _, language, body in BLOCK.findall(page("docs/ranking.md")) if language == "text"]
    first, last = (output for _, output in play(commands.replace("eval-pipeline", "$ eval-pipeline")))
    for shown, output in ((ranked.splitlines(), first), (compared.splitlines(), last)):
        assert [line.rstrip() for line in output.splitlines() if line.rstrip() in shown] == shown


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
def test_the_architecture_page_s_ranking_column_shows_everywhere(tmp_path):
    shutil.copytree(ROOT / "eval_pipeline", tmp_path / "eval_pipeline")
    shutil.copytree(ROOT / "data" / "scam_checker", tmp_path / "suite")
    [diff] = [body for _, language, body in BLOCK.findall(page("docs/architecture.md")) if language == "diff"]
    for name, *lines in (part.splitlines() for part in diff.split("--- ")[1:]):
        path = tmp_path / "eval_pipeline" / name
        for context, added in zip(lines[::2], lines[1::2], strict=True):
            text = path.read_text("utf-8").replace(f"\n{context[1:]}\n", f"\n{context[1:]}\n{added[1:]}\n")
            path.write_text(text, "utf-8")

    def printed(*arguments):
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, text=True)

    table = "import eval_pipeline as ep; print(list(ep.evaluate('suite').to_pandas('ranking')))"
    assert "share_confirmed" in printed("-c", table)
    report = ["-m", "eval_pipeline", "report", "suite"]
    assert '"share_confirmed"' in printed(*report, "--json")
    assert "Share confirmed" in printed(*report)
    printed(*report, "--html", "r.html", "--markdown", "r.md")
    assert all("Share confirmed" in (tmp_path / name).read_text("utf-8") for name in ("r.html", "r.md"))


@pytest.mark.slow
def test_the_tutorial_goes_as_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for lead, language, body in BLOCK.findall(page("docs/tutorial.md")):
        if body.startswith("  holdout"):
            path = Path("routing/suite.yaml")
            path.write_text(re.sub(r"(?m)^cases:.*\n", rf"\g<0>{body}", path.read_text("utf-8")), "utf-8")
        if language == "diff":
            path, (old, new) = Path("routing/agent.py"), (line[1:] for line in body.splitlines())
            path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
        if language in ("csv", "python"):
            Path(re.findall(r"`(.+?)`", lead)[-1]).write_text(body, encoding="utf-8")
        for shown, output in play(body) if language == "console" else ():
            assert [line for line in shown if line not in output] == [], output


@pytest.mark.slow
def test_the_feedback_page_goes_from_a_log_to_a_verified_fix(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page("docs/feedback.md")
    filled = re.findall(r"(?m)^\| (\d+) \|.*\|(.*)\|(.*)\|$", text)
    typed = {
        case: {"expected": answer.strip(), "output_is_right": right.strip()} for case, answer, right in filled
    }
    for lead, language, body in BLOCK.findall(text):
        if language in ("csv", "python"):
            Path(re.findall(r"`(.+?)`", lead)[-1]).write_text(body, encoding="utf-8")
        if "--import" in body:
            sheet = Path("answers.csv")
            write_csv(sheet, [row | typed.get(row["case"], {}) for row in read_csv(sheet)])
        for shown, output in play(body) if language == "console" else ():
            assert [line for line in shown if line not in output] == [], output
    assert body.startswith("$ eval-pipeline verify")
    assert shown[0].startswith("Better")


def test_the_files_that_the_architecture_page_names_exist():
    named = re.findall(r"`(\w+/(?:[\w/]+\.py)?)`", page("docs/architecture.md"))
    folders = [ROOT, *(ROOT / "eval_pipeline" / inner for inner in ("", "defs", "grading"))]
    assert len(named) > 40
    assert [name for name in named if not any((folder / name).exists() for folder in folders)] == []
