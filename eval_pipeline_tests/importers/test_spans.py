import pytest

from eval_pipeline.importers.otlp import read_spans
from eval_pipeline.importers.span_tree import SpanTree
from eval_pipeline_tests.support.traces import export, imported, lines, model_span, rows, span

AGENT = {"gen_ai__operation__name": "invoke_agent"}
TOOL = {"gen_ai__operation__name": "execute_tool", "gen_ai__tool__name": "find"}


def recording(*spans):
    return SpanTree(read_spans(export(*spans))).recording()


@pytest.mark.parametrize(
    ("spans", "tokens"),
    [
        pytest.param(
            [
                span("1", None, 0, 9, gen_ai__usage__input_tokens=30, **AGENT),
                model_span("2", "1", 1, 2, 10),
                model_span("3", "1", 3, 4, 20),
            ],
            [10, 20],
            id="an agent sums up its calls",
        ),
        pytest.param([span("1", None, 0, 9, gen_ai__usage__input_tokens=30, **AGENT)], [30], id="only a sum"),
        pytest.param([model_span("1", None, 0, 9, 10), model_span("2", "1", 1, 2, 10)], [10], id="nested"),
        pytest.param([model_span("1", None, 0, 1, 10)] * 2, [10], id="exported twice"),
        pytest.param(
            [model_span("1", "lost", 0, 9, 10, name="call_llm"), model_span("2", "gone", 1, 2, 10)],
            [10],
            id="two libraries, and the span between them lost",
        ),
        pytest.param(
            [model_span("1", "r", 0, 9, 10), model_span("2", "r", 1, 2, 10)], [10, 10], id="parallel"
        ),
        pytest.param(
            [model_span("1", None, 0, 9, 10), span("2", "1", 3, 8, **TOOL), model_span("3", "2", 4, 5, 7)],
            [10, 7],
            id="a tool's own call",
        ),
        pytest.param([model_span("1", "2", 0, 9, 10), span("2", "1")], [10], id="a loop of parents"),
    ],
)
def test_each_token_counts_once(spans, tokens):
    assert [usage.all_input_tokens for usage in recording(*spans).answer.usage] == tokens


def test_a_tool_call_that_the_model_and_the_tool_both_report_counts_once():
    asks = [{"type": "tool_call", "id": f"c{n}", "name": "find", "arguments": {"n": n}} for n in (1, 2)]
    got = recording(
        span("1", None, 0, 9, **AGENT),
        model_span("2", "1", 1, 2, 10, said=asks),
        span("3", "1", 3, 4, gen_ai__tool__call__arguments={"n": 2}, error="timed out", **TOOL),
        span("4", "1", 4, 5, gen_ai__tool__call__id="c1", gen_ai__tool__call__result="here", **TOOL),
        model_span("5", "1", 6, 7, 20, said="Found one."),
    )
    assert [(s.input, s.output, s.error) for s in got.answer.trace if s.kind == "tool"] == [
        ({"n": 1}, "here", None),
        ({"n": 2}, None, "timed out"),
    ]
    assert [s.output for s in got.answer.trace if s.kind == "message"] == ["Hi", "Found one."]
    assert (got.input, got.answer.output, got.answer.seconds, got.error) == ("Hi", "Found one.", 9, None)


def test_the_outermost_chain_gives_the_question_and_the_answer():
    chain = span(
        "1", None, 0, 9, openinference__span__kind="CHAIN", input__value="2024", output__value="Done"
    )
    got = recording(chain, model_span("2", "1", 1, 2, 10, asked="A long prompt", said="A draft"))
    assert (got.input, got.answer.output) == ("2024", "Done")


def test_a_retrieval_is_a_step():
    found = {"gen_ai__retrieval__query__text": "hours", "gen_ai__retrieval__documents": [{"id": "d7"}]}
    (step,) = recording(span("1", gen_ai__operation__name="retrieval", **found)).answer.trace
    assert (step.kind, step.input, step.output) == ("retrieval", "hours", [{"id": "d7"}])


def test_only_what_the_outermost_retriever_gave_is_a_step():
    def retriever(own, parent, name):
        found = {
            "retrieval__documents__0__document__id": name,
            "retrieval__documents__0__document__content": "x",
        }
        return span(own, parent, openinference__span__kind="RETRIEVER", **found)

    (step,) = recording(retriever("1", None, "kept"), retriever("2", "1", "dropped")).answer.trace
    assert step.output == [{"id": "kept", "text": "x"}]


def test_a_failed_root_is_an_error():
    assert (
        recording(span("1", None, 0, 9, error="out of memory"), model_span("2", "1", 1, 2, 5)).error
        == "out of memory"
    )


def test_a_folder_joins_a_trace_across_files_and_says_what_it_left_out(tmp_path):
    (folder := tmp_path / "traces").mkdir()
    (folder / "a.jsonl").write_text(
        lines(export(model_span("2", "1", 1, 2, 10)), export(span("9", trace="b2")))
    )
    (folder / "b.json").write_text(
        lines(export(span("1", None, 0, 9), model_span("3", "1", 3, 4, 5, said="Bye")))
    )
    project = imported(folder, tmp_path)
    assert [row["output"] for row in rows(project)] == ["Bye"]
    assert project.summary.input_tokens == 15
    assert project.summary.notes[0] == "left out 1 trace with nothing of a model, a tool or an agent."


def test_messages_in_span_events():
    def event(name, content):
        return {
            "name": name,
            "attributes": [{"key": "gen_ai.event.content", "value": {"stringValue": content}}],
        }

    events = [
        event("gen_ai.user.message", '{"content": "Hi"}'),
        event("gen_ai.choice", '{"message": {"content": "Hello"}}'),
    ]
    got = recording(span("1", gen_ai__operation__name="chat") | {"events": events})
    assert (got.input, got.answer.output) == ("Hi", "Hello")
