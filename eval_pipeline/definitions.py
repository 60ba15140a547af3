"""Dagster's entry point: the suites in `EVAL_PIPELINE_SUITES`."""

import os

from eval_pipeline.defs.build import definitions_for

defs = definitions_for(os.environ.get("EVAL_PIPELINE_SUITES") or "data")
