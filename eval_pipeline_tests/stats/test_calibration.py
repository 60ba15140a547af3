import numpy as np
import pytest
from pytest import approx

from eval_pipeline.stats.calibration import Bin, brier, ece, reliability
from eval_pipeline.stats.rates import wilson

STATED, RIGHT = [0.3, 0.3, 0.9, 1.0], [1, 0, 1, 0]


def test_the_table_holds_the_bins_that_have_results():
    assert reliability(STATED, RIGHT) == [
        Bin(0.3, 0.4, 2, 0.3, wilson(1, 2)),
        Bin(0.9, 1, 2, 0.95, wilson(1, 2)),
    ]
    assert reliability([], []) == []


def test_errors_match_the_worked_sums():
    assert ece(STATED, RIGHT, range(4)).value == approx((0.2 + 0.45) / 2)
    assert brier(STATED, RIGHT, range(4)).value == approx((0.49 + 0.09 + 0.01 + 1) / 4)


@pytest.mark.parametrize("measure", [ece, brier])
def test_a_perfect_sample_leaves_room_for_error(measure):
    got = measure(np.ones(20), np.ones(20), np.arange(20))
    assert (got.value, got.low, got.high) == approx((0, 0, 0.1611), abs=1e-4)
    assert measure([], [], []).value is None


def test_a_percentage_is_not_a_confidence():
    with pytest.raises(ValueError, match="from 0 to 1"):
        reliability([90], [1])
