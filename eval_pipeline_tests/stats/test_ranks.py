from collections import Counter

import numpy as np
from pytest import approx

from eval_pipeline.stats.ranks import Group, drawing_order, good_turing, rank_chances


def decided(*counts):
    return [(mode,) for mode, count in enumerate(counts) for _ in range(count)]


def test_a_lead_of_one_is_not_settled():
    got = rank_chances([1] * 7, decided(8, 7, 7, 3, 2, 1, 1))
    assert not got.settled
    assert got.first[:3] == approx([0.42, 0.28, 0.28], abs=0.04)
    assert good_turing(decided(8, 7, 7, 3, 2, 1, 1)) == approx(2 / 29)


def test_harm_can_settle_the_top_for_the_rarer_mode():
    got = rank_chances([1, 9], decided(20, 12))
    assert got.settled and got.first[1] > 0.99


def test_proposals_count_only_as_far_as_the_proposer_has_earned():
    groups = [Group(100, proposed=(0,)), Group(20, proposed=(1,))]
    assert not rank_chances([1] * 3, [], groups).settled
    assert not rank_chances([1] * 3, [], groups, 10, 30).settled
    assert rank_chances([1] * 3, [], groups, 60, 0).settled


def test_the_only_named_mode_is_neither_settled_nor_surely_first_while_most_failures_have_none():
    got = rank_chances([1], decided(3), [Group(40)])
    assert not got.settled and got.first[0] < 0.7 and got.counts is None


def test_a_sample_stands_for_its_groups():
    groups = [Group(90, decided(10)), Group(90, decided(0, 10))]
    (value, low, high), other = rank_chances([1, 1], decided(10, 10), groups).counts
    assert value == approx(100) == other[0]
    assert 50 < low < 100 < high < 150


def test_four_drawn_cases_are_no_sample():
    assert rank_chances([1], decided(4), [Group(56, decided(4))]).counts is None


def test_modes_that_always_come_together_are_tied():
    assert rank_chances([1, 1], [(0, 1)] * 50).first == approx([0.5, 0.5], abs=0.04)


def test_the_order_of_cases_and_groups_changes_nothing():
    known, groups = [*decided(4, 3), (0, 1)], [Group(3, decided(4, 1)), Group(2, proposed=(1,))]
    assert rank_chances([1, 2], known, groups, 3, 1) == rank_chances([1, 2], known[::-1], groups[::-1], 3, 1)


def test_the_first_drawn_hold_each_group_in_proportion_and_each_case_has_the_same_chance():
    groups, rng, drawn = ["a"] * 60 + ["b"] * 30 + list("cdefghijkl"), np.random.default_rng(0), Counter()
    for _ in range(1000):
        first = drawing_order(groups, rng.random(100).tolist())[:20]
        assert 9 <= sum(index < 60 for index in first) <= 14
        drawn.update(groups[index] if index < 90 else "alone" for index in first)
    assert [drawn[name] / 20_000 for name in ("a", "b", "alone")] == approx([0.6, 0.3, 0.1], abs=0.01)
