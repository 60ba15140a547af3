import pytest

from eval_pipeline_tests.agentrx import decided


@pytest.mark.parametrize(("with_notes", "agreed"), [(False, 10), (True, 21)])
def test_the_human_root_causes_rank_as_published_and_are_not_settled(
    shared_data, tmp_path, with_notes, agreed
):
    ranking = decided(shared_data / "agentrx", tmp_path / "retail", with_notes)
    assert [row.confirmed for row in ranking.rows] == [8, 7, 7, 3, 2, 1, 1]
    assert ranking.rows[0].mode == "Underspecified User Intent"
    assert not ranking.settled and not ranking.provisional
    assert ranking.new_mode == pytest.approx(2 / 29)
    # docs/review.md states these.
    assert (ranking.agreed, ranking.disagreed) == (agreed, 29 - agreed)
