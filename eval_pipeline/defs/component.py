"""The component that puts suites in a `dg` project."""

import os
from pathlib import Path
from typing import Annotated

import dagster as dg
from pydantic import BaseModel, Field

from eval_pipeline.defs.build import definitions_for


class ScaffoldOptions(BaseModel):
    folder: str = Field(
        default="evals", description="A suite or a folder of suites, from the working folder."
    )


class SuitesScaffolder(dg.Scaffolder[ScaffoldOptions]):
    @classmethod
    def get_scaffold_params(cls) -> type[ScaffoldOptions]:
        return ScaffoldOptions

    def scaffold(self, request: dg.ScaffoldRequest[ScaffoldOptions]) -> None:
        folder = Path(request.params.folder).expanduser().resolve()
        if request.project_root:
            inner = Path(os.path.relpath(folder, request.project_root.resolve()))
            folder = "{{ context.project_root }}" / inner
        dg.scaffold_component(request, {"folder": folder.as_posix()})


def _beside_defs_yaml(context: dg.ResolutionContext, folder: str) -> str:
    path = Path(context.resolve_value(folder, as_type=str)).expanduser()
    return str(context.resolve_source_relative_path(str(path)))


@dg.scaffold_with(SuitesScaffolder)
class EvalSuites(dg.Component, dg.Model, dg.Resolvable):
    """Evaluates an LLM app: the assets, jobs, schedules and sensors of a folder of eval-pipeline suites."""

    folder: Annotated[str, dg.Resolver(_beside_defs_yaml)] = Field(
        description="A suite, or a folder of suites. A relative path starts at the folder of defs.yaml.",
        examples=["{{ context.project_root }}/evals"],
    )
    review_url: str | None = Field(
        default=None,
        description="The address of the review app, for links. By default EVAL_PIPELINE_REVIEW_URL.",
        examples=["https://review.example.com"],
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return definitions_for(context.path / self.folder, self.review_url)
