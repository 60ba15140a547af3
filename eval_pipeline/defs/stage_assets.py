"""The assets from `grades` to `report`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import dagster as dg

from eval_pipeline.defs.names import Names
from eval_pipeline.defs.session import Session
from eval_pipeline.defs.stage_files import Stage
from eval_pipeline.grading.gates import GateStatus
from eval_pipeline.grading.metric import Metric
from eval_pipeline.grading.rows import Status
from eval_pipeline.records.grade import Graded
from eval_pipeline.report import phrases
from eval_pipeline.suite.suite_file import slug
from eval_pipeline.triage.failures import Failure
from eval_pipeline.triage.findings import Finding
from eval_pipeline.triage.proposals import Proposal
from eval_pipeline.workflow.analysis import Analysis
from eval_pipeline.workflow.reporting import build_report

_RECORDS: dict[str, type] = {
    "grades": Graded,
    "failures": Failure,
    "proposed_modes": Proposal,
    "confirmed_modes": Finding,
}


@dataclass(frozen=True)
class NamedMetric:
    name: str
    metric: Metric


def stage_assets(names: Names) -> list[dg.AssetsDefinition]:
    def stage(
        *upstream: str, **options: Any
    ) -> Callable[[Callable[..., Iterator[Any]]], dg.AssetsDefinition]:
        """An asset that takes up the analysis where its upstream assets left it."""

        def define(step: Callable[..., Iterator[Any]]) -> dg.AssetsDefinition:
            def compute(context: dg.AssetExecutionContext, **inputs: Stage) -> Iterator[Any]:
                session: Session = getattr(context.resources, names.session)
                with session.explained():
                    analysis = session.analysis(inputs[upstream[0]].scope)
                    for name in inputs.keys() & _RECORDS.keys() - vars(analysis).keys():
                        setattr(analysis, name, inputs[name].read(_RECORDS[name]))
                    yield from step(analysis, session)

            return dg.asset(
                key=names.key(step.__name__),
                description=step.__doc__,
                ins={name: dg.AssetIn(names.key(name)) for name in upstream},
                group_name=names.group,
                required_resource_keys={names.session},
                io_manager_key=names.files,
                **options,
            )(compute)

        return define

    def table(analysis: Analysis, records: Any, **metadata: Any) -> dg.MaterializeResult[Stage]:
        value = Stage(analysis.view.scope, lambda: records)
        return dg.MaterializeResult(value=value, metadata={"dagster/row_count": len(records), **metadata})

    @stage("run")
    def grades(analysis: Analysis, session: Session) -> Iterator[Any]:
        """Each check's grade of each result."""
        with session.buying(analysis):
            yield table(analysis, analysis.grades)

    @stage("grades")
    def failures(analysis: Analysis, session: Session) -> Iterator[Any]:
        """The results that failed, with all that is needed to diagnose them."""
        yield table(analysis, analysis.failures)

    @stage("failures")
    def proposed_modes(analysis: Analysis, session: Session) -> Iterator[Any]:
        """A suggested cause for each failure."""
        with session.buying(analysis):
            yield table(analysis, analysis.proposed_modes)

    @stage("proposed_modes")
    def confirmed_modes(analysis: Analysis, session: Session) -> Iterator[Any]:
        """The proposals, overruled by what people decided in annotations.jsonl."""
        yield table(analysis, analysis.confirmed_modes)

    @stage("confirmed_modes")
    def ranking(analysis: Analysis, session: Session) -> Iterator[Any]:
        """Failure modes by count × harm: fix the top one first."""
        yield table(analysis, analysis.ranking.rows)

    gates = {text: f"gate_{n}_{slug(text)}" for n, text in enumerate(names.suite.settings.gates, 1)}

    @stage(
        "grades",
        check_specs=[
            dg.AssetCheckSpec(n, asset=names.key("metrics"), description=t) for t, n in gates.items()
        ],
    )
    def metrics(analysis: Analysis, session: Session) -> Iterator[Any]:
        """Every metric with its interval. The gates are this asset's checks."""
        yield table(analysis, [NamedMetric(*item) for item in analysis.metrics.items()])
        for gate in {gate.gate: gate for gate in analysis.gates}.values():
            passed = gate.status is GateStatus.PASS
            yield dg.AssetCheckResult(
                check_name=gates[gate.gate], passed=passed, metadata={"status": str(gate.status)}
            )

    @stage(
        "ranking",
        "metrics",
        check_specs=[dg.AssetCheckSpec("complete", asset=names.key("report"), blocking=True)],
    )
    def report(analysis: Analysis, session: Session) -> Iterator[Any]:
        """What to fix first, then the gates, then the metrics."""
        session.report = built = build_report(analysis)
        yield table(
            analysis, [], headline=phrases.headline(built), report=dg.MetadataValue.json(built.to_json())
        )
        yield dg.AssetCheckResult(
            passed=all(status is Status.OK for status in analysis.view.statuses.values())
        )

    return [grades, failures, proposed_modes, confirmed_modes, ranking, metrics, report]
