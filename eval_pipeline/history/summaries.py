"""Gathers each run's numbers, as its report shows them, and what changed from one run to the next."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from typing import Self

from pydantic import TypeAdapter, ValidationError

from eval_pipeline.labels.source import source_of
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.reporting import case_counts, cost_of
from eval_pipeline.pipeline.today import ListedRuns
from eval_pipeline.pipeline.view import CasePart
from eval_pipeline.records.run import Run
from eval_pipeline.records.values import digest
from eval_pipeline.report.history import History, ModeCount, Point, RunSummary, line_of
from eval_pipeline.report.holdout import HOLDOUT_RATE
from eval_pipeline.report.system_names import SystemName
from eval_pipeline.store.annotations import read_annotations
from eval_pipeline.store.database import Store
from eval_pipeline.store.leases import Lease, leases_of
from eval_pipeline.store.replies import last_reply_id
from eval_pipeline.store.runs import load_snapshot, runs_of
from eval_pipeline.store.schema import FORMAT
from eval_pipeline.store.summaries import load_summary, save_summary
from eval_pipeline.suite.suite_file import SuiteFile
from eval_pipeline.triage.decisions import Decision, Decisions
from eval_pipeline.triage.proposals import BY_SIMILARITY
from eval_pipeline.triage.track_records import counts
from eval_pipeline.variants.fingerprint import Fingerprint

MOST_IN_A_REPORT = 30


@dataclass(frozen=True)
class _Today:
    """Digests of what a summary rests on, besides its run."""

    settings: str
    decisions: str
    notes: str

    @classmethod
    def of(cls, suite: SuiteFile) -> Self:
        settings = suite.settings.model_dump(
            mode="json", exclude={"variants", "schedule"}, exclude_unset=True
        )
        cases = suite.settings.cases
        labels = source_of(suite).stamp(suite) if isinstance(cases.holdout, str) else ()
        said = Decisions(read_annotations(suite.folder)[0], suite.settings.modes)
        bare = {key: replace(decision, notes=[], step=None) for key, decision in said.by_output.items()}
        decided = [pair for pair in bare.items() if pair[1] != Decision()]
        return cls(
            digest([version("eval-pipeline"), FORMAT, settings, labels]),
            digest(repr([decided, said.audited, said.proposals])),
            digest(repr([said.by_output, said.proposals])),
        )


def history_of(
    store: Store,
    suite: SuiteFile,
    runs: Sequence[Run],
    known: Analysis | None = None,
    with_modes: int | None = None,
) -> History:
    """`known` is the analysis of the whole of one of the runs, if the caller has it.

    `with_modes` limits the counts of modes to that many of the latest runs that are no stubs.
    """
    today, by_day, runs = _Today.of(suite), not source_of(suite).labelled, newest_first(suite, runs)
    counted = set([run.id for run in runs if not run.stub][:with_modes])
    points: list[Point] = []
    listed = ListedRuns(store, suite, known.view if known else None)
    for run in reversed(runs):
        summary = _summary(store, listed, run, today, known, run.id in counted)
        earlier = [] if run.stub else [point for point in points if not point.run.stub]
        own = [point for point in earlier if line_of(point.run) == line_of(run)]
        system = _system_changes(store, own[-1].run, run) if own and not by_day else []
        grading = [
            f"{what} changed"
            for before in (own or earlier)[-1:]
            for what in ("labels", "checks")
            if getattr(before, what) != getattr(summary, what) and not (what == "labels" and by_day)
        ]
        name = _system_name(store, run)
        points.append(
            Point(**vars(summary), run=run, system=name, system_changes=system, grading_changes=grading)
        )
    return History(points)


def history_around(analysis: Analysis, suite: SuiteFile) -> History:
    """The suite's latest runs that are no stubs; for an old run, those that lead up to it."""
    store = analysis.view.store
    runs = newest_first(suite, [run for run in runs_of(store, suite.name) if not run.stub])
    place = next((index for index, run in enumerate(runs) if run.id == analysis.view.run.id), 0)
    shown = runs[place if place >= MOST_IN_A_REPORT else 0 :][:MOST_IN_A_REPORT]
    return History(history_of(store, suite, shown, analysis).points, len(runs) - len(shown))


def newest_first(suite: SuiteFile, runs: Sequence[Run]) -> list[Run]:
    """The runs of a suite that follows a folder are named by their day, and a day's traces can come late."""
    return sorted(
        runs, key=lambda run: ("" if source_of(suite).labelled else run.name, run.created), reverse=True
    )


def _counts(analysis: Analysis) -> dict[str, ModeCount]:
    """Without modes it counts symptoms, since each run has leads of its own."""
    if not analysis.ranking.by_type:
        return {row.mode: ModeCount(row.count, row.confirmed) for row in analysis.ranking.rows}
    symptoms, findings = analysis.evidence.symptoms, analysis.confirmed_modes
    pairs = dict.fromkeys((symptoms.get(f.key) or f.modes[0], f.case_id) for f in findings if f.modes)
    return {name: ModeCount(count, 0) for name, count in Counter(name for name, _ in pairs).most_common()}


def _summary(
    store: Store, listed: ListedRuns, run: Run, today: _Today, known: Analysis | None, with_modes: bool
) -> RunSummary:
    """What people say changes only the modes, and a note changes them only where word matches count."""
    scope = known.view.scope if known and known.view.run.id == run.id else listed.scope(run)
    with store.reading() as connection:
        leases, last_reply = leases_of(connection, run.id), last_reply_id(connection, run.suite)
    key = digest([today.settings, repr(scope), [[lease.id, lease.beat, lease.alive] for lease in leases]])
    cached, summary = load_summary(run.id), None
    if cached.get("key") == key and cached.get("last_reply") in (None, last_reply):
        with suppress(ValidationError):
            summary = _adapter().validate_python(cached.get("summary"))
    if summary is None or (with_modes and cached.get("said") not in (today.decisions, today.notes)):
        analysis = known if known and known.view.scope == scope else Analysis(listed.view(run))
        summary, said = summary or _summarize(analysis, leases), None
        # A verdict or a proposal that this run lacks may yet be bought for another.
        waits = any(metric.ungraded for metric in summary.metrics.values())
        if with_modes:
            modes = _counts(analysis)
            summary, waits = replace(summary, modes=modes), waits or analysis.lacks_model_proposals
            said = today.notes if counts(BY_SIMILARITY, analysis.track_records) else today.decisions
        body = _adapter().dump_python(summary, warnings=False)
        save_summary(
            run.id, {"key": key, "said": said, "last_reply": last_reply if waits else None, "summary": body}
        )
    return summary if with_modes else replace(summary, modes={})


def _summarize(analysis: Analysis, leases: list[Lease]) -> RunSummary:
    view, suite = analysis.view, analysis.suite
    checks = {
        name: c.model_dump(mode="json", exclude_defaults=True) for name, c in suite.settings.checks.items()
    }
    held = {HOLDOUT_RATE: analysis.of_part(CasePart.HOLDOUT).metrics["pass_rate"]} if suite.holdout else {}
    return RunSummary(
        cases=case_counts(view),
        metrics={} if view.run.stub else analysis.metrics | held,
        modes={},
        cost=cost_of(view, leases),
        labels=digest({case.id: [case.input_hash, case.row] for case in suite.cases}),
        checks=digest([checks, suite.pins]),
    )


def _system_name(store: Store, run: Run) -> SystemName:
    if run.fingerprint not in run.systems:
        return SystemName(run.model)
    return SystemName.of(_system(store, run))


def _system_changes(store: Store, before: Run, after: Run) -> list[str]:
    if before.fingerprint == after.fingerprint:
        return []
    if not all(run.fingerprint in run.systems for run in (before, after)):
        return ["system changed"]
    return _system(store, after).changes_since(_system(store, before)) or after.changes


def _system(store: Store, run: Run) -> Fingerprint:
    """It lacks the files' texts, which are slow to redact."""
    with store.reading() as connection:
        return Fingerprint(
            **load_snapshot(connection, run.systems[run.fingerprint]) | {"texts": {}}
        ).redacted()


@cache
def _adapter() -> TypeAdapter[RunSummary]:
    return TypeAdapter(RunSummary)
