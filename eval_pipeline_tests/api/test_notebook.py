"""Real kernels."""

import os
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
INTERRUPTED = """
import os, signal, threading
from eval_pipeline import Suite, evaluate, trace
from pydantic import BaseModel

class Reply(BaseModel):
    team: str

seen, kernel_pid = [], os.getpid()

async def slow(text):
    seen.append(text)
    trace.event("asked")
    if text == tickets.text.iloc[2] and not os.path.exists(".interrupted"):
        open(".interrupted", "w").close()
        os.kill(kernel_pid, signal.SIGINT)
        await asyncio.sleep(1)
    return Reply(team="billing")

import asyncio
await asyncio.sleep(0)
other = Suite("other", tickets[:6], "text", {"slow": slow}, run={"concurrency": 1})
try:
    evaluate(other)
except KeyboardInterrupt:
    print("stopped after", len(seen))
"""


def executed(*more):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(ROOT / "docs" / "notebook.ipynb", as_version=4)
    notebook.cells += map(nbformat.v4.new_code_cell, more)
    NotebookClient(notebook, timeout=500).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def printed(outputs, stream):
    return "".join(output.text for output in outputs if output.get("name") == stream)


def test_the_example_ends_on_a_comparison_and_a_second_execution_calls_nothing(here, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(here / ".ipython"))
    first = executed(INTERRUPTED, "print('resumed with', evaluate(other).cases.reused, 'of', len(seen))")
    second = executed()
    assert "80 calls in this kernel" in printed(first, "stdout")
    assert "stopped after 3\n" in printed(first, "stdout")
    assert "resumed with 3 of 6" in printed(first, "stdout")
    assert "\n0 calls in this kernel" in printed(second, "stdout")
    assert printed(first + second, "stderr") == ""
    for outputs, has_bar in ((first, True), (second, False)):
        pages = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
        assert "Fix this first: no keyword matched" in pages
        assert "no keyword matched: better, 12 to 0 cases" in pages
        assert ('<progress value="40" max="40">' in pages) is has_bar
