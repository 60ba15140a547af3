"""Splits wrong answers by whether the system had the right passages before it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from eval_pipeline.grading.check import Check
from eval_pipeline.grading.checks.retrieval import Miss, Retrieval
from eval_pipeline.records.grade import Grade, Graded, Outcome
from eval_pipeline.records.result import Stop
from eval_pipeline.records.values import excerpt
from eval_pipeline.triage.correctness import tests_correctness
from eval_pipeline.triage.failures import Failure, Key

_NOT_RETRIEVED = "the passage was not retrieved"
_NAMES = {
    Miss.NO_SEARCH: _NOT_RETRIEVED,
    Miss.ABSENT: _NOT_RETRIEVED,
    Miss.TOO_LOW: "the passage was retrieved, but ranked too low",
    "": "the passage was retrieved, and the answer is still wrong",
}


@dataclass(frozen=True)
class RetrievalGroup:
    name: str
    results: int
    cases: list[str]
    passed: int
    """Results that retrieved alike, and whose answers are right."""


@dataclass(frozen=True)
class RetrievalSplit:
    groups: list[RetrievalGroup] = field(default_factory=list)
    """The largest first."""
    warnings: list[str] = field(default_factory=list)


def split_by_retrieval(
    failures: Sequence[Failure], graded: Sequence[Graded], checks: Mapping[str, Check]
) -> tuple[RetrievalSplit, dict[Key, str]]:
    """Returns the groups, and the name of each failure's.

    The first retrieval check that graded a result decides its group, even if that check is advisory.
    """
    grades = {
        name: {
            (g.case_id, g.repeat): g.grades[name] for g in graded if "recall" in (g.grades[name].facts or {})
        }
        for name, check in checks.items()
        if isinstance(check, Retrieval)
    }
    doubts = {name: doubt for name, own in grades.items() for doubt in _doubts(name, list(own.values()))}
    names = {key: _NAMES[g.kind] for n in reversed(grades) if n not in doubts for key, g in grades[n].items()}
    if not names:
        return RetrievalSplit(warnings=list(doubts.values())), {}
    of_answer = [n for n, c in checks.items() if n not in grades and not c.advisory and tests_correctness(c)]
    answers = {
        (g.case_id, g.repeat): Outcome.decisive(g.grades[n].outcome for n in of_answer) for g in graded
    }
    wrong = defaultdict(list)
    for failure in failures:
        if failure.key in names and failure.stop == Stop.DONE and answers[failure.key] is Outcome.FAILED:
            wrong[names[failure.key]].append(failure.key)
    right = [name for key, name in names.items() if answers[key] is Outcome.PASSED]
    groups = [
        RetrievalGroup(
            name, len(keys), list(dict.fromkeys(case_id for case_id, _ in keys)), right.count(name)
        )
        for name, keys in wrong.items()
    ]
    groups.sort(key=lambda group: (-len(group.cases), group.name))
    by_failure = {key: name for name, keys in wrong.items() for key in keys}
    return RetrievalSplit(groups, list(doubts.values())), by_failure


def _doubts(check: str, grades: Sequence[Grade]) -> Iterator[str]:
    """A retriever that never finds anything right is more likely misreported than that bad."""
    facts = [grade.facts or {} for grade in grades]
    if grades and all(grade.kind == Miss.NO_SEARCH for grade in grades):
        yield (
            f"No result reports a retrieval, so {check} fails them all. Report each search with "
            "`trace.retrieval`, or name the passages in `got`."
        )
    elif all(g.kind in (Miss.NO_SEARCH, Miss.ABSENT) for g in grades) and not any(f["recall"] for f in facts):
        for one in [f for f in facts if f["first"]][:1]:
            labelled, found = excerpt(one["right"][0], 60), excerpt(one["first"], 60)
            yield (
                f'{check} found no right passage in any result. The labels have ids such as "{labelled}", '
                f'and the passages such as "{found}". If the labels name another of their fields, set `by`.'
            )
