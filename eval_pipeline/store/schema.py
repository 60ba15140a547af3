"""The store's tables. A change here needs a migration, and a new `FORMAT`."""

import hashlib
import json
import re

import sqlalchemy as sa

FORMAT = "3"
"""The newest migration's revision."""

_ESCAPED = "\uffff"
_UNSTORABLE = re.compile("[\0\ud800-\udfff\uffff]")
_LONGEST_TOPIC = 500


class _AnyText(sa.TypeDecorator[str]):
    """A user's text. PostgreSQL takes no NUL, and neither database half a surrogate pair."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return _ESCAPED + json.dumps(value) if value and _UNSTORABLE.search(value) else value

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return json.loads(value[1:]) if value and value[0] == _ESCAPED else value


class _Topic(sa.TypeDecorator[str]):
    """Shortens a topic, which can hold a case's id: PostgreSQL indexes 2,704 bytes at most."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        if value is None or (len(value) <= _LONGEST_TOPIC and not _UNSTORABLE.search(value)):
            return value
        start = _UNSTORABLE.sub("?", value[:_LONGEST_TOPIC])
        return f"{start} {hashlib.sha256(value.encode(errors='surrogatepass')).hexdigest()}"


metadata = sa.MetaData()
_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")

snapshots = sa.Table(
    "snapshots",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("suite", _AnyText, nullable=False),
    sa.Column("name", _AnyText, nullable=False),
    sa.Column("variant", _AnyText, nullable=False),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("snapshot", sa.Text, nullable=False),
    sa.Column("repeats", sa.Integer, nullable=False),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("used", sa.Double, nullable=False),
    sa.Column("details", sa.Text, nullable=False),
    sa.UniqueConstraint("suite", "name", name="runs_name"),
)

results = sa.Table(
    "results",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("run", sa.Text, nullable=False),
    sa.Column("case_id", _AnyText, nullable=False),
    sa.Column("input_hash", sa.Text, nullable=False),
    sa.Column("repeat", sa.Integer, nullable=False),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("ok", sa.Boolean, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.Column("trace", sa.Text),
    sa.Index("results_of_run", "run", "id"),
    sqlite_autoincrement=True,
)

replies = sa.Table(
    "replies",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("suite", _AnyText, nullable=False),
    sa.Column("topic", _Topic, nullable=False),
    sa.Column("key", _AnyText, nullable=False),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.Index("replies_on_topic", "suite", "topic", "id"),
    sqlite_autoincrement=True,
)

recordings = sa.Table(
    "recordings",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("run", sa.Text, nullable=False),
    sa.Column("bought_by", sa.Text, nullable=False),
    sa.Column("began", sa.Double, nullable=False),
    sa.Column("seconds", sa.Double),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Index("recordings_of_key", "key"),
    sa.Index("recordings_of_run", "run"),
    sqlite_autoincrement=True,
)

leases = sa.Table(
    "shifts",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("suite", _AnyText, nullable=False),
    sa.Column("run", sa.Text, nullable=False),
    sa.Column("purpose", sa.Text, nullable=False),
    sa.Column("process", sa.Text, nullable=False),
    sa.Column("started", sa.Double, nullable=False),
    sa.Column("beat", sa.Double, nullable=False),
    sa.Column("open", sa.Boolean, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Index("shifts_of_run", "run"),
    sa.Index("shifts_open", "suite", "open"),
)
