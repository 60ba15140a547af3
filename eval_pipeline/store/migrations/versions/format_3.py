"""Adds the recordings, which take the place of the journals of unfinished calls."""

import json

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.create_table(
        "recordings",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("run", sa.Text, nullable=False),
        sa.Column("bought_by", sa.Text, nullable=False),
        sa.Column("began", sa.Double, nullable=False),
        sa.Column("seconds", sa.Double),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("recordings_of_key", "recordings", ["key"])
    op.create_index("recordings_of_run", "recordings", ["run"])

    connection = op.get_bind()
    replies = sa.table("replies", sa.column("topic", sa.Text))
    connection.execute(replies.delete().where(replies.c.topic.startswith("journal ")))
    results = sa.table("results", sa.column("id"), sa.column("body", sa.Text))
    for row_id, text in connection.execute(
        sa.select(results).where(results.c.body.contains('"resumed"'))
    ).all():
        body = {name: value for name, value in json.loads(text).items() if name != "resumed"}
        connection.execute(results.update().where(results.c.id == row_id), {"body": json.dumps(body)})
