"""`judge SUITE MODE`, from people's decisions to a corrected count."""

import json
import re

import pytest
from pytest import approx

from eval_pipeline.suite.suite_file import read_suite_file
from eval_pipeline_tests.support.mode_judging import (
    CHECK,
    MODEL,
    RUDE,
    SETTINGS,
    as_it_is,
    case_in,
    decide,
    decided,
    is_example,
    judging,
    record,
)
from eval_pipeline_tests.support.model_server import Say

ASK = (RUDE, "--model", MODEL)
MEASURING = [n for n in (*range(1, 41), *range(61, 76)) if not is_example(n)]


def row_of(report, mode=RUDE):
    return next(row for row in report["ranking"] if row["mode"] == mode)


def note_of(report):
    return report["triage"]["corrections"][RUDE]


def text_of(project):
    return (project.folder / "suite.yaml").read_text(encoding="utf-8")


def test_a_judge_is_measured_once_accepted_and_corrects_the_count(project, model_server):
    model_server.script = judging()
    decided(project, trace=True)
    before = project.run()

    dry = project.json("judge", *ASK, "--dry-run")
    assert (dry["to_buy"]["calls"], dry["a_run"]["calls"], model_server.requests) == (len(MEASURING), 100, [])
    shown = project.cli("judge", *ASK).stdout
    assert sorted(map(case_in, model_server.requests)) == MEASURING and text_of(project) == SETTINGS
    assert "Case 3 of mine-1: missed\n  People: rude: note on <3>\n  Judge:  judged 3" in shown
    assert "Case 2 of mine-1: a false alarm" in shown and "It is better than chance" in shown
    [system] = {request.system for request in model_server.requests}
    taught = set(map(int, re.findall(r"<(\d+)>", system)))
    assert len(taught) >= 6 and all(map(is_example, taught)) and "It insults the customer." in system
    assert all("<trace-" in text for text in (system, model_server.requests[0].prompt))

    assert project.json("judge", *ASK, "--accept")["accepted"]
    assert all(comment in text_of(project) for comment in ("# Replies", "# the only one", "# Seen in May."))
    assert project.json("report")["incomplete"][0].endswith("of 100 cases could not be graded")
    report = project.run()
    assert sorted(map(case_in, model_server.requests)) == list(range(1, 101))
    assert report["metrics"]["pass_rate"] == before["metrics"]["pass_rate"]
    assert project.json("report")["ranking"] == json.loads(json.dumps(report["ranking"]))

    # 20 are known. The judge fails 11 of the 20 undecided failures, and 1 of the 25 unread passes.
    having, others = (sum(n <= 40 and n % 2 == odd for n in MEASURING) for odd in (1, 0))
    catches, alarms = 1 - 1 / having, 1 / others
    expected = 20 + (11 - 20 * alarms) / (catches - alarms) + 1 / catches
    row = row_of(report)
    assert (row["confirmed"], row["proposed"]) == (20, 12)
    assert row["estimate"]["value"] == row["priority"] == approx(expected, abs=0.05)
    assert 20 <= row["estimate"]["low"] < 30 < row["estimate"]["high"]
    assert "is corrected for the errors of its judge" in project.cli("report").stdout

    decide(project, as_it_is([*range(41, 61), *range(76, 101)]))
    assert list(row_of(project.json("report"))["estimate"].values())[:3] == [30, 30, 30]
    # They were picked with its verdicts in sight, but for the passes, which were all read.
    again = project.json("judge", RUDE)
    assert set(map(int, again["measuring"])) == {
        *MEASURING,
        *(n for n in range(76, 101) if not is_example(n)),
    }
    assert len(model_server.requests) == 100


def test_too_few_decisions_say_how_many_more_of_which_kind(project):
    project.write("suite.yaml", SETTINGS)
    record(project)
    project.run()
    rude = [n for n in MEASURING if n <= 40 and n % 2]
    decide(project, as_it_is(rude[:3]) | {rude[3]: {"label_wrong": True}} | {2: {"flagged": True}})
    decide(project, {rude[2]: {"modes": ["late"]}})
    line = json.loads((project.folder / "annotations.jsonl").read_text().splitlines()[-1])
    project.edit("annotations.jsonl", json.dumps(line["saw"]), "[]")
    said = project.cli("judge", *ASK)
    assert said.exit_code == 2
    assert "It has 2 cases with the mode to measure it, and needs 5: decide about 4 more" in said.stderr
    assert "It has 0 cases without it to measure it, and needs 5: decide about 7 more" in said.stderr


def test_bad_input_is_refused_and_a_case_that_the_definition_quotes_does_not_measure(project):
    decided(project, SETTINGS + "  coded: {check: right}\n")
    for arguments, message in {
        ("rud",): 'Did you mean "rude"',
        (RUDE,): "Name the judge's model with --model",
        ("coded",): "is counted by the check right already",
        (*ASK, "--rubric", " "): "The rubric is empty",
        (*ASK, "--accept", "--dry-run"): "A dry run changes nothing",
    }.items():
        said = project.cli("judge", *arguments)
        assert (said.exit_code, message in said.stderr) == (2, True), said.output
    decide(project, {3: {"note": "It calls the customer a fool."}})
    project.edit("suite.yaml", "It insults the customer.", "It calls the customer a fool.")
    dry = project.json("judge", *ASK, "--dry-run")
    assert set(map(int, dry["measuring"])) == set(MEASURING) - {3}
    assert "Left out: 1 decided case that the rubric quotes." in dry["warnings"]


@pytest.mark.slow
def test_the_measurement_holds_on_another_machine_and_for_new_outputs_until_the_judge_is_edited(
    project, model_server, monkeypatch, tmp_path, home
):
    model_server.script = judging()
    decided(project, SETTINGS + "run: {repeats: 2}\n", repeats=2)
    record(project, "b", repeats=2)
    project.run()
    measured = project.json("judge", *ASK, "--accept")
    assert {one["run"] for one in measured["differing"]} == {"mine-1"}
    assert len(model_server.requests) == len(MEASURING)

    monkeypatch.setenv("EVAL_PIPELINE_HOME", str(tmp_path / "colleague"))
    catches = measured["true_fail_rate"]["value"]
    alarms = 1 - measured["on_failed"]["true_pass_rate"]["value"]
    row = row_of(project.run())
    assert row["confirmed"] == 0
    assert row["estimate"]["value"] == approx((31 - 60 * alarms) / (catches - alarms) + 1 / catches, abs=0.05)

    monkeypatch.setenv("EVAL_PIPELINE_HOME", str(home))
    project.edit("suite.yaml", "Fail the output if", "Fail it if")
    report = project.run()
    assert "it has been edited" in note_of(report) and row_of(report)["estimate"]["method"] == "bounds"
    edited = text_of(project)
    project.json("judge", RUDE, "--accept")
    assert text_of(project) == edited and "is corrected" in note_of(project.json("report"))
    project.json("judge", RUDE, "--redraft", "--accept")
    assert text_of(project) == edited.replace("Fail it if", "Fail the output if")


@pytest.mark.slow
def test_a_judge_near_chance_is_called_so_and_corrects_nothing(project, model_server):
    model_server.script = judging(lambda n: True)
    decided(project)
    assert "little or no better than chance" in project.cli("judge", *ASK, "--accept").stdout
    report = project.run()
    assert "is not corrected: its judge, not_rude, is hardly better than chance" in note_of(report)
    assert row_of(report)["estimate"]["value"] == 20


@pytest.mark.slow
def test_the_cap_stops_measuring_and_accepting_and_the_rest_is_bought_later(project, model_server):
    model_server.script = judging()
    decided(project)
    said = project.cli("judge", *ASK, "--accept", "--max-cost", 0.012)
    assert said.exit_code == 3 and "The cap of $0.012 is reached" in said.stdout
    assert 0 < len(model_server.requests) < len(MEASURING) and text_of(project) == SETTINGS
    project.json("judge", *ASK, "--accept")
    assert sorted(map(case_in, model_server.requests)) == MEASURING


@pytest.mark.slow
def test_the_mode_is_still_proposed_at_no_new_cost_and_examples_never_audit_the_judge(project, model_server):
    model_server.script = judging()
    decided(project, SETTINGS + f"triage: {{model: {MODEL}, max_bytes: 5000}}\n")
    project.json("judge", RUDE, "--accept")
    asked = len(model_server.requests)
    report = project.run()
    again = {case_in(r) for r in model_server.requests[asked:] if "You diagnose" in r.system}
    assert again == set()
    assert "42" in row_of(report)["cases"]
    taught = read_suite_file(project.folder).settings.checks[CHECK].example_cases
    assert report["judges"][CHECK]["judged"] == 100 - len(taught) < 100


def wilson(hits, n, z=1.959964):
    half = z * (hits * (n - hits) / n + z * z / 4) ** 0.5
    return [hits / n, *((hits + z * z / 2 + side * half) / (n + z * z) for side in (-1, 1))]


@pytest.mark.slow
def test_llmbars_rates_and_corrected_count_match_a_calculation_by_hand(project, model_server, shared_data):
    """The system gives LLMBar's first output, and the mode is that people preferred the second. ChatGPT's
    recorded verdicts are the judge's. People have decided the first 60 of the 100."""
    pairs = json.loads((shared_data / "llmbar" / "ChatGPT" / "result.json").read_bytes())
    people = [pair["label"] == 2 for pair in pairs]
    judge = [pair["results"][0]["swap = False"]["winner"] == "2" for pair in pairs]

    def play_back(request):
        n = case_in(request)
        return Say(value={"reason": "As recorded.", "verdict": "fail" if judge[n] else "pass"})

    model_server.script = play_back
    project.labels([(n, f"<{n}> {pair['input']}") for n, pair in enumerate(pairs)], ("id", "text"))
    project.labels([(n, pair["output_1"]) for n, pair in enumerate(pairs)], ("id", "output"), "outputs.csv")
    project.configure(
        variants={"first": {"type": "recorded", "file": "outputs.csv"}},
        checks={"answered": {"type": "expect", "that": "output is not null"}},
        modes={"worse": {"harm": 2, "about": "It follows the instruction worse than another answer."}},
    )
    project.run()
    decide(project, {n: {"modes": ["worse"]} if people[n] else {"flagged": False} for n in range(60)})
    measured = project.json("judge", "worse", "--model", MODEL, "--accept")
    row = row_of(project.run(), "worse")

    table = [(people[n], judge[n]) for n in range(60) if not is_example(n)]
    cells = [table.count((person, said)) for person in (True, False) for said in (True, False)]
    assert cells == [17, 7, 1, 20]
    for name, hits, n in (("true_fail_rate", 17, 24), ("true_pass_rate", 20, 21)):
        rate = measured[name]
        assert (rate["hits"], rate["n"]) == (hits, n)
        assert [rate["value"], rate["low"], rate["high"]] == approx(wilson(hits, n))
    assert len(measured["differing"]) == 7 + 1

    # People gave the mode to 34. Of the other 40 the judge fails 21, where 40/21 would be false alarms.
    assert (sum(people[:60]), sum(judge[60:])) == (row["confirmed"], row["proposed"]) == (34, 21)
    assert approx(62.9, abs=0.05) == 34 + (21 - 40 / 21) / (17 / 24 - 1 / 21)
    assert (row["estimate"]["value"], row["priority"]) == (62.9, 125.8)

    def could_give_21(true):
        parts = (true, *wilson(17, 24)), (40 - true, *wilson(1, 21))
        expected = sum(n * rate for n, rate, _, _ in parts)
        errors = sum((n * ((high if expected < 21 else low) - rate)) ** 2 for n, rate, low, high in parts)
        luck = sum(n * (low + high) / 2 * (1 - (low + high) / 2) for n, _, low, high in parts)
        return abs(21 - expected) <= (errors + 1.96**2 * luck) ** 0.5 + 0.5

    possible = [34 + true for true in range(41) if could_give_21(true)]
    assert (row["estimate"]["low"], row["estimate"]["high"]) == (possible[0], possible[-1])
    assert possible[0] <= sum(people) == 58 <= possible[-1]


@pytest.mark.parametrize("accept", [(), ("--accept",)])
@pytest.mark.parametrize("reply", [Say("no JSON"), Say("bad request", status=400), Say(stop="refusal")])
def test_a_lacking_verdict_exits_3_even_if_the_judge_is_accepted(project, model_server, accept, reply):
    judge = judging()
    model_server.script = lambda request: reply if case_in(request) == MEASURING[-1] else judge(request)
    decided(project)
    said = project.cli("judge", *ASK, *accept)
    assert (said.exit_code, "It gave no verdict on 1 case" in said.stdout) == (3, True)
    assert project.cli("judge", *ASK, "--dry-run").exit_code == 0
    model_server.script = judge
    assert project.cli("judge", *ASK, *accept).exit_code == 0
    assert len(model_server.requests) == len(MEASURING) + 1


def test_a_measured_draft_is_kept_until_one_of_its_examples_is_overruled(project, model_server):
    model_server.script = judging()
    decided(project)
    measured = project.json("judge", *ASK, "--rubric", "Fail it if it is rude.")
    decide(project, as_it_is(range(41, 61)))
    dry = project.json("judge", RUDE, "--dry-run")
    assert (dry["rubric"], dry["examples"]) == ("Fail it if it is rude.", measured["examples"])
    assert dry["to_buy"]["calls"] == sum(not is_example(n) for n in range(41, 61))

    wrong = next(example["case"] for example in measured["examples"] if example["verdict"] == "fail")
    decide(project, {wrong: {"modes": ["late"]}})
    examples = project.json("judge", *ASK, "--dry-run")["examples"]
    assert (wrong, "fail") not in [(example["case"], example["verdict"]) for example in examples]
