"""The steps from results to the report. Assets, verbs and pages all take them from here."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

from eval_pipeline.grading.engine import Bench, grade_rows
from eval_pipeline.grading.gates import Gate, GateResult
from eval_pipeline.grading.metric import Metric
from eval_pipeline.grading.scorecard import Scorecard
from eval_pipeline.records.annotation import Annotation
from eval_pipeline.records.grade import Graded
from eval_pipeline.records.problems import Problem
from eval_pipeline.records.run import Purpose
from eval_pipeline.running.questions import Ask
from eval_pipeline.store.annotations import read_annotations
from eval_pipeline.store.database import open_store
from eval_pipeline.suite.suite_file import SuiteFile
from eval_pipeline.triage import proposals
from eval_pipeline.triage.decisions import Decisions
from eval_pipeline.triage.failures import Failure, find_failures
from eval_pipeline.triage.findings import Finding, confirm, flagged_failures
from eval_pipeline.triage.lexicon import Lexicon
from eval_pipeline.triage.model_proposer import ModelProposer
from eval_pipeline.triage.modes import Mode
from eval_pipeline.triage.ranking import Ranking, rank
from eval_pipeline.triage.similarity import Similarity
from eval_pipeline.workflow.choosing import find_run
from eval_pipeline.workflow.spending import Terms, bought_answers, stored_answers
from eval_pipeline.workflow.view import RunView, Scope


class Analysis:
    """Each step is computed when it is first read, unless it was assigned before.

    Without `terms` nothing is called: verdicts and proposals are those in the store.
    """

    def __init__(self, view: RunView, terms: Terms | None = None) -> None:
        self.view, self.terms = view, terms
        self.suite, self.settings = view.suite, view.suite.settings
        self.derived: dict[Hashable, Any] = {}
        """For other steps to keep what follows from the rows and grades alone."""

    @classmethod
    def of_run(cls, suite: SuiteFile, run: str | None = None) -> "Analysis":
        """Of the whole of a stored run, named as on the command line."""
        store = open_store()
        return cls(RunView.stored(store, suite, Scope.whole(store, find_run(store, suite, run))))

    @property
    def bench(self) -> Bench:
        return Bench(self.suite.columns, self.suite.pins, self.view.traces, self._ask(Purpose.JUDGES))

    @cached_property
    def grades(self) -> list[Graded]:
        return grade_rows(self.view.rows, self.settings.checks, self.bench)

    @cached_property
    def failures(self) -> list[Failure]:
        settings = self.settings
        return find_failures(
            self.view.rows, self.grades, settings.checks, settings.failure_types, self.suite.columns
        )

    @cached_property
    def annotations(self) -> tuple[list[Annotation], list[Problem]]:
        return read_annotations(self.suite.folder)

    @cached_property
    def decisions(self) -> Decisions:
        return Decisions(self.annotations[0], self.settings.modes)

    @cached_property
    def flagged(self) -> list[Failure]:
        return flagged_failures(self.view.rows, self.grades, self.decisions)

    @cached_property
    def proposed_modes(self) -> list[proposals.Proposal]:
        return self._propose(self.failures, self._ask(Purpose.TRIAGE))

    @cached_property
    def confirmed_modes(self) -> list[Finding]:
        # Deciding never costs money, so a result that a person flagged gets a free proposal.
        proposed = self.proposed_modes + self._propose(
            self.flagged, stored_answers(self.view.store, self.suite)
        )
        failures = self.failures + self.flagged
        return confirm(self.view.rows, self.grades, failures, proposed, self.decisions, self.settings.modes)

    @cached_property
    def ranking(self) -> Ranking:
        return rank(self.confirmed_modes, self.settings.modes, self.answered_cases)

    @cached_property
    def answered_cases(self) -> int:
        return len({row.case.id for row in self.view.rows if row.answered})

    @cached_property
    def scorecard(self) -> Scorecard:
        checks, repeats = self.settings.checks, self.view.scope.repeats
        return Scorecard(
            self.view.rows, self.grades, checks, self.suite.classes, repeats, self.settings.run.must_pass
        )

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        return self.scorecard.metrics()

    @cached_property
    def gates(self) -> list[GateResult]:
        return [
            Gate.parse(text).judge({} if self.view.run.stub else self.metrics) for text in self.settings.gates
        ]

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon()

    def model_proposer(
        self, modes: Mapping[str, Mode], examples: Sequence[proposals.Example], ask: Ask
    ) -> proposals.Proposer:
        assert self.settings.triage
        stored = stored_answers(self.view.store, self.suite)
        return ModelProposer(self.settings.triage, modes, examples, self.view.traces, ask, stored)

    def _propose(self, failures: list[Failure], ask: Ask) -> list[proposals.Proposal]:
        modes = self.settings.modes
        if not modes or not failures:
            return proposals.by_type(failures)
        every, choices = self.failures + self.flagged, proposals.open_modes(modes)
        examples = proposals.examples_among(every, self.decisions)
        advisory = {name for name, check in self.settings.checks.items() if check.advisory}
        proposers = [
            proposals.by_check(modes, advisory),
            proposals.by_earlier_decision(modes, self.decisions),
        ]
        if self.settings.triage and choices and not self.view.run.stub:
            proposers.append(self.model_proposer(choices, examples, ask))
        proposers.append(
            lambda rest: Similarity(choices, every, examples, self.decisions, self.lexicon)(rest)
        )
        return proposals.propose(failures, proposers)

    def _ask(self, purpose: Purpose) -> Ask:
        if self.terms is None:
            return stored_answers(self.view.store, self.suite)
        return bought_answers(self.view.store, self.suite, self.view.run.id, purpose, self.terms)
