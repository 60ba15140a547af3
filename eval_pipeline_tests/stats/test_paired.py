import itertools
import math

import numpy as np
import pytest
from pytest import approx

from eval_pipeline.stats.f1 import f1_scores
from eval_pipeline.stats.paired import newcombe, paired_mean, paired_rate
from eval_pipeline.stats.paired_bootstrap import Answers, paired_f1, paired_percentile, paired_ratio
from eval_pipeline.stats.power import cases_needed, detectable_difference, paired_variance


@pytest.mark.parametrize(
    ("cells", "low", "high", "within"),
    [
        ((20, 12, 2, 16), 0.0562, 0.3292, 5e-5),
        ((59, 6, 16, 80), -0.1186, -0.0046, 5e-5),
        ((1, 1, 7, 12), -0.507, -0.026, 5e-4),
        ((54, 0, 0, 0), -0.0664, 0.0664, 5e-5),
    ],
)
def test_newcombe_matches_published_values(cells, low, high, within):
    got = newcombe(*cells)
    assert (got.low, got.high) == approx((low, high), abs=within)
    first, second = np.repeat([1, 1, 0, 0], cells), np.repeat([1, 0, 1, 0], cells)
    assert paired_rate(second, first) == got


@pytest.mark.parametrize("n", [5, 8, 10, 17, 30, pytest.param(100, marks=pytest.mark.slow)])
def test_a_paired_rates_interval_covers_93_percent_exactly_whatever_the_true_shares(n):
    tables = np.array([(*t, n - sum(t)) for t in itertools.product(range(n + 1), repeat=3) if sum(t) <= n])
    found = [paired_rate(np.repeat([1, 0, 1, 0], t), np.repeat([1, 1, 0, 0], t)) for t in tables]
    low, high = np.array([(one.low - 1e-9, one.high + 1e-9) for one in found]).T
    log_factorials = np.array([math.lgamma(k + 1) for k in range(n + 1)])
    ways = log_factorials[n] - log_factorials[tables].sum(axis=1)

    rng, shares = np.random.default_rng(0), np.linspace(0, 1, 201)[:, None]
    edges = [shares * one + (1 - shares) * other for one, other in itertools.combinations(np.eye(4), 2)]
    for truth in np.vstack([*edges, *(rng.dirichlet([a] * 4, 500) for a in (0.15, 0.5, 2))]).clip(1e-12):
        held = (low <= truth[1] - truth[2]) & (truth[1] - truth[2] <= high)
        assert np.exp(ways[held] + tables[held] @ np.log(truth)).sum() >= 0.93, truth


def test_two_fixed_cases_of_two_prove_nothing():
    assert newcombe(0, 2, 0, 0).low > 0
    assert paired_rate([0, 0], [1, 1]).low <= 0
    assert paired_rate([0] * 5, [1] * 5).low > 0


def test_fractions_that_never_change_still_have_width():
    got = paired_rate([0.5] * 15 + [np.nan], [0.5] * 16)
    assert got.value == 0
    assert got.high == -got.low == approx(0.17, abs=0.01)


def test_pairing_shows_a_small_change_among_very_different_cases():
    before = np.arange(50.0) * 100
    got = paired_mean(before, before + 1)
    assert got.low > 0.8
    assert got.value == 1
    assert paired_mean([1], [2]).low is None


def test_precision_can_change_through_cases_that_only_one_run_flagged():
    real, everything = np.arange(100) < 50, np.ones(100)
    got = paired_ratio(real, everything, real, real)
    assert (got.value, got.low, got.high) == approx((0.5, 0.39, 0.61), abs=0.01)
    assert paired_ratio(real, real, 0 * real, 0 * real).value is None


def test_the_change_in_f1_is_the_difference_of_the_scores():
    expected, index = np.arange(90) % 3, np.arange(90)
    a, b = Answers(expected, np.where(index < 30, 0, expected), index), Answers(expected, expected, index)
    scores, macro = paired_f1(a, b, 4)
    assert macro.value == approx(1 - f1_scores(*a, 4)[1].value)
    assert macro.low > 0
    assert scores[0].value == approx(0.25)
    assert scores[3].value is None
    assert paired_f1(b, b, 4)[1].low < -0.01


def test_a_percentile_needs_cases_beyond_it():
    values, index = np.linspace(1, 2, 200), np.arange(200)
    got = paired_percentile(values, index, values + 1, index, 95)
    assert (got.value, got.low, got.high) == approx((1, 1, 1))
    assert paired_percentile(values[:15], index[:15], values[:15] + 1, index[:15], 95).low is None


def test_cases_needed_matches_miller():
    assert cases_needed(0.03, 1 / 9) == 969
    assert detectable_difference(969, 1 / 9) == approx(0.03, abs=1e-5)
    assert cases_needed(0, 1 / 9) is None


def test_runs_that_agree_do_not_claim_to_detect_anything():
    assert paired_variance([1] * 18, [1] * 18) == approx(0.1)
