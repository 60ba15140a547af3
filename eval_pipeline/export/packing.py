"""Takes a run out of the store, pinned or packed, and puts a packed one back."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from eval_pipeline.export.run_files import checks_on_traces, read_for, with_replies
from eval_pipeline.grading.rows import Traces, traces_in_turn
from eval_pipeline.pipeline.ownership import refuse_if_taken
from eval_pipeline.pipeline.view import CasePart, RunView
from eval_pipeline.records.files import write_files
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.result import Result, Trace
from eval_pipeline.records.run import Run
from eval_pipeline.store import schema
from eval_pipeline.store.database import open_store
from eval_pipeline.store.leases import Lease, add_lease, by_purpose, leases_of
from eval_pipeline.store.preferences import preferences_about
from eval_pipeline.store.replies import (
    adopt_replies,
    load_replies,
    reads_topic,
    surroundings_topic,
)
from eval_pipeline.store.results import Slot, attempts, every_attempt
from eval_pipeline.store.run_file import (
    RunFile,
    Spent,
    encode_run_file,
    is_run_file,
    result_fields,
)
from eval_pipeline.store.runs import get_run, list_runs, load_snapshot, save_run, save_snapshot
from eval_pipeline.suite.suite_file import SuiteFile


def pinned(view: RunView) -> RunFile:
    """Returns the run with only what regrading needs: outputs and verdicts, and traces if a check reads
    them."""
    run, suite = replace(view.run, folder=None, hashes={}), view.suite
    if run.stub:
        raise BadInput(f"{run.name} is a stub's run, so its answers are not real. Pin a real variant's run.")
    if not any(row.answered for row in view.rows):
        raise BadInput(f"{run.name} has no result for today's cases. Run it again, and pin that.")
    results = []
    for row in sorted(view.rows, key=lambda row: row.key):
        if (result := row.result) and row.first_errored and row.answered:
            slot = (result.case_id, result.input_hash, result.repeat)
            results.append(Result(0, *slot, result.fingerprint, 0, error="the first attempt errored"))
        if result:
            results.append(replace(result, time=0, error_detail=None, scores=None))
    with view.store.reading() as connection:
        system = {**load_snapshot(connection, run.systems[run.fingerprint]), "texts": {}}
    traced = checks_on_traces(suite, results)
    return RunFile(
        kind="pin",
        run=replace(
            run, systems={run.fingerprint: "system"}, snapshots=[], dagster_runs=[], used=run.created
        ),
        has_traces=bool(traced),
        snapshots={"system": system},
        results=results,
        replies=_verdicts(view),
    )


def packed(view: RunView) -> RunFile:
    """Every attempt and trace, the labels and source behind them, verdicts, proposals and spending."""
    run = replace(view.run, folder=None)
    with view.store.reading() as connection:
        results = list(every_attempt(connection, run.id, view.scope.last_result))
        ids = dict.fromkeys([run.snapshot, *run.snapshots, *run.systems.values()])
        snapshots = {key: load_snapshot(connection, key) for key in ids}
        topics = (
            topic(run.id, label) for label in run.systems for topic in (reads_topic, surroundings_topic)
        )
        reads = {topic: found for topic in topics if (found := load_replies(connection, run.suite, topic))}
        preferences = preferences_about(connection, run.suite, run.id, results)
        spent = [
            Spent(s.id, s.purpose, s.started, s.spent, s.stopped)
            for s in by_purpose(leases_of(connection, run.id))
        ]
    replies = _verdicts(view)
    _ = with_replies(replace(view, part=CasePart.SHOWN), replies).proposed_modes
    return RunFile("pack", run, True, snapshots, results, replies=replies | reads | preferences, spent=spent)


def write_run_file(file: RunFile, traces: Traces, path: Path) -> int:
    """Compressed if the name ends in .gz. Returns its size. It replaces only another run's file."""
    if path.is_file() and path.stat().st_size and not is_run_file(path):
        raise BadInput(Problem("exists, and is not a run's file. Pick another --out.", str(path)))
    ids, sizes = [result.id for result in file.results], []

    def pieces() -> Iterator[bytes]:
        own = traces_in_turn(ids, traces) if file.has_traces else [None] * len(ids)
        for piece in encode_run_file(file, own, compress=path.suffix == ".gz"):
            sizes.append(len(piece))
            yield piece

    write_files({path: pieces()})
    return sum(sizes)


def unpack(suite: SuiteFile, path: Path, name: str | None = None) -> tuple[Run, int]:
    """Adds a packed run to the store, all or nothing. Returns it, and how many of its results were new."""
    file, _ = read_for(suite, path)
    if file.kind != "pack":
        raise BadInput(Problem("is a pinned baseline, not a whole run. Give it to `compare`.", str(path)))
    with open_store().writing(suite.name) as connection:
        refuse_if_taken(suite, list_runs(connection, suite.name))
        here = get_run(connection, file.run.id)
        taken = {run.name for run in list_runs(connection, suite.name) if run.id != file.run.id}
        if name is not None and (name in taken or not name.strip()):
            raise BadInput(f'--name: "{name}" is {"taken" if name in taken else "empty"}. Pick another.')
        own = file.run.name if file.run.name not in taken else f"{file.run.name}-{file.run.id[:6]}"
        ids = {key: save_snapshot(connection, suite.name, value) for key, value in file.snapshots.items()}
        arriving = replace(
            file.run,
            folder=str(suite.folder),
            snapshot=ids[file.run.snapshot],
            snapshots=[ids[key] for key in file.run.snapshots],
            systems={fingerprint: ids[key] for fingerprint, key in file.run.systems.items()},
        )
        run = here if here and here.used >= arriving.used else arriving
        run = replace(run, name=name or (here.name if here else own))
        save_run(connection, run)

        known = {slot: attempt.time for slot, attempt in attempts(connection, run.id).items()}
        new = [r for r in file.results if r.time > known.get(Slot(r.case_id, r.input_hash, r.repeat), -1)]
        if new:
            connection.execute(schema.results.insert(), [_row(run, r, file.traces.get(r.id)) for r in new])
        for topic, replies in file.replies.items():
            adopt_replies(connection, suite.name, topic, replies)
        counted = {lease.id for lease in by_purpose(leases_of(connection, run.id))}
        for s in (spent for spent in file.spent if spent.id not in counted):
            lease = Lease(suite.name, run.id, s.purpose, s.id, started=s.started, open=False)
            add_lease(connection, replace(lease, spent=s.spending, stopped=s.stopped))
    return run, len(new)


def _verdicts(view: RunView) -> dict[str, dict[str, Any]]:
    replies: dict[str, dict[str, Any]] = {}
    _ = with_replies(replace(view, all_rows=view.rows), replies).grades
    return replies


def _row(run: Run, result: Result, trace: Trace | None) -> dict[str, Any]:
    body = result_fields(result)
    del body["id"]
    columns = {name: body.pop(name) for name in ("case_id", "input_hash", "repeat", "fingerprint", "time")}
    steps = None if trace is None else json.dumps([step.to_json() for step in trace])
    return {**columns, "run": run.id, "ok": result.error is None, "body": json.dumps(body), "trace": steps}
