"""How often `verify` is right on systems that vary. `benchmarks/verdicts.py` runs more trials."""

import statistics

import pytest

from eval_pipeline.report.verification import Expectation, FixVerdict
from eval_pipeline_tests.benchmarks.verdicts import VARYING, share, stored_runs, trials

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("cases", [20, 200])
def test_a_harmless_edit_passes_and_four_broken_cases_fail(project, cases):
    views = stored_runs(project, cases)
    harmless, broken = (
        [trial for varying in VARYING for trial in trials(views, varying, Expectation.NO_WORSE, 40, broke)]
        for broke in (0, 4)
    )
    assert share(harmless, FixVerdict.NO_WORSE, FixVerdict.BETTER) >= 0.9
    assert share(harmless, FixVerdict.BETTER) <= 0.025
    assert share(broken, FixVerdict.WORSE) >= 0.9


def test_a_system_that_is_no_better_is_rarely_called_better(project):
    views = stored_runs(project, 200)
    found = [trial for varying in VARYING for trial in trials(views, varying, Expectation.BETTER, 60)]
    assert share(found, FixVerdict.BETTER) <= 0.025


def test_a_fall_of_20_points_on_500_cases_is_found_early(project):
    views = stored_runs(project, 500)
    found = [trial for varying in VARYING for trial in trials(views, varying, Expectation.NO_WORSE, 10, 100)]
    assert share(found, FixVerdict.WORSE) == 1
    assert statistics.median(trial.calls for trial in found) < 125
