"""A graded run beside what people and code have said of its results."""

from dataclasses import dataclass
from functools import cached_property, partial

from eval_pipeline.pipeline.graded_run import GradedRun
from eval_pipeline.records.annotation import Annotation
from eval_pipeline.records.grade import Outcome
from eval_pipeline.records.problems import Problem
from eval_pipeline.store.annotations import read_annotations
from eval_pipeline.triage.coded_modes import CodedModes, find_coded_modes
from eval_pipeline.triage.decision import Decision
from eval_pipeline.triage.decisions import Decisions
from eval_pipeline.triage.failures import Failure
from eval_pipeline.triage.findings import decision_on, flagged_failures
from eval_pipeline.triage.mode_judges import AcceptedJudge, accepted_judges

UNDECIDED = Decision()


@dataclass(frozen=True, eq=False)
class DecidedRun(GradedRun):
    """Adds people's decisions, and the modes that code finds."""

    @cached_property
    def annotations(self) -> tuple[list[Annotation], list[Problem]]:
        return read_annotations(self.suite.own_folder)

    @cached_property
    def decisions(self) -> Decisions:
        hidden = self.view.hidden
        return Decisions(
            [said for said in self.annotations[0] if said.case_id not in hidden], self.settings.modes
        )

    @cached_property
    def accepted_judges(self) -> dict[str, AcceptedJudge]:
        return accepted_judges(self.decisions, self.settings.modes)

    def decision_at(self, index: int) -> Decision:
        """What stands for that row."""
        failed = self.grades[index].outcome is Outcome.FAILED
        return decision_on(self.view.rows[index], self.decisions, failed) or UNDECIDED

    @cached_property
    def clashing(self) -> list[int]:
        """One row for each decision on which people disagree."""
        cases = {key[0] for key, decision in self.decisions.by_output.items() if decision.clashes}
        rows = sorted(index for case_id in cases for index in self.places.get(case_id or "", {}).values())
        return sorted(
            {
                self.decisions.key_of(self.view.rows[i].output_key): i
                for i in reversed(rows)
                if self.decision_at(i).clashes
            }.values()
        )

    @cached_property
    def flagged(self) -> list[Failure]:
        return flagged_failures(self.view.rows, self.grades, self.decisions)

    @cached_property
    def coded_modes(self) -> CodedModes:
        view, modes, checks = self.view, self.settings.modes, self.settings.checks
        find = partial(
            find_coded_modes, view.rows, self.grades, modes, checks, self.suite.columns, view.traces
        )
        return self.cached(("coded modes", repr(modes)), find)
