"""Real logs give the figures that their own tools state."""

import json

import pytest
from click.testing import CliRunner

from eval_pipeline.cli import main
from eval_pipeline_tests.support.projects import Project
from eval_pipeline_tests.support.traces import SAMPLES, imported, lines, rows


def figures(report):
    data = report.to_json()
    values = {name: metric["value"] for name, metric in data["metrics"].items()}
    return values | data["cases"] | {"tokens": (data["cost"]["input_tokens"], data["cost"]["output_tokens"])}


def failed(report):
    return [(failure.case_id, failure.repeat) for failure in report.failures]


def test_tau_bench_gives_the_published_pass_k(shared_data, tmp_path):
    project = Project(tmp_path / "tau")
    flags = ["--id", "task_id", "--repeat", "trial", "--messages", "traj", "--score", "reward"]
    source = shared_data / "tau-bench" / "gpt-4o-airline.json"
    result = CliRunner().invoke(main, ["import", str(source), str(project.folder), *flags])
    assert "50 cases, 200 results, 1,164 tool calls" in result.stdout
    got = figures(project.run())
    assert (got["total"], got["ok"], round(got["steps.mean"] * 200)) == (50, 50, 1164)
    assert [got[f"pass^{k}"] for k in (1, 2, 3, 4)] == pytest.approx([0.42, 0.273333, 0.22, 0.2], abs=1e-6)
    assert [got[f"pass@{k}"] for k in (2, 3, 4)] == pytest.approx([0.566667, 0.66, 0.72], abs=1e-6)

    # 49 runs use a call id twice, and still each result stands with its own call.
    runs = sorted(json.loads(source.read_text(encoding="utf-8")), key=lambda r: (r["task_id"], r["trial"]))
    stated = [(m["name"], m["content"]) for run in runs for m in run["traj"] if m["role"] == "tool"]
    calls = [step for row in rows(project) for step in row["trace"] if step["kind"] == "tool"]
    assert [(call["name"], call.get("error", call.get("output"))) for call in calls] == stated
    assert sum("error" in call for call in calls) == 73
    assert rows(project, "labels.jsonl")[0]["info"]["task"]["user_id"] == "mia_li_3668"


def test_agentrx_trials_are_not_repeats(shared_data, tmp_path):
    project = imported(shared_data / "agentrx" / "tau_dataset_failed.json", tmp_path, repeat="trial")
    got = figures(project.run())
    assert (got["ok"], got["missing"], got["pass_rate"], project.summary.tool_calls) == (29, 0, 0, 284)


@pytest.mark.parametrize(
    ("pattern", "cases", "accuracy", "calls", "tokens", "failures"),
    [
        ("inspect/*_browser.json", 1, 1, 4, (15235, 281), []),
        ("inspect/*_popularity_*.eval", 10, 0.8, 0, (620, 20), [("3", 0), ("7", 0)]),
        ("inspect/log_streaming.eval", 2, 0.75, 0, (252, 6), [("1", 0)]),
        ("otlp/rag_*.json", 1, 1, 0, (629, 19), []),
        ("otlp/smol_*.json", 1, 1, 2, (17952, 7122), []),
        ("otlp/tempo_*.json", 1, 1, 1, (4648, 129), []),
    ],
)
def test_public_logs(shared_data, tmp_path, pattern, cases, accuracy, calls, tokens, failures):
    report = imported(next(shared_data.glob(pattern)), tmp_path).run()
    got = figures(report)
    assert (got["ok"], got["pass_rate"], got["steps.max"], got["tokens"]) == (cases, accuracy, calls, tokens)
    assert failed(report) == failures


def test_a_trace_reads_as_its_question_and_answer(shared_data, tmp_path):
    project = imported(shared_data / "otlp" / "rag_earnings_agent.json", tmp_path)
    (case,), (row,) = rows(project, "labels.jsonl"), rows(project)
    assert (case["id"], case["input"]) == (
        "b47d761fe79be88aee41342cdd527268",
        "what was meta's revenue in Q4 2023",
    )
    assert row["output"] == "Meta Platforms Inc.'s revenue in Q4 2023 was $40.1 billion."
    assert row["trace"][0]["output"][0]["text"].startswith("Meta Platforms Inc. Q4 2023")


def test_a_zstandard_inspect_log(tmp_path):
    project = imported(SAMPLES / "inspect_shop.eval", tmp_path)
    report = project.run()
    got = figures(report)
    assert (got["includes.mean"], got["style_short.mean"], got["tokens"]) == (0.5, 0.5, (240, 40))
    assert failed(report) == [("lamp", 0), ("lamp", 1)]
    assert report.failures[0].output == "I could not find that item anywhere."
    assert report.failures[0].reasons["tools_worked"] == "stock failed: no such item"
    assert report.failures[0].labels == {"id": "lamp", "aisle": "living", "target": "3"}


@pytest.mark.parametrize("as_lines", [False, True])
def test_promptfoo_providers_are_variants_and_its_verdict_decides(tmp_path, as_lines):
    source = SAMPLES / "promptfoo_capitals.json"
    if as_lines:
        source = lines(*json.loads(source.read_text(encoding="utf-8"))["results"]["results"])
    project = imported(source, tmp_path)
    assert (project.summary.input_tokens, project.summary.output_tokens) == (420, 70)
    first, second = project.run("openai_gpt_4o_mini"), project.run("openai_gpt_4_1_mini")
    # The test with a threshold passes although one of its assertions failed.
    assert figures(first)["pass_rate"] == 5 / 8
    assert first.failure_types == {"success: contains": 1, "success: tone": 1}
    (france,) = (failure for failure in first.failures if failure.case_id == "France")
    assert (france.repeat, france.output) == (1, "Lyon")
    assert france.reasons["success"] == 'Expected output to contain "Paris"'
    assert (figures(second)["pass_rate"], second.cases.errored) == (pytest.approx(4 / 6), 1)
    assert first.metrics["tone.pass_rate"].graded_by == "model"


@pytest.mark.slow
def test_two_commands_reach_a_ranking_and_variants_compare(tmp_path):
    project = Project(tmp_path / "capitals")
    CliRunner().invoke(main, ["import", str(SAMPLES / "promptfoo_capitals.json"), str(project.folder)])
    assert [row["count"] for row in project.json("run")["ranking"]] == [1, 1]
    project.json("run", "--variant", "openai_gpt_4_1_mini", exit_code=3)
    compared = project.cli("compare", "openai_gpt_4o_mini", "openai_gpt_4_1_mini", "--json")
    assert json.loads(compared.stdout)["paired"] == 3


def test_an_agent_traced_by_two_libraries_counts_as_one_traced_by_one(tmp_path):
    project = imported(SAMPLES / "otlp_shop.json", tmp_path)
    assert figures(project.run())["tokens"] == (120, 20)
    once, twice = ([step["name"] for step in row["trace"]] for row in rows(project))
    assert once == twice == ["system", "user", "gpt-4o-mini", "stock", "gpt-4o-mini", "assistant"]
