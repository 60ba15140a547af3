"""Our assets as DataFrames, for the user's own. They are computed from the store, and so on any machine."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import dagster as dg

from eval_pipeline.defs.resources import without_traceback
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.view import RunView, Scope
from eval_pipeline.report import frames
from eval_pipeline.store.database import open_store
from eval_pipeline.suite.suite_file import read_suite_file

if TYPE_CHECKING:
    import pandas as pd

_FRAMES: dict[str, Callable[[Analysis], "pd.DataFrame"]] = {
    "grades": lambda run: frames.results_frame(list(zip(run.view.rows, run.grades, strict=True))),
    "failures": lambda run: frames.failures_frame(run.failures, run.ranking),
    "ranking": lambda run: frames.ranking_frame(run.ranking),
    "metrics": lambda run: frames.metrics_frame(run.metrics),
}


def wants_frame(context: dg.InputContext) -> bool:
    """Whether the input is annotated `pd.DataFrame`, or as an optional one. Fails if that asset is none."""
    kind, key = context.dagster_type.typing_type, context.asset_key
    if "pandas" not in sys.modules or sys.modules["pandas"].DataFrame not in (kind, *get_args(kind)):
        return False
    if key.path[-1] not in _FRAMES:
        raise dg.Failure(f"{key.to_user_string()} is no DataFrame. Take one of: {', '.join(_FRAMES)}.")
    return True


def asset_frame(key: dg.AssetKey, folder: Path, scope: Scope) -> "pd.DataFrame":
    with without_traceback():
        return _FRAMES[key.path[-1]](Analysis(RunView.stored(open_store(), read_suite_file(folder), scope)))
