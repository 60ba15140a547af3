"""One run's tables, each computed by its step when it is first read."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar, cast

from eval_pipeline.grading.engine import GradingContext
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.grading.scorecard import Scorecard
from eval_pipeline.pipeline import steps
from eval_pipeline.pipeline.choosing import find_run
from eval_pipeline.pipeline.memo import Memo
from eval_pipeline.pipeline.proposing import ModeProposers
from eval_pipeline.pipeline.spending import stored_answers
from eval_pipeline.pipeline.suspects import Suspect, suspects_of, witnesses
from eval_pipeline.pipeline.today import todays_view
from eval_pipeline.pipeline.view import CasePart, RunView, Scope
from eval_pipeline.records.annotation import Annotation
from eval_pipeline.records.grade import Graded, Outcome
from eval_pipeline.records.problems import Problem
from eval_pipeline.running.questions import Ask
from eval_pipeline.store.annotations import read_annotations
from eval_pipeline.store.database import open_store
from eval_pipeline.suite.settings import SuiteSettings
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import SuiteFile
from eval_pipeline.triage.coded_modes import CodedModes, find_coded_modes
from eval_pipeline.triage.correctness import correctness_warning
from eval_pipeline.triage.decisions import Decision, Decisions, Shown
from eval_pipeline.triage.evidence import Evidence
from eval_pipeline.triage.failures import FLAGGED, Failure, Key
from eval_pipeline.triage.findings import Finding, decision_on, flagged_failures
from eval_pipeline.triage.headline import Headline, headline_of, outdated
from eval_pipeline.triage.mode_judges import AcceptedJudge, accepted_judges
from eval_pipeline.triage.proposals import BY_SIMILARITY, BY_TYPE, WITHOUT_MODEL, Proposal
from eval_pipeline.triage.ranking import Ranking
from eval_pipeline.triage.sampling import Queue, review_queue
from eval_pipeline.triage.track_records import TrackRecord

T = TypeVar("T")

_MOST_ASKED_WHY = 20


@dataclass(frozen=True, eq=False)
class Analysis:
    """Connects the steps for one run. Reading a table calls no model and writes nothing."""

    view: RunView
    ask: Ask | None = None
    """Where judges' verdicts and the triage model's proposals are read. By default the store."""
    shared: Memo = field(default_factory=Memo)
    """Pass on an earlier analysis's, if it has the same results, labels, checks and verdicts. Its grades,
    metrics, failures and evidence are then used again, since no mode or decision changes them."""
    given: Mapping[str, Any] = field(default_factory=dict)
    """The tables that an asset got from upstream, by name. They are used in place of their steps."""

    @classmethod
    def of_run(cls, suite: SuiteFile, run: str | None = None) -> Self:
        """Analyses the whole of a stored run, named as on the command line, on today's labels and checks."""
        store = open_store()
        return cls(todays_view(store, suite, find_run(store, suite, run)))

    def of_part(self, part: CasePart) -> "Analysis":
        """Returns the same run on its holdout, or on all its cases. Only numbers may be shown of either."""
        if not self.suite.holdout or part is self.view.part:
            return self
        return Analysis(replace(self.view, part=part), self.ask, self.shared, self.given)

    @property
    def suite(self) -> Suite:
        return self.view.suite

    @property
    def settings(self) -> SuiteSettings:
        return self.view.suite.settings

    @property
    def context(self) -> GradingContext:
        ask = self.ask or stored_answers(self.view.store, self.suite)
        return GradingContext(self.suite.columns, self.suite.pins, self.view.traces, ask)

    @property
    def memo(self) -> Memo:
        """The share of `shared` that is about this part of the cases."""
        return self.shared.get(self.view.part, Memo)

    def _table(self, name: str, step: Callable[[], T]) -> T:
        """Returns the table as it was given, or else computes it.

        From `failures` on, a given table has only the cases that are shown.
        """
        if name in self.given and self.view.part is CasePart.SHOWN:
            return cast(T, self.given[name])
        return step()

    # The tables that no mode or decision changes.

    @property
    def all_grades(self) -> list[Graded]:
        """The grades of each of `view.all_rows`."""
        if "grades" in self.given:
            return cast(list[Graded], self.given["grades"])
        return self.shared.get("grades", lambda: steps.grades(self.view, self.context))

    @cached_property
    def grades(self) -> list[Graded]:
        """The grades of each of `view.rows`."""
        hidden = self.view.hidden
        return [g for g in self.all_grades if g.case_id not in hidden] if hidden else self.all_grades

    @cached_property
    def scorecard(self) -> Scorecard:
        return self.memo.get("scorecard", lambda: steps.scorecard(self.view, self.grades))

    @property
    def metrics(self) -> dict[str, Metric]:
        given = self.given.get("metrics", {}).get(self.view.part)
        return given or self.memo.get("metrics", lambda: self.scorecard.metrics())

    @cached_property
    def failures(self) -> list[Failure]:
        def step() -> list[Failure]:
            return steps.failures(self.view, self.grades)

        return self._table("failures", partial(self.memo.get, "failures", step))

    @cached_property
    def evidence(self) -> Evidence:
        def step() -> Evidence:
            return steps.evidence(
                self.view, self.scorecard, self.failures, self.context, lambda: self.suspects
            )

        return self._table("evidence", partial(self.memo.get, "evidence", step))

    @property
    def suspects(self) -> list[Suspect]:
        """The labels that may be wrong. They are found again once another run has a new result."""
        scopes = [Scope.whole(self.view.store, run) for run in witnesses(self.view)]
        return self.memo.get(("suspects", *scopes), partial(suspects_of, self.view))

    # What people and the modes' own rules say of the results.

    @cached_property
    def annotations(self) -> tuple[list[Annotation], list[Problem]]:
        """The lines of annotations.jsonl, and the problems of those that cannot be read."""
        return read_annotations(self.suite.own_folder)

    @cached_property
    def decisions(self) -> Decisions:
        shown = [said for said in self.annotations[0] if said.case_id not in self.view.hidden]
        return Decisions(shown, self.settings.modes)

    @cached_property
    def accepted_judges(self) -> dict[str, AcceptedJudge]:
        return accepted_judges(self.decisions, self.settings.modes)

    @cached_property
    def flagged(self) -> list[Failure]:
        """The results that failed no check, but that a person found wrong."""
        return flagged_failures(self.view.rows, self.grades, self.decisions)

    @cached_property
    def coded_modes(self) -> CodedModes:
        view, modes, checks = self.view, self.settings.modes, self.settings.checks
        find = partial(
            find_coded_modes, view.rows, self.grades, modes, checks, self.suite.columns, view.traces
        )
        return self.memo.get(("coded modes", repr(modes)), find)

    # The tables that follow from those.

    @cached_property
    def proposers(self) -> ModeProposers:
        failures = self.failures + self.flagged
        return ModeProposers(
            self.view, failures, self.evidence, self.coded_modes, self.decisions, self.context, self.memo
        )

    @cached_property
    def proposed_modes(self) -> list[Proposal]:
        return self._table("proposed_modes", lambda: self.proposers.proposed_modes())

    @property
    def confirmed_modes(self) -> list[Finding]:
        return self._confirmed[0]

    @property
    def track_records(self) -> list[TrackRecord]:
        return self._confirmed[1]

    @cached_property
    def _confirmed(self) -> tuple[list[Finding], list[TrackRecord]]:
        def step() -> tuple[list[Finding], list[TrackRecord]]:
            failures = self.failures + self.flagged
            return steps.confirmed_modes(
                self.view, failures, self.proposed_modes, self.coded_modes, self.decisions
            )

        return self._table("confirmed_modes", step)

    @cached_property
    def ranking(self) -> Ranking:
        def step() -> Ranking:
            findings, records = self._confirmed
            return steps.ranking(self.view, self.grades, self.evidence, findings, records, self.decisions)

        return self._table("ranking", step)

    # What is looked up in the tables.

    @cached_property
    def places(self) -> dict[str, dict[int, int]]:
        """The index of each row in `view.rows`, by case and repeat."""

        def index() -> dict[str, dict[int, int]]:
            places: dict[str, dict[int, int]] = {}
            for number, row in enumerate(self.view.rows):
                places.setdefault(row.case.id, {})[row.repeat] = number
            return places

        return self.memo.get("places", index)

    @cached_property
    def findings(self) -> dict[int, Finding]:
        """`confirmed_modes`, by the index of their rows."""
        return {self.places[finding.case_id][finding.repeat]: finding for finding in self.confirmed_modes}

    def finding_of(self, failure: Failure) -> Finding:
        return self.findings[self.places[failure.case_id][failure.repeat]]

    def decision_at(self, index: int) -> Decision:
        """Returns what people decided about that row, which may be nothing."""
        failed = self.grades[index].outcome is Outcome.FAILED
        return decision_on(self.view.rows[index], self.decisions, failed) or Decision()

    @cached_property
    def clashing(self) -> list[int]:
        """One row for each decision on which people disagree."""
        cases = {key[0] for key, decision in self.decisions.by_output.items() if decision.clashes}
        rows = sorted(index for case_id in cases for index in self.places.get(case_id or "", {}).values())
        first: dict[object, int] = {}
        for index in rows:
            if self.decision_at(index).clashes:
                first.setdefault(self.decisions.key_of(self.view.rows[index].output_key), index)
        return list(first.values())

    @cached_property
    def queue(self) -> Queue:
        return review_queue(self.confirmed_modes, self.evidence)

    @cached_property
    def headline(self) -> Headline:
        any_graded = any(g.outcome in (Outcome.PASSED, Outcome.FAILED) for g in self.grades)
        headline = headline_of(self.ranking, self.evidence, any_graded)
        if self.view.out_of_date:
            headline = outdated(headline, self.view.out_of_date)
        return replace(headline, warning=self.correctness_warning)

    @cached_property
    def correctness_warning(self) -> str:
        return correctness_warning(self.settings.checks, self.grades)

    def shown(
        self, finding: Finding | None, skipped: Collection[str] = (), taken: Collection[str] = ()
    ) -> Shown:
        """Returns what a person who decides the finding now has on the screen.

        They have `skipped` some cases of the queue, and other people have `taken` some.
        """
        if finding is None or not finding.undecided or not finding.proposal:
            return Shown()
        proposal = finding.proposal
        before = self.queue.skipped_before(finding, skipped, taken)
        shown = Shown(drawn=before is not None, skipped=before or ())
        if proposal.proposer == BY_TYPE:
            return shown
        helped = proposal.proposer == BY_SIMILARITY and bool(finding.notes or finding.step)
        return replace(shown, proposed=proposal.mode, proposer=proposal.proposer, fair=not helped)

    @property
    def lacks_model_proposals(self) -> bool:
        return bool(self._without_model_proposal and self.proposers.triage_model)

    @property
    def triage_fault(self) -> str | None:
        """Why the triage model gave no proposal, if a stored reply says."""
        if (model := self.proposers.triage_model) is None:
            return None
        failures = [failure for failure in self.failures if failure.key in self._without_model_proposal]
        return model.fault(self.proposers.transcripts(failures[:_MOST_ASKED_WHY]), self.context.ask)

    @cached_property
    def _without_model_proposal(self) -> set[Key]:
        """The failures that no person has decided, and for which the triage model has not answered."""
        waiting = (f for f in self.confirmed_modes if f.undecided and f.type != FLAGGED)
        return {f.key for f in waiting if f.proposal and f.proposal.proposer in WITHOUT_MODEL}
