"""The asset checks after the labels: a gate each on `metrics`, and `complete` on `report`."""

import dagster as dg

from eval_pipeline.defs.metadata import fenced, plain
from eval_pipeline.defs.names import VariantNames, gate_names
from eval_pipeline.defs.partitions import cases_by_key, keys_of_run
from eval_pipeline.defs.reexecution import superseded_run, superseding_night
from eval_pipeline.defs.selection import leaves_a_variant_out
from eval_pipeline.defs.statuses import gaps
from eval_pipeline.defs.unmarked import job_has_op
from eval_pipeline.grading.metrics.gates import GateStatus
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.audited_metrics import judge_gates
from eval_pipeline.pipeline.view import CasePart
from eval_pipeline.report import phrases

_ERROR, _WARN = dg.AssetCheckSeverity.ERROR, dg.AssetCheckSeverity.WARN


def gate_specs(names: VariantNames) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(name, asset=names.key("metrics"), description=fenced(text))
        for name, text in gate_names(names.suite.settings.gates).items()
    ]


def gate_results(names: VariantNames, analysis: Analysis) -> list[dg.AssetCheckResult]:
    """One for each check that Dagster knows, on today's bound if that has been edited since."""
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


def complete_results(
    context: dg.AssetExecutionContext, names: VariantNames, analysis: Analysis, resumed: bool
) -> list[dg.AssetCheckResult | dg.Failure]:
    """Fails if a case has no answer; but only warns if this Dagster run was not to call it."""
    rows = analysis.view.all_rows
    if not (said := gaps(rows, analysis.view.hidden)):
        return [dg.AssetCheckResult(passed=True)]
    keys = keys_of_run(context.instance, names.suite, context.run)
    called = resumed or job_has_op(context, names.op("results"))
    store, run = analysis.view.store, context.run
    older = superseding_night(store, names, run) or superseded_run(context.instance, store, names, run)
    if not called or older or leaves_a_variant_out(context, names):
        own = False
    elif keys is None:
        own = context.job_name == names.group or (
            context.job_name == names.retry_job and any(row.result and not row.answered for row in rows)
        )
    else:
        members = cases_by_key(analysis.suite)
        cases = {case for key in keys for case in members.get(key, ())}
        own = any(row.case.id in cases and not row.answered for row in rows)
    result = dg.AssetCheckResult(
        passed=False,
        severity=_ERROR if own else _WARN,
        description=fenced(said),
        metadata={"unanswered": said},
    )
    # A red partition's logs open on the run's failure, which would otherwise name only the check.
    return [result, dg.Failure(said, allow_retries=False)] if own else [result]
