"""A suite's partitions: one a case, or hash buckets for a large suite."""

import re
from collections import defaultdict
from urllib.parse import quote

import dagster as dg

from eval_pipeline.records.values import digest
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import SuiteFile, slug

MOST_CASE_PARTITIONS = 500
DEFAULT_BUCKETS = 32
RANGE_START, RANGE_END = "dagster/asset_partition_range_start", "dagster/asset_partition_range_end"
_UNSAFE = re.compile(r"[^\w.@-]|\.(?=\.)")


def definition_name(suite: SuiteFile) -> str:
    return f"{slug(suite.name)}_cases"


def buckets(suite: Suite) -> int | None:
    """None when each case has a partition of its own."""
    chosen = suite.settings.run.partitions
    if chosen is None:
        return DEFAULT_BUCKETS if len(suite.cases) > MOST_CASE_PARTITIONS else None
    return None if chosen == "case" else chosen


def cases_by_key(suite: Suite) -> dict[str, list[str]]:
    if (n := buckets(suite)) is None:
        return {case_key(case.id): [case.id] for case in suite.cases}
    found = defaultdict(list)
    for case in suite.cases:
        found[f"bucket-{int(digest(case.id), 16) % n:0{len(str(n - 1))}}"].append(case.id)
    return dict(sorted(found.items()))


def case_key(case_id: str) -> str:
    """The id itself if Dagster can take it, and otherwise with its unsafe characters percent-encoded."""
    return _UNSAFE.sub(
        lambda match: "%2E" if match[0] == "." else quote(match[0], safe="").replace("~", "%7E"), case_id
    )


def sync_partitions(instance: dg.DagsterInstance, suite: Suite) -> list[str]:
    """Makes the instance's partitions those of today's cases, and returns them in Dagster's order."""
    name, wanted = definition_name(suite), cases_by_key(suite)
    existing = set(instance.get_dynamic_partitions(name))
    for key in existing.difference(wanted):
        instance.delete_dynamic_partition(name, key)
    instance.add_dynamic_partitions(name, [key for key in wanted if key not in existing])
    return list(instance.get_dynamic_partitions(name))
