"""Short runs of the simulations. Each limit allows for the chance error of so few trials."""

import pytest

from eval_pipeline_tests.benchmarks import simulations


def least_coverage(trials):
    return 0.95 - 3 * (0.95 * 0.05 / trials) ** 0.5


@pytest.mark.parametrize("name", [name for name in simulations.INTERVALS if "77" not in name])
def test_intervals_hold_the_true_value(name):
    trial, trials = simulations.INTERVALS[name]
    trials = max(30, trials // 10)
    assert simulations.coverage(trial, 100, trials) >= least_coverage(trials)


@pytest.mark.parametrize("n", simulations.SIZES)
@pytest.mark.parametrize("name", [name for name in simulations.UNCHANGED if name.startswith("Rate")])
def test_an_unchanged_system_is_seldom_called_better_or_worse(name, n):
    assert simulations.coverage(simulations.UNCHANGED[name][0], n, 800) >= least_coverage(800)


def test_the_correction_keeps_77_classes_from_raising_false_alarms():
    assert simulations.some_class_looks_worse(False, 20) > 0.6
    assert simulations.some_class_looks_worse(True, 20) <= 0.1


@pytest.mark.slow
def test_the_queue_settles_the_top_sooner_than_file_order():
    name = "A rare, harmful leader"
    queued, _, wrong = simulations.reviewing(name, 15, by_queue=True)
    assert queued < simulations.reviewing(name, 15, by_queue=False)[0]
    assert wrong <= 0.05


@pytest.mark.slow
def test_a_near_tie_is_seldom_settled_wrongly():
    assert simulations.reviewing("A near tie", 20, by_queue=True)[2] <= 0.05
