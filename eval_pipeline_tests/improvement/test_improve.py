"""`improve`: a search for a better prompt, which ends on one diff and one verdict."""

import json
from collections import Counter
from dataclasses import replace

import pytest

from eval_pipeline import BadInput, Suite, improve
from eval_pipeline.improvement.prompt_slot import PromptSlot
from eval_pipeline.labels.load import load_suite
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.paid_projects import billed
from eval_pipeline_tests.support.projects import wait_until
from eval_pipeline_tests.support.rewriting import (
    RULE,
    SYSTEM,
    WITH,
    current,
    memorising,
    rewrites,
    script,
    set_up,
    ticket,
    useful,
    useless,
)


def bought_twice(server):
    return [
        asked for asked, times in Counter((r.system, r.prompt) for r in server.answered).items() if times > 1
    ]


def test_a_useful_rewrite_is_proven_and_saved_only_when_asked(project, model_server, tmp_path):
    set_up(project)
    model_server.script = script(useful)
    project.run()
    before = (project.folder / "suite.yaml").read_bytes()
    said = project.cli("improve", *WITH)
    assert said.exit_code == 0, said.output
    assert f"+{SYSTEM} {RULE}" in said.stdout and "Better: pass_rate improved on the holdout" in said.stdout
    assert (project.folder / "suite.yaml").read_bytes() == before
    assert [run["run"] for run in project.json("runs")] == ["router-1"]
    assert project.json("report")["out_of_date"] == []

    paid = len(model_server.requests)
    (tmp_path / "moved").mkdir()
    project.folder = project.folder.rename(tmp_path / "moved" / project.folder.name)
    found = project.json("improve", *WITH, "--apply")
    assert (found["verdict"], found["prompt"], found["applied"]) == ("better", f"{SYSTEM} {RULE}", True)
    assert load_suite(project.folder).settings.variants["router"].system == found["prompt"]
    assert project.json("verify")["verdict"] == "better"
    assert len(model_server.requests) == paid


def test_the_rewriter_sees_the_evidence_and_notes_and_never_the_holdout(project, model_server):
    set_up(project, holdout=0.4)
    model_server.script = script(useless)
    project.run()
    project.cli("annotate", project.json("failures")[0]["case_id"], "--note", "Money matters are billing's.")
    found = project.json("improve", *WITH, "--rounds", 3, exit_code=3)
    assert (found["verdict"], found["prompt"], found["search"]["rewrites"]) == ("unclear", None, 3)
    told, held = " ".join(r.prompt for r in rewrites(model_server)), load_suite(project.folder).holdout
    assert "Money matters are billing's." in told and "billing taken for shipping" in told
    assert [n for n in held if f"number {n} " in told] == []
    tried = [r.prompt for r in model_server.requests if not r.schema and r.system != SYSTEM]
    assert tried and {ticket(int(n))[1] for n in held}.isdisjoint(tried)
    assert project.json("report")["holdout"]["systems"] == 1


@pytest.mark.slow
def test_a_rewrite_that_memorises_is_caught_on_the_holdout_and_not_saved(project, model_server):
    set_up(project, holdout=0.4)
    model_server.script = script(memorising)
    project.run()
    found = project.json("improve", *WITH, "--apply", exit_code=1)
    assert (found["verdict"], found["applied"]) == ("did not carry over", False)
    assert load_suite(project.folder).settings.variants["router"].system == SYSTEM
    assert project.json("report")["holdout"]["systems"] == 2


@pytest.mark.parametrize(
    ("rewrite", "why"),
    [
        (
            lambda r: f"{SYSTEM} Billing: {r.prompt.partition('input: ')[2][:80]}",
            "copies text from the cases",
        ),
        (lambda r: SYSTEM + " Be careful." * 200, "characters, and may have"),
        (lambda r: f"{SYSTEM} {{{{ label }}}}", '"label" is not an input'),
        (lambda r: f"{SYSTEM} {{{{ text }}}}", "placeholders are not the same"),
        (lambda r: " ", "held no prompt"),
    ],
)
def test_a_rewrite_that_must_not_be_tried_is_refused_and_the_rewriter_told(
    project, model_server, rewrite, why
):
    set_up(project)
    model_server.script = script(rewrite)
    said = project.cli("improve", *WITH, "--rounds", 2)
    assert said.exit_code == 3 and "2 rewrites, of which 2 refused" in said.stdout
    assert why in rewrites(model_server)[1].prompt and len(model_server.requests) == 102


@pytest.mark.slow
def test_one_cap_keeps_the_proofs_share_and_a_raised_cap_goes_on_without_paying_again(project, model_server):
    set_up(project)
    answer = script(
        lambda r: (
            useful(r) if "Rewrite 3" in r.prompt else useless(r) if "Rewrite 1" in r.prompt else memorising(r)
        )
    )
    at_length = {"input_tokens": 2000, "output_tokens": 4000}
    model_server.script = lambda r: replace(answer(r), usage=at_length) if r.schema else answer(r)
    baseline = project.run().cost.usd
    cap = 2 * baseline + 0.2
    capped = json.loads(project.cli("improve", *WITH, "--max-cost", cap, "--json").stdout)
    assert "Raise --max-cost" in capped["search"]["cut_short"] and capped["search"]["rewrites"] == 2
    assert capped["prompt"] and capped["report"]["incomplete"] == []
    assert billed(model_server) - baseline <= capped["cost"]["paid_usd"] <= cap

    found = project.json("improve", *WITH, "--max-cost", 5)
    assert RULE in found["prompt"] and bought_twice(model_server) == []
    assert set(found["cost"]["by_purpose"]) == {"variant", "rewriter"}


def test_a_cap_that_cannot_hold_the_proof_is_refused_before_any_rewrite(project, model_server):
    set_up(project)
    model_server.script = script(useful)
    refused = project.cli("improve", *WITH, "--max-cost", project.run().cost.usd)
    assert (refused.exit_code, len(model_server.requests)) == (2, 100) and "The proof alone" in refused.stderr


@pytest.mark.slow
def test_a_killed_search_resumes_and_pays_again_only_for_the_calls_in_flight(project, model_server):
    set_up(project)
    model_server.script = script(lambda r: useful(r) if "Rewrite 4" in r.prompt else useless(r))
    process = project.start("improve", *WITH, "--concurrency", 1)
    wait_until(lambda: len(rewrites(model_server)) >= 3)
    process.kill()
    process.communicate()
    assert project.json("improve", *WITH)["verdict"] == "better"
    assert len(bought_twice(model_server)) <= 1


@pytest.mark.parametrize(("cases", "said"), [(10, "would be held out"), (30, "held-out cases fail")])
def test_too_few_cases_to_prove_anything_are_refused_before_spending(project, model_server, cases, said):
    set_up(project, cases)
    model_server.script = script(useful)
    project.run()
    refused = project.cli("improve", *WITH)
    assert (refused.exit_code, len(model_server.requests)) == (2, cases) and said in refused.stderr


def test_a_dry_run_calls_nothing(project, model_server):
    set_up(project)
    model_server.script = script(useful)
    assert project.json("improve", *WITH, "--dry-run")["usd_a_call"] is None
    cost = project.run().cost.usd
    forecast = project.json("improve", *WITH, "--dry-run")
    assert forecast["usd_a_call"] == pytest.approx(cost / 100) and len(model_server.requests) == 100
    assert "variants.router.system in suite.yaml" in project.cli("improve", *WITH, "--dry-run").stdout


def test_a_rewriter_that_fails_ends_the_search_with_its_error(project, model_server):
    set_up(project)
    usual = script(useful)
    model_server.script = lambda r: Say("No such model.", status=404) if r.schema else usual(r)
    said = project.cli("improve", *WITH)
    assert said.exit_code == 3 and "No such model" in said.stdout and len(rewrites(model_server)) == 1


@pytest.mark.slow
def test_a_prompt_in_a_file_is_saved_there(project, model_server):
    set_up(project, system=None, system_file="system.txt")
    project.write("system.txt", f"{SYSTEM}\n")
    model_server.script = script(useful)
    assert project.cli("improve", *WITH, "--apply").exit_code == 0
    assert (project.folder / "system.txt").read_text(encoding="utf-8") == f"{SYSTEM} {RULE}\n"


def test_python_improves_a_functions_argument(model_server):
    def route(text, instructions):
        money = "invoice" in text or ("refund" in text and "Refunds" in instructions)
        return "billing" if money else "shipping"

    model_server.script = lambda request: Say(value={"prompt": f"{current(request)} {RULE}"})
    cases = [dict(zip(("id", "text", "label"), ticket(n), strict=True)) for n in range(100)]
    variants = {"mine": {"type": "python", "function": route, "args": {"instructions": SYSTEM}}}
    checks = {"team": {"type": "label", "expected": "label"}}
    suite = Suite("desk", cases=cases, input=["text"], variants=variants, checks=checks)
    found = improve(suite, rewriter="claude-sonnet-4-5")
    assert (found.verdict, found.prompt, found.exit_code()) == ("better", f"{SYSTEM} {RULE}", 0)
    assert "Better" in repr(found) and RULE in found._repr_html_()
    with pytest.raises(BadInput, match="no file to change"):
        improve(suite, rewriter="claude-sonnet-4-5", apply=True)


def test_a_variant_with_no_text_is_told_how_to_get_one(project):
    project.cases(100)
    refused = project.cli("improve", *WITH)
    assert (refused.exit_code, project.calls) == (2, []) and "args: {instructions" in refused.stderr


def test_a_mode_whose_cases_only_fail_otherwise_is_no_gain(project, model_server):
    set_up(project, holdout=0.4)
    project.configure(modes={"misrouted": {"when": "output = 'shipping'"}})
    usual = script(memorising)

    def evades(request):
        said = usual(request)
        return (
            "other"
            if said == "shipping" and "refund" in request.prompt and "Remember" in request.system
            else said
        )

    model_server.script = evades
    found = json.loads(project.cli("improve", *WITH, "--rounds", 2, "--json").stdout)
    assert found["prompt"] and found["verdict"] != "better"


def test_cases_with_one_input_are_all_held_out_or_all_shown(project):
    set_up(project, holdout=0.2)
    project.labels([(f"{n}{copy}", *ticket(n)[1:]) for n in range(60) for copy in "ab"])
    forecast, held = project.json("improve", *WITH, "--dry-run"), load_suite(project.folder).holdout
    assert forecast["held_out"] == 2 * len({case[:-1] for case in held}) > len(held)


def test_saving_keeps_a_files_form_and_leaves_a_shared_text_alone(project):
    set_up(project, system=None, system_file="system.txt")
    (path := project.folder / "system.txt").write_bytes(b"\xef\xbb\xbfOne.\r\nTwo.\r\n")
    PromptSlot.of(load_suite(project.folder), None, None).save("One.\nThree.\n")
    assert path.read_bytes() == b"\xef\xbb\xbfOne.\r\nThree.\r\n"

    router = {"type": "anthropic", "model": "claude-haiku-4-5", "system_file": "system.txt"}
    project.configure(variants={"router": router, "other": router})
    with pytest.raises(BadInput, match="other reads system"):
        PromptSlot.of(load_suite(project.folder), None, None).save("Four.")

    block = "cases: {file: labels.csv, input: [text]}\nvariants:\n  router:\n    type: anthropic\n"
    block += "    model: claude-haiku-4-5  # cheap\n    system: |\n      One.\n      Two.\n"
    project.write("suite.yaml", block)
    PromptSlot.of(load_suite(project.folder), None, None).save("One.\nThree.\n")
    assert (project.folder / "suite.yaml").read_text(encoding="utf-8") == block.replace("Two", "Three")
