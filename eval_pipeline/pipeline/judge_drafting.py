"""Drafts the judge of a mode, and finds the decided results that are to measure it. Nothing here pays.

A measured draft is kept, so after more decisions only the new cases are paid for. It is drafted anew if the
mode's definition changes, or one of its examples is overruled.
"""

import math
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import Any

from pydantic import ValidationError

from eval_pipeline.grading.checks.judge import Judge
from eval_pipeline.grading.engine import grade_rows
from eval_pipeline.grading.rows import Row
from eval_pipeline.models.ask import ModelChoice
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.deciding import spelled
from eval_pipeline.pipeline.other_runs import decided_rows
from eval_pipeline.records.grade import Outcome
from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.records.values import counted, digest
from eval_pipeline.stats.corrected_counts import FEWEST_MEASURED
from eval_pipeline.store import schema
from eval_pipeline.store.replies import load_replies, reply_row
from eval_pipeline.suite.held_out_text import HeldOutText
from eval_pipeline.suite.settings import SuiteSettings
from eval_pipeline.suite.suite_file import SuiteFile, slug
from eval_pipeline.triage import judge_drafts
from eval_pipeline.triage.findings import decision_on
from eval_pipeline.triage.judge_drafts import EXAMPLE_ONE_IN, DecidedResult, may_be_example
from eval_pipeline.triage.mode_judges import accepted_judges, decided_after, fails_otherwise, has_mode
from eval_pipeline.triage.sampling import passed_lot

_LONGEST_NAME = 40
_KEPT_DRAFTS = "judge drafts"


class NoJudgeModel(BadInput):
    """Nothing says which model the judge is to ask."""


@dataclass(frozen=True)
class JudgeOptions:
    model: str | None = None
    provider: str | None = None
    rubric: str | None = None
    redraft: bool = False
    """Draft the rubric and the examples anew, though the mode has a judge or a measured draft."""
    measured: bool = False
    """Go on with the draft that was last measured, though the mode has a judge."""


@dataclass(frozen=True)
class JudgeDraft:
    mode: str
    name: str
    """The name of the judge's check."""
    check: Judge
    replaces: Judge | None
    """The mode's judge as suite.yaml has it."""
    measuring: list[DecidedResult]
    left_out: list[str]
    """A sentence for each reason why some decided cases do not measure it."""
    key: str
    """Differs once the mode, its definition or its judge in suite.yaml does."""


def draft_judge(analysis: Analysis, today: SuiteFile, mode: str, options: JudgeOptions) -> JudgeDraft:
    """A mode that has a judge or a measured draft keeps it, but for what `options` change.

    Raises `BadInput`.
    """
    held = HeldOutText(analysis.suite)
    settings = held.removed_from(today.settings)
    [mode] = spelled([mode], settings.modes)
    if mode not in settings.modes:
        raise BadInput(f'There is no mode "{mode}". {suggest(mode, settings.modes)}')
    if analysis.view.run.stub:
        raise BadInput("A stub's answers are not real, so they cannot measure a judge. Name another run.")
    accepted, own = accepted_judges(analysis.decisions, settings.modes).get(mode), settings.modes[mode]
    current = today.settings.checks.get(own.check or "")
    current = current if accepted and isinstance(current, Judge) else None
    if own.when or (own.check and not current):
        by = "its `when`" if own.when else f"the check {own.check}"
        raise BadInput(
            f'"{mode}" is counted by {by} already. To make a judge, first take that from the mode.'
        )
    name = own.check or _free_name(mode, settings)

    decided, absent = _decided(analysis, mode, name, accepted.since if accepted else None)
    fields: dict[str, Any] = {"type": "judge", "advisory": True}
    fields = current.model_dump(exclude_unset=True) if current else fields
    key = digest([mode, today.settings.modes[mode].about, current and current.identity])
    goes_on = not options.redraft and (current is None or options.measured)
    if kept := _kept_draft(analysis, key, decided) if goes_on else None:
        fields |= kept["keys"]
        if not options.model:
            options = replace(options, model=kept["model"])
        if not options.provider and options.model == kept["model"]:
            options = replace(options, provider=kept["provider"])
    elif current is None or options.redraft:
        traced = 2 * sum(_has_trace(one.row) for one in decided) > len(decided)
        lessons = judge_drafts.to_learn_from(decided)
        fields |= {"show_trace": True} if traced else {}
        fields["rubric"] = judge_drafts.draft_rubric(mode, own, lessons)
        fields["examples"] = judge_drafts.draft_examples(
            lessons, analysis.view.stored_traces if traced else None
        )
    if options.rubric is not None:
        fields["rubric"] = "\n".join(line.rstrip() for line in options.rubric.strip().splitlines())
        if not fields["rubric"]:
            raise BadInput("The rubric is empty. Say what makes an output fail.")
        if current and fields["rubric"].split() == current.rubric.split():
            fields["rubric"] = current.rubric

    taught = {dict(example).get("case") for example in fields.get("examples", ())}
    rest = [one for one in decided if not may_be_example(one.row.case.id) and one.row.case.id not in taught]
    quoted = judge_drafts.quoted_in(fields["rubric"], decided)
    measuring = [one for one in rest if not one.picked and one.row.case.id not in quoted]
    reasons = {
        "whose result is not in this store, or whose input has changed": absent,
        "that the rubric quotes": sum(one.row.case.id in quoted for one in rest),
        "picked by hand once the judge's verdicts could be seen": sum(one.picked for one in rest),
    }
    left_out = [f"Left out: {counted(n, 'decided case')} {why}." for why, n in reasons.items() if n]
    _refuse_too_few(mode, measuring, left_out)
    check = held.removed_from_draft(_judge(fields, current or settings.triage, options))
    return JudgeDraft(mode, name, check, current, measuring, left_out, key)


def keep_draft(analysis: Analysis, draft: JudgeDraft) -> None:
    """Stores a draft that is about to be measured.

    Later decisions would give a new draft other examples, and none of the verdicts would hold for that.
    """
    check, suite = draft.check, analysis.suite.name
    keys = check.model_dump(mode="json", include={"rubric", "examples", "show_trace"}, exclude_unset=True)
    value = {"keys": keys, "model": check.model, "provider": check.provider}
    with analysis.view.store.writing(suite) as connection:
        row = reply_row(suite, _KEPT_DRAFTS, draft.key, {"value": value}, redacted=False)
        connection.execute(schema.replies.insert(), row)


def _kept_draft(analysis: Analysis, key: str, decided: list[DecidedResult]) -> dict[str, Any] | None:
    """Returns what `keep_draft` last stored, unless people have since overruled one of its examples."""
    with analysis.view.store.reading() as connection:
        stored = load_replies(connection, analysis.suite.name, _KEPT_DRAFTS).get(key)
    if stored is None:
        return None
    wrong = {(one.row.case.id, "pass" if one.has_mode else "fail") for one in decided}
    examples = stored["value"]["keys"].get("examples", ())
    return None if any((one.get("case"), one["verdict"]) in wrong for one in examples) else stored["value"]


def _decided(analysis: Analysis, mode: str, check: str, since: str | None) -> tuple[list[DecidedResult], int]:
    """Returns one result of each case that people decided in any run, and how many such cases have none
    here."""
    view, decisions, checks = analysis.view, analysis.decisions, analysis.settings.checks
    keys = {key for key, said in decisions.by_output.items() if has_mode(said, mode) is not None}
    own = [
        (view.run.name, row, graded)
        for row, graded in zip(view.rows, analysis.grades, strict=True)
        if row.answered and row.case.id in decisions.by_case
    ]
    others = decided_rows(view, decisions, keys - {decisions.key_of(row.output_key) for _, row, _ in own})
    context = replace(analysis.context, traces=view.stored_traces)
    grades = grade_rows([row for _, row in others], checks, context) if others else []
    sampled = _passes_read_in_order(analysis) if since else set()
    found: dict[str, DecidedResult] = {}
    for run, row, graded in [*own, *((*other, g) for other, g in zip(others, grades, strict=True))]:
        said = decision_on(row, decisions, graded.outcome is Outcome.FAILED)
        if said is None or (has := has_mode(said, mode)) is None:
            continue
        failed = fails_otherwise(graded, checks, check)
        drawn = bool(said.shown and said.shown.drawn) if failed else row.case.id in sampled
        notes = [note.note or "" for one in decisions.by_case[row.case.id] for note in one.notes]
        one = DecidedResult(row, run, failed, has, said, notes, decided_after(said, since) and not drawn)
        # Decisions with the mode are the scarce ones. Nothing in this choice rests on the judge.
        found[row.case.id] = max(found.get(row.case.id, one), one, key=lambda x: (not x.picked, x.has_mode))
    shown = {decisions.key_of(row.output_key) for row in [*(r for _, r, _ in own), *(r for _, r in others)]}
    return list(found.values()), len({key[0] for key in keys - shown} - found.keys())


def _has_trace(row: Row) -> bool:
    return bool(row.result and (row.result.tools or row.result.trace_hash))


def _passes_read_in_order(analysis: Analysis) -> set[str]:
    """The unbroken head of the app's random order of passed cases that people have read."""
    rows = zip(analysis.view.rows, analysis.grades, strict=True)
    passed = {row.case.id for row, graded in rows if row.answered and graded.outcome is not Outcome.FAILED}
    return set(takewhile(analysis.decisions.by_case.__contains__, sorted(passed, key=passed_lot)))


def _refuse_too_few(mode: str, measuring: list[DecidedResult], left_out: list[str]) -> None:
    having = sum(one.has_mode for one in measuring)
    kinds = {
        "with the mode": (having, "Give it to more failures, in `eval-pipeline review` or with `annotate`."),
        "without it": (
            len(measuring) - having,
            'Give other modes to failures, or read passed cases in `eval-pipeline review` ("Looks right").',
        ),
    }
    lacks = [
        f"It has {counted(n, 'case')} {kind} to measure it, and needs {FEWEST_MEASURED}: decide about "
        f"{math.ceil((FEWEST_MEASURED - n) * EXAMPLE_ONE_IN / (EXAMPLE_ONE_IN - 1))} more. {how}"
        for kind, (n, how) in kinds.items()
        if n < FEWEST_MEASURED
    ]
    if lacks:
        kept = f"One case in {EXAMPLE_ONE_IN} is kept for examples, and cannot measure it."
        raise BadInput(f'There are too few decisions for a judge of "{mode}". {kept}', *lacks, *left_out)


def model_settings(base: ModelChoice | None, model: str | None, provider: str | None) -> dict[str, Any]:
    """The keys of `base` that still hold for that model and provider, where either is given."""
    asked = base.model_dump(include=set(ModelChoice.model_fields), exclude_unset=True) if base else {}
    if provider and provider != asked.get("provider", "anthropic"):
        asked = {"provider": provider}
    if model and model != asked.get("model"):
        # These were chosen for another model.
        asked = {k: v for k, v in asked.items() if k not in ("params", "max_tokens", "api")}
        asked["model"] = model
    if "model" not in asked:
        raise NoJudgeModel(
            "Name the judge's model with --model, or add to suite.yaml:  triage: {model: claude-haiku-4-5}"
        )
    return asked


def _judge(fields: dict[str, Any], base: ModelChoice | None, options: JudgeOptions) -> Judge:
    """The judge that asks the model of `base`, or the one that `options` name."""
    asked = model_settings(base, options.model, options.provider)
    others = {key: value for key, value in fields.items() if key not in ModelChoice.model_fields}
    try:
        return Judge.model_validate(others | asked)
    except ValidationError as invalid:
        why = invalid.errors()[0]["msg"].removeprefix("Value error, ")
        raise BadInput(f"{asked['model']} cannot be the judge: {why}. Name another model.") from None


def _free_name(mode: str, settings: SuiteSettings) -> str:
    name = f"not_{slug(mode).lower().strip('_')}"[:_LONGEST_NAME].rstrip("_")
    names = (name if n == 1 else f"{name}_{n}" for n in count(1))
    return next(one for one in names if one not in settings.checks)
