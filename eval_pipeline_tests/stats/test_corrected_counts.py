import pytest
from pytest import approx

from eval_pipeline.stats.corrected_counts import JudgeRates, Stratum, undecided_having
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.ranks import rank_chances
from eval_pipeline_tests.benchmarks.corrected_counts import WORLDS, simulate


def test_the_value_is_that_of_lees_worked_example():
    # The judge passes 400 of 1,000, and the true pass rate is 0.1667, from 0.0564 to 0.2627.
    value, low, high = undecided_having([Stratum(JudgeRates(140, 200, 180, 200), 600, 400)])
    assert (value, low, high) == (approx(833.33, abs=0.01), approx(737, abs=15), approx(944, abs=15))


def test_passes_have_their_own_rate_of_false_alarms_and_borrow_the_rate_that_nothing_measures():
    failed, passed = Stratum(JudgeRates(9, 10, 7, 10), 60, 40), Stratum(JudgeRates(0, 0, 49, 50), 30, 470)
    assert undecided_having([failed, passed])[0] == approx((60 - 30) / 0.6 + (30 - 10) / 0.88)


def test_no_undecided_case_leaves_nothing_to_estimate():
    assert undecided_having([Stratum(JudgeRates(9, 10, 7, 10), 0, 0, 20, 5)]) == (0, 0, 0)


@pytest.mark.parametrize(
    ("counts", "quality"),
    [
        ((9, 10, 9, 10), "better than chance"),
        ((60, 100, 60, 100), "near chance"),
        ((0, 10, 10, 10), "near chance"),
        ((4, 5, 3, 5), "unclear"),
        ((4, 4, 50, 50), "unclear"),
    ],
)
def test_a_judge_must_show_that_it_beats_chance(counts, quality):
    assert JudgeRates(*counts).quality == quality


@pytest.mark.parametrize("world", WORLDS)
def test_the_interval_covers(world):
    assert simulate(WORLDS[world], 300)[0] >= 0.93


def test_the_chance_of_being_first_follows_the_corrected_count_and_its_interval():
    def chance(*count):
        known = [(0,)] * 60 + [(1,)] * 30
        return rank_chances([1, 1], known, estimated={0: Estimate(*count, "")} if count else None).first[0]

    assert chance() > 0.99 and chance(10, 8, 12) < 0.01 and 0.15 < chance(10, 8, 80) < 0.4
