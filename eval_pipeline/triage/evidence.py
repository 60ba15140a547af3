"""What code can tell about a run's failures, with no model and no person: what and where, never why."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress

from eval_pipeline.grading.checks.field_values import Fault
from eval_pipeline.grading.checks.fields import Fields
from eval_pipeline.grading.checks.scores import is_only_a_score
from eval_pipeline.grading.metrics.measures import Rate
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.grading.scorecard import Scorecard
from eval_pipeline.records.grade import Grade
from eval_pipeline.triage.confusions import FEW_CLASSES, ConfusionGroup, Confusions, find_confusions
from eval_pipeline.triage.differences import Difference
from eval_pipeline.triage.failures import Failure, Key
from eval_pipeline.triage.leads.lead import Lead
from eval_pipeline.triage.modes import UNCLASSIFIED
from eval_pipeline.triage.patterns import FoundPattern, Pattern
from eval_pipeline.triage.references import DifferenceGroup, Differences
from eval_pipeline.triage.retrieval_split import RetrievalSplit, split_by_retrieval

ELSEWHERE = ", elsewhere"


@dataclass(frozen=True)
class FaultyField:
    check: str
    field: str
    right: Metric
    cases: dict[Fault, int]


def faulty_fields(card: Scorecard) -> list[FaultyField]:
    """The weakest first. One that holds others is left out, unless it has a fault that none of them has."""

    def cases(metric: str) -> int:
        rate = card.measures[metric]
        assert isinstance(rate, Rate)
        return int((rate.counts()[0] > 0).sum())

    found = []
    for check in (name for name, kind in card.checks.items() if isinstance(kind, Fields)):
        sheet = card.sheets[check]
        faulty = {
            name for faults in compress(sheet.facts("faults"), sheet.failed) for name, _ in faults or ()
        }
        for name in (name for name in card.classes.get(check, ()) if name in faulty):
            right = card.measures[f"{check}.field.{name}"].metric()
            found.append(FaultyField(check, name, right, {f: cases(f"{check}.{f}.{name}") for f in Fault}))
    return sorted(found, key=lambda one: (-sum(one.cases.values()), one.right.value or 0))


def commonest_faults(failures: Sequence[Failure], deciding: Mapping[Key, Grade]) -> dict[Key, str]:
    """Names each failed extraction after that one of its faults which most cases share."""
    causes = {
        f.key: [f"{f.check}: {cause}" for cause in (deciding[f.key].facts or {}).get("causes", ())]
        for f in failures
        if f.check
    }
    shared = Counter(cause for _, cause in {(key[0], c) for key, own in causes.items() for c in own})
    return {key: max(own, key=shared.__getitem__) for key, own in causes.items() if own}


@dataclass(frozen=True, slots=True)
class FailureEvidence:
    """What code can tell about one failure."""

    case_id: str
    repeat: int
    group: str
    """The one name that it shares with the failures that look like it."""
    symptom: str
    """What went wrong, in words that are the same in every run."""
    patterns: list[str]
    """The names of the patterns that it meets."""
    differences: list[Difference]
    """How its tool calls differ from the right ones, in order."""
    retrieval: str | None
    """The name of its `RetrievalGroup`."""
    lead: str | None = None
    ways: list[str] = field(default_factory=list)
    """Its groups that no expression describes, whether or not they are leads in this run."""

    @property
    def group_names(self) -> list[str]:
        """The names of all the groups in which it is listed, the narrowest first."""
        return [name for name in (self.lead, self.group, self.retrieval, self.symptom, *self.ways) if name]


@dataclass(frozen=True)
class Evidence:
    """The evidence on each failure, and the groups that the failures form."""

    rows: list[FailureEvidence] = field(default_factory=list)
    leads: list[Lead] = field(default_factory=list)
    """The one that could win most is first."""
    differences: list[DifferenceGroup] = field(default_factory=list)
    patterns: list[Pattern] = field(default_factory=list)
    confusions: list[ConfusionGroup] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    setting_notes: list[str] = field(default_factory=list)
    """The `notes` that a setting under `evidence` in suite.yaml would settle."""
    only_scores: bool = False
    """All that is known of the failures is that they fell short in one score."""
    retrieval: RetrievalSplit = field(default_factory=RetrievalSplit)
    fields: list[FaultyField] = field(default_factory=list)

    @cached_property
    def by_failure(self) -> dict[Key, FailureEvidence]:
        return {(row.case_id, row.repeat): row for row in self.rows}

    @cached_property
    def groups(self) -> dict[Key, str]:
        return {key: row.group for key, row in self.by_failure.items()}

    @cached_property
    def symptoms(self) -> dict[Key, str]:
        return {key: row.symptom for key, row in self.by_failure.items()}

    @cached_property
    def leads_or_symptoms(self) -> dict[Key, str]:
        """Each failure's row in the ranking of a suite that has no modes.

        Failures in no lead go by their symptom, under another name if a lead has that one.
        """
        taken = {lead.name for lead in self.leads}
        return {
            key: row.lead or (row.symptom + ELSEWHERE if row.symptom in taken else row.symptom)
            for key, row in self.by_failure.items()
        }

    def in_pattern(self, name: str) -> list[Key]:
        """Returns the failures that meet the pattern."""
        return [key for key, row in self.by_failure.items() if name in row.patterns]

    def differences_of(self, key: Key) -> list[Difference]:
        return self.by_failure[key].differences if key in self.by_failure else []

    def first_difference(self, key: Key) -> Difference | None:
        return next(iter(self.differences_of(key)), None)


def gather_evidence(
    failures: Sequence[Failure],
    card: Scorecard,
    classes: Mapping[str, Sequence[str]],
    differences: Differences,
    patterns: Sequence[FoundPattern],
) -> Evidence:
    grades = {(g.case_id, g.repeat): g.grades for g in card.graded}
    deciding = {f.key: grades[f.key][f.check] for f in failures if f.check}
    wrong: dict[str, dict[Key, Grade]] = {name: {} for name in classes if len(classes[name]) > FEW_CLASSES}
    for failure in failures:
        if failure.check in wrong:
            wrong[failure.check][failure.key] = deciding[failure.key]
    confusions = find_confusions(wrong)
    retrieval, by_retrieval = split_by_retrieval(failures, card.graded, card.checks)
    finer = commonest_faults(failures, deciding) | by_retrieval
    scores = {key for key, grade in deciding.items() if is_only_a_score(grade)}
    one_type = len({failure.type for failure in failures}) == 1

    met: dict[Key, list[str]] = {failure.key: [] for failure in failures}
    for found in patterns:
        for key in met.keys() & found.failures:
            met[key].append(found.pattern.name)
    first_pattern = {key: next(iter(names), None) for key, names in met.items()}
    # A pattern names a group only where it parts the failures of one type.
    parted = Counter(kind for kind, _ in {(f.type, first_pattern[f.key]) for f in failures})

    def row(failure: Failure) -> FailureEvidence:
        key = failure.key
        pattern = first_pattern[key] if parted[failure.type] > 1 else None
        # A failure type that the suite defines has no check, and is not split any further.
        symptom = finer.get(key) if failure.check else None
        return FailureEvidence(
            *key,
            group=_group(failure, differences, finer.get(key), confusions, pattern),
            symptom=symptom or _symptom(failure, differences, confusions, key in scores, one_type),
            patterns=met[key],
            differences=differences.by_failure.get(key, []),
            retrieval=by_retrieval.get(key),
        )

    return Evidence(
        rows=list(map(row, failures)),
        differences=differences.groups,
        patterns=[found.pattern for found in patterns],
        confusions=confusions.groups,
        notes=differences.notes + differences.setting_notes + confusions.notes,
        setting_notes=differences.setting_notes,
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
