"""Dagster's entry point: the suites in `EVAL_PIPELINE_SUITES`."""

import os

from eval_pipeline.defs.build import standalone_definitions

defs = standalone_definitions(os.environ.get("EVAL_PIPELINE_SUITES") or "data")
