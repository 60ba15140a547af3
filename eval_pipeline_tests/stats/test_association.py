import numpy as np
import pytest
from scipy.stats import binomtest, false_discovery_control, fisher_exact, hypergeom

from eval_pipeline.stats.association import discovery_threshold, excess_across, excess_of_share, excess_within


@pytest.mark.parametrize(
    ("hits", "having", "failed", "cases"), [(8, 10, 20, 100), (55, 55, 300, 4827), (4, 4, 4, 9)]
)
def test_within_one_class_it_is_fishers_test(hits, having, failed, cases):
    table = [[hits, having - hits], [failed - hits, cases - having - failed + hits]]
    expected = fisher_exact(table, alternative="greater").pvalue
    assert np.exp(excess_within(hits, having, failed, cases)) == pytest.approx(expected, rel=1e-6)


def test_across_classes_it_is_never_below_the_exact_value():
    rng, below_one = np.random.default_rng(0), 0
    for _ in range(300):
        cases = rng.integers(5, 60, 3)
        having, failed = rng.integers(0, cases), rng.integers(0, cases)
        hits = np.maximum(
            np.minimum(having, failed) - rng.integers(0, 3, 3), (having + failed - cases).clip(0)
        )
        chances = [1.0]
        for n, k, m in zip(cases, failed, having, strict=True):
            chances = np.convolve(chances, hypergeom.pmf(np.arange(m + 1), n, k, m))
        got = np.exp(excess_across(hits, having, failed, cases))
        assert got >= chances[hits.sum() :].sum() * (1 - 1e-9)
        below_one += got < 0.01
    assert below_one > 100


def test_discoveries_are_those_of_benjamini_and_hochberg():
    ps = np.random.default_rng(0).random(200) ** 4
    assert ((np.log(ps) <= discovery_threshold(np.log(ps))) == (false_discovery_control(ps) <= 0.05)).all()


@pytest.mark.parametrize(("hits", "trials", "share"), [(9, 10, 0.5), (300, 4000, 0.05), (6, 6, 0.3)])
def test_against_a_share_it_is_the_binomial_test(hits, trials, share):
    expected = binomtest(hits, trials, share, alternative="greater").pvalue
    assert np.exp(excess_of_share(hits, trials, share)) == pytest.approx(expected, rel=1e-6)
