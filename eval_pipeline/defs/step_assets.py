"""The assets from `grades` to `report`. Each gets its upstream tables as DataFrames, and gives its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import dagster as dg
import pandas as pd

from eval_pipeline.comparison.comparing import compare
from eval_pipeline.comparison.regrading import regraded
from eval_pipeline.defs import displays, notices
from eval_pipeline.defs.materializations import (
    CHANGES,
    SAY_OUT_OF_DATE,
    WORK,
    TableSource,
    data_version,
    materialization,
)
from eval_pipeline.defs.metadata import fenced, plain
from eval_pipeline.defs.names import NIGHT_TAG, VariantNames, gate_names
from eval_pipeline.defs.nightly import ALERT, night_summary, since_last_night
from eval_pipeline.defs.partitions import cases_by_key, keys_of_run
from eval_pipeline.defs.resources import LoadedSuite, without_traceback
from eval_pipeline.defs.selection import (
    is_from_failure,
    leaves_a_variant_out,
    superseded_run,
    superseding_night,
)
from eval_pipeline.defs.statuses import gaps
from eval_pipeline.defs.suite_states import SuiteState
from eval_pipeline.defs.table_files import OWN_STEP
from eval_pipeline.defs.unmarked import job_assets
from eval_pipeline.follow.following import close_day
from eval_pipeline.grading.metrics.gates import GateStatus
from eval_pipeline.pipeline import buying
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.audited_metrics import judge_gates
from eval_pipeline.pipeline.filling import latest_results, latest_run, work_done
from eval_pipeline.pipeline.model_notes import paid_judges, paid_triage
from eval_pipeline.pipeline.reporting import build_report
from eval_pipeline.pipeline.tables import COMPARISON, TABLES, UPSTREAM, NamedChange, table_of
from eval_pipeline.pipeline.today import changes_since
from eval_pipeline.pipeline.view import CasePart, RunView
from eval_pipeline.report import phrases
from eval_pipeline.report.comparison_phrases import changes_by_kind
from eval_pipeline.store.database import open_store
from eval_pipeline.variants.recorded import RecordedVariant

_ERROR, _WARN = dg.AssetCheckSeverity.ERROR, dg.AssetCheckSeverity.WARN


@dataclass(frozen=True)
class AssetStep:
    """One asset's materialization. Its `analysis` holds the upstream tables."""

    asset: str
    names: VariantNames
    context: dg.OpExecutionContext
    loaded: LoadedSuite
    analysis: Analysis
    also_read: dict[str, Any] = field(default_factory=dict)
    """What it rests on besides its upstream tables, for the sensor to tell when that has changed."""

    def marked(self) -> "AssetStep":
        """Returns the step with how today's system differs from those that gave the answers."""
        view = self.analysis.view
        # The `results` step has compared the run with today's system, whose files may be large.
        if self.loaded.in_memory or (has_called(self.context, self.names) and not view.run.mixed):
            return self
        if not (changes := changes_since(view.store, self.loaded.suite, view.run, lambda: view.all_rows)):
            return self
        analysis = replace(self.analysis, view=replace(view, out_of_date=changes))
        return replace(self, analysis=analysis, also_read={CHANGES: list(changes)})

    def for_comparing(self) -> Analysis:
        """Returns the analysis with a recorded variant's file matched to the cases, to tell what it lacks."""
        analysis = self.analysis
        if not isinstance(analysis.settings.variants.get(self.names.variant), RecordedVariant):
            return analysis
        suite = analysis.suite.with_settings(variants=self.loaded.suite.settings.variants)
        return replace(analysis, view=replace(analysis.view, suite=suite))

    def table(self) -> dg.MaterializeResult[Any]:
        """Computes the asset's table."""
        table = table_of(self.analysis, self.asset)
        return self.result(table, lambda: displays.OF_TABLES[self.asset](self.analysis))

    def result(
        self, value: Any, display: Callable[[], displays.Display], against: RunView | None = None
    ) -> dg.MaterializeResult[Any]:
        """`against` is a second run that its numbers are of."""
        key, analysis = self.names.key(self.asset), self.analysis
        # Nobody can see what an instance in memory is told, so it is told no more than the next step needs.
        version = "" if self.loaded.in_memory else data_version(self.asset, analysis, self.also_read)
        count = {}
        if isinstance(value, pd.DataFrame):
            holdout = sorted(analysis.suite.holdout)
            TableSource(analysis.view.scope, version, self.context.run_id, holdout).attached_to(value)
            count = {"dagster/row_count": len(value)}
        if self.loaded.in_memory:
            return dg.MaterializeResult(asset_key=key, value=value)
        event = materialization(self.context.instance, key, analysis, display(), self.also_read, against)
        return dg.MaterializeResult(
            asset_key=key,
            value=value,
            metadata={**event.metadata, **count},
            data_version=dg.DataVersion(version),
            tags=event.tags,
        )


Compute = Callable[[AssetStep], Iterator[Any]]
"""Yields a step's events. A `dg.Failure` among them is raised once the earlier ones are recorded."""


def step_assets(names: VariantNames, state: SuiteState) -> list[dg.AssetsDefinition]:
    def define(compute: Compute, pays_for: Sequence[str] = (), **options: Any) -> dg.AssetsDefinition:
        asset = compute.__name__

        def materialize(context: dg.OpExecutionContext, **tables: pd.DataFrame) -> Iterator[Any]:
            loaded = LoadedSuite.of(context, names)
            with without_traceback():
                analysis = loaded.analysis({name: tables[name] for name in UPSTREAM[asset]})
                step = AssetStep(asset, names, context, loaded, analysis)
                events = list(compute(step.marked() if asset in SAY_OUT_OF_DATE else step))
            for event in events:
                if isinstance(event, dg.Failure):
                    raise event
                yield event

        definition: dg.AssetsDefinition = dg.asset(
            key=names.key(asset),
            description=notices.with_cost(compute.__doc__ or "", pays_for),
            ins={name: dg.AssetIn(names.key(name)) for name in UPSTREAM[asset]},
            op_tags=OWN_STEP,
            group_name=names.group,
            kinds={"pandas", "parquet"} if asset in TABLES else {"python"},
            metadata=displays.columns(TABLES[asset], last=True) if asset in TABLES else None,
            code_version=state.version(asset, names.variant),
            required_resource_keys={names.loaded},
            io_manager_key=names.files,
            **options,
        )(materialize)
        return definition

    assets = [
        define(grades, list(paid_judges(names.suite).values())),
        define(failures),
        define(evidence),
        define(proposed_modes, paid_triage(names.suite)),
        define(confirmed_modes, deps=[names.annotations]),
        define(ranking),
        define(metrics, check_specs=gate_specs(names)),
        define(report, check_specs=[complete_spec(names)]),
    ]
    if names.baseline:
        # The baseline is in no job of this variant, so this dependency never runs it.
        assets.append(define(comparison, deps=[names.baseline.key("metrics")]))
    return assets


def grades(step: AssetStep) -> Iterator[Any]:
    """Each check's grade of each result, on today's labels and checks. Calls no variant."""
    view, loaded = step.analysis.view, step.loaded
    if not loaded.is_refresh:
        buying.buy_verdicts(view, loaded.limits(view.scope), judges=loaded.may_pay)
    yield step.table()


def failures(step: AssetStep) -> Iterator[Any]:
    """The results that failed, with all that is needed to diagnose them."""
    yield step.table()


def evidence(step: AssetStep) -> Iterator[Any]:
    """How the failures' calls differ from the right ones, and the conditions under which the run fails."""
    yield step.table()


def proposed_modes(step: AssetStep) -> Iterator[Any]:
    """A suggested cause for each failure."""
    if step.loaded.may_pay:
        buying.buy_proposals(step.analysis, step.loaded.limits(step.analysis.view.scope))
    yield step.table()


def confirmed_modes(step: AssetStep) -> Iterator[Any]:
    """The proposals, overruled by what people decided in annotations.jsonl."""
    yield step.table()


def ranking(step: AssetStep) -> Iterator[Any]:
    """Failure modes by count × harm: fix the top one first."""
    yield step.table()


def metrics(step: AssetStep) -> Iterator[Any]:
    """Every metric with its interval. The gates are this asset's checks."""
    yield step.table()
    yield from gate_results(step.names, step.analysis)


def comparison(step: AssetStep) -> Iterator[Any]:
    """This variant against the latest run of the baseline, case by case. It never runs the baseline."""
    assert step.names.baseline
    first, view = step.names.baseline.variant, step.analysis.view
    step.also_read["baseline"] = latest_results(view.store, view.suite.name, first)
    baseline = latest_run(view.store, view.suite.name, first)
    if baseline is None or baseline.stub or view.run.stub:
        why = "a stub's answers are not real" if baseline else f"the baseline, {first}, has no run yet"
        yield step.result(COMPARISON.frame([]), lambda: {"headline": plain(f"Nothing to compare: {why}.")})
        return
    before = regraded(view.suite, baseline, view.scope.cases)
    compared = compare(before, step.for_comparing())
    table = COMPARISON.frame([NamedChange(*row) for row in changes_by_kind(compared)])
    yield step.result(table, lambda: displays.comparison(compared), against=before.view)


def report(step: AssetStep) -> Iterator[Any]:
    """What to fix first, then the gates, the cost and where the run came from."""
    context, names, loaded, analysis = step.context, step.names, step.loaded, step.analysis
    view, built = analysis.view, build_report(analysis)
    step.also_read[WORK] = work_done(view.store, view.run)

    def display() -> displays.Display:
        shown = notices.of_report(names, analysis, loaded.may_pay) | displays.report(built, analysis)
        if NIGHT_TAG in context.run.tags and not superseding_night(view.store, names, context.run):
            shown[ALERT] = plain(night_summary(built, since_last_night(step.for_comparing())))
        return shown

    yield step.result(built, display)
    if loaded.may_pay:
        close_day(view.suite, built)
    yield from complete_results(context, names, analysis)


def gate_specs(names: VariantNames) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(name, asset=names.key("metrics"), description=fenced(text))
        for name, text in gate_names(names.suite.settings.gates).items()
    ]


def gate_results(names: VariantNames, analysis: Analysis) -> list[dg.AssetCheckResult]:
    """Returns a result for each check that Dagster knows, on today's bound if that has been edited since."""
    today, known, results = gate_names(analysis.settings.gates), gate_names(names.suite.settings.gates), []
    gates = judge_gates(analysis, [today.get(name, text) for name, text in known.items()])
    for name, gate in zip(known, gates, strict=True):
        metadata: dict[str, str | float] = {"gate": plain(gate.gate), "status": str(gate.status)}
        if gate.value is not None:
            metric = analysis.of_part(CasePart.ALL).metrics[gate.metric]
            metadata |= {
                "value": gate.value,
                **({"judges": plain(gate.judges)} if gate.judges else {}),
                "interval": phrases.interval(metric),
                "over": phrases.basis(metric),
            }
        severity = _ERROR if gate.status is GateStatus.FAIL else _WARN
        passed = gate.status is GateStatus.PASS
        results.append(
            dg.AssetCheckResult(check_name=name, passed=passed, severity=severity, metadata=metadata)
        )
    return results


def complete_spec(names: VariantNames) -> dg.AssetCheckSpec:
    about = "Every case has an answer. It fails the run that was to get one, so that its partition turns red."
    return dg.AssetCheckSpec("complete", asset=names.key("report"), blocking=True, description=about)


def has_called(context: dg.OpExecutionContext, names: VariantNames) -> bool:
    """Whether the Dagster run's own `results` step was to call the variant for its latest run."""
    run, steps = context.run, context.run.step_keys_to_execute
    if names.key("results") not in job_assets(context) or (steps and names.op("results") not in steps):
        return False
    store = open_store()
    older = superseding_night(store, names, run) or superseded_run(context.instance, store, names, run)
    return not (older or leaves_a_variant_out(context, names))


def complete_results(
    context: dg.OpExecutionContext, names: VariantNames, analysis: Analysis
) -> list[dg.AssetCheckResult | dg.Failure]:
    """Fails if a case has no answer; but only warns if this Dagster run was not to call it."""
    rows = analysis.view.all_rows
    if not (said := gaps(rows, analysis.view.hidden)):
        return [dg.AssetCheckResult(passed=True)]
    remedy = f"To call them again, launch the job {names.retry_job}."
    if not has_called(context, names):
        # Dagster's "Re-execute from failure" repeats this step alone, and must not seem to have mended it.
        is_failure, remedy = is_from_failure(context.run), f"This run called nothing. {remedy}"
    elif (keys := keys_of_run(context.instance, names.suite, context.run)) is None:
        is_failure = context.job_name == names.group
    else:
        members = cases_by_key(analysis.suite)
        cases = {case for key in keys for case in members.get(key, ())}
        is_failure = any(row.case.id in cases and not row.answered for row in rows)
    severity = _ERROR if is_failure else _WARN
    result = dg.AssetCheckResult(
        passed=False, severity=severity, description=fenced(said), metadata={"unanswered": said}
    )
    # A red partition's logs open on the run's failure, which would otherwise name only the check.
    return [result, dg.Failure(f"{said}\n{remedy}", allow_retries=False)] if is_failure else [result]
