"""`compare --prefer`, through the real SDKs."""

import json
import math
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import eval_pipeline
from eval_pipeline.comparison.preference.counting import _win_rate
from eval_pipeline.stats.agreement import kappa_of_pairs
from eval_pipeline_tests.support.model_server import ModelServer, Say
from eval_pipeline_tests.support.preferring import (
    PREFER,
    by_stars,
    choosing,
    paired,
    parts,
    preference,
    record,
    share,
    tally,
)
from eval_pipeline_tests.support.projects import Project, wait_until

WIN, LOSS, FLIP, SAME = ("a", "bb*"), ("a*", "bbb"), ("a", "b"), ("a", "a")
MIXED = [WIN, WIN, ("a", "*"), LOSS, FLIP, SAME, ("same a", "same b")]


@pytest.fixture
def judge(model_server):
    model_server.script = by_stars
    return model_server


@pytest.mark.parametrize(
    ("name", "provider"),
    [
        pytest.param("GPT-4", "openai", marks=pytest.mark.slow),
        pytest.param("ChatGPT", "openai", marks=pytest.mark.slow),
        ("PaLM2", "anthropic"),
    ],
)
def test_llmbar_s_recorded_verdicts_give_its_published_figures(project, judge, shared_data, name, provider):
    items, published = (
        json.loads((shared_data / "llmbar" / name / file).read_text(encoding="utf-8"))
        for file in ("result.json", "statistics.json")
    )
    completions = {
        (item["input"].strip(), item[first], item[second]): item["results"][0][order]["completion"][0]
        for item in items
        for order, first, second in (
            ("swap = False", "output_1", "output_2"),
            ("swap = True", "output_2", "output_1"),
        )
    }

    def play_back(request):
        given, first, second = parts(request).values()
        said = completions[given.strip(), first, second]
        return choosing({"Output (a)": "first", "Output (b)": "second"}[said]) if said else Say("")

    judge.script = play_back
    project.labels([(n, item["input"], "ham") for n, item in enumerate(items, 1)])
    # The outputs that people marked as better are all in one run, so a win is a correct verdict.
    record(project, "sparrow", [item[f"output_{3 - item['label']}"] for item in items])
    record(project, "heron", [item[f"output_{item['label']}"] for item in items])
    found = preference(project, "--provider", provider)

    def figure(key):
        return int(published[key].split()[0])

    unread = 2 if name == "PaLM2" else 0
    assert [request.api for request in judge.requests] == [provider] * 200
    assert (found["wins"], found["unjudged"]) == (figure("correct_both"), unread)
    assert [pair["why"] for pair in found["unjudged_pairs"]] == ["the judge's reply is unreadable"] * unread
    # LLMBar counts two unreadable verdicts as the same winner.
    assert found["wins"] + found["losses"] + unread == figure("equal")
    assert share(found["flipped"]) == (100 - figure("equal"), 100 - unread)
    assert found["win_rate"]["value"] * (100 - unread) == pytest.approx(
        float(published["correct_average"][:-1])
    )

    winners = []
    for pair in found["pairs"]:
        label = items[int(pair["case"]) - 1]["label"]
        orders = ("b_first", "a_first") if label == 1 else ("a_first", "b_first")
        winners.append((label, *(label if pair[order]["choice"] == "b" else 3 - label for order in orders)))
    assert sum(label == plain for label, plain, _ in winners) == figure("correct_False")
    assert sum(label == swapped for label, _, swapped in winners) == figure("correct_True")
    if not unread:
        kappa = kappa_of_pairs((str(plain), str(swapped)) for _, plain, swapped in winners)
        assert kappa.value == pytest.approx(published["kappa_agreement"])
    lengths = [
        [len(items[n][f"output_{w}"]) for w in (1, 2)] for n in (int(p["case"]) - 1 for p in found["pairs"])
    ]
    longer = [
        (one > two) == (plain == 1)
        for (one, two), (_, plain, swapped) in zip(lengths, winners, strict=True)
        if plain == swapped and one != two
    ]
    assert share(found["longer_won"]) == (sum(longer), len(longer))
    assert preference(project, "--provider", provider)["new_calls"] == 0


def test_it_counts_wins_ties_and_losses_and_pays_once_whichever_run_is_first(project, judge):
    paired(project, MIXED)
    assert project.json("compare")["preference"] is None
    found = preference(project)
    assert (tally(found), found["identical"], found["verdict"]) == ([3, 3, 1, 0], 1, "unclear")
    assert (share(found["flipped"]), share(found["longer_won"])) == ((1, 6), (2, 3))
    assert found["win_rate"]["value"] == pytest.approx(4.5 / 7)
    assert (found["new_calls"], found["cost"]["calls"], len(judge.requests)) == (12, 12, 12)
    assert found["cost"]["usd"] > 0
    assert not any(name in json.dumps(r.body) for r in judge.requests for name in ("sparrow", "heron"))

    swapped = preference(project, runs=("heron", "sparrow"))
    assert (tally(swapped), swapped["new_calls"], swapped["cost"]) == ([1, 3, 3, 0], 0, found["cost"])
    assert swapped["win_rate"]["low"] == pytest.approx(1 - found["win_rate"]["high"])
    record(project, "wren", ["new", *(b for _, b in MIXED[1:])])
    assert preference(project, runs=("sparrow", "wren"))["new_calls"] == 2
    assert preference(project, "--prefer", "The kinder answer")["new_calls"] == 12


def test_every_view_shows_it_and_the_rubric_stays_text(project, judge, tmp_path):
    paired(project, [WIN] * 9 + [FLIP, SAME])
    rubric, files = "Is <b>clear</b>", (tmp_path / "c.md", tmp_path / "c.html")
    shown = project.cli(
        "compare", *PREFER[2:], "--prefer", rubric, "--markdown", files[0], "--html", files[1]
    )
    compared = eval_pipeline.compare(project.folder, prefer=rubric, model="claude-haiku-4-5")
    pages = [*(file.read_text(encoding="utf-8") for file in files), compared._repr_html_()]
    for text in [shown.stdout, *pages]:
        assert "The judge prefers heron-1: it wins 9, ties 2 and loses 0 of 11 cases" in text
        assert "flipped with the order in 1 of 10 differing pairs: 10.0% (1.8% to 40.4%)" in text
        assert (
            "The longer answer won 9 of 9 decided pairs of unequal length: 100.0% (70.1% to 100.0%)" in text
        )
        assert "20 calls, cost $0.0" in text
    assert not any("<b>clear" in page for page in pages)
    assert (len(compared.preference.wins), len(judge.requests)) == (9, 20)


def test_a_dry_run_bounds_the_cost_and_the_cap_holds_over_resumes(project, judge):
    paired(project, [WIN] * 10 + [SAME] * 2)
    planned = preference(project, "--dry-run")["to_buy"]
    assert "Dry run: it would make 20 calls, at most $" in project.cli("compare", *PREFER, "--dry-run").stdout
    assert (planned["calls"], judge.requests) == (20, [])

    cap = planned["max_usd"] / 20 * 1.5
    capped = preference(project, "--max-cost", cap, exit_code=3)
    made = len(judge.requests)
    assert 0 < made < 20 and capped["cost"]["usd"] <= cap
    assert (capped["stopped"]["why"], capped["to_buy"]["calls"], capped["verdict"]) == (
        "cap",
        20 - made,
        "unclear",
    )
    assert tally(capped) == [made // 2, 2, 0, 10 - made // 2]
    assert preference(project, "--max-cost", cap, runs=("heron", "sparrow"), exit_code=3)["new_calls"] == 0
    assert project.cli("report", "heron").exit_code == 0

    whole = preference(project)
    assert (tally(whole), len(judge.requests)) == ([10, 2, 0, 0], 20)
    assert whole["cost"]["usd"] <= planned["max_usd"]


@pytest.mark.slow
def test_after_ctrl_c_only_the_missing_calls_are_made(project, judge):
    paired(project, [WIN] * 10)
    project.configure(run={"concurrency": 2})
    judge.script = lambda request: Say(**vars(by_stars(request)) | {"delay": 0.5})
    process = project.start("compare", *PREFER)
    wait_until(lambda: judge.requests)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode == 130 and len(judge.requests) < 20
    judge.script = by_stars
    assert (tally(preference(project)), len(judge.requests)) == ([10, 0, 0, 0], 20)


def test_a_pair_with_no_verdict_is_unjudged_and_only_a_failed_call_is_made_again(project, judge):
    paired(project, [WIN, ("a", {"error": "down"}), WIN, WIN, WIN, WIN])
    project.edit("labels.csv", "message 3", "another message")
    faults = {"message 4": Say("Both!"), "message 5": Say(stop="refusal"), "message 6": Say("no", status=400)}

    def script(request):
        given, first, _ = parts(request).values()
        return faults[given] if given in faults and first == "a" else by_stars(request)

    judge.script = script
    found = preference(project, exit_code=3)
    assert (tally(found), share(found["flipped"])) == ([1, 0, 0, 5], (0, 1))
    assert {pair["case"]: pair["why"] for pair in found["unjudged_pairs"]} == {
        "2": "errored in heron-1",
        "3": "not run in sparrow-1, or its input has changed",
        "4": "the judge's reply is unreadable",
        "5": "the judge refused",
        "6": "the judge's call failed",
    }
    judge.script = by_stars
    shown = project.cli("compare", *PREFER).stdout
    assert "wins 2, ties 0 and loses 0 of 2 cases, with 4 more unjudged" in shown
    assert "Unjudged, 1 pair (the judge refused): 5." in shown and "does not tell the two runs apart" in shown
    assert len(judge.requests) == 9


def test_a_run_is_not_preferred_for_erroring_on_the_cases_that_it_might_lose(project, judge):
    paired(project, [WIN] * 8 + [("a", {"error": "down"})] * 8)
    found = preference(project)
    assert (found["win_rate"]["value"], found["verdict"]) == (1, "unclear")
    project.cases(8)
    assert preference(project)["verdict"] == "better"


def test_with_repeats_the_case_is_the_unit(project, judge):
    paired(project, [(["a"] * 3, ["b*", "c*", "d*"])] * 3 + [(["a", "a**", "a**"], ["b*"] * 3)], repeats=3)
    found = preference(project)
    assert (tally(found), len(found["pairs"]), found["verdict"]) == ([3, 0, 1, 0], 12, "unclear")
    assert (found["flipped"]["cases"], len(judge.requests)) == (4, 22)
    assert found["flipped"]["high"] == pytest.approx(0.4899, abs=1e-4)


def test_the_holdout_is_neither_sent_nor_listed(project, judge):
    project.configure(cases={"file": "labels.csv", "input": ["text"], "holdout": "id in ('3', '4')"})
    paired(project, [WIN] * 4)
    found = preference(project)
    assert (found["total"], [pair["case"] for pair in found["pairs"]]) == (2, ["1", "2"])
    assert {parts(request)["input"] for request in judge.requests} == {"message 1", "message 2"}
    assert found["warnings"] == ["The holdout, 2 cases, is not judged."]


def test_the_judge_reads_whole_conversations_without_the_system_s_prompt(project, judge):
    def talk(reply, traced=True):
        said = [("system", "secret", 1), ("user", "Hi", 1), ("assistant", reply, 1), ("user", "Thanks", 2)]
        trace = [{"kind": "message", "name": name, "output": text, "turn": turn} for name, text, turn in said]
        return {"output": "Bye", "turns": [reply, "Bye"], **({"trace": trace} if traced else {})}

    paired(project, [(talk("What?"), talk("Hello*")), (talk("What?"), talk("Hello*", traced=False))])
    found = preference(project)
    assert (tally(found), found["unjudged_pairs"][0]["why"]) == (
        [1, 0, 0, 1],
        "only one run has kept the conversation",
    )
    assert sorted([m["content"] for m in json.loads(parts(r)["first_output"])] for r in judge.requests) == [
        ["Hi", "Hello*", "Thanks", "Bye"],
        ["Hi", "What?", "Thanks", "Bye"],
    ]


def test_scripted_turns_are_shown_as_the_case_has_them(project, judge):
    project.labels([(1, '["Hi", "Thanks"]', "ham")])
    variant = {"type": "anthropic", "model": "claude-haiku-4-5", "turns": "text"}
    project.configure(
        variants={name: variant | {"prompt": name + " {{ text }}"} for name in ("sparrow", "heron")}
    )
    judge.script = lambda request: "Hello*" if request.prompt == "heron Hi" else "Yes"
    project.analyse("sparrow"), project.analyse("heron")
    judge.script = by_stars
    assert tally(preference(project)) == [1, 0, 0, 0]
    shown = [json.loads(parts(request)["first_output"]) for request in judge.requests[-2:]]
    assert ["Hi", "Hello*", "Thanks", "Yes"] in [[message["content"] for message in one] for one in shown]


def test_the_server_is_given_by_flags_or_by_the_suite_s_judge_of_that_model(project, judge, monkeypatch):
    paired(project, [WIN])
    with ModelServer(by_stars) as other:
        preference(project, "--base-url", other.url)
    assert (len(other.requests), judge.requests) == (2, [])
    monkeypatch.setenv("MY_KEY", "mine-0123456789")
    own = {"model": "claude-haiku-4-5", "api_key_env": "MY_KEY", "max_tokens": 77}
    project.configure(checks={"kind": {"type": "judge", "rubric": "Kind", **own}})
    preference(project)
    last = judge.requests[-1]
    assert (last.headers["authorization"], last.body["max_tokens"]) == ("Bearer mine-0123456789", 77)


def test_a_packed_run_keeps_its_choices_and_no_others(project, judge, tmp_path, monkeypatch):
    paired(project, MIXED)
    before = tally(preference(project))
    record(project, "wren", ["new"] * 7)
    files = [tmp_path / f"{name}.jsonl" for name in ("sparrow", "heron", "wren")]
    for file in files:
        assert project.cli("pack", file.stem, "--out", file).exit_code == 0
    assert "It reads better" not in files.pop().read_text(encoding="utf-8")
    monkeypatch.setenv("EVAL_PIPELINE_HOME", str(tmp_path / "elsewhere"))
    assert tally(preference(project, runs=files)) == before
    for file in files:
        assert project.cli("unpack", file).exit_code == 0
    assert (tally(preference(project)), len(judge.requests)) == (before, 12)


def test_bad_input_is_refused_before_any_call(project, judge, monkeypatch):
    paired(project, [WIN])
    for arguments, said in [
        (["--max-cost", "0"], "--max-cost is for a preference. Add --prefer"),
        (["--prefer", "Clear"], "Name the judge's model with --model"),
        ([*PREFER, "--prefer", " "], "needs a rubric"),
        ([*PREFER, "--max-cost", "nan"], "from 0 up"),
        ([*PREFER, "--base-url", "nowhere"], "base_url: this is no server's address"),
        (["sparrow", "heron", "heron", *PREFER], "chooses between two runs"),
    ]:
        result = project.cli("compare", *arguments)
        assert result.exit_code == 2 and said in result.stderr, result.output
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    result = project.cli("compare", *PREFER)
    assert (
        result.exit_code == 3
        and "No case was judged" in result.stdout
        and "ANTHROPIC_API_KEY" in result.stdout
    )
    assert judge.requests == []


@pytest.mark.slow
def test_the_example_needs_no_key(tmp_path):
    root = Path(__file__).parents[2]
    project = Project(shutil.copytree(root / "data" / "scam_checker", tmp_path / "scams"))
    project.json("run")
    project.analyse("guarded")
    command = [sys.executable, project.folder / "prefer_without_key.py"]
    shown = subprocess.run(command, check=True, capture_output=True, text=True)
    assert "stands in for the model" in shown.stderr
    documented = (
        (root / "docs" / "judges.md").read_text(encoding="utf-8").split("```text\n")[1].split("```")[0]
    )
    assert [line for line in documented.splitlines() if line not in shown.stdout] == []


def test_each_conversation_has_the_user_s_words_of_its_own_run(project, judge):
    project.labels([(1, '["Hi", "Thanks"]', "ham")])
    project.configure(
        variants={"sparrow": {"type": "anthropic", "model": "claude-haiku-4-5", "turns": "text"}}
    )
    judge.script = lambda request: "Yes"
    project.analyse("sparrow")
    said = [{"kind": "message", "name": "user", "output": t, "turn": n} for n, t in ((1, "Help"), (2, "No"))]
    record(project, "heron", [{"output": "Bye", "turns": ["Hello*", "Bye"], "trace": said}])
    record(project, "wren", [{"output": "Bye", "turns": ["What?", "Bye"]}])
    judge.script = by_stars
    for run, expected in (("heron", ["Help", "Hello*", "No"]), ("wren", ["Hi", "What?", "Thanks"])):
        preference(project, runs=("sparrow", run))
        shown = [json.loads(parts(request)["first_output"]) for request in judge.requests[-2:]]
        words = [[message["content"] for message in one[:3]] for one in shown]
        assert sorted(words) == sorted([["Hi", "Yes", "Thanks"], expected])


@pytest.mark.parametrize(("win", "loss"), [(0.8, 0.2), (0.75, 0.15), (0.35, 0.35), (0.2, 0.0)])
def test_the_interval_of_ten_cases_holds_the_true_win_rate(win, loss):
    covered = 0.0
    for wins in range(11):
        for losses in range(11 - wins):
            leads = [1] * wins + [-1] * losses + [0] * (10 - wins - losses)
            found = _win_rate(Counter({str(n): lead for n, lead in enumerate(leads)}), Counter())
            ways = math.comb(10, wins) * math.comb(10 - wins, losses)
            chance = ways * win**wins * loss**losses * (1 - win - loss) ** (10 - wins - losses)
            covered += chance * (found.low <= (1 + win - loss) / 2 <= found.high)
    assert covered >= 0.94
