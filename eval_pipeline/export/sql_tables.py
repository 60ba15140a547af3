"""The tables that `sql` offers. Each is built only when a query names it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import pyarrow as pa

from eval_pipeline.labels.load import load_for_grading
from eval_pipeline.labels.source import source_of
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.tables import RUN
from eval_pipeline.pipeline.today import ListedRuns
from eval_pipeline.pipeline.view import CasePart
from eval_pipeline.records.annotation import Act
from eval_pipeline.records.result import RESULT_COLUMNS
from eval_pipeline.records.run import Run
from eval_pipeline.report.history import History
from eval_pipeline.store.annotations import read_annotations
from eval_pipeline.store.database import Store
from eval_pipeline.suite.suite_file import SuiteFile
from eval_pipeline.tables.arrow import arrow_table
from eval_pipeline.triage.decisions import Decisions

TEXT, INT, NUMBER, FLAG, TIME = pa.string(), pa.int64(), pa.float64(), pa.bool_(), pa.timestamp("us")
TEXTS = pa.list_(TEXT)
_ARROW_TYPES = {int: INT, float: NUMBER, bool: FLAG, list[str]: TEXTS}

_SLOT = {"run": TEXT, "case_id": TEXT, "repeat": INT}
_RUNS = {
    **dict.fromkeys(("run", "variant", "model", "fingerprint", "parent", "git_commit"), TEXT),
    **{"created": TIME, "used": TIME, "repeats": INT, "stub": FLAG, "mixed": FLAG, "changes": TEXTS},
    **{"cases": INT, "ok": INT, "errored": INT, "missing": INT, "pass_rate": NUMBER, "cost": NUMBER},
}
_RESULTS = {
    **_SLOT,
    **{"variant": TEXT, "stub": FLAG, "status": TEXT, "outcome": TEXT, "output": None, "output_text": TEXT},
    **{name: _ARROW_TYPES.get(RUN.columns[name].annotation, TEXT) for name in RESULT_COLUMNS},
    "time": TIME,
    **{"input_hash": TEXT, "output_hash": TEXT, "trace_hash": TEXT},
}
_GRADES = {**_SLOT, "check_name": TEXT, "outcome": TEXT, "reason": TEXT, "advisory": FLAG, "facts": TEXT}
_FAILURES = {
    **_SLOT,
    **{"type": TEXT, "mode": TEXT, "modes": TEXTS, "confirmed": FLAG, "proposer": TEXT},
    **{"failed_checks": TEXTS, "reasons": TEXTS, "label_wrong": FLAG, "notes": TEXTS},
}
_ANNOTATIONS = {
    **{"id": TEXT, "time": TIME, "author": TEXT, "act": TEXT, "run": TEXT, "case_id": TEXT, "mode": TEXT},
    **{"modes": TEXTS, "note": TEXT, "step": INT, "flagged": FLAG, "label_wrong": FLAG, "standing": FLAG},
    **{"replaces": TEXT, "details": TEXT, "input_hash": TEXT, "output_hash": TEXT, "trace_hash": TEXT},
}


class SqlTables:
    """Today's labels and annotations, and each of `runs` as its report shows it."""

    def __init__(
        self, store: Store, suite: SuiteFile, runs: list[Run], history: Callable[[], History], part: CasePart
    ) -> None:
        self._store, self._suite, self._runs, self._history = store, suite, runs, history
        self._part = part
        self.builders: dict[str, Callable[[], pa.Table]] = {
            "cases": self._cases,
            "runs": lambda: _table(_RUNS, self._run_rows()),
            "results": self._results,
            "grades": lambda: _table(_GRADES, self._grade_rows()),
            "failures": lambda: _table(_FAILURES, self._failure_rows()),
            "annotations": lambda: _table(_ANNOTATIONS, self._annotation_rows()),
        }

    @cached_property
    def _analyses(self) -> list[Analysis]:
        listed = ListedRuns(self._store, self._suite)
        return [Analysis(replace(listed.view(run), part=self._part)) for run in self._runs]

    @cached_property
    def _hidden(self) -> frozenset[str]:
        held = self._suite.settings.cases.holdout is not None and self._part is CasePart.SHOWN
        return load_for_grading(self._suite.folder).holdout if held else frozenset()

    def _cases(self) -> pa.Table:
        if not source_of(self._suite).labelled:
            suites = [analysis.suite for analysis in reversed(self._analyses)]
        else:
            suites = [load_for_grading(self._suite.folder)]
        cases = {case.id: case for suite in suites for case in suite.cases if case.id not in self._hidden}
        names = dict.fromkeys(name for suite in suites for name in suite.columns)
        columns = {name: [case.row.get(name) for case in cases.values()] for name in names}
        if columns.get("case_id") == list(cases):
            del columns["case_id"]
        renamed = {f"cases.{name}" if name == "case_id" else name: cells for name, cells in columns.items()}
        return arrow_table({"case_id": list(cases), **renamed})

    def _run_rows(self) -> Iterator[dict[str, Any]]:
        for point in self._history().points:
            run, rate = point.run, point.metrics.get("pass_rate")
            yield {
                **vars(run),
                **asdict(point.cases),
                **{"run": run.name, "created": _time(run.created), "used": _time(run.used)},
                **{"cases": point.cases.total, "pass_rate": rate and rate.value, "cost": point.cost.usd},
            }

    def _results(self) -> pa.Table:
        rows = [
            {
                **{name: getattr(result, name, None) for name in _RESULTS},
                **{"run": view.run.name, "variant": view.run.variant, "stub": view.run.stub},
                **{"status": row.status, "outcome": graded.outcome, "time": _time(result.time)},
                "output_text": result.output,
            }
            for analysis in self._analyses
            for view in [analysis.view]
            for row, graded in zip(view.rows, analysis.grades, strict=True)
            if (result := row.result)
        ]
        if any(isinstance(row["output"], dict) for row in rows):
            # One refusal in plain text must not take `output.field` away from all the other rows.
            rows = [row if isinstance(row["output"], dict) else row | {"output": None} for row in rows]
        return _table(_RESULTS, rows)

    def _grade_rows(self) -> Iterator[dict[str, Any]]:
        for analysis in self._analyses:
            for row, graded in zip(analysis.view.rows, analysis.grades, strict=True):
                for name, grade in graded.grades.items() if row.result else ():
                    yield {
                        **{"run": analysis.view.run.name, "case_id": row.case.id, "repeat": row.repeat},
                        **{"check_name": name, "advisory": analysis.settings.checks[name].advisory},
                        **{"outcome": grade.outcome, "reason": grade.reason or None, "facts": grade.facts},
                    }

    def _failure_rows(self) -> Iterator[dict[str, Any]]:
        for analysis in self._analyses:
            for failure in analysis.failures + analysis.flagged:
                found = analysis.finding_of(failure)
                modes = [] if not analysis.settings.modes else found.modes
                yield {
                    **{"run": analysis.view.run.name, "case_id": failure.case_id, "repeat": failure.repeat},
                    **{"type": failure.type, "mode": next(iter(modes), None), "modes": modes},
                    "confirmed": not found.undecided,
                    "proposer": found.proposer,
                    **{"failed_checks": list(failure.reasons), "reasons": list(failure.reasons.values())},
                    **{"label_wrong": found.label_wrong, "notes": found.notes},
                }

    def _annotation_rows(self) -> Iterator[dict[str, Any]]:
        annotations, _ = read_annotations(self._suite.folder)
        standing = {said.id for said in Decisions(annotations).standing}
        for said in (said for said in annotations if said.case_id not in self._hidden):
            try:
                time = _time(datetime.fromisoformat(said.time).timestamp())
            except ValueError:
                time = None
            mode = next(iter(said.modes or ()), None)
            # An accepted judge's details list the cases that it was measured on.
            said = replace(said, details=None) if self._hidden and said.act is Act.JUDGE else said
            yield asdict(said) | {"time": time, "mode": mode, "standing": said.id in standing}


def _table(types: dict[str, Any], rows: Iterable[dict[str, Any]]) -> pa.Table:
    listed = list(rows)
    return arrow_table({name: [row[name] for row in listed] for name in types}, types)


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)
