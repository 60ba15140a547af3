from dataclasses import replace

import genai_prices
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eval_pipeline.models.prices import Price, Prices
from eval_pipeline.records.result import Usage

PRICES = Prices()
EXAMPLE = Usage("claude-sonnet-4-5", input_tokens=3, cache_write_tokens=12_304, output_tokens=550)


def test_cache_writes_have_their_own_price():
    assert PRICES.priced(EXAMPLE).usd == 0.054399


def test_a_batch_costs_half():
    assert PRICES.priced(replace(EXAMPLE, batch=True)).usd == 0.0271995


def test_an_unknown_price_is_none_and_never_zero():
    assert PRICES.priced(Usage("my-model", 100, 100)).usd is None
    assert PRICES.worst_case("my-model", 100, 100) is None
    assert not PRICES.knows("my-model")


def test_a_reported_cost_is_kept():
    assert PRICES.priced(replace(EXAMPLE, usd=0.5)).usd == 0.5


def test_the_suites_price_overrides_the_list():
    prices = Prices({"claude-sonnet-4-5": Price(input=1, output=2), "local": Price(input=0, output=0)})
    assert prices.priced(EXAMPLE).usd == pytest.approx((3 + 12_304 * 1.25 + 1100) / 1e6)
    assert prices.priced(Usage("local", 5, 5)).usd == 0


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.sampled_from(["claude-sonnet-4-5", "claude-opus-4-6", "gpt-5.4"]),
    *[st.integers(0, 150_000)] * 4,
)
def test_prices_equal_the_librarys_across_tiers_and_stay_under_the_worst_case(
    model, sent, read, written, output
):
    usage = PRICES.priced(Usage(model, sent, output, read, written))
    theirs = genai_prices.Usage(
        input_tokens=usage.all_input_tokens,
        output_tokens=output,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
    assert usage.usd == pytest.approx(float(genai_prices.calc_price(theirs, model).total_price))
    assert usage.usd <= PRICES.worst_case(model, usage.all_input_tokens, output) + 1e-12
