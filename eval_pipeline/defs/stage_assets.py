"""The assets from `grades` to `report`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dagster as dg

from eval_pipeline.defs import checks, columns, displays, notices
from eval_pipeline.defs.alerts import night_summary, since_last_night
from eval_pipeline.defs.config import options_of
from eval_pipeline.defs.metadata import plain
from eval_pipeline.defs.names import NIGHT_TAG, VariantNames
from eval_pipeline.defs.reexecution import repeats_failed_report, superseding_night
from eval_pipeline.defs.resources import LoadedSuite, without_traceback
from eval_pipeline.defs.results_step import ResultsStep
from eval_pipeline.defs.stage_files import Stage, materialized
from eval_pipeline.defs.suite_states import SuiteState
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.filling import latest_results, latest_run, system_changes
from eval_pipeline.pipeline.paid import paid_judges, paid_triage
from eval_pipeline.pipeline.reporting import build_report
from eval_pipeline.pipeline.view import Scope
from eval_pipeline.records.grade import Graded
from eval_pipeline.report.comparison_phrases import all_changes
from eval_pipeline.triage.failures import Failure
from eval_pipeline.triage.findings import Finding
from eval_pipeline.triage.proposals import Proposal
from eval_pipeline.triage.ranking import RankedMode

_LINKED = ("failures", "evidence", "proposed_modes", "confirmed_modes", "ranking")
"""The assets whose links to the review app must be on the first screen."""
ALERT = "alert"
"""The metadata entry of a scheduled run's report that its webhook is sent."""
CHANGES = "system changed"
"""In a report's `computed from`: what it says has changed in the system since the answers were given."""


@dataclass(frozen=True)
class MetricRow:
    name: str
    value: float | None
    low: float | None
    high: float | None
    n: int
    ungraded: int
    method: str


@dataclass(frozen=True)
class EvidenceRow:
    kind: str
    """`difference`, `confusion` or `pattern`."""
    name: str
    failing_cases: int
    cases: list[str]
    when: str


@dataclass(frozen=True)
class ChangeRow:
    name: str
    baseline: float | None
    variant: float | None
    delta: float | None
    low: float | None
    high: float | None
    verdict: str


@dataclass(frozen=True)
class AssetStep:
    """One asset's materialization."""

    asset: str
    names: VariantNames
    context: dg.AssetExecutionContext
    loaded: LoadedSuite
    analysis: Analysis

    def result(self, display: displays.Display, records: Sequence[Any] | None = None, **read: Any) -> Any:
        return materialized(self.context, self.names, self.asset, self.analysis, display, records, **read)


Compute = Callable[[AssetStep], Iterator[Any]]
"""It yields the step's events. A `dg.Failure` among them is raised once the earlier ones are recorded."""


def stage_assets(names: VariantNames, state: SuiteState) -> list[dg.AssetsDefinition]:
    def stage(
        compute: Compute,
        upstream: Sequence[str],
        record: type | None,
        kinds: set[str],
        analyse: Callable[[LoadedSuite, Scope], Analysis] = LoadedSuite.analysis,
        pays_for: Sequence[str] = (),
        **options: Any,
    ) -> dg.AssetsDefinition:
        """`compute` is given the scope of the first of `upstream`."""
        asset = compute.__name__

        def materialize(context: dg.AssetExecutionContext, **inputs: Stage) -> Iterator[Any]:
            loaded = LoadedSuite.of(context, names)
            with without_traceback():
                analysis = analyse(loaded, inputs[upstream[0]].scope)
                events = list(compute(AssetStep(asset, names, context, loaded, analysis)))
            for event in events:
                if isinstance(event, dg.Failure):
                    raise event
                yield event

        definition: dg.AssetsDefinition = dg.asset(
            key=names.key(asset),
            description=notices.with_cost(compute.__doc__ or "", pays_for),
            ins={name: dg.AssetIn(names.key(name)) for name in upstream},
            group_name=names.group,
            kinds=kinds,
            metadata=columns.of_record(record, last=asset in _LINKED) if record else None,
            code_version=state.version(asset, names.variant),
            required_resource_keys={names.loaded},
            io_manager_key=names.files,
            **options,
        )(materialize)
        return definition

    sql, python = {"duckdb", "parquet"}, {"python", "parquet"}
    judges, triage = list(paid_judges(names.suite).values()), paid_triage(names.suite)
    assets = [
        stage(grades, ["run"], Graded, sql, LoadedSuite.with_verdicts, judges),
        stage(failures, ["grades"], Failure, sql),
        stage(evidence, ["failures"], EvidenceRow, python),
        stage(proposed_modes, ["evidence", "failures"], Proposal, python, LoadedSuite.with_proposals, triage),
        stage(confirmed_modes, ["proposed_modes"], Finding, python, deps=[names.annotations]),
        stage(ranking, ["confirmed_modes"], RankedMode, python),
        stage(metrics, ["grades"], MetricRow, python, check_specs=checks.gate_specs(names)),
        stage(report, ["ranking", "metrics"], None, {"python"}, check_specs=[checks.complete_spec(names)]),
    ]
    if names.baseline:
        # The baseline is in no job of this variant, so this dependency never runs it.
        assets.append(
            stage(
                comparison,
                ["metrics", "confirmed_modes"],
                ChangeRow,
                python,
                deps=[names.baseline.key("metrics")],
            )
        )
    return assets


def grades(step: AssetStep) -> Iterator[Any]:
    """Each check's grade of each result, on today's labels and checks. Calls no variant."""
    yield step.result(displays.grades(step.analysis), step.analysis.grades)


def failures(step: AssetStep) -> Iterator[Any]:
    """The results that failed, with all that is needed to diagnose them."""
    yield step.result(displays.failures(step.analysis), step.analysis.failures)


def evidence(step: AssetStep) -> Iterator[Any]:
    """How the failures' calls differ from the right ones, and the conditions under which the run fails.
    Free."""
    found = step.analysis.evidence
    rows = [EvidenceRow("difference", g.name, len(g.cases), g.cases, "") for g in found.differences]
    rows += [EvidenceRow("confusion", g.name, len(g.cases), g.cases, "") for g in found.confusions]
    rows += [EvidenceRow("retrieval", g.name, len(g.cases), g.cases, "") for g in found.retrieval.groups]
    for pattern in found.patterns:
        cases = list(dict.fromkeys(case_id for case_id, _ in found.in_pattern[pattern.name]))
        rows.append(EvidenceRow("pattern", pattern.name, pattern.failed, cases, pattern.when))
    yield step.result(displays.evidence(step.analysis), rows)


def proposed_modes(step: AssetStep) -> Iterator[Any]:
    """A suggested cause for each failure."""
    yield step.result(displays.proposed_modes(step.analysis), step.analysis.proposed_modes)


def confirmed_modes(step: AssetStep) -> Iterator[Any]:
    """The proposals, overruled by what people decided in annotations.jsonl."""
    yield step.result(displays.confirmed_modes(step.analysis), step.analysis.confirmed_modes)


def ranking(step: AssetStep) -> Iterator[Any]:
    """Failure modes by count × harm: fix the top one first."""
    yield step.result(displays.ranking(step.analysis), step.analysis.ranking.rows)


def metrics(step: AssetStep) -> Iterator[Any]:
    """Every metric with its interval. The gates are this asset's checks."""
    rows = [
        MetricRow(name, m.value, m.estimate.low, m.estimate.high, m.n, m.ungraded, m.estimate.method)
        for name, m in step.analysis.metrics.items()
    ]
    yield step.result(displays.metrics(step.analysis), rows)
    yield from checks.gate_results(step.names, step.analysis)


def comparison(step: AssetStep) -> Iterator[Any]:
    """This variant against the latest run of the baseline, case by case. It never runs the baseline."""
    assert step.names.baseline
    first, view = step.names.baseline.variant, step.analysis.view
    read = latest_results(view.store, view.suite.name, first)
    baseline = latest_run(view.store, view.suite.name, first)
    if baseline is None or baseline.stub or view.run.stub:
        why = "a stub's answers are not real" if baseline else f"the baseline, {first}, has no run yet"
        yield step.result({"headline": plain(f"Nothing to compare: {why}.")}, [], baseline=read)
        return
    from eval_pipeline.comparison.comparing import compare
    from eval_pipeline.comparison.regrading import regraded

    before = regraded(view.suite, baseline, view.scope.cases)
    compared = compare(before, step.analysis)
    rows = [ChangeRow(n, c.a, c.b, c.delta, c.low, c.high, c.verdict or "") for n, c in all_changes(compared)]
    yield step.result(displays.comparison(compared), rows, against=before.view, baseline=read)


def report(step: AssetStep) -> Iterator[Any]:
    """What to fix first, then the gates, the cost and where the run came from."""
    context, names, loaded = step.context, step.names, step.loaded
    if resumed := repeats_failed_report(context.instance, context.run, names):
        step = replace(
            step, analysis=ResultsStep(context, names, loaded, options_of(names, context.run)).resume()
        )
    analysis, view = step.analysis, step.analysis.view
    # A plan has just compared the run with today's system, whose files may be large.
    is_todays = loaded.plan and not view.run.mixed
    changes = [] if is_todays else system_changes(view.store, view.suite, view.run)
    built = build_report(analysis)
    display = notices.of_report(names, analysis, changes, loaded.may_pay) | displays.report(built, analysis)
    if NIGHT_TAG in context.run.tags and not superseding_night(view.store, names, context.run):
        display[ALERT] = plain(night_summary(built, since_last_night(analysis)))
    yield step.result(display, report=built, **({CHANGES: changes} if changes else {}))
    yield from checks.complete_results(context, names, analysis, resumed)
