import json

import pytest
from click.testing import CliRunner

from eval_pipeline.review.drafting import draft_modes
from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline_tests.benchmarks import agentrx
from eval_pipeline_tests.support.model_server import Say


@pytest.fixture
def data(shared_data):
    return shared_data / "agentrx"


def test_the_human_root_causes_rank_as_published_and_a_pointed_step_helps_word_matching(data, tmp_path):
    project, truth = agentrx.imported(data, tmp_path / "retail"), agentrx.causes(data)
    project.run()
    # docs/statistics.md states these.
    assert (agentrx.word_matches(project, truth), agentrx.word_matches(project, truth, with_steps=True)) == (
        11,
        16,
    )
    ranking = OpenSuite(project.folder).review().ranking
    assert [row.confirmed for row in ranking.rows] == [8, 7, 7, 3, 2, 1, 1]
    assert ranking.rows[0].mode == "Underspecified User Intent"
    assert not ranking.settled and not ranking.provisional
    assert ranking.new_mode == pytest.approx(2 / 29)


@pytest.mark.slow
def test_a_few_decisions_from_the_queue_count_most_failures_rightly(data, tmp_path):
    project = agentrx.imported(data, tmp_path / "retail")
    project.run()
    wrong = agentrx.miscounted(project, agentrx.causes(data), draws=40)
    assert wrong[10] <= 0.26 and wrong[20] <= 0.16


def blamed_text(cause):
    calls = cause.message.get("tool_calls") or []
    arguments = [json.dumps(json.loads(call["function"]["arguments"]), ensure_ascii=False) for call in calls]
    return [text for text in (cause.message["content"], *arguments) if text]


def test_each_request_holds_the_blamed_step_and_the_policy_whole(data, tmp_path, model_server):
    truth = agentrx.causes(data)
    policy = json.loads((data / "tau_dataset_failed.json").read_text(encoding="utf-8"))[0]["traj"][0][
        "content"
    ]
    model_server.script = lambda _: Say(value={"mode": "unclassified"})
    project = agentrx.imported(data, tmp_path / "retail", {"model": "claude-haiku-4-5"})
    bound = project.json("run", "--dry-run")["max_usd"]
    report = project.run()
    assert len(model_server.requests) == 29 and report["triage"]["shortened"] == 0
    assert 0 < report["cost"]["by_purpose"]["triage"]["usd"] <= bound
    for cause in truth.values():
        wanted = [f"[step {cause.steps[0]}] ", *blamed_text(cause)]
        assert any(all(text in request.prompt for text in wanted) for request in model_server.requests)
    [shared] = {json.dumps(request.body["system"]) for request in model_server.requests}
    [block] = json.loads(shared)
    assert policy in block["text"] and block["cache_control"] == {"type": "ephemeral"}

    model_server.script = lambda _: Say(value={"modes": [{"name": "guesses", "cases": [1]}]})
    drafted = draft_modes(OpenSuite(project.folder).review())
    prompt, [(failure, _)] = model_server.requests[-1].prompt, drafted.drafts[0].members
    assert prompt.count(policy) == 1 and all(text in prompt for text in blamed_text(truth[failure.case_id]))
    assert drafted.remark == f"It read {prompt.count('## Case ')} of 29 undecided failures, each whole."


def test_one_command_scores_a_model(data, model_server):
    truth = agentrx.causes(data)

    def oracle(request):
        case = max(truth, key=lambda c: all(text in request.prompt for text in blamed_text(truth[c])))
        cause = truth[case]
        step = cause.steps[0] if cause.mode == "Intent Not Supported" else 1
        quotation = blamed_text(cause)[0] if step > 1 else "Retail agent policy"
        return Say(value={"reason": "", "mode": "Intent Not Supported", "step": step, "quotation": quotation})

    model_server.script = oracle
    for _ in range(2):
        done = CliRunner().invoke(
            agentrx.command, [str(data), "--model", "claude-haiku-4-5"], catch_exceptions=False
        )
        assert "right cause: 2 of 29" in done.output and "right step: 2 of 29" in done.output
    assert len(model_server.requests) == 29
