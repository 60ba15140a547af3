"""What is wrong or doubtful in a suite's settings, alone and against its cases."""

from collections.abc import Iterator

from eval_pipeline.expressions.frame import Frame, Unevaluable
from eval_pipeline.grading.checks.call_lists import expected_calls_in
from eval_pipeline.grading.checks.fields import Fields
from eval_pipeline.grading.checks.labels import Label
from eval_pipeline.grading.checks.tool_calls import ExpectedCalls
from eval_pipeline.grading.metrics.gates import Gate
from eval_pipeline.grading.rows import result_frame
from eval_pipeline.grading.scorecard import Scorecard
from eval_pipeline.records.problems import Problem, suggest
from eval_pipeline.records.values import counted
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import SuiteFile, slug
from eval_pipeline.tables.cells import fold
from eval_pipeline.triage.modes import UNCLASSIFIED
from eval_pipeline.variants.fingerprint import matching
from eval_pipeline.variants.turn_taking import user_of

_ROWS_TRIED = 200


def setting_problems(file: SuiteFile) -> list[Problem]:
    """Returns the problems that can be found without the cases."""
    return [*_naming_problems(file), *_mode_problems(file), *_variant_problems(file)]


def setting_notes(suite: Suite) -> list[str]:
    """What is allowed, and probably not meant."""
    return [*_unreadable_calls(suite), *_shared_goals(suite)]


def _naming_problems(file: SuiteFile) -> Iterator[Problem]:
    settings = file.settings
    if not settings.variants:
        yield file.problem(
            'there is none. Add one, such as  mine: {type: python, function: "agent.py:run"}', "variants"
        )
    slugs: dict[str, str] = {}
    for name in settings.variants:
        if (other := slugs.setdefault(slug(name), name)) != name:
            yield file.problem(
                f'Dagster would call both this and "{other}" {slug(name)}. Rename one.', "variants", name
            )
    for name in settings.checks:
        if "." in name:
            yield file.problem(
                "a check's name cannot hold a dot, since its metrics are name.pass_rate.", "checks", name
            )
    for name in settings.schedule.variants if settings.schedule else ():
        if name not in settings.variants:
            yield file.problem(
                f'no variant "{name}". {suggest(name, settings.variants)}', "schedule", "variants"
            )
    if (settings.run.must_pass or 1) > settings.run.repeats:
        yield file.problem(
            "no case can pass more repeats than it has. Raise run.repeats.", "run", "must_pass"
        )


def _mode_problems(file: SuiteFile) -> Iterator[Problem]:
    modes, checks = file.settings.modes, file.settings.checks
    harms = {name: mode.harm for name, mode in modes.items() if mode.harm is not None}
    for name, harm in harms.items():
        if isinstance(harm, str) != isinstance(next(iter(harms.values())), str):
            yield file.problem(
                "harms must be all numbers, or all low, medium and high.", "modes", name, "harm"
            )
    for name, mode in modes.items():
        if fold(name) in ("", UNCLASSIFIED):
            yield file.problem(
                "this name stands for failures that have no mode. Pick another.", "modes", name
            )
        if mode.check is not None and mode.check not in checks:
            yield file.problem(
                f'no check "{mode.check}". {suggest(mode.check, checks)}', "modes", name, "check"
            )


def _variant_problems(file: SuiteFile) -> Iterator[Problem]:
    inputs = file.settings.cases.input
    if not inputs and not all(v.is_recorded or user_of(v) for v in file.settings.variants.values()):
        yield file.problem("name the columns that a variant sees, as in  input: [text]", "cases", "input")
        return
    for name, variant in file.settings.variants.items():
        for key, message in variant.problems(file.folder, inputs):
            yield file.problem(message, "variants", name, *key.split("."))
        for pattern in variant.watch:
            if not matching(file.folder, pattern):
                yield file.problem(
                    f"{pattern} matches no file. Paths are relative to the suite.", "variants", name, "watch"
                )


def expression_problems(suite: Suite) -> Iterator[Problem]:
    settings, sample = suite.settings, suite.cases[:_ROWS_TRIED]
    unanswered = result_frame(sample, [None] * len(sample), suite.columns)
    expressions: list[tuple[Frame, str, tuple[str | int, ...]]] = [
        *(
            (suite.frame if text in suite.case_slices else unanswered, text, ("cases", "slices", n))
            for n, text in enumerate(settings.cases.slices)
        ),
        *(
            (unanswered, m.when, ("modes", name, "when"))
            for name, m in settings.modes.items()
            if m.when is not None
        ),
        *(
            (suite.frame, text, ("evidence", "expected_calls"))
            for text in [settings.evidence.expected_calls]
            if text
        ),
        *((unanswered, text, ("failure_types", name)) for name, text in settings.failure_types.items()),
    ]
    for name, check in settings.checks.items():
        texts = check.expressions() | ({} if check.when is None else {"when": check.when})
        expressions += [
            (suite.frame if k in check.of_case else unanswered, t, ("checks", name, k))
            for k, t in texts.items()
        ]
    said = set()
    for frame, text, path in expressions:
        try:
            values = frame.evaluate(text)
            if values and all(isinstance(value, Unevaluable) for value in values):
                advice = "Mend the expression, or declare its columns' types."
                raise ValueError(f"{text} cannot be evaluated: {values[0].reason.rstrip('.')}. {advice}")
        except ValueError as error:
            if (mistake := (*path[:2], str(error))) not in said:
                said.add(mistake)
                yield suite.problem(str(error), *path)


def _unreadable_calls(suite: Suite) -> Iterator[str]:
    for name, check in suite.settings.checks.items():
        if not isinstance(check, ExpectedCalls):
            continue
        unreadable = []
        for case, label in zip(suite.cases, suite.frame.evaluate(check.expected), strict=True):
            try:
                expected_calls_in(label)
            except ValueError as error:
                unreadable.append((case.line, str(error)))
        if unreadable:
            line, why = min(unreadable)
            where = f"{suite.settings.cases.origin}, line {line}, {check.expected}"
            yield f"{where}: {why}. The check {name} cannot grade {counted(len(unreadable), 'case')}."


def _shared_goals(suite: Suite) -> Iterator[str]:
    for name, variant in suite.settings.variants.items():
        if not (user := user_of(variant)):
            continue
        if not user.columns:
            yield f"The simulated user of {name} is the same in every case. Name a column in its prompt."
        elif set(user.columns) <= set(suite.settings.cases.input):
            yield (
                f"{name} is given all that its simulated user knows: {', '.join(user.columns)}. "
                "To keep a column from the system, take it out of cases.input."
            )


def metric_problems(suite: Suite) -> Iterator[Problem]:
    settings = suite.settings
    for name, check in settings.checks.items():
        if isinstance(check, Label) and check.costly:
            label, classes = check.costly.expected, suite.classes[name]
            if check.key(label) not in map(check.key, classes):
                yield suite.problem(
                    f'no case has the label "{label}". {suggest(label, classes)}', "checks", name, "costly"
                )
        for key in ("tolerance", "relative") if isinstance(check, Fields) else ():
            known, given = suite.metric_parts[name], getattr(check, key)
            for field in (f for f in given if f not in known) if isinstance(given, dict) else ():
                yield suite.problem(
                    f'no label has the field "{field}". {suggest(field, known)}', "checks", name, key
                )
    gates = [Gate.parse(text) for text in settings.gates]
    ks = [
        int(gate.metric[5:])
        for gate in gates
        if gate.metric[:5] in ("pass^", "pass@") and gate.metric[5:].isdigit()
    ]
    card = Scorecard(
        [], [], settings.checks, suite.metric_parts, min(max([2, *ks]), 1000), settings.run.must_pass
    )
    for index, gate in enumerate(gates):
        if gate.metric not in card.measures:
            yield suite.problem(
                f'no metric "{gate.metric}". {suggest(gate.metric, card.measures)}', "gates", index
            )
            continue
        metric = card.measures[gate.metric].metric()
        if metric.unit == "rate" and not 0 <= gate.bound <= 1:
            yield suite.problem(
                f"{gate.metric} is from 0 to 1. Write {gate.bound / 100:g} or {gate.bound:g}%.",
                "gates",
                index,
            )
        if gate.side != "value" and (metric.unit == "count" or gate.metric == "steps.max"):
            yield suite.problem(f"{gate.metric} has no interval. Leave out {gate.side}().", "gates", index)


def holdout_problems(suite: Suite) -> Iterator[Problem]:
    """A case for which the expression has no answer must not be shown by default."""
    if (rule := suite.settings.cases.holdout) is None:
        return
    try:
        values = suite.frame.evaluate(rule) if isinstance(rule, str) else []
    except ValueError as error:
        yield suite.problem(str(error), "cases", "holdout")
        return
    for case, value in zip(suite.cases, values, strict=False):
        if not isinstance(value, bool | None):
            why = value.reason.rstrip(".") if isinstance(value, Unevaluable) else "it is not true or false"
            remedy = "Write a condition such as split = 'test', or a share such as 0.3 without quotes."
            yield suite.problem(f"for line {case.line} of the labels, {why}. {remedy}", "cases", "holdout")
            return
    if not suite.holdout:
        yield suite.problem(
            "this holds out no case. Raise the share, or mend the expression.", "cases", "holdout"
        )
    elif not suite.shown_cases:
        yield suite.problem(
            "this holds out every case, so none could be read. Hold out fewer.", "cases", "holdout"
        )
