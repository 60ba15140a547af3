"""Dagster definitions for a folder of suites."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import dagster as dg

from eval_pipeline.defs.follow import follow_sensors
from eval_pipeline.defs.labels_asset import annotations_asset, labels_asset, refused_labels
from eval_pipeline.defs.names import SuiteNames, VariantNames, naming_problems
from eval_pipeline.defs.nightly import nightly_schedule
from eval_pipeline.defs.notices import with_cost
from eval_pipeline.defs.resources import StoreResource, suite_resource
from eval_pipeline.defs.results_asset import results_asset, retry_job
from eval_pipeline.defs.step_assets import step_assets
from eval_pipeline.defs.suite_states import SuiteState, read_state, suite_folders
from eval_pipeline.defs.table_files import table_files
from eval_pipeline.defs.watch import watch_sensor
from eval_pipeline.pipeline.model_notes import paid_parts
from eval_pipeline.records.values import digest
from eval_pipeline.suite.addresses import set_review_url
from eval_pipeline.suite.suite_file import SuiteFile, slug


def definitions_for(folder: Path | str, review_url: str | None = None) -> dg.Definitions:
    """The definitions of the suite in `folder`, or of the suites in it, to merge into your own.

    They set no executor, logger or default IO manager. A suite that cannot be loaded is one asset that shows
    why. Raises `BadInput` if there is no suite.

    `review_url` is the address of the review app, for links. By default it is EVAL_PIPELINE_REVIEW_URL.
    """
    return _definitions(folder, review_url, with_upstream=True)


def _definitions(folder: Path | str, review_url: str | None, with_upstream: bool) -> dg.Definitions:
    states = [read_state(found) for found in suite_folders(folder)]
    misnamed = naming_problems([state.file for state in states if state.file])
    usable = {
        e.folder: e.file for e in states if e.file and e.file.settings.variants and e.folder not in misnamed
    }
    taken = {slug(file.name) for file in usable.values()}
    parts = [dg.Definitions()]
    for state in states:
        if file := usable.get(state.folder):
            set_review_url(file.name, review_url)
            assets = variant_definitions(file, file.settings.variants, state, with_upstream=with_upstream)
            parts += [assets, _automation(file)]
        else:
            prefix = slug(state.folder.name)
            prefix = f"{prefix}_{digest(state.folder.name)[:6]}" if prefix in taken else prefix
            taken.add(prefix)
            problems = [misnamed[state.folder]] if state.folder in misnamed else state.problems
            parts.append(_refused(SuiteNames(prefix), state.folder, problems))
    return dg.Definitions.merge(*parts)


def standalone_definitions(folder: Path | str) -> dg.Definitions:
    """Definitions that run all steps in one process, so that the suite is loaded only once."""
    own = _definitions(folder, None, with_upstream=False)
    return dg.Definitions.merge(own, dg.Definitions(executor=dg.in_process_executor))


def variant_definitions(
    suite: SuiteFile,
    variants: Iterable[str],
    state: SuiteState,
    loaded: dg.ResourceDefinition | None = None,
    with_upstream: bool = False,
) -> dg.Definitions:
    """Returns the assets and main jobs of these variants, with the code versions that `state` has.

    With `loaded`, they are for one run in this process, which keeps its tables in memory.
    """
    every = [VariantNames(suite, variant) for variant in variants]
    return dg.Definitions(
        assets=[
            labels_asset(every, state.version("labels"), with_upstream),
            annotations_asset(every[0]),
            *(
                a
                for names in every
                for a in (results_asset(names, state, partitioned=not loaded), *step_assets(names, state))
            ),
        ],
        jobs=[
            dg.define_asset_job(
                names.group,
                [names.labels, *names.from_on("results")],
                description=with_cost(
                    "From the labels to the report. Finished cases are never called again.",
                    paid_parts(suite, names.variant),
                ),
            )
            for names in every
        ],
        resources={
            every[0].store: StoreResource(),
            every[0].loaded: loaded or suite_resource(every[0], suite.folder),
            every[0].files: dg.mem_io_manager if loaded else table_files(suite.folder),
            # The default one would be set up for nothing.
            **({"io_manager": dg.mem_io_manager} if loaded else {}),
        },
    )


def _automation(suite: SuiteFile) -> dg.Definitions:
    every = [VariantNames(suite, variant) for variant in suite.settings.variants]
    retries = [retry_job(names) for names in every]
    schedules = []
    if schedule := suite.settings.schedule:
        wanted = schedule.variants or [every[0].variant]
        schedules = [nightly_schedule(names, schedule) for names in every if names.variant in wanted]
    sensors = [watch_sensor(every[0], suite.folder, every), *follow_sensors(every[0])]
    return dg.Definitions(jobs=retries, schedules=schedules, sensors=sensors)


def _refused(names: SuiteNames, folder: Path, problems: Sequence[str]) -> dg.Definitions:
    return dg.Definitions(
        assets=[refused_labels(names, problems)], sensors=[watch_sensor(names, folder, [], problems)]
    )
