"""Finds a run's leads: tries every kind of group, and keeps those that stand out."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from eval_pipeline.expressions.syntax import literal
from eval_pipeline.grading.checks.fields import Fields
from eval_pipeline.grading.checks.labels import Label
from eval_pipeline.grading.rows import Row, Traces, slice_values
from eval_pipeline.grading.scorecard import Scorecard
from eval_pipeline.triage.evidence import Evidence
from eval_pipeline.triage.failures import Failure, Key
from eval_pipeline.triage.leads import faults
from eval_pipeline.triage.leads.answers import of_answers
from eval_pipeline.triage.leads.choosing import choose_leads
from eval_pipeline.triage.leads.classes import ClassLeads
from eval_pipeline.triage.leads.lead import Candidate, LeadKind, Outcomes, Way
from eval_pipeline.triage.leads.places import of_patterns, of_slices
from eval_pipeline.triage.modes import UNCLASSIFIED
from eval_pipeline.triage.patterns import FoundPattern
from eval_pipeline.triage.references import Differences

FEW_FAILING = 10
"""With fewer failing cases no test can show much, so each way in which they fail is a lead."""
_NEARLY_ALL = 0.9
_EVERY_CASE = "nearly every case fails"
_ONE_CAUSE = (
    "That points to one cause in the set-up. Compare an answer with its label, for its form and its meaning."
)


@dataclass(frozen=True)
class LeadSearch:
    """What the search for one run's leads reads."""

    rows: Sequence[Row]
    card: Scorecard
    failures: Sequence[Failure]
    classes: Mapping[str, Sequence[str]]
    slices: Sequence[str]
    columns: Sequence[str]
    traces: Traces
    differences: Differences
    patterns: Sequence[FoundPattern]
    suspects: Callable[[], Collection[str]]
    """Gives the cases whose labels most systems contradict."""

    def with_leads(self, evidence: Evidence) -> Evidence:
        if not self.failures:
            return evidence
        results = Outcomes(self.rows, self.card.graded)
        few = len({failure.case_id for failure in self.failures}) < FEW_FAILING
        tried = list(self._tried(evidence, results))
        if few:
            places = [
                one for one in tried if one.kind in (LeadKind.SLICE, LeadKind.PATTERN, LeadKind.SAME_ANSWER)
            ]
            found = choose_leads(results, places, _symptoms(evidence, results))
        else:
            found = choose_leads(results, tried)
        largest = max((len(keys) for _, keys in found), default=0)
        if not few and 2 * largest < len(self.failures) and self._nearly_all_fail(evidence, results):
            whole = Way(_EVERY_CASE, LeadKind.TYPE, np.flatnonzero(results.failed), detail=_ONE_CAUSE)
            found, tried = choose_leads(results, [whole]), [*tried, whole]
        names = {key: lead.name for lead, keys in found for key in keys}
        ways: dict[Key, dict[str, None]] = defaultdict(dict)
        for candidate in (candidate for candidate in tried if candidate.when is None):
            for index in candidate.members.tolist():
                ways[results.rows[index].key][candidate.name] = None
        rows = [
            replace(row, lead=names.get(key), ways=list(ways[key]))
            for key, row in evidence.by_failure.items()
        ]
        return replace(evidence, rows=rows, leads=[lead for lead, _ in found])

    def _tried(self, evidence: Evidence, results: Outcomes) -> Iterator[Candidate]:
        """Those that say most come first, since the first of two equals is taken."""
        checks = self.card.checks

        @cache
        def evaluate(expression: str) -> Sequence[Any]:
            return slice_values(expression, results.rows, self.columns, self.traces)

        retrieved = {key: row.retrieval for key, row in evidence.by_failure.items() if row.retrieval}
        by_kind = {name for name, check in checks.items() if isinstance(check, Label | Fields)}
        explained: set[Key] = {*self.differences.by_failure, *retrieved}
        explained |= {failure.key for failure in self.failures if failure.check in by_kind}
        yield from faults.of_types(self.failures, checks, explained, results)
        yield from of_answers(results, explained)
        yield from faults.of_differences(self.differences, results)
        yield from faults.of_retrieval(retrieved, checks, results)
        for name, check in checks.items():
            if isinstance(check, Fields) and not check.advisory:
                yield from faults.of_fields(name, len(self.card.classes.get(name, ())), results)
            elif isinstance(check, Label) and not check.advisory:
                yield from ClassLeads(name, check, self.classes[name], results, evaluate).candidates(
                    evidence.confusions
                )
        patterns = [found for found in self.patterns if not self._restates(found, evidence)]
        columns = [*self.slices, *(found.column for found in patterns if found.column)]
        yield from of_slices({column: evaluate(column) for column in columns}, results, cache(self.suspects))
        yield from of_patterns(patterns)

    def _nearly_all_fail(self, evidence: Evidence, results: Outcomes) -> bool:
        """A log may hold only failures, so its scores and its agents' calls are left to the other leads."""
        return results.failed.mean() >= _NEARLY_ALL and not (evidence.only_scores or evidence.differences)

    def _restates(self, found: FoundPattern, evidence: Evidence) -> bool:
        """Whether a pattern only says again that a result failed, or how its calls differ.

        A log's column that parts the failures from the rest, and is no input, was filled in afterwards.
        """
        if evidence.only_scores and found.column and found.column not in self.rows[0].case.inputs:
            return found.pattern.rate - found.pattern.rate_elsewhere >= _NEARLY_ALL
        if not (found.of_result and self.differences.groups):
            return False
        when = found.pattern.when
        return "'" not in when or any(literal(tool) in when for tool in self.differences.tools)


def _symptoms(evidence: Evidence, results: Outcomes) -> Iterator[Candidate]:
    for name in dict.fromkeys(row.symptom for row in evidence.rows if not evidence.only_scores):
        if name != UNCLASSIFIED:
            keys = [key for key, symptom in evidence.symptoms.items() if symptom == name]
            yield Way(name, LeadKind.TYPE, results.of(keys))
