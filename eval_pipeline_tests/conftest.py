from pathlib import Path

import pytest

from eval_pipeline.cli import collect_garbage_seldom
from eval_pipeline.runtime.secrets import notice_environment
from eval_pipeline_tests.support.projects import Project

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"

collect_garbage_seldom()


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return SHARED_DATA


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Each test has machine state of its own, and no way to a real provider."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("EVAL_PIPELINE_HOME", str(folder))
    monkeypatch.setenv("EVAL_PIPELINE_AUTHOR", "tester")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(folder / "no-credentials.json"))
    for name in (
        "EVAL_PIPELINE_DB",
        "DAGSTER_HOME",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "OPENAI_API_KEY",
    ):
        monkeypatch.delenv(name, raising=False)
    notice_environment()
    return folder


@pytest.fixture
def project(tmp_path):
    """Ten cases, half of them spam, and an agent that calls everything spam. `.down` is for outages."""
    project = Project(tmp_path / "inbox")
    project.configure(
        cases={"file": "labels.csv", "input": ["text"]},
        variants={"mine": {"type": "python", "function": "agent.py:answer", "ignore": [".down"]}},
        checks={"verdict": {"type": "label", "expected": "label"}},
    )
    project.cases(10)
    project.agent('return "spam"')
    return project


@pytest.fixture
def model_server(monkeypatch):
    """A loopback model server that both SDKs point at. Set its `script`."""
    from eval_pipeline_tests.support.variant_calls import served

    with served(monkeypatch) as server:
        yield server
