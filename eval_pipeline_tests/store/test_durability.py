from eval_pipeline.store.database import open_store

FULL = 2


def test_a_commit_waits_for_the_disk():
    with open_store().writing("inbox") as connection:
        assert connection.exec_driver_sql("pragma synchronous").scalar() == FULL
