"""The `proposed_modes` step: suggests a mode for each failure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from eval_pipeline.grading.engine import GradingContext
from eval_pipeline.pipeline.memo import Memo
from eval_pipeline.pipeline.other_runs import decided_elsewhere
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.annotation import OutputKey
from eval_pipeline.records.tool_definitions import tool_definitions
from eval_pipeline.records.values import as_text
from eval_pipeline.running.questions import Ask
from eval_pipeline.triage import proposals
from eval_pipeline.triage.coded_modes import CodedModes
from eval_pipeline.triage.decisions import Decision, Decisions
from eval_pipeline.triage.evidence import Evidence
from eval_pipeline.triage.failures import Failure, Key
from eval_pipeline.triage.lexicon import Lexicon, Words
from eval_pipeline.triage.mode_judges import AcceptedJudge, accepted_judges
from eval_pipeline.triage.model_proposer import ModelProposer
from eval_pipeline.triage.modes import Mode
from eval_pipeline.triage.proposals import Example, Proposal, Proposer
from eval_pipeline.triage.similarity import Similarity
from eval_pipeline.triage.transcripts import Transcript, step_text


@dataclass(frozen=True, eq=False)
class ModeProposers:
    """Code, earlier decisions, agents, the triage model and shared words, which are asked in that order."""

    run: RunView
    failures: list[Failure]
    """The failures, and the results that a person flagged."""
    evidence: Evidence
    coded: CodedModes
    decisions: Decisions
    context: GradingContext
    memo: Memo

    def proposed_modes(self) -> list[Proposal]:
        """Returns a proposal for each failure. The triage model's replies are read, and not bought."""
        return self._propose(self.failures, self._stored_by_model)

    def buy(self, failures: Sequence[Failure], ask: Ask) -> None:
        """Asks the triage model about those of the failures that nothing before it explains."""
        if model := self.triage_model:
            self._propose(failures, lambda rest: model.propose(self.transcripts(rest), ask, self.context.ask))
            self._read_from_model.clear()

    @cached_property
    def triage_model(self) -> ModelProposer | None:
        """Returns the triage model, or None if the suite has none or there is nothing to ask it."""
        triage = self.run.suite.settings.triage
        if triage is None or not self._open_modes or self.run.run.stub:
            return None
        return ModelProposer(triage, self._open_modes, self.examples)

    @cached_property
    def examples(self) -> list[Example]:
        """The failures to which people gave a mode, in any of the suite's runs."""
        decisions = self.decisions
        decided = {key: d for key, d in decisions.by_output.items() if d.modes and not d.label_wrong}
        own = {key: f for f in self.failures if (key := decisions.key_of(f.output_key)) in decided}
        others: dict[OutputKey, Failure] = {}
        if keys := frozenset(decided.keys() - own.keys()):
            others = self.memo.get(keys, partial(decided_elsewhere, self.run, self.context, decisions, keys))
        return [
            Example(f, said.modes, decisions.noted(f), self._blamed_step(f, key in own))
            for key, said in decided.items()
            if (f := own.get(key) or others.get(key))
        ]

    def transcripts(self, failures: Sequence[Failure]) -> list[Transcript]:
        """Returns what the triage model is shown of each failure."""
        traces = self.run.traces([failure.result_id for failure in failures])
        # Shown an accepted judge's verdicts, the triage model would be paid again, and only echo them.
        hidden = {judge.check for judge in self._judged_modes.values()}
        return [
            Transcript(
                replace(failure, reasons={c: why for c, why in failure.reasons.items() if c not in hidden}),
                traces.get(failure.result_id),
                self.evidence.differences_of(failure.key),
                [annotation.note or "" for annotation in said.notes],
                said.step,
                decided=bool(said.modes or said.label_wrong),
                tools="\n".join(map(as_text, tool_definitions(traces.get(failure.result_id, [])))),
            )
            for failure in failures
            for said in [self.decisions.on(failure.output_key) or Decision()]
        ]

    def _propose(self, failures: Sequence[Failure], by_model: Proposer) -> list[Proposal]:
        modes = self.run.suite.settings.modes
        if not modes:
            return proposals.by_type(failures, self.evidence.leads_or_symptoms)
        by_judge = proposals.by_accepted_judge(modes, self._judged_modes, self.coded)
        proposers = [
            proposals.by_code(modes, self.coded),
            proposals.by_earlier_decision(self._open_modes, self.decisions),
            proposals.by_agent(self._open_modes, self.decisions),
            lambda rest: (by_model if self.triage_model else by_judge)(rest),
            lambda rest: self._similarity(rest),
        ]
        found = proposals.propose(failures, proposers)
        return [replace(p, group_mode=mode) if (mode := self._group_modes.get(p.key)) else p for p in found]

    @cached_property
    def _group_modes(self) -> dict[Key, str]:
        """For each failure in a group of evidence that a mode has among its `groups`, that mode."""
        owners = {group: name for name, mode in reversed(self._open_modes.items()) for group in mode.groups}
        return {
            key: owners[group]
            for key, one in self.evidence.by_failure.items()
            for group in reversed(one.group_names)
            if group in owners
        }

    def _stored_by_model(self, failures: Sequence[Failure]) -> list[Proposal | None]:
        """Reads each failure's proposal once for each note on it, since that takes its whole trace."""
        assert self.triage_model
        known, ask = self._read_from_model, self.context.ask
        keys = [(failure.result_id, self.decisions.noted(failure)) for failure in failures]
        if new := {key: failure for key, failure in zip(keys, failures, strict=True) if key not in known}:
            found = self.triage_model.propose(self.transcripts(list(new.values())), ask, ask)
            known.update(zip(new, found, strict=True))
        return [known[key] for key in keys]

    @property
    def _read_from_model(self) -> dict[tuple[int, str], Proposal | None]:
        return self.memo.get(("model's proposals", repr(self._open_modes)), dict)

    @cached_property
    def _judged_modes(self) -> dict[str, AcceptedJudge]:
        return accepted_judges(self.decisions, self.run.suite.settings.modes)

    @cached_property
    def _open_modes(self) -> dict[str, Mode]:
        return proposals.open_modes(self.run.suite.settings.modes, self._judged_modes)

    @cached_property
    def _similarity(self) -> Similarity:
        lexicon = self.memo.get(Lexicon, Lexicon)
        differing = {
            f.result_id: one.name for f in self.failures if (one := self.evidence.first_difference(f.key))
        }

        def words(failure: Failure, step: str) -> Words:
            note = self.decisions.noted(failure)
            return lexicon.of_failure(failure, note, step, differing.get(failure.result_id, ""))

        return Similarity(
            self._open_modes,
            [(failure, words(failure, self._blamed_step(failure, is_own=True))) for failure in self.failures],
            [(example, words(example.failure, example.step)) for example in self.examples],
            lexicon,
            self._group_modes,
        )

    def _blamed_step(self, failure: Failure, is_own: bool) -> str:
        """Returns the text of the step at which a person found that the failure went wrong."""
        decision = self.decisions.on(failure.output_key)
        if decision is None or (step := decision.step) is None:
            return ""

        def text() -> str:
            traces = (self.run.traces if is_own else self.run.stored_traces)([failure.result_id])
            return "".join(map(step_text, traces.get(failure.result_id, [])[step - 1 : step]))

        return self.memo.get((failure.output_key, step), text)
