"""`evaluate`, `verify`, `improve` and `compare`."""

import logging
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from eval_pipeline.api.arguments import naming_arguments
from eval_pipeline.api.connections import separate_connections
from eval_pipeline.api.progress import listener_here
from eval_pipeline.api.python_suite import PythonSuite, SuiteNow
from eval_pipeline.api.results import PythonComparison, PythonImprovement, PythonReport, PythonVerification
from eval_pipeline.api.saving import saved_folder
from eval_pipeline.comparison import comparing
from eval_pipeline.comparison.lineup import chosen_runs
from eval_pipeline.comparison.preference.options import PreferOptions
from eval_pipeline.comparison.verification.judging import VerifyOptions
from eval_pipeline.comparison.verification.verifying import verify_fix
from eval_pipeline.improvement.improving import ROUNDS, ImproveOptions, Improver
from eval_pipeline.labels.load import load_for_grading, load_suite
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.buying import buy_verdicts
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.spending import SpendingLimits
from eval_pipeline.records.problems import BadInput, suggest, warn_once
from eval_pipeline.report.report import Report
from eval_pipeline.report.verification import Expectation
from eval_pipeline.runtime.garbage import collecting_seldom
from eval_pipeline.store.database import open_store
from eval_pipeline.store.full_disk import stopping_at_a_full_disk
from eval_pipeline.store.runs import get_run, load_snapshot
from eval_pipeline.suite.suite import Suite

SuiteOrFolder = PythonSuite | os.PathLike[str] | str
_MAKE_A_SUITE = """Put the cases in a Suite:

    suite = eval_pipeline.Suite(name="routing", cases=frame, input=["text"], variants={"mine": answer},
                                checks={"team": {"type": "label", "expected": "team"}})
    report = eval_pipeline.evaluate(suite)"""
_NUMBERS = {"limit": int, "repeats": int, "concurrency": int, "max_cost": float}


def evaluate(suite: SuiteOrFolder, variant: str | None = None, **options: Any) -> PythonReport:
    """Runs one variant through to its report, as `eval-pipeline run` does. Raises `BadInput`.

    Finished cases are never called again.

    Args:
        suite: A `Suite`, or a suite's folder.
        variant: A variant's name. By default the first.
        **options: The flags of `run`: `model`, `cases` (a list of ids), `limit`, `repeats`, `concurrency`,
            `name`, `fresh`, `redo`, `mix`, `max_cost`, `batch` and `allow_stub`.
    """
    run_options = _run_options(options, "evaluate", [field.name for field in fields(RunOptions)])
    with _ready_to_call(suite, variant, "evaluate") as (loaded, notes):
        from eval_pipeline.defs.launch import launch

        report = launch(loaded, variant, run_options, listener_here())
    return PythonReport._of(replace(report, warnings=[*notes, *report.warnings]))


def verify(
    suite: SuiteOrFolder,
    variant: str | None = None,
    *,
    against: str | os.PathLike[str] | Report | None = None,
    mode: str | None = None,
    expect: str = "better",
    max_broken: int | None = None,
    gate: bool = False,
    finish: bool = False,
    **options: Any,
) -> PythonVerification:
    """Runs today's system and gives one verdict on it, as `eval-pipeline verify` does. Raises `BadInput`.

    Args:
        suite: A `Suite`, or a suite's folder.
        variant: A variant's name. By default the first.
        against: A report, a run's or a variant's name, or a pinned file. By default the previous run.
        mode: The row of the ranking that the fix aimed at. By default the one to fix first.
        expect: What must be shown: `better` or `no-worse`.
        max_broken: How many cases may break. By default none under `no-worse`, and any under `better`.
        gate: Whether the suite's gates must pass too.
        finish: Run every case, even once the change is clearly worse.
        **options: `model`, `fresh`, `concurrency` and `max_cost`, as for `evaluate`.
    """
    if expect not in list(Expectation):
        raise BadInput(f'expect must be "better" or "no-worse", not {expect!r}.')
    if not isinstance(against, str | os.PathLike | Report | None):
        raise BadInput("against takes a report, a run's name or the path of a pinned file.")
    run_options = _run_options(options, "verify", ["model", "fresh", "concurrency", "max_cost"])
    with _ready_to_call(suite, variant, "verify") as (loaded, notes):
        asked = VerifyOptions(Expectation(expect), mode, max_broken, gate, finish)
        if isinstance(against, Report):
            against = _run_name(against, loaded)
        baseline = None if against is None else os.fspath(against)
        found = verify_fix(loaded, variant, baseline, asked, run_options, listener_here())
    report = replace(found.report, warnings=[*notes, *found.report.warnings])
    return PythonVerification._of(replace(found, report=report))


def improve(
    suite: SuiteOrFolder,
    variant: str | None = None,
    *,
    rewriter: str,
    provider: str | None = None,
    base_url: str | None = None,
    mode: str | None = None,
    text: str | None = None,
    rounds: int = ROUNDS,
    apply: bool = False,
    **options: Any,
) -> PythonImprovement:
    """Searches for a better prompt and verifies it, as `eval-pipeline improve` does. Raises `BadInput`.

    Args:
        suite: A `Suite`, or a suite's folder.
        variant: A variant's name. By default the first.
        rewriter: The model that rewrites the prompt.
        provider: That model's API. By default `anthropic` for Claude, and else `openai`.
        base_url: That model's server.
        mode: The row of the ranking to aim at. By default the one to fix first.
        text: What to rewrite: `system`, `prompt`, or one of a function's `args`.
        rounds: The most rewrites to ask for.
        apply: Save the new prompt in the suite's folder, if it is shown to be better.
        **options: `concurrency` and `max_cost`, as for `evaluate`.
    """
    if apply and isinstance(suite, PythonSuite):
        raise BadInput("A Suite has no file to change. Leave out apply, and take the result's prompt.")
    run_options = _run_options(options, "improve", ["concurrency", "max_cost"])
    with _ready_to_call(suite, variant, "improve") as (loaded, _):
        asked = ImproveOptions(rewriter, provider, base_url, mode, text, rounds, apply)
        return PythonImprovement._of(Improver(loaded, variant, asked, run_options, listener_here()).run())


@contextmanager
def _ready_to_call(
    suite: SuiteOrFolder, variant: str | None, function: str
) -> Iterator[tuple[Suite, list[str]]]:
    """Yields the suite as it is now, and notes on what cannot be told of its functions."""
    _refuse_other_than_suite(suite, function)
    if not isinstance(variant, str | None):
        raise BadInput(
            f'{function} takes the name of one variant, as in {function}(suite, "mine"). '
            'A function goes in the suite: Suite(…, variants={"mine": answer}).'
        )
    with ExitStack() as stack:
        stack.enter_context(collecting_seldom())
        if isinstance(suite, PythonSuite):
            now = suite._now()
            stack.enter_context(naming_arguments())
            loaded, name = now.suite, now.suite.variant(variant)[0]
            used = [pair for pair in now.functions if pair[0].role == "check" or pair[0].path[1] == name]
            notes = _unknown_notes(replace(now, functions=used))
            # Another variant may share a cache with this one.
            for live, described in now.functions:
                stack.callback(live.excuse_changes, described)
            stack.enter_context(separate_connections(client for _, one in used for client in one.clients))
        else:
            loaded, notes = load_suite(Path(suite)), []
        for note in notes:
            logging.getLogger("eval_pipeline").warning(note)
        for note in loaded.notes:
            warn_once(note)
        stack.enter_context(stopping_at_a_full_disk())
        yield loaded, notes


def compare(
    suite: SuiteOrFolder | Report,
    a: str | Report | None = None,
    b: str | Report | None = None,
    *,
    target: str | None = None,
    metrics: Sequence[str] = (),
    margin: float = 0.0,
    max_broken: int | None = None,
    prefer: str | None = None,
    model: str | None = None,
    provider: str | None = None,
    base_url: str | None = None,
    max_cost: float | None = None,
    dry_run: bool = False,
) -> PythonComparison:
    """Compares run `b` with run `a`, case by case, as `eval-pipeline compare` does. Raises `BadInput`.

    It calls no variant, and no judge but that of `prefer`. `compare(before, after)` takes two reports, and
    uses the labels and checks of the one that ran last.

    Args:
        suite: A `Suite` or a suite's folder, whose labels and checks are used; or the earlier report.
        a: A report, a run's name, or a variant's name for its latest run.
        b: Likewise. Without `a` and `b`, the two variants that have runs, or one variant's last two runs.
        target: The mode that the fix aimed at, to lead with.
        metrics: The metrics or modes that `exit_code(gate=True)` judges. By default `pass_rate`.
        margin: The loss that it tolerates: 0.02 is 2 points of a rate.
        max_broken: It also fails if more cases than this passed and now fail, besides known flaky ones.
        prefer: A rubric, by which a judge chooses between the runs' outputs. See the result's `preference`.
        model: That judge. By default the triage model.
        provider: The API that it speaks, `anthropic` or `openai`.
        base_url: Its server.
        max_cost: The cap in dollars on that judge for these runs, over all resumes.
        dry_run: Call nothing, and give the most that `prefer` could cost.
    """
    asked = PreferOptions(prefer, model, provider, base_url, max_cost, dry_run)
    if not (isinstance(margin, int | float) and 0 <= margin < math.inf):
        raise BadInput("margin must be 0 or more: it is the loss to tolerate, such as 0.02.")
    if max_broken is not None and not (isinstance(max_broken, int) and max_broken >= 0):
        raise BadInput("max_broken must be a whole number of cases, 0 or more.")
    options = comparing.CompareOptions(
        target, (metrics,) if isinstance(metrics, str) else tuple(metrics), margin, max_broken=max_broken
    )
    named = [side for side in (a, b) if side is not None]
    if not all(isinstance(side, str | Report) for side in named) or (
        isinstance(suite, Report) and not (isinstance(a, Report) and b is None)
    ):
        raise BadInput(
            'Call it as compare(suite, "before", "after"), or with two reports: compare(before, after).'
        )
    now = suite._now() if isinstance(suite, PythonSuite) else None
    if isinstance(suite, Report):
        assert isinstance(a, Report)
        loaded, named = _suite_of(max(suite, a, key=lambda report: report.run.used)), [suite, a]
    else:
        _refuse_other_than_suite(suite, "compare")
        loaded = now.suite if now else load_for_grading(Path(suite))  # type: ignore[arg-type]
    with naming_arguments() if now else nullcontext():
        sides = chosen_runs(loaded, [_run_name(side, loaded) for side in named])
        if len(sides) > 2:
            names = ", ".join(side.view.run.variant for side in sides)
            raise BadInput(f'Name two of {names}, as in compare(suite, "before", "after").')
        if now:
            sides = [_with_unknown_checks(side, now) for side in sides]
        comparison = comparing.compare(sides[0], sides[1], options)
        comparison = asked.added_to(comparison, sides[0], sides[1], listener_here())
    return PythonComparison._of(comparison)


def _refuse_other_than_suite(suite: Any, function: str) -> None:
    if not isinstance(suite, PythonSuite | os.PathLike | str):
        kind = type(suite).__name__
        raise BadInput(
            f"{function} takes a Suite or a suite's folder, not a value of the type {kind}. {_MAKE_A_SUITE}"
        )


def _run_options(options: dict[str, Any], function: str, known: Sequence[str]) -> RunOptions:
    problems = []
    for key, value in options.items():
        if key not in known:
            problems.append(f'{function} has no option "{key}". {suggest(key, known)}')
        elif key in _NUMBERS and value is not None and (key, str(value)) != ("concurrency", "auto"):
            if hasattr(value, "__index__" if _NUMBERS[key] is int else "__float__"):
                options[key] = _NUMBERS[key](value)
            else:
                problems.append(f"{key} must be a {'whole ' * (_NUMBERS[key] is int)}number, not {value!r}.")
        elif key in ("name", "model") and not isinstance(value, str | None):
            problems.append(f"{key} must be text, not {value!r}.")
        elif key == "cases" and value is None:
            options[key] = []
        elif key == "cases":
            ids = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            if not ids:
                problems.append("cases is empty, so it selects no case. Leave it out to run them all.")
            if hasattr(value, "columns") or any(isinstance(one, dict) for one in ids):
                problems.append(f'cases takes ids to select, such as ["7", "12"]. {_MAKE_A_SUITE}')
            options[key] = [str(one) for one in ids]
    if problems:
        raise BadInput(*problems)
    return RunOptions(**options)


def _unknown_notes(now: SuiteNow) -> list[str]:
    notes = []
    for function, described in now.functions:
        if described.unknown and function.path[2] != "setup":
            used = "; ".join(f"{name}, {why}" for name, why in described.unknown)
            said = (
                f"There is no telling whether the {str(function.path[0])[:-1]} {function.path[1]} has changed"
            )
            names = sorted({name for name, _ in described.unknown})
            vouch = f' If that bears on no answer, give it as {{"function": …, "ignore": {names}}}.'
            outcome = (
                "it grades every result again." if function.role == "check" else f"a new run starts.{vouch}"
            )
            notes.append(f"{said}, since it uses {used}. So {outcome}")
    return notes


def _with_unknown_checks(side: Analysis, now: SuiteNow) -> Analysis:
    """No stored verdict is of a check that may have changed, so it grades both runs now."""
    names = {f.path[1] for f, described in now.functions if f.role == "check" and described.unknown}
    if not names:
        return side
    only = side.suite.with_settings(checks={n: c for n, c in side.settings.checks.items() if n in names})
    buy_verdicts(replace(side.view, suite=only), SpendingLimits.of(only, None, None, listener_here()))
    return Analysis(side.view)


def _suite_of(report: Report) -> Suite:
    """The labels and checks that the report was made with."""
    run, store = report.run, open_store()
    with store.reading() as connection:
        if get_run(connection, run.id) is None:
            raise BadInput(f"The run {run.name} is not in {store.name}. Evaluate the suite again.")
        suite = Suite.from_snapshot(
            folder := Path(run.folder or "."), load_snapshot(connection, report.snapshot)
        )
    return replace(suite, saved_in=saved_folder(run.suite, folder))


def _run_name(side: str | Report, suite: Suite) -> str:
    if isinstance(side, Report) and side.run.suite != suite.name:
        raise BadInput(
            f"The run {side.run.name} is of {side.run.suite}, not of {suite.name}. Compare runs of one suite."
        )
    return side if isinstance(side, str) else side.run.name
