import json
from collections import Counter

import numpy as np
import pytest
from pytest import approx
from scipy.special import stdtrit
from scipy.stats import binomtest

from eval_pipeline.stats.critical import corrected_level, t_value
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.rates import pass_all, pass_any, rate, wilson

AIRLINE = np.repeat([0, 1, 2, 3, 4], [14, 12, 10, 4, 10])


@pytest.mark.parametrize(
    ("passed", "n", "low", "high"),
    [
        (40, 50, 0.6696, 0.8876),
        (81, 263, 0.2553, 0.3662),
        (15, 148, 0.0624, 0.1605),
        (0, 20, 0, 0.1611),
        (1, 29, 0.0061, 0.1718),
    ],
)
def test_wilson_matches_published_values(passed, n, low, high):
    got = wilson(passed, n)
    assert (got.value, got.low, got.high) == approx((passed / n, low, high), abs=5e-5)


def test_no_cases_give_no_value():
    assert wilson(0, 0) == rate([], []) == rate([0], [0]) == Estimate(None, 0, 1, "wilson")


def test_more_passes_than_cases_are_refused():
    with pytest.raises(ValueError, match="3 of 2"):
        wilson(3, 2)


def test_one_try_a_case_is_plain_wilson():
    assert rate([1, 1, 0, 0, np.nan], [1, 1, 1, 0, 1]) == wilson(2, 3)


def test_each_case_weighs_one_however_often_it_was_tried():
    assert rate([9, 0], [9, 1]).value == 0.5


@pytest.mark.parametrize("passed", [0, 12, 20])
def test_repeats_that_always_agree_add_no_precision(passed):
    got, once = rate([5] * passed + [0] * (20 - passed), [5] * 20), wilson(passed, 20)
    assert (got.low, got.high) == approx((once.low, once.high))


def test_repeats_are_never_worth_more_than_independent_tries():
    got, apart = rate([2] * 50, [4] * 50), wilson(100, 200)
    assert (got.low, got.high) == approx((apart.low, apart.high))


def test_tau_bench_has_the_standard_error_by_task_not_by_row():
    got = rate(AIRLINE, np.full(50, 4))
    assert got.value == approx(0.42)
    assert (got.high - got.low) / 2 / 1.96 == approx(0.052, abs=0.001)


def test_tau_bench_gives_its_published_pass_k(shared_data):
    runs = json.loads((shared_data / "tau-bench/gpt-4o-airline.json").read_text(encoding="utf-8"))
    passes = Counter()
    for run in runs:
        passes[run["task_id"]] += run["reward"]
    got = [pass_all(list(passes.values()), np.full(50, 4), k).mean() for k in (1, 2, 3, 4)]
    assert got == approx([0.420, 0.273, 0.220, 0.200], abs=5e-4)


def test_pass_k_needs_k_tries():
    assert pass_all([2, 1, 1], [4, 4, 1], 2) == approx([1 / 6, 0, np.nan], nan_ok=True)
    assert pass_any([2, 0, 1], [4, 4, 1], 2) == approx([5 / 6, 0, np.nan], nan_ok=True)


def test_a_corrected_level_widens_the_interval():
    assert corrected_level(5) == approx(0.99)
    assert wilson(40, 50, corrected_level(5)).low == approx(
        binomtest(40, 50).proportion_ci(0.99, "wilson").low
    )


@pytest.mark.parametrize("degrees", [1, 2, 3, 5, 14, 99])
def test_t_values_match_scipy(degrees):
    assert t_value(0.95, degrees) == approx(stdtrit(degrees, 0.975), rel=0.01)
