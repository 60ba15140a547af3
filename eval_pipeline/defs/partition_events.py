"""Writes a step's partition events: green as cases finish, and the errors at the end."""

import time

import dagster as dg

from eval_pipeline.defs.names import VariantNames
from eval_pipeline.defs.partitions import buckets
from eval_pipeline.defs.reexecution import run_made_by
from eval_pipeline.defs.resources import LoadedSuite
from eval_pipeline.defs.statuses import GREEN, PartitionStatuses, already_green, shown
from eval_pipeline.grading.rows import Status
from eval_pipeline.pipeline.spending import Listener
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.run import Purpose
from eval_pipeline.running.runner import Progress

_LIVE_SECONDS = 3


class PartitionEvents(Listener):
    def __init__(
        self, context: dg.AssetExecutionContext, names: VariantNames, loaded: LoadedSuite, redo: bool
    ) -> None:
        self.keys: list[str] = []
        """The partitions that the step is to fill."""
        self._context, self._names, self._loaded = context, names, loaded
        # A bucket is seldom whole before the end, and under `redo` a stored result says nothing yet.
        self._live = not (redo or buckets(loaded.suite))
        self._greened: set[str] = set()
        self._next_look = time.monotonic() + _LIVE_SECONDS

    def say(self, line: str) -> None:
        self._loaded.listener.say(line)

    def watch(self, purpose: Purpose, progress: Progress) -> None:
        loaded = self._loaded
        loaded.listener.watch(purpose, progress)
        if (started := time.monotonic()) < self._next_look or not self._live:
            return
        if run := run_made_by(loaded.store, self._names, [self._context.run]):
            statuses = PartitionStatuses(self._names, RunView.on(loaded.store, loaded.suite, run))
            self._next_look = time.monotonic() + max(_LIVE_SECONDS, 20 * (time.monotonic() - started))
            self.show_green(statuses, most=25)

    def show(self, statuses: PartitionStatuses | None) -> None:
        if statuses is None:
            return
        if self._loaded.plan and len(self.keys) < len(statuses.partitions):
            # Here and not afterwards, when they would make `run` look stale.
            now = shown(self._context.instance, self._names)
            self.keys += [key for key in statuses.having(Status.OK, now) if now[key] != GREEN]
        if self._loaded.plan and not self._context.has_partition_key_range:
            self._greened |= already_green(self._context.instance, statuses)
        self.show_green(statuses)
        for key in statuses.having(Status.ERRORED, self.keys):
            self._context.log_event(statuses.error(key))
        if errors := statuses.failure(statuses.having(Status.ERRORED, self.keys)):
            self._context.log.error(errors.description)

    def show_green(self, statuses: PartitionStatuses, most: int | None = None) -> None:
        finished = statuses.having(Status.OK, dict.fromkeys(self.keys))
        for key in [key for key in finished if key not in self._greened][:most]:
            self._context.log_event(statuses.materialization(key))
            self._greened.add(key)
