"""Finds a run's leads: tries every kind of group, and keeps those that stand out."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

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
        found = choose_leads(_symptoms(evidence, results) if few else tried, results)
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
        columns = [*self.slices, *(found.column for found in self.patterns if found.column)]
        yield from of_slices({column: evaluate(column) for column in columns}, results, cache(self.suspects))
        patterns = [found for found in self.patterns if not self._restates_calls(found)]
        yield from of_patterns(patterns)

    def _restates_calls(self, found: FoundPattern) -> bool:
        """That a call which changes something was made, or failed, is said better by how the calls differ."""
        if not (found.of_result and self.differences.groups):
            return False
        when = found.pattern.when
        return "'" not in when or any(literal(tool) in when for tool in self.differences.tools)


def _symptoms(evidence: Evidence, results: Outcomes) -> Iterator[Candidate]:
    for name in dict.fromkeys(row.symptom for row in evidence.rows if not evidence.only_scores):
        if name != UNCLASSIFIED:
            keys = [key for key, symptom in evidence.symptoms.items() if symptom == name]
            yield Way(name, LeadKind.TYPE, results.of(keys))
