"""Dagster definitions for a folder of suites."""

from collections.abc import Iterable
from pathlib import Path

import dagster as dg

from eval_pipeline.defs.labels_asset import labels_asset
from eval_pipeline.defs.names import Names
from eval_pipeline.defs.results_asset import results_asset
from eval_pipeline.defs.session import session_resource
from eval_pipeline.defs.stage_assets import stage_assets
from eval_pipeline.defs.stage_files import StageFiles
from eval_pipeline.suite.suite_file import FILE, SuiteFile, read_suite_file


def definitions_for(folder: Path | str) -> dg.Definitions:
    """The definitions of the suite in `folder`, or of the suites in it, to merge into your own."""
    root = Path(folder).resolve()
    files = [root / FILE] if (root / FILE).is_file() else sorted(root.glob(f"*/{FILE}"))
    suites = [read_suite_file(file.parent) for file in files]
    return dg.Definitions.merge(
        dg.Definitions(), dg.Definitions(), *(suite_definitions(s, s.settings.variants) for s in suites)
    )


def suite_definitions(suite: SuiteFile, variants: Iterable[str]) -> dg.Definitions:
    every = [Names(suite, variant) for variant in variants]
    jobs = [
        dg.define_asset_job(
            names.group,
            dg.AssetSelection.assets(names.labels) | dg.AssetSelection.groups(names.group),
            executor_def=dg.in_process_executor,
        )
        for names in every
    ]
    return dg.Definitions(
        assets=[
            labels_asset(every[0]),
            *(a for names in every for a in (results_asset(names), *stage_assets(names))),
        ],
        jobs=jobs,
        resources={every[0].session: session_resource(suite.folder), every[0].files: StageFiles()},
    )
