"""Several --variant and --model flags."""

import json
import re
import shutil
import signal

import pytest
from click.testing import CliRunner
from pytest import approx

from eval_pipeline.cli import main
from eval_pipeline.records.problems import Fatal
from eval_pipeline.running.supervision import Interrupted
from eval_pipeline_tests.support.compared import replay
from eval_pipeline_tests.support.paid_projects import MODEL, VERDICT, at_length, billed
from eval_pipeline_tests.support.projects import Project, wait_until

PRICES = {model: {"input": 1, "output": 5} for model in ("small", "big")}
MODELS = ["--model", "small", "--model", "big"]
SWEEP = ["--variant", "terse", "--variant", "wordy", *MODELS]


@pytest.fixture
def without_dagster(monkeypatch):
    """Each run takes the steps that the assets call. A test may set the fault that a model's run ends in."""
    faults = {}

    def start(suite, variant, options, workers):
        report = Project(suite.folder).run(variant, **vars(options))
        if options.model in faults:
            raise faults[options.model]
        return report

    monkeypatch.setattr("eval_pipeline.cli.run._start", start)
    return faults


@pytest.fixture
def prompts(project, model_server):
    model_server.script = at_length
    project.cases(4)
    project.write("wordy.md", "Think it over: {{ text }}")
    claude = {"type": "anthropic", "model": "small", "max_tokens": 2000}
    project.configure(
        variants={"terse": claude | {"prompt": "{{ text }}"}, "wordy": claude | {"prompt_file": "wordy.md"}},
        checks={"verdict": VERDICT},
        prices=PRICES,
    )
    return project


@pytest.mark.slow
def test_every_combination_is_a_run_under_one_dry_run_and_one_cost(prompts, model_server):
    dry = prompts.json("run", *SWEEP, "--dry-run")
    assert (dry["to_run"], dry["max_cost"], model_server.answered) == (16, 5, [])
    assert prompts.cli("run", *SWEEP, "--dry-run").stdout.count("In all: at most $") == 1

    got = prompts.json("run", *SWEEP)
    runs = [(report["run"], report["system"]["model"]) for report in got["reports"]]
    assert runs == [("terse-1", "small"), ("terse-2", "big"), ("wordy-1", "small"), ("wordy-2", "big")]
    assert runs == [(run["run"], run["system"]["model"]) for run in dry["runs"]]
    assert got["cost"]["usd"] == approx(billed(model_server)) and got["cost"]["usd"] <= dry["max_usd"]

    again = prompts.cli("run", *SWEEP)
    assert (again.exit_code, len(model_server.answered), again.stdout.count("cost $")) == (0, 16, 1)
    assert "The cap is $5 for all the runs together" in again.stderr
    assert f"Next: eval-pipeline compare {prompts.folder} terse-1 terse-2 wordy-1 wordy-2" in again.stdout
    assert [(run["run"], run["system"]["model"]) for run in prompts.json("compare")["runs"]] == runs


@pytest.mark.slow
@pytest.mark.parametrize("in_the_file", [False, True])
def test_a_cap_that_was_set_holds_for_the_whole_sweep_over_all_its_starts(
    prompts, model_server, without_dagster, in_the_file
):
    prompts.configure(run={"max_cost": 0.07} if in_the_file else {})
    capped = [*SWEEP, *(() if in_the_file else ("--max-cost", 0.07))]
    assert "may stop at its cap" in prompts.cli("run", *capped, "--dry-run").stdout
    got = prompts.json("run", *capped, exit_code=3)
    assert ([report["cases"]["ok"] for report in got["reports"]], got["cost"]["max_cost"]) == (
        [4, 2, 0, 0],
        0.07,
    )
    assert "The cap is $0.07 for all the runs together. Raise it" in prompts.cli("run", *capped).stdout
    assert 0.06 < billed(model_server) <= 0.07
    assert prompts.json("run", *SWEEP, "--max-cost", 1)["cost"]["usd"] == approx(billed(model_server))
    assert len(model_server.answered) == 16


@pytest.fixture
def models(project):
    """A function whose model `big` is always right, and which reports a cent a call."""
    project.cases(4)
    project.write(
        "agent.py",
        """\
        import os, time
        from eval_pipeline import trace

        def answer(text, model):
            with open("calls.log", "a") as file:
                file.write(f"{model} {text}\\n")
            time.sleep(float(os.environ.get("PAUSE", 0)))
            trace.usage(usd=0.01)
            return "spam" if model != "big" or int(text[-1]) % 2 else "ham"
        """,
    )
    project.configure(
        variants={"mine": {"type": "python", "function": "agent.py:answer", "args": {"model": "small"}}}
    )
    return project


def test_nothing_is_called_unless_every_combination_can_run(models):
    variants = json.loads((models.folder / "suite.yaml").read_text())["variants"]
    models.configure(
        variants=variants | {"old": {"type": "recorded", "file": "labels.csv", "output": "label"}}
    )
    flags = ["--variant", "mine", "--variant", "old", "--variant", "mnie", *MODELS]
    problems = [problem["message"] for problem in models.json("run", *flags, exit_code=2)["problems"]]
    assert ["cannot reach a recorded" in problems[0], 'no variant "mnie"' in problems[1]] == [True, True]
    clash = models.cli("run", "--model", "a/b", "--model", "a:b", "--name", "x")
    assert (clash.exit_code, "the name x-mine-a-b" in clash.stderr) == (2, True)
    assert (len(problems), models.calls, models.json("runs")) == (2, [], [])


def test_a_name_is_each_runs_prefix_and_any_failed_gate_fails_the_sweep(models, without_dagster):
    models.configure(gates=["pass_rate >= 1"])
    got = models.json("run", *MODELS, "--model", "small", "--name", "try", "--gate", exit_code=1)
    assert [report["run"] for report in got["reports"]] == ["try-mine-small", "try-mine-big"]
    again = models.cli("run", *MODELS, "--name", "try")
    assert (again.exit_code, len(models.calls)) == (0, 8)
    assert "try-mine-small: 1 gate failed: pass_rate >= 1" in again.stdout


def test_a_fault_ends_one_combination_and_an_interrupt_ends_all(models, without_dagster):
    without_dagster["small"] = Interrupted(at_once=False)
    assert (models.cli("run", *MODELS).exit_code, len(models.calls)) == (130, 4)
    without_dagster["small"] = Fatal("It broke.")
    got = models.json("run", *MODELS, exit_code=3)
    assert [(one["model"], one["why"]) for one in got["not_run"]] == [("small", "It broke.")]
    assert (len(got["reports"]), len(models.calls), got["cost"]["usd"]) == (1, 8, approx(0.08))


@pytest.mark.slow
def test_ctrl_c_starts_no_further_run_and_the_next_start_pays_nothing_twice(models, monkeypatch):
    monkeypatch.setenv("PAUSE", "1")
    process = models.start("run", *MODELS, "--concurrency", 1)
    wait_until(lambda: models.calls)
    process.send_signal(signal.SIGINT)
    assert ("stops in run 1 of 2" in process.communicate()[1], process.returncode) == (True, 130)
    assert {call.split()[0] for call in models.calls} == {"small"}
    models.json("run", *MODELS)
    assert len(models.calls) == len(set(models.calls)) == 8


def test_several_suites_share_the_cap_and_none_starts_once_it_is_spent(models, without_dagster, tmp_path):
    other = Project(shutil.copytree(models.folder, tmp_path / "other"))
    arguments = ["run", str(models.folder), str(other.folder), *MODELS, "--max-cost", "0.04", "--json"]
    done = CliRunner().invoke(main, arguments)
    assert (done.exit_code, len(models.calls), other.calls) == (3, 4, [])
    assert [one["capped"] for one in json.loads(done.stdout)["not_run"]] == [True] * 3


def test_compare_lines_up_the_latest_run_of_each_model(models):
    for options in ({}, {"model": "big"}, {"model": "other"}, {"model": "small", "fresh": True}):
        models.run(**options)
    got = [(run["run"], run["system"]["model"]) for run in models.json("compare")["runs"]]
    assert got == [("mine-2", "big"), ("mine-3", "other"), ("mine-4", "small")]
    assert "mine-1: small. mine-2: big." in models.cli("compare", "mine-1", "mine-2").stdout
    assert re.search(r"mine-1 +mine +small ", models.cli("runs").stdout)


def test_a_prompts_name_changes_with_its_text_and_not_with_the_model(project):
    def names():
        runs = project.json("run", *SWEEP, "--dry-run")["runs"]
        return [run["system"]["prompt"] for run in runs]

    claude = {"type": "anthropic", "model": MODEL}
    variants = {"terse": claude | {"prompt": "{{ text }}"}, "wordy": claude | {"prompt_file": "./p/wordy.md"}}
    project.configure(variants=variants, prices=PRICES)
    project.write("p/wordy.md", "Think: {{ text }}")
    before = names()
    project.write("p/wordy.md", "Think twice: {{ text }}")
    assert [name.split("@")[0] for name in before] == ["inline", "inline", "wordy.md", "wordy.md"]
    assert (len(set(before)), names()[:2] == before[:2], names()[2] == before[2]) == (2, True, False)


def test_the_chart_orders_runs_by_cost_and_sets_an_unknown_cost_apart(project, tmp_path):
    project.cases(40)
    for name, usage in (("free", {"usage": {"usd": 0}}), ("dear", {"usage": {"usd": 0.01}}), ("secret", {})):
        replay(project, name, range(1, 5), **usage)
    for runs in ([], ["dear", "secret"]):
        project.cli("compare", *runs, "--html", tmp_path / "out.html")
        chart = (tmp_path / "out.html").read_text(encoding="utf-8").split('"pass rate against cost"')[1]
        dots = {name: float(x) for x, name in re.findall(r'<circle cx="([\d.]+)"[^>]*><title>(\w+)-1', chart)}
        divider = float(re.search(r'<line x1="([\d.]+)"[^>]*class="change"', chart)[1])
        assert dots.get("free", 0) < dots["dear"] < divider < dots["secret"]
        assert "secret-1: 90.0% (76.9% to 96.0%), cost unknown" in chart


def test_no_repeated_flag_is_dropped_in_silence(project):
    project.cases(40)
    for name in ("a", "b", "c"):
        replay(project, name)
    assert [run["run"] for run in project.json("runs", "--variant", "a", "--variant", "c")] == ["c-1", "a-1"]
    twice = project.cli("report", "c", "--against=a", "--against", "b", "--json", "--json")
    assert json.loads(twice.stdout)["comparison"]["a"]["run"] == "b-1"
    assert (
        twice.stderr == "Warning: --against takes one value, and was given 2 times. Only the last is used.\n"
    )
    assert project.cli("compare", "--metric", "pass_rate", "--metric", "error_rate", "--gate").stderr == ""
    pruned = project.cli("runs", "--prune", "--dry-run", "--variant", "a", "--variant", "c")
    assert ("Only the last is used" in pruned.stderr, "a-1" in pruned.stdout) == (True, False)
    labels = str(project.folder / "labels.csv")
    scrubbed = CliRunner().invoke(
        main, ["scrub", labels, "--set", "encoding=ascii", "--set", "encoding=utf-8"]
    )
    assert "--set encoding takes one value" in scrubbed.stderr


@pytest.fixture
def two_suites(prompts, without_dagster):
    """Runs `run A B`. No request of one is the other's."""
    other = Project(shutil.copytree(prompts.folder, prompts.folder.with_name("other")))
    other.edit("labels.csv", "message", "letter")

    def run(*flags):
        result = CliRunner().invoke(main, ["run", str(prompts.folder), str(other.folder), "--json", *flags])
        return result.exit_code, json.loads(result.stdout)

    return run


def test_several_suites_share_one_cap_over_all_their_starts(two_suites, model_server):
    for _ in range(2):
        code, got = two_suites("--max-cost", "0.065")
        assert (code, [report["cases"]["ok"] for report in got["reports"]]) == (3, [4, 2])
        assert billed(model_server) <= 0.065
    assert two_suites("--max-cost", "0.03")[1]["not_run"][0]["suite"] == "other"
    assert (two_suites("--max-cost", "1")[0], len(model_server.requests)) == (0, 8)


@pytest.mark.parametrize("flags", [["--fresh"], ["--redo"], ["--fresh", "--name", "again"]])
def test_a_command_that_stopped_in_its_second_suite_does_not_draw_the_first_again(
    two_suites, model_server, flags
):
    assert two_suites(*flags, "--max-cost", "0.065")[0] == 3
    assert (two_suites(*flags)[0], len(model_server.requests)) == (0, 8)
