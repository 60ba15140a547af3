"""What code can tell about a run's failures, with no model and no person: what and where, never why."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from eval_pipeline.grading.checks.scores import is_only_a_score
from eval_pipeline.grading.scorecard import Scorecard
from eval_pipeline.records.grade import Grade
from eval_pipeline.triage.confusions import FEW_CLASSES, ConfusionGroup, Confusions, find_confusions
from eval_pipeline.triage.failures import Failure, Key
from eval_pipeline.triage.faulty_fields import FaultyField, commonest_faults, faulty_fields
from eval_pipeline.triage.modes import UNCLASSIFIED
from eval_pipeline.triage.patterns import Pattern
from eval_pipeline.triage.references import DifferenceGroup, Differences
from eval_pipeline.triage.retrieval_split import RetrievalSplit, split_by_retrieval


@dataclass(frozen=True)
class Evidence:
    differences: list[DifferenceGroup] = field(default_factory=list)
    patterns: list[Pattern] = field(default_factory=list)
    confusions: list[ConfusionGroup] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    groups: dict[Key, str] = field(default_factory=dict)
    """For each failure, the one name that it shares with those that look like it."""
    symptoms: dict[Key, str] = field(default_factory=dict)
    """For each failure, its row in the ranking of a suite that has no modes."""
    in_pattern: dict[str, Sequence[Key]] = field(default_factory=dict)
    """Each pattern's failures, by its name."""
    only_scores: bool = False
    """All that is known of the failures is that they fell short in one score."""
    retrieval: RetrievalSplit = field(default_factory=RetrievalSplit)
    fields: list[FaultyField] = field(default_factory=list)


def gather_evidence(
    failures: Sequence[Failure],
    card: Scorecard,
    classes: Mapping[str, Sequence[str]],
    differences: Differences,
    patterns: Sequence[tuple[Pattern, Sequence[Key]]],
) -> Evidence:
    grades = {(g.case_id, g.repeat): g.grades for g in card.graded}
    deciding = {f.key: grades[f.key][f.check] for f in failures if f.check}
    wrong: dict[str, dict[Key, Grade]] = {name: {} for name in classes if len(classes[name]) > FEW_CLASSES}
    for failure in failures:
        if failure.check in wrong:
            wrong[failure.check][failure.key] = deciding[failure.key]
    confusions = find_confusions(wrong)
    retrieval = split_by_retrieval(failures, card.graded, card.checks)
    finer = commonest_faults(failures, deciding) | retrieval.by_failure
    scores = {key for key, grade in deciding.items() if is_only_a_score(grade)}
    in_pattern = {key: pattern.name for pattern, keys in reversed(patterns) for key in keys}
    one_type = len({failure.type for failure in failures}) == 1
    # A pattern names a group only where it parts the failures of one type.
    parted = Counter(kind for kind, _ in {(f.type, in_pattern.get(f.key)) for f in failures})
    return Evidence(
        differences.groups,
        [pattern for pattern, _ in patterns],
        confusions.groups,
        differences.notes + confusions.notes,
        {
            f.key: _group(
                f,
                differences,
                finer.get(f.key),
                confusions,
                in_pattern.get(f.key) if parted[f.type] > 1 else None,
            )
            for f in failures
        },
        # A failure type that the suite defines has no check, and stands.
        {
            f.key: (f.check and finer.get(f.key))
            or _symptom(f, differences, confusions, f.key in scores, one_type)
            for f in failures
        },
        {pattern.name: keys for pattern, keys in patterns},
        only_scores=one_type and len(scores) == len(failures) and not (differences.groups or finer),
        retrieval=retrieval,
        fields=faulty_fields(card),
    )


def _group(
    failure: Failure, differences: Differences, finer: str | None, confusions: Confusions, pattern: str | None
) -> str:
    if difference := differences.first(failure.key):
        return difference.name
    if group := finer or confusions.by_failure.get(failure.key):
        return group
    kind = f"{failure.check}: other confusions" if failure.key in confusions.by_failure else failure.type
    return f"{kind}; {pattern}" if pattern else kind


def _symptom(
    failure: Failure, differences: Differences, confusions: Confusions, only_a_score: bool, one_type: bool
) -> str:
    if only_a_score and (difference := differences.first(failure.key)):
        return difference.name
    if only_a_score and one_type and differences.groups:
        return UNCLASSIFIED
    return confusions.by_failure.get(failure.key, failure.type) or UNCLASSIFIED
