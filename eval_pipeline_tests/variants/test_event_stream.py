import json

import pytest

from eval_pipeline.records.problems import CallError
from eval_pipeline.variants.http import HttpVariant
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.variant_calls import answer

DONE = "data: [DONE]\n\n"


def events(*values):
    return "".join(f"data: {json.dumps(value)}\n\n" for value in values)


def chunk(text, **more):
    return {"choices": [{"delta": {"content": text}, **more}]}


@pytest.fixture
def streamed(model_server, tmp_path):
    def ask(body, content_type="text/event-stream", **keys):
        model_server.script = lambda request: Say(body=body, headers={"content-type": content_type})
        return answer(HttpVariant(type="http", url=model_server.url + "/ask", **keys), tmp_path)

    return ask


CLAUDE = events(
    {"type": "message_start", "message": {"model": "claude-haiku-4-5", "usage": {"input_tokens": 7}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    *({"type": "content_block_delta", "index": 0, "delta": {"text": text}} for text in ("It is Os", "lo.")),
    {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": {"output_tokens": 3}},
)


@pytest.mark.parametrize(
    ("body", "keys"),
    [
        (events(chunk("It is Os"), chunk("lo.")) + DONE, {}),
        (events(chunk("It is Os"), chunk("lo.", finish_reason="stop")), {"content_type": "text/plain"}),
        (events(chunk("It is Os"), chunk("lo.")).replace("\n\n", "\n") + DONE, {}),
        (": ping\r\n\r\ndata: It is\r\n\r\ndata:  Oslo.\r\n\r\nevent: done\r\ndata: bye\r\n\r\n", {}),
        (events("It is Os", "lo.") + DONE, {}),
        (events({"status": "busy"}, {"output": "It is Os"}, {"output": "lo."}), {}),
        (events({"t": "It"}, {"t": "It is"}, {"t": "It is Oslo."}), {"output": "t"}),
        (
            events({"type": "token", "t": "It is Oslo."}, {"type": "final", "t": "It is Oslo."}),
            {"output": "t"},
        ),
        ('{"t": "It is Os"}\n{"t": "lo."}\n', {"output": "t", "content_type": "application/x-ndjson"}),
        ('{"output": "It is Oslo."}', {}),
    ],
)
def test_a_stream_is_put_together(streamed, body, keys):
    assert streamed(body, **keys).output == "It is Oslo."


def test_a_stream_reports_its_usage_its_stop_and_its_trace(streamed):
    got = streamed(CLAUDE)
    assert (got.output, got.stop) == ("It is Oslo.", "truncated")
    assert [(usage.input_tokens, usage.output_tokens) for usage in got.usage] == [(7, 3)]
    got = streamed(events({"output": {"n": 1}}, {"trace": [{"name": "look"}]}))
    assert (got.output, [step.name for step in got.trace]) == ({"n": 1}, ["look"])


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('event: error\ndata: {"error": {"message": "overloaded"}}\n\n', "reports an error: .*overloaded"),
        ("data: It is\n\nevent: error\ndata: lost\n\n", "reports an error: lost"),
        (events(chunk("It is"), {"type": "error", "errorText": "lost"}) + DONE, "reports an error"),
        (events(chunk("It is")), "cut short"),
        (events({"output": "It is"}) + 'data: {"outp', "cut short"),
        (events({"t": "It is"}), "Set `output`"),
        ("event: thought\ndata: Hmm\n\nevent: token\ndata: Oslo\n\n", "thought, token"),
        (DONE, "empty"),
    ],
)
def test_a_stream_with_no_whole_answer_is_an_error(streamed, body, cause):
    with pytest.raises(CallError, match=cause):
        streamed(body)
