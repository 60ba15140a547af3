"""`meter` and the repeat guard, which an app may keep in production."""

import subprocess
import sys
from pathlib import Path

import openai
import pytest

import eval_pipeline
from eval_pipeline import RepeatGuard, meter
from eval_pipeline.runtime import call_log, interception


def test_outside_an_evaluation_the_request_is_untouched(model_server):
    interception.intercept()
    asked = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Hi"}], "stream": True}
    chunks = meter(openai.OpenAI()).chat.completions.create(**asked)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "ok"
    assert model_server.requests[0].body == asked


def test_only_a_client_can_be_metered():
    with pytest.raises(TypeError, match="not str"):
        meter("client")


def test_the_guard_refuses_the_third_identical_call_in_a_row(monkeypatch):
    monkeypatch.setattr(call_log, "active", lambda log=call_log.CallLog(None, None, ""): log)  # noqa: B008
    guard = RepeatGuard()
    calls = [{"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1, "b": 2}, {"a": 2}, {"a": 1, "b": 2}]
    assert [bool(guard.refusal("look", call)) for call in calls] == [False, False, True, False, False]
    assert [(step["kind"], step["name"]) for step in call_log.active().trace] == [("event", "repeat_guard")]


def test_meter_and_guard_need_only_the_standard_library():
    root = Path(eval_pipeline.__file__).parents[1]
    code = "from eval_pipeline import meter, RepeatGuard; print(meter.__name__)"
    done = subprocess.run([sys.executable, "-S", "-c", code], cwd=root, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("meter\n", "")
