"""Calling a variant through Message Batches, as work for the runner."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import sqlalchemy as sa

from eval_pipeline.models.batch_api import BatchApi, BatchOutcome
from eval_pipeline.models.client import Exchange
from eval_pipeline.models.prices import BATCH_SHARE
from eval_pipeline.models.recorder import RecordedRequest, Recordings, is_replayable
from eval_pipeline.models.request import MESSAGES
from eval_pipeline.models.retries import Transient
from eval_pipeline.records.case import Case
from eval_pipeline.records.problems import CallError, CapReached, Fatal, NoAnswer, RunStopped
from eval_pipeline.records.recording import Recording
from eval_pipeline.records.run import Purpose, Spending
from eval_pipeline.records.values import Json, counted
from eval_pipeline.running.budget import Cap
from eval_pipeline.running.called_system import CalledSystem, SystemWatch
from eval_pipeline.running.runner import Doer, Done, Runner
from eval_pipeline.store import schema
from eval_pipeline.store.batches import Batch, add_batch, close_batch, load_batches, open_batches, save_batch
from eval_pipeline.store.leases import leases_of
from eval_pipeline.store.results import Slot, attempts, result_row
from eval_pipeline.variants.agent_loop import Agent, AgentLoop
from eval_pipeline.variants.prompted import PromptedVariant
from eval_pipeline.variants.script import Prompts, Script
from eval_pipeline.variants.variant import Call, Setting

MOST_ITEMS = 10_000
MOST_BYTES = 100_000_000
"""A batch's size. Anthropic takes up to 100,000 requests and 256 MB."""

SUBMISSIONS = 4
"""How often one start submits an item that expires or meets a server's fault."""
SECONDS_TO_APPEAR = 20.0
"""A batch whose submission was cut off, and that is not listed after this long, never arrived."""
FIRST_POLL, LONGEST_POLL = 0.25, 60.0


@dataclass(frozen=True)
class Order:
    slot: Slot
    body: Json
    worst_case: float


@dataclass(frozen=True)
class Orders:
    system: CalledSystem
    runner: Runner
    agent: Agent
    prompts: Prompts
    cases: Mapping[str, Case]

    def next_batch(self, slots: Iterable[Slot]) -> tuple[list[Order], dict[Slot, CallError]]:
        """Returns as many requests as one batch can take, and the errors of the cases that make none."""
        orders: list[Order] = []
        unsendable, size = {}, 0
        for slot in slots:
            try:
                body = self._body(slot)
            except CallError as error:
                unsendable[slot] = error
                continue
            size += len(json.dumps(body))
            if orders and (size > MOST_BYTES or len(orders) == MOST_ITEMS):
                break
            bound = self.agent.client.recorder.bound(self.agent.client.request(body))
            orders.append(Order(slot, body, (bound or 0.0) * BATCH_SHARE))
        return orders, unsendable

    def replayed(self, slot: Slot) -> Exchange | None:
        """Returns the recorded reply to the slot's request, if there is one to replay."""
        with suppress(CallError):
            request = self.agent.client.request(self._body(slot))
            recorded = RecordedRequest(self.agent.client.recorder, request, self._recordings(slot))
            recorded.replay()
            return Exchange.replayed(recorded)
        return None

    def answered(self, slot: Slot, data: Json, sent: float) -> Exchange:
        """Prices a batch's response, and records it."""
        client, body = self.agent.client, json.dumps(data).encode()
        response = MESSAGES.read(data)
        exchange = Exchange(response, [client.recorder.usage(client.request({}), response, batch=True)], None)
        with suppress(CallError):
            identity = client.request(self._body(slot)).identity
            if identity and not exchange.fault and is_replayable(body, data, response):
                recordings = self._recordings(slot)
                recordings.keep(recordings.draw(identity), Recording(body, sent, None))
        return exchange

    def row(self, slot: Slot, outcome: Exchange | CallError) -> dict[str, Any]:
        if isinstance(outcome, CallError):
            return result_row(self.system.run.id, slot, self.system.label, outcome)
        try:
            script = self._script(slot)
        except CallError:
            # The answer is paid for, so it is kept even though its prompt can no longer be shown.
            script = Script("", [[]])
        answer = AgentLoop(self.agent, script, Recordings()).answered_by(outcome)
        return result_row(self.system.run.id, slot, self.system.label, answer)

    def _recordings(self, slot: Slot) -> Recordings:
        return self.system.recordings.of_call(self.runner, self.cases[slot.case_id], slot.repeat)

    def _body(self, slot: Slot) -> Json:
        script = self._script(slot)
        return self.agent.body(script, script.turns[0])

    def _script(self, slot: Slot) -> Script:
        case = self.cases.get(slot.case_id)
        if case is None or case.input_hash != slot.input_hash:
            raise CallError("the case has changed")
        call = Call.of(case, slot.repeat, self.system.folder)
        return self.prompts.script(call.inputs, self.agent.client.provider)


@dataclass
class Batches:
    """All of a run's batches are one piece of work, so one process at a time submits and collects them."""

    system: CalledSystem
    variant: PromptedVariant
    cases: Sequence[Case]
    wanted: Sequence[Slot]
    """What to submit, unless it is in an open batch. Every open batch is collected."""
    planned_at: int
    cap: Cap
    say: Callable[[str], None]
    waits: bool = True
    """Otherwise only the batches that have ended are collected."""

    def __post_init__(self) -> None:
        self.run, self.fingerprint = self.system.run.id, self.system.label
        self.keys: Sequence[str] = [f"{self.run} batches"]
        self.stops_on_errors = False

    @asynccontextmanager
    async def open(self, runner: Runner) -> AsyncIterator[Doer]:
        system = self.system
        async with self.variant.open_agent(
            Setting(system.folder, runner.concurrency, system.prices, runner.budget)
        ) as agent:
            if self.wanted:
                with runner.store.reading() as connection:
                    watch = SystemWatch(connection, system, ())
                if not watch.files.are_unchanged(system.hashes):
                    raise Fatal(watch.files.remedy)
                runner.add(schema.replies, *watch.end())
            cases = {case.id: case for case in self.cases}
            prompts = self.variant.prompts(system.folder) if cases else Prompts(None, None, None, None)
            orders = Orders(system, runner, agent, prompts, cases)

            async def do(key: str) -> Done:
                await _BatchSender(self, runner, orders).run()
                # Its results are stored already, each batch's in one transaction with its money.
                runner.progress.done -= 1
                raise NoAnswer

            yield do

    def stored_since(self, connection: sa.Connection) -> Iterable[str]:
        return ()


class _BatchSender:
    def __init__(self, work: Batches, runner: Runner, orders: Orders) -> None:
        self._work, self._runner, self._orders = work, runner, orders
        self._api = BatchApi(orders.agent.client)
        self._store, self._suite = runner.store, runner.lease.suite
        self._submissions = Counter[Slot]()
        self._foreign: dict[str, set[str]] = {}
        self._cut_off: dict[str, float] = {}

    async def run(self) -> None:
        """Returns when all is collected, or the runner is stopped: the batches then stay open."""
        with self._store.reading() as connection:
            batches = open_batches(connection, self._suite, self._work.run, self._work.fingerprint)
            stored = attempts(connection, self._work.run, after=self._work.planned_at)
        sent = {slot for batch in batches for slot in batch.slots}
        unsent = [slot for slot in self._work.wanted if slot not in sent and slot not in stored]
        self._runner.progress.total = len(sent) + len(unsent)
        replayed = {slot: exchange for slot in unsent if (exchange := self._orders.replayed(slot))}
        self._runner.add(schema.results, *(self._orders.row(*pair) for pair in replayed.items()))
        self._count(replayed.values())
        unsent = [slot for slot in unsent if slot not in replayed]
        if batches and self._work.waits:
            self._work.say(
                f"Collecting {counted(len(sent), 'request')} that an earlier start sent in batches."
            )
        pause = FIRST_POLL
        while (batches or unsent) and not self._runner.lease.stopped:
            if unsent and (batch := await self._submit(unsent, can_wait=bool(batches))):
                batches, pause = [*batches, batch], FIRST_POLL
                continue
            still_open = [await self._follow(batch, unsent) for batch in batches]
            batches = [batch for batch in still_open if batch and self._work.waits]
            if batches and all(still_open):
                await self._sleep(pause)
                pause = min(pause * 1.5, LONGEST_POLL)

    async def _submit(self, unsent: list[Slot], can_wait: bool) -> Batch | None:
        """Takes from `unsent` what fits in one batch and under the cap."""
        orders, unsendable = self._orders.next_batch(unsent)
        batch = self._intend(orders, unsendable)
        taken = {*unsendable, *(batch.slots if batch else ())}
        unsent[:] = [slot for slot in unsent if slot not in taken]
        if batch is None:
            if orders and not can_wait:
                raise CapReached(
                    f"The cap of ${self._work.cap.usd:g} is reached (the next call could cost "
                    f"${orders[0].worst_case:.4f}). Raise --max-cost or run.max_cost, and run again to go on."
                )
            return None
        self._submissions.update(batch.slots)
        try:
            remote_id = await self._api.create(dict(zip(batch.items, (o.body for o in orders), strict=False)))
        except (Fatal, RunStopped):
            self._close(batch, Spending(), {})
            raise
        if remote_id is None:
            return batch
        self._work.say(
            f"Submitted the batch {remote_id} of {counted(len(batch.slots), 'request')}. It can take up to "
            "24 hours; you can stop now, and the same command collects it later."
        )
        return self._identified(batch, remote_id)

    def _intend(self, orders: list[Order], unsendable: dict[Slot, CallError]) -> Batch | None:
        work = self._work
        with self._store.writing(self._suite) as connection:
            leases = leases_of(connection, work.run)
            calling = (s for s in leases if s.purpose is Purpose.VARIANT and set(s.claims) - set(work.keys))
            if any(lease.alive for lease in calling):
                raise Fatal(
                    "Another process is calling this run without --batch. Run again when it has ended."
                )
            room = work.cap.usd - sum(lease.against_cap for lease in leases)
            totals = [total for total in accumulate(order.worst_case for order in orders) if total <= room]
            slots = [order.slot for order in orders[: len(totals)]]
            batch = Batch(self._suite, work.run, work.fingerprint, slots, totals[-1]) if slots else None
            if batch:
                add_batch(connection, batch)
            if unsendable:
                connection.execute(
                    schema.results.insert(), [self._orders.row(*e) for e in unsendable.items()]
                )
        self._count(unsendable.values())
        return batch

    async def _follow(self, batch: Batch, unsent: list[Slot]) -> Batch | None:
        """Collects the batch if it has ended, and returns None. What must go again joins `unsent`."""
        if batch.remote_id:
            remote = await self._api.get(batch.remote_id)
            outcomes = await self._api.outcomes(remote) if remote.results_url else None
        else:
            batch, outcomes = await self._search(batch)
        if outcomes is None:
            return batch
        spent, final, wanted = Spending(), dict[Slot, Exchange | CallError](), set(self._work.wanted)
        for custom_id, slot in batch.items.items():
            outcome = outcomes.get(custom_id, Transient("the batch did not arrive whole"))
            if isinstance(outcome, dict):
                final[slot] = exchange = self._orders.answered(slot, outcome, batch.created)
                spent.add(usage := exchange.usage[0])
                if usage.usd is None:
                    spent.bounded_calls += 1
                    spent.unconfirmed_usd += batch.worst_case / len(batch.slots)
            elif isinstance(outcome, CallError):
                final[slot] = outcome
            elif isinstance(outcome, Transient) and self._submissions[slot] >= SUBMISSIONS:
                final[slot] = CallError(outcome.cause, f"Gave up after {SUBMISSIONS} batches.")
            elif slot in wanted:
                unsent.append(slot)
        self._close(batch, spent, final)
        if fatal := next((outcome for outcome in outcomes.values() if isinstance(outcome, Fatal)), None):
            raise fatal
        return None

    async def _search(self, batch: Batch) -> tuple[Batch, dict[str, BatchOutcome] | None]:
        """Finds a batch whose id was never stored. Only results show whose it is, so it awaits any of that
        size.
        """
        with self._store.reading() as connection:
            known = {other.remote_id for other in load_batches(connection, self._suite)}
        known |= self._foreign.setdefault(batch.id, set())
        is_overdue = time.time() - self._cut_off.setdefault(batch.id, time.time()) >= SECONDS_TO_APPEAR
        alike = [
            r
            for r in await self._api.since(batch.created)
            if r.size == len(batch.slots) and r.id not in known
        ]
        for remote in alike:
            if remote.results_url:
                outcomes = await self._api.outcomes(remote)
                if outcomes.keys() & batch.items.keys():
                    return replace(batch, remote_id=remote.id), outcomes
                self._foreign[batch.id].add(remote.id)
        return batch, {} if is_overdue and all(remote.results_url for remote in alike) else None

    def _identified(self, batch: Batch, remote_id: str) -> Batch:
        with self._store.writing(self._suite) as connection:
            save_batch(connection, batch := replace(batch, remote_id=remote_id))
        return batch

    def _close(self, batch: Batch, spent: Spending, final: dict[Slot, Exchange | CallError]) -> None:
        rows = [self._orders.row(slot, outcome) for slot, outcome in final.items()]
        with self._store.writing(self._suite) as connection:
            close_batch(connection, batch, spent, rows)
        self._count(final.values())

    def _count(self, outcomes: Iterable[Exchange | CallError]) -> None:
        for outcome in outcomes:
            self._runner.progress.done += 1
            self._runner.progress.errored += isinstance(outcome, CallError)

    async def _sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until and not self._runner.lease.stopped:
            await asyncio.sleep(min(0.25, seconds))
