"""`verify`: one verdict on today's system, and an exit code that says the same."""

import json
import random
import shlex
import shutil
from collections import Counter
from pathlib import Path

import pytest
from click.testing import CliRunner

from eval_pipeline import BadInput, Suite, evaluate, verify
from eval_pipeline.cli import main
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.paid_projects import at_length, billed, use_claude
from eval_pipeline_tests.support.projects import Project

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
NO_WORSE = ("--expect", "no-worse")


def wrong_when(project, condition):
    """`n` is the case's number, and `asked` how often any version has been asked it, this time included."""
    project.agent(f"""
        n, asked = int(text.split()[1]), Path("calls.log").read_text().splitlines().count(text)
        return "spam" if n % 2 != bool({condition}) else "ham"
    """)


def changed(project, before, after, cases=20, **settings):
    project.cases(cases)
    project.configure(**settings)
    wrong_when(project, before)
    project.run(name="before")
    wrong_when(project, after)


def holding_out(share):
    return {"file": "labels.csv", "input": ["text"], "holdout": share}


def test_a_gain_passes_and_the_case_that_it_broke_is_listed(project, tmp_path):
    changed(project, "n % 2", "n == 10", cases=60)
    said = project.cli("verify", "--markdown", tmp_path / "verdict.md")
    assert said.exit_code == 0, said.output
    assert "Better: " in said.stdout and "Broken, 1 (each failed again in" in said.stdout
    assert "Better: " in (tmp_path / "verdict.md").read_text(encoding="utf-8")
    assert project.json("verify", "--max-broken", 0, exit_code=1)["rechecks"]["broken"] == ["10"]
    assert project.json("verify", *NO_WORSE, exit_code=1)["reason"] == "1 case broke"
    assert project.json("verify", *NO_WORSE, "--max-broken", 1)["verdict"] == "better"


def test_a_fall_from_90_to_70_percent_in_twenty_cases_is_worse(project):
    changed(project, "n <= 2", "n <= 6")
    for flags in ([], NO_WORSE):
        found = project.json("verify", *flags, exit_code=1)
        assert (found["verdict"], found["rechecks"]["broken"]) == ("worse", ["3", "4", "5", "6"])


def test_a_harmless_edit_is_no_worse_and_not_better(project):
    changed(project, "n <= 2", "n < 3")
    assert project.json("verify", *NO_WORSE)["verdict"] == "no worse"
    assert project.json("verify", exit_code=3)["verdict"] == "unclear"
    assert len(project.calls) == 40


@pytest.mark.parametrize(
    ("cheats", "verdict", "code"), [(True, "did not carry over", 1), (False, "better", 0)]
)
def test_the_briefs_proof_fails_a_lookup_table_and_passes_a_real_fix(project, cheats, verdict, code):
    project.cases(200)
    project.configure(cases=holding_out(0.3))
    wrong_when(project, "n % 2")
    project.run()
    shown = [int(failure["case_id"]) for failure in project.json("failures")]
    proof = next(line for line in project.cli("brief").stdout.splitlines() if "eval-pipeline verify" in line)
    wrong_when(project, f"n % 2 and n not in {shown}" if cheats else "n == 10")
    ended = CliRunner().invoke(main, [*shlex.split(proof)[1:], "--json"])
    assert (ended.exit_code, json.loads(ended.stdout)["verdict"]) == (code, verdict)
    assert project.cli("verify", *NO_WORSE, "--max-broken", 1).exit_code == code


def test_a_held_out_case_that_broke_is_counted_and_not_named(project):
    project.configure(cases=holding_out("id = '17'"))
    changed(project, "False", "n == 17")
    found = project.json("verify", *NO_WORSE, exit_code=1)
    assert len(found["rechecks"]["broken"]) == 1
    assert '"17"' not in json.dumps(found) and "message 17" not in json.dumps(found)
    assert "in the holdout" in project.cli("verify", *NO_WORSE).stdout


def test_an_unlucky_case_passes_a_recheck_which_enters_no_rate_and_is_made_once(project):
    changed(project, "False", "n == 7 and asked == 2")
    for _ in range(2):
        found = project.json("verify", *NO_WORSE)
        assert (found["rechecks"]["recovered"], found["rechecks"]["broken"]) == (["7"], [])
        assert Counter(project.calls) == {f"message {n}": 2 + (n == 7) for n in range(1, 21)}
    assert project.json("report")["metrics"]["pass_rate"]["value"] == 0.95
    assert len(project.json("runs")) == 2 and len(project.json("failures")) == 1


def test_a_recheck_that_errors_clears_nobody(project):
    changed(project, "False", "n == 7 and (asked == 2 or 1 / 0)")
    found = project.json("verify", *NO_WORSE, exit_code=3)
    assert (found["verdict"], found["rechecks"]["unanswered"]) == ("unclear", ["7"])


def test_it_stops_once_clearly_worse_and_the_same_run_can_be_finished(project):
    changed(project, "False", "n % 2", cases=300)
    stopped = project.json("verify", exit_code=1)
    assert (stopped["verdict"], stopped["stopped_after"]) == ("worse", 40)
    assert len(set(project.calls[300:])) == 40
    assert project.cli("report", "--gate").exit_code == 3

    finished = project.json("verify", "--finish", exit_code=1)
    assert finished["report"]["run"] == stopped["report"]["run"]
    assert (finished["stopped_after"], finished["report"]["metrics"]["pass_rate"]["value"]) == (None, 0.5)
    assert Counter(project.calls[300:]) == {f"message {n}": 1 + n % 2 for n in range(1, 301)}


def test_the_system_starts_once_for_all_the_looks_and_the_cap_is_shared_with_their_judges(
    project, model_server
):
    model_server.script = lambda request: at_length(request, value={"reason": "So.", "verdict": "pass"})
    judge = {"type": "judge", "model": "claude-haiku-4-5", "rubric": "It is good.", "max_tokens": 100}
    project.cases(300)
    project.configure(checks={"good": judge}, run={"concurrency": 1})
    project.agent("return text")
    project.run(concurrency=16)
    project.agent("return f'{text} from {os.getpid()}'")
    before = billed(model_server)
    stopped = project.json("verify", *NO_WORSE, "--max-cost", round(before / 2, 3), exit_code=3)
    assert stopped["verdict"] == "unclear" and before / 3 < billed(model_server) - before <= before / 2 + 5e-4
    assert project.json("verify", *NO_WORSE, "--max-cost", 5)["verdict"] == "no worse"
    assert Counter(project.calls) == {f"message {n}": 2 for n in range(1, 301)}
    assert len(model_server.requests) == 600
    assert len({row.result.output.split()[-1] for row, _ in project.run().results}) <= 2


def test_a_run_that_was_stopped_is_not_the_next_baseline(project):
    changed(project, "False", "n % 2", cases=300)
    project.cli("verify")
    wrong_when(project, "n < 0")
    assert project.json("verify", *NO_WORSE)["comparison"]["a"]["name"] == "before"


def test_it_stops_once_a_gate_can_no_longer_be_met(project):
    changed(project, "n % 2", "n % 2 == 1", cases=300, gates=["pass_rate >= 0.99"])
    assert project.json("verify", *NO_WORSE, "--gate", exit_code=1)["stopped_after"] == 40
    assert project.json("verify", *NO_WORSE)["stopped_after"] is None


def test_rechecks_are_bought_anew_and_under_the_runs_cap(project, model_server):
    def answer(request):
        n = int(request.prompt.split()[-1])
        return at_length(request, "spam" if n % 2 or ("Careful" in request.prompt and n == 4) else "ham")

    model_server.script = answer
    use_claude(project, 10)
    before = project.run().cost.usd
    project.edit("suite.yaml", "{{ text }}", "Careful: {{ text }}")
    cap = 1.4 * before
    assert project.json("verify", *NO_WORSE, "--max-cost", cap, exit_code=3)["verdict"] == "unclear"
    assert before < billed(model_server) - before <= cap

    found = project.json("verify", *NO_WORSE, "--max-cost", 1, exit_code=1)
    assert found["rechecks"]["broken"] == ["4"]
    assert len(model_server.answered) == 20 + found["rechecks"]["draws"]
    assert found["cost"]["usd"] == pytest.approx(billed(model_server) - before)


def test_the_scam_checkers_guard_is_proven_on_a_model_that_varies_with_no_paid_call(tmp_path, model_server):
    scams, rng = (
        Project(shutil.copytree(ROOT / "data" / "scam_checker", tmp_path / "scams")),
        random.Random(0),
    )

    def vary(request):
        draft = json.loads(request.prompt)
        return Say(value=draft | {"verdict": "unsure"} if rng.random() < 0.1 else draft)

    model_server.script = vary
    scams.write(
        "asking.py",
        """
        import json, anthropic, agent

        def check(text):
            asked = [{"role": "user", "content": json.dumps(agent.check(text) | {"red_flags": [text]})}]
            create = anthropic.Anthropic().messages.create
            reply = create(model="claude-haiku-4-5", max_tokens=300, messages=asked)
            answer = json.loads(reply.content[0].text)
            return answer
        """,
    )
    scams.edit(
        "suite.yaml", "variants:\n", 'variants:\n  mine: {type: python, function: "asking.py:check"}\n'
    )
    assert scams.run().headline.mode == "invented contact details"
    guard = 'return answer | {"advice": agent.without_unknown_numbers(answer["advice"], text)}'
    scams.edit("asking.py", "return answer", guard)

    found = scams.json("verify")
    assert (found["verdict"], found["comparison"]["modes"]["invented contact details"]["b"]) == ("better", 0)
    assert (found["cost"]["paid_usd"], len(model_server.requests)) == (0, 100)


def test_a_service_with_no_version_is_asked_again(project, model_server):
    model_server.script = lambda request: Say(
        body="spam" if int(request.body["text"].split()[1]) % 2 else "ham"
    )
    service = {"type": "http", "url": f"{model_server.url}/answer", "max_cost_per_call": 0}
    project.configure(variants={"mine": service})
    assert project.run().metrics["pass_rate"].value == 1
    model_server.script = lambda request: Say(body="spam")
    for _ in range(2):
        assert project.json("verify", *NO_WORSE, exit_code=1)["verdict"] == "worse"


def test_a_pinned_baseline_is_enough(project, monkeypatch, tmp_path):
    changed(project, "False", "False")
    project.cli("pin")
    monkeypatch.setenv("EVAL_PIPELINE_HOME", str(tmp_path / "another machine"))
    flags = [*NO_WORSE, "--against", project.folder / "baseline.jsonl"]
    assert project.json("verify", *flags)["verdict"] == "no worse"
    wrong_when(project, "n == 3")
    assert project.json("verify", *flags, exit_code=1)["rechecks"]["broken"] == ["3"]


def test_a_row_that_code_found_works_wherever_a_mode_does(project):
    changed(project, "n % 2", "False", cases=40)
    row = project.json("report")["ranking"][0]["mode"]
    assert project.json("verify", "--mode", row)["reason"] == f"{row} and pass_rate improved"
    compared = project.json("compare", "before", "mine", "--target", row, "--gate", "--metric", row)
    assert (compared["modes"][row]["a"], compared["modes"][row]["b"]) == (20, 0)
    assert project.cli("brief", "before", "--mode", row).exit_code == 0


def test_noise_under_a_millisecond_gets_no_verdict_on_latency(project):
    project.cases(200)
    project.agent('return "spam"')
    project.run()
    project.agent('sum(range(5000))\nreturn "spam"')
    changes = project.json("verify", *NO_WORSE)["comparison"]["metrics"]
    assert {change["verdict"] for name, change in changes.items() if name.startswith("seconds")} == {
        "unclear"
    }


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(["--mode", "nothing"], 'no mode or row "nothing"'), (["--against", "befor"], 'Did you mean "before"?')],
)
def test_a_mistake_is_refused_before_any_call(project, arguments, said):
    changed(project, "False", "n == 1")
    refused = project.cli("verify", *arguments)
    assert (refused.exit_code, len(project.calls)) == (2, 20) and said in refused.stderr


def test_without_an_earlier_run_it_says_what_to_do(project):
    refused = project.cli("verify")
    assert (refused.exit_code, project.calls) == (2, []) and "Run it before you change it" in refused.stderr


def test_python_has_it():
    cases = [{"n": n, "label": "odd" if n % 2 else "even"} for n in range(40)]
    variants = {"old": lambda n: "even", "new": lambda n: "odd" if n % 2 else "even"}
    checks = {"right": {"type": "label", "expected": "label"}}
    suite = Suite("parity", cases=cases, input=["n"], variants=variants, checks=checks)
    found = verify(suite, "new", against=evaluate(suite, "old"))
    assert (found.verdict, found.exit_code(), len(found.comparison.fixed)) == ("better", 0, 20)
    assert "Better" in repr(found) and "Better" in found._repr_html_()
    assert verify(suite, "old", against="new", expect="no-worse").exit_code() == 1
    with pytest.raises(BadInput, match='"better" or "no-worse"'):
        verify(suite, expect="best")


@pytest.mark.parametrize(("bad", "code"), [("n <= 10", 1), ("n <= 2 and 1 / 0", 3)])
def test_a_rejected_run_never_lowers_the_bar(project, bad, code):
    changed(project, "False", bad, cases=30)
    assert project.cli("verify").exit_code == code
    wrong_when(project, "n <= 2")
    found = project.json("verify", *NO_WORSE, exit_code=1)
    assert (found["comparison"]["a"]["name"], found["rechecks"]["broken"]) == ("before", ["1", "2"])

    assert project.cli("verify", *NO_WORSE, "--max-broken", 2).exit_code == 0
    wrong_when(project, "n < 3")
    assert project.json("verify", *NO_WORSE)["comparison"]["a"]["name"] == found["report"]["run"]


@pytest.mark.parametrize("tried", [["verify"], ["run", "--case", "1"]])
def test_undoing_a_change_is_no_worse(project, tried):
    changed(project, "False", "n % 2", cases=100)
    project.cli(*tried)
    wrong_when(project, "False")
    assert project.json("verify", *NO_WORSE)["verdict"] == "no worse"


@pytest.mark.parametrize(("answer", "verdict", "code"), [("nope", "unclear", 3), ("leak", "worse", 1)])
def test_a_failure_that_only_changes_its_name_is_no_gain(project, answer, verdict, code):
    modes = {"says no": {"harm": 1, "when": "output = 'no'"}, "leaks": {"harm": 9, "when": "output = 'leak'"}}
    project.cases(60)
    project.configure(modes=modes)
    body = 'n = int(text.split()[1])\nreturn {!r} if n <= 12 else "spam" if n % 2 else "ham"'
    project.agent(body.format("no"))
    project.run()
    project.agent(body.format(answer))
    assert project.json("verify", exit_code=code)["verdict"] == verdict


def test_it_tells_of_the_cases_that_the_baseline_lacks(project):
    changed(project, "False", "n > 23")
    project.cases(25)
    assert "no grade for 5 cases, of which 2 fail today: 24, 25" in " ".join(
        project.cli("verify", *NO_WORSE).stdout.split()
    )


def test_a_new_model_is_judged_against_the_variants_own(project, model_server):
    model_server.script = lambda request: "spam"
    use_claude(project, 4)
    project.run(name="own")
    project.run(model="claude-sonnet-4-5")
    found = project.json("verify", *NO_WORSE, "--model", "claude-opus-4-5")
    assert found["comparison"]["a"]["name"] == "own"


def test_a_judge_that_varies_is_asked_anew_and_pinned_verdicts_are_not_bought_again(
    project, model_server, monkeypatch, tmp_path
):
    def judge(request):
        slips = (
            "message 3." in request.prompt
            and sum("message 3." in r.prompt for r in model_server.requests) < 3
        )
        return Say(value={"reason": "It is so.", "verdict": "fail" if slips else "pass"})

    model_server.script = judge
    project.configure(
        checks={"good": {"type": "judge", "model": "claude-haiku-4-5", "rubric": "It is good."}}
    )
    project.agent("return text")
    project.run()
    project.cli("pin")
    monkeypatch.setenv("EVAL_PIPELINE_HOME", str(tmp_path / "another machine"))
    flags = [*NO_WORSE, "--against", "baseline.jsonl"]
    assert (project.json("verify", *flags)["verdict"], len(model_server.requests)) == ("no worse", 10)
    project.agent("return text + '.'")
    assert project.json("verify", *flags)["rechecks"]["recovered"] == ["3"]


def test_finishing_never_stands_for_asking_a_service(project, model_server):
    model_server.script = lambda request: Say(body="spam")
    service = {"type": "http", "url": f"{model_server.url}/answer", "max_cost_per_call": 0}
    project.configure(variants={"mine": service})
    project.run()
    model_server.script = lambda request: Say(body="eggs")
    project.configure(gates=["pass_rate >= 0.1"])
    assert project.json("verify", *NO_WORSE, "--finish", exit_code=1)["verdict"] == "worse"


def test_dodging_the_check_is_no_gain(project):
    project.configure(checks={"right": {"type": "label", "expected": "label", "when": "output <> 'skip'"}})
    changed(project, "n <= 12", "False", cases=40)
    project.agent('n = int(text.split()[1])\nreturn "skip" if n <= 12 else "spam" if n % 2 else "ham"')
    for flags in ([], NO_WORSE):
        assert "no check applies to 12 more cases" in project.json("verify", *flags, exit_code=3)["reason"]
    assert project.cli("compare", "before", "mine", "--gate").exit_code == 3


def test_recorded_answers_that_differ_by_chance_are_not_worse(project):
    rows = [(n, f"message {n}", "a", "ab"[n <= 8], "ab"[8 < n <= 17]) for n in range(1, 51)]
    project.labels(rows, ("id", "text", "label", "old", "new"))
    project.configure(
        variants={n: {"type": "recorded", "file": "labels.csv", "output": n} for n in ("old", "new")}
    )
    project.run()
    assert project.json("verify", "--variant", "new", exit_code=3)["verdict"] == "unclear"
