"""Agents on real frameworks, with no line of ours. The packages are installed on first use."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.servers import keep_bytecode

pytestmark = pytest.mark.slow

AGENTS = Path(__file__).with_name("agents")
PACKAGES = (
    *("pydantic-ai-slim[openai]==2.85.0", "langgraph==1.3.6", "langchain-openai==1.8.11"),
    *("openai-agents==0.30.0", "litellm==1.115.1", "openai==3.77.0"),
)
QUIET = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_TELEMETRY": "False",
    "OTEL_SDK_DISABLED": "true",
}
USD = (20_000 * 0.15 + 1000 * 0.6) / 1e6


@pytest.fixture(scope="session")
def installed():
    folder, uv = Path(sys.prefix) / "frameworks", Path(sys.executable).with_name("uv")
    with FileLock(f"{folder}.lock"):
        if not (folder / "ready").exists():
            subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, folder], check=True)
            subprocess.run([uv, "pip", "install", "--quiet", "--python", folder, *PACKAGES], check=True)
            subprocess.run(
                ["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", "openai@6.49.0"], check=True
            )
            (folder / "ready").touch()
    return folder


def shop_model(request):
    """Looks the order up, and then answers in words that are never the same twice."""
    sent = str(request.body.get("input") or request.body["messages"])
    order, has_looked = re.search(r"A\d+", sent)[0], "call_id" in sent
    text, tools = (f"Reply {request.number}.", []) if has_looked else ("", [("look_up", {"order": order})])
    return Say(text, tools=tools, usage={"input_tokens": 20_000, "output_tokens": 1000})


@pytest.mark.parametrize("name", ["pydantic_ai", "langgraph", "openai_agents", "litellm", "node"])
def test_it_stops_at_the_cap_gives_its_tool_calls_and_the_exact_bill_and_is_replayed(
    project, model_server, installed, monkeypatch, name
):
    for variable, value in QUIET.items():
        monkeypatch.setenv(variable, value)
    keep_bytecode(monkeypatch)
    shutil.copytree(AGENTS, project.folder, dirs_exist_ok=True)
    (project.folder / "node_modules").symlink_to(installed / "node_modules")
    file = "on_node.mjs" if name == "node" else f"on_{name}.py"
    python = {"type": "python", "function": f"{file}:answer", "python": str(installed / "bin" / "python")}
    project.labels([(n, f"Where is A{n}?") for n in range(1, 7)], header=("id", "text"))
    project.configure(
        variants={"mine": {"type": "command", "command": ["node", file]} if name == "node" else python},
        checks={"clean": {"type": "no_tool_errors"}},
    )
    model_server.script = shop_model

    capped = project.run(max_cost=0.04, concurrency=1)
    assert (capped.exit_code(), capped.cases.errored) == (3, 0)
    assert 0 < len(model_server.requests) * USD == pytest.approx(capped.cost.usd) and capped.cost.usd <= 0.04

    analysis = project.analyse(concurrency=2)
    traces = analysis.view.traces([row.result.id for row in analysis.view.rows])
    called = [
        [(s.name, s.input) for s in traces[row.result.id] if s.kind == "tool"] for row in analysis.view.rows
    ]
    assert called == [[("look_up", {"order": f"A{n}"})] for n in range(1, 7)]
    assert [graded.grades["clean"].outcome for graded in analysis.grades] == ["passed"] * 2 + ["failed"] + [
        "passed"
    ] * 3
    assert (len(model_server.requests), project.json("report")["cost"]["usd"]) == (
        12,
        pytest.approx(12 * USD),
    )

    project.write(file, (project.folder / file).read_text(encoding="utf-8") + "\n")
    again = project.run(concurrency=1)
    assert (again.run.name, again.cost.paid_usd, len(model_server.requests)) == ("mine-2", 0, 12)
    assert [row.result.output for row, _ in again.results] == [
        row.result.output for row in analysis.view.rows
    ]
