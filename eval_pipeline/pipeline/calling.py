"""The `results` step: picks the run, and calls the variant on what it still needs."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import sqlalchemy as sa

from eval_pipeline.models.prices import how_to_price
from eval_pipeline.pipeline.choosing import Choice, choose_run, record_start
from eval_pipeline.pipeline.filling import is_being_worked_on, system_changes
from eval_pipeline.pipeline.finishing import Start
from eval_pipeline.pipeline.model_notes import rejected_settings, unpriced_models
from eval_pipeline.pipeline.options import RunOptions, can_batch
from eval_pipeline.pipeline.spending import Listener, SpendingLimits
from eval_pipeline.pipeline.systems import TodaysSystem
from eval_pipeline.pipeline.view import Scope, repeats_of, stored_suite
from eval_pipeline.records.case import Case
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Command, Purpose, Run
from eval_pipeline.records.values import digest
from eval_pipeline.report.phrases import duration
from eval_pipeline.running.batches import Batches
from eval_pipeline.running.budget import Cap
from eval_pipeline.running.called_system import CalledSystem, SystemWatch
from eval_pipeline.running.calls import Calls
from eval_pipeline.running.recordings import RunRecordings
from eval_pipeline.store import schema
from eval_pipeline.store.batches import load_batches, open_batches
from eval_pipeline.store.database import Store
from eval_pipeline.store.leases import Lease
from eval_pipeline.store.recordings import Replayable
from eval_pipeline.store.replies import load_files, surroundings_topic
from eval_pipeline.store.requested import record_requested
from eval_pipeline.store.results import Attempt, Slot, attempts, last_result_id
from eval_pipeline.store.runs import list_runs, save_run
from eval_pipeline.suite.suite import Suite
from eval_pipeline.variants.file_hashes import is_path
from eval_pipeline.variants.fingerprint import Fingerprint
from eval_pipeline.variants.python import PythonVariant
from eval_pipeline.variants.variant import Variant


@dataclass(frozen=True)
class Plan:
    """What one start is going to do."""

    choice: Choice
    variant_name: str
    variant: Variant
    system: TodaysSystem
    cap: Cap
    selected: list[Case]
    repeats: int
    to_call: list[tuple[Case, int]]
    """Untried repeats first, then the errored ones that have waited longest."""
    later: list[tuple[Case, int]]
    """The unfinished repeats of the selected cases that this start was not asked to call."""
    done: list[Attempt]
    reused: int
    """Cases that need no call."""
    planned_at: int
    """The id of the run's last result when this was planned."""
    runs: list[Run]
    """The suite's runs when this was planned."""
    unpriced: list[str]
    resumes_command: bool
    """Whether it goes on with a `--fresh` or a `--redo` that was cut short."""
    may_be_stale: bool
    """Whether it adds to a run that was not cut short, of a system that may have changed unseen since."""

    @property
    def fingerprint(self) -> Fingerprint:
        return self.system.fingerprint

    def announcement(self) -> str:
        ages = [time.time() - attempt.time for attempt in self.done]
        age = f"; results up to {duration(max(1, round(max(ages))))} old" if ages else ""
        verb = "Starting a new run," if self.choice.new else "Continuing run"
        counts = f"{len(self.done)} already done, {len(self.to_call)} to run"
        run = self.choice.run
        if isinstance(self.variant, PythonVariant) and not (self.choice.new or run.hashes or self.to_call):
            counts += (
                ". An earlier version stored it, and saw no files being read: if one has changed, add --fresh"
            )
        unpriced = "".join(f". {how_to_price(model)}" for model in self.unpriced)
        return f"{verb} {self.choice.run.name} ({self.choice.why}{age}): {counts}{unpriced}"


def plan_start(
    connection: sa.Connection,
    suite: Suite,
    variant_name: str | None,
    options: RunOptions,
    only: Collection[str] | None = None,
    fill: Run | None = None,
    search: str | None = None,
) -> Plan:
    """Stores nothing and calls nothing, and raises `BadInput` for a start that must be refused.

    `only` narrows the cases that are called, but not those that are reported. `fill` is a run to continue
    whatever its fingerprint, as a backfill does. With `search`, the run is a trial of that search.
    """
    name, variant = options.variant(suite, variant_name)
    selected = options.select(suite)
    callable_cases = [case for case in selected if only is None or case.id in only]
    start = Start(connection, suite, variant, options, callable_cases, is_partial=only is not None)
    system = TodaysSystem(connection, suite, variant)
    runs = list_runs(connection, suite.name, trials=bool(search))
    choice = choose_run(runs, name, system, start, fill)
    if search:
        called = f"{name}-trial-{choice.run.id[:8]}"
        choice = replace(choice, run=replace(choice.run, name=called, search=search, parent=None, changes=[]))
    repeats = start.repeats(choice.run)
    tried = attempts(connection, choice.run.id)
    planned_at = max((attempt.id for attempt in tried.values()), default=0)
    resumes_command = start.continues_command(choice.run)
    if (options.fresh or options.redo) and not resumes_command:
        choice = replace(
            choice, run=replace(choice.run, command=Command(start.flags, time.time(), planned_at))
        )
    redone_after = choice.run.command.last_result if options.redo and choice.run.command else 0

    def is_done(attempt: Attempt | None) -> bool:
        return attempt is not None and attempt.answer > redone_after

    held = {} if options.repeats else variant.held_repeats(suite.folder, suite.cases)
    further = {Slot(c.id, c.input_hash, n): None for c in selected for n in range(repeats, held.get(c.id, 0))}
    slots = [
        (case, n, tried.get(Slot(case.id, case.input_hash, n)))
        for case, n in repeats_of(selected, repeats, {**further, **tried})
    ]
    limits = SpendingLimits.of(suite, options.max_cost, options.concurrency, Listener())
    unfinished = [slot for slot in slots if not is_done(slot[2])]
    reused = len(selected) - len({case.id for case, _, _ in unfinished})
    if limits.concurrency == "auto":
        # The load grows as the run goes on, so long cases at the file's end would look like a queue.
        unfinished.sort(key=lambda slot: digest(slot[0].id))
    unfinished.sort(key=lambda slot: (slot[2].id if slot[2] else 0, slot[1]))
    to_call = [(case, n) for case, n, _ in unfinished if only is None or case.id in only]
    later = [(case, n) for case, n, _ in unfinished if only is not None and case.id not in only]
    done = [attempt for _, _, attempt in slots if attempt and is_done(attempt)]
    if to_call and (rejected := rejected_settings(suite, {name: variant})):
        raise BadInput(*rejected)
    if to_call and limits.cap.explicit and variant.is_beyond_the_cap:
        unkept = f"what this service spends is out of sight, so a cap of ${limits.cap.usd:g} cannot be kept"
        raise BadInput(
            suite.problem(
                f"{unkept}. Give it `max_cost_per_call`, which is 0 if it is free.", "variants", name
            )
        )
    unpriced = unpriced_models(suite, [variant])
    return Plan(
        choice,
        name,
        variant,
        system,
        limits.cap,
        selected,
        repeats,
        to_call,
        later,
        done,
        reused,
        planned_at,
        runs,
        unpriced,
        resumes_command,
        variant.may_change_unseen and not choice.new and not start.was_cut_short(choice.run),
    )


def call_variant(
    store: Store,
    suite: Suite,
    variant_name: str | None,
    options: RunOptions,
    listener: Listener,
    *,
    only: Collection[str] | None = None,
    fill: Run | None = None,
    dagster_run: str | None = None,
    plan: Plan | None = None,
    behind: Run | None = None,
    announce: bool = True,
    search: str | None = None,
    further: Callable[[Scope], Collection[str]] | None = None,
) -> Scope:
    """Starts or continues a run. Returns what the later steps are to cover.

    `plan` is used if one was made for these arguments, unless another process has started a run since.
    `behind` is a run that is to stay the latest. While the system is still running, `further` sees the
    results so far and names more cases to call, until it names none.
    """
    with store.writing(suite.name) as connection:
        if plan is None or plan.runs != list_runs(connection, suite.name, trials=bool(search)):
            plan = plan_start(connection, suite, variant_name, options, only, fill, search)
        run = plan.choice.run
        full = len(plan.selected) == len(suite.cases)
        run = replace(
            run,
            mixed=run.mixed or (run.fingerprint != plan.choice.fingerprint and bool(plan.to_call)),
            dagster_runs=list(dict.fromkeys([*run.dagster_runs, *filter(None, [dagster_run])])),
        )
        repeats = max(run.repeats, plan.repeats) if full else run.repeats
        run = record_start(
            connection, suite, replace(plan.choice, run=run), plan.variant_name, plan.fingerprint, repeats
        )
        record_requested(connection, run, (case for case, _ in plan.to_call))
        if behind:
            save_run(connection, run := replace(run, used=min(run.used, behind.used - 1e-3)))
    if announce:
        listener.say(plan.announcement())
    limits = replace(SpendingLimits.of(suite, options.max_cost, options.concurrency, listener), cap=plan.cap)
    system = called_system(suite, run, plan, _replayable(run, plan, options.redo))
    cases = None if full else tuple(case.id for case in plan.selected)

    def scope() -> Scope:
        with store.reading() as connection:
            upto = last_result_id(connection, run.id)
        return Scope(
            run.id,
            run.snapshot,
            upto,
            plan.repeats,
            cases,
            plan.reused,
            options.max_cost,
            options.concurrency,
        )

    _collect_for_other_runs(store, suite, system, limits)
    if to_call := _use_batches(store, suite, system, plan, limits, submit=options.batch):
        calls = Calls(system, [*to_call, *plan.later] if further else to_call, plan.planned_at)

        def more() -> list[str]:
            named = further(scope()) if further else ()
            wanted = [(case, repeat) for case, repeat in plan.later if case.id in named]
            with store.writing(suite.name) as connection:
                record_requested(connection, run, (case for case, _ in wanted))
            return calls.keys_of(wanted)

        purpose = Purpose.RECORDED if plan.variant.is_recorded else Purpose.VARIANT
        limits.run(store, Lease(suite.name, run.payer, purpose), calls, calls.keys_of(to_call), more)
    elif plan.done and run.fingerprint == plan.choice.fingerprint:
        _watch_from_now_on(store, system)
    return scope()


def _replayable(run: Run, plan: Plan, redo: bool) -> Replayable:
    previous = next((one.id for one in plan.runs if one.name == run.parent), "")
    since = run.command.began if redo and run.command else 0.0
    return Replayable(run.id, since, not (redo or run.draws_anew), previous)


def called_system(suite: Suite, run: Run, plan: Plan, replayable: Replayable) -> CalledSystem:
    return CalledSystem(
        run,
        plan.variant,
        plan.choice.fingerprint,
        {name: value for name, value in plan.fingerprint.files.items() if is_path(name)},
        suite.folder,
        suite.prices,
        plan.system.mentions,
        plan.system.surroundings,
        RunRecordings(replayable, plan.variant.version, suite.cases),
        suite.settings.grades_seconds,
    )


def _watch_from_now_on(store: Store, system: CalledSystem) -> None:
    """A run that an earlier version stored has no surroundings. Today's are taken for its own."""
    run = system.run
    with store.writing(run.suite) as connection:
        if not load_files(connection, run.suite, surroundings_topic(run.id, system.label)):
            connection.execute(schema.replies.insert(), SystemWatch(connection, system, ()).end())


def _collect_for_other_runs(store: Store, suite: Suite, system: CalledSystem, limits: SpendingLimits) -> None:
    """Stores the ended batches of the variant's other runs, since the provider soon deletes them."""
    with store.reading() as connection:
        waiting = {batch.run for batch in load_batches(connection, suite.name) if batch.slots}
        runs = [run for run in list_runs(connection, suite.name) if run.id in waiting - {system.run.id}]
    for run in runs:
        then = stored_suite(store, suite, run.snapshots[0])
        variant = then.settings.variants.get(run.variant)
        variant = variant.with_model(run.model) if variant and run.model else variant
        if run.variant != system.run.variant or not (variant and can_batch(variant)):
            continue
        if is_being_worked_on(store, run):
            continue
        # Without its cases an answer is stored with no prompt, which is right once a prompt's file is edited.
        cases = [] if system_changes(store, then, run) else suite.cases
        recordings = RunRecordings(Replayable(run.id, 0.0, False, ""), variant.version, cases)
        own = replace(system, run=run, variant=variant, label=run.fingerprint, recordings=recordings)
        work = Batches(own, variant, cases, [], 0, limits.cap, limits.listener.say, waits=False)
        limits.run(store, Lease(suite.name, run.id, Purpose.VARIANT), work)


def _use_batches(
    store: Store, suite: Suite, system: CalledSystem, plan: Plan, limits: SpendingLimits, submit: bool
) -> list[tuple[Case, int]]:
    """Returns what is left to call directly. Open batches are paid for, so they are collected in any case."""
    if not can_batch(plan.variant):
        return plan.to_call
    run = system.run
    slots = {Slot(case.id, case.input_hash, repeat): (case, repeat) for case, repeat in plan.to_call}
    wanted, selected = list(slots) if submit else [], {case.id for case in plan.selected}
    with store.reading() as connection:
        waiting = open_batches(connection, suite.name, run.id, plan.choice.fingerprint)
    if wanted or any(slot.case_id in selected for batch in waiting for slot in batch.slots):
        work = Batches(
            system, plan.variant, suite.cases, wanted, plan.planned_at, limits.cap, limits.listener.say
        )
        if limits.run(store, Lease(suite.name, run.id, Purpose.VARIANT), work) or submit:
            return []
    with store.reading() as connection:
        collected = attempts(connection, run.id, after=plan.planned_at)
    return [pair for slot, pair in slots.items() if slot not in collected]
