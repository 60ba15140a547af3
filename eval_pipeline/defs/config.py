"""`run`'s options, as the launchpad's typed config."""

from dataclasses import asdict
from typing import Any

import dagster as dg
from pydantic import Field

from eval_pipeline.defs.names import VariantNames
from eval_pipeline.pipeline.options import RunOptions


class RunConfig(dg.Config):
    model: str | None = Field(default=None, description="Run the variant on this model, as a run of its own.")
    cases: list[str] = Field(default=[], description="Only these case ids.")
    limit: int | None = Field(default=None, description="Only a stable sample of this many cases.")
    repeats: int | None = Field(default=None, description="Run each case this often.")
    concurrency: int | None = Field(default=None, description="Calls in flight at once, or 0 for auto.")
    name: str | None = Field(default=None, description="Continue the run of this name, or start one.")
    fresh: bool = Field(default=False, description="Start a new run even if nothing has changed.")
    redo: bool = Field(default=False, description="Call the selected cases again.")
    mix: bool = Field(default=False, description="Continue the named run although the system has changed.")
    max_cost: float | None = Field(default=None, description="The run's cap, in US dollars.")
    batch: bool = Field(default=False, description="Use Message Batches, at half price.")
    allow_stub: bool = Field(default=False, description="Run a stub variant.")

    def options(self) -> RunOptions:
        # Dagster's config has no type for a number or a word.
        given = self.model_dump()
        given["concurrency"] = "auto" if self.concurrency == 0 else self.concurrency
        return RunOptions(**given)


def run_config(names: VariantNames, options: RunOptions) -> dict[str, Any]:
    """What launches a variant's job with these options."""
    cap = None if options.max_cost is None else float(options.max_cost)
    given = asdict(options) | {"cases": list(options.cases), "max_cost": cap}
    given["concurrency"] = 0 if options.concurrency == "auto" else options.concurrency
    return {"ops": {names.op("results"): {"config": {k: v for k, v in given.items() if v is not None}}}}
