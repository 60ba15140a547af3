"""Partition status as a view of the store: green only if ok in the latest run, and red if errored."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import dagster as dg

from eval_pipeline.defs.displays import case_link
from eval_pipeline.defs.metadata import code_block, plain, table
from eval_pipeline.defs.names import RUN_TAG, VariantNames
from eval_pipeline.defs.partitions import cases_by_key, definition_name, partitions_def, range_tags
from eval_pipeline.grading.rows import Row, Status
from eval_pipeline.pipeline.failed_cases import cut_off_cases
from eval_pipeline.pipeline.filling import latest_run
from eval_pipeline.pipeline.holdout import shown_error
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.result import Result
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.report.phrases import some
from eval_pipeline.store.database import Store
from eval_pipeline.suite.suite import Suite

GREEN, RED, BUSY = "MATERIALIZED", "FAILED", "IN_PROGRESS"
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(frozen=True)
class Partition:
    key: str
    rows: list[Row]

    @cached_property
    def status(self) -> Status:
        return min({row.status for row in self.rows}, key=list(Status).index)

    @property
    def results(self) -> list[Result]:
        return [row.result for row in self.rows if row.result]


class PartitionStatuses:
    """The partitions of a whole run, and the events that show them."""

    def __init__(self, names: VariantNames, view: RunView) -> None:
        self.names, self.run, self._suite = names, view.run, view.suite
        self.view = view
        rows = defaultdict(list)
        for row in view.all_rows:
            rows[row.case.id].append(row)
        self.partitions = {
            key: Partition(key, [row for case in cases for row in rows[case]])
            for key, cases in cases_by_key(view.suite).items()
        }

    @classmethod
    def latest(cls, store: Store, names: VariantNames, suite: Suite | None) -> "PartitionStatuses | None":
        """Loads the variant's latest run: on the labels of `suite`, or else on the run's own."""
        if (run := latest_run(store, names.suite.name, names.variant)) is None:
            return None
        return cls(names, RunView.on(store, suite, run) if suite else RunView.stored(store, names.suite, run))

    def having(self, status: Status, keys: Iterable[str] | None = None) -> list[str]:
        known = self.partitions if keys is None else filter(self.partitions.__contains__, keys)
        return [key for key in known if self.partitions[key].status is status]

    def materialization(self, key: str) -> dg.AssetMaterialization:
        results = self.partitions[key].results
        metadata: dict[str, Any] = {"run": plain(self.run.name)}
        if len({result.case_id for result in results}) == 1 and results[0].case_id not in self._suite.holdout:
            metadata |= {"case": plain(results[0].case_id), "output": plain(excerpt(results[-1].output, 500))}
            metadata["review app"] = self._link(results[0])
        else:
            metadata["results"] = len(results)
        for name in ("seconds", "cost"):
            if None not in (values := [getattr(result, name) for result in results]):
                metadata[name] = float(sum(values))
        return dg.AssetMaterialization(self.names.key("results"), partition=key, metadata=metadata)

    def error(self, key: str) -> dg.AssetObservation:
        errored = [result for result in self.partitions[key].results if result.error is not None]
        errors = [{"case": r.case_id, "error": shown_error(r, self._suite.holdout)} for r in errored]
        first = errored[0]
        metadata = {"run": plain(self.run.name), **{name: plain(text) for name, text in errors[0].items()}}
        details: dict[str, Any] = {}
        if first.case_id not in self._suite.holdout:
            details["review app"] = self._link(first)
            details |= {"detail": code_block(first.error_detail)} if first.error_detail else {}
        if len(errors) > 1:
            details["errors"] = table(errors)
        return dg.AssetObservation(self.names.key("results"), partition=key, metadata=metadata | details)

    def failure(self, keys: Iterable[str]) -> dg.Failure | None:
        rows = [row for key in keys if key in self.partitions for row in self.partitions[key].rows]
        return dg.Failure(said, allow_retries=False) if (said := gaps(rows, self._suite.holdout)) else None

    def _link(self, result: Result) -> dg.MetadataValue[Any]:
        return dg.MetadataValue.url(case_link(self.run.suite, self.run.name, result.case_id, result.repeat))


def gaps(rows: Iterable[Row], hidden: Collection[str]) -> str:
    """The cases among these that have no answer, and why. Empty if there are none."""
    causes: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        if not row.answered:
            why = excerpt(shown_error(row.result, hidden), 300) if row.result else "not run"
            causes[why][row.case.id] = None
    lines = [f"{counted(len(ids), 'case')} ({some(list(ids), 10)}): {why}" for why, ids in causes.items()]
    return plain("\n".join(lines[:20]))


def shown(instance: dg.DagsterInstance, names: VariantNames) -> dict[str, str | None]:
    """Returns each partition's status in Dagster, in Dagster's order."""
    keys = list(instance.get_dynamic_partitions(definition_name(names.suite)))
    statuses = instance.get_status_by_partition(names.key("results"), keys, partitions_def(names.suite)) or {}
    return {key: status.value if (status := statuses.get(key)) else None for key in keys}


def reconcile(
    instance: dg.DagsterInstance, statuses: PartitionStatuses, most_runs: int, is_running: bool
) -> bool:
    """Corrects the partitions that differ from the store. Returns whether it got to all of them.

    While the run `is_running` outside Dagster, a case with no result is still to come, and is not red.
    """
    now, key = shown(instance, statuses.names), statuses.names.key("results")
    if BUSY in now.values():
        return False
    failed = set(statuses.having(Status.ERRORED, now))
    missing = set(statuses.having(Status.MISSING, now))
    if not is_running:
        cut_off = cut_off_cases(statuses.view)
        failed |= {k for k in missing if any(row.case.id in cut_off for row in statuses.partitions[k].rows)}
    if any(now[k] == GREEN for k in missing - failed):
        # Dagster cannot forget one partition, only all of an asset's.
        instance.wipe_assets([key])
        now = dict.fromkeys(now)

    # A partition that has the right colour may still show another run's answer, or its error.
    materialized = instance.fetch_materializations(key, limit=2 * len(now) + 1).records
    observed = instance.fetch_observations(key, limit=2 * len(now) + 1).records
    answers = {e.partition: e.metadata for r in reversed(materialized) if (e := r.asset_materialization)}
    errors = {o.partition: o.metadata for r in reversed(observed) if (o := r.asset_observation)}
    to_fail = {
        k
        for k in failed
        if now[k] != RED or (k not in missing and errors.get(k) != statuses.error(k).metadata)
    }
    untouched = {k for k in missing - failed if now[k] != RED}
    spans = list(_spans(list(now), to_fail, untouched))
    for span in spans[:most_runs]:
        _fail(instance, statuses, span)
    written = {k for span in spans[:most_runs] for k in span}
    for k in statuses.having(Status.OK, (k for k in now if k not in written)):
        event = statuses.materialization(k)
        if now[k] != GREEN or answers.get(k) != event.metadata:
            instance.report_runless_asset_event(event)
    return len(spans) <= most_runs


def _spans(keys: list[str], wanted: Collection[str], avoided: Collection[str]) -> Iterator[list[str]]:
    """Yields the fewest ranges of `keys` that cover all the `wanted` ones, and none of the `avoided`."""
    for _, group in groupby(keys, avoided.__contains__):
        run = list(group)
        if places := [index for index, key in enumerate(run) if key in wanted]:
            yield run[places[0] : places[-1] + 1]


def _fail(instance: dg.DagsterInstance, statuses: PartitionStatuses, span: list[str]) -> None:
    """Turns partitions red, which takes a failed Dagster run over their range. It calls nothing."""
    names = statuses.names

    @dg.asset(key=names.key("results"), partitions_def=partitions_def(names.suite))
    def results(context: dg.AssetExecutionContext) -> None:
        for key in statuses.having(Status.OK, span):
            context.log_event(statuses.materialization(key))
        for key in statuses.having(Status.ERRORED, span):
            context.log_event(statuses.error(key))
        raise statuses.failure(span) or dg.Failure()

    job = dg.define_asset_job(f"{names.group}__show_errors", [results])
    dg.Definitions([results], jobs=[job]).resolve_job_def(job.name).execute_in_process(
        QUIET, instance, raise_on_error=False, tags={**range_tags(span), RUN_TAG: statuses.run.name}
    )
