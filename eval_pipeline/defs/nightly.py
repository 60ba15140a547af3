"""A suite's schedules, and the alerts about the runs that they start."""

import time
from logging import Logger

import dagster as dg

from eval_pipeline.defs.alerts import StoredNight, Undelivered, older_night_summary, send, stop_summary
from eval_pipeline.defs.names import NIGHT_TAG, RUN_TAG, SuiteNames, VariantNames
from eval_pipeline.defs.notices import with_cost
from eval_pipeline.defs.partitions import definition_name, range_tags, sync_partitions
from eval_pipeline.defs.reexecution import superseding_night
from eval_pipeline.defs.stage_assets import ALERT
from eval_pipeline.defs.suite_states import SuiteState, read_state
from eval_pipeline.defs.unmarked import run_events, step_errors
from eval_pipeline.pipeline.filling import latest_run
from eval_pipeline.pipeline.paid import paid_parts
from eval_pipeline.pipeline.reporting import case_counts
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.problems import BadInput
from eval_pipeline.store.database import open_store
from eval_pipeline.store.runs import runs_of
from eval_pipeline.suite.schedule import Schedule

_OLDEST_ALERT = 24 * 3600
_RECENT_RUNS = 20


def nightly_schedule(names: VariantNames, schedule: Schedule) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=names.schedule,
        job_name=names.group,
        cron_schedule=schedule.cron,
        execution_timezone=schedule.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description=with_cost("Starts a fresh run, named by date.", paid_parts(names.suite, names.variant)),
    )
    def nightly(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        # A second firing of the tick gets the same name, and so continues that run and pays nothing twice.
        name = schedule.run_name(names.variant, context.scheduled_execution_time)
        if suite := read_state(names.suite.folder).suite:
            keys = sync_partitions(context.instance, suite)
        else:
            # It runs all the same: the labels' check then fails it, and that is alerted.
            keys = list(context.instance.get_dynamic_partitions(definition_name(names.suite)))
        return dg.RunRequest(
            run_key=name,
            run_config={"ops": {names.op("results"): {"config": {"name": name}}}},
            tags={**range_tags(keys), NIGHT_TAG: names.prefix, RUN_TAG: name},
        )

    return nightly


def send_alerts(
    instance: dg.DagsterInstance, names: SuiteNames, state: SuiteState, sent: list[str], log: Logger
) -> list[str]:
    """Tells the webhook of each scheduled run that has ended and is not in `sent`. Returns the new `sent`.

    An alert that is not taken is tried again at each call, for a day.
    """
    schedule = state.file.settings.schedule if state.file else None
    if schedule is None or schedule.webhook is None:
        return sent
    records = instance.get_run_records(dg.RunsFilter(tags={NIGHT_TAG: names.prefix}), limit=_RECENT_RUNS)
    sent = [record.dagster_run.run_id for record in records if record.dagster_run.run_id in sent]
    for record in reversed(records):
        run, ended = record.dagster_run, record.end_time or record.update_timestamp.timestamp()
        if run.is_finished and run.run_id not in sent and time.time() - ended < _OLDEST_ALERT:
            try:
                send(schedule.webhook_url() or "", _alert(instance, state, run))
            except (BadInput, Undelivered) as error:
                log.error(
                    f"The alert about {run.tags[RUN_TAG]} was not sent, and will be tried again. {error}"
                )
                break
            sent.append(run.run_id)
    return sent


def _alert(instance: dg.DagsterInstance, state: SuiteState, run: dg.DagsterRun) -> str:
    kind = dg.DagsterEventType
    kinds = {kind.ASSET_MATERIALIZATION, kind.ASSET_CHECK_EVALUATION, kind.STEP_FAILURE, kind.RUN_FAILURE}
    events = run_events(instance, run.run_id, *kinds)
    causes = []
    for event in events:
        data = event.event_specific_data
        if event.is_step_materialization and ALERT in event.materialization.metadata:
            return str(event.materialization.metadata[ALERT].value)
        if isinstance(data, dg.AssetCheckEvaluation) and "first" in data.metadata:
            causes.append(str(data.metadata["first"].value))
    causes += [message for _, message, _ in step_errors(events)]
    causes += [event.message or "" for event in events if event.event_type is kind.RUN_FAILURE]
    name, cause = run.tags[RUN_TAG], causes[0] if causes else "It was stopped."
    night = _stored_night(state, run)
    if night and night.newer:
        return older_night_summary(state.name, name, night)
    return stop_summary(
        state.name, name, None if run.status is dg.DagsterRunStatus.CANCELED else cause, night
    )


def _stored_night(state: SuiteState, run: dg.DagsterRun) -> StoredNight | None:
    """None if the store cannot tell, as when it is down. The alert then goes without its counts."""
    assert state.file
    every = (VariantNames(state.file, variant) for variant in state.file.settings.variants)
    if (names := next((names for names in every if names.group == run.job_name), None)) is None:
        return None
    try:
        store = open_store()
        made = next((found for found in runs_of(store, state.name) if found.name == run.tags[RUN_TAG]), None)
        newer, latest = superseding_night(store, names, run), latest_run(store, state.name, names.variant)
        return StoredNight(
            counts=case_counts(RunView.stored(store, state.file, made)) if made else None,
            newer=newer.name if newer else None,
            retry_job=names.retry_job if made and made == latest else None,
        )
    except Exception:
        return None
