"""Alembic's entry point. The store passes in its own open transaction."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    render_as_batch=True,
    # Dagster keeps its own migrations under the default name, and may share the database.
    version_table="eval_pipeline_format",
)
context.run_migrations()
