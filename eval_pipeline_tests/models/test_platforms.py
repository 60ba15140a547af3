"""Bedrock, Vertex and Azure through the SDKs' own clients; prices by provider; what `check` refuses."""

import pytest

from eval_pipeline.models import anthropic_api, openai_api
from eval_pipeline.models.prices import Prices
from eval_pipeline.models.provider import Endpoint, RequestSettings
from eval_pipeline.records.result import Usage
from eval_pipeline.variants.anthropic import AnthropicVariant
from eval_pipeline.variants.openai import OpenAIVariant
from eval_pipeline_tests.support.model_server import KEY, Say
from eval_pipeline_tests.support.paid_projects import VERDICT, use_claude
from eval_pipeline_tests.support.variant_calls import answer

CLOUDS = {
    "bedrock": ("anthropic", "us.anthropic.claude-haiku-4-5-20251001-v1:0", "/model/us.anthropic", 6.6),
    "vertex": ("anthropic", "claude-haiku-4-5@20251001", "/projects/shop/locations/global/", 6),
    "azure": ("openai", "gpt-4o-mini", "/openai/deployments/gpt-4o-mini/chat/completions?api-version=", 0.75),
}
"""The provider, a model, the start of its path, and the dollars for a million tokens in and out."""
CLIENTS = {
    "bedrock": "anthropic.AnthropicBedrock()).messages",
    "vertex": "anthropic.AnthropicVertex(access_token='made-up')).messages",
    "azure": "openai.AzureOpenAI()).chat.completions",
}
TOKENS = {"input_tokens": 100, "output_tokens": 100}


@pytest.fixture
def clouds(model_server, monkeypatch):
    addresses = ("ANTHROPIC_BEDROCK_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL", "AZURE_OPENAI_ENDPOINT")
    variables = dict.fromkeys(addresses, model_server.url) | {
        **dict.fromkeys(("AWS_BEARER_TOKEN_BEDROCK", "AZURE_OPENAI_API_KEY", "CLOUD_KEY"), KEY),
        "AWS_REGION": "us-east-1",
        "CLOUD_ML_REGION": "global",
        "ANTHROPIC_VERTEX_PROJECT_ID": "shop",
        "OPENAI_API_VERSION": "2024-10-21",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    verdict = {"reason": "Fine.", "verdict": "pass"}
    model_server.script = lambda request: Say("spam", value=verdict if request.schema else None, usage=TOKENS)
    return model_server


@pytest.mark.parametrize("platform", CLOUDS)
@pytest.mark.parametrize("max_tokens", [200, 20_000], ids=["at once", "streamed"])
def test_a_cloud_serves_a_variant_and_a_judge_at_its_own_price(project, clouds, platform, max_tokens):
    provider, model, path, price = CLOUDS[platform]
    served = {"model": model, "platform": platform, "max_tokens": max_tokens, "api_key_env": "CLOUD_KEY"}
    project.cases(1)
    project.configure(
        variants={"mine": {"type": provider, **served}},
        checks={
            "verdict": VERDICT,
            "tone": {"type": "judge", "rubric": "Polite.", "provider": provider, **served},
        },
    )
    report = project.run(max_cost=1)
    assert (report.metrics["pass_rate"].value, report.cost.usd) == (1, pytest.approx(2 * price / 10_000))
    assert [request.path.startswith(path) for request in clouds.requests] == [True, True]
    assert KEY in str(clouds.requests[0].headers)


@pytest.mark.parametrize("platform", CLOUDS)
@pytest.mark.parametrize("stream", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_clouds_client_is_metered(project, clouds, platform, stream):
    provider, model, _, price = CLOUDS[platform]
    said = f'model="{model}", max_tokens=200, messages=[{{"role": "user", "content": text}}], stream={stream}'
    call = f"reply = meter({CLIENTS[platform]}.create({said})"
    project.agent(f"import {provider}\nfrom eval_pipeline import meter\n{call}\nlist(reply)\nreturn 'spam'")
    report = project.run(limit=1, max_cost=1)
    assert (report.cases.ok, report.cost.usd) == (1, pytest.approx(price / 10_000))


@pytest.mark.parametrize(
    ("platform", "unset"),
    [("bedrock", "AWS_BEARER_TOKEN_BEDROCK"), ("vertex", "CLOUD_KEY"), ("azure", "OPENAI_API_VERSION")],
)
def test_a_cloud_that_is_not_set_up_stops_the_run_with_the_remedy(
    project, clouds, monkeypatch, platform, unset
):
    for name in (unset, "AWS_ACCESS_KEY_ID", "AWS_PROFILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(project.folder / "none"))
    use_claude(project, 3, type=CLOUDS[platform][0], model=CLOUDS[platform][1], platform=platform)
    report = project.run()
    assert (report.cases.missing, report.cost.total.unconfirmed_usd, clouds.requests) == (3, 0, [])
    assert f"on {platform} (" in report.stopped["variant"].message


@pytest.mark.parametrize(
    ("model", "params", "version"),
    [
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", {"temperature": 0}, "bedrock-2023-05-31"),
        ("us.anthropic.claude-opus-4-6-v1", {}, "bedrock-2023-05-31"),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", {}, "bedrock-2023-05-31"),
        ("arn:aws:bedrock:us-east-1:1:application-inference-profile/a1", {}, "bedrock-2023-05-31"),
        ("global.anthropic.claude-opus-4-7", {}, "2026-10-21"),
        ("global.anthropic.claude-opus-5", {}, "2026-10-21"),
        ("global.anthropic.claude-opus-5", {"anthropic_version": "bedrock-2023-05-31"}, "bedrock-2023-05-31"),
    ],
)
def test_bedrock_gets_a_version_that_it_has_for_the_model(clouds, tmp_path, model, params, version):
    variant = AnthropicVariant(type="anthropic", model=model, platform="bedrock", params=params)
    assert variant.rejections(tmp_path) == []
    answer(variant, tmp_path)
    assert clouds.requests[0].body["anthropic_version"] == version


@pytest.mark.parametrize("platform", ["bedrock", "vertex"])
def test_on_a_cloud_the_cache_mark_is_on_the_last_block_alone(clouds, tmp_path, platform):
    keys = {"model": CLOUDS[platform][1], "platform": platform, "api_key_env": "CLOUD_KEY"}
    variant = AnthropicVariant(type="anthropic", turns="said", cache="1h", **keys)
    answer(variant, tmp_path, {"said": ["one", "two"]})
    body, mark = clouds.requests[1].body, {"type": "ephemeral", "ttl": "1h"}
    assert body["messages"][-1]["content"] == [{"type": "text", "text": "two", "cache_control": mark}]
    assert str(body).count("cache_control") == 1


def test_azure_serves_the_responses_api(clouds, tmp_path):
    assert (
        answer(OpenAIVariant(type="openai", model="gpt-5.5-pro", platform="azure"), tmp_path).output == "spam"
    )
    [request] = clouds.requests
    assert (request.path, request.body["model"]) == (
        "/openai/responses?api-version=2024-10-21",
        "gpt-5.5-pro",
    )


def test_betas_reach_anthropic_in_a_header_with_that_of_fast_mode(model_server, tmp_path):
    params = {"speed": "fast", "anthropic_beta": ["other-beta"]}
    answer(AnthropicVariant(type="anthropic", model="claude-opus-5", params=params), tmp_path)
    [request] = model_server.requests
    assert request.headers["anthropic-beta"] == "fast-mode-2026-02-01,other-beta"
    assert "anthropic_beta" not in request.body


def test_a_base_url_keeps_its_api_version(project, model_server):
    address = f"{model_server.url}/openai/deployments/d?api-version=2024-10-21"
    use_claude(project, 1, type="openai", base_url=address, api_key_env="OPENAI_API_KEY")
    project.run()
    [request] = model_server.requests
    assert request.path == "/openai/deployments/d/chat/completions?api-version=2024-10-21"
    assert request.headers["api-key"] == KEY


GATEWAY = "http://gateway.test/v1"


@pytest.mark.parametrize(
    ("model", "server", "usd"),
    [
        ("text-embedding-3-small", GATEWAY, 0.02),
        ("anthropic/claude-haiku-4.5", "https://openrouter.ai/api/v1", 1),
        ("openai/gpt-4o-mini", GATEWAY, 0.15),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", GATEWAY, 1.1),
        ("gemini-2.5-flash", GATEWAY, 0.3),
        ("gpt-4o-mini", "https://api.groq.com/openai/v1", None),
        ("microsoft/phi-4", GATEWAY, None),
        ("deepseek-r1:8b", GATEWAY, None),
        ("deepseek-r1", "http://localhost:11434/v1", None),
        ("openai/gpt-oss-20b", GATEWAY, None),
    ],
)
def test_a_price_is_that_of_the_server(model, server, usd):
    assert Prices().at(server).priced(Usage(model, 10_000)).usd == (usd and pytest.approx(usd / 100))


def test_check_and_the_first_line_say_that_a_model_has_no_price(project, model_server):
    use_claude(project, 1, model="claude-next")
    project.run()
    for said in (project.said[0], project.cli("check").stderr):
        assert "claude-next has no known price, so the cap counts it at the dearest known" in said


def holding(part):
    return {"type": "object", "properties": {"counts": part}, "required": ["counts"]}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"output_schema": holding({"type": "object", "additionalProperties": {"type": "integer"}})},
            "free keys",
        ),
        ({"output_schema": holding({"type": "object"})}, '"counts" is an object with free keys'),
        ({"output_schema": holding({})}, "has no type"),
        ({"output_schema": holding({"$ref": "#/definitions/P"})}, "names nothing"),
        ({"output_schema": holding({"type": "string"}) | {"anyOf": [{"type": "null"}]}}, "would be lost"),
        ({"type": "openai", "model": "gpt-4o", "output_schema": {"type": "array"}}, "only an object"),
        ({"output_schema": holding({"$ref": "#"})}, "refers to itself"),
        ({"params": {"output_config": {"effort": "low"}}}, "takes no effort"),
        ({"params": {"temperature": 0}}, "no longer takes temperature"),
        ({"params": {"stop_sequence": ["x"]}}, 'Did you mean "stop_sequences"'),
        ({"params": {"thinking": {"type": "enabled", "budget_tokens": 2000}}}, "less than max_tokens"),
        ({"model": "claude-opus-5-5", "params": {"thinking": {"type": "disabled"}}}, "effort"),
        ({"type": "openai", "model": "o3", "temperature": 0}, "takes no temperature"),
    ],
)
def test_what_the_provider_would_reject_is_refused_for_that_variant_alone(
    project, model_server, keys, message
):
    fine = {"type": "anthropic", "model": "claude-haiku-4-5", "max_tokens": 200}
    project.configure(variants={"odd": fine | keys, "fine": fine})
    for result in (project.cli("check"), project.cli("run", "--dry-run")):
        assert (result.exit_code, message in result.stderr) == (2, True)
    assert project.run("fine", limit=1).cases.ok == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"params": {"top_p": 1}}, "no longer takes"), ({"platform": "azure"}, "goes with openai")],
)
def test_a_judges_settings_are_checked_too(project, keys, message):
    project.configure(
        checks={"tone": {"type": "judge", "model": "claude-haiku-4-5", "rubric": "Polite.", **keys}}
    )
    assert message in project.cli("check").stderr


def test_definitions_reach_anthropic_under_their_newer_name():
    fitted = anthropic_api.fit_schema(
        holding({"$ref": "#/definitions/P"}) | {"definitions": {"P": {"type": "string"}}}
    )
    assert (fitted["properties"]["counts"], fitted["$defs"]) == (
        {"$ref": "#/$defs/P"},
        {"P": {"type": "string"}},
    )


@pytest.mark.parametrize(
    ("schema", "strict"),
    [
        (holding({"type": "string"}), True),
        (holding({"oneOf": [{"type": "string"}, {"type": "number"}]}), False),
        (holding({}), False),
        ({"type": "array", "items": {"type": "string"}}, False),
    ],
)
def test_only_what_strict_mode_takes_is_sent_as_strict(schema, strict):
    ask = RequestSettings(10, schema=openai_api.fit_schema(schema))
    assert (
        openai_api.body(Endpoint("openai", "m"), ask, [])["response_format"]["json_schema"]["strict"]
        is strict
    )
