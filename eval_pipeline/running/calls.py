"""Calling a variant on cases, as work for the runner."""

import traceback
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import sqlalchemy as sa

from eval_pipeline.models.concurrency import FEW
from eval_pipeline.records.case import Case
from eval_pipeline.records.problems import CallError, CapReached, Fatal, NoAnswer
from eval_pipeline.records.result import Answer
from eval_pipeline.records.run import Halt
from eval_pipeline.running.budget import UserBudget
from eval_pipeline.running.called_system import CalledSystem, SystemWatch
from eval_pipeline.running.runner import Doer, Done, Runner
from eval_pipeline.store import schema
from eval_pipeline.store.results import Slot, attempts, result_row
from eval_pipeline.variants.answers import without_reasoning
from eval_pipeline.variants.variant import Call, Caller, Setting


class Calls:
    """The repeats of cases that a run still needs, as planned when its last result was `planned_at`.

    The results are stored under the run's id, or else under `under`.
    """

    def __init__(
        self, system: CalledSystem, wanted: Sequence[tuple[Case, int]], planned_at: int, under: str = ""
    ) -> None:
        self._system, self._run, self._seen = system, under or system.run.id, planned_at
        self._wanted = dict(zip(self.keys_of(wanted), wanted, strict=True))
        self.keys: Sequence[str] = list(self._wanted)
        self.stops_on_errors = not system.variant.is_recorded

    def keys_of(self, wanted: Iterable[tuple[Case, int]]) -> list[str]:
        return [self._key(Slot(case.id, case.input_hash, repeat)) for case, repeat in wanted]

    @asynccontextmanager
    async def open(self, runner: Runner) -> AsyncIterator[Doer]:
        system, folder = self._system, self._system.folder
        with runner.store.reading() as connection:
            every_input = (
                folder / case.inputs[name] for case, _ in self._wanted.values() for name in case.paths
            )
            watch = SystemWatch(connection, system, every_input)
        files = watch.files
        if system.variant.is_recorded:
            runner.concurrency.calls_nothing()
        elif system.is_timed:
            runner.concurrency.keep_to(FEW)
        setting = Setting(
            folder,
            runner.concurrency,
            system.prices,
            runner.budget,
            files=files,
            surroundings=system.surroundings,
            words=system.mentions.words,
            start_up=partial(system.recordings.of_start_up, runner),
            user_budget=UserBudget(runner.budget),
        )
        async with AsyncExitStack() as stack:
            stack.callback(lambda: runner.add(schema.replies, *watch.end()))
            caller = await stack.enter_async_context(system.variant.open(setting))
            if not files.are_unchanged(system.hashes):
                raise Fatal(files.remedy)

            async def do(key: str) -> Done:
                case, repeat = self._wanted[key]
                inputs = [folder / case.inputs[name] for name in case.paths]
                if not watch.is_unchanged(inputs):
                    raise Fatal(files.remedy)
                recordings = system.recordings.of_call(runner, case, repeat)
                ending = await _ending(caller, Call.of(case, repeat, folder, recordings))
                if not watch.is_unchanged(inputs) and isinstance(ending, Answer):
                    ending = CallError(f"{files.changed} changed during the call", partial=ending)
                files.calls_ended += 1
                if files.changed:
                    runner.stop(Halt.FATAL, files.remedy)
                runner.add(schema.replies, *watch.new_rows())
                return self._done(Slot(case.id, case.input_hash, repeat), ending)

            yield do

    def _done(self, slot: Slot, ending: Answer | CallError) -> Done:
        try:
            row = result_row(self._run, slot, self._system.label, ending)
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            ending = CallError(f"the answer cannot be stored: {error}")
            row = result_row(self._run, slot, self._system.label, ending)
        return Done(schema.results, row, error=ending.cause if isinstance(ending, CallError) else None)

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
