"""What drafts copied into suite.yaml from cases that are held out afterwards."""

import re
import shutil
from pathlib import Path

import pytest

from eval_pipeline.labels.load import load_suite
from eval_pipeline.review import drafting, naming
from eval_pipeline.review.app import PAGES
from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline.triage.modes import Mode
from eval_pipeline_tests.support.mode_judging import (
    CHECK,
    MODEL,
    RUDE,
    SETTINGS,
    decide,
    decided,
    judging,
    record,
)
from eval_pipeline_tests.support.reviewing import served


def quoted(text):
    return set(re.findall(r"(?:<|&lt;)(\d+)(?:>|&gt;)", text))


def hold_out(project, rule):
    project.edit("suite.yaml", "input: [text]", f"input: [text], holdout: {rule}")
    return load_suite(project.folder).holdout


def accept_drafts(project):
    drafts = drafting.draft_modes(OpenSuite(project.folder).review()).drafts
    modes = [(f"mode {n}", Mode(about=d.about, examples=d.examples)) for n, d in enumerate(drafts)]
    return naming.add_modes(project.folder, modes)


def test_no_page_brief_or_model_gets_what_was_copied_from_a_case_before_it_was_held_out(
    project, model_server
):
    model_server.script = judging()
    decided(project, SETTINGS + f"triage: {{model: {MODEL}}}\n")
    project.json("judge", RUDE, "--accept")
    project.run()
    examples = [f"note on <{n}>" for n in range(1, 21)] + [f"right: question <{n}>" for n in range(41, 51)]
    project.edit("suite.yaml", "about: It insults", f"examples: {examples}, about: It insults")
    taught = load_suite(project.folder).settings.checks[CHECK].example_cases
    held = hold_out(project, 0.3)
    written = (project.folder / "suite.yaml").read_text(encoding="utf-8")
    assert taught & held and taught - held

    def shown():
        with served(OpenSuite(project.folder)) as site:
            pages = {path: site.get(path, mode=RUDE, measured=1).body.decode("latin-1") for path in PAGES}
        assert quoted(pages["/judge"]) >= taught - held and "note on <" in pages["/brief.md"]
        verbs = [("brief", "--mode", RUDE), ("report", "--json"), ("judge", RUDE, "--dry-run", "--json")]
        printed = {verb: project.cli(*verb).stdout for verb in verbs}
        assert all(printed.values())
        return {
            where: quoted(text) & held for where, text in (pages | printed).items() if quoted(text) & held
        }

    assert shown() == {}
    model_server.requests.clear()
    assert "suite.yaml quote held-out cases" in project.cli("run").output
    project.cli("judge", RUDE)
    given = {case for request in model_server.requests for case in quoted(request.system)}
    assert given >= taught - held and not given & held
    assert shown() == {}
    assert (project.folder / "suite.yaml").read_text(encoding="utf-8") == written
    project.json("judge", RUDE, "--accept")
    assert "is corrected" in project.json("report")["triage"]["corrections"][RUDE]


@pytest.mark.parametrize("inputs", ["text", "text, more"])
@pytest.mark.parametrize("words", ["", "  Many words,\nand lines." * 30])
def test_a_drafts_copy_of_any_input_or_note_is_left_out_and_a_persons_own_words_stay(project, inputs, words):
    project.write("suite.yaml", SETTINGS.replace("[text]", f"[{inputs}]"))
    record(project)
    project.labels([(n, f"<{n}>{words}", "é") for n in range(1, 101)], ("id", "text", "more"))
    project.run()
    decide(project, {59: {"note": f"Sneers at <59>.{words}"}})
    accept_drafts(project)
    copied = quoted(repr(load_suite(project.folder).settings.modes))
    assert len(copied) == 7 and "59" in copied
    kept = min(copied)
    rule = " or ".join(f"id = '{case}'" for case in copied - {kept})
    project.edit("suite.yaml", f"[{inputs}]", f'[{inputs}], holdout: "{rule}"')
    modes = load_suite(project.folder).settings.modes
    assert quoted(repr(modes)) == {kept} and modes[RUDE].about == "It insults the customer."


def test_the_modes_and_the_judge_that_release_2_wrote_quote_no_held_out_case(project, model_server):
    model_server.script = judging()
    shutil.copytree(Path(__file__).with_name("release_2_drafts"), project.folder, dirs_exist_ok=True)
    record(project, trace=True)
    copied = quoted(repr(load_suite(project.folder).settings))
    held = hold_out(project, 0.3)
    assert copied & held == {"17", "33", "38", "43", "45", "47"}
    assert quoted(repr(load_suite(project.folder).settings)) == copied - held
    project.run()
    [system] = {request.system for request in model_server.requests}
    assert quoted(system) == {"1", "10", "21", "31", "62"}
