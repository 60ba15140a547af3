"""Calling a variant on cases, as work for the runner."""

import traceback
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from eval_pipeline.models.prices import Prices
from eval_pipeline.records.case import Case
from eval_pipeline.records.problems import CallError, CapReached, Fatal, NoAnswer
from eval_pipeline.records.result import Answer
from eval_pipeline.records.run import Halt, Run
from eval_pipeline.running.budget import UserBudget
from eval_pipeline.running.runner import Doer, Done, Runner
from eval_pipeline.store import schema
from eval_pipeline.store.replies import (
    file_rows,
    load_files,
    load_replies,
    reads_topic,
    reply_row,
    writes_topic,
)
from eval_pipeline.store.results import Slot, attempts, result_row
from eval_pipeline.variants.answers import without_reasoning
from eval_pipeline.variants.file_hashes import is_path, name_from
from eval_pipeline.variants.fingerprint import watched
from eval_pipeline.variants.system_files import SystemFiles
from eval_pipeline.variants.variant import Call, Caller, Setting, Variant


class Calls:
    """The repeats of cases that a run still needs, as planned when its last result was `planned_at`."""

    def __init__(
        self,
        run: Run,
        variant: Variant,
        fingerprint: str,
        hashes: Mapping[str, str],
        folder: Path,
        prices: Prices,
        wanted: Sequence[tuple[Case, int]],
        planned_at: int,
        anew: bool = False,
    ) -> None:
        """`anew` sets aside what an unfinished attempt has kept."""
        self._anew = anew
        self._run, self._variant, self._fingerprint = run.id, variant, fingerprint
        self._hashes = {name: value for name, value in hashes.items() if is_path(name)}
        self._topic = reads_topic(run.id, fingerprint)
        self._writes_topic = writes_topic(run.variant)
        self._folder, self._prices, self._seen = folder, prices, planned_at
        self._wanted = {self._key(Slot(c.id, c.input_hash, repeat)): (c, repeat) for c, repeat in wanted}
        self.keys: Sequence[str] = list(self._wanted)
        self.stops_on_errors = not variant.replays

    @asynccontextmanager
    async def open(self, runner: Runner) -> AsyncIterator[Doer]:
        variant, folder = self._variant, self._folder
        with runner.store.reading() as connection:
            reads = load_files(connection, runner.lease.suite, self._topic)
        files = SystemFiles(folder, self._hashes, reads, variant.ignore)
        also = {name_from(folder, path) for path in watched(variant, folder)}
        polled = [name for name in self._hashes if variant.rereads_files or name in also]
        files.poll(
            [], (folder / case.inputs[name] for case, _ in self._wanted.values() for name in case.paths)
        )
        async with AsyncExitStack() as stack:
            stack.callback(self._close, runner, files)
            setting = Setting(
                folder, runner.concurrency, self._prices, runner.budget, files, UserBudget(runner.budget)
            )
            caller = await stack.enter_async_context(variant.open(setting))
            if not files.are_unchanged(self._hashes):
                raise Fatal(files.remedy)

            async def do(key: str) -> Done:
                case, repeat = self._wanted[key]
                inputs = [folder / case.inputs[name] for name in case.paths]
                if not files.poll(polled, inputs):
                    raise Fatal(files.remedy)
                journal = StoredJournal(runner, f"journal {self._fingerprint} {key}", self._anew)
                ending = await _ending(caller, Call.of(case, repeat, folder, journal))
                if not files.poll(polled, inputs) and isinstance(ending, Answer):
                    ending = CallError(f"{files.changed} changed during the call", partial=ending)
                if files.changed:
                    runner.stop(Halt.FATAL, files.remedy)
                if rows := self._file_rows(runner, files):
                    await runner.keep(schema.replies, *rows)
                return self._done(Slot(case.id, case.input_hash, repeat), ending, journal)

            yield do

    def _close(self, runner: Runner, files: SystemFiles) -> None:
        files.close()
        if rows := self._file_rows(runner, files):
            with runner.store.writing(runner.lease.suite) as connection:
                connection.execute(schema.replies.insert(), rows)

    def _done(self, slot: Slot, ending: Answer | CallError, journal: "StoredJournal") -> Done:
        try:
            row = result_row(self._run, slot, self._fingerprint, ending)
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            ending = CallError(f"the answer cannot be stored: {error}")
            row = result_row(self._run, slot, self._fingerprint, ending)
        if isinstance(ending, CallError):
            return Done(schema.results, row, error=ending.cause)
        return Done(schema.results, row, obsolete_topic=journal.topic if journal.used else None)

    def _file_rows(self, runner: Runner, files: SystemFiles) -> list[dict[str, Any]]:
        suite = runner.lease.suite
        rows = file_rows(suite, self._topic, files.new_reads) + file_rows(
            suite, self._writes_topic, files.new_writes
        )
        files.new_reads, files.new_writes = {}, {}
        return rows

    def stored_since(self, connection: sa.Connection) -> Iterable[str]:
        new = attempts(connection, self._run, after=self._seen)
        self._seen = max((attempt.id for attempt in new.values()), default=self._seen)
        return map(self._key, new)

    def _key(self, slot: Slot) -> str:
        return f"{self._run} {slot.input_hash} {slot.repeat} {slot.case_id}"


async def _ending(caller: Caller, call: Call) -> Answer | CallError:
    try:
        return without_reasoning(await caller(call))
    except CallError as error:
        return error
    except (CapReached, Fatal, NoAnswer):
        raise
    except Exception as error:
        return CallError(f"{type(error).__name__}: {error}", traceback.format_exc())


class StoredJournal:
    def __init__(self, runner: Runner, topic: str, anew: bool = False) -> None:
        self._runner, self.topic = runner, topic
        self._entries: dict[str, Any] | None = {} if anew else None
        self.used = False

    def get(self, key: str) -> Any:
        if self._entries is None:
            with self._runner.store.reading() as connection:
                self._entries = load_replies(connection, self._runner.lease.suite, self.topic)
            self.used = self.used or bool(self._entries)
        return self._entries.get(key)

    async def put(self, key: str, value: Any) -> None:
        self.used = True
        await self._runner.keep(schema.replies, reply_row(self._runner.lease.suite, self.topic, key, value))
