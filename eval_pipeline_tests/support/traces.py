"""Transcripts and OTLP exports to import or follow."""

import json
from datetime import datetime
from pathlib import Path

from eval_pipeline.importers.importing import import_suite
from eval_pipeline.suite.follow import FieldNames
from eval_pipeline_tests.support.projects import Project

SAMPLES = Path(__file__).parents[1] / "importers" / "samples"


def chat(case_id, question="Where is my order?", answer="On its way.", **fields):
    messages = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    return ({} if case_id is None else {"id": case_id}) | {"messages": messages} | fields


def inspect_log(*scores, **about):
    """One sample, with an epoch for each score."""
    samples = [
        chat(1, input="q", epoch=epoch, scores={"match": {"value": score}})
        for epoch, score in enumerate(scores, 1)
    ]
    usual = {"task": "t", "task_id": "A", "model": "openai/gpt-4o", "created": "2026-03-02T12:00:00"}
    return {"status": "success", "eval": usual | about, "samples": samples}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def span(
    span_id, parent=None, start=0, end=1, *, trace="a1", name="span", error=None, at="2026-03-01", **keys
):
    """In an attribute's name, two underscores stand for a dot."""
    base = int(datetime.fromisoformat(f"{at}T12:00:00Z").timestamp())
    return {
        "traceId": trace,
        "spanId": span_id,
        "parentSpanId": parent,
        "name": name,
        "startTimeUnixNano": str((base + start) * 10**9),
        "endTimeUnixNano": str((base + end) * 10**9),
        "status": {"code": 2, "message": error} if error else {},
        "attributes": [
            {"key": key.replace("__", "."), "value": _typed(value)} for key, value in keys.items()
        ],
    }


def model_span(span_id, parent, start, end, tokens, asked="Hi", said="Hello", **keys):
    parts = [{"type": "text", "content": said}] if isinstance(said, str) else said
    return span(
        span_id,
        parent,
        start,
        end,
        gen_ai__operation__name="chat",
        gen_ai__request__model="gpt-4o-mini",
        gen_ai__usage__input_tokens=tokens,
        gen_ai__usage__output_tokens=1,
        gen_ai__input__messages=[{"role": "user", "parts": [{"type": "text", "content": asked}]}],
        gen_ai__output__messages=[{"role": "assistant", "parts": parts}],
        **keys,
    )


def export(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def imported(source, folder, pass_at=None, **fields):
    """The new suite, with what `import` said in `.summary`. `source` is a path, or a file's text."""
    if isinstance(source, str):
        (folder / "log.json").write_text(source, encoding="utf-8")
        source = folder / "log.json"
    project = Project(folder / "imported")
    project.summary = import_suite(source, project.folder, FieldNames(**fields), pass_at)
    return project


def rows(project, name="results/recorded.jsonl"):
    return [
        json.loads(line) for line in (project.folder / name).read_text(encoding="utf-8").split("\n") if line
    ]


def _typed(value):
    if isinstance(value, int):
        return {"intValue": str(value)}
    return {"stringValue": value if isinstance(value, str) else json.dumps(value)}
