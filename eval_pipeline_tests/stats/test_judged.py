import numpy as np
from pytest import approx

from eval_pipeline.stats.agreement import kappa
from eval_pipeline.stats.judged import lee_corrected, prediction_powered


def test_kappa_matches_the_reference():
    got = kappa([[30, 10], [2, 78]])
    assert got.value == approx(0.763, abs=5e-4)
    assert 0.55 < got.low < got.value < got.high < 0.9


def test_kappa_of_full_agreement_has_width_and_of_one_class_no_value():
    assert kappa([[10, 0], [0, 10]]).low == approx(1 - 2 * 0.1611, abs=1e-3)
    assert kappa([[20, 0], [0, 0]]).value is None
    assert kappa([[0]]).value is None


def test_lee_matches_the_reference():
    got = lee_corrected(0.4, 1000, 0.7, 200, 0.9, 200)
    assert (got.value, got.low, got.high) == approx((0.1667, 0.0564, 0.2627), abs=5e-5)


def test_a_judge_no_better_than_chance_corrects_nothing():
    assert lee_corrected(0.4, 100, 0.5, 20, 0.5, 20).value is None
    assert lee_corrected(0.4, 100, 1, 0, 0.9, 20).value is None


def test_a_rate_that_the_audit_cannot_explain_is_unknown():
    got = lee_corrected(0.01, 1000, 0.7, 200, 0.9, 200)
    assert (got.value, got.low, got.high) == (0, 0, 1)


def test_the_audit_moves_the_rate_by_the_judges_mean_error():
    judge = np.arange(1000) % 5 > 0
    person = judge[:30].copy()
    person[1:4] = False
    assert prediction_powered(judge, judge[:30], person).value == approx(0.7)
    assert prediction_powered(judge, [], []).value is None


def test_thirty_agreements_leave_room_for_a_judge_wrong_one_time_in_ten():
    judge = np.arange(100_000) % 2
    got = prediction_powered(judge, judge[:30], judge[:30])
    assert 0.37 < got.low < 0.4
    assert 0.6 < got.high < 0.63
