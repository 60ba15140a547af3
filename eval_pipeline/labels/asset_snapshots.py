"""The last valid table of the Dagster asset in `cases.asset`, which the store keeps for every process."""

import json
from dataclasses import asdict

from eval_pipeline.labels.in_memory import labels_of
from eval_pipeline.labels.read import Labels
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import digest
from eval_pipeline.store import schema
from eval_pipeline.store.database import open_store
from eval_pipeline.store.replies import forget_replies, load_replies, reply_ids, reply_row
from eval_pipeline.suite.suite_file import SuiteFile, slug
from eval_pipeline.tables.in_memory import MemoryRows


def save_asset_snapshot(file: SuiteFile, rows: MemoryRows) -> None:
    """Replaces the one before it. Each run keeps the labels that it was graded on."""
    # As text, which the store leaves exactly as it is.
    text, topic = json.dumps(asdict(rows)), _topic(file)
    with open_store().writing(file.name) as connection:
        if (key := digest(text)) not in reply_ids(connection, file.name, topic):
            forget_replies(connection, file.name, [topic])
            connection.execute(
                schema.replies.insert(), reply_row(file.name, topic, key, text, redacted=False)
            )


def read_asset_snapshot(file: SuiteFile) -> Labels:
    """Returns the snapshot's cases, under today's suite.yaml.

    Raises `BadInput` if there is no snapshot yet.
    """
    store = open_store()
    with store.reading() as connection:
        found = load_replies(connection, file.name, _topic(file))
    if not found:
        message = (
            f"the store {store.name} has no snapshot of {file.settings.cases.origin} yet. In your Dagster "
            f"project, materialize that asset and then {slug(file.name)}/labels. If you have, give both the "
            "same EVAL_PIPELINE_HOME or EVAL_PIPELINE_DB."
        )
        raise BadInput(file.problem(message, "cases", "asset"))
    return labels_of(MemoryRows(**json.loads(found.popitem()[1])), file)


def asset_snapshot_stamp(file: SuiteFile) -> tuple[int, ...]:
    with open_store().reading() as connection:
        return tuple(reply_ids(connection, file.name, _topic(file)).values())


def _topic(file: SuiteFile) -> str:
    return f"cases of {'/'.join(file.settings.cases.asset or ())}"
