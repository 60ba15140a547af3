"""A project's definitions on its Dagster instance, driven in this process as the UI and the daemon would."""

from contextlib import contextmanager
from datetime import datetime

import dagster as dg
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from eval_pipeline.defs.build import definitions_for
from eval_pipeline.defs.instance import open_instance
from eval_pipeline.defs.names import SuiteNames, VariantNames
from eval_pipeline.defs.partitions import range_tags, sync_partitions
from eval_pipeline.defs.resources import StoreResource
from eval_pipeline.defs.statuses import QUIET, shown
from eval_pipeline.labels.load import load_suite
from eval_pipeline.store.database import open_store
from eval_pipeline.store.runs import list_runs
from eval_pipeline.suite.suite_file import read_suite_file

FLAKY = """
if Path(".down").exists() and text.split()[-1] in Path(".down").read_text(encoding="utf-8").split():
    raise ConnectionError("the service is down")
return "spam"
"""
"""An agent that errors on the messages whose numbers are in the file `.down`, which its variant ignores."""
HANGING = """
while int(text.split()[-1]) > 3 and Path("hang").exists():
    time.sleep(0.05)
"""
"""The start of an agent that stops after three messages for as long as the file `hang` exists."""


def job_of(folder, name):
    return definitions_for(folder).resolve_job_def(name)


class Deployment:
    def __init__(self, project, instance):
        self.project, self.instance, self.cursor = project, instance, None

    @property
    def defs(self):
        return definitions_for(self.project.folder)

    def names(self, variant="mine"):
        return VariantNames(read_suite_file(self.project.folder), variant)

    def keys(self):
        return sync_partitions(self.instance, load_suite(self.project.folder))

    def execute(self, job=None, assets=None, tags=None, config=None):
        found = self.defs.resolve_job_def(job) if job else self.defs.resolve_implicit_global_asset_job_def()
        return found.execute_in_process(
            {**(config or {}), **QUIET},
            self.instance,
            raise_on_error=False,
            asset_selection=assets,
            tags=tags,
        )

    def materialize_all(self, job="inbox"):
        return self.execute(job, tags=range_tags(self.keys()))

    def reexecute(self, earlier, from_failure=False, executor="in_process"):
        """As the run page's buttons do. Returns the new Dagster run."""
        run = self.instance.get_run_by_id(earlier.run_id)
        job = dg.build_reconstructable_job(__name__, "job_of", (str(self.project.folder), run.job_name))
        again = dg.ReexecutionOptions(run.run_id)
        if from_failure:
            again = dg.ReexecutionOptions.from_failure(run.run_id, self.instance)
        kept = {tag: value for tag, value in run.tags.items() if "backfill" not in tag}
        with dg.execute_job(
            job,
            self.instance,
            run_config={**run.run_config, "execution": {"config": {executor: {}}}},
            tags=kept | ({"dagster/is_resume_retry": "true"} if from_failure else {}),
            reexecution_options=again,
        ) as outcome:
            return self.instance.get_run_by_id(outcome.run_id)

    def unsynced(self, asset):
        """Why Dagster shows the asset as unsynced, by the class that its webserver asks."""
        graph = self.defs.resolve_asset_graph()
        resolver = CachingStaleStatusResolver(self.instance, graph, LoadingContextForTest(self.instance))
        key = self.names().key(asset) if isinstance(asset, str) else asset
        return [cause.reason for cause in resolver.get_stale_causes(key)]

    def points(self, asset, label, variant="mine"):
        """What Dagster plots of a metadata entry, oldest first."""
        records = self.instance.fetch_materializations(self.names(variant).key(asset), 100, ascending=True)
        entries = (record.asset_materialization.metadata.get(label) for record in records.records)
        return [e.value for e in entries if isinstance(e, dg.FloatMetadataValue | dg.IntMetadataValue)]

    def backfill(self, *keys, job=None):
        """Of `results` alone: from the asset's page, or from a job's."""
        self.keys()
        return self.execute(job, assets=[self.names().key("results")], tags=range_tags(list(keys)))

    def tick(self):
        """One evaluation of the sensor. Returns the outcomes of the runs that it asked for."""
        defs = self.defs
        store = {SuiteNames("inbox").store: StoreResource()}
        with dg.build_sensor_context(
            self.instance, self.cursor, resources=store, definitions=defs
        ) as context:
            tick = defs.resolve_sensor_def("inbox__watch").evaluate_tick(context)
        assert not (tick.skip_message or "").startswith("Failed"), tick.skip_message
        self.cursor = tick.cursor
        return [self.execute(assets=r.asset_selection, tags=r.tags) for r in tick.run_requests]

    def night(self, when):
        """The run that the schedule asks for at this time, with no daemon to drop a second one."""
        defs = self.defs
        # The context opens an instance of its own, which must not be left to the garbage collector.
        with dg.build_schedule_context(
            self.instance, datetime.fromisoformat(when), repository_def=defs.get_repository_def()
        ) as context:
            (request,) = defs.resolve_schedule_def("inbox__nightly").evaluate_tick(context).run_requests
        return self.execute("inbox", tags=request.tags, config=request.run_config)

    def having(self, status, variant="mine"):
        return [key for key, found in shown(self.instance, self.names(variant)).items() if found == status]

    def latest(self, asset, variant="mine"):
        event = self.instance.get_latest_materialization_event(self.names(variant).key(asset))
        return event and event.asset_materialization

    def metadata(self, asset, variant="mine"):
        return {name: entry.value for name, entry in self.latest(asset, variant).metadata.items()}

    def runs(self):
        """The store's, oldest first."""
        with open_store().reading() as connection:
            return list_runs(connection, self.project.folder.name)[::-1]


@contextmanager
def deployed(project):
    with open_instance() as instance:
        yield Deployment(project, instance)


def rows(table):
    return [dict(record.data) for record in table.records]


def checks(outcome):
    return {check.check_name: check for check in outcome.get_asset_check_evaluations()}
