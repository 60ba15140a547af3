"""Asks a run's system about some cases again, without adding to the run."""

from collections.abc import Sequence

from eval_pipeline.grading.rows import Row
from eval_pipeline.pipeline.calling import Plan, called_system
from eval_pipeline.pipeline.spending import SpendingLimits
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.case import Case
from eval_pipeline.records.run import FIRST_RECHECK, Purpose
from eval_pipeline.running.calls import Calls
from eval_pipeline.store.leases import Lease
from eval_pipeline.store.recordings import Replayable
from eval_pipeline.store.results import Slot, attempts, last_result_id, load_results


def call_again(
    view: RunView, plan: Plan, cases: Sequence[Case], draws: int, limits: SpendingLimits
) -> list[Row]:
    """Returns the first `draws` rechecks of each case, after making those that the store lacks.

    They are paid for under the run's cap, and replay nothing of another run.
    """
    store, run = view.store, view.run
    repeats = range(FIRST_RECHECK, FIRST_RECHECK + draws)
    slots = {Slot(case.id, case.input_hash, repeat): case for repeat in repeats for case in cases}
    with store.reading() as connection:
        tried, planned_at = attempts(connection, run.rechecks), last_result_id(connection, run.rechecks)
    if wanted := [
        (case, slot.repeat) for slot, case in slots.items() if not (slot in tried and tried[slot].ok)
    ]:
        system = called_system(view.suite, run, plan, Replayable(run.id, 0.0, from_other_runs=False))
        limits.run(
            store,
            Lease(run.suite, run.payer, Purpose.RECHECKS),
            Calls(system, wanted, planned_at, run.rechecks),
        )
    with store.reading() as connection:
        stored = load_results(connection, run.rechecks, last_result_id(connection, run.rechecks))
    return [Row(case, slot.repeat, stored.latest.get(slot)) for slot, case in slots.items()]
