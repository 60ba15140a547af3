"""The environment's credentials go only to the provider, or to the server that the environment names."""

import pytest

from eval_pipeline.models.ask import ModelChoice
from eval_pipeline.models.provider import Endpoint
from eval_pipeline.records.problems import Fatal
from eval_pipeline_tests.models.test_client import ask
from eval_pipeline_tests.support.model_server import KEY, Say
from eval_pipeline_tests.support.paid_projects import VERDICT

SERVED = {
    "anthropic": {"model": "claude-haiku-4-5"},
    "openai": {"model": "gpt-4o-mini", "provider": "openai"},
    "bedrock": {"model": "us.anthropic.claude-haiku-4-5-20251001-v1:0", "platform": "bedrock"},
    "vertex": {"model": "claude-haiku-4-5@20251001", "platform": "vertex"},
    "azure": {"model": "gpt-4o-mini", "provider": "openai", "platform": "azure"},
}
PRIVATE = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID"),
    *("OPENAI_PROJECT_ID", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", "AWS_ACCESS_KEY_ID"),
    *("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"),
)


@pytest.fixture
def other(model_server, monkeypatch):
    """A server that the environment does not name, while that holds every kind of credential."""
    headers = "X-Team: private-1\nAuthorization: Bearer private-2\nx-api-key: private-3"
    variables = {
        **dict.fromkeys(PRIVATE, "private-0"),
        **dict.fromkeys(("ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS"), headers),
        **dict.fromkeys(("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"), f"{model_server.url}/usual"),
        "AWS_REGION": "us-east-1",
        "CLOUD_ML_REGION": "global",
        "ANTHROPIC_VERTEX_PROJECT_ID": "shop",
        "OPENAI_API_VERSION": "2024-10-21",
        "ITS_KEY": KEY,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return model_server


@pytest.mark.parametrize("served", SERVED)
@pytest.mark.parametrize("variable", [None, "ITS_KEY"])
def test_a_server_that_only_the_suite_names_gets_only_the_key_named_for_it(other, served, variable):
    other.script = lambda request: "ok"
    assert ask(ModelChoice(**SERVED[served], base_url=other.url, api_key_env=variable)).text == "ok"
    [sent] = [str(dict(request.headers)) for request in other.requests]
    assert ("private" in sent, KEY in sent) == (False, bool(variable))


@pytest.mark.parametrize("served", ["anthropic", "openai"])
def test_the_environments_own_server_gets_its_credentials_however_it_is_named(other, monkeypatch, served):
    other.script = lambda request: "ok"
    monkeypatch.setenv(f"{served.upper()}_BASE_URL", other.url)
    ask(ModelChoice(**SERVED[served], base_url=f"{other.url}/"))
    assert "private-1" in str(dict(other.requests[0].headers))


@pytest.mark.parametrize("batch", [False, True])
def test_no_model_of_a_run_is_sent_the_environments_key(project, other, batch):
    other.script = lambda request: Say(
        "ham", value={"reason": "Fine.", "verdict": "pass"} if request.schema else None
    )
    served = {"model": "claude-haiku-4-5", "base_url": other.url}
    project.cases(2)
    project.configure(
        variants={"mine": {"type": "anthropic", **served}},
        checks={"verdict": VERDICT, "tone": {"type": "judge", "rubric": "Polite.", **served}},
    )
    assert project.run(batch=batch).cases.ok == 2
    assert len(other.requests) >= 2
    assert not any("private" in str(dict(request.headers)) for request in other.requests)


def test_a_refusal_says_how_to_give_that_server_a_key(other):
    other.script = lambda request: Say(status=401)
    with pytest.raises(Fatal, match=r"No key was sent.*add `api_key_env`.*Or set OPENAI_BASE_URL"):
        ask(ModelChoice(**SERVED["openai"], base_url=other.url))


@pytest.mark.parametrize(
    ("provider", "platform", "address", "is_third_party"),
    [
        ("openai", None, "https://api.openai.com/v1", False),
        ("openai", None, "https://eu.api.openai.com/v1", False),
        ("openai", None, "http://api.openai.com/v1", True),
        ("openai", None, "https://api.openai.com.shop.test/v1", True),
        ("openai", None, "https://api.openai.com@shop.test/v1", True),
        ("openai", None, "https://api.anthropic.com/v1", True),
        ("openai", "azure", "https://shop.openai.azure.com", True),
        ("anthropic", None, "https://api.anthropic.com", False),
        ("anthropic", "bedrock", "https://bedrock-runtime.eu-west-1.amazonaws.com", False),
        ("anthropic", "bedrock", "https://bedrock-runtime.s3.amazonaws.com", True),
        ("anthropic", "vertex", "https://us-east5-aiplatform.googleapis.com/v1", False),
    ],
)
def test_only_the_providers_own_hosts_are_the_provider(provider, platform, address, is_third_party):
    assert Endpoint(provider, "m", address, platform=platform).is_third_party is is_third_party
