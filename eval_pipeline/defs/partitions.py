"""A suite's partitions: one a case, or hash buckets for a large suite."""

import re
from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import quote

import dagster as dg

from eval_pipeline.defs.dagster_runs import unfinished_runs
from eval_pipeline.defs.names import ALL_CASES_TAG, LAST_KEY_TAG, VariantNames
from eval_pipeline.defs.unmarked import PARTITION_TAG, RANGE_END_TAG, RANGE_START_TAG
from eval_pipeline.records.values import digest
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import SuiteFile, slug

MOST_CASE_PARTITIONS = 500
DEFAULT_BUCKETS = 32
_UNSAFE = re.compile(r"[^\w.@-]|\.(?=\.)")
_LONGEST_KEY = 200


def definition_name(suite: SuiteFile) -> str:
    return f"{slug(suite.name)}_cases"


def partitions_def(suite: SuiteFile) -> dg.DynamicPartitionsDefinition:
    return dg.DynamicPartitionsDefinition(name=definition_name(suite))


def buckets(suite: Suite) -> int | None:
    """Returns how many partitions the cases share, or None when each case has its own."""
    chosen = suite.settings.run.partitions
    if chosen is None:
        return DEFAULT_BUCKETS if len(suite.cases) > MOST_CASE_PARTITIONS else None
    return None if chosen == "case" else chosen


def layout(suite: Suite) -> str:
    n = buckets(suite)
    return (
        f"{len(suite.cases):,} cases in {n} hash buckets (see run.partitions)" if n else "one for each case"
    )


def cases_by_key(suite: Suite) -> dict[str, list[str]]:
    if (n := buckets(suite)) is None:
        return {case_key(case.id): [case.id] for case in suite.cases}
    found = defaultdict(list)
    for case in suite.cases:
        found[f"bucket-{int(digest(case.id), 16) % n:0{len(str(n - 1))}}"].append(case.id)
    return dict(sorted(found.items()))


def case_key(case_id: str) -> str:
    """The id itself if Dagster can take it, and otherwise with its unsafe characters percent-encoded."""

    def encoded(match: re.Match[str]) -> str:
        return {".": "%2E", "~": "%7E"}.get(match[0]) or quote(match[0], safe="", errors="surrogatepass")

    key = _UNSAFE.sub(encoded, case_id)
    return key if len(key) <= _LONGEST_KEY else f"{key[: _LONGEST_KEY - 25]}~{digest(case_id)}"


def sync_partitions(instance: dg.DagsterInstance, suite: Suite) -> list[str]:
    """Makes the instance's partitions those of today's cases, and returns them in Dagster's order.

    A deleted case's stays while a run is under way, whose range may start or end at it.
    """
    name, wanted = definition_name(suite), cases_by_key(suite)
    existing = set(instance.get_dynamic_partitions(name))
    gone = existing.difference(wanted)
    if gone and not any(unfinished_runs(instance, VariantNames(suite, v)) for v in suite.settings.variants):
        for key in gone:
            instance.delete_dynamic_partition(name, key)
    if new := [key for key in wanted if key not in existing]:
        instance.add_dynamic_partitions(name, new)
    return list(instance.get_dynamic_partitions(name))


def range_tags(keys: Sequence[str]) -> dict[str, str]:
    """The tags of one Dagster run over these neighbouring partitions."""
    return {RANGE_START_TAG: keys[0], RANGE_END_TAG: keys[-1]} if keys else {}


def keys_of_run(instance: dg.DagsterInstance, suite: SuiteFile, run: dg.DagsterRun) -> list[str] | None:
    """The partitions that a Dagster run covers, or None if it names none."""
    # The tag is newer than a step's copy of the run.
    tags = (instance.get_run_by_id(run.run_id) or run).tags if suite.settings.cases.asset else {}
    if ALL_CASES_TAG in tags:
        keys = list(instance.get_dynamic_partitions(definition_name(suite)))
        return keys[: keys.index(last) + 1] if (last := tags.get(LAST_KEY_TAG, "")) in keys else keys
    if PARTITION_TAG in run.tags:
        return [run.tags[PARTITION_TAG]]
    if RANGE_START_TAG not in run.tags:
        return None
    keys = list(instance.get_dynamic_partitions(definition_name(suite)))
    return keys[keys.index(run.tags[RANGE_START_TAG]) : keys.index(run.tags[RANGE_END_TAG]) + 1]
