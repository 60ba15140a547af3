"""The steps from failures to the ranking. Assets, verbs and pages all take them from here."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

from eval_pipeline.grading.checks.judge import Audited
from eval_pipeline.pipeline.choosing import find_run
from eval_pipeline.pipeline.decided_run import UNDECIDED, DecidedRun
from eval_pipeline.pipeline.other_runs import decided_elsewhere
from eval_pipeline.pipeline.view import CasePart, RunView
from eval_pipeline.records.annotation import OutputKey
from eval_pipeline.records.grade import Outcome
from eval_pipeline.running.questions import Ask
from eval_pipeline.store.database import open_store
from eval_pipeline.suite.suite_file import SuiteFile
from eval_pipeline.triage import proposals
from eval_pipeline.triage.correctness import correctness_warning
from eval_pipeline.triage.decision import Shown
from eval_pipeline.triage.failures import FLAGGED, Failure, Key
from eval_pipeline.triage.findings import Finding, confirm, judge_records
from eval_pipeline.triage.headline import Headline, headline_of
from eval_pipeline.triage.judged_counts import judged_counts
from eval_pipeline.triage.lexicon import Lexicon, Words
from eval_pipeline.triage.mode_counts import rank
from eval_pipeline.triage.model_proposer import ModelProposer
from eval_pipeline.triage.proposals import Proposal
from eval_pipeline.triage.ranking import Ranking
from eval_pipeline.triage.sampling import Queue, review_queue
from eval_pipeline.triage.similarity import Similarity
from eval_pipeline.triage.track_records import TrackRecord, track_records
from eval_pipeline.triage.transcripts import Transcript, step_text

_MOST_ASKED_WHY = 20


@dataclass(frozen=True, eq=False)
class Analysis(DecidedRun):
    """Adds the proposals, the findings and the ranking."""

    @classmethod
    def of_run(cls, suite: SuiteFile, run: str | None = None) -> Self:
        """Analyses the whole of a stored run, named as on the command line."""
        store = open_store()
        return cls(RunView.stored(store, suite, find_run(store, suite, run)))

    def of_part(self, part: CasePart) -> "Analysis":
        """The same run on its holdout, or on all its cases. Only numbers may be shown of either."""
        if not self.suite.holdout or part is self.view.part:
            return self
        view = replace(self.view, part=part)
        return Analysis(view, self.replies, self.cached(part, lambda: Analysis(view, self.replies)))

    @cached_property
    def examples(self) -> list[proposals.Example]:
        """What people decided, in any of the suite's runs."""
        view, decisions = self.view, self.decisions
        decided = {key: d for key, d in decisions.by_output.items() if d.modes and not d.label_wrong}
        own: dict[OutputKey, Failure] = {
            key: f for f in self.failures + self.flagged if (key := decisions.key_of(f.output_key)) in decided
        }
        keys = frozenset(decided.keys() - own.keys())
        others = (
            self.cached(keys, partial(decided_elsewhere, view, self.context, decisions, keys)) if keys else {}
        )
        return [
            proposals.Example(f, said.modes, decisions.noted(f), self._pointed_at(f, key in own))
            for key, said in decided.items()
            if (f := own.get(key) or others.get(key))
        ]

    @cached_property
    def proposed_modes(self) -> list[Proposal]:
        return self.propose(self.failures, self.context.ask)

    @cached_property
    def _every_proposal(self) -> list[proposals.Proposal]:
        # Deciding never costs money, so a result that a person flagged gets a free proposal.
        return self.proposed_modes + self.propose(self.flagged, self.context.ask)

    @cached_property
    def track_records(self) -> list[TrackRecord]:
        proposed = zip(self.failures + self.flagged, self._every_proposal, strict=True)
        taught = {i for c in self.settings.checks.values() if isinstance(c, Audited) for i in c.example_cases}
        unseen = [row for row in self.view.rows if row.case.id not in taught]
        of_judges = judge_records(unseen, self.coded_modes, self.settings.modes, self.decisions)
        return [*track_records(self.decisions, proposed), *of_judges]

    @cached_property
    def confirmed_modes(self) -> list[Finding]:
        return confirm(
            self.view.rows,
            self.failures + self.flagged,
            self._every_proposal,
            self.coded_modes,
            self.decisions,
            self.settings.modes,
            self.track_records,
        )

    @cached_property
    def findings(self) -> dict[int, Finding]:
        """`confirmed_modes`, by the index of their rows."""
        return {self.places[finding.case_id][finding.repeat]: finding for finding in self.confirmed_modes}

    def finding_of(self, failure: Failure) -> Finding:
        return self.findings[self.places[failure.case_id][failure.repeat]]

    @cached_property
    def queue(self) -> Queue:
        return review_queue(self.confirmed_modes, self.evidence)

    @cached_property
    def ranking(self) -> Ranking:
        tied = {mode.check for mode in self.settings.modes.values()}
        names = tuple(
            name for name, check in self.settings.checks.items() if not check.advisory or name in tied
        )
        return rank(
            self.confirmed_modes,
            self.settings.modes,
            self.evidence,
            self.decisions,
            self.track_records,
            self.answered_cases,
            self.cached(("ungraded", names), partial(self.ungraded_cases, names)),
            self.errored_cases,
            judged_counts(
                self.view.rows,
                self.grades,
                self.settings.checks,
                self.settings.modes,
                self.decisions,
                self.track_records,
            ),
        )

    @cached_property
    def headline(self) -> Headline:
        any_graded = any(g.outcome in (Outcome.PASSED, Outcome.FAILED) for g in self.grades)
        return replace(headline_of(self.ranking, self.evidence, any_graded), warning=self.correctness_warning)

    @cached_property
    def correctness_warning(self) -> str:
        return correctness_warning(self.settings.checks, self.grades)

    def shown(
        self, finding: Finding | None, skipped: Collection[str] = (), taken: Collection[str] = ()
    ) -> Shown:
        """What a person who decides the finding now has before them.

        They have `skipped` some cases of the queue, and other people have `taken` some.
        """
        if finding is None or not finding.undecided or not finding.proposal:
            return Shown()
        proposal = finding.proposal
        before = self.queue.skipped_before(finding, skipped, taken)
        shown = Shown(drawn=before is not None, skipped=before or ())
        if proposal.proposer == proposals.BY_TYPE:
            return shown
        helped = proposal.proposer == proposals.BY_SIMILARITY and bool(finding.notes or finding.step)
        return replace(shown, proposed=proposal.mode, proposer=proposal.proposer, fair=not helped)

    @property
    def triage_model(self) -> ModelProposer | None:
        modes = proposals.open_modes(self.settings.modes, self.accepted_judges)
        if self.settings.triage is None or not modes or self.view.run.stub:
            return None
        return ModelProposer(self.settings.triage, modes, self.examples)

    @property
    def lacks_model_proposals(self) -> bool:
        return bool(self.triage_model and self._without_model_proposal)

    @property
    def triage_fault(self) -> str | None:
        model, waiting = self.triage_model, self._without_model_proposal
        failures = [failure for failure in self.failures if failure.key in waiting][:_MOST_ASKED_WHY]
        return model.fault(self.transcripts(failures), self.context.ask) if model else None

    @cached_property
    def _without_model_proposal(self) -> set[Key]:
        """The failures that no person has decided, and for which there is only a word match."""
        waiting = (f for f in self.confirmed_modes if f.undecided and f.type != FLAGGED)
        return {f.key for f in waiting if f.proposal and f.proposal.proposer == proposals.BY_SIMILARITY}

    def transcripts(self, failures: Sequence[Failure]) -> list[Transcript]:
        traces = self.view.traces([failure.result_id for failure in failures])
        # Shown an accepted judge's verdicts, the triage model would be paid again, and only echo them.
        hidden = {judge.check for judge in self.accepted_judges.values()}
        return [
            Transcript(
                replace(failure, reasons={c: why for c, why in failure.reasons.items() if c not in hidden}),
                traces.get(failure.result_id),
                self.differences.first(failure.key),
                [annotation.note or "" for annotation in said.notes],
                said.step,
                decided=bool(said.modes or said.label_wrong),
            )
            for failure in failures
            for said in [self.decisions.on(failure.output_key) or UNDECIDED]
        ]

    def by_model(self, model: ModelProposer, failures: Sequence[Failure], ask: Ask) -> list[Proposal | None]:
        return model.propose(self.transcripts(failures), ask, self.context.ask)

    def propose(self, failures: list[Failure], ask: Ask) -> list[Proposal]:
        """`ask` gives the triage model's replies."""
        modes = self.settings.modes
        if not modes or not failures:
            return proposals.by_type(failures, self.evidence.symptoms if failures else {})
        proposers = [
            proposals.by_code(modes, self.coded_modes),
            proposals.by_earlier_decision(proposals.open_modes(modes, self.accepted_judges), self.decisions),
        ]
        if model := self.triage_model:
            proposers.append(lambda rest: self.by_model(model, rest, ask))
        else:
            proposers.append(proposals.by_accepted_judge(modes, self.accepted_judges, self.coded_modes))
        return proposals.propose(failures, [*proposers, lambda rest: self._similarity(rest)])

    @cached_property
    def _similarity(self) -> Similarity:
        lexicon, own = self.cached(Lexicon, Lexicon), self.failures + self.flagged
        differing = {f.result_id: one.name for f in own if (one := self.differences.first(f.key))}

        def words(failure: Failure, step: str) -> Words:
            said = self.decisions.noted(failure), step
            return lexicon.of_failure(failure, *said, differing.get(failure.result_id, ""))

        return Similarity(
            proposals.open_modes(self.settings.modes, self.accepted_judges),
            [(failure, words(failure, self._pointed_at(failure, is_own=True))) for failure in own],
            [(example, words(example.failure, example.step)) for example in self.examples],
            lexicon,
            self.evidence.groups,
        )

    def _pointed_at(self, failure: Failure, is_own: bool) -> str:
        """The text of the step at which a person found that it went wrong."""
        if (step := (self.decisions.on(failure.output_key) or UNDECIDED).step) is None:
            return ""

        def text() -> str:
            traces = (self.view.traces if is_own else self.view.stored_traces)([failure.result_id])
            return "".join(map(step_text, traces.get(failure.result_id, [])[step - 1 : step]))

        return self.cached((failure.output_key, step), text)
