from pytest import approx

from eval_pipeline.stats.ranks import Standing, review_order, standing


def decided(*counts):
    return [[mode] for mode, count in enumerate(counts) for _ in range(count)]


def test_a_lead_of_one_is_not_settled():
    got = standing(29, [1] * 7, decided(8, 7, 7, 3, 2, 1, 1), [], 0, 0)
    assert not got.settled
    assert got.first[:3] == approx([0.42, 0.28, 0.28], abs=0.04)
    assert sum(got.first) == approx(1)
    assert got.new_mode == approx(2 / 29)


def test_harm_can_settle_the_top_for_the_rarer_mode():
    got = standing(100, [1, 9], decided(20, 12), [], 0, 0)
    assert got.settled
    assert got.first[1] > 0.99


def test_proposals_count_only_as_far_as_the_proposer_has_earned():
    proposed = [0] * 100 + [1] * 20
    assert not standing(500, [1] * 3, [], proposed, 0, 0).settled
    assert not standing(500, [1] * 3, [], proposed, 10, 30).settled
    assert standing(500, [1] * 3, [], proposed, 60, 0).settled


def test_the_only_named_mode_is_not_settled_while_most_failures_have_none():
    assert standing(100, [1], decided(3), [None] * 40, 0, 0) == Standing([1], False, 0)


def test_modes_that_always_come_together_are_tied():
    assert standing(100, [1, 1], [[0, 1]] * 50, [], 0, 0).first == approx([0.5, 0.5], abs=0.04)


def test_without_failures_nothing_is_first():
    assert standing(100, [1, 2], [[]], [], 0, 0) == Standing([0, 0], False, None)
    assert review_order(10, [], [], [None, None], 0, 0) == [0, 1]


def test_the_order_of_cases_changes_nothing():
    confirmed, proposed = [*decided(4, 3), [1, 0]], [0, None, 1, 1]
    assert standing(50, [1, 2], confirmed, proposed, 3, 1) == standing(
        50, [1, 2], confirmed[::-1], proposed[::-1], 3, 1
    )


def test_the_contenders_are_reviewed_before_a_harmless_mode():
    proposed = [2, 2, 0, 2, 1]
    order = review_order(100, [3, 3, 1], decided(10, 9, 2), proposed, 18, 2)
    assert set(order[:2]) == {2, 4}
    assert order[2:] == [0, 1, 3]
