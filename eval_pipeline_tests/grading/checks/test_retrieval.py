import random

import pytest
import pytrec_eval

from eval_pipeline.grading.checks.citations import Citation
from eval_pipeline.grading.checks.grounding import Grounded
from eval_pipeline.grading.checks.judge import Judge
from eval_pipeline.grading.checks.retrieval import Retrieval
from eval_pipeline.records.passage import passages_in
from eval_pipeline.records.result import Step, StepKind
from eval_pipeline.variants.envelope import read_answer
from eval_pipeline_tests.support.items import item, metrics, said
from eval_pipeline_tests.support.traces import imported


def search(*passages):
    return Step(StepKind.RETRIEVAL, "retrieval", "query", list(passages))


def graded(label, *searches, **keys):
    return Retrieval(type="retrieval", expected="gold", **keys).grade(
        item("", trace=list(searches), expected=label)
    )


@pytest.mark.parametrize("k", [1, 3, 10])
def test_the_metrics_are_those_of_trec_eval(k):
    draw, pool = random.Random(k), [f"d{n}" for n in range(25)]
    labels = {
        str(q): {d: draw.randint(1, 3) for d in draw.sample(pool, draw.randint(1, 12))} for q in range(300)
    }
    rankings = {q: draw.sample(pool, draw.randint(1, 20)) for q in labels}
    names = {"recall": f"recall_{k}", "precision": f"P_{k}", "mrr": "recip_rank", "ndcg": f"ndcg_cut_{k}"}
    # trec_eval has no cut-off for the reciprocal rank, so it gets the first k.
    run = {q: {d: float(-rank) for rank, d in enumerate(ids[:k])} for q, ids in rankings.items()}
    reference = pytrec_eval.RelevanceEvaluator(labels, set(names.values())).evaluate(run)
    grades = [graded(labels[q], search(*rankings[q]), k=k) for q in labels]
    means = metrics(Retrieval(type="retrieval", expected="gold", k=k), grades)
    for ours, theirs in names.items():
        wanted = [reference[q][theirs] for q in labels]
        assert [grade.facts[ours] for grade in grades] == pytest.approx(wanted)
        mean = means[ours].estimate
        assert mean.low < mean.value == pytest.approx(sum(wanted) / 300) and mean.value < mean.high


@pytest.mark.parametrize(
    "label",
    ["3.10, 7", "[3.10, 7]", '["3.10", 7]', "['3.10', '7']", ["3.10", 7.0], '{"3.10": 1, "7": 2, "x": 0}'],
)
def test_a_label_names_the_same_passages_however_it_is_written(label):
    assert said(graded(label, search({"id": 7}, {"id": "3.10"}))) == "passed"
    assert (
        said(graded(label, search({"id": 7}, {"id": "3.1"}))) == "failed: [3.10] not retrieved; got [7, 3.1]"
    )


@pytest.mark.parametrize(
    "found",
    [
        [{"id": None, "page_content": "Text", "metadata": {"source": "a"}, "type": "Document"}],
        [[{"id": "a", "page_content": "Text", "metadata": {"source": "other"}}, 0.3]],
        [{"node": {"id_": "a", "text": "Text", "embedding": None}, "score": 0.3}],
        {"documents": [{"id": "a", "content": "Text", "meta": {}, "embedding": [0.1]}]},
        {"matches": [{"id": "a", "score": 0.3, "metadata": {"text": "Text"}}]},
        {"hits": {"hits": [{"_id": "a", "_source": {"text": "Text"}}]}},
    ],
)
def test_passages_are_read_as_libraries_write_them(found):
    assert [(passage.id(), passage.text) for passage in passages_in(found)] == [("a", "Text")]


def test_the_reason_tells_a_low_rank_from_a_miss():
    low = graded("c", search("a", "b", "c"), k=2)
    assert (low.kind, low.reason) == ("ranked too low", "[c] is at rank 3, after the first 2; got [a, b]")
    assert graded("c, z", search("a", "b", "c"), k=2).kind == "not retrieved"
    assert said(graded("a, z", search("a"), need="any")) == "passed"
    assert (graded("a").kind, graded("a").facts["recall"]) == ("no retrieval", 0)


def test_each_search_has_its_own_first_k_in_which_a_document_counts_once():
    assert graded("a, d", search("a", "b", "c"), search("a", "d"), k=2).facts["precision"] == 2 / 3
    chunks = [{"id": n, "metadata": {"file": file}} for n, file in enumerate("xxy")]
    assert graded("y", search(*chunks), k=2, by="file").kind == "ranked too low"
    assert graded("y", search(*chunks), k=3, by="file").facts["precision"] == 0.5
    assert said(graded("a", search("a"), search("z"), step="retrieval")) == "passed"
    assert said(graded({"a": 1, "b": None}, search("a"))) == "passed"


def test_metadata_neither_hides_a_passages_own_fields_nor_is_hidden():
    [passage] = passages_in(
        [{"id": "u", "page_content": "Text", "metadata": {"id": "a", "content": "manual"}}]
    )
    assert (passage.id(), passage.id("metadata.id"), passage.text) == ("u", "a", "Text")


def test_what_cannot_be_graded_is_never_a_miss():
    check = Retrieval(type="retrieval", expected="gold")
    grades = [
        check.grade(item("", expected="a")),
        graded(None, search("a")),
        graded('["a", ', search("a")),
        graded({"a": "high"}, search("a")),
        graded("a", search({"text": "no id"})),
    ]
    assert {grade.outcome for grade in grades} == {"ungraded"}
    assert graded("[]", search("a")).outcome == "n/a"


def test_a_service_reports_a_retrieval_in_its_envelope():
    reply = {"output": "x", "trace": [{"kind": "retrieval", "query": "query", "passages": [{"id": "a"}]}]}
    assert read_answer(reply, None, None).trace == [search({"id": "a"})]


def test_passages_are_sources_and_their_scores_are_not():
    trace = [
        search(
            {"id": "a", "text": "It draws 40 W.", "score": 87.5, "end_char_idx": 87.5},
            {"id": "a", "text": "More."},
            "It is red.",
        )
    ]
    grounded, cites = Grounded(type="grounded", what="figures"), Citation(type="citation", fact="fact")
    assert said(grounded.grade(item("40 W", trace=trace))) == "passed"
    assert said(grounded.grade(item("87.5 W", trace=trace))) == (
        "failed: invented figure 87.5: not in the input or the retrieved passages"
    )
    outcomes = [
        cites.grade(item(f"See [{n}]", trace=trace, fact=f)).kind
        for n, f in (("a", "40 W"), (3, "red"), ("b", "red"))
    ]
    assert outcomes == ["", "", "invented citation"]
    judge = Judge(type="judge", model="m", rubric="Faithful")
    assert "It draws 40 W." in judge.question(item("x", trace=trace))["prompt"]
    blind = judge.model_copy(update={"show_passages": False})
    assert blind.question(item("x", trace=trace)) == judge.question(item("x", trace=[]))


def test_a_figure_from_an_imported_passage_is_not_invented(shared_data, tmp_path):
    project = imported(shared_data / "otlp" / "rag_earnings_agent.json", tmp_path)
    file = next(project.folder.glob("**/recorded*.jsonl")).relative_to(project.folder)
    (project.folder / "suite.yaml").unlink()
    project.configure(
        cases={"file": "labels.jsonl", "input": ["input"]},
        variants={"logged": {"type": "recorded", "file": str(file)}},
        checks={
            "figures": {"type": "grounded", "what": "figures"},
            "found": {"type": "retrieval", "expected": "'data/meta_q4_2023.txt'", "k": 1},
        },
    )
    (result,) = project.analyse().grades
    assert [said(grade) for grade in result.grades.values()] == ["passed", "passed"]
