"""The search for a better text: gepa chooses what to rewrite and keep, and our runner makes every call.

gepa keeps no state and no cache here. Started again, it takes the same steps, and the store answers them.
Each prompt that it tries is a trial: an ordinary run whose `search` is set, which keeps it out of every list
of runs and counts its spending under that search's one cap.
"""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch

from eval_pipeline.grading.rows import Status
from eval_pipeline.improvement.rewriter import Rewriter
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.spending import Listener
from eval_pipeline.records.grade import UNASKED, Outcome
from eval_pipeline.records.result import Stop
from eval_pipeline.records.values import digest, excerpt, unwrapped

BATCH = 6
MOST_SCORED = 100
_ENOUGH_TO_SPLIT = 120
_LONGEST_SHOWN = 600
_TEXT = "prompt"

TryText = Callable[[str, Sequence[str]], Analysis]
"""Runs the system with a text on some cases, and returns all that this text has answered so far."""


@dataclass(frozen=True)
class SearchCases:
    """Shown cases only."""

    taught: list[str]
    """The rewriter sees a few of these at a time: the failures to mend, and as many that pass."""
    scored: list[str]
    """A rewrite that gains on its few is scored on all of these."""

    @classmethod
    def of(cls, baseline: Analysis, failing: Sequence[str]) -> "SearchCases":
        shown, wanted = sorted(baseline.places, key=digest), set(failing)
        scored = shown[: min(MOST_SCORED, len(shown) // 2 if len(shown) >= _ENOUGH_TO_SPLIT else len(shown))]
        apart = [case for case in shown[len(scored) :] if case in wanted]
        to_mend = apart if len(apart) >= BATCH else [case for case in shown if case in wanted]
        failed = {finding.case_id for finding in baseline.confirmed_modes}
        passing = [case for case in reversed(shown) if case not in failed]
        taught = to_mend + passing[: max(len(to_mend), BATCH)]
        random.Random(0).shuffle(taught)
        return cls(
            taught, list(dict.fromkeys([*scored, *([] if wanted.intersection(scored) else to_mend[:BATCH])]))
        )


@dataclass
class Findings:
    """What a search came to."""

    scores: dict[str, float] = field(default_factory=dict)
    """Each text that was scored on all the scoring cases, the original first."""
    rewrites: list[str] = field(default_factory=list)
    """What became of each rewrite."""
    texts: list[str] = field(default_factory=list)
    """The text of each."""
    refused: int = 0
    is_cut_short: bool = False
    fault: str | None = None
    """Why the rewriter or the system gave no answer."""

    @property
    def best(self) -> str | None:
        """The text with the highest score, and of equals the shortest. None unless it beats the original."""
        original = next(iter(self.scores.values()), 0)
        better = [text for text, score in self.scores.items() if score > original]
        return max(better, key=lambda text: (self.scores[text], -len(text)), default=None)


class _Halt(BaseException):
    """Ends the search. gepa would swallow an `Exception` of the rewriter, and go on."""


@dataclass
class Search:
    """The adapter that gepa calls."""

    original: str
    cases: SearchCases
    mode: str | None
    trial: TryText
    rewriter: Rewriter
    refusal: Callable[[str], str | None]
    rounds: int
    listener: Listener
    found: Findings = field(default_factory=Findings)
    _raised: Exception | None = None

    def run(self) -> Findings:
        try:
            optimize(
                {_TEXT: self.original},
                self.cases.taught,
                self.cases.scored,
                adapter=self,  # type: ignore[arg-type]
                reflection_minibatch_size=BATCH,
                stop_callbacks=self._is_over,
                logger=self,
                track_best_outputs=False,
            )
        except _Halt:
            if self._raised:
                raise self._raised from None
        return self.found

    def evaluate(
        self, batch: list[str], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[Any, Any]:
        text = candidate[_TEXT]
        run = self.trial(text, batch)
        rows = [index for case in batch for index in run.places[case].values()]
        unasked = (grade.kind == UNASKED for index in rows for grade in run.grades[index].grades.values())
        if all(run.view.rows[index].status is Status.ERRORED for index in rows):
            self._halt(f"every call failed: {getattr(run.view.rows[rows[0]].result, 'error', '')}")
        if any(run.view.statuses[case] is Status.MISSING for case in batch) or any(unasked):
            self._halt(None)
        scores = [self._score(run, case) for case in batch]
        if sorted(batch) == sorted(self.cases.scored) and text not in self.found.scores:
            self.found.scores[text] = sum(scores) / len(scores)
            self._tell(text)
        return EvaluationBatch(
            batch, scores, [_described(run, case) for case in batch] if capture_traces else None
        )

    def make_reflective_dataset(
        self,
        candidate: dict[str, str],
        eval_batch: EvaluationBatch[Any, Any],
        components_to_update: list[str],
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        return {_TEXT: eval_batch.trajectories or []}

    def propose_new_texts(
        self,
        candidate: dict[str, str],
        reflective_dataset: Mapping[str, Sequence[Mapping[str, Any]]],
        components_to_update: list[str],
    ) -> dict[str, str]:
        """A refused rewrite is given back as the text that it was, which gains nothing and costs nothing."""
        found, text = self.found, candidate[_TEXT]
        try:
            earlier = [
                f"{fate} It read: {excerpt(one, _LONGEST_SHOWN)}"
                for fate, one in zip(found.rewrites, found.texts, strict=True)
            ]
            reply = self.rewriter.rewrite(text, reflective_dataset[_TEXT], earlier)
        except Exception as error:
            self._raised = error
            self._halt(None)
        if reply is None or reply.error:
            self._halt(f"the rewriter failed: {reply.error}" if reply else None)
        found.texts.append(reply.value or "")
        title = f"Rewrite {len(found.rewrites) + 1}"
        if why := self.refusal(reply.value) if reply.value else "the reply held no prompt":
            found.refused += 1
            found.rewrites.append(f"{title} was refused: {why}.")
            self.listener.say(found.rewrites[-1])
            return candidate
        found.rewrites.append(f"{title} gained nothing on its few cases.")
        self.listener.say(f"{title}: trying it on a few cases, and on more only if it gains there.")
        return {_TEXT: reply.value.strip() + text[len(text.rstrip()) :]}

    def log(self, message: str) -> None:
        """gepa's own lines are not shown."""

    def _score(self, run: Analysis, case: str) -> float:
        """The share of its repeats that pass. One that passes with the mode all the same counts half."""
        found, scores = run.coded_modes, []
        for graded in (run.grades[index] for index in run.places[case].values()):
            key = case, graded.repeat
            has_mode = self.mode in (*found.counted.get(key, ()), *found.judged.get(key, ()))
            scores.append((graded.outcome is Outcome.PASSED) * (0.5 if has_mode else 1))
        return sum(scores) / len(scores)

    def _tell(self, text: str) -> None:
        found = self.found
        if text != self.original:
            scores = f"{found.scores[text]:.0%}, against {found.scores[self.original]:.0%} at first"
            found.rewrites[-1] = f"Rewrite {len(found.rewrites)} scored {scores}."
            self.listener.say(found.rewrites[-1])

    def _is_over(self, gepa_state: Any) -> bool:
        """A round in which all the cases pass makes no rewrite, so the rounds are bounded too."""
        is_perfect = max(self.found.scores.values(), default=0) == 1
        return is_perfect or len(self.found.rewrites) >= self.rounds or gepa_state.i >= 5 * self.rounds

    def _halt(self, fault: str | None) -> NoReturn:
        self.found.is_cut_short, self.found.fault = True, fault
        raise _Halt


def _described(run: Analysis, case_id: str) -> dict[str, Any]:
    """Returns what the rewriter is told of a case: its first repeat that failed, or else its first."""
    index = min(run.places[case_id].values(), key=lambda index: run.grades[index].outcome is Outcome.PASSED)
    row, graded = run.view.rows[index], run.grades[index]
    said = {
        "input": unwrapped(row.case.inputs),
        **{f"label {name}": row.case.row[name] for name in run.suite.label_columns()},
        "tools called": row.result and row.result.tools,
        "output": row.result and (row.result.error or row.result.output),
        **{f"failed {name}": g.reason for name, g in graded.grades.items() if g.outcome is Outcome.FAILED},
        "notes": [note.note for note in run.decision_at(index).notes],
        "ended": row.result.stop if row.result and row.result.stop is not Stop.DONE else None,
        "outcome": graded.outcome,
    }
    return {name: excerpt(value, _LONGEST_SHOWN) for name, value in said.items() if value not in (None, [])}
