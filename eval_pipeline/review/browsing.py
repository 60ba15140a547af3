"""Which results a person wants to read, in which order, and all that there is to read of one."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from eval_pipeline.grading.rows import Row
from eval_pipeline.records.annotation import Annotation
from eval_pipeline.records.grade import Graded, Outcome
from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.records.result import Step, StepKind, Trace
from eval_pipeline.records.values import canonical, digest
from eval_pipeline.review.open_suite import Review
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.rates import wilson
from eval_pipeline.triage.decisions import Decision, topics_of
from eval_pipeline.triage.findings import Dispute, Finding, disputes
from eval_pipeline.triage.modes import UNCLASSIFIED

LISTS = {
    "failures": "Failures",
    "undecided": "Undecided, in the queue's order",
    "decided": "Decided",
    "clashing": "People disagree",
    "sample": "Random passed cases",
    "passed": "Passed",
    "unrated": "Unrated: no check applies",
    "ungraded": "Ungraded",
    "errored": "Errored or missing",
    "noted": "With a note",
    "all": "All",
}


@dataclass(frozen=True)
class Filter:
    """An empty field lets everything through."""

    show: str = "failures"
    """One of `LISTS`."""
    type: str = ""
    mode: str = ""
    check: str = ""
    """A check that failed."""
    slice: str = ""
    group: str = ""
    """The evidence group to show."""
    pattern: str = ""
    q: str = ""
    """Words that must all occur."""


@dataclass(frozen=True)
class ReviewedResult:
    """One result, with what the checks, the proposer and people made of it."""

    row: Row
    graded: Graded
    outcome: str
    finding: Finding | None
    decision: Decision

    @property
    def proposed(self) -> str | None:
        """The mode that is suggested until a person decides."""
        finding = self.finding
        return finding.proposal.mode if finding and finding.proposal and finding.undecided else None

    @property
    def looked_at(self) -> bool:
        return self.decision.flagged is not None or self.decision.flags or self.decision.label_wrong


def reviewed_at(review: Review, index: int) -> ReviewedResult:
    row = review.view.rows[index]
    decision = review.decision_at(index)
    outcome = review.row_index.outcomes[index]
    return ReviewedResult(row, review.grades[index], outcome, review.findings.get(index), decision)


def place_of(review: Review, case_id: str, repeat: int | None = None) -> int:
    """The row of that repeat; by default the case's first failure, or else its first repeat."""
    places, run = review.places, review.view.run.name
    review.suite.refuse_held_out(case_id)
    if case_id not in places:
        raise BadInput(f'The run {run} has no case "{case_id}". {suggest(case_id, places)}')
    rows = places[case_id]
    if repeat is None:
        return next((index for index in rows.values() if index in review.findings), rows[0])
    if repeat not in rows:
        raise BadInput(f"Case {case_id} has no repeat {repeat + 1} in the run {run}.")
    return rows[repeat]


def select(review: Review, wanted: Filter) -> list[int]:
    rows = _listed(review, wanted.show)
    for test in _tests(review, wanted):
        rows = list(filter(test, rows))
    return list(rows)


def next_to_decide(
    review: Review, wanted: Filter, skipped: Collection[str] = (), taken: Collection[str] = ()
) -> int | None:
    """The head of the queue or of the sample. Cases that were skipped come last, then those of others."""
    rows, cases = select(review, wanted), review.view.rows
    if wanted.show == "sample":
        rows = [index for index in rows if not reviewed_at(review, index).looked_at]
    # Until there are modes, to note a case is all that can be done with it.
    done = {*skipped, *(() if review.settings.modes else _notes(review))}
    return min(rows, key=lambda i: (cases[i].case.id in taken, cases[i].case.id in done), default=None)


def for_a_second_opinion(review: Review, author: str) -> list[int]:
    """Returns one failure of each case that only other people have decided, in an order that is random and
    fixed."""
    rows: dict[str, int] = {}
    for index, finding in review.findings.items():
        if finding.type and (finding.decided or finding.label_wrong):
            rows.setdefault(finding.case_id, index)
    own = {said.case_id for said in review.decisions.active if said.author == author and topics_of(said)}
    return [rows[case_id] for case_id in sorted(rows.keys() - own, key=lambda one: digest(["second", one]))]


def acceptable(review: Review, rows: Sequence[int]) -> list[int]:
    """The rows whose proposal is a mode of the suite."""
    findings, modes = review.findings, review.settings.modes.keys() - {UNCLASSIFIED}
    return [
        i for i in rows if (f := findings.get(i)) and f.undecided and f.proposal and f.proposal.mode in modes
    ]


def notes_on(review: Review, case_id: str) -> list[Annotation]:
    """The notes on any of the case's outputs, oldest first."""
    notes = (note for decision in review.decisions.by_case.get(case_id, ()) for note in decision.notes)
    return sorted(notes, key=lambda note: note.time)


@dataclass(frozen=True)
class SampleProgress:
    size: int
    read: int
    flagged: int

    @property
    def hidden_rate(self) -> Estimate:
        """The share of passed cases that a person would flag."""
        return wilson(self.flagged, self.read)


def sample_progress(review: Review) -> SampleProgress:
    reviewed_results = [reviewed_at(review, index) for index in review.row_index.passed_sample]
    return SampleProgress(
        len(reviewed_results),
        sum(e.looked_at for e in reviewed_results),
        sum(e.decision.flags for e in reviewed_results),
    )


def check_disputes(review: Review) -> list[Dispute]:
    def found_right(finding: Finding) -> bool:
        decision = review.decision_at(review.places[finding.case_id][finding.repeat])
        return decision.flagged is False and not decision.modes

    return disputes(review.confirmed_modes, review.settings.modes, review.coded_modes, found_right)


def marked_steps(trace: Trace) -> list[tuple[int, Step, int | None]]:
    """Returns each step with its number; and for a tool call made before with the same input, that one's
    number."""
    first: dict[tuple[str, str], int] = {}
    marked = []
    for number, step in enumerate(trace, 1):
        call = (step.name, canonical(step.input))
        earlier = first.setdefault(call, number) if step.kind is StepKind.TOOL else number
        marked.append((number, step, earlier if earlier != number else None))
    return marked


def _listed(review: Review, show: str) -> Sequence[int]:
    outcomes, findings, rows = review.row_index.outcomes, review.findings, review.view.rows
    match show:
        case "failures":
            return list(findings)
        case "undecided":
            return review.waiting
        case "decided":
            return [index for index, finding in findings.items() if finding.decided or finding.label_wrong]
        case "clashing":
            return review.clashing
        case "sample":
            return review.row_index.passed_sample
        case "passed" | "unrated" | "ungraded" | "errored":
            kinds = {show, {"unrated": "n/a", "errored": "missing"}.get(show)}
            return [index for index, outcome in enumerate(outcomes) if outcome in kinds]
        case "noted":
            return _noted(review)
        case "all":
            return range(len(rows))
    raise BadInput(f'There is no list "{show}". {suggest(show, LISTS)}')


def _noted(review: Review) -> list[int]:
    """Returns one row of each output that has a note, or of its case where the note is on another run's."""
    found = []
    for case_id in filter(_notes(review).__contains__, review.places):
        rows = reversed(review.places[case_id].values())
        own = {
            review.decisions.key_of(review.view.rows[i].output_key): i
            for i in rows
            if review.decision_at(i).notes
        }
        found += list(own.values()) or [place_of(review, case_id)]
    return sorted(found)


def _tests(review: Review, wanted: Filter) -> Iterator[Callable[[int], object]]:
    findings, grades = review.findings, review.grades
    if wanted.type:
        yield lambda i: i in findings and findings[i].type == wanted.type
    if wanted.mode:
        yield lambda i: i in findings and wanted.mode in findings[i].modes
    if wanted.check:
        yield lambda i: (grade := grades[i].grades.get(wanted.check)) and grade.outcome is Outcome.FAILED
    if wanted.group:
        named = {
            key
            for key, one in review.evidence.by_failure.items()
            if wanted.group in (one.lead, one.group, one.retrieval)
        }
        yield lambda i: i in findings and findings[i].key in named
    if wanted.pattern:
        meeting = set(review.evidence.in_pattern(wanted.pattern))
        yield lambda i: review.view.rows[i].key in meeting
    if wanted.slice:
        yield review.row_index.slices.get(wanted.slice, set()).__contains__
    if words := wanted.q.casefold().split():
        texts, notes, rows = review.row_index.texts, _notes(review), review.view.rows
        for word in words:
            yield lambda i, word=word: word in texts[i] or word in notes.get(rows[i].case.id, "")  # type: ignore[misc]


def _notes(review: Review) -> dict[str | None, str]:
    texts: dict[str | None, str] = defaultdict(str)
    for (case_id, *_), decision in review.decisions.by_output.items():
        for note in decision.notes:
            texts[case_id] += f"{note.note}\n".casefold()
    return texts
