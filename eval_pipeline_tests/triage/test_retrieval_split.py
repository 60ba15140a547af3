import pytest

from eval_pipeline.review.browsing import Filter, select
from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline.review.rendering import ranked_passages

CASES = {"miss": 5, "low": 1, "wrong": 2, "right": 3, "lucky": 1}
FOUND = {"type": "retrieval", "expected": "gold", "k": 2}
ANSWER = {"type": "exact", "value": "yes"}


@pytest.fixture
def rag(project):
    project.labels(
        [(f"{text}{n}", text, "g") for text, size in CASES.items() for n in range(size)],
        ("id", "text", "gold"),
    )
    project.agent("""
        from eval_pipeline import trace
        ids = {"miss": "ab", "lucky": "ab", "low": "abg"}.get(text, "ag")
        trace.retrieval(text, [{"id": one, "text": "<b>", "url": one * 2} for one in ids])
        return "yes" if text in ("right", "lucky") else "no"
    """)
    project.configure(checks={"found": FOUND, "answer": ANSWER})
    return project


@pytest.mark.parametrize("advisory", [True, False])
def test_wrong_answers_are_split_by_what_was_retrieved(rag, advisory):
    rag.configure(checks={"found": FOUND | {"advisory": advisory}, "answer": ANSWER})
    report = rag.run()
    assert [(g["name"], len(g["cases"]), g["passed"]) for g in report.to_json()["retrieval"]] == [
        ("the passage was not retrieved", 5, 1),
        ("the passage was retrieved, and the answer is still wrong", 2, 3),
        ("the passage was retrieved, but ranked too low", 1, 0),
    ]
    assert report.headline.mode == "the passage was not retrieved"
    assert report.metrics["found.recall"].value == 5 / 12


def test_the_app_lists_a_group_and_marks_the_right_passages(rag):
    rag.run()
    review = OpenSuite(rag.folder).review()
    (index,) = select(review, Filter(group="the passage was retrieved, but ranked too low"))
    result = review.view.rows[index].result
    (step,) = review.view.traces([result.id])[result.id]
    marked, blind = (ranked_passages(step, review.settings.checks, g) for g in (review.grades[index], None))
    assert [(p.name, p.is_right, p.is_past_k) for p in marked.passages][1:] == [
        ("b", False, False),
        ("g", True, True),
    ]
    assert not any(p.is_right for p in blind.passages)


def test_ids_that_never_match_are_doubted_and_split_nothing(rag):
    rag.configure(checks={"found": FOUND | {"by": "url"}, "answer": ANSWER})
    report = rag.run()
    assert not report.evidence.retrieval.groups
    assert any('such as "g", and the passages such as "aa"' in warning for warning in report.warnings)


def test_a_system_that_reports_no_retrieval_is_told_how_to(rag):
    rag.agent('from eval_pipeline import trace; trace.tool_call("search"); return "no"')
    assert any("`trace.retrieval`" in warning for warning in rag.run().warnings)


def test_a_judge_reads_the_passages_of_a_run_and_of_its_pin(rag, model_server):
    model_server.script = lambda request: {"reason": "Fine.", "verdict": "pass"}
    rag.configure(checks={"faithful": {"type": "judge", "model": "claude-haiku-4-5", "rubric": "Faithful"}})
    rag.run()
    assert all("retrieved_passages" in str(request.body) for request in model_server.requests)
    assert rag.cli("pin", "--out", pin := rag.folder / "pin.json").exit_code == 0
    assert rag.json("compare", pin, "mine")["metrics"]["pass_rate"]["n"] == 12


def test_retrieval_alone_does_not_grade_the_answer(rag):
    rag.configure(checks={"found": FOUND})
    assert rag.run().headline.warning.startswith("Nothing grades correctness")
