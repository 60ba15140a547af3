"""Alembic migrations of the store. To add one:

1. Change the tables in `store/schema.py`, and raise its `FORMAT`, say to "4".
2. Add `versions/format_4.py`, with `revision = "4"`, `down_revision = "3"` and an `upgrade()`. Alter tables
   inside `op.batch_alter_table`, which SQLite needs. A change to the JSON in a column needs a migration too.
3. Run `python -m eval_pipeline_tests.store.new_fixture`, and commit the folder that it adds to
   `eval_pipeline_tests/store/formats/`. Never change an earlier one: every later version must open it and
   give its recorded report.
4. Run `pytest -m "" eval_pipeline_tests/store`, which compares the migrated tables with `schema.py` on both
   databases.
"""
