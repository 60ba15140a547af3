"""The sensor that grades a followed folder."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import dagster as dg

from eval_pipeline.defs.config import run_config
from eval_pipeline.defs.metadata import plain
from eval_pipeline.defs.names import VariantNames
from eval_pipeline.defs.notices import with_cost
from eval_pipeline.defs.partitions import range_tags, sync_partitions
from eval_pipeline.defs.unmarked import RUN_KEY_TAG
from eval_pipeline.follow.following import cap_of_day, due_days, without_paid_calls
from eval_pipeline.follow.intake import problem_line, take_in
from eval_pipeline.labels.load import load_suite
from eval_pipeline.labels.source import source_of
from eval_pipeline.pipeline.filling import latest_run
from eval_pipeline.pipeline.model_notes import paid_graders
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import digest
from eval_pipeline.report.phrases import some
from eval_pipeline.store.database import Store, open_store
from eval_pipeline.store.followed_traces import open_intake
from eval_pipeline.store.runs import runs_of
from eval_pipeline.suite.follow import VARIANT
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import SuiteFile, read_suite_file

DAY_TAG = "eval_pipeline/day"
# Dagster ends a tick after a minute.
_READING_SECONDS = 30


def follow_sensors(names: VariantNames) -> list[dg.SensorDefinition]:
    """Returns the sensors of a suite that follows traces, and none for a labelled suite."""
    if not (follow := names.suite.settings.follow):
        return []

    @dg.sensor(
        name=f"{names.prefix}__follow",
        job_name=names.group,
        minimum_interval_seconds=max(1, round(follow.minutes * 60)),
        default_status=dg.DefaultSensorStatus.RUNNING,
        description=with_cost(
            f"Grades what is new in {follow.folder}, as one run a day.",
            paid_graders(names.suite) if follow.buy else [],
        ),
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        try:
            suite = load_suite(names.suite.folder)
        except BadInput as bad:
            return dg.SensorResult(skip_reason=plain(str(bad)))
        if not suite.settings.follow:
            return dg.SensorResult(
                skip_reason="The suite no longer follows a folder. Reload the definitions."
            )
        take_in(suite, _READING_SECONDS)
        with open_intake(suite.name) as intake:
            problems = [plain(problem) for problem in intake.problems()]
        for problem in problems[:20]:
            context.log.warning(problem_line(problem))
        if not (due := due_days(suite)):
            return dg.SensorResult(skip_reason=" ".join(["Nothing is new.", *problems[:3]]))
        tags = range_tags(sync_partitions(context.instance, load_suite(suite.folder)))
        if requests := list(_requests(context, names, suite, due, tags)):
            return dg.SensorResult(requests)
        return dg.SensorResult(
            skip_reason=f"Requested already, and not finished: {some(list(due))}. If the cap stopped a day, "
            "it goes on tomorrow, or when you raise run.max_cost."
        )

    return [sensor]


def settings_of_run(store: Store, folder: Path, run: dg.DagsterRun) -> SuiteFile:
    """Returns suite.yaml as a Dagster run is to see it.

    The sensor of a followed folder names a day, and pays only with `follow.buy`. A run that a person starts
    there is of the day that the assets show.
    """
    file = read_suite_file(folder)
    if (follow := file.settings.follow) is None:
        return file
    if day := run.tags.get(DAY_TAG):
        file = source_of(file).for_run(file, day)
        return file if follow.buy else without_paid_calls(file)
    shown = latest_run(store, file.name, VARIANT)
    return source_of(file).for_run(file, shown.name if shown else None)


def _requests(
    context: dg.SensorEvaluationContext,
    names: VariantNames,
    suite: Suite,
    due: dict[str, dict[str, str]],
    tags: dict[str, str],
) -> Iterator[dg.RunRequest]:
    """Yields a request for each due day. Days that cost money take turns, since they share today's cap."""
    follow = suite.settings.follow
    assert follow
    if not (follow.buy and paid_graders(suite)):
        for day, revisions in due.items():
            if key := _run_key(context, names, day, digest(revisions)):
                yield dg.RunRequest(key, tags={DAY_TAG: day, **tags})
        return
    latest = context.instance.get_run_records(dg.RunsFilter(job_name=names.group), limit=1)
    if latest and not latest[0].dagster_run.is_finished:
        return
    midnight = datetime.now(ZoneInfo(follow.timezone)).replace(hour=0, minute=0, second=0, microsecond=0)
    used = {run.name: run.used for run in runs_of(open_store(), suite.name)}
    for day in sorted(due, key=lambda day: used.get(day, 0)):
        cap = cap_of_day(suite, day, None, midnight.timestamp())
        if key := _run_key(context, names, day, digest([due[day], round(cap, 4)])):
            config = run_config(names, RunOptions(max_cost=cap))
            yield dg.RunRequest(key, config, tags={DAY_TAG: day, **tags})
            return


def _run_key(context: dg.SensorEvaluationContext, names: VariantNames, day: str, revision: str) -> str | None:
    """Returns the key to request the day's run under, or None while a run of the day is under way.

    A run that left the day unfinished is requested again, twice at most.
    """
    wanted = dg.RunsFilter(job_name=names.group, tags={DAY_TAG: day})
    runs = [record.dagster_run for record in context.instance.get_run_records(wanted, limit=3)]
    key = f"{day} {revision}"
    tries = sum(run.tags.get(RUN_KEY_TAG, "").startswith(key) for run in runs)
    return None if tries == 3 or (runs and not runs[0].is_finished) else f"{key} {tries + 1}"
