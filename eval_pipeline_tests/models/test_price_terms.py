"""Prices by speed, tier and region. The rates are genai-prices' own, in dollars a million tokens."""

import genai_prices
import pytest

from eval_pipeline.models.concurrency import Concurrency
from eval_pipeline.models.price_terms import Terms
from eval_pipeline.models.prices import Price, Prices
from eval_pipeline.models.recorder import Recorder
from eval_pipeline.models.request import ModelRequest
from eval_pipeline.records.result import Usage
from eval_pipeline.variants.anthropic import AnthropicVariant
from eval_pipeline.variants.openai import OpenAIVariant
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.paid_projects import use_claude
from eval_pipeline_tests.support.variant_calls import Books, answer

TOKENS = {"input_tokens": 100, "output_tokens": 1000}
FAST, PRIORITY = {"speed": "fast"}, {"service_tier": "priority"}


def variant_of(model, params, **keys):
    kind, name = (AnthropicVariant, "anthropic") if "claude" in model else (OpenAIVariant, "openai")
    return kind(type=name, model=model, params=params, **keys)


def dollars(rates):
    return rates and pytest.approx((100 * rates[0] + 1000 * rates[1]) / 1e6)


@pytest.mark.parametrize("max_tokens", [1000, 20_000], ids=["at once", "streamed"])
@pytest.mark.parametrize(
    ("model", "asked", "served", "rates"),
    [
        ("claude-opus-5-5", FAST, FAST, (8, 40)),
        ("claude-opus-5-5", FAST, {"speed": "standard"}, (4, 20)),
        ("claude-opus-5-5", {}, {"inference_geo": "us"}, (4.4, 22)),
        ("claude-opus-5-5", FAST | {"inference_geo": "us"}, {}, (8.8, 44)),
        ("claude-opus-5-5", {}, PRIORITY, None),
        ("claude-sonnet-5-6", FAST, FAST, None),
        ("gpt-5.5", PRIORITY, PRIORITY, (12.5, 75)),
        ("gpt-5.5", {}, PRIORITY, (12.5, 75)),
        ("gpt-5.5", PRIORITY, {"service_tier": "default"}, (5, 30)),
        ("gpt-5.5", {"service_tier": "flex"}, {}, (2.5, 15)),
        ("gpt-5.5", {}, {"service_tier": "scale"}, None),
    ],
)
def test_the_price_is_that_of_the_terms_served(
    model_server, tmp_path, model, asked, served, rates, max_tokens
):
    model_server.script = lambda request: Say("yes", usage=TOKENS | served)
    [usage] = answer(variant_of(model, asked, max_tokens=max_tokens), tmp_path).usage
    assert (usage.model, usage.usd) == (model, dollars(rates))


def test_the_cap_holds_the_dearer_price_before_a_request_is_sent(model_server, tmp_path):
    books = Books()
    for params in ({}, FAST):
        answer(variant_of("claude-opus-5-5", params), tmp_path, books=books)
    assert books.reserved[1] == pytest.approx(2 * books.reserved[0], rel=0.001)


def test_a_price_of_your_own_holds_on_any_terms(model_server, tmp_path):
    model_server.script = lambda request: Say("yes", usage=TOKENS | PRIORITY | {"inference_geo": "us"})
    prices = {"claude-opus-5-5": Price(input=1, output=2)}
    assert answer(variant_of("claude-opus-5-5", {}), tmp_path, prices=prices).usage[0].usd == dollars((1, 2))


def test_check_and_the_dry_run_say_that_a_tier_has_no_price(project):
    use_claude(project, 1, type="openai", model="gpt-5-nano", params=PRIORITY)
    assert "gpt-5-nano has no known price" in project.cli("check").stderr
    assert "The price of gpt-5-nano is unknown" in project.cli("run", "--dry-run").output


VERTEX = (
    "https://aiplatform.googleapis.com/v1/projects/p/locations/{}/publishers/anthropic/models/{}:rawPredict"
)


@pytest.mark.parametrize(
    ("url", "body", "rates"),
    [
        (VERTEX.format("global", "claude-haiku-4-5@20251001"), b'{"max_tokens": 1}', (1, 5)),
        (VERTEX.format("us-east5", "claude-haiku-4-5@20251001"), b'{"max_tokens": 1}', (1.1, 5.5)),
        (VERTEX.format("us-east5", "claude-sonnet-4@20250514"), b'{"max_tokens": 1}', (3, 15)),
        ("https://eu.api.openai.com/v1/responses", b'{"model": "gpt-5.5"}', (5.5, 33)),
        ("https://eu.api.openai.com/v1/responses", b'{"model": "gpt-4o-mini"}', (0.15, 0.6)),
        (
            "https://shop.openai.azure.com/openai/responses",
            b'{"model": "gpt-5.5", "service_tier": "priority"}',
            None,
        ),
        (
            "https://api.openai.com/v1/responses",
            b'{"model": "gpt-5.5", "background_options": {"completion_window": "8h"}}',
            None,
        ),
    ],
)
def test_the_terms_of_your_own_codes_request_are_read_from_it(url, body, rates):
    request = ModelRequest.parse(url, body, {})
    response = request.api.read({"content": [], "output": [], "usage": TOKENS})
    assert Recorder(Prices(), Books(), Concurrency(1), ceiling=0).usage(request, response).usd == dollars(
        rates
    )


@pytest.mark.parametrize(
    "details",
    [
        {"input_tokens_details": {"cache_write_tokens_details": {"ttl_12h_tokens": 50}}},
        {"prompt_tokens_details": {"audio_tokens": 50}},
    ],
)
def test_tokens_with_a_rate_that_is_not_listed_make_the_cost_unknown(details):
    request = ModelRequest.parse("https://api.openai.com/v1/responses", b'{"model": "gpt-6.2-astra"}', {})
    responses = [request.api.read({"output": [], "usage": TOKENS | more}) for more in ({}, details)]
    costs = [
        Recorder(Prices(), Books(), Concurrency(1)).usage(request, response).usd for response in responses
    ]
    assert [cost is None for cost in costs] == [False, True]


def test_priority_is_priced_where_the_list_calls_it_fast():
    prices = Prices().at("https://api.openai.com/v1", Terms().served(PRIORITY))
    listed = genai_prices.calc_price(
        genai_prices.Usage(**TOKENS), "gpt-6-astra-healthcare", price_context={"service_tier": "fast"}
    )
    assert prices.priced(Usage("gpt-6-astra-healthcare", **TOKENS)).usd == pytest.approx(
        float(listed.total_price)
    )


@pytest.mark.parametrize("model", ["claude-opus-5-6", "claude-sonnet-5-6", "claude-haiku-5-5"])
def test_the_newest_models_have_a_price_and_the_listed_batch_price(model):
    listed = genai_prices.calc_price(
        genai_prices.Usage(**TOKENS), model, price_context={"processing": "batch"}
    )
    assert Prices().priced(Usage(model, **TOKENS, batch=True)).usd == pytest.approx(float(listed.total_price))
